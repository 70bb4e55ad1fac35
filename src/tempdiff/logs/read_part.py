"""The rows that one file or frame gives to a log."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Ints
from ..errors import LogError
from ..threads import ordered_map
from . import repairs
from .categories import factorise
from .columns import Columns
from .log import as_array
from .tables import Table, fields
from .tables.dates import Lead
from .tables.expressions import Expression
from .tables.names import column_list, matches

Arrays = dict[Any, Any]  # arrays, but "row" may be a range
EACH_FILE = "filename"  # as the episode, where no column has this name


@dataclass(frozen=True)
class Part:
    """The rows of one file."""

    source: str
    columns: Columns
    rows: Arrays
    left_out: Counter[str]


@dataclass(frozen=True)
class Request:
    time: list[str]
    state: list[str]
    episode: str | None
    formulas: dict[str, str | float | None]
    missing: tuple[float, ...] | None
    lead: Lead | None
    timezone: str | None
    action: tuple[str, ...] = ()

    def read(self, table: Table) -> Part:
        named = self.time if matches(self.time[0], table.names) else self._time_list()
        time, state = [table.position(n) for n in named], [table.position(n) for n in self.state]
        action = [table.position(name) for name in self.action]
        expressions = {
            role: Expression.parse(role, text, table.names)
            for role, text in self.formulas.items()
            if text is not None and (role, text) != ("terminal", "last")
        }
        used = {*state, *(column for each in expressions.values() for column in each.columns)}
        used.update(action)
        found = self._fetch(table, time, state, used)
        count = len(found["time"])
        readings = sorted(used - set(time))
        cleared = ordered_map(lambda k: self._without_codes(found[k], table, k), readings)
        found |= zip(readings, cleared, strict=True)

        rows: Arrays = {key: found[key] for key in ("time", "episode") if key in found}
        if self._episode_is_file(table):
            rows["episode"] = np.full(count, table.source, dtype=object)
        rows |= {("state", k): found[column] for k, column in enumerate(state)}
        rows |= {("action", k): found[column] for k, column in enumerate(action)}
        for role, expression in expressions.items():
            if role == "reward":
                rows[role] = expression.evaluate(found, count)
            else:  # an empty cell here means "no"
                values = expression.evaluate(found, count)
                key = role if expression.columns or role == "terminal" else "final payoff"
                rows[key] = np.where(np.isnan(values), 0.0, values)
        rows["row"] = range(table.skipped + 1, table.skipped + count + 1)
        columns = Columns(
            tuple(table.names[column] for column in state),
            time=" and ".join(table.names[column] for column in time),
            reward=expressions["reward"].text if "reward" in expressions else "payoff",
            missing=self.missing or (),
            categories={table.names[k]: () for k in state if found[k].dtype.kind == "O"},
            ordering={
                "time": tuple(table.names[column] for column in time),
                "episode": self.episode,
                "day_first": {"day": True, "month": False}.get(self.lead or ""),
                "year_first": self.lead == "year",
                "timezone": self.timezone,
                "terminal": expressions["terminal"].text if "terminal" in expressions else None,
            },
            action=tuple(table.names[column] for column in action),
            action_categories={table.names[k]: () for k in action if found[k].dtype.kind == "O"},
        )
        left_out = Counter[str]()
        return Part(table.source, columns, _in_order(rows, columns, left_out), left_out)

    def _episode_is_file(self, table: Table) -> bool:
        return self.episode == EACH_FILE and not matches(EACH_FILE, table.names)

    def _fetch(self, table: Table, time: list[int], state: list[int], used: set[int]) -> Arrays:
        episode = []
        if self.episode is not None and not self._episode_is_file(table):
            episode = [table.position(self.episode)]

        def fetch(table: Table) -> Arrays:
            wanted: dict[Any, fields.Field] = {
                k: fields.value_field(table, k) for k in sorted(used)
            }
            wanted["time"] = fields.time_field(table, time, self.lead, self.timezone)
            if len(time) == 1 and time[0] in used.difference(state):  # as in hour(t)
                wanted[time[0]] = fields.time_field(table, time, self.lead, None)
            if episode:
                wanted["episode"] = fields.label_field(table, *episode)
            return fields.fetch(table, wanted)

        spelling_matters = episode + time * (len(time) > 1)
        if clean := table.presumed_clean({*used, *time}.difference(spelling_matters)):
            with suppress(LogError):  # the slower way reads more, and explains what it cannot
                return fetch(clean)
        return fetch(table)

    def _time_list(self) -> list[str]:
        return column_list(self.time[0]) if len(self.time) == 1 else self.time

    def _without_codes(self, values: NDArray[Any], table: Table, column: int) -> NDArray[Any]:
        if values.dtype.kind != "f":
            return values
        if self.missing is not None:
            return np.where(np.isin(values, self.missing), np.nan, values)
        code = repairs.suspected_code(values)
        if code is not None:
            raise LogError(
                f"{table.where(int(np.argmax(values == code)))}: {table.names[column]} is "
                f"{repairs.code_advice(code)}"
            )
        return values


def leave_out(rows: Arrays, reasons: dict[str, Bools], left_out: Counter[str]) -> Arrays:
    """Count each row under the first reason that applies to it."""
    if not any(applies.any() for applies in reasons.values()):
        return rows
    gone = np.zeros(len(rows["row"]), dtype=np.bool_)
    for reason, applies in reasons.items():
        if applies.any():
            left_out += {reason: int(np.count_nonzero(applies & ~gone))}
            gone |= applies
    return {key: as_array(values)[~gone] for key, values in rows.items()}


def _in_order(rows: Arrays, columns: Columns, left_out: Counter[str]) -> Arrays:
    """The rows that have a time and a run, oldest first."""
    untimed = fields.is_blank(rows["time"])
    reasons = {f"no {columns.time}": untimed}
    if untimed.any():
        stateless = [fields.is_blank(rows["state", k]) for k in range(len(columns.state))]
        reasons = {"empty row": untimed & np.all(stateless, axis=0), **reasons}
    if "episode" in rows:
        reasons["no episode"] = fields.is_blank(rows["episode"])
    rows = leave_out(rows, reasons, left_out)
    if repairs.is_newest_first(rows["time"], episode_codes(rows)):
        return {key: values[::-1] for key, values in rows.items()}
    return rows


def episode_codes(rows: Arrays) -> Ints | None:
    return factorise(rows["episode"])[1] if "episode" in rows else None
