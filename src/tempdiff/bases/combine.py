"""Features made from other features: on some columns, side by side, or multiplied."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise, starmap

import numpy as np

from ..arrays import Floats, Ints
from ..errors import LogError
from .features import Features, require_shapes


@dataclass(frozen=True)
class Constant(Features):
    """What is left of a basis when none of its columns varies."""

    width: int

    def __post_init__(self) -> None:
        self._set_counts(size=1, dimension=self.width)

    def __call__(self, states: Floats) -> Floats:
        return np.ones((len(states), 1))

    def gradient(self, states: Floats) -> Floats:
        return np.zeros((len(states), 1, self.width))


@dataclass(frozen=True)
class OnColumns(Features):
    inner: Features
    columns: tuple[int, ...]
    width: int

    def __post_init__(self) -> None:
        if len(self.columns) != self.inner.dimension or max(self.columns) >= self.width:
            raise LogError(f"columns {self.columns} do not suit these features")
        self._set_counts(size=self.inner.size, dimension=self.width, nonzeros=self.inner.nonzeros)

    @property
    def magnitudes(self) -> Floats:
        return self.inner.magnitudes

    def __call__(self, states: Floats) -> Floats:
        return self.inner(states.take(self.columns, axis=1))

    def entries(self, states: Floats) -> tuple[Ints, Floats]:
        return self.inner.entries(states.take(self.columns, axis=1))

    def gradient(self, states: Floats) -> Floats:
        gradient = np.zeros((len(states), self.size, self.width))
        gradient[:, :, self.columns] = self.inner.gradient(states.take(self.columns, axis=1))
        return gradient

    def slope(self, states: Floats, coefficients: Floats) -> Floats:
        slope = np.zeros((len(states), self.width))
        slope[:, self.columns] = self.inner.slope(states.take(self.columns, axis=1), coefficients)
        return slope


@dataclass(frozen=True)
class Projected(Features):
    """Features of (x − origin) @ axes."""

    inner: Features
    origin: Floats
    axes: Floats

    def __post_init__(self) -> None:
        require_shapes((self.axes, (len(self.origin), self.inner.dimension)))
        self._set_counts(size=self.inner.size, dimension=len(self.origin))

    def __call__(self, states: Floats) -> Floats:
        return self.inner((states - self.origin) @ self.axes)

    def gradient(self, states: Floats) -> Floats:
        return self.inner.gradient((states - self.origin) @ self.axes) @ self.axes.T

    def slope(self, states: Floats, coefficients: Floats) -> Floats:
        return self.inner.slope((states - self.origin) @ self.axes, coefficients) @ self.axes.T


@dataclass(frozen=True)
class Unskewed(Features):
    """Features of asinh((x − origin) / width), which is linear near the origin and a log beyond."""

    inner: Features
    origin: Floats
    width: Floats

    def __post_init__(self) -> None:
        require_shapes(*((each, (self.inner.dimension,)) for each in (self.origin, self.width)))
        self._set_counts(size=self.inner.size, dimension=self.inner.dimension)

    @property
    def magnitudes(self) -> Floats:
        return self.inner.magnitudes

    def __call__(self, states: Floats) -> Floats:
        return self.inner(self._mapped(states))

    def gradient(self, states: Floats) -> Floats:
        return self.inner.gradient(self._mapped(states)) * self._stretch(states)[:, None]

    def slope(self, states: Floats, coefficients: Floats) -> Floats:
        return self.inner.slope(self._mapped(states), coefficients) * self._stretch(states)

    def _mapped(self, states: Floats) -> Floats:
        return np.arcsinh((states - self.origin) / self.width)

    def _stretch(self, states: Floats) -> Floats:
        return 1 / np.hypot(states - self.origin, self.width)


@dataclass(frozen=True)
class _Pair(Features):
    left: Features
    right: Features

    def __post_init__(self) -> None:
        left, right = self.left, self.right
        if left.dimension != right.dimension:
            raise LogError("the two bases were placed on states of different widths")
        size, nonzeros = (
            self._count(left.size, right.size),
            self._count(left.nonzeros, right.nonzeros),
        )
        self._set_counts(size=size, dimension=left.dimension, nonzeros=nonzeros)

    @abstractmethod
    def _count(self, left: int, right: int) -> int:
        """How many features result from this many on each side."""


class SideBySide(_Pair):
    """Both sets of features, with one constant between them."""

    def _count(self, left: int, right: int) -> int:
        return left + right - 1

    @property
    def magnitudes(self) -> Floats:
        return np.append(self.left.magnitudes, self.right.magnitudes[1:])

    def __call__(self, states: Floats) -> Floats:
        features = np.empty((len(states), self.size))
        features[:, 0] = 1.0
        for part, place in self._parts:
            features[:, place] = part(states)[:, 1:]
        return features

    def combine(self, states: Floats, coefficients: Floats) -> Floats:
        """A blend leaves many parts unused, and those are not worked out."""
        combined = np.zeros((len(states), *coefficients.shape[1:])) + coefficients[0]
        for part, place in self._parts:
            if coefficients[place].any():
                own = coefficients[place.start - 1 : place.stop].copy()
                own[0] = 0.0
                combined += part.combine(states, own)
        return np.asarray(combined)

    @cached_property
    def _parts(self) -> list[tuple[Features, slice]]:
        """Those of nested pairs too, each with the place of all its features but the constant."""
        parts: list[Features] = []
        for side in (self.left, self.right):
            parts += [part for part, _ in side._parts] if isinstance(side, SideBySide) else [side]
        edges = accumulate((part.size - 1 for part in parts), initial=1)
        return list(zip(parts, starmap(slice, pairwise(edges)), strict=True))

    def entries(self, states: Floats) -> tuple[Ints, Floats]:
        left_columns, left = self.left.entries(states)
        right_columns, right = self.right.entries(states)
        columns = np.hstack([left_columns, right_columns[:, 1:] + self.left.size - 1])
        return columns, np.hstack([left, right[:, 1:]])

    def gradient(self, states: Floats) -> Floats:
        return np.hstack([self.left.gradient(states), self.right.gradient(states)[:, 1:]])

    def slope(self, states: Floats, coefficients: Floats) -> Floats:
        left, right = coefficients[: self.left.size], coefficients[self.left.size - 1 :]
        return self.left.slope(states, left) + self.right.slope(states, right)


class Multiplied(_Pair):
    """Every feature of one set times every feature of the other."""

    def _count(self, left: int, right: int) -> int:
        return left * right

    @property
    def magnitudes(self) -> Floats:
        return np.outer(self.left.magnitudes, self.right.magnitudes).ravel()

    def __call__(self, states: Floats) -> Floats:
        return _row_products(self.left(states), self.right(states))

    def entries(self, states: Floats) -> tuple[Ints, Floats]:
        left_columns, left = self.left.entries(states)
        right_columns, right = self.right.entries(states)
        columns = left_columns[:, :, None] * self.right.size + right_columns[:, None, :]
        return columns.reshape(len(states), self.nonzeros), _row_products(left, right)

    def gradient(self, states: Floats) -> Floats:
        gradient = np.einsum("nid,nj->nijd", self.left.gradient(states), self.right(states))
        gradient += np.einsum("ni,njd->nijd", self.left(states), self.right.gradient(states))
        return np.reshape(gradient, (len(states), self.size, self.dimension))


def side_by_side(parts: list[Features]) -> Features:
    """Halves, so that no entry or gradient is copied more than a few times."""
    half = len(parts) // 2
    return SideBySide(side_by_side(parts[:half]), side_by_side(parts[half:])) if half else parts[0]


def _row_products(left: Floats, right: Floats) -> Floats:
    size = left.shape[1] * right.shape[1]
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), size)
