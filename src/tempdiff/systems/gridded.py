"""Systems whose values come from a grid."""

from abc import abstractmethod
from functools import partial

import numpy as np

from ..arrays import Floats
from ..errors import LogError
from .grid import Grid
from .solved import Quadrature, SolvedSystem, StateFunction, diffusion_generator

_SOLUTIONS_KEPT = 64
_TOLERANCE = 1e-3


class GriddedSystem(SolvedSystem):
    """A diffusion with constant, independent noise on each of the grid's coordinates."""

    def __init__(self, grid: Grid, noise: tuple[float, ...]) -> None:
        self._grid, self._noise = grid, noise
        self._solutions: dict[float, Floats] = {}

    @abstractmethod
    def _drift(self, coordinates: Floats) -> Floats: ...

    def _coordinates(self, states: Floats) -> Floats:
        return states

    def _embed(self, coordinates: Floats) -> Floats:
        """The states at these coordinates."""
        return coordinates

    def _generator(self, function: StateFunction, states: Floats) -> Floats:
        at = self._coordinates(states)
        return diffusion_generator(
            lambda moved: function(self._embed(moved)), at, self._drift(at), np.diag(self._noise), 1
        )

    def _grid_generator(self) -> Floats:
        return self._grid.generator(self._drift(self._grid.nodes), self._noise)

    def _excess_value(self, states: Floats, discount_rate: float) -> Floats:
        if discount_rate not in self._solutions:
            if len(self._solutions) == _SOLUTIONS_KEPT:
                self._solutions.clear()
            self._solutions[discount_rate] = self._solve(discount_rate)
        return self._evaluate(self._solutions[discount_rate], states)

    def _evaluate(self, coefficients: Floats, states: Floats) -> Floats:
        return self._grid.evaluate(coefficients, self._coordinates(states))

    def _solve(self, discount_rate: float) -> Floats:
        points, weights = self.quadrature()
        coefficients = self._grid.solve(
            self._grid_generator(),
            self._reward(self._embed(self._grid.nodes)),
            discount_rate,
            Quadrature(self._coordinates(points), weights),
        )
        self._require_accuracy(partial(self._evaluate, coefficients), discount_rate)
        return coefficients

    def _require_accuracy(self, excess: StateFunction, discount_rate: float) -> None:
        """Put the solution back into its equation, at typical states between the nodes."""
        states = self._draw(256, np.random.default_rng(0))
        source = self._reward(states) - self.average_reward
        residual = self.generator(excess, states) - discount_rate * excess(states) + source
        error = np.linalg.norm(residual) / np.linalg.norm(source)
        if not error < _TOLERANCE:
            raise LogError(
                f"the grid is too coarse for these parameters, and misses the value's equation by "
                f"{error:.1%} of the reward's spread: raise resolution"
            )
