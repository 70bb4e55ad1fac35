"""Times from stamps. Each is read alone, so the grouping of lines cannot change it."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..logs.tables import dates
from ..logs.tables.dialect import Numerals
from ..logs.times import Timebase, read_times, unit_seconds

_NANOSECONDS = re.compile(r"[.,][0-9]{7}")
_EPOCHS = {True: datetime(1970, 1, 1), False: datetime(1970, 1, 1, tzinfo=UTC)}


@dataclass(frozen=True)
class Clock:
    """Reads stamps of the kind that a stream's first ones were, and counts from the first."""

    timebase: Timebase
    ticks_per_unit: float = 1.0
    format: str | None = None  # for `strptime`, if calendar stamps are not ISO 8601

    @classmethod
    def of(cls, stamps: Sequence[str], unit: str | None, time_format: str | None) -> "Clock":
        if not time_format and dates.are_long_integers(stamps):
            return cls(Timebase(False, unit, int(stamps[0])))
        if not time_format and dates.are_numbers(stamps):
            return cls(Timebase(False, unit))
        ticks_per_unit = 1e9 * unit_seconds(unit or "s")
        clock = cls(
            Timebase(True, unit), ticks_per_unit, time_format or dates.compact_format(stamps)
        )
        for stamp in stamps:
            with suppress(ValueError):
                return replace(clock, timebase=Timebase(True, unit, clock.nanoseconds(stamp)))
        return clock

    def times(self, stamps: NDArray[Any], numerals: Numerals) -> Floats:
        if self.timebase.is_bare and numerals.are_usual:
            with suppress(ValueError):  # the slower way reads more
                return stamps.astype(np.float64)
        return np.array([self.time(stamp, numerals) for stamp in stamps])

    def time(self, stamp: str, numerals: Numerals) -> float:
        """NaN if the stamp is not of this kind."""
        origin = self.timebase.origin
        try:
            if self.timebase.calendar:
                return (self.nanoseconds(stamp) - origin) / self.ticks_per_unit
            if origin:
                return float(int(stamp) - origin)
            return math.nan if stamp.isalpha() else numerals.number(stamp)
        except (ValueError, OverflowError):
            return math.nan

    def nanoseconds(self, stamp: str) -> int:
        if self.format:
            moment = _parsed(stamp, self.format)
        elif _NANOSECONDS.search(stamp):
            return read_times([stamp], None)[1].origin
        else:
            moment = datetime.fromisoformat(stamp)
        elapsed = moment - _EPOCHS[moment.tzinfo is None]
        return (elapsed.days * 86400 + elapsed.seconds) * 10**9 + elapsed.microseconds * 1000


def _parsed(stamp: str, time_format: str) -> datetime:
    """As in a file, 10224 has lost its first zero, and a stamp with no year is of 1970."""
    parts, formats = stamp.split(" "), time_format.split(" ")
    if len(parts) == len(formats):
        stamp = " ".join(map(str.zfill, parts, map(_digits, formats)))
    if not re.search("%[YyGcx]", time_format):
        stamp, time_format = f"1970 {stamp}", f"%Y {time_format}"
    try:
        return datetime.strptime(stamp, time_format)
    except re.error as error:  # a field is repeated
        raise ValueError(time_format) from error


@cache
def _digits(time_format: str) -> int:
    only_digits = re.fullmatch("(%[YymdjHMS])+", time_format)
    return len(_EPOCHS[True].strftime(time_format)) if only_digits else 0


def could_be_time(stamp: str, time_format: str | None) -> bool:
    """Whether any clock would read the stamp, with either decimal mark."""
    clocks = [Clock.of([stamp], None, time_format)] + [Clock(Timebase())] * (not time_format)
    return any(math.isfinite(c.time(stamp, Numerals(mark))) for c in clocks for mark in ".,")
