"""Files and data frames become a `Log`."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools
from ..errors import LogError, NothingLeftError
from . import closing, repairs
from .categories import as_labels, require_distinct_spellings
from .columns import Code, Columns
from .log import Log, Provenance, as_array
from .pace import shortest_outage
from .part import Part, pivoted, read_part
from .pivot import tags_in
from .request import EACH_FILE, Request
from .rows import (
    Arrays,
    as_log,
    blank_readings,
    count_left_out,
    episode_codes,
    select,
)
from .tables import fields, open_tables
from .tables.dates import Lead
from .tables.names import column_list
from .times import Duration, read_times


def read_log(
    source: Any,
    time: str | Sequence[str] | None,
    state: str | Sequence[str],
    reward: str | float | None = None,
    episode: str | None = None,
    terminal: str | None = None,
    payoff: str | float | None = None,
    action: str | Sequence[str] | None = None,
    *,
    until: str | None = None,
    observed_until: Any = None,
    pivot: str | Sequence[str] | None = None,
    cause: str | None = None,
    action_held: bool = True,
    missing: Code | Sequence[Code] | None = None,
    time_format: str | None = None,
    restarts: Literal["error", "split"] = "error",
    day_first: bool | None = None,
    year_first: bool = False,
    timezone: str | None = None,
    decimal: str | None = None,
    reward_held: bool | None = None,
    time_unit: str | None = None,
    max_gap: Duration | None = None,
) -> Log:
    """Read a file, a glob, a list of those, or a pandas, Polars or Arrow frame.

    Rows with an empty time, episode, action or reward, or with no reading at all, are left out and
    counted. So are those with any empty reading, if there is an `action`. Where that hides which
    action was held, a new run starts. In an event log, the run is cut there.

    Args:
        time: a column, or a column of dates and one of times. With None, each row is a run
            of its own, from 0 to `until`.
        state, action: one column or several, of numbers or of categories.
        reward, payoff: a column, a number or an SQL expression.
        episode: a column, or "filename" to make each file a run.
        terminal: a column, an SQL expression, or "last" for each run's last row.
        until: the column of times to which each row holds. Its terminal and payoff fall there.
        observed_until: a time, or a column of times, to which runs were watched. Later rows are
            left out.
        pivot: the column of tags and the column of values. Each tag is then a column, which holds
            its last reading.
        cause: the column that says how a run ended.
        missing: numbers and words that stand for a missing reading. Empty means that there are
            none; by default a number that looks like one is an error.
        time_format: how times are spelled, as for `strptime`.
        restarts: "split" starts a new run wherever time goes back.
        day_first, decimal: settle what 01/02/2024 and 1,234 mean, where the file does not.
        year_first: 24/01/05 is in 2024.
        timezone: the zone of stamps that have no offset, such as "Europe/Rome".

    The other arguments are those of `Log`.
    """
    if restarts not in ("error", "split"):
        raise LogError(f"restarts must be 'error' or 'split', not {restarts!r}")
    _require_clear_constants(source, {"reward": reward, "terminal": terminal, "payoff": payoff})
    if time is None and until is None:
        raise LogError(
            "give time (--time), or until (--until) for a table of one row for each unit"
        )
    request = Request(
        () if time is None else _names(time),
        _names(state),
        reward,
        episode,
        terminal,
        payoff,
        action=() if action is None else _names(action),
        missing=repairs.as_codes(missing),
        decimal=decimal,
        time_unit=time_unit,
        lead=lead_of(day_first, year_first),
        timezone=timezone,
        time_format=time_format,
        until=None if until is None else str(until),
        observed_until=observed_until,
        pivot=_pivot(pivot),
        cause=None if cause is None else str(cause),
    )
    settings = {"reward_held": reward_held, "max_gap": max_gap}
    given = {name: setting for name, setting in settings.items() if setting is not None}
    gathered = Gathered.of(source, request)
    log = (gathered.split() if restarts == "split" else gathered).log(
        action_held=action_held, **given
    )
    require_one_spelling(log.columns)
    return log


@dataclass(frozen=True)
class Gathered:
    """The rows of every file that have a time and a run, before they are checked as a log."""

    parts: list[Part]
    rows: Arrays
    implied: dict[str, Any]  # the settings of `Log` that the layout calls for
    is_split: bool = False

    @classmethod
    def of(cls, source: Any, request: Request) -> "Gathered":
        wanted = [*wanted_names(request.time, request.pivot or request.state), *request.action]
        opened = partial(open_tables, source, wanted, request.decimal)
        tags: list[str] = []
        if request.pivot:
            with contextlib.closing(opened()) as tables:
                tags = tags_in(tables, request.pivot[0])
        with contextlib.closing(opened()) as tables:
            parts = [read_part(table, request, tags) for table in tables]
        rows, first = _joined(parts), parts[0]
        implied: dict[str, Any] = {} if request.until is None else {"reward_held": True}
        if first.tags:
            rows, by_tags = pivoted(rows, first.roles, first.tags)
            implied |= by_tags
        if not request.time:
            rows["episode"] = np.arange(len(rows["time"]))
        if rows["time"].ndim == 2:
            rows["time"] = repairs.resolve_repeated_hour(rows["time"], episode_codes(rows))
        return cls(parts, rows, implied | {"time_unit": request.time_unit})

    def split(self) -> "Gathered":
        """With a new run wherever time goes back."""
        runs = repairs.split_at_restarts(self.rows["time"], episode_codes(self.rows))
        return replace(self, rows=self.rows | {"episode": runs}, is_split=True)

    def log(self, **settings: Any) -> Log:
        rows, roles = dict(self.rows), self.parts[0].roles
        if "terminal" not in rows and roles.request.terminal is not None:
            rows["terminal"] = repairs.last_rows(episode_codes(rows), len(rows["time"]))
            if roles.request.episode is None and "file" in rows:
                _require_each_file_to_end(rows)
        columns = roles.columns(rows)
        if self.is_split:
            columns = replace(columns, ordering=columns.ordering | {"restarts": "split"})
        log = _Assembly(self.parts, columns, self.implied | settings).log(rows)
        return log.changed(earnings_given=roles.earnings_given)


def wanted_names(time: str | Sequence[str] | None, state: str | Sequence[str]) -> list[str]:
    """The names by which a file's header is found."""
    clocks = () if time is None or time == () else _names(time)
    return [*clocks, *_names(state), *(column_list(clocks[0]) if clocks else ())]


def lead_of(day_first: bool | None, year_first: bool) -> Lead | None:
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


def _pivot(pivot: str | Sequence[str] | None) -> tuple[str, ...]:
    if pivot is None:
        return ()
    names = column_list(pivot) if isinstance(pivot, str) else list(map(str, pivot))
    if len(names) != 2 or names[0] == names[1]:
        raise LogError(f"pivot is {pivot!r}: give the column of tags, and the column of values")
    return tuple(names)


class _Assembly:
    """Makes a log of rows, without those that it cannot use, and with its closing rows."""

    def __init__(self, parts: list[Part], columns: Columns, settings: dict[str, Any]) -> None:
        self.request, self.columns, self.settings = parts[0].roles.request, columns, settings
        self.sources = tuple(part.source for part in parts)
        self.left_out = sum((part.left_out for part in parts), Counter[str]())

    def log(self, rows: Arrays) -> Log:
        if "until" in rows:
            rows = closing.with_states_carried(rows)
        blank, counts = count_left_out(blank_readings(rows, self.columns))
        self.left_out.update(counts)
        if not counts:
            return self._closed(rows)
        log = self._closed(self._without(rows, blank))
        if "until" not in rows and (least := shortest_outage(log)) is not None:
            time = read_times(rows["time"], self.settings["time_unit"])[0]
            if marked := closing.close_at_blanks(rows, blank, least, time):
                return self._closed(marked).changed(reward_held=True)
        return log

    def _without(self, rows: Arrays, blank: Bools) -> Arrays:
        if self.columns.action and self.settings["action_held"]:
            actions = [rows["action", k] for k in range(len(self.columns.action))]
            rows = rows | {
                "episode": repairs.split_at_lost_actions(actions, blank, episode_codes(rows))
            }
        return select(rows, ~blank)

    def _closed(self, rows: Arrays) -> Log:
        left_out = self.left_out.copy()
        if self.request.until is not None and len(rows["time"]):
            rows = closing.close_spans(rows, self.request.until, self._provenance(rows).where)
        if "observed_until" in rows and len(rows["time"]):
            rows, late = closing.close_watched_runs(rows)
            left_out += {"a time after observed_until": late}
        if not len(rows["time"]):
            raise NothingLeftError(_nothing_left(left_out), left_out)
        provenance = replace(self._provenance(rows), left_out=dict(left_out))
        return as_log(rows, self.columns, **self.settings, provenance=provenance, copy=False)

    def _provenance(self, rows: Arrays) -> Provenance:
        return Provenance(rows["row"], {}, self.sources, rows.get("file"))


def _nothing_left(left_out: Counter[str]) -> str:
    causes = ", ".join(f"{count:,} with {reason}" for reason, count in left_out.items())
    return f"the log has no usable rows ({causes or 'it has none at all'}): check the columns"


def require_one_spelling(columns: Columns) -> None:
    for name, labels in (columns.categories | columns.action_categories).items():
        require_distinct_spellings(name, labels)


def _joined(parts: list[Part]) -> Arrays:
    filled = [(k, part) for k, part in enumerate(parts) if len(part.rows["row"])]
    if not filled:
        left_out = parts[0].left_out
        raise NothingLeftError(f"{parts[0].source}: {_nothing_left(left_out)}", left_out)
    if len(parts) == 1:
        return parts[0].rows
    if parts[0].tags and (odd := [p for p in parts if p.roles.names != parts[0].roles.names]):
        raise LogError(f"with pivot, give {odd[0].source} the same columns as {parts[0].source}")
    parts = [part for _, part in filled]
    rows = {key: np.concatenate(_one_kind(key, parts)) for key in parts[0].rows}
    rows["file"] = np.repeat([k for k, _ in filled], [len(part.rows["row"]) for _, part in filled])
    return rows


def _one_kind(key: Any, parts: list[Part]) -> list[NDArray[Any]]:
    """Each part's column, where one part may hold only blanks, or only numbers among labels."""
    arrays = [as_array(part.rows[key]) for part in parts]
    if len({array.dtype for array in arrays}) == 1:
        return arrays
    if key == "episode":
        return list(map(as_labels, arrays))
    filled = [k for k, array in enumerate(arrays) if not fields.is_blank(array).all()] or [0]
    kind = arrays[filled[0]].dtype
    if odd := [k for k in filled if arrays[k].dtype != kind]:
        roles = parts[0].roles
        column = getattr(roles, key[0])[key[1]] if isinstance(key, tuple) else key
        name = roles.names[column] if isinstance(column, int) else column
        raise LogError(
            f"{name} is of one kind in {parts[filled[0]].source} and of another in "
            f"{parts[odd[0]].source}: use numbers, text or dates throughout"
        )
    return [each if each.dtype == kind else fields.blanks(len(each), kind) for each in arrays]
