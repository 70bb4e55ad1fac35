"""The hazard of ending, as a smooth function of the time ahead and of one index of the state.

With v a mean life, g = log v and w = log(t / v), the log of the hazard per unit of t / v is a cubic
spline in (w, g). Its penalty pulls towards Weibull lives whose scale is a power of v.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints

_CELLS, _SPLINES, _PENALTIES = (48, 24), (10, 6), (0.01, 0.03)  # along w, and along g
_MOST_ROUNDS, _REPLICATE_ROUNDS = 50, 3


class Lives(NamedTuple):
    """What was seen of the life left at some rows. A run's rows weigh about 1 in all."""

    means: Floats  # v, which is positive
    watched: Floats
    ended: Bools
    weights: Floats
    folds: Ints


@dataclass(frozen=True)
class Hazard:
    """Beyond its cells, it stays as it is at their edge."""

    edges: Floats  # of t / v, from 0
    centers: Floats  # of g
    rates: Floats  # (fits, cells of w, cells of g), without each fold and last with all

    @classmethod
    def of(cls, lives: Lives) -> "Hazard":
        g, scaled = np.log(lives.means), lives.watched / lives.means
        ends = scaled[lives.ended & (scaled > 0)]
        first = np.quantile(ends if len(ends) else scaled[scaled > 0], 0.002) / 2
        edges = np.append(0, np.geomspace(first, max(scaled.max(), 4 * first) * 1.001, _CELLS[0]))
        centers = np.linspace(g.min(), max(g.max(), g.min() + 0.1), _CELLS[1])
        endings, exposure = _tables(lives, edges, centers)
        along_w, along_g = map(_splines, _CELLS, _SPLINES)
        design = np.kron(along_w, along_g).astype(np.float64)
        fits = _poisson(design, endings, exposure, _roughness())
        return cls(edges, centers, np.exp(np.minimum(fits @ design.T, 30)).reshape(-1, *_CELLS))

    def cumulative(self, index: Floats, times: Floats, fits: slice = slice(None)) -> Floats:
        """(fits, indices, times), where `times` may have a row for each index."""
        below, share = _between(np.log(index)[:, None], self.centers)
        scaled, rates = times / index[:, None], self.rates[fits]
        cell = (np.searchsorted(self.edges, scaled, "right") - 1).clip(0, len(self.edges) - 2)
        before = (rates * np.diff(self.edges)[:, None]).cumsum(axis=1)
        before -= rates * np.diff(self.edges)[:, None]
        low, high = (
            before[:, cell, k] + rates[:, cell, k] * (scaled - self.edges[cell])
            for k in (below, below + 1)
        )
        return np.asarray(low + share * (high - low))


def _between(values: Floats, grid: Floats) -> tuple[Ints, Floats]:
    position = np.interp(values, grid, np.arange(len(grid)))
    below = position.astype(np.int64).clip(max=len(grid) - 2)
    return below, position - below


def _tables(lives: Lives, edges: Floats, centers: Floats) -> tuple[Floats, Floats]:
    """Endings and exposure in each cell: (fits, cells)."""
    scaled, (below, share) = lives.watched / lives.means, _between(np.log(lives.means), centers)
    cell, shape = np.searchsorted(edges, scaled, "right") - 1, (lives.folds.max() + 1, *_CELLS)

    def table(amounts: Floats | Bools) -> Floats:
        places = np.ravel_multi_index((lives.folds, cell, below), shape)
        weights = np.append(1 - share, share) * np.tile(lives.weights * amounts, 2)
        sums = np.bincount(np.append(places, places + 1), weights, np.prod(shape)).reshape(shape)
        return np.array([*np.maximum(sums.sum(axis=0) - sums, 0.0), sums.sum(axis=0)])

    leaving = table(np.ones(len(cell)))
    passing = leaving[:, ::-1].cumsum(axis=1)[:, ::-1] - leaving
    exposure = passing * np.diff(edges)[:, None] + table(scaled - edges[cell])
    return table(lives.ended).reshape(len(exposure), -1), exposure.reshape(len(exposure), -1)


def _splines(cells: int, count: int) -> Floats:
    """Even cubic B-splines at the cells."""
    distance = np.abs(np.linspace(1, count - 2, cells)[:, None] - np.arange(count))
    return np.asarray((np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6)


def _roughness() -> Floats:
    def penalty(order: int, weights: tuple[float, float]) -> Floats:
        w, g = (np.diff(np.eye(count), order, axis=0) for count in _SPLINES)
        along = np.kron(w.T @ w, np.eye(_SPLINES[1])), np.kron(np.eye(_SPLINES[0]), g.T @ g)
        return np.asarray(weights[0] * along[0] + weights[1] * along[1])

    # The rest only settles what a few endings leave open.
    return penalty(2, _PENALTIES) + penalty(1, (1e-3, 1e-3)) + 1e-6 * np.eye(math.prod(_SPLINES))


def _poisson(design: Floats, endings: Floats, exposure: Floats, penalty: Floats) -> Floats:
    """By Newton's method. Each replicate starts from the fit to all the folds."""
    seen = exposure[-1] > 0
    design, endings, exposure = design[seen], endings[:, seen], exposure[:, seen]

    def improved(fits: Floats, which: slice) -> tuple[Floats, float]:
        means = exposure[which] * np.exp(np.minimum(fits @ design.T, 30))
        scores = (endings[which] - means) @ design - fits @ penalty
        curvature = (design.T * means[:, None]) @ design + penalty
        strides = np.linalg.solve(curvature, scores[..., None])[..., 0]
        rise = (strides @ design.T).max(axis=1, keepdims=True)
        return fits + strides / np.maximum(rise / 2, 1), float(np.sum(strides * scores))

    fit = np.full((1, len(penalty)), np.log((endings[-1].sum() + 1e-3) / exposure[-1].sum()))
    for _ in range(_MOST_ROUNDS):
        fit, gain = improved(fit, slice(-1, None))
        if gain < 1e-6:
            break
    fits = fit.repeat(len(endings) - 1, axis=0)
    for _ in range(_REPLICATE_ROUNDS):
        fits, _ = improved(fits, slice(-1))
    return np.vstack([fits, fit])
