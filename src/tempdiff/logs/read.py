"""Files and data frames become a `Log`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Ints
from ..errors import LogError
from . import repairs
from .categories import factorise
from .columns import Columns
from .log import Log, Provenance
from .tables import Table, fields, open_tables
from .tables.expressions import Expression
from .tables.names import column_list, folded, matches
from .times import Duration

Arrays = dict[Any, NDArray[Any]]


def read_log(
    source: Any,
    time: str | Sequence[str],
    state: str | Sequence[str],
    reward: str | float | None = None,
    episode: str | None = None,
    terminal: str | None = None,
    payoff: str | float | None = None,
    *,
    missing: float | Sequence[float] | None = None,
    restarts: Literal["error", "split"] = "error",
    day_first: bool | None = None,
    timezone: str | None = None,
    decimal: str | None = None,
    reward_held: bool | None = None,
    time_unit: str | None = None,
    max_gap: Duration | None = None,
) -> Log:
    """Read a text or Parquet file, a glob, a list of those, or a pandas, Polars or Arrow frame.

    Rows with an empty time, episode, state or reward are left out and counted.

    Args:
        time: a column, or a column of dates and one of times.
        state: one column or several, of numbers or of categories.
        reward, payoff: a column, a number or an SQL expression.
        terminal: a column, an SQL expression, or "last" for each run's last row.
        missing: numbers that stand for a missing reading. Empty means that there are none; by
            default a number that looks like one is an error.
        restarts: "split" starts a new run wherever time goes back.
        day_first, decimal: settle what 01/02/2024 and 1,234 mean, where the file does not.
        timezone: the zone of stamps that have no offset, such as "Europe/Rome".

    The other arguments are those of `Log`.
    """
    if restarts not in ("error", "split"):
        raise LogError(f"restarts must be 'error' or 'split', not {restarts!r}")
    request = Request(
        _names(time),
        _names(state),
        episode,
        {"reward": reward, "terminal": terminal, "payoff": payoff},
        None if missing is None else tuple(np.atleast_1d(missing).astype(float).tolist()),
        day_first,
        timezone,
    )
    if len(set(request.state)) < len(request.state):
        raise LogError(f"the state names a column twice: {request.state}")
    wanted = [*request.time, *request.state, *column_list(request.time[0])]
    parts = [request.read(table) for table in open_tables(source, wanted, decimal)]
    rows = _joined(parts)
    codes = _episode_codes(rows)
    if rows["time"].ndim == 2:
        rows["time"] = repairs.resolve_repeated_hour(rows["time"], codes)
    if restarts == "split":
        rows["episode"] = codes = repairs.split_at_restarts(rows["time"], codes)
    if "terminal" not in rows and terminal is not None:
        rows["terminal"] = repairs.last_rows(codes, len(rows["time"]))
    columns, left_out = parts[0].columns, sum((part.left_out for part in parts), Counter[str]())
    rows = _without_blanks(rows, columns, left_out)
    log = Log(
        rows["time"],
        {name: rows["state", k] for k, name in enumerate(columns.state)},
        rows.get("reward"),
        rows.get("episode"),
        rows.get("terminal"),
        rows["final payoff"][0] if "final payoff" in rows else rows.get("payoff"),
        reward_held=reward_held,
        time_unit=time_unit,
        max_gap=max_gap,
        columns=columns,
        provenance=Provenance(
            rows["row"], dict(left_out), tuple(part.source for part in parts), rows.get("file")
        ),
    )
    _require_one_spelling(log.columns)
    return log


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
    day_first: bool | None
    timezone: str | None

    def read(self, table: Table) -> Part:
        named = self.time if matches(self.time[0], table.names) else self._time_list()
        time, state = [table.position(n) for n in named], [table.position(n) for n in self.state]
        expressions = {
            role: Expression.parse(role, text, table.names)
            for role, text in self.formulas.items()
            if text is not None and (role, text) != ("terminal", "last")
        }
        used = {*state, *(column for each in expressions.values() for column in each.columns)}
        wanted: dict[Any, fields.Field] = {k: fields.value_field(table, k) for k in sorted(used)}
        wanted["time"] = fields.time_field(table, time, self.day_first, self.timezone)
        if self.episode is not None:
            wanted["episode"] = fields.label_field(table, table.position(self.episode))
        found = fields.fetch(table, wanted)
        count = len(found["time"])
        for column in used - set(time):
            found[column] = self._without_codes(found[column], table, column)

        rows: Arrays = {key: found[key] for key in ("time", "episode") if key in found}
        rows |= {("state", k): found[column] for k, column in enumerate(state)}
        for role, expression in expressions.items():
            if role == "reward":
                rows[role] = expression.evaluate(found, count)
            else:  # an empty cell here means "no"
                values = expression.evaluate(found, count)
                key = role if expression.columns or role == "terminal" else "final payoff"
                rows[key] = np.where(np.isnan(values), 0.0, values)
        rows["row"] = np.arange(1, count + 1)
        columns = Columns(
            tuple(table.names[column] for column in state),
            time=" and ".join(table.names[column] for column in time),
            reward=expressions["reward"].text if "reward" in expressions else "payoff",
            missing=self.missing or (),
            categories={table.names[k]: () for k in state if table.holds_text(k)},
        )
        left_out = Counter[str]()
        return Part(table.source, columns, _in_order(rows, columns, left_out), left_out)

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
                f"{code:g}, which looks like a code for a missing value; leave such rows out with "
                f"missing=[{code:g}] (--missing={code:g}), or keep them with missing=[] "
                "(--missing none)"
            )
        return values


def _names(names: str | Sequence[str]) -> list[str]:
    listed = [names] if isinstance(names, str | int) else list(names)
    if not listed:
        raise LogError("time and state each need at least one column")
    return [str(name) for name in listed]


def _leave_out(rows: Arrays, reasons: dict[str, Bools], left_out: Counter[str]) -> Arrays:
    """Count each row under the first reason that applies to it."""
    gone = np.zeros(len(rows["row"]), dtype=np.bool_)
    for reason, applies in reasons.items():
        if applies.any():
            left_out += {reason: int(np.count_nonzero(applies & ~gone))}
            gone |= applies
    return {key: values[~gone] for key, values in rows.items()} if gone.any() else rows


def _in_order(rows: Arrays, columns: Columns, left_out: Counter[str]) -> Arrays:
    """The rows that have a time and a run, oldest first."""
    untimed = fields.is_blank(rows["time"])
    reasons = {f"no {columns.time}": untimed}
    if untimed.any():
        stateless = [fields.is_blank(rows["state", k]) for k in range(len(columns.state))]
        reasons = {"empty row": untimed & np.all(stateless, axis=0), **reasons}
    if "episode" in rows:
        reasons["no episode"] = fields.is_blank(rows["episode"])
    rows = _leave_out(rows, reasons, left_out)
    time = rows["time"] if rows["time"].ndim == 1 else rows["time"][:, 0]
    if repairs.is_newest_first(time, _episode_codes(rows)):
        return {key: values[::-1] for key, values in rows.items()}
    return rows


def _without_blanks(rows: Arrays, columns: Columns, left_out: Counter[str]) -> Arrays:
    """A terminal row needs neither a state nor a reward."""
    needed = {name: rows["state", k] for k, name in enumerate(columns.state)}
    if "reward" in rows:
        needed[columns.reward] = rows["reward"]
    ordinary = rows["terminal"] == 0 if "terminal" in rows else np.True_
    reasons = {f"no {name}": fields.is_blank(values) & ordinary for name, values in needed.items()}
    rows = _leave_out(rows, reasons, left_out)
    if len(rows["row"]) == 0:
        raise LogError(_nothing_left(left_out))
    return rows


def _nothing_left(left_out: Counter[str]) -> str:
    causes = ", ".join(f"{count:,} with {reason}" for reason, count in left_out.items())
    return f"the log has no usable rows ({causes or 'it has none at all'}): check the columns"


def _require_one_spelling(columns: Columns) -> None:
    for name, labels in columns.categories.items():
        spellings: dict[str, str] = {}
        for label in labels:
            if (twin := spellings.setdefault(folded(label).rstrip("."), label)) != label:
                raise LogError(
                    f"{name} has both {twin!r} and {label!r}: spell them alike if they are one "
                    "category, and rename one if they are two"
                )


def _episode_codes(rows: Arrays) -> Ints | None:
    return factorise(rows["episode"])[1] if "episode" in rows else None


def _joined(parts: list[Part]) -> Arrays:
    filled = [(k, part) for k, part in enumerate(parts) if len(part.rows["row"])]
    if not filled:
        raise LogError(f"{parts[0].source}: {_nothing_left(parts[0].left_out)}")
    if len(parts) == 1:
        return parts[0].rows
    first = filled[0][1]
    for _, part in filled:
        for key, values in part.rows.items():
            if values.dtype != first.rows[key].dtype:
                name = first.columns.state[key[1]] if isinstance(key, tuple) else key
                raise LogError(
                    f"{name} is of one kind in {first.source} and of another in {part.source}: "
                    "use numbers, text or dates throughout"
                )
    rows = {key: np.concatenate([part.rows[key] for _, part in filled]) for key in first.rows}
    rows["file"] = np.repeat([k for k, _ in filled], [len(part.rows["row"]) for _, part in filled])
    return rows
