"""What a person wants to know about a forecast."""

from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats
from ..logs.round_times import round_times
from ..model import ValueModel
from ..model.forecast import ForecastModel
from .by_time import Account, Panel, by_example
from .examples import Example
from .summary import Table
from .words import Terms, duration, interval_text, number, scaled, subject, unit_of

_POINTS, _ROUND_TIMES = 49, 3


def terms_of(value: ValueModel) -> Terms:
    """A reward leads with its average over the window, which is in its own unit."""
    scale = ("average", value.discount_rate) if _is_averaged(value) else ("total", 1.0)
    return Terms("the forecast", "window", "window", "forecast", scale)


def _is_averaged(value: ValueModel) -> bool:
    return value.facts.paid_as == "rate"


class ForecastAccount(Account[ForecastModel]):
    @property
    def terms(self) -> Terms:
        return terms_of(self.value)

    @property
    def title(self) -> tuple[str, str]:
        return f"A forecast of {self._subject}", f"over the next {self._window}"

    @property
    def _subject(self) -> str:
        return "the time spent running" if subject(self.value) == "1" else subject(self.value)

    @property
    def _window(self) -> str:
        return duration(self.model.within, self.value)

    def headline(self) -> list[str]:
        value, is_averaged = self.value, _is_averaged(self.value)
        answer = (
            f"The expected {'average' if is_averaged else 'total'} of {self._subject} over the "
            f"next {self._window} is {self.typical('')}."
        )
        units = f"Totals are in {unit_of(value)}"
        if is_averaged:
            units += ": an average times the time ahead"
        elif value.facts.paid_as == "both":
            units += ", which is taken to be the payoff's unit too"
        elif value.facts.paid_as == "chance":
            units += ": for a payoff of 0 or 1, a total is a chance"
        ends = " Nothing is earned once a run has ended." * bool(value.facts.endings)
        return [answer, *self.accuracy(""), f"{units}.{ends}"]

    def tables(self, examples: list[Example]) -> list[Table]:
        value, times, is_averaged = self.value, self._shown_times(), _is_averaged(self.value)
        # `scaled` takes a total over the whole window.
        shown, stretch = partial(scaled, value, terms=self.terms), self.model.within / times

        def rows(example: Example) -> list[list[str]]:
            totals, rates = (self._curve(example, times, of) for of in ("total", "rate"))
            middle, low, high = totals * stretch if is_averaged else totals
            columns = [
                [duration(time, value) for time in times.tolist()],
                map(shown, middle),
                map(partial(interval_text, shown=shown), low, high),
                *[map(number, totals[0])] * is_averaged,
                *[map(number, rates[0])] * self._has_rate,
            ]
            return [list(row) for row in zip(*columns, strict=True)]

        header = ["state", "within", "average" if is_averaged else "total", "95% interval"]
        header += ["total"] * is_averaged + ["rate then"] * self._has_rate
        return [(header, by_example(examples, rows))]

    def panels(self, examples: list[Example]) -> list[Panel]:
        times = np.linspace(0, self.model.within, _POINTS)
        rates, totals = (
            {each.name: self._curve(each, times, of) for each in examples}
            for of in ("rate", "total")
        )
        rate = Panel(f"expected {self.value.columns.reward}", times, rates)
        if not _is_averaged(self.value):
            return [*[rate] * self._has_rate, Panel("expected total so far", times, totals)]
        means = {
            name: np.hstack([rates[name][:, :1], curve[:, 1:] / times[1:]])
            for name, curve in totals.items()
        }
        return [rate, Panel("expected average so far", times, means)]

    def own_record(self, examples: list[Example]) -> dict[str, Any]:
        times, within, spread = self._shown_times(), self.model.within, self.spread()

        def curves(example: Example) -> dict[str, Any]:
            totals = self._curve(example, times, "total").tolist()
            named = dict(zip(("total", "total_lower", "total_upper"), totals, strict=True))
            return named | {"rate": self._curve(example, times, "rate")[0].tolist()}

        averages = {name: total / within for name, total in spread.items()}
        return {
            "kind": "forecast",
            "within": within,
            "total": spread,
            "total_unit": unit_of(self.value),
            "average": averages if _is_averaged(self.value) else None,
            "times": times.tolist(),
            "examples": [each.record() | curves(each) for each in examples],
        }

    @property
    def _has_rate(self) -> bool:
        return self.value.facts.paid_as in ("rate", "both")

    def _shown_times(self) -> Floats:
        within = self.model.within
        earlier = round_times(0.75 * within, self.value.timebase, _ROUND_TIMES)
        return np.array([*earlier[::2], within])

    def _curve(self, example: Example, times: Floats, of: str) -> Floats:
        """With its limits."""
        model, asked = self.model, (example.states, self.ahead(times))
        heights = model.total(*asked) if of == "total" else model.rate(*asked)
        return np.array([each[-1] for each in (heights, *model.interval(*asked, of=of))])
