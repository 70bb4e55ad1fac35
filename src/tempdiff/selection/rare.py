"""States that few folds hold. Validation cannot speak for them, so they are never shrunk."""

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
_CROWD = 10  # readings, beyond which a third of that gap is no chance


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
    return dictionary.adding(Slabs(columns, lows, highs, sample.dimension), RARE)


def spell_bias(dictionary: Dictionary, validation: CrossValidation, size: int) -> list[Floats]:
    """A few spells in a rare state may all have been short, and then their jackknife is too.

    So each such state's term is what one more spell of a horizon would add, there and
    elsewhere. `size` counts V's features, among which the dictionary's come first.
    """
    steps, features, terms = validation.steps, dictionary.features, []
    if RARE not in dictionary.groups or not validation.target.discount_rate:
        return []
    assert isinstance(features, SideBySide)
    rates = steps.rows.reward[steps.first_row]
    for k, inside in zip(
        dictionary.groups[RARE], features.right(steps.state).T[1:] > 0, strict=True
    ):
        if spells := validation.weights @ (inside & (steps.fresh | ~np.roll(inside, 1))):
            lasting = (rates[inside].mean() - rates.mean()) * validation.target.horizon
            term = np.zeros(size)
            term[[0, k]] = (
                validation.target.horizon / (validation.weights @ steps.duration),
                1 / (spells + 1),
            )
            terms.append(term * lasting / 2)  # an interval reaches twice as far
    return terms


def _islands(readings: Floats, low: float, high: float) -> list[tuple[float, float]]:
    """The ranges above `high` that wide gaps part from what is below them."""
    above = np.unique(np.append(high, readings[readings > high]))
    gaps, beyond = np.diff(above), np.arange(len(above) - 1, 0, -1)
    crowded = (beyond >= _CROWD) & (gaps > _GAP / 3 * (high - low))
    wide = np.flatnonzero(crowded | (gaps > _GAP * (above[:-1] - low)))
    edges = ((above[wide] + above[wide + 1]) / 2).tolist()
    return list(zip(edges, [*np.nextafter(edges[1:], -np.inf), np.inf], strict=False))
