"""Cubic B-splines, as a tensor product over the columns. They are sparse."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compiled
from ..errors import LogError
from ..logs.columns import numbers
from .basis import ColumnBasis, require_count
from .features import Features, SparseFeatures, require_shapes, require_size, scatter
from .sample import Sample


@dataclass(frozen=True, repr=False, eq=False)
class Spline(ColumnBasis):
    """Cubic splines that go on as straight lines beyond the outer knots.

    `knots` is a count, placed at each column's quantiles; or increasing positions; or a list
    of positions for each column.
    """

    knots: Any = 8

    @property
    def needs_every_column(self) -> bool:
        return hasattr(self.knots, "__len__")

    def place_on(self, sample: Sample) -> Features:
        knots = self._given(sample) if self.needs_every_column else self._at_quantiles(sample)
        require_size(1 + math.prod(len(column) + 2 for column in knots), self)
        counts = np.array([len(column) for column in knots])
        padded = np.zeros((len(knots), counts.max()))
        cubics = np.zeros((*padded.shape, 4, 4))
        for k, column in enumerate(knots):
            padded[k, : len(column)] = column
            cubics[k, : len(column) - 1] = _cubics(column)
        return TensorSplines(padded, counts, cubics)

    def _given(self, sample: Sample) -> list[Floats]:
        shared = len(self.knots) == 0 or np.ndim(self.knots[0]) == 0
        given = [self.knots] * sample.dimension if shared else self.knots
        knots = [numbers(column, "knots") for column in given]
        if len(knots) != sample.dimension or not all(
            k.ndim == 1 and len(k) > 1 and np.isfinite(k).all() and np.all(np.diff(k) > 0)
            for k in knots
        ):
            raise LogError(
                f"knots must be two or more increasing numbers, for all {sample.dimension} "
                "columns or for each"
            )
        return knots

    def _at_quantiles(self, sample: Sample) -> list[Floats]:
        require_count(self.knots, "knots", 2)
        require_size(1 + (self.knots + 2) ** sample.dimension, self)
        knots = np.quantile(sample.subset, np.linspace(0, 1, self.knots), axis=0).T
        for column, values, scale in zip(knots, sample.states.T, sample.scale, strict=True):
            column[0], column[-1] = values.min(), max(values.max(), values.min() + scale)
        return [np.unique(column) for column in knots]


def _cubics(knots: Floats) -> Floats:
    """For each cell, its four splines' coefficients in the position u from 0 to 1 across it."""
    from scipy.interpolate import BSpline  # slow to import, and only needed here

    splines = BSpline(np.pad(knots, 3, mode="edge"), np.eye(len(knots) + 2), 3)
    widths = np.diff(knots)[:, None]
    terms = [splines(knots[:-1], nu=k) * widths**k / math.factorial(k) for k in range(4)]
    cells = np.arange(len(widths))[:, None]
    return np.asarray(np.stack(terms, axis=-1)[cells, cells + np.arange(4)])


@dataclass(frozen=True)
class TensorSplines(SparseFeatures):
    knots: Floats
    counts: Ints
    cubics: Floats

    def __post_init__(self) -> None:
        shape = (len(self.counts), int(self.counts.max()))
        require_shapes((self.knots, shape), (self.cubics, (*shape, 4, 4)))
        require_count(self.counts.min(), "knots", 2)
        size, dimension = 1 + math.prod((self.counts + 2).tolist()), len(self.counts)
        self._set_counts(size=size, dimension=dimension, nonzeros=1 + 4**dimension)

    def entries(self, states: Floats) -> tuple[Ints, Floats]:
        return _entries(states, self.knots, self.counts, self.cubics, -1)

    def gradient(self, states: Floats) -> Floats:
        slopes = [
            scatter(*_entries(states, self.knots, self.counts, self.cubics, column), self.size)
            for column in range(self.dimension)
        ]
        return np.stack(slopes, axis=-1)


@compiled
def _entries(
    states: Floats, knots: Floats, counts: Ints, cubics: Floats, differentiate: int
) -> tuple[Ints, Floats]:
    """The splines that are non-zero at each state, or their slopes along one column."""
    nonzeros = 1 + (1 << 2 * len(counts))
    columns = np.zeros((len(states), nonzeros), np.int64)
    values = np.empty((len(states), nonzeros))
    factors = np.empty(4)
    for row in range(len(states)):
        values[row, 0] = 1.0 if differentiate < 0 else 0.0
        values[row, 1] = 1.0
        filled = 1
        for k in range(len(counts)):
            cell = 0
            for knot in range(1, counts[k] - 1):
                cell += states[row, k] >= knots[k, knot]
            stretch = 1 / (knots[k, cell + 1] - knots[k, cell])
            position = (states[row, k] - knots[k, cell]) * stretch
            u = min(max(position, 0.0), 1.0)
            for spline in range(4):
                c0, c1 = cubics[k, cell, spline, 0], cubics[k, cell, spline, 1]
                c2, c3 = cubics[k, cell, spline, 2], cubics[k, cell, spline, 3]
                slope = c1 + u * (2 * c2 + 3 * u * c3)
                height = c0 + u * (c1 + u * (c2 + u * c3)) + (position - u) * slope
                factors[spline] = slope * stretch if k == differentiate else height
            # Backwards, so that each entry is read before its place is taken.
            for entry in range(filled - 1, -1, -1):
                value, column = values[row, 1 + entry], columns[row, 1 + entry]
                for spline in range(4):
                    values[row, 1 + 4 * entry + spline] = value * factors[spline]
                    columns[row, 1 + 4 * entry + spline] = column * (counts[k] + 2) + cell + spline
            filled *= 4
        for entry in range(1, nonzeros):
            columns[row, entry] += 1
    return columns, values
