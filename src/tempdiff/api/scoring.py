"""Scoring saved models on a file, which is read with what they remember of their columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import LogError
from ..logs import categories
from ..logs.columns import Columns
from ..logs.complete import needing
from ..logs.log import Log
from ..logs.read import read_log
from ..model import PolicyModel, ValueModel
from ..model.brier import Brier
from ..model.forecast import ForecastModel
from ..model.scoring import Comparison
from ..model.survival import SurvivalModel
from ..report.forecast import terms_of
from ..report.life_scores import LifeScores
from ..report.scores import Scores
from ..report.words import VALUE
from ..steps import choose_interpolation

Options = dict[str, Any]  # of `read_log`
Model = ValueModel | ForecastModel | SurvivalModel | PolicyModel
_EARNINGS = ("reward", "payoff", "terminal")


@dataclass(frozen=True)
class _Entry:
    name: str
    whole: ValueModel | ForecastModel | SurvivalModel
    model: ValueModel  # which reads the file
    state: tuple[str, ...]  # as the file names its columns
    earnings: Options

    @classmethod
    def of(cls, name: str, whole: Model, given: Options) -> "_Entry":
        if isinstance(whole, PolicyModel):
            raise LogError(
                f"{name} is a policy, and a log shows only what the logged actions earned: "
                "estimate its worth on this log with tempdiff.evaluate"
            )
        model = whole if isinstance(whole, ValueModel) else whole.value
        if model.mean is not None:
            raise LogError(
                f"{name} is a long-run average, which has no returns to be scored on: run "
                f"`tempdiff average` on this log, and compare with its {model.mean:.6g}"
            )
        own = _readings(model).state
        if len(state := tuple(given.get("state", own))) != len(own):
            raise LogError(f"{name} has the state {list(own)}: give --state a column for each")
        if set(state) == set(own):  # the order matters only where the names are new
            state = own
        if isinstance(whole, SurvivalModel):
            given = given | {"reward": None, "payoff": None}
        return cls(name, whole, model, state, _earnings(name, model, given))

    @property
    def target(self) -> tuple[Any, ...]:
        span = None if isinstance(self.whole, SurvivalModel) else f"{self.model.horizon:.9g}"
        kind = isinstance(self.whole, ForecastModel)
        return (*self.earnings.values(), kind, span, self.model.time_unit)


def score_file(
    models: Mapping[str, Model], source: str, given: Options, within: Sequence[str] = ()
) -> list[Scores | LifeScores]:
    """A table for each target among the named models. What is `given` overrides their memory.

    Survival curves are scored at the times `within`, or else at a few round ones.
    """
    if within and not any(isinstance(model, SurvivalModel) for model in models.values()):
        raise LogError(
            "--within gives the times at which to score survival curves, and other models are "
            "scored over their own window or horizon: leave it out"
        )
    entries = [_Entry.of(name, model, given) for name, model in models.items()]
    # Every model's columns are read for each, so that a blank costs all of them the same rows.
    columns = {categories.folded(name): name for entry in entries for name in entry.state}
    layout = _layout([entry.model for entry in entries]) | given
    layout["state"] = list(columns.values())
    tables = []
    for target in dict.fromkeys(entry.target for entry in entries):
        group = [entry for entry in entries if entry.target == target]
        first = group[0].model
        options: Options = {"time_unit": first.timebase.declared_unit}
        log = read_log(source, **options | layout | group[0].earnings)
        log = log.of_lives() if isinstance(group[0].whole, SurvivalModel) else log
        held = first.interpolation.held if log.reward_held is None else log.reward_held
        choose_interpolation(log.changed(reward_held=held), first.discount_rate)  # or refuse it
        read = list(columns)
        if not held:  # or else a row's reward is needed, even if its state has to be filled
            log = needing(log, [_places(read, entry) for entry in entries])
        logs = [_own_columns(log, read, entry) for entry in group]
        try:
            tables.append(_table(group, logs, within))
        except LogError as error:
            raise LogError(f"{group[0].name} on {source}: {error}") from None
    return tables


def _table(group: list[_Entry], logs: list[Log], within: Sequence[str]) -> Scores | LifeScores:
    first, names = group[0], [entry.name for entry in group]
    left_out = logs[0].provenance.left_out
    if lives := [entry.whole for entry in group if isinstance(entry.whole, SurvivalModel)]:
        brier = Brier.of(lives, logs, lives[0].spans(within) if within else None)
        return LifeScores(names, brier, first.earnings["terminal"], left_out)
    window = first.whole.within if isinstance(first.whole, ForecastModel) else 0.0
    comparison = Comparison.of([entry.model for entry in group], logs, window)
    terms = terms_of(first.model) if window else VALUE
    return Scores(names, comparison, first.earnings, left_out, terms)


def _earnings(name: str, model: ValueModel, given: Options) -> Options:
    """What is earned, and until when. A guess at these would give a wrong score in silence."""
    columns, paid_as = _readings(model), model.facts.paid_as
    has_rate = paid_as in ("rate", "both") or (columns.ordering and columns.reward != "payoff")
    remembered = {**columns.ordering, "reward": columns.reward if has_rate else None}
    earnings = {role: given.get(role, remembered.get(role)) for role in _EARNINGS}
    if earnings["terminal"] == "last" and "terminal" not in given:
        raise LogError(
            f"{name} was fitted with --terminal last. Give that again if every run in this file "
            "ends at its last row; if some are still going, give --terminal a column or an "
            "expression that is true only where a run ends"
        )
    for role, needed in (("terminal", model.facts.endings), ("payoff", paid_as != "rate")):
        if needed and earnings[role] is None:
            raise LogError(f"{name} does not know the column of its {role}: give --{role}")
    return earnings


def _layout(models: list[ValueModel]) -> Options:
    """How the file is laid out, each setting from the first model that has it."""
    layout: Options = {}
    for columns in (_readings(model) for model in reversed(models)):
        layout |= {key: each for key, each in columns.ordering.items() if each is not None}
    if not any(_readings(model).ordering for model in models):  # they were fitted on arrays
        layout["time"] = _readings(models[0]).time
    codes = dict.fromkeys(code for model in models for code in _readings(model).missing)
    return {"time": None, "missing": list(codes) or None} | layout


def _places(read: list[str], entry: _Entry) -> list[int]:
    return [read.index(categories.folded(name)) for name in entry.state]


def _own_columns(log: Log, read: list[str], entry: _Entry) -> Log:
    """The log with just this model's state, under the model's names."""
    columns = _readings(entry.model)
    places = _places(read, entry)
    state = log.state.take(places, axis=1)
    for k, place in enumerate(places):
        holds_text, wants_text = place in log.columns.labelled, k in columns.labelled
        if holds_text and not wants_text:
            raise LogError(f"{entry.state[k]} holds text, but {entry.name} was fitted on numbers")
        if wants_text and not holds_text:  # the labels in this file all look like numbers
            state[:, k] = categories.encode(categories.as_labels(np.array(state[:, k])))[0]
    own = replace(log.columns, state=columns.state, categories=columns.categories)
    return log.changed(state=state, columns=own)


def _readings(model: ValueModel) -> Columns:
    return model.reader.readings
