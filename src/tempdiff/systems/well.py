"""A particle in a double well."""

from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy.linalg import eigvals

from ..arrays import Floats
from .checks import positive, whole
from .grid import Grid, Interval
from .gridded import GriddedSystem
from .solved import Quadrature
from .stepping import Scheme, advance_double_well


class DoubleWell(GriddedSystem):
    """dx = (x − x³)dt + noise dW, with r = (x − 1)², which tells the two wells apart.

    `step` is the simulator's longest step, and `resolution` the order of the grid solver.
    """

    names = ("x",)

    def __init__(self, noise: float = 0.8, *, step: float = 0.005, resolution: int = 256) -> None:
        self.noise = positive(noise, "noise")
        self._scheme = Scheme((0,), positive(step, "step"), (self.noise,))
        self._support = float(np.sqrt(1 + 12 * self.noise))  # the density there is e⁻⁷² of its peak
        axis = Interval(whole(resolution, "resolution", least=4), 2 * self._support)
        super().__init__(Grid(axis), (self.noise,))

    def quadrature(self) -> Quadrature:
        points, density = self._density(2001)
        return Quadrature.of_masses(points[:, None], density)

    @cached_property
    def spectral_gap(self) -> float:
        """The process is reversible, so this is the generator's own slowest decay."""
        rates = eigvals(-self._grid_generator(), self._grid.at_nodes)
        return float(np.sort(np.abs(rates))[1])

    def _density(self, count: int) -> tuple[Floats, Floats]:
        points = np.linspace(-self._support, self._support, count)
        return points, np.exp(-((points**2 - 1) ** 2) / (2 * self.noise**2))

    def _reward(self, states: Floats) -> Floats:
        return (states[:, 0] - 1) ** 2

    def _drift(self, coordinates: Floats) -> Floats:
        return coordinates - coordinates**3

    def _draw(self, count: int, random: Generator) -> Floats:
        """By inverting the distribution function on fine, evenly spaced points."""
        points, density = self._density(20_001)
        cumulative = np.append(0, np.cumsum(density[1:] + density[:-1]))
        return np.interp(random.random((count, 1)), cumulative / cumulative[-1], points)

    def _advance(self, paths: Floats, times: Floats, random: Generator) -> None:
        advance_double_well(paths, times, self._scheme, random)
