"""How calendar times are spelled in text, and the SQL that reads them as nanoseconds."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Literal

from ...errors import LogError
from .engine import Connection, explained, literal

Lead = Literal["day", "month", "year"]  # what comes first in a date

_ISO = re.compile(r"\d{4}([-/])\d\d?\1\d\d?([T ]\d\d?:[\d:.]+(Z|[-+][\d:]+| [A-Za-z].*)?)?")
_ZONE = re.compile(r":\d\d(\.\d+)?\s*[-+A-Za-z]")
_HALF_DAY = re.compile(r"[\d\s][ap]m$", re.IGNORECASE)
_NUMBER = re.compile(r"[-+−]?(\d*[.,]?\d*|[1-9]\d{0,2}([., ]\d{3})+([.,]\d*)?)([eE][-+]?\d+)?")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])((0[1-9]|[12]\d|3[01])([0-2]\d([0-5]\d){0,2})?)?")
_CLOCK = re.compile(r"(\d+ days?,? )?\d+:\d\d(:\d\d)?(\.\d+)?")
_STOPWATCH = r"\d+:[0-5]\d(\.\d+)?"
_THREE_PAIRS = re.compile(r"\d\d([-/.])\d\d\1\d\d")
_ABBREVIATION = r"\d\s*([A-Z]{2,})\s*$"
_NOT_AMBIGUOUS = ("", "UTC", "GMT", "AM", "PM")
_HALF_DAY_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d)? [ap]m", re.IGNORECASE)
_C_TIME = re.compile(r"[A-Za-z]{3} [A-Za-z]{3} +\d\d? [\d:]{8} \d{4}")

_NAMED_DATES = [
    *("%d %b %Y", "%d-%b-%Y", "%d/%b/%Y", "%d%b%Y", "%d %B %Y", "%b %d %Y", "%b %d, %Y"),
    *("%B %d %Y", "%B %d, %Y", "%a, %d %b %Y", "%b %Y", "%B %Y"),
]
_YEAR_FIRST = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y-%m"]
_CLOCKS = [
    *("%H:%M:%S", "%H:%M", "%H:%M:%S.%n", "%H:%M:%S,%n", "%H.%M.%S", "%H.%M", "%H%M%S"),
    *("%H-%M-%S", "%I:%M:%S %p", "%I:%M %p", "%I:%M:%S.%n %p", "%I:%M%p", "%I:%M:%S%p"),
]
_TIMES = [
    "",
    *map("".join, product((" ", "T", ", ", ":", "_"), _CLOCKS, ("", "%z", " %z", "Z", " GMT"))),
]


def compact_format(cells: Sequence[str]) -> str | None:
    """20240131 is a number too, but the next day is not 20240132."""
    if len(set(map(len, cells))) == 1 and all(map(_COMPACT.fullmatch, cells)):
        return "%Y%m%d%H%M%S"[: len(cells[0]) - 2]
    return None


def are_long_integers(cells: Sequence[str]) -> bool:
    """Such as nanoseconds since 1970, which floats would round."""
    return bool(cells) and all(re.fullmatch(r"\d{16,19}", cell) for cell in cells)


def are_numbers(cells: Sequence[str]) -> bool:
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return 2 * numbers >= len(cells) and not compact_format(cells)


def zone_abbreviation(stamp: str) -> str | None:
    """Such as BST, which is British in one file and Bangladeshi in another."""
    match = re.search(_ABBREVIATION, stamp.upper())
    return match[1] if match and match[1] not in _NOT_AMBIGUOUS else None


def readings(
    connection: Connection, cell: str, head: list[str], lead: Lead | None
) -> dict[str, Lead]:
    """SQL for each spelling that suits the first cells, and what comes first in it.

    The SQL is NULL where a cell does not suit it.
    """
    if plain := _plain_reading(cell, head):
        return {plain: "year"}
    sample = head[:: len(head) // 16 + 1]
    scores = {
        date: (len(parsed), list(dict.fromkeys(parsed)))
        for date, parsed in _formats_that_parse(connection, sample, lead).items()
    }
    best = max((count for count, _ in scores.values()), default=0)
    return {
        _parsed(cell, *_with_variants(date, found)): _lead(date)
        for date, (count, found) in scores.items()
        if count == best
    }


def given_reading(connection: Connection, cells: Sequence[str], time_format: str) -> str:
    """SQL that reads the `cells`, joined by spaces, by the user's strptime format."""
    subject = f"time_format (--time-format) {time_format!r}"
    advice = "; give a strptime format such as '%d/%m/%Y %H:%M'"
    codes = set(re.findall(r"%-?(.)", str(time_format))) - {"%"}
    if not codes:
        raise LogError(f"{subject} has no % code{advice}")
    if "Z" in codes:
        raise LogError(
            f"{subject}: %Z can mean several zones; write its letters, and give timezone"
        )
    if len(parts := time_format.split(" ")) != len(cells):
        cells, parts = [" || ' ' || ".join(cells)], [time_format]
    text = " || ' ' || ".join(map(_zero_padded, cells, parts))
    if codes.isdisjoint("YyGcx"):  # as for other clock times
        text, time_format = f"'1970 ' || {text}", f"%Y {time_format}"
    with explained(subject, advice):
        connection.sql(f"SELECT try_strptime('', {literal(time_format)})").fetchall()
    return _parsed(text, time_format)


def _zero_padded(cell: str, time_format: str) -> str:
    """010224 loses its first zero wherever it is kept as a number, and 10224 is another day."""
    if not re.fullmatch("(%[YymdjHMS])+", time_format):
        return cell
    width = sum({"Y": 4, "j": 3}.get(code, 2) for code in time_format[1::2])
    return f"if(strlen({cell}) BETWEEN 1 AND {width}, lpad({cell}, {width}, '0'), {cell})"


def _plain_reading(cell: str, head: list[str]) -> str | None:
    """SQL for a spelling that can be read in only one way."""
    if compact := compact_format(head):
        return _parsed(cell, compact)
    if _mostly(_ISO, head) and not any(map(_HALF_DAY.search, head)):
        return _iso(cell, head)
    if _mostly(_CLOCK, head):
        return _clock(cell, head)
    if _mostly(_HALF_DAY_CLOCK, head):
        return _parsed(cell, "%I:%M:%S %p", "%I:%M %p")
    if _mostly(_C_TIME, head):
        return _parsed(cell, "%a %b %d %H:%M:%S %Y")
    return None


def _parsed(cell: str, *formats: str) -> str:
    return f"epoch_ns(try_strptime(trim({cell}), [{', '.join(map(literal, formats))}]))"


def _lead(date: str) -> Lead:
    return "year" if date[1] in "yY" else "month" if date[1] in "mbB" else "day"


def _clock(cell: str, head: list[str]) -> str:
    """00:58 is hours and minutes, unless a fraction such as 00:58.5 shows it to be a stopwatch."""
    text = f"replace(trim({cell}), ', ', ' ')"
    clock = f"epoch_ns(try_cast({text} AS INTERVAL))"
    if not any("." in stamp and re.fullmatch(_STOPWATCH, stamp) for stamp in head):
        return clock
    minutes, seconds = (f"split_part({text}, ':', {k})::DOUBLE" for k in (1, 2))
    watch = f"((60 * {minutes} + {seconds}) * 1e9)::BIGINT"
    return f"if(regexp_full_match({text}, '{_STOPWATCH}'), {watch}, {clock})"


def _has_zone(head: list[str]) -> bool:
    return any(_ZONE.search(cell) and not _HALF_DAY.search(cell) for cell in head)


def has_zone_sql(cell: str) -> str:
    zone, half_day = literal(_ZONE.pattern), literal(_HALF_DAY.pattern)
    found = f"regexp_matches({cell}, {zone}) AND NOT regexp_matches(trim({cell}), {half_day}, 'i')"
    return f"coalesce({found}, false)"


def _mostly(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)


def _iso(cell: str, head: list[str]) -> str:
    # A cast to TIMESTAMP drops an offset, and the slower one to TIMESTAMPTZ drops nanoseconds.
    local = f"epoch_ns(try_cast({cell} AS TIMESTAMP_NS))"
    zoned = f"epoch_ns(try_cast({cell} AS TIMESTAMPTZ)) + {local} % 1000"
    abbreviation = f"regexp_extract(upper({cell}), '{_ABBREVIATION}', 1)"
    lettered = f"regexp_matches({cell}, '[A-Za-z]{{2}}')"  # a quicker test, which most cells fail
    zoned = f"if({lettered} AND {abbreviation} NOT IN {_NOT_AMBIGUOUS}, NULL, {zoned})"
    if _has_zone(head):
        return zoned
    # The usual spelling is read quickly, by a format that an offset further down would not suit.
    longest = max(filter(_ISO.fullmatch, head), key=len)
    codes = iter(("%Y", "%m", "%d", "%H", "%M", "%S", "%n"))
    usual = re.sub(r"\d+", lambda _: next(codes, ""), longest)
    return f"coalesce(epoch_ns(try_strptime({cell}, {literal(usual)})), {zoned})"


def _formats_that_parse(
    connection: Connection, sample: list[str], lead: Lead | None
) -> dict[str, list[str]]:
    """For each spelling of the date, the format that reads each cell that it can read."""
    orders = [order for order in ("%d-%m-%Y", "%m-%d-%Y") if lead in (None, _lead(order))]
    dates = [order.replace("-", mark) for order in orders for mark in "/.-"] + _NAMED_DATES
    if not any(re.search(r"(?<![\d.,+])\d{4}|\.\d{4}\b", cell) for cell in sample):
        dates = [date.replace("%Y", "%y") for date in dates]
        short_years = ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d"]
        if lead == "year":
            dates = [*short_years, "%y-%b-%d"]
        elif lead is None and any(map(_THREE_PAIRS.match, sample)):
            dates += short_years
    elif any(re.match(r"\d{4}", cell) for cell in sample):
        dates = [*_YEAR_FIRST, "%Y-%b-%d"]
    cells = f"unnest([{', '.join(map(literal, sample))}]) AS sample(cell)"
    any_time = (
        f"count(try_strptime(cell, [{', '.join(literal(date + time) for time in _TIMES)}]))"
        for date in dates
    )
    counts = connection.sql(f"SELECT {', '.join(any_time)} FROM {cells}").fetchall()[0]
    found = {}
    for date in (date for date, count in zip(dates, counts, strict=True) if count):
        cases = " ".join(
            f"WHEN try_strptime(cell, {literal(date + time)}) NOTNULL THEN {literal(time)}"
            for time in _TIMES
        )
        times = connection.sql(f"SELECT CASE {cases} END FROM {cells}").fetchall()
        found[date] = [time for (time,) in times if time is not None]
    return found


def _with_variants(date: str, times: list[str]) -> list[str]:
    """Later cells may drop or add seconds and fractions, and at midnight the whole time."""
    variants = [*times, "", " %H:%M:%S", " %H:%M", " %H:%M:%S.%n"]
    return [date + time for time in dict.fromkeys(variants)]
