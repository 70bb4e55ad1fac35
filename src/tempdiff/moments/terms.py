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
from .sparse import add_sparse
from .traces import Traces

_SMALL_PRODUCT = 10**6
_LONG_PIECE = 4096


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
    rough_gram: bool = False  # G only sets a flow's pace, so a sample of a long piece will do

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
        stride = 7 if self.rough_gram and len(steps) >= _LONG_PIECE else 1
        for tile in steps.tiles(self.features.tile if sparse else self._dense_tile):
            weights = self.weights(tile, now)
            if sparse:
                level = -tile.duration if self.average else tile.decay - 1
                columns, values = self.features.entries(tile.states)
                per_step = (tile.start, tile.decay, tile.reward, tile.duration, level, weights)
                add_sparse(columns, values, *per_step, system, gram)
                continue
            features, differences = self.terms(tile)
            if with_gram:
                rooted = (
                    features[::stride] * np.sqrt(stride * weights * tile.duration)[::stride, None]
                )
                gram += rooted.T @ rooted
            if traces is not None:
                traces.advance(tile, features)
            if self.half_life < math.inf:
                differences *= weights[:, None]
            system += cross(features, differences)
        weights = self.weights(steps, now)
        return Moments(system, gram, float(weights.sum()), float(weights @ steps.duration), now)

    @property
    def _dense_tile(self) -> int:
        return max(self.features.tile * self.features.nonzeros // self.features.size, 512)


def cross(left: Floats, right: Floats) -> Floats:
    """leftᵀ right. OpenBLAS has a faster path for small products, so narrow ones are cut short."""
    rows = _SMALL_PRODUCT // (left.shape[1] * right.shape[1])
    batches = -(-len(left) // max(rows, 1))
    if rows < 100 or batches < 2:
        return left.T @ right
    whole = len(left) // batches * batches
    lefts, rights = (each[:whole].reshape(batches, -1, each.shape[1]) for each in (left, right))
    product: Floats = (lefts.swapaxes(1, 2) @ rights).sum(axis=0)
    return product + left[whole:].T @ right[whole:] if whole < len(left) else product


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
