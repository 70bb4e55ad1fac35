"""Monomials of the standardised state."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compiled
from .basis import ColumnBasis, require_count
from .features import Features, require_shapes, require_size
from .sample import Sample


@dataclass(frozen=True, repr=False, eq=False)
class Polynomial(ColumnBasis):
    """All monomials of total degree up to `degree`."""

    degree: int = 2

    def __post_init__(self) -> None:
        require_count(self.degree, "degree", 0)

    def place_on(self, sample: Sample) -> Features:
        size = math.comb(sample.dimension + self.degree, sample.dimension)
        require_size(size, self)
        monomials = Monomials(int(self.degree), sample.center, sample.scale, np.ones(size))
        typical = np.sqrt(np.mean(monomials(sample.subset[::4].copy()) ** 2, axis=0))
        return replace(monomials, typical=np.maximum(typical, 1.0))


@dataclass(frozen=True)
class Monomials(Features):
    degree: int
    center: Floats
    scale: Floats
    typical: Floats

    def __post_init__(self) -> None:
        dimension = len(self.center)
        self._set_counts(size=math.comb(dimension + self.degree, dimension), dimension=dimension)
        require_shapes((self.scale, self.center.shape), (self.typical, (self.size,)))

    @property
    def magnitudes(self) -> Floats:
        return self.typical

    @cached_property
    def _recipe(self) -> tuple[Ints, Ints]:
        """Each monomial is an earlier one, its parent, times one column."""
        parent, column = [0], [0]
        previous = range(1)
        for _ in range(self.degree):
            for monomial in previous:
                later_columns = range(column[monomial], self.dimension)
                parent += [monomial] * len(later_columns)
                column += later_columns
            previous = range(previous.stop, len(parent))
        return np.array(parent), np.array(column)

    def __call__(self, states: Floats) -> Floats:
        features = np.empty((len(states), self.size))
        _fill(states, self.center, 1 / self.scale, *self._recipe, features)
        return features

    @cached_property
    def _derivatives(self) -> tuple[Ints, Floats]:
        """Along each column, each monomial's derivative is another monomial times a factor."""
        powers = np.zeros((self.size, self.dimension), np.int64)
        for monomial, (parent, column) in enumerate(zip(*self._recipe, strict=True)):
            powers[monomial] = powers[parent]
            powers[monomial, column] += monomial > 0
        positions = {row.tobytes(): monomial for monomial, row in enumerate(powers)}
        lower = np.zeros_like(powers)
        for monomial, column in np.argwhere(powers):
            reduced = powers[monomial].copy()
            reduced[column] -= 1
            lower[monomial, column] = positions[reduced.tobytes()]
        return lower, powers / self.scale

    def gradient(self, states: Floats) -> Floats:
        lower, factors = self._derivatives
        return np.asarray(self(states)[:, lower] * factors)

    def slope(self, states: Floats, coefficients: Floats) -> Floats:
        lower, factors = self._derivatives
        derived = np.zeros_like(factors)
        np.add.at(derived, (lower, np.arange(self.dimension)), factors * coefficients[:, None])
        return self(states) @ derived


@compiled
def _fill(
    states: Floats, center: Floats, stretch: Floats, parent: Ints, column: Ints, features: Floats
) -> None:
    standard = np.empty(len(center))
    # Unsigned indices spare the check for negative ones.
    parents, columns = parent.astype(np.uint32), column.astype(np.uint32)
    for row in range(len(states)):
        for k in range(len(center)):
            standard[k] = (states[row, k] - center[k]) * stretch[k]
        monomials = features[row]
        monomials[0] = 1.0
        for k in range(1, len(parents)):
            monomials[k] = monomials[parents[k]] * standard[columns[k]]
