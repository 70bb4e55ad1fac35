"""Curves over the time ahead, whose heights at some knots are linear in the features."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..bases import Features
from ..bases.features import require_shapes
from ..errors import LogError
from ..estimation import Estimate


@dataclass(frozen=True, eq=False)
class Curves:
    """The features may read V too, as one more column after the state's."""

    features: Features
    times: Floats  # the knots, from 0
    coefficients: Floats  # (features, outputs, times)
    deviations: Floats  # with a last axis as in `Estimate.deviations`

    def __post_init__(self) -> None:
        shape = (self.features.size, *self.coefficients.shape[1:2], len(self.times))
        require_shapes(
            (self.coefficients, shape), (self.deviations, (*shape, *self.deviations.shape[3:4]))
        )
        if len(self.times) < 4 or self.times[0] != 0 or not np.all(np.diff(self.times) > 0):
            raise LogError("a curve needs four or more knots, which rise from 0")

    @classmethod
    def of(cls, features: Features, times: Floats, estimate: Estimate) -> "Curves":
        """Each of the estimate's solutions is the coefficients, flattened."""
        coefficients = estimate.value.reshape(features.size, -1, len(times)).copy()
        deviations = estimate.deviations.reshape(*coefficients.shape, -1).copy()
        return cls(features, times, coefficients, deviations)


def interpolation(knots: Floats, times: Floats, points: int) -> Floats:
    """(times, knots): the weights of the polynomial through the nearest few knots."""
    first = np.clip(np.searchsorted(knots, times) - points // 2, 0, len(knots) - points)
    nearest = first[:, None] + np.arange(points)
    at, weights = knots[nearest], np.zeros((len(times), len(knots)))
    for k in range(points):
        others = np.delete(at, k, axis=1)
        factors = (times[:, None] - others) / (at[:, k, None] - others)
        weights[np.arange(len(times)), nearest[:, k]] = factors.prod(axis=1)
    return weights
