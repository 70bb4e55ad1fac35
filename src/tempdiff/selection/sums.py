"""Each fold's sums, for several memories of the trace at once.

They take the forward view: Σ zδ = Σ φ(x) × (the errors to come, fading with the memory). A fold
is then a regression of its own states, and with endless memory its targets are the returns.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..bases import Features
from ..compiled import compiled
from ..moments import Equation
from ..threads import ordered_map
from .study import Study

_TILE = 512


@dataclass(frozen=True)
class Sums:
    """The first axis of each array runs over folds."""

    gram: Floats  # Σ φφᵀ
    systems: Floats  # for each memory, A with b as one more column
    rates: Floats  # Σ φ r
    curvatures: Floats  # Σ φ × the part of R that is curvature

    def leaving_out(self) -> "Sums":
        return Sums(*map(leaving_out, vars(self).values()))

    def before(self, first: int) -> "Sums":
        """The sums of all that precedes each fold from `first` on, and last the sums of all."""
        return Sums(*(parts.cumsum(axis=0)[first - 1 :] for parts in vars(self).values()))


def leaving_out(parts: Floats) -> Floats:
    """From each fold's sum: the sum without each fold in turn, and last the sum of all."""
    total = parts.sum(axis=0, keepdims=True)
    return np.concatenate([total - parts, total])


def tiles(first: int, stop: int) -> list[slice]:
    return [slice(begin, min(begin + _TILE, stop)) for begin in range(first, stop, _TILE)]


def sum_folds(features: Features, study: Study) -> Sums:
    steps, memories, size = study.steps, study.memories, features.size
    equation, carried = Equation(features), np.append(~steps.fresh[1:], False) * steps.decay

    def fold(edges: tuple[int, int]) -> tuple[Floats, ...]:
        first, stop = edges
        # The errors to come are followed into the next fold, until they have faded.
        halo = np.cumprod(carried[stop - 1 : stop - 1 + (stop - first) // 2])
        reach = stop + int(np.count_nonzero(halo > 0.02))
        systems = np.zeros((size, len(memories) * (size + 1)))
        gram, extras = np.zeros((size, size)), np.zeros((size, 2))
        to_come = np.zeros((len(memories), size + 1))
        for span in reversed(tiles(first, stop) + tiles(stop, reach)):
            tile = steps.between(span.start, span.stop)
            phi, differences = equation.terms(tile)
            fading = np.zeros((len(tile), len(memories)))
            fading[:, 1:] = carried[span, None] * np.exp(-tile.duration[:, None] / memories[1:])
            accumulated = _accumulate(differences, fading, to_come)
            if span.start < stop:
                systems += phi.T @ accumulated.reshape(len(tile), -1)
                gram += phi.T @ phi
                extras += phi.T @ np.column_stack(
                    [study.rows.reward[tile.first_row], tile.curvature]
                )
        return gram, systems.reshape(size, -1, size + 1).swapaxes(0, 1), *extras.T

    return Sums(*map(np.array, zip(*ordered_map(fold, study.folds, study.threads), strict=True)))


@compiled
def _accumulate(differences: Floats, fading: Floats, to_come: Floats) -> Floats:
    """Backwards through the steps, add to each the faded sum of those that follow."""
    accumulated = np.empty((len(differences), len(to_come), differences.shape[1]))
    for step in range(len(differences) - 1, -1, -1):
        for memory in range(len(to_come)):
            fade, running, kept = fading[step, memory], to_come[memory], accumulated[step, memory]
            for k in range(len(running)):
                kept[k] = running[k] = differences[step, k] + fade * running[k]
    return accumulated
