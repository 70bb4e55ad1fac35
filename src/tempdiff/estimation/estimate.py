"""A solution with its uncertainty, and choosing among several."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ..arrays import Floats
from ..errors import LogError

Candidate = TypeVar("Candidate")

BEYOND_CHANCE = 7.0  # standard deviations of a squared gap: 3.3 standard errors of one number


@dataclass(frozen=True)
class Estimate:
    """`fits` has a row for the solution without each fold, and a last row for that with all.

    `bias_terms` are errors that leaving out a fold cannot show, each shaped like the solution.
    A metric is the matrix of a quadratic form that measures solutions; None sums their squares.
    """

    fits: Floats
    bias_terms: tuple[Floats, ...] = ()

    @property
    def value(self) -> Floats:
        return np.asarray(self.fits[-1])

    @property
    def folds(self) -> int:
        return len(self.fits) - 1

    @property
    def deviations(self) -> Floats:
        """The jackknife: a column for each fold and bias term, whose squares sum to variances."""
        moves = self.fits[:-1]
        if self.folds:
            moves = (moves - moves.mean(axis=0)) * math.sqrt((self.folds - 1) / self.folds)
        return np.vstack([moves, *self.bias_terms]).T

    @property
    def standard_error(self) -> Floats:
        errors = np.linalg.norm(self.deviations, axis=1)
        return np.asarray(errors if self.folds else errors + math.inf)

    def map(self, function: Callable[[Floats], Floats]) -> "Estimate":
        """The estimate of a function that takes and gives a row for each solution."""
        fits = function(np.vstack([self.fits, *(self.value + term for term in self.bias_terms)]))
        return Estimate(fits[: self.folds + 1], tuple(fits[self.folds + 1 :] - fits[self.folds]))

    def __sub__(self, other: "Estimate") -> "Estimate":
        paired = self.folds == other.folds
        return Estimate(self.fits - other.fits if paired else self.fits[-1:] - other.fits[-1:])

    def size(self, metric: Floats | None = None) -> float:
        return float(_weighted(self.value, metric) @ self.value)

    def variance(self, metric: Floats | None = None) -> float:
        """About the solution with all the folds, so that an unstable one counts as variable."""
        moves = self.fits[:-1] - self.value
        return float(np.sum(_weighted(moves, metric) * moves))

    def excess(self, metric: Floats | None = None, margin: float = BEYOND_CHANCE) -> float:
        """The share of the size that is past chance's mean and `margin` standard deviations."""
        noise = self.deviations.T
        covariance = _weighted(noise, metric) @ noise.T
        allowed = float(np.trace(covariance)) + margin * math.sqrt(2 * np.sum(covariance**2))
        size = self.size(metric)
        return 1 - allowed / size if self.folds and size > max(allowed, 0.0) else 0.0

    def differs_from(
        self,
        other: "Estimate",
        metric: Floats | None = None,
        negligible: float = 0.0,
        margin: float = BEYOND_CHANCE,
    ) -> bool:
        """Whether they differ by more than chance, and by a size that is not `negligible`."""
        gap = self - other
        return gap.size(metric) > negligible and gap.excess(metric, margin) > 0


def choose(
    candidates: Sequence[Candidate], contradicts: Callable[[Candidate, Candidate], bool]
) -> Candidate:
    """The first candidate that no later one contradicts. They go from steady to flexible."""
    return next(
        simple
        for k, simple in enumerate(candidates)
        if not any(contradicts(richer, simple) for richer in candidates[k + 1 :])
    )


def standard_errors(level: float, folds: int) -> float:
    """How many of them a two-sided interval reaches, when they come from this many folds."""
    from scipy.special import stdtrit  # slow to import, and only needed here

    if not 0 < level < 1:
        raise LogError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return float(stdtrit(folds - 1, (1 + level) / 2)) if folds > 1 else math.inf


def _weighted(solutions: Floats, metric: Floats | None) -> Floats:
    return solutions if metric is None else solutions @ metric
