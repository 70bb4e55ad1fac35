"""The one equation, Σ z (R + Dc) = 0, and its form for the value of the logged behaviour."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Features
from ..compiled import compiled
from ..steps import Steps
from .sparse import add_sparse

TILE = 512  # the fewest steps that are worth a matrix product


class Terms(NamedTuple):
    """One row for each step, such that δ = differences · (c, 1)."""

    features: Floats  # φ at the start
    z: Floats  # the plain instrument, which is φ unless actions enter
    differences: Floats  # D, then R


class Equation(ABC):
    @abstractmethod
    def terms(self, steps: Steps) -> Terms: ...

    def instrument(self, steps: Steps, trace: Floats) -> Floats:
        """z, with this trace of φ in place of φ."""
        return trace

    def sparse_sums(self, steps: Steps, weights: Floats, with_gram: bool) -> list[Floats] | None:
        """Σ w z (D, R) and G for the plain z, if zeros give a faster way than through `terms`."""
        return None

    @property
    def tile(self) -> int:
        """How many steps to take at a time."""
        return 2 * TILE


@dataclass(frozen=True)
class ValueEquation(Equation):
    """D = βφ' − φ. For the long-run `average`, ρ takes the constant's place, with column −Δ."""

    features: Features
    average: bool = False

    def terms(self, steps: Steps) -> Terms:
        features = self.features(steps.states)
        differences = np.empty((len(steps), self.features.size + 1))
        _differences(features, steps.start, steps.decay, steps.reward, differences)
        if self.average:
            differences[:, 0] = -steps.duration
        features = features[: len(steps)]
        return Terms(features, features, differences)

    def changes(self, steps: Steps, coefficients: Floats) -> tuple[Floats, Floats]:
        """V(x) and βV(x′) − V(x) for each step."""
        values = self.features.combine_by_tile(steps.states, coefficients)
        return values[steps.start], steps.decay * values[steps.start + 1] - values[steps.start]

    def sparse_sums(self, steps: Steps, weights: Floats, with_gram: bool) -> list[Floats] | None:
        if not self.features.sparse:
            return None
        size, first = self.features.size, 0
        system, gram = np.zeros((size, size + 1)), np.zeros((size * with_gram,) * 2)
        for tile in steps.tiles(self.features.tile):
            level = -tile.duration if self.average else tile.decay - 1
            per_step = (tile.start, tile.decay, tile.reward, tile.duration, level)
            own, first = weights[first : first + len(tile)], first + len(tile)
            columns, values = self.features.entries(tile.states)
            add_sparse(columns, values, *per_step, own, system, gram)
        return [system, gram] if with_gram else [system]

    @property
    def tile(self) -> int:
        return max(self.features.tile * self.features.nonzeros // self.features.size, TILE)


@dataclass(frozen=True)
class Regression(Equation):
    """Least squares, with a column R for each of the `outcomes`. For a rate, D is −Δφ."""

    features: Features
    outcomes: Callable[[Steps], Floats]
    per_time: bool = False

    def terms(self, steps: Steps) -> Terms:
        features = self.features(steps.state)
        weighted = features * steps.duration[:, None] if self.per_time else features
        return Terms(features, features, np.column_stack([-weighted, self.outcomes(steps)]))


@compiled
def _differences(
    features: Floats, start: Ints, decay: Floats, reward: Floats, differences: Floats
) -> None:
    """Fill `differences`, and move each step's starting features up to the step's own row.

    Subtracting before the matrix product keeps the precision when steps are short.
    """
    size = features.shape[1]
    for step in range(len(start)):
        before, after = features[start[step]], features[start[step] + 1]
        difference, beta = differences[step], decay[step]
        for k in range(size):
            difference[k] = beta * after[k] - before[k]
        difference[size] = reward[step]
        if start[step] != step:
            moved = features[step]
            for k in range(size):
                moved[k] = before[k]
