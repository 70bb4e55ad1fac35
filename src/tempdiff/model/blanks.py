"""Answers for rows with blank readings, as means over what those might have been."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..arrays import Floats
from ..estimation.estimate import standard_errors
from ..logs.blanks import has_blanks
from ..logs.categories import code_of
from ..logs.columns import Columns
from ..logs.log import Log, labelled_row
from ..logs.times import Timebase
from ..steps import Filter, Rows
from ..steps.filling import Filled, Filler
from ..steps.filling.filler import DRAWS
from ..steps.filling.fitting import NO_GAP, modes_of
from .support import Support

Function = Callable[[Floats], Floats]  # of checked states, with the rows on its last axis


class Model(Protocol):
    @property
    def certain(self) -> tuple[float | Floats, float | Floats]:
        """Limits that no interval need pass."""

    def unseen(self, matrix: Floats, level: float) -> Floats:
        """How much further intervals reach down and up, for what the log never showed."""

    def at(self, matrix: Floats) -> Floats: ...
    def interval_at(self, matrix: Floats, level: float) -> tuple[Floats, Floats]: ...


@dataclass(frozen=True)
class Reader:
    """How a model takes its inputs. A log's blanks are filled with the help of its past."""

    readings: Columns
    timebase: Timebase
    fitted: Filler | None
    support: Support

    @property
    def filler(self) -> Filler:
        return self.fitted or _rough_filler(self.support, self.readings)

    def read(self, states: Any) -> Filled:
        readings = self.readings
        if not isinstance(states, Log):
            return self.alone(readings.states(labelled_row(states, readings.state), blanks=True))
        if not has_blanks(states.state):
            return Filled.complete(readings.aligned(states.state, states.columns))
        return self.filler.over(Rows.conformed(states.from_own_origin(), readings, self.timebase))

    def alone(self, matrix: Floats) -> Filled:
        return self.filler.alone(matrix) if has_blanks(matrix) else Filled.complete(matrix)

    def without_blanks(self, log: Log) -> Log:
        return self._with(log, self.read(log).states) if has_blanks(log.state) else log

    def filtered(self, log: Log, filter: Filter) -> Filled:
        return self.read(log).through(
            lambda x: filter.over(self._with(log, x), self.timebase).state
        )

    def _with(self, log: Log, states: Floats) -> Log:
        return log.changed(state=states, columns=self.readings)


def expected(value: Function, filled: Filled) -> Floats:
    """V at the likeliest state would miss its curvature."""
    values = value(filled.states)
    values[..., filled.rows] = sum(map(value, filled.draws())) / DRAWS
    return values


def limits(model: Model, filled: Filled, level: float) -> tuple[Floats, Floats]:
    """The mean of the draws' limits, widened for the error of the filler itself."""
    value, interval, certain = model.at, model.interval_at, model.certain
    lower, upper = interval(filled.states, level)
    if len(filled.rows):
        answers = np.array([(value(draw), *interval(draw, level)) for draw in filled.draws()])
        mean, low, high = answers.mean(axis=0)
        reach = standard_errors(level, DRAWS) * filled.doubt * answers[:, 0].std(axis=0)
        lower[..., filled.rows] = np.maximum(mean - np.hypot(mean - low, reach), certain[0])
        upper[..., filled.rows] = np.minimum(mean + np.hypot(high - mean, reach), certain[1])
    return lower, upper


def _rough_filler(support: Support, readings: Columns) -> Filler:
    """For a model that has no filler, such as one of format 1. It knows nothing of time."""
    width, labelled = len(readings.state), readings.labelled
    numeric = np.setdiff1d(np.arange(width), labelled)
    colouring = np.linalg.pinv(support.whitening)[:, numeric]
    limits = np.array([support.low[:width], support.high[:width]])
    center = list(limits[0, numeric] + support.anchors.mean(axis=0) @ colouring)
    column, label, commonest = list(numeric), [np.nan] * len(numeric), np.full(width, np.nan)
    for k in labelled:  # whose labels are taken to be equally likely
        commonest[k], *others = map(code_of, readings.categories[readings.state[k]])
        column, label = column + [k] * len(others), label + others
        center += [1 / (1 + len(others))] * len(others)
    covariance = np.eye(len(column))
    covariance[: len(numeric), : len(numeric)] = colouring.T @ colouring
    covariance += np.diag(np.where(np.diag(covariance) > 0, 1e-9 * np.diag(covariance), 1.0))
    modes, rates = modes_of(covariance, 0 * covariance)
    modes = modes if len(column) else np.empty((0, 1))
    process = np.array(column, np.int64), np.array(label), np.array(center), modes, rates, NO_GAP
    return Filler(*process, limits, commonest, np.empty((width, 0)), np.ones(width))
