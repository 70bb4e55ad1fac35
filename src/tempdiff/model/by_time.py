"""What forecasts and survival curves share: asking a model's curves for some times."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Bools, Floats
from ..errors import LogError
from ..steps import Filter
from .blanks import Model
from .curves import Curves
from .grids import checked_times
from .value import ValueModel


@dataclass(frozen=True, eq=False, repr=False)
class ByTime:
    """The `value` has the curves, reads the states, and holds the facts of the fit."""

    value: ValueModel

    def __post_init__(self) -> None:
        if any(model.curves is None for model in (self.value, *self.value.pasts)):
            raise LogError("this model has no curves")

    @property
    def history(self) -> Filter | None:
        return self.value.history

    @property
    def time_unit(self) -> str | None:
        return self.value.time_unit

    def extrapolated(self, states: Any) -> Bools:
        """True for states outside the data, where curves and their intervals are guesses."""
        return self.value.extrapolated(states)

    def importance(self) -> dict[str, float]:
        """Each column's share of the held-out skill, the largest first."""
        return self.value.importance()

    def spans(self, times: Any, states: Any = ()) -> Floats:
        """One time or several, as numbers in the model's unit."""
        return checked_times(times, states, self.value.timebase)

    def _answer(self, states: Any, question: Callable[[ValueModel], Model]) -> Floats:
        return self.value.answer(states, lambda model: question(model).at).T

    def _limits(
        self, states: Any, question: Callable[[ValueModel], Model], level: float
    ) -> tuple[Floats, Floats]:
        lower, upper = self.value.limits(states, question, level)
        return lower.T, upper.T


@dataclass(frozen=True)
class Heights(ABC):
    """One of a model's curves at some `times`. Answers are (times, rows)."""

    model: ValueModel
    times: Floats

    @property
    def curves(self) -> Curves:
        assert self.model.curves is not None
        return self.model.curves

    @property
    @abstractmethod
    def certain(self) -> tuple[Floats, Floats]: ...

    @property
    @abstractmethod
    def deviations(self) -> Floats:
        """Of the coefficients: (features, times, deviations)."""

    @abstractmethod
    def heights(self, states: Floats, inputs: Floats) -> tuple[Floats, Floats]:
        """(rows, times), as they are given out and as the features gave them."""

    def reach(self, level: float) -> float:
        """In standard errors."""
        return self.model.reach(level)

    @abstractmethod
    def around(self, states: Floats, inputs: Floats, level: float) -> tuple[Floats, Floats]:
        """The lower and the upper limits, each (rows, times)."""

    def unseen(self, matrix: Floats, level: float) -> Floats:
        return np.zeros((2, len(self.times), len(matrix)))

    def inputs(self, states: Floats) -> Floats:
        if self.curves.features.dimension == states.shape[1]:
            return states
        return np.column_stack([states, self.model.at(states)])

    def at(self, matrix: Floats) -> Floats:
        return self.model.by_tile(lambda tile: self.heights(tile, self.inputs(tile))[0], matrix).T

    def interval_at(self, matrix: Floats, level: float) -> tuple[Floats, Floats]:
        def limits(tile: Floats) -> Floats:
            return np.stack(self.around(tile, self.inputs(tile), level), axis=1)

        both = self.model.by_tile(limits, matrix).transpose(1, 2, 0)
        both += self.unseen(matrix, level) * np.reshape([-1, 1], (2, 1, 1))
        lower, upper = np.clip(both, *self.certain)
        return lower, upper

    def widths(self, inputs: Floats, level: float) -> Floats:
        """(rows, times): how far the jackknife reaches."""
        phi, errors = self.curves.features(inputs), np.empty((len(inputs), len(self.times)))
        for k in range(len(self.times)):
            moves = phi @ self.deviations[:, k]
            errors[:, k] = np.sqrt(np.einsum("nk,nk->n", moves, moves))
        reach = self.reach(level)
        return reach * errors if reach < math.inf else errors + math.inf
