"""Files and data frames become a `Log`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..arrays import Ints
from ..errors import LogError, NothingLeftError
from ..threads import ordered_map
from . import repairs
from .categories import factorise
from .columns import Columns
from .log import Log, Provenance, as_array
from .request import EACH_FILE, Request, Roles
from .rows import Arrays, Reasons, as_log, blank_readings, count_left_out, note_spelling, select
from .tables import Table, fields, open_tables
from .tables.dates import Lead
from .tables.names import column_list
from .times import Duration


@dataclass(frozen=True)
class Part:
    """What one file or frame gives to a log."""

    source: str
    columns: Columns
    rows: Arrays  # those that have a time and a run, oldest first
    left_out: Counter[str]


def read_log(
    source: Any,
    time: str | Sequence[str],
    state: str | Sequence[str],
    reward: str | float | None = None,
    episode: str | None = None,
    terminal: str | None = None,
    payoff: str | float | None = None,
    action: str | Sequence[str] | None = None,
    *,
    action_held: bool = True,
    missing: float | Sequence[float] | None = None,
    restarts: Literal["error", "split"] = "error",
    day_first: bool | None = None,
    year_first: bool = False,
    timezone: str | None = None,
    decimal: str | None = None,
    reward_held: bool | None = None,
    time_unit: str | None = None,
    max_gap: Duration | None = None,
) -> Log:
    """Read a text or Parquet file, a glob, a list of those, or a pandas, Polars or Arrow frame.

    Rows with an empty time, episode, state, action or reward are left out and counted. Where that
    hides which action was held, a new run starts.

    Args:
        time: a column, or a column of dates and one of times.
        state, action: one column or several, of numbers or of categories.
        reward, payoff: a column, a number or an SQL expression.
        episode: a column, or "filename" to make each file a run.
        terminal: a column, an SQL expression, or "last" for each run's last row.
        missing: numbers that stand for a missing reading. Empty means that there are none; by
            default a number that looks like one is an error.
        restarts: "split" starts a new run wherever time goes back.
        day_first, decimal: settle what 01/02/2024 and 1,234 mean, where the file does not.
        year_first: 24/01/05 is in 2024.
        timezone: the zone of stamps that have no offset, such as "Europe/Rome".

    The other arguments are those of `Log`.
    """
    if restarts not in ("error", "split"):
        raise LogError(f"restarts must be 'error' or 'split', not {restarts!r}")
    _require_clear_constants(source, {"reward": reward, "terminal": terminal, "payoff": payoff})
    request = Request(
        _names(time),
        _names(state),
        reward,
        episode,
        terminal,
        payoff,
        action=() if action is None else _names(action),
        missing=None if missing is None else tuple(np.atleast_1d(missing).astype(float).tolist()),
        lead=_lead(day_first, year_first),
        timezone=timezone,
    )
    wanted = [*wanted_names(time, state), *request.action]
    parts = [_read_part(table, request) for table in open_tables(source, wanted, decimal)]
    rows = _joined(parts)
    codes = _episode_codes(rows)
    if rows["time"].ndim == 2:
        rows["time"] = repairs.resolve_repeated_hour(rows["time"], codes)
    if restarts == "split":
        rows["episode"] = codes = repairs.split_at_restarts(rows["time"], codes)
    if "terminal" not in rows and terminal is not None:
        rows["terminal"] = repairs.last_rows(codes, len(rows["time"]))
        if episode is None and "file" in rows:
            _require_each_file_to_end(rows)
    columns, left_out = parts[0].columns, sum((part.left_out for part in parts), Counter[str]())
    rows = _without_blanks(rows, columns, left_out, action_held)
    log = as_log(
        rows,
        columns,
        action_held=action_held,
        reward_held=reward_held,
        time_unit=time_unit,
        max_gap=max_gap,
        provenance=Provenance(
            rows["row"], dict(left_out), tuple(part.source for part in parts), rows.get("file")
        ),
        copy=False,
    )
    require_one_spelling(log.columns)
    return log


def wanted_names(time: str | Sequence[str], state: str | Sequence[str]) -> list[str]:
    """The names by which a file's header is found."""
    return [*_names(time), *_names(state), *column_list(_names(time)[0])]


def _lead(day_first: bool | None, year_first: bool) -> Lead | None:
    if day_first is None:
        return "year" if year_first else None
    if year_first:
        raise LogError("give only one of year_first and day_first (--day-first, --month-first)")
    return "day" if day_first else "month"


def _require_clear_constants(source: Any, formulas: dict[str, str | float | None]) -> None:
    """A pandas frame or a dict may label its columns with integers."""
    labels = list(source.keys()) if hasattr(source, "keys") else []
    for role, formula in formulas.items():
        if isinstance(formula, int | np.integer) and formula in labels:
            raise LogError(
                f"{role}={formula} could be a constant or the column labelled {formula}: write "
                f"{role}='{formula}' for the column, or {role}={formula}.0 for the constant"
            )


def _require_each_file_to_end(rows: Arrays) -> None:
    if not rows["terminal"][np.flatnonzero(np.diff(rows["file"]))].all():
        raise LogError(
            "terminal 'last' would end only the last of these files: if each file is a run, give "
            f"episode='{EACH_FILE}' (--episode {EACH_FILE}); if they are parts of one, give "
            "terminal an expression that is true at its end"
        )


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    listed = [names] if isinstance(names, str | int) else list(names)
    if not listed:
        raise LogError("time, state and action each need at least one column")
    return tuple(map(str, listed))


def _without_blanks(
    rows: Arrays, columns: Columns, left_out: Counter[str], action_held: bool
) -> Arrays:
    gone, counts = count_left_out(blank_readings(rows, columns))
    left_out.update(counts)
    if gone.all():
        raise NothingLeftError(_nothing_left(left_out), left_out)
    if counts and columns.action and action_held:
        actions = [rows["action", k] for k in range(len(columns.action))]
        rows["episode"] = repairs.split_at_lost_actions(actions, gone, _episode_codes(rows))
    return select(rows, ~gone) if counts else rows


def _nothing_left(left_out: Counter[str]) -> str:
    causes = ", ".join(f"{count:,} with {reason}" for reason, count in left_out.items())
    return f"the log has no usable rows ({causes or 'it has none at all'}): check the columns"


def require_one_spelling(columns: Columns) -> None:
    for name, labels in (columns.categories | columns.action_categories).items():
        spellings: dict[str, str] = {}
        for label in labels:
            note_spelling(name, label, spellings)


def _joined(parts: list[Part]) -> Arrays:
    filled = [(k, part) for k, part in enumerate(parts) if len(part.rows["row"])]
    if not filled:
        left_out = parts[0].left_out
        raise NothingLeftError(f"{parts[0].source}: {_nothing_left(left_out)}", left_out)
    if len(parts) == 1:
        return parts[0].rows
    first = filled[0][1]
    for _, part in filled:
        for key, values in part.rows.items():
            if key != "row" and values.dtype != first.rows[key].dtype:
                name = getattr(first.columns, key[0])[key[1]] if isinstance(key, tuple) else key
                raise LogError(
                    f"{name} is of one kind in {first.source} and of another in {part.source}: "
                    "use numbers, text or dates throughout"
                )
    rows = {
        key: np.concatenate([as_array(part.rows[key]) for _, part in filled]) for key in first.rows
    }
    rows["file"] = np.repeat([k for k, _ in filled], [len(part.rows["row"]) for _, part in filled])
    return rows


def _read_part(table: Table, request: Request) -> Part:
    roles = Roles(request, table.names, table.source)
    found = _fetch(table, roles)
    count = len(found["time"])
    readings = [column for column in roles.used if column not in roles.time]
    cleared = ordered_map(lambda k: _cleared(found[k], table, k, request), readings)
    found |= zip(readings, cleared, strict=True)

    rows = roles.arrange(found, lambda expression: expression.evaluate(found, count))
    rows |= {"time": found["time"], "row": range(table.skipped + 1, table.skipped + count + 1)}
    if roles.episode is not None:
        rows["episode"] = found["episode"]
    elif request.episode is not None:
        rows["episode"] = np.full(count, table.source, dtype=object)
    columns = roles.columns(rows)
    gone, left_out = count_left_out(_unplaced(rows, columns))
    if left_out:
        rows = select(rows, ~gone)
    if repairs.is_newest_first(rows["time"], _episode_codes(rows)):
        rows = {key: values[::-1] for key, values in rows.items()}
    return Part(table.source, columns, rows, left_out)


def _fetch(table: Table, roles: Roles) -> Arrays:
    time, request = roles.time, roles.request

    def fetch(table: Table) -> Arrays:
        wanted: dict[Any, fields.Field] = {k: fields.value_field(table, k) for k in roles.used}
        wanted["time"] = fields.time_field(table, time, request.lead, request.timezone)
        if len(time) == 1 and time[0] in roles.used and time[0] not in roles.state:  # as in hour(t)
            wanted[time[0]] = fields.time_field(table, time, request.lead, None)
        if roles.episode is not None:
            wanted["episode"] = fields.label_field(table, roles.episode)
        return fields.fetch(table, wanted)

    spelling_matters = [roles.episode, *time * (len(time) > 1)]
    if clean := table.presumed_clean({*roles.used, *time}.difference(spelling_matters)):
        with suppress(LogError):  # the slower way reads more, and explains what it cannot
            return fetch(clean)
    return fetch(table)


def _cleared(values: NDArray[Any], table: Table, column: int, request: Request) -> NDArray[Any]:
    """The values without the codes for missing ones. If none was given, a likely one is refused."""
    unchecked = request.missing is None and values.dtype.kind == "f"
    if unchecked and (code := repairs.suspected_code(values)) is not None:
        row = table.where(int(np.argmax(values == code)))
        raise LogError(f"{row}: {table.names[column]} is {repairs.code_advice(code)}")
    return repairs.without_codes(values, request.missing)


def _unplaced(rows: Arrays, columns: Columns) -> Reasons:
    """The rows that lack a time or a run."""
    untimed = fields.is_blank(rows["time"])
    reasons = {f"no {columns.time}": untimed}
    if untimed.any():
        stateless = [fields.is_blank(rows["state", k]) for k in range(len(columns.state))]
        reasons = {"empty row": untimed & np.all(stateless, axis=0), **reasons}
    if "episode" in rows:
        reasons["no episode"] = fields.is_blank(rows["episode"])
    return reasons


def _episode_codes(rows: Arrays) -> Ints | None:
    return factorise(rows["episode"])[1] if "episode" in rows else None
