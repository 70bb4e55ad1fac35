"""Numbers and times from cells, each read alone, so that its neighbours cannot change it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from ..logs.tables.cells import NOTHING
from ..logs.tables.dates import is_compact_date
from ..logs.times import Timebase, read_times, unit_seconds

_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(NOTHING, math.nan)
_LONG_INTEGER = re.compile(r"\d{16,19}")  # a float would round it
_NANOSECONDS = re.compile(r"[.,]\d{7}")
_EPOCHS = {True: datetime(1970, 1, 1), False: datetime(1970, 1, 1, tzinfo=UTC)}
_MICROSECOND = timedelta(microseconds=1)
_SWAPPED_MARKS = str.maketrans(".,", "!.")  # which makes a stray point unreadable


def number(cell: str, marks: str) -> float:
    """NaN for an empty cell, and a ValueError for junk. `marks` are the decimal marks allowed."""
    if (word := _WORDS.get(cell.lower())) is not None:
        return word
    if "," in marks:
        cell = cell.replace(",", ".") if "." in marks else cell.translate(_SWAPPED_MARKS)
    return float(cell.replace("−", "-"))


@dataclass(frozen=True)
class Clock:
    """Reads stamps of the kind that the stream's first one was, and counts from that one."""

    timebase: Timebase
    ticks_per_unit: float = 1.0

    @classmethod
    def starting_at(cls, stamp: str, marks: str, unit: str | None) -> "Clock | None":
        """None if the stamp is not a time."""
        if _LONG_INTEGER.fullmatch(stamp):
            return cls(Timebase(False, unit, int(stamp)))
        plain = cls(Timebase(False, unit))
        if not is_compact_date([stamp]) and math.isfinite(plain.time(stamp, marks)):
            return plain
        ticks_per_unit = 1e9 * unit_seconds(unit or "s")
        try:
            return cls(Timebase(True, unit, _nanoseconds(stamp)), ticks_per_unit)
        except ValueError:
            return None

    def time(self, stamp: str, marks: str) -> float:
        """NaN if the stamp is not of this kind."""
        origin = self.timebase.origin
        try:
            if self.timebase.calendar:
                return (_nanoseconds(stamp) - origin) / self.ticks_per_unit
            if origin:
                return float(int(stamp) - origin)
            return math.nan if stamp.isalpha() else number(stamp, marks)
        except (ValueError, OverflowError):
            return math.nan


def moments(stamps: Iterable[str]) -> NDArray[np.datetime64]:
    return np.array([_nanoseconds(stamp) // 1000 for stamp in stamps], dtype="datetime64[us]")


def _nanoseconds(stamp: str) -> int:
    if _NANOSECONDS.search(stamp):
        return read_times([stamp], None)[1].origin
    moment = datetime.fromisoformat(stamp)
    return (moment - _EPOCHS[moment.tzinfo is None]) // _MICROSECOND * 1000
