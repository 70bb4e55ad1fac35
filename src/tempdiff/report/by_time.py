"""What the summaries of forecasts and of survival curves share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from ..arrays import Floats
from ..logs.log import Log
from ..logs.round_times import durations
from ..logs.times import Duration
from ..model import ValueModel
from ..model.by_time import ByTime
from . import past, summary
from .examples import Example, examples_of
from .summary import Summary, Table
from .words import Terms, capital, listed, number, scale_of, scaled

Model = TypeVar("Model", bound=ByTime)
_OF_A_VALUE = ("horizon", "value", "value_per_horizon", "value_of_reading_alone", "value_unit")


@dataclass(frozen=True)
class Panel:
    """Some curves over the time ahead, each as its heights and perhaps their 95% limits."""

    quantity: str
    times: Floats
    curves: dict[str, Floats]  # (1 or 3, times)
    are_chances: bool = False
    title: str = ""
    unseen_after: float = math.inf


@dataclass(frozen=True)
class Account(ABC, Generic[Model]):
    """All that is said of one model, from which its summary, its plot and its page are made."""

    model: Model
    log: Log | None = None  # from which examples may be taken

    ends: ClassVar[tuple[str, str]] = ("low", "high")  # the names of the outer examples

    @property
    def value(self) -> ValueModel:
        return self.model.value

    @property
    @abstractmethod
    def terms(self) -> Terms: ...

    @property
    @abstractmethod
    def title(self) -> tuple[str, str]:
        """With a subtitle."""

    @abstractmethod
    def headline(self) -> list[str]: ...

    @abstractmethod
    def tables(self, examples: list[Example]) -> list[Table]: ...

    @abstractmethod
    def panels(self, examples: list[Example]) -> list[Panel]: ...

    @abstractmethod
    def own_record(self, examples: list[Example]) -> dict[str, Any]: ...

    def examples(self) -> list[Example]:
        return examples_of(self.value, self.log, self.ends)

    def warnings(self) -> list[str]:
        return summary.warnings_of(self.value, self.terms)

    def details(self) -> dict[str, str]:
        return summary.details_of(self.value, self.terms)

    def summary(self, examples: list[Example]) -> Summary:
        """Without examples, it has no tables."""
        findings = summary.drift_findings(self.value, self.terms)
        findings += past.past_findings(self.value, self.terms)
        return Summary(
            self.warnings(),
            self.headline() + findings,
            self.tables(examples) if examples else [],
            ({"States": self.legend(examples)} if examples else {}) | self.details(),
        )

    def legend(self, examples: list[Example]) -> str:
        states = "; ".join(f"{each.name}: {each.description}" for each in examples)
        if isinstance(examples[0].states, Log):
            return f"{states}. These are rows of the log, each with its past"
        return states + f". These are for {past.ALONE}" * bool(self.value.pasts)

    def record(self) -> dict[str, Any]:
        """The summary for programs. Amounts are in the model's own units."""
        inner = {k: each for k, each in summary.record(self.value).items() if k not in _OF_A_VALUE}
        own = self.own_record(self.examples()) | {"rms_error": self.errors() or None}
        return dict(summary.finite(own | inner | {"warnings": self.warnings()}))

    def spread(self) -> dict[str, float]:
        """Of V, with the past if it is used."""
        spread = past.spread_with_past(self.value) or self.value.facts.spread
        return dict(zip(("p5", "median", "p95"), spread, strict=True))

    def typical(self, unit: str) -> str:
        low, middle, high = (scaled(self.value, x, self.terms) for x in self.spread().values())
        if low == high:
            return f"{middle}{unit} for nearly every state"
        where = summary.most_rows(self.value)
        return f"typically {middle}{unit}, and from {low} to {high}{unit} {where}"

    def errors(self) -> dict[str, float]:
        """The RMS errors on held-out rows, of V and of the simple forecasts."""
        validation = self.value.validation
        if validation is None or (skill := validation.skill) is None:
            return {}
        squared = {"model": skill.mean_squared_error}
        rivals = {"mean": skill.against_mean, "current_reward": skill.against_current_reward}
        for name, share in rivals.items():
            if share is not None and share < 1:
                squared[name] = skill.mean_squared_error / (1 - share)
        if validation.alone:
            squared["reading_alone"] = validation.alone.mean_squared_error
        return {name: math.sqrt(max(each, 0.0)) for name, each in squared.items()}

    def accuracy(self, unit: str) -> list[str]:
        validation, terms = self.value.validation, self.terms
        if validation is None:
            return []
        if validation.skill is None:
            return [f"The error is not measured: the log shows too little of any {terms.outcome}."]
        factor = scale_of(self.value, terms)[1]
        errors = {name: number(factor * each) + unit for name, each in self.errors().items()}
        rivals = {"mean": "the mean", "current_reward": '"the reward stays as it is"'}
        against = [f"{errors[key]} for {name}" for key, name in rivals.items() if key in errors]
        sentence = f"on held-out rows, the typical (RMS) error is {errors['model']}"
        sentence += f", against {listed(against)}." if against else "."
        if "reading_alone" in errors:
            sentence += f" With the reading alone it is {errors['reading_alone']}."
        return [capital(sentence), *summary.unseen_note(validation.skill.share_seen, terms)]

    def ahead(self, spans: Sequence[float] | Floats) -> list[Duration]:
        return durations(spans, self.value.timebase)


def by_example(
    examples: list[Example], rows: Callable[[Example], list[list[str]]]
) -> list[list[str]]:
    """Each example's rows, with its name before the first."""
    return [[each.name * (k == 0), *row] for each in examples for k, row in enumerate(rows(each))]
