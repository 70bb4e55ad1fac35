"""The columns that `predict` writes, for states that stand alone and for the rows of runs."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats, Ints
from ..errors import NothingLeftError
from ..logs.blanks import last_read
from ..logs.log import Log
from ..logs.repairs import last_rows
from ..model import PolicyModel, ValueModel
from ..model.blanks import expected, limits
from ..report.past import lesser_past
from ..steps.filling import Filled
from .job import Job
from .runs import Runs, keys_in

Model = ValueModel | PolicyModel
NamedColumns = list[tuple[str, NDArray[Any]]]
_LIMITED = ("value", "lower", "upper")


def value_of(model: Model) -> ValueModel:
    return model.value if isinstance(model, PolicyModel) else model


def columns_at(model: Model, filled: Filled, level: float) -> NamedColumns:
    value, states = value_of(model), filled.states
    values = ("value", expected(value.at, filled))
    extrapolated = ("extrapolated", value.extrapolated_at(states))
    if isinstance(model, PolicyModel):
        actions = zip(value.columns.action, model.labelled(model.at(states)), strict=True)
        return [*actions, values, extrapolated, ("action_extrapolated", model.unusual_at(states))]
    lower = upper = np.full(len(states), np.nan)
    if value.deviations is not None:
        lower, upper = limits(value, filled, level)
    return [values, ("lower", lower), ("upper", upper), extrapolated]


@dataclass(frozen=True)
class Index:
    """Finds the rows of a log by their keys."""

    log: Log

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints]:
        order = np.argsort(keys := keys_in(self.log), kind="stable")
        return keys[order], order

    def places(self, keys: Ints) -> Ints:
        """-1 where the log has no such row."""
        own, order = self._sorted
        found = np.minimum(np.searchsorted(own, keys), len(own) - 1)
        return np.where(own[found] == keys, order[found], -1)

    @cached_property
    def open_ends(self) -> Ints:
        """The keys of the last rows of the runs that have not ended, in the files' order."""
        log = self.log
        return np.sort(keys_in(log)[last_rows(log.episode, len(log)) & ~log.terminal])


def answer_runs(model: Model, runs: Runs, job: Job) -> tuple[Index, NamedColumns]:
    """A log of every row that has a time, a run and a reading, and the columns for it."""
    value, unrewarded = value_of(model), runs.unrewarded
    index = Index(log := runs.log(with_reward=not unrewarded.any()))
    if not value.pasts:
        return index, columns_at(model, value.filled(log), job.level)
    answers, past = _answers(value, log, job.level), value.past_for(log)
    if unrewarded.any():
        with suppress(NothingLeftError):
            # A row with a reward is valued as if those without were absent, as in `read_log`.
            rewarded, keys = runs.log(), keys_in(log)
            places = Index(rewarded).places(keys)
            places[np.isin(keys - log.closing, runs.keys(unrewarded))] = -1
            better = _answers(value, rewarded, job.level)[:, places]
            if (best := value.past_for(rewarded)) is not past:
                answers, past = _informed(value, log, answers, better, places < 0), best
                job.notes.append(
                    f"{value.columns.reward} is blank on {unrewarded.sum():,} of the rows, whose "
                    "values rest on the other columns and on earlier rows"
                )
            answers = np.where(places >= 0, better, answers)
    if lack := lesser_past(value, past):
        job.notes.append(lack)
    return index, [*zip(_LIMITED, answers, strict=True), ("extrapolated", value.extrapolated(log))]


def _answers(value: ValueModel, log: Log, level: float) -> Floats:
    return np.array([value(log), *value.interval(log, level)])


def _informed(value: ValueModel, log: Log, plain: Floats, better: Floats, lacks: Bools) -> Floats:
    """The `plain` answers, plus what the reward last added to them, which fades over a horizon.

    That is a guess, so the interval reaches over both.
    """
    latest = last_read(lacks[:, None], log.episode, log.terminal)[:, 0]
    fading = np.exp(-value.discount_rate * (log.time - log.time[latest]))
    gain = np.where(lacks, 0.0, better[0] - plain[0])[latest] * fading
    moves = np.array([gain, np.minimum(gain, 0), np.maximum(gain, 0)])
    return np.asarray(np.clip(plain + moves, *value.bounds.certain()))
