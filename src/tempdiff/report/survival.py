"""What a person wants to know about survival curves."""

import math
from collections import Counter
from typing import Any

import numpy as np

from ..arrays import Floats
from ..logs.round_times import natural_unit, round_times
from ..model.survival import LifeCurves, SurvivalModel
from ..steps.causes import UNKNOWN
from . import past
from .by_time import Account, Panel, by_example
from .examples import Example
from .summary import Table
from .words import Terms, count, duration, number

USUAL_LEVELS = (0.1, 0.5, 0.9)
_POINTS, _ROUND_TIMES, _DRAWN_CAUSES = 61, 3, 5


def longest_seen(model: SurvivalModel) -> float:
    """The longest that a run was watched, whether or not it then ended."""
    assert isinstance(model.value.curves, LifeCurves)
    return float(model.value.curves.longest.max())


def usual_times(model: SurvivalModel) -> list[float]:
    """A few round times, up to a long life."""
    value = model.value
    long = (past.spread_with_past(value) or value.facts.spread)[-1]
    most = min(long, longest_seen(model)) if long > 0 else longest_seen(model)
    return round_times(most, value.timebase, _ROUND_TIMES)


class SurvivalAccount(Account[SurvivalModel]):
    ends = ("short life", "long life")

    @property
    def terms(self) -> Terms:
        if self._has_mean_life:
            unit, length = self._unit
            answer, scale = "the mean life", ("mean life" + f" ({unit})" * bool(unit), 1 / length)
        else:  # V is then a discounted life, which only ranks the states
            answer, scale = "the model", ("life score (0 to 1)", self.value.discount_rate)
        return Terms(answer, "life", None, "life", scale)

    @property
    def title(self) -> tuple[str, str]:
        return "Remaining life", f"until a run ends{self._event}"

    def warnings(self) -> list[str]:
        endless = (
            "Some states are never seen to end, or lead to such states, so there is no mean life. "
            "The chances by time still hold."
        )
        return super().warnings() + [endless] * (not self._has_mean_life)

    def headline(self) -> list[str]:
        facts, longest = self.value.facts, duration(longest_seen(self.model), self.value)
        seen = (
            f"{facts.endings:,} of {count(facts.runs, 'run')} ended{self._endings_by_cause()}. The "
            f"longest life seen is {longest}: past that, the curves are guesses."
        )
        if not self._has_mean_life:
            examples, time = self.examples(), usual_times(self.model)[-1:]
            chances = [self._running(each, np.array(time))[0, 0] for each in examples]
            answer = (
                f"The chance of still running after {duration(time[0], self.value)} is from "
                f"{_chance(min(chances))} to {_chance(max(chances))}, over the usual states."
            )
            return [answer, seen]
        unit = f" {self._unit[0] or 'time units'}"
        answer = f"The mean time until a run ends{self._event} is {self.typical(unit)}."
        return [answer, *self.accuracy(unit), seen]

    def details(self) -> dict[str, str]:
        return {label: text for label, text in super().details().items() if label != "Reward"}

    def tables(self, examples: list[Example]) -> list[Table]:
        times, value, (unit, length) = np.array(usual_times(self.model)), self.value, self._unit

        def chances(example: Example) -> list[list[str]]:
            return [
                [duration(time, value), _chance(middle), _chances(low, high)]
                for time, middle, low, high in zip(
                    times.tolist(), *self._running(example, times), strict=True
                )
            ]

        def lives(example: Example) -> list[list[str]]:
            mean, longest = number(self._mean_life(example) / length), longest_seen(self.model)
            quantiles = [
                "over " * (span > longest) + number(min(span, longest) / length)
                for span in self._quantiles(example)
            ]
            return [[mean] * self._has_mean_life + quantiles]

        levels = [f"{level:.0%} end by" for level in USUAL_LEVELS]
        spans = [
            x + f" ({unit})" * bool(unit) for x in ["mean life"] * self._has_mean_life + levels
        ]
        tables = [
            (["state", "after", "still running", "95% interval"], by_example(examples, chances)),
            (["state", *spans], by_example(examples, lives)),
        ]
        if len(self.model.causes) > 1:
            shares = [self._shares(each) for each in examples]
            rows = [[name, *(_chance(x[name]) for x in shares)] for name in self.model.causes]
            tables.append((["share of endings", *(each.name for each in examples)], rows))
        return tables

    def panels(self, examples: list[Example]) -> list[Panel]:
        longest = longest_seen(self.model)
        times = 1.1 * longest * np.linspace(0, 1, _POINTS) ** 1.5  # short lives fall steeply
        curves = {each.name: self._running(each, times) for each in examples}
        panels = [Panel("still running", times, curves, True, unseen_after=longest)]
        if len(self.model.causes) > 1:
            by_cause = _largest([self._ended(each, times) for each in examples])
            for example, curves in zip(examples, by_cause, strict=True):
                panels.append(Panel("ended by", times, curves, True, example.name, longest))
        return panels

    def own_record(self, examples: list[Example]) -> dict[str, Any]:
        times = np.array(usual_times(self.model))

        def curves(example: Example) -> dict[str, Any]:
            names = "running", "running_lower", "running_upper"
            return dict(zip(names, self._running(example, times).tolist(), strict=True)) | {
                "mean_life": self._mean_life(example) if self._has_mean_life else None,
                "life_quantiles": self._quantiles(example),
                "cause_shares": self._shares(example),
            }

        return {
            "kind": "survival",
            "mean_life": self.spread() if self._has_mean_life else None,
            "longest_life_seen": longest_seen(self.model),
            "terminal": self.value.columns.ordering.get("terminal"),
            "causes": self.model.causes,
            "times": times.tolist(),
            "levels": USUAL_LEVELS,
            "examples": [each.record() | curves(each) for each in examples],
        }

    def errors(self) -> dict[str, float]:
        return super().errors() if self._has_mean_life else {}

    @property
    def _has_mean_life(self) -> bool:
        return not self.value.discount_rate

    @property
    def _unit(self) -> tuple[str | None, float]:
        return natural_unit(self.spread()["median"], self.value.timebase)

    @property
    def _event(self) -> str:
        terminal = self.value.columns.ordering.get("terminal")
        return "" if terminal in (None, "last") else f" ({terminal})"

    def _endings_by_cause(self) -> str:
        """A model keeps no counts of causes, so these need the log."""
        log = self.log
        if log is None or log.cause is None or log.is_excerpt:
            return ""
        counts = Counter(name or UNKNOWN for name in log.cause[log.terminal].tolist())
        shares = (f"{_chance(n / counts.total())} by {name}" for name, n in counts.most_common())
        return f": {', '.join(shares)}"

    def _running(self, example: Example, times: Floats) -> Floats:
        """With its limits."""
        asked = example.states, self.ahead(times)
        return np.array([each[-1] for each in (self.model(*asked), *self.model.interval(*asked))])

    def _ended(self, example: Example, times: Floats) -> dict[str, Floats]:
        model, asked = self.model, (example.states, self.ahead(times))
        return {cause: model.ended(*asked, cause)[-1:] for cause in model.causes}

    def _shares(self, example: Example) -> dict[str, float]:
        """Of the endings within the longest life seen."""
        ended = self._ended(example, np.array([longest_seen(self.model)]))
        total = sum(each.item() for each in ended.values()) or math.nan
        return {cause: each.item() / total for cause, each in ended.items()}

    def _mean_life(self, example: Example) -> float:
        return float(self.value(example.states)[-1])

    def _quantiles(self, example: Example) -> list[float]:
        return list(self.model.quantile(example.states, USUAL_LEVELS)[-1].tolist())


def _largest(panels: list[dict[str, Floats]]) -> list[dict[str, Floats]]:
    """As many causes as can be told apart, the same in each panel, and the sum of the rest."""
    causes = sorted(panels[0], key=lambda cause: -sum(each[cause][0, -1] for each in panels))
    kept, rest = causes[:_DRAWN_CAUSES], causes[_DRAWN_CAUSES:]
    if len(rest) < 2:
        return panels
    return [
        {cause: each[cause] for cause in kept}
        | {f"{len(rest)} others": np.sum([each[cause] for cause in rest], axis=0)}
        for each in panels
    ]


def _chances(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys([_chance(low), _chance(high)]))


def _chance(share: float) -> str:
    """Never rounded to none or to all, since a model cannot know that."""
    if math.isnan(share):
        return "none"
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"
