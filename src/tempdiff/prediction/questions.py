"""What `predict` asks of each kind of model, and what it calls the answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import LogError
from ..logs.log import Log
from ..logs.round_times import durations, short_name
from ..logs.times import Duration
from ..model import PolicyModel, ValueModel
from ..model.forecast import RATE, TOTAL, ForecastModel
from ..model.survival import SurvivalModel
from ..report.survival import USUAL_LEVELS, usual_times
from ..report.words import unit_of
from ..steps.filling import Filled
from .job import Job

Answering = ValueModel | ForecastModel | SurvivalModel
Model = Answering | PolicyModel
States = Log | Filled

MOST_COLUMNS = 2000
_NUMBERS_AT_A_TIME = 2**22


@dataclass(frozen=True)
class Question:
    """Columns that are worked out together.

    Answers are (1, names, rows), or (3, names, rows) with the lower and the upper limits.
    """

    names: list[tuple[str, ...]]  # of each answer, and of any limits
    ask: Callable[[States], Floats]
    mend: Callable[[Floats], Floats] = np.asarray  # makes answers that were moved possible again

    @property
    def no_rows(self) -> list[tuple[str, Floats]]:
        return [(name, np.empty(0)) for names in self.names for name in names]

    def columns(self, answers: Floats) -> list[tuple[str, Floats]]:
        return [
            (name, np.ascontiguousarray(cells))
            for names, parts in zip(self.names, answers.swapaxes(0, 1), strict=True)
            for name, cells in zip(names, parts, strict=True)
        ]


def value_of(model: Model) -> ValueModel:
    return model if isinstance(model, ValueModel) else model.value


def without_past(model: Model) -> Model:
    alone = replace(value_of(model), pasts=())
    return alone if isinstance(model, ValueModel) else replace(model, value=alone)


def questions_for(model: Answering, job: Job, rows: int) -> list[Question]:
    """Each has few enough columns that the work on so many rows fits in memory."""
    most = max(_NUMBERS_AT_A_TIME // max(rows, 1), 1)
    if isinstance(model, ForecastModel):
        return _of_forecast(model, job, most)
    if isinstance(model, SurvivalModel):
        return _of_survival(model, job, most)
    value = Question([("value", "lower", "upper")], partial(_value, model, job), _within(model))
    return [value, *(_of_returns(model, some) for some in _pieces(job.quantiles, most))]


def count_columns(model: Model, job: Job) -> int:
    """Of answers, other than V and its limits."""
    if isinstance(model, ValueModel | PolicyModel):
        return len(job.quantiles)
    return sum(len(names) for each in questions_for(model, job, 1) for names in each.names)


def check_questions(model: Model, job: Job) -> None:
    """Refuse what the model cannot answer, before any file is read."""
    if job.within and isinstance(model, ValueModel | PolicyModel):
        kind = "a policy" if isinstance(model, PolicyModel) else "a value function"
        raise LogError(
            f"this model is {kind}, which has no answers by the time ahead: leave out --within, or "
            "fit a model with `tempdiff forecast` or `tempdiff survival`"
        )
    if job.quantiles and isinstance(model, ForecastModel | PolicyModel):
        kind = "a policy" if isinstance(model, PolicyModel) else "a forecast of expected totals"
        raise LogError(
            f"this model is {kind}, which has no quantiles: leave out --quantiles, or get the "
            "range of single outcomes from a model of `tempdiff fit`"
        )
    if isinstance(model, PolicyModel) or not (count := count_columns(model, job)):
        return
    if count > MOST_COLUMNS:
        raise LogError(
            f"that is {count:,} columns, and the limit is {MOST_COLUMNS:,}: give fewer times "
            "(--within) or levels (--quantiles)"
        )
    if value_of(model).filter:
        raise LogError("this older model has no quantiles: fit it again, or leave out --quantiles")
    for question in questions_for(model, job, 1):
        question.ask(Filled.complete(value_of(model).support.low[None]))


def unit_notes(model: Model) -> list[str]:
    """Calendar times count seconds unless the fit was told otherwise, which surprises people."""
    value = value_of(model)
    if value.timebase.calendar and value.timebase.declared_unit is None:
        if isinstance(model, SurvivalModel):
            return ["lives are in seconds: for days, fit with --time-unit d"]
        if isinstance(model, ForecastModel) and value.facts.paid_as in ("rate", "both"):
            return [f"totals are in {unit_of(value)}: for hours, fit with --time-unit h"]
    return []


def _value(value: ValueModel, job: Job, states: States) -> Floats:
    values = value(states)
    has_limits = value.deviations is not None
    limits = value.interval(states, job.level) if has_limits else [values + np.nan] * 2
    return np.array([values, *limits])[:, None]


def _within(value: ValueModel) -> Callable[[Floats], Floats]:
    return lambda answers: np.clip(answers, *value.bounds.certain())


def _of_returns(value: ValueModel, levels: Sequence[float]) -> Question:
    """The levels rise."""
    return Question(
        [(f"quantile_{level!r}",) for level in levels],
        lambda states: _stacked(value.quantile(states, levels)),
        lambda answers: np.sort(_within(value)(answers), axis=1),
    )


def _of_forecast(model: ForecastModel, job: Job, most: int) -> list[Question]:
    def question(output: int, named: Sequence[tuple[str, Duration]]) -> Question:
        labels, times = zip(*named, strict=True)

        def total(states: States) -> Floats:
            return _stacked(model.total(states, times), *model.interval(states, times, job.level))

        def mend(answers: Floats) -> Floats:
            low, high = model.earnings.widened().limits(model.spans(times))
            return np.clip(answers, low[output, :, None], high[output, :, None])

        if output == TOTAL:
            return Question([_limited(f"total_{label}") for label in labels], total, mend)
        names: list[tuple[str, ...]] = [(f"rate_{label}",) for label in labels]
        return Question(names, lambda states: _stacked(model.rate(states, times)), mend)

    pieces = _pieces(_times(model.value, job.within, [model.within]), most)
    return [question(output, some) for output in (TOTAL, RATE) for some in pieces]


def _of_survival(model: SurvivalModel, job: Job, most: int) -> list[Question]:
    def mean_life(states: States) -> Floats:
        if model.value.discount_rate:  # some states never end, and V is not a life
            return np.full((3, 1, len(model.value.read(states))), np.nan)
        return _value(model.value, job, states)

    def chances(cause: str | None, named: Sequence[tuple[str, Duration]]) -> Question:
        labels, times = zip(*named, strict=True)
        if cause is None:
            return Question(
                [_limited(f"running_{label}") for label in labels],
                lambda states: _stacked(
                    model(states, times), *model.interval(states, times, job.level)
                ),
            )
        return Question(
            [(f"ended_by_{cause}_{label}",) for label in labels],
            lambda states: _stacked(model.ended(states, times, cause)),
        )

    def lives(levels: Sequence[float]) -> Question:
        return Question(
            [(f"life_quantile_{level!r}",) for level in levels],
            lambda states: _stacked(model.quantile(states, levels)),
        )

    is_asked = bool(job.within or job.quantiles)
    pieces = _pieces(_times(model.value, job.within, [] if is_asked else usual_times(model)), most)
    return [
        Question([_limited("mean_life")], mean_life),
        *(chances(cause, some) for cause in (None, *model.causes) for some in pieces),
        *map(lives, _pieces(job.quantiles if is_asked else USUAL_LEVELS, most)),
    ]


def _times(
    value: ValueModel, typed: Sequence[str], usual: list[float]
) -> list[tuple[str, Duration]]:
    """Each with its name."""
    if typed:
        return [("".join(text.split()), text) for text in typed]
    names = [short_name(span, value.timebase) for span in usual]
    return list(zip(names, durations(usual, value.timebase), strict=True))


def _limited(name: str) -> tuple[str, ...]:
    return name, f"{name}_lower", f"{name}_upper"


def _stacked(*parts: Floats) -> Floats:
    return np.array([part.T for part in parts])


def _pieces(items: Sequence[Any], most: int) -> list[Sequence[Any]]:
    return [items[first : first + most] for first in range(0, len(items), most)]
