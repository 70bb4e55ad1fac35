"""Gaussian bumps, exp(−|x − c|² / 2w²)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..compiled import compiled, specialised
from ..errors import LogError
from ..logs.columns import numbers
from .basis import ColumnBasis, per_column, require_count
from .centers import spacing, spread_centers
from .features import Features, require_shapes, require_size
from .sample import Sample

_WIDTH_IN_SPACINGS = 1.5


@dataclass(frozen=True, repr=False, eq=False)
class Gaussian(ColumnBasis):
    """One bump at each of `centers`: an (m, d) array, or a count to spread over the states.

    `width` is a number or one for each column. With an array of centres it is in the state's
    units, and with a count in standard deviations. By default neighbouring bumps overlap.
    """

    centers: ArrayLike = 32
    width: ArrayLike | None = None

    @property
    def needs_every_column(self) -> bool:
        return np.ndim(self.centers) > 0 or np.ndim(self.width) > 0  # type: ignore[arg-type]

    def place_on(self, sample: Sample) -> Features:
        return Bumps(*place_centers(self, self.centers, self.width, sample))


def place_centers(
    basis: ColumnBasis, centers: ArrayLike, width: ArrayLike | None, sample: Sample
) -> tuple[Floats, Floats]:
    """The centres, and a width for each column, in the state's units."""
    counted = np.ndim(centers) == 0
    if counted:
        require_count(centers, "centers", 1)
        count = int(np.asarray(centers))
        require_size(count + 1, basis)
        points = spread_centers(sample.standardise(sample.subset), count)
        points = sample.center + sample.scale * points
    else:
        points = numbers(centers, "centers", copy=True)
        points = points[:, None] if points.ndim == 1 else points
        usable = points.size and np.isfinite(points).all()
        if points.shape[1:] != (sample.dimension,) or not usable:
            raise LogError(
                f"centers must be finite, of shape (m, {sample.dimension}), not {points.shape}"
            )
        require_size(len(points) + 1, basis)
    if width is None:
        return points, _WIDTH_IN_SPACINGS * spacing(sample.standardise(points)) * sample.scale
    return points, per_column(width, "width", sample.dimension) * (sample.scale if counted else 1)


@dataclass(frozen=True)
class Bumps(Features):
    centers: Floats
    width: Floats

    def __post_init__(self) -> None:
        require_shapes((self.centers, (len(self.centers), len(self.width))))
        self._set_counts(size=1 + len(self.centers), dimension=len(self.width))

    @cached_property
    def _frame(self) -> tuple[Floats, Floats, Floats]:
        """An origin and a stretch under which a bump is 2^(−distance²), and the centres there."""
        origin, stretch = self.centers.mean(axis=0), np.sqrt(0.5 / np.log(2)) / self.width
        return origin, stretch, np.array(((self.centers - origin) * stretch).T, order="C")

    def __call__(self, states: Floats) -> Floats:
        features = np.empty((len(states), self.size))
        _fill(states, *self._frame, features)
        return features

    def filler(self, states: Floats, features: Floats) -> Callable[[], object]:
        arguments = (states, *self._frame, features)
        return partial(specialised(_fill, *arguments), *arguments)

    def gradient(self, states: Floats) -> Floats:
        gradient = np.zeros((len(states), self.size, self.dimension))
        gradient[:, 1:] = (self.centers - states[:, None]) / self.width**2
        return gradient * self(states)[:, :, None]

    def slope(self, states: Floats, coefficients: Floats) -> Floats:
        origin = self._frame[0]
        offsets = np.column_stack([self.centers - origin, np.ones(self.size - 1)])
        sums = self(states)[:, 1:] @ (coefficients[1:, None] * offsets)
        return np.asarray((sums[:, :-1] - sums[:, -1:] * (states - origin)) / self.width**2)


_BATCH_NUMBERS = 2048  # distances are still in the nearest cache when they are exponentiated


@compiled
def _fill(
    states: Floats, origin: Floats, stretch: Floats, centers: Floats, features: Floats
) -> None:
    batch = max(_BATCH_NUMBERS // features.shape[1], 1)
    powers = np.empty(min(batch, len(states)) * features.shape[1], np.int64)
    for first in range(0, len(states), batch):
        stop = min(first + batch, len(states))
        for row in range(first, stop):
            features[row, 0] = 0.0
            squared = features[row, 1:]
            for k in range(0, len(origin), 2):  # two columns to a pass halves the stores
                other = min(k + 1, len(origin) - 1)
                x = (states[row, k] - origin[k]) * stretch[k]
                y = (states[row, other] - origin[other]) * stretch[other]
                counted = 1.0 if other > k else 0.0
                for center in range(len(squared)):
                    so_far = squared[center] if k else 0.0
                    squared[center] = (
                        so_far
                        + (x - centers[k, center]) ** 2
                        + counted * (y - centers[other, center]) ** 2
                    )
        _halve_in_place(features[first:stop].ravel(), powers)


@compiled
def _halve_in_place(exponents: Floats, powers: np.ndarray) -> None:
    """x becomes 2^(−x), for x ≥ 0. It vectorises, which the library's exp does not."""
    for k in range(len(exponents)):
        # Stopping at 2^−300 keeps products of features clear of slow subnormal numbers.
        exponent = -min(exponents[k], 300.0)
        whole = np.floor(exponent + 0.5)
        f = (exponent - whole) * 0.6931471805599453
        p = 1 / 362880 + f * (1 / 3628800 + f * (1 / 39916800 + f * (1 / 479001600)))
        p = 1 / 120 + f * (1 / 720 + f * (1 / 5040 + f * (1 / 40320 + f * p)))
        exponents[k] = 1 + f * (1 + f * (1 / 2 + f * (1 / 6 + f * (1 / 24 + f * p))))
        powers[k] = np.int64(np.int32(whole) + 1023) << 52
    scales = powers.view(np.float64)
    for k in range(len(exponents)):
        exponents[k] *= scales[k]
