"""Linear diffusions with quadratic rewards, for which everything is in closed form."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.linalg import solve_continuous_lyapunov
from scipy.special import roots_hermitenorm

from ..arrays import Floats
from ..errors import LogError
from .checks import column_names, finite, positive, square, vector
from .solved import Quadrature, SolvedSystem, StateFunction, diffusion_generator
from .transitions import advance_exactly, transition_series

_QUADRATURE_POINTS = 60_000
_MOST_NODES = 8001


class LinearDiffusion(SolvedSystem):
    """dx = (Ax + b)dt + B dW with r = xᵀQx + qᵀx, sampled with no discretisation error.

    Args:
        drift: A, a stable (d, d) matrix.
        noise: B, a (d, k) matrix, or the diagonal of one, or a multiple of the identity.
        offset: b.
        quadratic, linear: Q, given like B, and q.
        names: the state's columns.
    """

    def __init__(
        self,
        drift: ArrayLike,
        noise: ArrayLike = 1.0,
        *,
        offset: ArrayLike = 0.0,
        quadratic: ArrayLike = 1.0,
        linear: ArrayLike = 0.0,
        names: tuple[str, ...] | None = None,
    ) -> None:
        self.drift = square(drift, "drift")
        size = len(self.drift)
        if np.linalg.eigvals(self.drift).real.max() >= 0:
            raise LogError(
                "drift has an eigenvalue whose real part is not negative, so there is no "
                "invariant measure: add damping, or simulate it as an SDE"
            )
        self.names = column_names(names, size)
        self.noise = _matrix(noise, "noise", size)
        self.offset = vector(offset, "offset", size)
        self.quadratic = square(_matrix(quadratic, "quadratic", size), "quadratic")
        self.linear = vector(linear, "linear", size)
        self.mean: Floats = np.asarray(np.linalg.solve(self.drift, -self.offset))
        self.covariance: Floats = np.asarray(
            solve_continuous_lyapunov(self.drift, -self.noise @ self.noise.T)
        )
        self._series = transition_series(self.drift, self.noise)
        deviations = np.sqrt(np.diag(self.covariance).clip(0))
        self._spread = np.where(deviations > 0, deviations, 1.0)
        variances, axes = np.linalg.eigh(self.covariance / np.outer(self._spread, self._spread))
        excited = variances > 1e-12
        self._root = self._spread[:, None] * axes[:, excited] * np.sqrt(variances[excited])

    @property
    def average_reward(self) -> float:
        return float(self._reward(self.mean[None])[0] + np.vdot(self.quadratic, self.covariance))

    @property
    def spectral_gap(self) -> float:
        whitened_noise = np.linalg.pinv(self._root) @ self.noise
        rates = np.linalg.eigvalsh(whitened_noise @ whitened_noise.T / 2)
        return float(rates.clip(0).min(initial=math.inf))

    def quadrature(self) -> Quadrature:
        """A product rule, with as many nodes an axis as the dimension allows."""
        rank = self._root.shape[1]
        count = min(int(_QUADRATURE_POINTS ** (1 / max(rank, 1))), _MOST_NODES)
        if count < 3:
            raise LogError(
                f"a product rule in {rank} dimensions is too large: average over simulated states"
            )
        nodes, masses = _gaussian_rule(count)
        chosen = np.indices((count,) * rank).reshape(rank, count**rank).T
        points = self.mean + nodes[chosen] @ self._root.T
        return Quadrature.of_masses(points, masses[chosen].prod(axis=1))

    def _reward(self, states: Floats) -> Floats:
        return _quadratic_form(states, self.quadratic, self.linear)

    def _excess_value(self, states: Floats, discount_rate: float) -> Floats:
        discount = discount_rate * np.eye(self.dimension)
        curvature: Floats = np.asarray(
            solve_continuous_lyapunov(self.drift.T - discount / 2, -self.quadratic)
        )
        reward_slope = (self.quadratic + self.quadratic.T) @ self.mean + self.linear
        slope: Floats = np.asarray(np.linalg.solve(discount - self.drift.T, reward_slope))
        level = float(np.vdot(curvature, self.covariance))
        return _quadratic_form(states - self.mean, curvature, slope) - level

    def _generator(self, function: StateFunction, states: Floats) -> Floats:
        drift = states @ self.drift.T + self.offset
        return diffusion_generator(function, states, drift, self.noise, self._spread)

    def _draw(self, count: int, random: Generator) -> Floats:
        shocks = random.standard_normal((count, self._root.shape[1]))
        return np.asarray(self.mean + shocks @ self._root.T)

    def _advance(self, paths: Floats, times: Floats, random: Generator) -> None:
        advance_exactly(paths, times, self._series, self.mean, random)


class OrnsteinUhlenbeck(LinearDiffusion):
    """dx = rate (mean − x)dt + √(2 rate variance) dW, with r = x²."""

    def __init__(self, rate: float = 1.0, variance: float = 1.0, mean: float = 0.0) -> None:
        rate, variance = positive(rate, "rate"), positive(variance, "variance")
        super().__init__(-rate, math.sqrt(2 * rate * variance), offset=rate * finite(mean, "mean"))


def coupled_oscillators() -> LinearDiffusion:
    """Two damped rotations, the second of which drives the first."""
    drift = [[-1, 1, 0.5, 0], [-1, -0.6, 0, 0.3], [0, 0, -0.8, 2], [0, 0, -2, -1.2]]
    return LinearDiffusion(drift, [1.2, 1.0, 1.4, 1.2], linear=[1.0, 0.0, -0.5, 0.0])


def _gaussian_rule(count: int) -> tuple[Floats, Floats]:
    """Gauss–Hermite nodes if they are few. Many do more good evenly spaced, as on splines."""
    if count < 100:
        return roots_hermitenorm(count)
    nodes = np.linspace(-10, 10, count)
    return nodes, np.exp(-(nodes**2) / 2)


def _matrix(values: ArrayLike, name: str, size: int) -> Floats:
    array = finite(values, name)
    if array.ndim < 2:
        return np.diag(vector(array, name, size))
    if array.shape[:-1] != (size,):
        raise LogError(f"{name} must have {size} rows, like drift, not shape {array.shape}")
    return array


def _quadratic_form(states: Floats, matrix: Floats, slope: Floats) -> Floats:
    return np.asarray(np.einsum("ni,ni->n", states @ matrix + slope, states))
