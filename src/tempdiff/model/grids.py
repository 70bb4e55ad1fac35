"""The times or the levels that are asked of some states, and how many are too many."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import LogError
from ..logs.times import Timebase

MOST_NUMBERS, MOST_TIMES = 2**28, 10_000


def checked_times(times: Any, states: Any, timebase: Timebase) -> Floats:
    """One time or several, as numbers in the timebase's unit."""
    listed = times if _is_several(times) else [times[()] if hasattr(times, "ndim") else times]
    _require_room(len(listed), states, "times")
    spans = np.array([timebase.span(each, "a time ahead") for each in listed])
    if not np.isfinite(spans).all():
        raise LogError("a time ahead must be finite")
    return spans


def checked_levels(levels: Any, states: Any) -> Floats:
    _require_room(count_rows(levels) or 1, states, "levels")
    try:
        checked = np.atleast_1d(np.asarray(levels, np.float64))
    except (TypeError, ValueError):
        checked = np.zeros(1)
    if checked.ndim != 1 or not len(checked) or not ((checked > 0) & (checked < 1)).all():
        raise LogError(
            f"levels must be a number or a list of numbers strictly between 0 and 1, such as "
            f"[0.1, 0.9], not {levels!r}"
        )
    return checked


def count_rows(states: Any) -> int:
    """About how many, before they are read."""
    if isinstance(states, Mapping):
        return max(map(count_rows, states.values()), default=1)
    return len(states) if _is_several(states) else 1


def _is_several(things: Any) -> bool:
    return (
        isinstance(things, Sized) and not isinstance(things, str) and getattr(things, "ndim", 1) > 0
    )


def _require_room(count: int, states: Any, what: str) -> None:
    rows = count_rows(states)
    if not count:
        raise LogError(f"give one or more {what}")
    if count > MOST_TIMES or count * rows > MOST_NUMBERS:
        raise LogError(
            f"{count:,} {what} for {rows:,} states is too many: the limits are {MOST_TIMES:,} "
            f"{what}, and {MOST_NUMBERS:,} answers in one call. Ask for fewer at a time"
        )
