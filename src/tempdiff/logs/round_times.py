"""Spans of time that are easy to read, and short names for them."""

import math
from collections.abc import Iterable

from .times import Duration, Timebase, unit_seconds

_ON_A_CLOCK = {
    "s": (1, 2, 5, 10, 30),
    "min": (1, 2, 5, 10, 30),
    "h": (1, 2, 3, 6, 12),
    "d": (1, 2, 7, 14, 30, 90, 180, 365, 730),
}


def round_times(most: float, timebase: Timebase, count: int) -> list[float]:
    """The last few round spans up to `most`, which is positive."""
    power = math.floor(math.log10(most))
    spans = [digit * 10.0**k for k in range(power - count, power + 2) for digit in (1, 2, 5)]
    if timebase.unit == "s":
        clock = [n * unit_seconds(unit) for unit, steps in _ON_A_CLOCK.items() for n in steps]
        years = [n * 365 * unit_seconds("d") for n in (5, 10, 20, 50)]
        spans = [span for span in spans if span < 1] + clock + years
    return [span for span in spans if span <= most * (1 + 1e-9)][-count:]


def natural_unit(span: float, timebase: Timebase) -> tuple[str | None, float]:
    """A unit for such a span, and its length. For seconds, the largest of which there are a few."""
    if timebase.unit == "s":
        for unit in ("d", "h", "min"):
            if span >= 2 * unit_seconds(unit):
                return unit, unit_seconds(unit)
    return timebase.unit, 1.0


def durations(spans: Iterable[float], timebase: Timebase) -> list[Duration]:
    """As `Timebase.span` takes them, which for calendar times is with a unit."""
    return [f"{float(span)!r} {timebase.unit}" if timebase.calendar else span for span in spans]


def short_name(span: float, timebase: Timebase) -> str:
    """As a user would type it: 6h, or 30."""
    unit, length = natural_unit(span, timebase)
    return f"{span / length:.6g}{unit or ''}"
