"""Systems with an angle: a flow on the circle, and a pendulum.

The angle is logged as its cosine and sine. A wrapped angle would make most bases jump at ±π,
where the generator does not apply and the error bounds fail. In return, features can depend on
one another, as cos² + sin² = 1 does on the constant, so E_μ φφᵀ may be singular.
"""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import LogError
from .checks import finite, positive, whole
from .grid import Circle, Grid, Interval, product
from .gridded import GriddedSystem
from .solved import Quadrature
from .stepping import Scheme, advance_pendulum


class AngularSystem(GriddedSystem):
    """The first coordinate is an angle, which has no noise of its own."""

    @property
    def spectral_gap(self) -> float:
        """Zero, since ⟨f, 𝒜f⟩ = 0 for every function of the angle alone."""
        return 0.0

    def _coordinates(self, states: Floats) -> Floats:
        return np.column_stack([np.arctan2(states[:, 1], states[:, 0]), states[:, 2:]])

    def _embed(self, coordinates: Floats) -> Floats:
        angles = coordinates[:, 0]
        return np.column_stack([np.cos(angles), np.sin(angles), coordinates[:, 1:]])

    def _starts(self, start: object, runs: int, random: Generator) -> Floats:
        starts = super()._starts(start, runs, random)
        if np.abs(np.hypot(starts[:, 0], starts[:, 1]) - 1).max() > 1e-2:
            raise LogError("start must have cos² + sin² = 1: make it with the system's state()")
        return self._embed(self._coordinates(starts))


class CircleFlow(AngularSystem):
    """The ODE θ̇ = speed − sin θ with r = 1 + sin θ, sampled exactly.

    It lingers where it is slow: the invariant density is proportional to 1/(speed − sin θ).
    `resolution` is the order of the grid solver.
    """

    names = ("cos", "sin")

    def __init__(self, speed: float = 1.5, *, resolution: int = 64) -> None:
        self.speed = positive(speed, "speed")
        if self.speed <= 1:
            raise LogError(f"speed must be above 1, or the flow comes to rest, not {speed}")
        self._frequency = math.sqrt(self.speed**2 - 1)
        super().__init__(Grid(Circle(whole(resolution, "resolution"))), (0.0,))

    def state(self, angle: ArrayLike) -> Floats:
        """The (n, 2) states at these angles."""
        return self._embed(finite(angle, "angle").reshape(-1, 1))

    def quadrature(self) -> Quadrature:
        angles = Circle(1000).nodes
        return Quadrature.of_masses(self.state(angles), 1 / (self.speed - np.sin(angles)))

    def _reward(self, states: Floats) -> Floats:
        return 1 + states[:, 1]

    def _drift(self, coordinates: Floats) -> Floats:
        return self.speed - np.sin(coordinates)

    def _flow(self, angles: Floats, times: Floats) -> Floats:
        """tan(θ/2) obeys a Riccati equation, so it is the ratio u/v of a linear oscillation."""
        u, v = np.sin(angles / 2), np.cos(angles / 2)
        phase = self._frequency * times / 2
        stay, turn = np.cos(phase), np.sin(phase) / self._frequency
        u, v = stay * u + turn * (self.speed * v - u), stay * v + turn * (v - self.speed * u)
        return np.asarray(2 * np.arctan2(u, v))

    def _draw(self, count: int, random: Generator) -> Floats:
        times = random.uniform(0, 2 * np.pi / self._frequency, count)
        return self.state(self._flow(np.zeros(count), times))

    def _advance(self, paths: Floats, times: Floats, random: Generator) -> None:
        angles = self._flow(self._coordinates(paths[:, 0]), times)
        paths[:] = self.state(angles).reshape(paths.shape)


class Pendulum(AngularSystem):
    """dθ = ω dt and dω = −(sin θ + damping ω)dt + noise dW, with r = 1 − cos θ + ω²/2.

    The reward is the energy, and the invariant density is proportional to e^{−r/temperature}.
    `step` is the simulator's longest step, and `resolution` the order of the grid solver.
    """

    names = ("cos", "sin", "velocity")

    def __init__(
        self, damping: float = 0.5, noise: float = 0.8, *, step: float = 0.01, resolution: int = 16
    ) -> None:
        self.damping, self.noise = positive(damping, "damping"), positive(noise, "noise")
        self.temperature = self.noise**2 / (2 * self.damping)
        self._scheme = Scheme((0, 1), positive(step, "step"), (self.noise, self.damping))
        self._support = 9 * math.sqrt(self.temperature)
        order, reach = whole(resolution, "resolution"), max(1.1 * self._support, 1.5 / self.damping)
        super().__init__(Grid(Circle(order), Interval(4 * order, reach)), (0.0, self.noise))

    def state(self, angle: ArrayLike, velocity: ArrayLike = 0.0) -> Floats:
        """The (n, 3) states at these angles and angular velocities."""
        columns = np.broadcast_arrays(finite(angle, "angle"), finite(velocity, "velocity"))
        return self._embed(np.column_stack([column.ravel() for column in columns]))

    def quadrature(self) -> Quadrature:
        velocities = np.linspace(-self._support, self._support, 161)
        points = self._embed(product(Circle(50).nodes, velocities))
        return Quadrature.of_masses(points, np.exp(-self._reward(points) / self.temperature))

    def _reward(self, states: Floats) -> Floats:
        return 1 - states[:, 0] + states[:, 2] ** 2 / 2

    def _drift(self, coordinates: Floats) -> Floats:
        angle, velocity = coordinates.T
        return np.column_stack([velocity, -np.sin(angle) - self.damping * velocity])

    def _draw(self, count: int, random: Generator) -> Floats:
        angles = random.vonmises(0, 1 / self.temperature, count)
        return self.state(angles, random.normal(0, math.sqrt(self.temperature), count))

    def _advance(self, paths: Floats, times: Floats, random: Generator) -> None:
        coordinates = np.empty((*times.shape, 2))
        coordinates[:, 0] = self._coordinates(paths[:, 0])
        advance_pendulum(coordinates, times, self._scheme, random)
        paths[:] = self._embed(coordinates.reshape(-1, 2)).reshape(paths.shape)
