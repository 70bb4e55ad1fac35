"""What one file or frame gives to a log."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import LogError
from ..threads import ordered_map
from . import repairs
from .codes import code_advice, suspected_codes
from .pace import OUTAGE_MEDIANS, are_regular
from .pivot import Reports, Tags
from .request import Request, Roles
from .rows import Arrays, Reasons, count_left_out, episode_codes, select
from .tables import Table, fields, open_tables
from .tables.expressions import Expression

_LONGEST_CLOCK_TIME = np.datetime64("1990")  # durations are read as stamps from 1970
_HELD_SHARE = 0.1
_UNKNOWN = "\x01missing"  # a cell that held one of the words in `missing`


@dataclass(frozen=True)
class Part:
    source: str
    roles: Roles
    rows: Arrays  # those that have a time and a run: oldest first, or with `tags` as they came
    left_out: Counter[str]
    tags: Tags | None


def read_part(table: Table, request: Request, known_tags: list[str]) -> Part:
    tags = Tags.of(table, request.pivot, known_tags) if request.pivot else None
    roles = Roles(request, tags.names if tags else table.names, table.source)
    table = tags.widened(roles.used) if tags else table
    readings = [column for column in roles.used if column not in roles.clocks]
    words = repairs.words_among(request.missing)
    found = _fetch(table.without_words(words, [*readings, *roles.limits.values()]), roles, tags)
    cleared = ordered_map(lambda k: _cleared(found[k], table, k, roles), readings)
    found |= zip(readings, cleared, strict=True)
    _mark_words(found, table, roles, words)
    _complete(found, table, roles)

    gone, left_out = count_left_out(_unplaced(found, roles))
    if left_out:
        found = select(found, ~gone)
    if tags:
        return Part(table.source, roles, select(found, found["tag"] >= 0), left_out, tags)
    rows = _arranged(found, roles)
    if roles.time and repairs.is_newest_first(rows["time"], episode_codes(rows)):
        rows = {key: values[::-1] for key, values in rows.items()}
    return Part(table.source, roles, rows, left_out, None)


def _fetch(table: Table, roles: Roles, tags: Tags | None) -> Arrays:
    """The used columns by position, and the times and labels by role."""
    request = roles.request
    times = {"time": roles.time} | {role: [k] for role, k in roles.limits.items()}
    compared = _compared_with_text(table, roles)

    def fetch(table: Table) -> Arrays:
        wanted: dict[Any, fields.Field] = {
            k: (fields.text_field if k in compared else fields.value_field)(table, k)
            for k in roles.used
        }
        for role, columns in times.items():
            if columns:
                wanted[role] = _time_field(table, columns, request, request.timezone)
            if len(columns) == 1 and columns[0] in set(roles.used) - set(roles.state):
                wanted[columns[0]] = _time_field(table, columns, request, None)  # as in hour(t)
        if roles.episode is not None:
            wanted["episode"] = fields.label_field(table, roles.episode)
        if roles.cause is not None:
            wanted["cause"] = fields.text_field(table, roles.cause)
        if tags:
            wanted["tag"] = tags.field(roles.used)
        return fields.fetch(table, wanted)

    spelling_matters = {roles.episode, roles.cause, *compared}
    if len(roles.time) > 1 or request.time_format:
        spelling_matters |= roles.clocks
    if clean := table.presumed_clean({*roles.used, *roles.clocks} - spelling_matters):
        with suppress(LogError):  # the slower way reads more, and explains what it cannot
            return fetch(clean)
    return fetch(table)


def _time_field(
    table: Table, columns: list[int], request: Request, timezone: str | None
) -> fields.Field:
    return fields.time_field(table, columns, request.lead, timezone, request.time_format)


def _compared_with_text(table: Table, roles: Roles) -> set[int]:
    """Columns such as ev in `ev = 'failed'`, which this table may fill with nothing but 0."""

    def works(expression: Expression, texts: set[int]) -> bool:
        row = {k: np.array(["0"], object if k in texts else float) for k in expression.columns}
        with suppress(LogError):
            return len(expression.evaluate(row, 1)) == 1
        return False

    found: set[int] = set()
    for expression in roles.expressions.values():
        if "'" in (expression.sql or "") and roles.clocks.isdisjoint(expression.columns):
            texts = set(filter(table.holds_text, expression.columns))
            unsure = set(expression.columns) - texts - {*roles.state, *roles.action}
            if unsure and not works(expression, texts):
                trials = [*({k} for k in sorted(unsure)), unsure]
                found |= next((each for each in trials if works(expression, texts | each)), set())
    return found


def _cleared(values: NDArray[Any], table: Table, column: int, roles: Roles) -> NDArray[Any]:
    """The values without the codes for missing ones. If none was given, a likely one is refused."""
    missing = roles.request.missing
    values = repairs.without_codes(values, missing)
    is_reading = column in (*roles.state, *roles.action)
    if values.dtype.kind == "f" and (codes := suspected_codes(values, is_reading, missing)):
        row = table.where(int(np.argmax(values == codes[0])))
        raise LogError(f"{row}: {table.names[column]} is {code_advice(codes, missing)}")
    return values


def _mark_words(found: Arrays, table: Table, roles: Roles, words: list[str]) -> None:
    """To an expression, empty text is no event, but a word for "missing" leaves it unknown."""
    inputs = {k for each in roles.expressions.values() for k in each.columns}
    texts = [k for k in sorted(inputs) if words and found[k].dtype.kind == "O"]
    written = table.fetch([f"NOT {table.text_sql(k)} = ''" for k in texts]) if texts else []
    for k, filled in zip(texts, written, strict=True):
        found[k] = np.where(filled & (found[k] == ""), _UNKNOWN, found[k])


def _complete(found: Arrays, table: Table, roles: Roles) -> None:
    """Add what no column holds, and put every time on one kind of clock."""
    request = roles.request
    found |= {role: repairs.without_codes(found[role], request.missing) for role in roles.limits}
    if not roles.time:
        found["time"] = np.zeros_like(until := found["until"])
        if until.dtype.kind == "M" and (until > _LONGEST_CLOCK_TIME).any():
            raise LogError(f"{request.until} holds dates: give time (--time) the starts too")
    time = found["time"]
    found["row"] = range(table.skipped + 1, table.skipped + len(time) + 1)
    if roles.episode is None and request.episode is not None:
        found["episode"] = np.full(len(time), table.source, dtype=object)
    if request.observed_until is not None and "observed_until" not in roles.limits:
        moment = _moment(request, time, roles)
        found["observed_until"] = np.broadcast_to(moment, (len(time), *moment.shape[1:]))
    for role in {"until", "observed_until"}.intersection(found):
        found[role] = _like(time, found[role], f"{role} {getattr(request, role)!r}")


def _moment(request: Request, time: NDArray[Any], roles: Roles) -> NDArray[Any]:
    """One time, spelled as the log's are or in any way that is clear."""
    text = str(request.observed_until)
    if time.dtype.kind != "M":
        with suppress(ValueError, OverflowError):
            if np.isfinite(moment := np.array([text]).astype(time.dtype)).all():
                return moment
    for table in open_tables({"observed_until": np.array([text], dtype=object)}, [], None):
        for spelling in dict.fromkeys([request.time_format, None]):
            with suppress(LogError):
                field = fields.time_field(table, [0], request.lead, request.timezone, spelling)
                moment = fields.fetch(table, {0: field})[0]
                if moment.dtype.kind == "M" and not fields.is_blank(moment).any():
                    return np.asarray(moment)
    raise LogError(
        f"observed_until is {text!r}: give a number, a time such as 2024-01-31 13:45, or one of "
        f"the columns {list(roles.names[:30])}"
    )


def _like(time: NDArray[Any], limit: NDArray[Any], subject: str) -> NDArray[Any]:
    """Times of the kind that `time` holds, one for each row."""
    if limit.ndim == 2:  # in the repeated hour, the earlier that is not before its row
        start = time if time.ndim == 1 else time[:, 0]
        limit = np.where(limit[:, 0] < start, limit[:, 1], limit[:, 0])
    if limit.dtype != time.dtype and fields.is_blank(limit).all():
        return fields.blanks(len(limit), time.dtype)
    if limit.dtype != time.dtype and not fields.is_blank(time).all():
        raise LogError(f"{subject} and time must be of one kind: numbers, or dates")
    return limit


def _unplaced(found: Arrays, roles: Roles) -> Reasons:
    """The rows that lack a time or a run."""
    untimed = fields.is_blank(found["time" if roles.time else "until"])
    reasons = {f"no {roles.time_name}": untimed}
    if untimed.any():
        stateless = [fields.is_blank(found[k]) for k in roles.state]
        reasons = {"empty row": untimed & np.all(stateless, axis=0), **reasons}
    if "episode" in found:
        reasons["no episode"] = fields.is_blank(found["episode"])
    if "tag" in found:
        reasons["no tag"] = found["tag"] == -2
    return reasons


def _arranged(found: Arrays, roles: Roles) -> Arrays:
    texts = [k for k in roles.used if roles.request.missing and found[k].dtype.kind == "O"]
    unknown = {k: found[k] == _UNKNOWN for k in texts}
    found = found | {k: np.where(unknown[k], "", found[k]) for k in texts}
    count = len(found["row"])
    marks = {key: values for key, values in found.items() if isinstance(key, str)}
    return roles.arrange(found, lambda each: each.evaluate(found, count), unknown) | marks


def pivoted(found: Arrays, roles: Roles, tags: Tags) -> tuple[Arrays, dict[str, Any]]:
    """A row for each stamp, and the settings for gaps that the reward's tags call for."""
    run, tag = episode_codes(found), found.pop("tag")
    if found["time"].ndim == 2:
        series = tag if run is None else run * len(roles.names) + tag
        found["time"] = repairs.resolve_repeated_hour(found["time"], series)
    reports, columns = Reports.of(found["time"], run, tag), tags.among(roles.used)
    wide = select({key: found[key] for key in found.keys() - columns}, reports.rows)
    rows = _arranged(wide | {k: reports.held(k, found[k]) for k in columns}, roles)
    rows["early"] = ~reports.have_begun(tags.among(roles.state))
    reported = {
        role: reports.has_any(own)
        for role, expression in roles.expressions.items()
        if (own := tags.among(expression.columns))
    }
    for role in {"terminal", "payoff"}.intersection(reported, rows):  # each happens once
        rows[role] = np.where(reported[role], rows[role], 0.0)
    if "reward" not in reported or reported["reward"].mean() >= 1 - _HELD_SHARE:
        return rows, {}
    own = tags.among(roles.expressions["reward"].columns)
    outages = [_outage(rows["time"][reports.has_any([k])]) for k in own]
    return rows, {"reward_held": True, "max_gap": min(filter(None, outages), default=None)}


def _outage(time: NDArray[Any]) -> Any:
    """The silence that shows a tag to be down, if it reports on a schedule."""
    ticks = np.diff(time).astype(np.float64)
    ticks = ticks[ticks > 0]
    if len(ticks) < 10 or not are_regular(ticks, usual := np.median(ticks)):
        return None
    limit = OUTAGE_MEDIANS * float(usual)
    return np.timedelta64(int(limit), "ns") if time.dtype.kind == "M" else limit
