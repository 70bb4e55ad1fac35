"""Closing rows: where a span stops, where watching stopped, and where the readings were lost.

Each copies the readings of the row before it. Nothing is known from it until the run's next row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Ints
from ..errors import LogError
from .blanks import last_read
from .repairs import last_rows, next_rows
from .rows import Arrays, episode_codes, readings, select
from .tables.fields import is_blank

_AT_THE_END = ("terminal", "payoff")
_TICKS = (np.timedelta64(1, "s"), np.timedelta64(1, "D"))
Where = Callable[[int], str]


def close_spans(rows: Arrays, name: str, where: Where) -> Arrays:
    """Rows that hold `until` a time, with their terminal and payoff moved there."""
    start, stop, following = rows["time"], rows.pop("until"), next_rows(*_runs(rows))
    ends = rows["terminal"] != 0 if "terminal" in rows else np.zeros(len(start), np.bool_)
    goes_on = (following >= 0) & ~ends
    blank, next_start = is_blank(stop), start[following]
    stop = np.where(blank & goes_on, next_start, stop)
    if "observed_until" in rows:
        watched = np.maximum(_latest(rows), start)
        stop = np.where(blank & ~goes_on & ~ends, watched, stop)
    if stop.dtype.kind == "f":  # as when a stop is a start plus a length
        stop = np.where(goes_on & np.isclose(stop, next_start, 1e-12, 0), next_start, stop)
    faults = {
        f"{name} is empty, and no column says whose span comes next: give episode (--episode)": (
            blank & goes_on & ("terminal" in rows and "episode" not in rows)
        ),
        f"{name} is empty; fill it in, or if the run was still going, say how long it was watched "
        "with observed_until (--observed-until)": is_blank(stop),
        f"{name} is before the span's start; correct that row or leave it out": stop < start,
        f"{name} is after the start of the run's next span; sort the rows, or tell runs apart "
        "with episode (--episode)": goes_on & (stop > next_start),
        f"each span's {name} is one tick before the next span's start, so it seems to be "
        "inclusive; give the time at which the span is over": _inclusive(next_start, stop, goes_on),
    }
    for fault, applies in faults.items():
        if applies.any():
            raise LogError(f"{where(int(applies.argmax()))}: {fault}")

    joined = goes_on & (stop == next_start)
    opened = rows | {key: np.zeros_like(rows[key]) for key in _AT_THE_END if key in rows}
    if "payoff" in rows:
        opened["payoff"][following[joined]] = rows["payoff"][joined]
    return _with_closing_rows(opened, ~joined, rows | {"time": stop})


def with_states_carried(rows: Arrays) -> Arrays:
    """A span with an empty reading keeps its run's last. Leaving it out could lose an ending."""
    keys = [key for key in readings(rows) if key[0] == "state"]
    blank = np.column_stack([is_blank(rows[key]) for key in keys])
    ends = rows["terminal"] != 0 if "terminal" in rows else None
    latest = last_read(blank, episode_codes(rows), ends)
    return rows | {key: rows[key][source] for key, source in zip(keys, latest.T, strict=True)}


def _inclusive(next_start: NDArray[Any], stop: NDArray[Any], goes_on: Bools) -> Bools:
    """Such spans would never join, so no change of state would be learned."""
    between = (next_start - stop)[goes_on]
    ticks = _TICKS if stop.dtype.kind == "M" else (1,)
    return goes_on & (len(between) >= 5 and any((between == tick).all() for tick in ticks))


def close_watched_runs(rows: Arrays) -> tuple[Arrays, int]:
    """Runs that stop at their `observed_until`, and the number of rows that came after it."""
    limit = _latest(rows)
    rows = rows | {"observed_until": limit}
    late = (rows["time"] > limit) & ~is_blank(limit)
    dropped = np.count_nonzero(late & ~rows["closing"] if "closing" in rows else late)
    if late.any():
        rows = select(rows, ~late)
    limit = rows.pop("observed_until")
    if not len(limit):
        return rows, int(dropped)
    going = last_rows(*_runs(rows)) & ~is_blank(limit)
    for key in {"terminal", "closing"}.intersection(rows):
        going &= rows[key] == 0
    nothing = {key: np.zeros_like(rows[key]) for key in _AT_THE_END if key in rows}
    return _with_closing_rows(rows, going, rows | nothing | {"time": limit}), int(dropped)


def _latest(rows: Arrays) -> NDArray[Any]:
    """For each row, the latest `observed_until` of its run. One filled cell is enough."""
    limit, codes = rows["observed_until"], episode_codes(rows)
    if codes is None:
        codes = np.zeros(len(limit), np.int64)
    latest = np.empty(codes.max() + 1, limit.dtype)
    latest[codes] = limit
    np.fmax.at(latest, codes, limit)
    return latest[codes]


def close_at_blanks(rows: Arrays, blank: Bools, least: float, time: NDArray[Any]) -> Arrays | None:
    """The rows with readings, closed where blanks begin that last longer than `least`.

    None if there are no such blanks. `time` is the rows' time as numbers.
    """
    codes = episode_codes(rows)
    following = next_rows(codes, len(blank))
    before = np.flatnonzero(~blank & (following >= 0) & blank[following])
    if "terminal" in rows:
        before = before[rows["terminal"][before] == 0]
    first_blank = following[before]
    kept = ~blank
    kept[first_blank] = True
    resumes = np.full(len(blank), -1)
    numbers = np.flatnonzero(kept)
    after = next_rows(None if codes is None else codes[numbers], len(numbers))
    resumes[numbers] = np.where(after >= 0, numbers[after], -1)
    lasts = np.where(resumes[first_blank] >= 0, time[resumes[first_blank]], np.inf)
    long = lasts - time[first_blank] > least
    if not long.any():
        return None
    kept[first_blank[~long]] = False
    before, first_blank = before[long], first_blank[long]
    closed = rows | {"closing": np.zeros(len(blank), np.bool_)}
    closed["closing"][first_blank] = True
    for key in readings(rows):
        closed[key] = values = rows[key].copy()
        lacks = is_blank(values[first_blank])
        values[first_blank[lacks]] = values[before[lacks]]
    return select(closed, kept)


def _with_closing_rows(rows: Arrays, which: Bools, closings: Arrays) -> Arrays:
    """Each row in `which` followed by its row of `closings`."""
    source = np.repeat(np.arange(len(which)), 1 + which)
    added = np.append(False, source[1:] == source[:-1])
    closed = select({"closing": np.zeros(len(which), np.bool_)} | rows, source)
    for key in {"time", *_AT_THE_END}.intersection(rows):
        closed[key][added] = closings[key][which]
    closed["closing"] |= added
    return closed


def _runs(rows: Arrays) -> tuple[Ints | None, int]:
    return episode_codes(rows), len(rows["time"])
