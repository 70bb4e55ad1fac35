"""Time stamps and durations, as plain numbers in one unit."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..errors import LogError

Duration = float | str | timedelta | np.timedelta64

_UNITS = {
    1e-9: ("ns", "nanosecond"),
    1e-6: ("us", "µs", "microsecond"),
    1e-3: ("ms", "millisecond"),
    1.0: ("s", "sec", "second"),
    60.0: ("min", "m", "minute"),
    3600.0: ("h", "hr", "hour"),
    86400.0: ("d", "day"),
    604800.0: ("w", "week"),
    31557600.0: ("y", "yr", "year"),
}
_SECONDS = {name: seconds for seconds, names in _UNITS.items() for name in names}
_AMOUNT_AND_UNIT = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([^\W\d]+)\s*")
_PAST_MICROSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")  # the digits that `datetime` drops


def unit_seconds(unit: str) -> float:
    if unit == "M":
        raise LogError("'M' could be minutes or months: write min, or a month as 30d")
    for spelling in (str(unit).lower(), str(unit).lower().removesuffix("s")):
        if spelling in _SECONDS:
            return _SECONDS[spelling]
    known = ", ".join(names[0] for names in _UNITS.values())
    raise LogError(f"{unit!r} is not a unit of time: use one of {known}")


@dataclass(frozen=True)
class Timebase:
    """What a log's times mean.

    `origin` has been subtracted from every stamp, in integers, so that no precision is lost.
    For calendar stamps it counts nanoseconds since 1970.
    """

    calendar: bool = False
    declared_unit: str | None = None
    origin: int = 0

    @property
    def unit(self) -> str | None:
        """The unit of time, or None for bare numbers."""
        return self.declared_unit or ("s" if self.calendar else None)

    @property
    def start(self) -> float:
        """The origin, in this unit."""
        return self.origin / 1e9 / unit_seconds(self.unit or "s") if self.calendar else self.origin

    def start_in(self, other: "Timebase") -> float:
        return self.start * other.units_per(self)

    @property
    def is_time_of_day(self) -> bool:
        """Whether the stamps are clock times, which count from the first day of 1970."""
        return self.calendar and 0 <= self.origin < 86400 * 10**9

    @cached_property
    def is_bare(self) -> bool:
        """Whether a stamp is its own time."""
        return not self.calendar and self.origin == 0

    def span(self, duration: Duration, name: str) -> float:
        """A number, or a duration such as '90s', in this unit. `name` is for messages."""
        amount, has_unit = _parse_duration(duration, name)
        if not amount >= 0:
            raise LogError(f"{name} must be positive, not {duration!r}")
        if has_unit:
            if self.unit is None:
                raise LogError(
                    f"{name} is {duration!r}, but the log's times are bare numbers: give a number "
                    "too, or say what the times count with time_unit (--time-unit)"
                )
            return amount / unit_seconds(self.unit)
        if self.calendar and self.declared_unit is None and 0 < amount < math.inf:
            raise LogError(
                f"the log has calendar times, so {name} needs a unit: give a duration such as "
                f"'{amount:g}s' or '{amount:g}d', or set time_unit (--time-unit)"
            )
        return amount

    def convert(self, time: Floats, source: "Timebase") -> Floats:
        """Times from another log, in this one's unit and from this one's origin."""
        if source.calendar != self.calendar:
            raise LogError("one log has calendar times and the other numbers: use one kind")
        scale = self.units_per(source)
        if self.calendar:
            shift = (source.origin - self.origin) / 1e9 / unit_seconds(self.unit or "s")
        else:
            shift = (source.origin if scale == 1 else source.origin * scale) - self.origin
        return time if scale == 1 and shift == 0 else time * scale + shift

    def units_per(self, source: "Timebase") -> float:
        """How many of this timebase's units make one of `source`'s."""
        if self.unit is None or source.unit is None:
            return 1.0
        return unit_seconds(source.unit) / unit_seconds(self.unit)


def rate_of_discount(
    timebase: Timebase, horizon: Duration | None, discount_rate: float | None
) -> float:
    """γ, from exactly one of `horizon` and `discount_rate`."""
    if horizon is not None and discount_rate is None:
        span = timebase.span(horizon, "horizon")
        if span == 0:
            raise LogError("horizon must be positive, not 0")
        return 1 / span
    if horizon is not None or discount_rate is None:
        raise LogError("give either horizon or discount_rate, which is 1 / horizon")
    if isinstance(discount_rate, str) or not 0 <= discount_rate < math.inf:
        raise LogError(f"discount_rate must be a finite number from 0 up, not {discount_rate!r}")
    if discount_rate > 0 and timebase.calendar and timebase.declared_unit is None:
        raise LogError(
            "the log has calendar times, so discount_rate needs a unit: set time_unit, or give "
            "a horizon such as '2h'"
        )
    return float(discount_rate)


def _parse_duration(duration: Duration, name: str) -> tuple[float, bool]:
    """The amount, in seconds if it came with a unit, and whether it did."""
    if isinstance(duration, timedelta):
        return duration.total_seconds(), True
    if isinstance(duration, np.timedelta64):
        return float(duration / np.timedelta64(1, "s")), True
    try:
        return float(duration), False
    except (TypeError, ValueError):
        match = _AMOUNT_AND_UNIT.fullmatch(str(duration))
    if match is None:
        raise LogError(f"{name} is {duration!r}: give a number, or a duration such as 90s or 2h")
    return float(match[1]) * unit_seconds(match[2]), True


def read_times(stamps: Any, unit: str | None, copy: bool = True) -> tuple[Floats, Timebase]:
    """Numbers or calendar stamps as floats, with NaN where a stamp is missing."""
    seconds = unit_seconds(unit or "s")
    array = stamp_array(stamps)
    if array.size == 0 or array.dtype.kind == "f":
        return array.astype(np.float64, copy=copy), Timebase(False, unit)
    first = array.flat[0]
    if array.dtype.kind in "iu":
        elapsed = array.astype(np.int64) - first.astype(np.int64)
        return elapsed.astype(np.float64), Timebase(False, unit, int(first))
    tick, count = np.datetime_data(array.dtype)
    if tick in ("Y", "M", "generic"):
        return read_times(array.astype(f"{array.dtype.kind}8[s]"), unit)
    tick_nanoseconds = int(np.timedelta64(count, tick) / np.timedelta64(1, "ns"))  # type: ignore[call-overload]
    origin = int(first.astype(np.int64)) * tick_nanoseconds
    time = (array - first) / np.timedelta64(1, "s")
    if seconds != 1:
        time /= seconds
    return time, Timebase(True, unit, origin)


def stamp_array(stamps: Any) -> NDArray[Any]:
    """Numbers, durations or UTC stamps, with NaN or NaT where one is masked."""
    if np.ma.is_masked(stamps):
        array = stamp_array(stamps.data)
        blank = np.array("NaT", array.dtype) if array.dtype.kind in "mM" else np.nan
        return np.where(stamps.mask, blank, array)
    dtype: Any = getattr(stamps, "dtype", None)
    if str(dtype).startswith("period"):  # each stands for its start
        stamps = getattr(stamps, "array", stamps).to_timestamp()
    plain = getattr(dtype, "numpy_dtype", None)  # if Arrow backs it
    if plain is not None and plain.kind in "mM":
        return np.asarray(stamps.to_numpy(plain, na_value=plain.type("NaT")))
    # A pandas column with a time zone gives plain UTC stamps as its base type.
    array = np.asarray(stamps, dtype=dtype.base if hasattr(dtype, "tz") else None)
    if array.dtype.kind in "fiumM":
        return array
    parsed = [_stamp(stamp, row) for row, stamp in enumerate(array.ravel().tolist(), 1)]
    try:
        array = np.array(parsed).reshape(array.shape)
    except TypeError:
        array = np.array(None)
    if array.dtype.kind not in "fiumM":
        raise LogError("time mixes numbers and calendar stamps: use one kind")
    return array


def _stamp(stamp: Any, row: int) -> Any:
    try:
        if isinstance(stamp, int | float | np.number | np.datetime64):
            return stamp
        if isinstance(stamp, timedelta):
            return np.timedelta64(stamp)
        moment: Any = datetime.fromisoformat(stamp) if isinstance(stamp, str) else stamp
        if getattr(moment, "tzinfo", None) is not None:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
        if isinstance(stamp, str) and (digits := _PAST_MICROSECONDS.search(stamp)):
            return np.datetime64(moment) + np.timedelta64(int(digits[1].ljust(3, "0")), "ns")
        return np.datetime64(moment.to_datetime64() if hasattr(moment, "nanosecond") else moment)
    except (TypeError, ValueError):
        raise LogError(f"row {row}: time is {stamp!r}; give a number or an ISO 8601 time") from None
