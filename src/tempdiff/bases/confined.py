"""Features that stop changing outside a box, beyond which V goes on as a plane."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from .features import Features, require_shapes


@dataclass(frozen=True)
class Confined(Features):
    """`inner` at the nearest point of the box, and then one feature: tilt · (x − that point)."""

    inner: Features
    low: Floats
    high: Floats
    tilt: Floats

    def __post_init__(self) -> None:
        self._set_counts(size=self.inner.size + 1, dimension=self.inner.dimension)
        require_shapes(*((each, (self.dimension,)) for each in (self.low, self.high, self.tilt)))

    def slope(self, states: Floats, coefficients: Floats) -> Floats:
        nearest = np.clip(states, self.low, self.high)
        inside = self.inner.slope(nearest, coefficients[:-1])
        return np.where(states == nearest, inside, coefficients[-1] * self.tilt)

    def __call__(self, states: Floats) -> Floats:
        nearest = np.clip(states, self.low, self.high)
        return np.column_stack([self.inner(nearest), (states - nearest) @ self.tilt])

    def combine(self, states: Floats, coefficients: Floats) -> Floats:
        nearest = np.clip(states, self.low, self.high)
        beyond = np.multiply.outer((states - nearest) @ self.tilt, coefficients[-1])
        return np.asarray(self.inner.combine(nearest, coefficients[:-1]) + beyond)

    def gradient(self, states: Floats) -> Floats:
        nearest = np.clip(states, self.low, self.high)
        inside = (states == nearest)[:, None]
        return np.hstack([self.inner.gradient(nearest) * inside, self.tilt * ~inside])


@dataclass(frozen=True)
class Beyond(Features):
    """The constant, and how far each column is outside a box."""

    low: Floats
    high: Floats

    def __post_init__(self) -> None:
        self._set_counts(size=len(self.low) + 1, dimension=len(self.low))
        require_shapes(*((each, (self.dimension,)) for each in (self.low, self.high)))

    def __call__(self, states: Floats) -> Floats:
        return np.column_stack([np.ones(len(states)), states - states.clip(self.low, self.high)])

    def gradient(self, states: Floats) -> Floats:
        outside = states != states.clip(self.low, self.high)
        return np.asarray(np.eye(self.size, self.dimension, -1) * outside[:, None])

    def slope(self, states: Floats, coefficients: Floats) -> Floats:
        return np.asarray(coefficients[1:] * (states != states.clip(self.low, self.high)))
