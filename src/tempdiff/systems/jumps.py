"""A mean-reverting diffusion with upward jumps."""

import math
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.special import roots_genlaguerre, roots_hermitenorm, roots_jacobi, roots_laguerre

from ..arrays import Floats
from .checks import positive, whole
from .linear import LinearDiffusion
from .solved import Quadrature, SolvedSystem, StateFunction, diffusion_generator
from .stepping import Scheme, advance_jump_diffusion


class JumpDiffusion(SolvedSystem):
    """dx = −rate x dt + noise dW + jumps, with r = x².

    Jumps come at `jump_rate`, and are exponential with mean `jump_size`. The invariant measure
    is that of a Gaussian plus a gamma variable. `step` is the simulator's longest step, and
    `resolution` the degree of the polynomials among which the spectral gap is sought.
    """

    names = ("x",)

    def __init__(
        self,
        rate: float = 1.0,
        noise: float = 1.0,
        jump_rate: float = 1.0,
        jump_size: float = 0.5,
        *,
        step: float = 0.01,
        resolution: int = 40,
    ) -> None:
        self.rate, self.noise = positive(rate, "rate"), positive(noise, "noise")
        self.jump_rate = positive(jump_rate, "jump_rate")
        self.jump_size = positive(jump_size, "jump_size")
        self._degree = whole(resolution, "resolution")
        parameters = (self.noise, self.rate, self.jump_rate, self.jump_size)
        self._scheme = Scheme((0,), positive(step, "step"), parameters, jumps=True)
        self._deviation = self.noise / math.sqrt(2 * self.rate)
        self._shape = self.jump_rate / self.rate
        # On quadratics, the jumps act just as a drift and a noise of the same two moments do.
        noise = math.sqrt(self.noise**2 + 2 * self.jump_rate * self.jump_size**2)
        self._twin = LinearDiffusion(-self.rate, noise, offset=self.jump_rate * self.jump_size)

    @property
    def average_reward(self) -> float:
        return self._twin.average_reward

    def quadrature(self) -> Quadrature:
        """The density on an even grid, by convolving the gamma and the Gaussian."""
        reach, margin = self.jump_size * (60 + 3 * self._shape), 10 * self._deviation
        nodes, masses = roots_jacobi(800, 0, self._shape - 1)
        sums = (nodes + 1) * reach / 2
        masses = masses * np.exp(-sums / self.jump_size)
        points = np.linspace(-margin, reach + margin, 6001)[:, None]
        gaussians = np.exp(-(((points - sums) / self._deviation) ** 2) / 2)
        return Quadrature.of_masses(points, gaussians @ masses)

    @cached_property
    def spectral_gap(self) -> float:
        """The least −⟨f, 𝒜f⟩ / Var f among polynomials, for which these Gauss rules are exact."""
        count = self._degree + 1
        sums, sum_masses = roots_genlaguerre(count, self._shape - 1)
        shocks, shock_masses = roots_hermitenorm(count)
        points = np.add.outer(self.jump_size * sums, self._deviation * shocks).ravel()
        weights = np.outer(sum_masses / sum_masses.sum(), shock_masses / shock_masses.sum()).ravel()
        generator = self._on_polynomials(points, weights)[1:, 1:]
        return float(np.linalg.eigvalsh(-(generator + generator.T) / 2)[0])

    def _on_polynomials(self, points: Floats, weights: Floats) -> Floats:
        """The matrix of 𝒜 on μ's orthonormal polynomials, which it maps among themselves."""
        size = self._degree + 1
        values, slopes = np.zeros((2, size, len(points)))
        values[0] = 1
        for k in range(1, size):  # Gram–Schmidt on x times the last polynomial
            value, slope = points * values[k - 1], points * slopes[k - 1] + values[k - 1]
            overlaps = values @ (weights * value)
            value, slope = value - overlaps @ values, slope - overlaps @ slopes
            length = math.sqrt(weights @ value**2)
            values[k], slopes[k] = value / length, slope / length
        derivative = (values * weights) @ slopes.T
        drift = -self.rate * (values * weights * points) @ slopes.T
        # E f(x + J) = (1 − jump_size d/dx)⁻¹ f for an exponential J.
        landing = np.linalg.inv(np.eye(size) - self.jump_size * derivative)
        diffusion = self.noise**2 / 2 * derivative @ derivative
        return np.asarray(drift + diffusion + self.jump_rate * (landing - np.eye(size)))

    def _reward(self, states: Floats) -> Floats:
        return self._twin._reward(states)

    def _excess_value(self, states: Floats, discount_rate: float) -> Floats:
        return self._twin._excess_value(states, discount_rate)

    def _generator(self, function: StateFunction, states: Floats) -> Floats:
        drift, noise = -self.rate * states, np.array([[self.noise]])
        result = diffusion_generator(function, states, drift, noise, self._deviation)
        here = function(states)
        sizes, chances = Quadrature.of_masses(*roots_laguerre(300))
        for size, chance in zip(self.jump_size * sizes, chances, strict=True):
            result += self.jump_rate * chance * (function(states + size) - here)
        return result

    def _draw(self, count: int, random: Generator) -> Floats:
        sums = random.gamma(self._shape, self.jump_size, (count, 1))
        return random.normal(sums, self._deviation)

    def _advance(self, paths: Floats, times: Floats, random: Generator) -> None:
        advance_jump_diffusion(paths, times, self._scheme, random)
