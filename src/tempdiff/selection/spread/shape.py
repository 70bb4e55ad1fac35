"""The law of z = (return − V) / σ, from a histogram that is smoothed along V."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ...arrays import Floats, Ints
from ...estimation import Estimate
from ...model.spread import SCORES, Shape, normal_scores

_levels_at = np.vectorize(NormalDist().cdf)
# Ranks, even in their normal scores, since the shape changes fastest at the extremes.
_CELL_EDGES = _levels_at(np.linspace(-2.5, 2.5, 20))
_BIN_EDGES = np.concatenate([[0], _levels_at(np.linspace(-3.3, 3.3, 56)), [1]])
_LEVELS = _levels_at(SCORES)
_WIDTH = 1.8  # of the kernel, in those scores, for one horizon; it falls as the fifth root
_LEAST_ATOM = 0.01  # of the returns
_MARGIN = 1.0  # standard deviations


@dataclass(frozen=True)
class Cells:
    """The residuals, grouped by V, and how far each group speaks for the others."""

    values: Floats
    scales: Floats
    folds: Ints
    cell: Ints
    sizes: Ints
    kernel: Floats  # each row weighs the residuals of each cell, and those weights add up to 1

    @classmethod
    def of(cls, values: Floats, scales: Floats, folds: Ints, horizons: float) -> "Cells":
        cell = np.searchsorted(_quantiles(values, _CELL_EDGES), values)
        sizes = np.bincount(cell)
        cell, sizes = (np.cumsum(sizes > 0) - 1)[cell], sizes[sizes > 0]
        places = normal_scores((sizes.cumsum() - sizes / 2) / len(values))
        gaps = (places[:, None] - places) * max(horizons, 1.0) ** 0.2 / _WIDTH
        kernel = np.exp(-(gaps**2) / 2) + 1e-12
        return cls(values, scales, folds, cell, sizes, kernel / (kernel @ sizes)[:, None])

    def shape(self, returns: Floats, atoms: Sequence[float]) -> Shape:
        """The commonest of the `atoms` gets a chance of its own."""
        hits = [np.abs(returns - atom) <= 1e-9 * self.scales for atom in atoms]
        commonest = int(np.argmax([np.count_nonzero(hit) for hit in hits]))
        atom, is_atom = atoms[commonest], hits[commonest]
        is_atom &= _LEAST_ATOM < is_atom.mean() < 1
        z = (returns - self.values) / self.scales

        edges = _quantiles(z[~is_atom], _BIN_EDGES)
        bins = np.where(is_atom, 0, 1 + np.searchsorted(edges[1:-1], z))
        mass = self._smoothed(bins, len(edges))  # (cells, bins), with the atom first
        knots, scales = (np.bincount(self.cell, x) / self.sizes for x in (self.values, self.scales))
        middles = np.bincount(bins, z, len(edges)) / np.bincount(bins, None, len(edges)).clip(1)
        middles = np.tile(middles, (len(knots), 1))
        middles[:, 0] = (atom - knots) / scales
        mass = _tilted(mass, middles, self._bias(z))

        below = np.column_stack([np.zeros(len(knots)), mass[:, 1:].cumsum(axis=1)])
        quantiles = np.array([np.interp(_LEVELS * row[-1], row, edges) for row in below])
        return Shape(knots, quantiles, atom, mass[:, 0].copy())

    def _smoothed(self, groups: Ints, count: int, amounts: Floats | None = None) -> Floats:
        """(cells, groups): what each group adds to the local mean of the amounts, or of 1."""
        sums = np.bincount(self.cell * count + groups, amounts, len(self.sizes) * count)
        return self.kernel @ sums.reshape(-1, count)

    def _bias(self, z: Floats) -> Floats:
        """z's mean in each cell, as far as that is beyond chance. V has less noise than it has."""
        count = int(self.folds.max()) + 1
        sums, weights = (self._smoothed(self.folds, count, each).T for each in (z, None))
        means = sums.sum(axis=0)
        estimate = Estimate(np.vstack([(means - sums) / np.maximum(1 - weights, 1e-9), means]))
        return np.asarray(means * estimate.excess(np.diag(self.sizes * 1.0), _MARGIN))


def _tilted(mass: Floats, z: Floats, means: Floats) -> Floats:
    """Each row's law times e^{az}, with these means.

    Luck in a skewed law's mean lies mostly in its long tail, which a shift would not mend.
    """
    for _ in range(3):
        gaps = z - np.sum(mass * z, axis=1, keepdims=True)
        slopes = (means - np.sum(mass * z, axis=1)) / (np.sum(mass * gaps**2, axis=1) + 1e-9)
        mass = mass * np.exp(np.clip(slopes[:, None] * gaps, -1, 1))
        mass /= mass.sum(axis=1, keepdims=True)
    return mass


def _quantiles(sample: Floats, levels: Floats) -> Floats:
    """A new draw falls below each with its level as the chance, however small the sample."""
    ranks = np.arange(1, len(sample) + 1)
    return np.asarray(np.interp(levels * (len(sample) + 1), ranks, np.sort(sample)))
