"""Lines become cells. A file's are split by DuckDB, which would halve the rate of a pipe."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..errors import LogError
from ..logs.request import Request
from ..logs.rows import Arrays, select
from ..logs.tables.dialect import COMMENT_MARK, Dialect, decimal_advice, is_units, split
from ..logs.tables.engine import MAX_LINE_BYTES
from ..logs.tables.header import HEAD_LINES, find_layout, is_data
from ..logs.tables.names import matches, position
from ..logs.tables.sections import Sections
from .clock import Clock, could_be_time

Lines = Iterable[tuple[int, bytes]]  # each with its number
Problems = dict[int, str]  # by line number

SOURCE = "the input"
NOT_UTF8 = "not UTF-8 text; pipe it through a converter, such as iconv -f {} -t UTF-8"


def decode(
    lines: Lines, dialect: Dialect, request: Request, clock: Clock | None, problems: Problems
) -> Arrays:
    """The `line`, `cells` and `stamp` of each row, and its `time` if there is a clock yet."""
    rows = _split(lines, dialect, problems)
    first, *others = (position(name, dialect.names, SOURCE) for name in request.time)
    name, stamps = dialect.names[first], rows["cells"][:, first]
    rows["stamp"] = stamps = sum((" " + rows["cells"][:, column] for column in others), stamps)
    if clock is None:
        timed = np.array([could_be_time(s, request.time_format) for s in stamps], dtype=np.bool_)
    else:
        rows["time"] = clock.times(stamps, dialect.numerals)
        timed = np.isfinite(rows["time"])
    for row in np.flatnonzero(~timed):
        fault = _stamp_fault(stamps[row], request.time_format, clock)
        problems[int(rows["line"][row])] = f"{name} is {stamps[row][:60]!r}, which {fault}"
    return select(rows, timed)


def _stamp_fault(stamp: str, time_format: str | None, clock: Clock | None) -> str:
    if time_format:
        return f"does not suit --time-format {time_format!r}"
    advice = (clock and decimal_advice(stamp)) or (
        "give any other spelling with --time-format, such as '%d/%m/%Y %H:%M'"
    )
    return f"is not a number or an ISO 8601 time like the first rows'; {advice}"


def _split(lines: Lines, dialect: Dialect, problems: Problems) -> Arrays:
    numbers, rows, width = [], [], len(dialect.names)
    for line, raw in lines:
        if len(raw) > MAX_LINE_BYTES:
            problems[line] = f"it is longer than the limit of {MAX_LINE_BYTES:,} bytes"
            continue
        try:
            cells = split(raw.decode().removeprefix("\ufeff"), dialect.separator)
        except UnicodeError:
            problems[line] = f"it is {NOT_UTF8.format('CP1252')}"
            continue
        # The first test is cheap, and passes every row that starts with a digit or a letter.
        if not cells or (cells[0][:1] in "#%/@&`" and dialect.is_remark(cells, width)):
            continue
        if len(cells) == width or (len(cells) > width and not any(cells[width:])):
            numbers.append(line)
            rows.append(cells[:width])
        else:
            problems[line] = f"it does not have the {width} cells that the header has"
    table = np.array(rows, dtype=object).reshape(-1, width)
    return {"line": np.array(numbers, dtype=np.int64), "cells": table}


class HeaderSearch:
    """Finds the first row, by trying each line against the best header above it.

    `known` is the dialect of an earlier input, whose header a resumed stream need not repeat.
    """

    def __init__(self, request: Request, known: Dialect | None) -> None:
        self.request, self.known = request, known
        self.wanted = [*request.time, *request.state]
        self.header: list[str] = []  # one line, or none
        self.closest: Dialect | None = None
        self._titles: list[str] = []

    def inspect(self, line: int, raw: bytes, problems: Problems) -> Dialect | None:
        """The dialect, if this line is the first row."""
        if line == 1 and raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise LogError(f"{SOURCE} is {NOT_UTF8.format('UTF-16')}")
        lines = [*self.header, raw.decode("utf-8-sig", errors="replace").strip("\r")]
        if not lines[-1].strip():
            return None
        layout = find_layout(lines, self.wanted, self.request.decimal, SOURCE)
        self.header, self.closest = lines[: layout.skip][-1:], layout.dialect
        found = [bool(matches(name, layout.dialect.names)) for name in self.wanted]
        if all(found) and layout.skip == len(lines):
            return None  # this line is the header
        is_title = not (all(found) and self.header)
        if dialect := layout.dialect if all(found) else self.known:
            cells = split(lines[-1], dialect.separator)
            faults = {} if is_title or is_units(cells, range(len(cells))) else problems
            if len(decode([(line, raw)], dialect, self.request, None, faults)["line"]):
                return dialect
        if is_title and line < HEAD_LINES:
            self._titles.append(lines[-1])
        has_rows = not COMMENT_MARK.match(lines[-1]) and any(
            is_data(row, len(layout.dialect.names)) for row in layout.head
        )
        if line >= HEAD_LINES or (any(found) and has_rows):
            self.require_names()
        return None

    def require_names(self) -> None:
        if self.closest is None:
            raise LogError(f"{SOURCE} is empty: pipe in a header and some rows")
        with blaming_encoding(self.closest.names):
            for name in self.wanted:
                position(name, self.closest.names, SOURCE)

    def sections(self, dialect: Dialect) -> Sections:
        """For the lines from the first row on. A short one may have been cut, so it is a fault."""
        columns = range(len(dialect.names))  # a row with no number has no time
        return Sections(dialect, self.wanted, columns, self._titles, pads_short_rows=False)


def aligned(lines: list[bytes], sections: Sections) -> list[bytes]:
    """Each line in the order of the first header. Bytes that are not text stay as they are."""
    text = b"\n".join(lines).decode(errors="surrogateescape")
    if not lines or not sections.may_change(text):
        return lines
    rows = (
        line if len(raw) > MAX_LINE_BYTES else sections.aligned(line.removesuffix("\r"))
        for raw, line in zip(lines, text.split("\n"), strict=True)
    )
    return [row.encode(errors="surrogateescape") for row in rows]


@contextmanager
def blaming_encoding(names: Sequence[str]) -> Iterator[None]:
    """A header in another encoding does no harm until one of its spoiled names is needed."""
    try:
        yield
    except LogError as error:
        if not any("\ufffd" in name for name in names):
            raise
        raise LogError(f"{error}. Its header is {NOT_UTF8.format('CP1252')}") from None
