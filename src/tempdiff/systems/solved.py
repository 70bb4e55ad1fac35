"""Systems whose value, generator and invariant measure are known."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..errors import LogError
from ..logs.columns import numbers
from .checks import positive
from .system import System

StateFunction = Callable[[Floats], Floats]

# Finite differences for `diffusion_generator`.
_STEP = 2e-3  # in units of the state's spread; balances truncation, h⁴, against rounding, ε/h²
_OFFSETS = (-2, -1, 1, 2)
_SLOPE = np.array([1, -8, 8, -1]) / 12
_CURVATURE = np.array([-1, 16, 16, -1]) / 12


class Quadrature(NamedTuple):
    """E_μ f ≈ weights @ f(points), with (n, d) points and positive weights that sum to 1."""

    points: Floats
    weights: Floats

    @classmethod
    def of_masses(cls, points: Floats, masses: Floats) -> "Quadrature":
        """Normalise the masses, and leave out points too rare to matter."""
        kept = masses > 1e-40 * masses.max()
        return cls(points[kept], masses[kept] / masses[kept].sum())


class SolvedSystem(System):
    """A system with generator 𝒜 and invariant measure μ, for which the answers are known."""

    def value(self, states: Any, discount_rate: float) -> Floats:
        """V*(x) = E_x ∫ e^{−γt} r dt, which solves 𝒜V − γV + r = 0."""
        return self._value(self._states(states), positive(discount_rate, "discount_rate"))

    def relative_value(self, states: Any) -> Floats:
        """The h of mean zero under μ that solves 𝒜h + r − ρ = 0."""
        return self._excess_value(self._states(states), 0.0)

    @property
    def average_reward(self) -> float:
        """ρ = E_μ r."""
        points, weights = self.quadrature()
        return float(weights @ self._reward(points))

    def generator(self, function: StateFunction, states: Any) -> Floats:
        """𝒜f at the states, for f from (n, d) states to (n,) or (n, m) values.

        Derivatives are fourth-order differences, so f must be smooth, unless this is a chain.
        """

        def columns(points: Floats) -> Floats:
            return numbers(function(np.array(points, order="C")), "function's result").reshape(
                len(points), -1
            )

        points = self._states(states)
        shape = np.shape(function(points.copy()))
        if shape[:1] != (len(points),):
            raise LogError(f"function must give a row for each of {len(points)} states: {shape=}")
        return self._generator(columns, points).reshape(shape)

    @abstractmethod
    def quadrature(self) -> Quadrature:
        """Points and weights that stand for μ."""

    @property
    @abstractmethod
    def spectral_gap(self) -> float:
        """The largest λ with ⟨f, 𝒜f⟩_μ ≤ −λ Var_μ f for every f. It can be zero."""

    @abstractmethod
    def _generator(self, function: StateFunction, states: Floats) -> Floats:
        """𝒜f, for a function with (n, m) values."""

    @abstractmethod
    def _excess_value(self, states: Floats, discount_rate: float) -> Floats:
        """V* − ρ/γ, which becomes the relative value at γ = 0."""

    def _value(self, states: Floats, discount_rate: float) -> Floats:
        return self.average_reward / discount_rate + self._excess_value(states, discount_rate)


def diffusion_generator(
    function: StateFunction, states: Floats, drift: Floats, noise: Floats, spread: Floats | float
) -> Floats:
    """b·∇f + ½ Σ σₖᵀ∇²f σₖ, for (n, d) drifts b and the columns σₖ of a constant noise matrix."""
    here = function(states)

    def derivative(direction: Floats, stencil: Floats, order: int) -> Floats:
        length = np.linalg.norm(direction / spread, axis=-1, keepdims=True)
        step = _STEP / np.where(length > 0, length, 1.0)
        total = np.zeros_like(here)
        for offset, weight in zip(_OFFSETS, stencil, strict=True):
            total += weight * (function(states + offset * step * direction) - here)
        return np.asarray(total / step**order)

    result = derivative(drift, _SLOPE, 1)
    for column in noise.T[noise.any(axis=0)]:
        result += derivative(column, _CURVATURE, 2) / 2
    return result
