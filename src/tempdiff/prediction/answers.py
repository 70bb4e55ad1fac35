"""The columns that `predict` writes, for states that stand alone and for the rows of runs."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Ints
from ..errors import NothingLeftError
from ..logs.blanks import last_read
from ..logs.log import Log
from ..logs.repairs import last_rows
from ..model import PolicyModel, ValueModel
from ..model.blanks import expected
from ..report.past import lesser_past
from ..steps.filling import Filled
from .job import Job
from .questions import Model, Question, count_columns, questions_for, value_of
from .runs import Runs, keys_in

NamedColumns = list[tuple[str, NDArray[Any]]]


def columns_at(model: Model, filled: Filled, job: Job) -> NamedColumns:
    value, states = value_of(model), filled.states
    extrapolated = ("extrapolated", value.extrapolated_at(states))
    if isinstance(model, PolicyModel):
        actions = zip(value.columns.action, model.labelled(model.at(states)), strict=True)
        values = ("value", expected(value.at, filled))
        return [*actions, values, extrapolated, ("action_extrapolated", model.unusual_at(states))]
    columns: NamedColumns = []
    for question in questions_for(model, job, len(states)):
        columns += question.columns(question.ask(filled)) if len(states) else question.no_rows
    return [*columns, extrapolated]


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
    """A log of every row that has a time, a run and a reading, and the columns for it.

    With `last`, they are only for its open ends.
    """
    value, unrewarded = value_of(model), runs.unrewarded
    index = Index(log := runs.log(with_reward=not unrewarded.any()))
    wanted = index.places(index.open_ends) if job.last else np.arange(len(log))
    if isinstance(model, PolicyModel) or not value.pasts:
        filled = value.filled(log)
        if not job.last:
            return index, columns_at(model, filled, job)
        if count_columns(model, job):  # which may be too many to hold for every row
            return index, columns_at(model, filled.take(wanted), job)
        return index, [(name, cells[wanted]) for name, cells in columns_at(model, filled, job)]
    rewarded, past = _Rewarded.of(value, runs, log), value.past_for(log)
    if rewarded and rewarded.adds:
        past = value.past_for(rewarded.log)
        job.notes.append(
            f"{value.columns.reward} is blank on {unrewarded.sum():,} of the rows, whose "
            "values rest on the other columns and on earlier rows"
        )
    if lack := lesser_past(value, past):
        job.notes.append(lack)
    columns: NamedColumns = []
    for question in questions_for(model, job, len(log)):
        answers = rewarded.answers(question) if rewarded else question.ask(log)
        columns += question.columns(answers[..., wanted])
    return index, [*columns, ("extrapolated", value.extrapolated(log)[wanted])]


@dataclass(frozen=True)
class _Rewarded:
    """A row with a reward is valued as if those without were absent, as in `read_log`."""

    value: ValueModel
    whole: Log
    log: Log  # of the rows with a reward
    places: Ints  # of the whole log's rows in that one, or -1

    @classmethod
    def of(cls, value: ValueModel, runs: Runs, whole: Log) -> "_Rewarded | None":
        """None unless only some rows have a reward."""
        if (unrewarded := runs.unrewarded).any():
            with suppress(NothingLeftError):
                log, keys = runs.log(), keys_in(whole)
                places = Index(log).places(keys)
                places[np.isin(keys - whole.closing, runs.keys(unrewarded))] = -1
                return cls(value, whole, log, places)
        return None

    @property
    def adds(self) -> bool:
        """Whether the model has a use for the reward's past."""
        return self.value.past_for(self.log) is not self.value.past_for(self.whole)

    def answers(self, question: Question) -> Floats:
        plain, better = question.ask(self.whole), question.ask(self.log)[..., self.places]
        if self.adds:
            plain = question.mend(self._informed(plain, better))
        return np.where(self.places >= 0, better, plain)

    def _informed(self, plain: Floats, better: Floats) -> Floats:
        """The `plain` answers, plus what the reward last added to them, which fades over a horizon.

        That is a guess, so the interval reaches over both.
        """
        log, lacks = self.whole, self.places < 0
        latest = last_read(lacks[:, None], log.episode, log.terminal)[:, 0]
        fading = np.exp(-self.value.discount_rate * (log.time - log.time[latest]))
        gain = np.where(lacks, 0.0, better[0] - plain[0])[:, latest] * fading
        moves = np.array([gain, np.minimum(gain, 0), np.maximum(gain, 0)])
        return np.asarray(plain + moves[: len(plain)])
