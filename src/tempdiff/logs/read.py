"""Files and data frames become a `Log`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..errors import LogError
from . import repairs
from .columns import Columns
from .log import Log, Provenance
from .read_part import Arrays, Part, Request, episode_codes, leave_out
from .tables import fields, open_tables
from .tables.names import column_list, folded
from .times import Duration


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
    codes = episode_codes(rows)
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


def _names(names: str | Sequence[str]) -> list[str]:
    listed = [names] if isinstance(names, str | int) else list(names)
    if not listed:
        raise LogError("time and state each need at least one column")
    return [str(name) for name in listed]


def _without_blanks(rows: Arrays, columns: Columns, left_out: Counter[str]) -> Arrays:
    """A terminal row needs neither a state nor a reward."""
    needed = {name: rows["state", k] for k, name in enumerate(columns.state)}
    if "reward" in rows:
        needed[columns.reward] = rows["reward"]
    ordinary = rows["terminal"] == 0 if "terminal" in rows else np.True_
    reasons = {f"no {name}": fields.is_blank(values) & ordinary for name, values in needed.items()}
    rows = leave_out(rows, reasons, left_out)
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
