"""A Markov chain on cells of the state.

It is the one equation with a feature for each cell. Its V is a sum of rewards with positive
weights, so it multiplies small chances faithfully, where a smooth basis loses them in its ripple.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints
from ..bases.cells import Cells
from ..bases.centers import squared_distances
from .accumulator import accumulate
from .equation import ValueEquation
from .folds import FoldedSteps, Folds
from .moments import Moments, equilibrium

_NEIGHBOURS = 4
_PRIOR_STEPS = 0.1  # from each cell to its neighbours, so that no chance is exactly 0
_ROUNDS, _IRREVERSIBLE = 3, 2.0  # of Newton's method; standard deviations of chi-squared
_FAINT_DISCOUNT = 1e-11  # for each step


@dataclass(frozen=True)
class Chain:
    """Give `values` or `equilibrium_weights` the total of the `folds`, or to their `solve`."""

    cells: Ints  # of the steps' `states`
    folds: Folds
    prior: Floats  # counts of steps from cell to cell, less their total on the diagonal

    @classmethod
    def of(
        cls, folded: FoldedSteps, points: Floats, centers: Floats, prior: Floats | None = None
    ) -> "Chain":
        """`points` stand for the steps' `states`. Each belongs to the nearest of the `centers`.

        The default `prior` joins each cell faintly to its neighbours.
        """
        count, cells = len(centers), nearest_center(points, centers)
        table = Cells(np.arange(count, dtype=np.float64)[:, None], np.empty((1, 0)))
        numbered = replace(folded.steps, states=cells[:, None].astype(np.float64))
        folds = accumulate(ValueEquation(table), replace(folded, steps=numbered), gram_stride=1)
        return cls(cells, folds, _between_neighbours(centers) if prior is None else prior)

    def values(self, moments: Moments) -> Floats:
        """V in each cell."""
        return equilibrium(self._generator(moments), moments.b[1:])

    def rests_on_the_prior(self, moments: Moments) -> bool:
        """Whether V is finite only thanks to steps that were not seen, as past the last ending."""
        generator, time = self._generator(moments), _time_in_cells(moments)
        firmer = generator + 3 * (generator - moments.a[1:, 1:])
        own, other = (time @ equilibrium(each, time) for each in (generator, firmer))
        return bool(own > 1.5 * other)

    def equilibrium_weights(self, moments: Moments) -> Floats:
        """A weight for the steps from each cell, under which as many enter it as leave.

        Regions that never lead to one another keep the shares that they have in the log.
        """
        return equilibrium(self._generator(moments).T, _FAINT_DISCOUNT * _time_in_cells(moments))

    def balanced_weights(self, moments: Moments) -> Floats:
        """The likeliest such weights if the chain is reversible. They have about half the noise.

        Between two cells, the share of the steps that go one way is then set by their weights
        alone. That is Bradley and Terry's model, which Newton's method fits.
        """
        logarithms = np.log(np.maximum(self.equilibrium_weights(moments), 1e-100))
        for _ in range(_ROUNDS):
            misses, variances = self._imbalance(moments, logarithms)
            curvature = np.diag(variances.sum(axis=1) + 1e-6) - variances
            logarithms -= np.clip(np.linalg.solve(curvature, misses.sum(axis=1)), -2, 2)
        return np.asarray(np.exp(logarithms - logarithms.max()))

    def is_reversible(self, moments: Moments) -> bool:
        """Unless steps are seen to flow in circles."""
        misses, variances = self._imbalance(
            moments, np.log(self.balanced_weights(moments) + 1e-300)
        )
        scores = misses[variances > 1] ** 2 / variances[variances > 1]  # each pair comes twice
        return bool(np.sum(scores - 1) <= _IRREVERSIBLE * 2 * np.sqrt(len(scores)))

    def average(self, moments: Moments, balanced: bool = False) -> Floats:
        """The long-run average reward."""
        weights = self.balanced_weights(moments) if balanced else self.equilibrium_weights(moments)
        return np.array([weights @ moments.b[1:] / (weights @ _time_in_cells(moments))])

    def spread_of_averages(self, moments: Moments) -> float:
        """Over the cell in which a run starts. It is 0 if all lead to one equilibrium."""
        time = _time_in_cells(moments)
        earned, spent = equilibrium(
            self._generator(moments), np.column_stack([moments.b[1:], time])
        ).T
        return _spread(earned / spent, time)

    def relaxation_time(self, moments: Moments) -> float:
        """About how long the reward remembers: the relative value's spread over its own."""
        time = _time_in_cells(moments)
        excess = moments.b[1:] - self.average(moments) * time
        relative = equilibrium(self._generator(moments), excess)
        return _spread(relative, time) / (_spread(excess / (time + 1e-300), time) + 1e-300)

    def _imbalance(self, moments: Moments, logarithms: Floats) -> tuple[Floats, Floats]:
        """The counts between cells less those expected under these weights, and their variances."""
        counts = moments.a[1:, 1:] + self.prior
        np.fill_diagonal(counts, 0.0)
        pairs, shares = counts + counts.T, (1 + np.tanh((logarithms - logarithms[:, None]) / 2)) / 2
        return counts - pairs * shares, pairs * shares * (1 - shares)

    def _generator(self, moments: Moments) -> Floats:
        counts = moments.a[1:, 1:] + self.prior
        return np.asarray(counts + _FAINT_DISCOUNT * np.diag(np.diag(counts)))


def _between_neighbours(centers: Floats) -> Floats:
    nearest = np.argsort(squared_distances(centers, centers), axis=1, kind="stable")
    nearest = nearest[:, 1 : 1 + min(_NEIGHBOURS, 2 * centers.shape[1])]
    prior = np.zeros((len(centers), len(centers)))
    np.put_along_axis(prior, nearest, _PRIOR_STEPS / max(nearest.shape[1], 1), axis=1)
    return np.asarray(prior - np.diag(prior.sum(axis=1)))


def _spread(amounts: Floats, weights: Floats) -> float:
    return float(np.sqrt(np.cov(amounts, aweights=weights, bias=True)))


def _time_in_cells(moments: Moments) -> Floats:
    return np.asarray(moments.gram[0, 1:])


def nearest_center(points: Floats, centers: Floats) -> Ints:
    if centers.shape[1] == 1:
        order = np.argsort(centers[:, 0])
        return order[
            np.searchsorted((centers[order[1:], 0] + centers[order[:-1], 0]) / 2, points[:, 0])
        ]
    from scipy.spatial import KDTree  # slow to import, and seldom needed

    return np.asarray(KDTree(centers).query(points)[1], np.int64)
