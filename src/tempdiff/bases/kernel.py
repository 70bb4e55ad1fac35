"""A positive-definite kernel as a basis: one feature k(x, l) for each landmark l."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import BasisMismatchError, LogError
from ..logs.columns import numbers
from .basis import Basis, ColumnBasis
from .centers import squared_distances
from .features import Features, require_shapes
from .gaussian import Bumps, place_centers
from .sample import Sample
from .user import central_differences, require_same_code

KernelFunction = Callable[[Floats, Floats], ArrayLike]

# Each Matérn kernel is p(s) e^{−s}, at s = √(2ν) × distance. These are 2ν and p's coefficients.
_MATERN = {
    "matern12": (1, (1.0,)),
    "matern32": (3, (1.0, 1.0)),
    "matern52": (5, (1.0, 1.0, 1 / 3)),
    "matern": (5, (1.0, 1.0, 1 / 3)),
}
_MATERN_STRETCH = 2.0  # it falls off faster near its centre than a Gaussian does


@dataclass(frozen=True, repr=False, eq=False)
class Kernel(ColumnBasis):
    """`kernel` is "gaussian", "matern" (also "matern12", "matern32", "matern52") or a function.

    A function maps (n, d) and (m, d) arrays to (n, m). `landmarks` and `width` are given like
    `Gaussian`'s centres and width. With a count of landmarks a function sees standardised
    states, and with an array it sees the states as they are; any `width` divides both.
    """

    kernel: str | KernelFunction = "matern"
    landmarks: ArrayLike = 32
    width: ArrayLike | None = None

    def __post_init__(self) -> None:
        if not callable(self.kernel) and self.kernel not in ("gaussian", *_MATERN):
            known = ", ".join(("gaussian", *_MATERN))
            raise LogError(f"kernel must be a function or one of {known}, not {self.kernel!r}")

    @property
    def needs_every_column(self) -> bool:
        return np.ndim(self.landmarks) > 0 or np.ndim(self.width) > 0  # type: ignore[arg-type]

    def user_code(self) -> list[Basis]:
        return [self] if callable(self.kernel) else []

    def place_on(self, sample: Sample) -> Features:
        if callable(self.kernel):
            width = 1.0 if self.width is None else self.width
            landmarks, widths = place_centers(self, self.landmarks, width, sample)
            origin = sample.center * (np.ndim(self.landmarks) == 0)
            scaled = (landmarks - origin) / widths
            probe = numbers(self.kernel(scaled[:1], scaled), "the kernel")
            return UserKernel(landmarks, origin, widths, sample.scale, probe, self)
        landmarks, widths = place_centers(self, self.landmarks, self.width, sample)
        if self.kernel == "gaussian":
            return Bumps(landmarks, widths)
        twice_order, polynomial = _MATERN[self.kernel]
        stretch = _MATERN_STRETCH if self.width is None else 1.0
        return Matern(landmarks, sample.center, stretch * widths / twice_order**0.5, polynomial)


@dataclass(frozen=True)
class _AtLandmarks(Features):
    landmarks: Floats
    origin: Floats
    width: Floats

    def __post_init__(self) -> None:
        shape = (len(self.landmarks), len(self.origin))
        require_shapes((self.landmarks, shape), (self.width, self.origin.shape))
        self._set_counts(size=1 + len(self.landmarks), dimension=len(self.origin))

    def _scaled(self, states: Floats) -> tuple[Floats, Floats]:
        return (states - self.origin) / self.width, (self.landmarks - self.origin) / self.width


@dataclass(frozen=True)
class Matern(_AtLandmarks):
    polynomial: tuple[float, ...]

    def __call__(self, states: Floats) -> Floats:
        distance = np.sqrt(squared_distances(*self._scaled(states)))
        features = np.ones((len(states), self.size))
        features[:, 1:] = np.polyval(self.polynomial[::-1], distance) * np.exp(-distance)
        return features

    def gradient(self, states: Floats) -> Floats:
        points, landmarks = self._scaled(states)
        offsets = points[:, None] - landmarks
        distance = np.linalg.norm(offsets, axis=2, keepdims=True)
        p = np.polynomial.Polynomial(self.polynomial)
        slope = (p.deriv() - p)(distance) * np.exp(-distance) / np.maximum(distance, 1e-300)
        return np.pad(slope * offsets / self.width, ((0, 0), (1, 0), (0, 0)))


@dataclass(frozen=True)
class UserKernel(_AtLandmarks):
    scale: Floats
    at_first_landmark: Floats  # to recognise the kernel on loading
    code: Kernel  # never saved

    def __post_init__(self) -> None:
        super().__post_init__()
        require_same_code(self(self.landmarks[:1])[:, 1:], self.at_first_landmark)

    def __call__(self, states: Floats) -> Floats:
        if not callable(kernel := getattr(self.code, "kernel", None)):
            raise BasisMismatchError(
                "the model was fitted with a kernel of your own: pass it in Kernel"
            )
        own = numbers(kernel(*self._scaled(states)), "the kernel")
        shape = (len(states), self.size - 1)
        if own.shape != shape or not np.isfinite(own).all():
            raise LogError(f"the kernel must give finite numbers of shape {shape}, not {own.shape}")
        return np.column_stack([np.ones(len(states)), own])

    def gradient(self, states: Floats) -> Floats:
        return central_differences(self, states, self.scale)
