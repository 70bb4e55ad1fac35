"""Each step's terms in the equation, and their sums over a block of steps."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Features
from ..compiled import compiled
from ..steps import Steps
from .moments import Moments
from .traces import Traces


class Terms(NamedTuple):
    """One row for each step, such that δ = differences · (c, 1)."""

    features: Floats  # φ at the start
    differences: Floats  # βφ' − φ, then R


@dataclass(frozen=True)
class Equation:
    """Σ w z (R + (βφ' − φ)ᵀc) = 0, where the weight w halves with each `half_life` of age.

    For the long-run `average`, ρ takes the constant's place in c, and its column is −Δ.
    """

    features: Features
    average: bool = False
    half_life: float = math.inf
    endless: bool = False  # nothing is discounted, and only terminal rows keep V finite

    def terms(self, steps: Steps) -> Terms:
        features = self.features(steps.states)
        differences = np.empty((len(steps), self.features.size + 1))
        _differences(features, steps.start, steps.decay, steps.reward, differences)
        if self.average:
            differences[:, 0] = -steps.duration
        return Terms(features[: len(steps)], differences)

    def weights(self, steps: Steps, now: float) -> Floats:
        if self.half_life == math.inf:
            return np.ones(len(steps))
        return np.asarray(0.5 ** np.minimum((now - steps.clock) / self.half_life, 300))

    def moments(self, steps: Steps, traces: Traces | None, with_gram: bool) -> Moments:
        size, now = self.features.size, float(steps.clock.max())
        system = np.zeros((size, size + 1))
        gram = np.zeros((size, size) if with_gram else (0, 0))
        sparse = self.features.sparse and traces is None
        for tile in steps.tiles(self.features.tile if sparse else self._dense_tile):
            weights = self.weights(tile, now)
            if sparse:
                level = -tile.duration if self.average else tile.decay - 1
                columns, values = self.features.entries(tile.states)
                per_step = (tile.start, tile.decay, tile.reward, tile.duration, level, weights)
                _add_sparse(columns, values, *per_step, system, gram)
                continue
            features, differences = self.terms(tile)
            if with_gram:
                rooted = features * np.sqrt(weights * tile.duration)[:, None]
                gram += rooted.T @ rooted
            if traces is not None:
                traces.advance(tile, features)
            if self.half_life < math.inf:
                differences *= weights[:, None]
            system += features.T @ differences
        weights = self.weights(steps, now)
        return Moments(system, gram, float(weights.sum()), float(weights @ steps.duration), now)

    @property
    def _dense_tile(self) -> int:
        return max(self.features.tile * self.features.nonzeros // self.features.size, 512)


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


@compiled
def _add_sparse(
    columns: Ints,
    values: Floats,
    start: Ints,
    decay: Floats,
    reward: Floats,
    duration: Floats,
    level: Floats,
    weights: Floats,
    system: Floats,
    gram: Floats,
) -> None:
    """The same sums over the non-zero features alone. `level` is the constant's column."""
    nonzeros = columns.shape[1]
    where, amount = np.empty(2 * nonzeros, np.uint32), np.empty(2 * nonzeros)
    for step in range(len(start)):
        before, after = start[step], start[step] + 1
        where[0], amount[0] = 0, level[step]
        where[1], amount[1] = len(system), reward[step]
        count = 2
        for k in range(1, nonzeros):
            where[count], amount[count] = columns[before, k], -values[before, k]
            if columns[after, k] != columns[before, k]:
                count += 1
                where[count], amount[count] = columns[after, k], 0.0
            amount[count] += decay[step] * values[after, k]
            count += 1
        for k in range(nonzeros):
            row, z = system[columns[before, k]], weights[step] * values[before, k]
            for entry in range(count):
                row[where[entry]] += z * amount[entry]
            if len(gram):
                row = gram[columns[before, k]]
                for entry in range(nonzeros):
                    row[columns[before, entry]] += z * duration[step] * values[before, entry]
