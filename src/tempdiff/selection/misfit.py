"""The test of the automatic fit against functions that are not in its dictionary."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Features, Sample
from ..bases.combine import Projected, SideBySide
from ..cluster import Workers
from ..errors import LogError
from ..estimation import Equation, Estimate, Instrument, Moments, Terms, ValueEquation, accumulate
from ..estimation.misfit import (
    MOST_PROBED,
    change_from_probes,
    misfit,
    probes,
    restricted,
)
from ..steps import Steps
from .dictionary import Dictionary
from .fold_sums import FoldSums

_STEPS_TESTED = 80_000
# In standard deviations. The blend accepts a bias as large as its noise, which only just shows.
_MARGIN = 1.25


def misfit_bias(
    sums: FoldSums, instrument: Instrument, features: Features, estimate: Estimate
) -> list[Floats]:
    """A bias term on the constant, if δ shows a shape that V lacks."""
    validation = sums.validation
    shapes = _probes(sums.dictionary, validation.sample)
    equation = _Correction(ValueEquation(shapes), features, estimate.fits)
    folded, workers = validation.folded.thinned(_STEPS_TESTED), Workers(validation.workers.threads)
    folds = accumulate(equation, folded, instrument, workers=workers)
    # V has fitted some of each fold's noise, so a fold is left out of V and of the test together.
    every, rest = np.arange(shapes.size), folds.leaving_out()
    try:
        changes = [
            change_from_probes(_own_column(rest, k, every), shapes.magnitudes, every[1:])
            for k in range(len(estimate.fits))
        ]
    except LogError:
        return []
    rows = shapes(validation.sample.subset)
    size = misfit(Estimate(np.array(changes)), rows, validation.target.average, _MARGIN)
    return [size * np.eye(features.size)[0]] if size else []


def _own_column(stacked: Moments, fit: int, unknowns: Ints) -> Moments:
    sums = {name: getattr(stacked, name)[fit] for name in ("system", "one_step", "scatter")}
    return restricted(replace(stacked, **sums), unknowns, len(unknowns) + fit)


@dataclass(frozen=True)
class _Correction(Equation):
    """What must be added to V. In R's place is a column of δ for each of its `fits`."""

    of_probes: ValueEquation
    features: Features
    fits: Floats

    def terms(self, steps: Steps) -> Terms:
        shapes, z, differences = self.of_probes.terms(steps)
        values = self.features.combine(steps.states, self.fits.T)
        change = steps.decay[:, None] * values[steps.start + 1] - values[steps.start]
        return Terms(shapes, z, np.hstack([differences[:, :-1], differences[:, -1:] + change]))


def _probes(dictionary: Dictionary, sample: Sample) -> Features:
    """If V bends along many columns, its joint shape is probed along the kernels' axes."""
    columns, axes = list(dict.fromkeys(dictionary.relevant + sample.numeric)), dictionary.axes
    if len(dictionary.relevant) <= MOST_PROBED:
        return probes(sample, columns, len(dictionary.relevant))
    along = sample.along(axes)
    joint = Projected(probes(along, along.numeric), sample.center, axes)
    return SideBySide(joint, probes(sample, columns, 0))
