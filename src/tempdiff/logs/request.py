"""What the user asked to read, and which columns that means."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Bools, Floats
from ..errors import LogError
from .columns import Code, Columns
from .rows import Arrays
from .tables.dates import Lead
from .tables.expressions import Expression
from .tables.names import column_list, matches, named_columns, position

EACH_FILE = "filename"  # as the episode, where no column has this name
_LAYOUT = ("time_format", "until", "pivot")


@dataclass(frozen=True)
class Request:
    """The arguments of `read_log` that say how to read a row."""

    time: tuple[str, ...]
    state: tuple[str, ...]
    reward: str | float | None = None
    episode: str | None = None
    terminal: str | None = None
    payoff: str | float | None = None
    action: tuple[str, ...] = ()
    missing: tuple[Code, ...] | None = None
    decimal: str | None = None
    time_unit: str | None = None
    lead: Lead | None = None
    timezone: str | None = None
    time_format: str | None = None
    until: str | None = None
    observed_until: Any = None
    pivot: tuple[str, ...] = ()
    cause: str | None = None


class Roles:
    """The positions among `names` of the columns that a request reads."""

    def __init__(self, request: Request, names: Sequence[str], source: str) -> None:
        def positions(wanted: Sequence[str]) -> list[int]:
            return [position(name, names, source) for name in named_columns(wanted, names)]

        self.request, self.names = request, names
        is_list = len(request.time) == 1 and not matches(request.time[0], names)
        self.time = positions(column_list(request.time[0]) if is_list else request.time)
        self.state, self.action = positions(request.state), positions(request.action)
        if len(set(self.state)) < len(self.state):
            raise LogError(f"the state names a column twice: {list(request.state)}")
        if len({*self.state, *self.action}) < len(self.state) + len(self.action):
            raise LogError(f"the action repeats a column, its own or the state's: {request.action}")
        self.expressions = {
            role: Expression.parse(role, text, names)
            for role in ("reward", "terminal", "payoff")
            if (text := getattr(request, role)) is not None and (role, text) != ("terminal", "last")
        }
        inputs = (column for each in self.expressions.values() for column in each.columns)
        self.used = sorted({*self.state, *self.action, *inputs})
        self.episode = None if request.episode is None else self._episode(request.episode, source)
        self.cause = None if request.cause is None else position(request.cause, names, source)
        self.limits = {}  # the columns of `until` and `observed_until`
        if request.until is not None:
            self.limits["until"] = position(request.until, names, source)
        if isinstance(request.observed_until, str) and matches(request.observed_until, names):
            self.limits["observed_until"] = position(request.observed_until, names, source)
        self.clocks = {*self.time, *self.limits.values()}

    @property
    def time_name(self) -> str:
        return " and ".join(self.names[k] for k in self.time or [self.limits["until"]])

    @property
    def earnings_given(self) -> Bools:
        """Whether the reward and the payoff are read from columns, as `Log` keeps it."""
        read = {role for role, expression in self.expressions.items() if expression.columns}
        return np.array(["reward" in read, "payoff" in read])

    def _episode(self, name: str, source: str) -> int | None:
        if name == EACH_FILE and not matches(name, self.names):
            return None
        return position(name, self.names, source)

    def arrange(
        self, found: Arrays, evaluate: Callable[[Expression], Floats], unknown: dict[int, Bools]
    ) -> Arrays:
        """The `used` columns, which are `found` by position, as rows keyed by role.

        An expression has no value where one of its columns is `unknown`.
        """
        rows: Arrays = {("state", k): found[column] for k, column in enumerate(self.state)}
        rows |= {("action", k): found[column] for k, column in enumerate(self.action)}
        for role, expression in self.expressions.items():
            values = evaluate(expression)
            for column in unknown.keys() & expression.columns:
                values = np.where(unknown[column], np.nan, values)
            if role != "reward":  # an empty cell here means "no"
                values = np.where(np.isnan(values), 0.0, values)
            rows["final payoff" if role == "payoff" and not expression.columns else role] = values
        return rows

    def columns(self, rows: Arrays) -> Columns:
        def named(columns: list[int]) -> tuple[str, ...]:
            return tuple(self.names[column] for column in columns)

        def categories(role: str, columns: list[int]) -> dict[str, tuple[str, ...]]:
            return {n: () for k, n in enumerate(named(columns)) if rows[role, k].dtype.kind == "O"}

        request, texts = self.request, {role: e.text for role, e in self.expressions.items()}
        return Columns(
            named(self.state),
            time=self.time_name,
            reward=texts.get("reward", "payoff"),
            missing=request.missing or (),
            categories=categories("state", self.state),
            ordering={
                "time": named(self.time) or None,
                "episode": request.episode,
                "day_first": {"day": True, "month": False}.get(request.lead or ""),
                "year_first": request.lead == "year",
                "timezone": request.timezone,
                "terminal": texts.get("terminal", request.terminal),
            }
            | {name: setting for name in _LAYOUT if (setting := getattr(request, name))}
            | ({"payoff": texts["payoff"]} if "payoff" in texts else {})
            # A fixed time would not suit a later file, so None stands for it.
            | ({} if request.observed_until is None else {"observed_until": None})
            | {name: self.names[k] for name, k in self.limits.items() if name != "until"},
            action=named(self.action),
            action_categories=categories("action", self.action),
        )
