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
        require_shapes((self.scale, self.center.shape), (self.typical, (self.size,)))

    @property
    def size(self) -> int:
        return math.comb(self.dimension + self.degree, self.dimension)

    @property
    def dimension(self) -> int:
        return len(self.center)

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

    def gradient(self, states: Floats) -> Floats:
        features, standard = self(states), (states - self.center) / self.scale
        gradient = np.zeros((len(states), self.size, self.dimension))
        for monomial, (parent, column) in enumerate(zip(*self._recipe, strict=True)):
            if monomial > 0:
                gradient[:, monomial] = gradient[:, parent] * standard[:, column, None]
                gradient[:, monomial, column] += features[:, parent] / self.scale[column]
        return gradient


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
