"""Values of diffusions in one or two coordinates, by spectral collocation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import chebyshev

from ..arrays import Floats
from ..errors import LogError
from .solved import Quadrature

_BATCH = 16_384


@dataclass(frozen=True)
class Circle:
    """An angle, resolved by Fourier modes up to `order`."""

    order: int

    @property
    def nodes(self) -> Floats:
        return np.linspace(-np.pi, np.pi, 2 * self.order + 1, endpoint=False)

    @property
    def interior(self) -> Floats:
        return np.ones(len(self.nodes))

    def modes(self, angles: Floats, derivative: int = 0) -> Floats:
        waves = 1j * np.arange(self.order + 1)
        values = waves**derivative * np.exp(np.outer(angles, waves))
        return np.hstack([values.real, values.imag[:, 1:]])


@dataclass(frozen=True)
class Interval:
    """[−reach, reach], resolved by Chebyshev polynomials up to `order`.

    The drift must point inwards at both ends. Leaving out the noise there then closes the
    equation without the boundary layer that a wall would cause.
    """

    order: int
    reach: float

    @property
    def nodes(self) -> Floats:
        return self.reach * np.cos(np.linspace(np.pi, 0, self.order + 1))

    @property
    def interior(self) -> Floats:
        return np.pad(np.ones(self.order - 1), 1)

    def modes(self, points: Floats, derivative: int = 0) -> Floats:
        if np.abs(points).max(initial=0) > self.reach:
            raise LogError(
                f"the value is solved for states within ±{self.reach:.4g}, and "
                f"{points[np.abs(points).argmax()]:g} lies outside: leave that state out"
            )
        values = chebyshev.chebvander(points / self.reach, self.order - derivative)
        slopes = chebyshev.chebder(np.eye(self.order + 1), derivative, 1 / self.reach)
        return np.asarray(values @ slopes if derivative else values)


class Grid:
    """One axis or two. A function on them is a vector of coefficients of products of modes."""

    def __init__(self, *axes: Circle | Interval) -> None:
        self.axes = axes
        self.nodes = product(*(axis.nodes for axis in axes))

    @cached_property
    def at_nodes(self) -> Floats:
        """The matrix from coefficients to values at the nodes."""
        return self._derivative(0, 0)

    def generator(self, drift: Floats, noise: tuple[float, ...]) -> Floats:
        """The matrix from f's coefficients to 𝒜f at the nodes, given the drift there."""
        interior = product(*(axis.interior for axis in self.axes))
        matrix = np.zeros_like(self.at_nodes)
        for index, deviation in enumerate(noise):
            matrix += drift[:, [index]] * self._derivative(index, 1)
            matrix += deviation**2 / 2 * interior[:, [index]] * self._derivative(index, 2)
        return matrix

    def solve(
        self, generator: Floats, source: Floats, discount_rate: float, measure: Quadrature
    ) -> Floats:
        """The f of mean zero with γf − 𝒜f = source − E_μ source.

        Adding f's mean to the equation keeps it regular at γ = 0, and moves only the level.
        """
        first, *rest = self._modes(measure.points)
        means = (measure.weights * first.T) @ (rest[0] if rest else np.ones(len(first)))
        matrix = discount_rate * self.at_nodes - generator + means.ravel()
        coefficients = np.linalg.solve(matrix, source)
        coefficients[0] -= means.ravel() @ coefficients  # mode 0 is the constant
        return np.asarray(coefficients)

    def evaluate(self, coefficients: Floats, points: Floats) -> Floats:
        values = np.empty(len(points))
        for start in range(0, len(points), _BATCH):
            first, *rest = self._modes(points[start : start + _BATCH])
            partial = first @ coefficients.reshape(first.shape[1], -1)
            values[start : start + _BATCH] = (partial * (rest[0] if rest else 1)).sum(axis=1)
        return values

    def _modes(self, points: Floats) -> list[Floats]:
        return [axis.modes(column) for axis, column in zip(self.axes, points.T, strict=True)]

    def _derivative(self, along: int, order: int) -> Floats:
        factors = [axis.modes(axis.nodes, order * (i == along)) for i, axis in enumerate(self.axes)]
        return np.asarray(np.kron(*factors)) if len(factors) == 2 else factors[0]


def product(*axes: Floats) -> Floats:
    """Every combination of one number from each axis, as rows."""
    return np.column_stack([mesh.ravel() for mesh in np.meshgrid(*axes, indexing="ij")])
