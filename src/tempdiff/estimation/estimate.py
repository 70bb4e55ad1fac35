"""A solution with its uncertainty, and choosing among several."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ..arrays import Floats, Ints
from ..errors import LogError

Candidate = TypeVar("Candidate")

BEYOND_CHANCE = 7.0  # standard deviations of a squared gap: 3.3 standard errors of one number
_MOST_APART = 8


@dataclass(frozen=True)
class Estimate:
    """`fits` has a row for the solution without each fold, and a last row for that with all.

    `bias_terms` are errors that leaving out a fold cannot show, each shaped like the solution.
    A metric is the matrix of a quadratic form that measures solutions; None sums their squares.
    """

    fits: Floats
    bias_terms: tuple[Floats, ...] = ()

    @classmethod
    def unstacked(cls, solutions: Floats, folds: int) -> "Estimate":
        return cls(solutions[: folds + 1], tuple(solutions[folds + 1 :] - solutions[folds]))

    @classmethod
    def of_ratio(cls, numerators: Floats, denominators: Floats, folds: Ints) -> "Estimate":
        """Of their sums, or 0 where there is nothing to divide by."""
        sums = (np.bincount(folds, each) for each in (numerators, denominators))
        above, below = (np.append(each.sum() - each, each.sum()) for each in sums)
        return cls((above / np.where(below > 0, below, np.inf))[:, None])

    @classmethod
    def blended(cls, parts: Sequence["Estimate"], shares: Floats) -> "Estimate":
        """Their weighted mean. How far the leading ones are from it counts as possible bias.

        A part's share may also be a row, with one for each number of the solution.
        """
        overall = shares.reshape(len(parts), -1).mean(axis=1)
        order = np.argsort(-overall, kind="stable")[: np.count_nonzero(overall)]
        fits = np.asarray(sum(shares[k] * parts[k].fits for k in order))
        apart = [np.sqrt(shares[k]) * (parts[k].value - fits[-1]) for k in order[:_MOST_APART]]
        own = [np.sqrt(shares[k]) * term for k in order for term in parts[k].bias_terms]
        return cls(fits, (*(apart if len(order) > 1 else ()), *own))

    @property
    def stacked(self) -> Floats:
        """The fits, and then the solution as each bias term would move it."""
        return np.array([*self.fits, *(self.value + term for term in self.bias_terms)])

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
        return self.unstacked(function(self.stacked), self.folds)

    def allowing_for(self, *bias_terms: Floats) -> "Estimate":
        return Estimate(self.fits, (*self.bias_terms, *bias_terms))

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
        mean, spread = self._size_by_chance(metric)
        allowed, size = mean + margin * spread, self.size(metric)
        return 1 - allowed / size if self.folds and size > max(allowed, 0.0) else 0.0

    def evidence(
        self, metric: Floats | None = None, negligible: float = 0.0, margin: float = BEYOND_CHANCE
    ) -> float:
        """From 0 to 1, that the solution is not zero: half at the `margin`, or if `negligible`.

        As a weight, it lets a few more rows move a choice only a little.
        """
        (mean, spread), size = self._size_by_chance(metric), self.size(metric)
        if not (self.folds and size > 0):
            return 0.0
        beyond_chance = ramp(size - mean, (margin - 1.5) * spread, (margin + 1.5) * spread)
        return min(beyond_chance, ramp(size, negligible / 2, 1.5 * negligible))

    def _size_by_chance(self, metric: Floats | None) -> tuple[float, float]:
        """Its mean and its standard deviation."""
        noise = self.deviations.T
        covariance = _weighted(noise, metric) @ noise.T
        return float(np.trace(covariance)), math.sqrt(2 * np.sum(covariance**2))


def choose(
    candidates: Sequence[Candidate], contradicts: Callable[[Candidate, Candidate], bool]
) -> Candidate:
    """The first candidate that no later one contradicts. They go from steady to flexible."""
    return next(
        simple
        for k, simple in enumerate(candidates)
        if not any(contradicts(richer, simple) for richer in candidates[k + 1 :])
    )


def ramp(amount: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high`, and straight between."""
    return 0.0 if amount <= low else 1.0 if amount >= high else (amount - low) / (high - low)


def effective_folds(deviations: Floats, folds: int) -> Floats:
    """For each row, about as many as the events that would give its kurtosis or its skew.

    Gaussian folds nearly all count.
    """
    size = np.sqrt(np.einsum("nk,nk->n", deviations, deviations))[:, None]
    moves = deviations[:, :folds] / np.maximum(size, 1e-150)
    squares = moves * moves
    kurtosis, skew = (np.einsum("nk,nk->n", squares, each) for each in (squares, moves))
    counts = np.minimum(3 / np.maximum(kurtosis, 1e-9) - 1, 1 + 1 / np.maximum(skew**2, 1e-9))
    return np.asarray(np.minimum(counts, folds))


def standard_errors(level: float, folds: int) -> float:
    """How many of them a two-sided interval reaches, when they come from this many folds."""
    from scipy.special import stdtrit  # slow to import, and only needed here

    if not 0 < level < 1:
        raise LogError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return float(stdtrit(folds - 1, (1 + level) / 2)) if folds > 1 else math.inf


def _weighted(solutions: Floats, metric: Floats | None) -> Floats:
    return solutions if metric is None else solutions @ metric
