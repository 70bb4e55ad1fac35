"""Each fold's sums, for several memories of the trace at once.

They take the forward view: Σ zδ = Σ φ(x) × (the errors to come, fading with the memory). A fold
is then a regression of its own states, and with endless memory its targets are the returns.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..arrays import Floats
from ..bases import Features
from ..compiled import compiled
from ..moments import Equation
from ..steps import Steps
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


@dataclass(frozen=True)
class _Fold:
    steps: Steps  # its own, and then enough of the next fold's for the errors to come to fade
    own: int
    rates: Floats
    carried: Floats  # β, or 0 where the next step is another run's


def sum_folds(features: Features, study: Study) -> Sums:
    steps = study.steps
    carried = np.append(~steps.fresh[1:], False) * steps.decay

    def folds() -> Iterator[_Fold]:
        for first, stop in study.folds:
            halo = np.cumprod(carried[stop - 1 : stop - 1 + (stop - first) // 2])
            reach = stop + int(np.count_nonzero(halo > 0.02))
            rates = study.rows.reward[steps.first_row[first:stop]]
            yield _Fold(steps.between(first, reach), stop - first, rates, carried[first:reach])

    parts = study.workers.map(partial(_sum_fold, Equation(features), study.memories), folds())
    return Sums(*map(np.array, zip(*parts, strict=True)))


def _sum_fold(equation: Equation, memories: Floats, fold: _Fold) -> tuple[Floats, ...]:
    size = equation.features.size
    systems = np.zeros((size, len(memories) * (size + 1)))
    gram, extras = np.zeros((size, size)), np.zeros((size, 2))
    to_come = np.zeros((len(memories), size + 1))
    for span in reversed(tiles(0, fold.own) + tiles(fold.own, len(fold.steps))):
        tile = fold.steps.between(span.start, span.stop)
        phi, differences = equation.terms(tile)
        fading = np.zeros((len(tile), len(memories)))
        fading[:, 1:] = fold.carried[span, None] * np.exp(-tile.duration[:, None] / memories[1:])
        accumulated = _accumulate(differences, fading, to_come)
        if span.start < fold.own:
            systems += phi.T @ accumulated.reshape(len(tile), -1)
            gram += phi.T @ phi
            extras += phi.T @ np.column_stack([fold.rates[span], tile.curvature])
    return gram, systems.reshape(size, -1, size + 1).swapaxes(0, 1), *extras.T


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
