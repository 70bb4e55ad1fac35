"""States that few folds hold. Validation cannot speak for them, so they are never shrunk."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, sample_indices
from ..bases.combine import SideBySide
from ..bases.slabs import Slabs
from .candidates import RARE
from .cross_validation import CrossValidation
from .dictionary import Dictionary
from .tuning import RARE_SHARE

_MOST_STATES, _STEPS_INSPECTED = 16, 4000
_GAP = 0.5  # of the range of a column's usual readings


def with_rare_states(dictionary: Dictionary, validation: CrossValidation) -> Dictionary:
    """One more feature for each rare category, and for rare readings far from all the others."""
    steps, sample = validation.steps, validation.sample
    least, most = steps.states.min(axis=0), steps.states.max(axis=0)
    some = steps.states[sample_indices(len(steps.states), _STEPS_INSPECTED)]
    low, high = np.quantile(some, [RARE_SHARE, 1 - RARE_SHARE], axis=0, method="nearest")
    reach = _GAP * (high - low)
    slabs: list[tuple[int, float, float]] = []
    for k in sample.labelled:
        codes, counts = np.unique(steps.states[steps.start, k], return_counts=True)
        rare = counts < RARE_SHARE * len(steps)
        if counts[rare].sum() < 2 * RARE_SHARE * len(steps):
            slabs += [(k, code, code) for code in codes[rare]]
    for k in sample.numeric:
        if most[k] > high[k] + reach[k]:
            slabs += [
                (k, *each) for each in _islands(steps.states[steps.start, k], low[k], high[k])
            ]
        if least[k] < low[k] - reach[k]:
            islands = _islands(-steps.states[steps.start, k], -high[k], -low[k])
            slabs += [(k, -far, -near) for near, far in islands]
    if not 0 < len(slabs) <= _MOST_STATES:
        return dictionary
    columns, lows, highs = map(np.array, zip(*slabs, strict=True))
    features = SideBySide(dictionary.features, Slabs(columns, lows, highs, sample.dimension))
    rare_group = {RARE: np.arange(dictionary.features.size, features.size)}
    return replace(dictionary, features=features, groups=dictionary.groups | rare_group)


def _islands(readings: Floats, low: float, high: float) -> list[tuple[float, float]]:
    """The ranges above `high` that wide gaps part from what is below them."""
    above = np.unique(np.append(high, readings[readings > high]))
    wide = np.flatnonzero(np.diff(above) > _GAP * (above[:-1] - low))
    edges = ((above[wide] + above[wide + 1]) / 2).tolist()
    return list(zip(edges, [*np.nextafter(edges[1:], -np.inf), np.inf], strict=False))
