"""Lines become cells. A file's are split by DuckDB, which would halve the rate of a pipe."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import LogError
from ..logs.request import Request
from ..logs.rows import Arrays, select
from ..logs.tables.dialect import Dialect, decimal_advice, split
from ..logs.tables.engine import MAX_LINE_BYTES
from ..logs.tables.header import HEAD_LINES, find_layout, is_data
from ..logs.tables.names import matches, position
from .clock import Clock, could_be_time

Lines = Iterable[tuple[int, bytes]]  # each with its number
Problems = dict[int, str]  # by line number

SOURCE = "the input"


def decode(
    lines: Lines, dialect: Dialect, time: Sequence[str], clock: Clock | None, problems: Problems
) -> Arrays:
    """The `line`, `cells` and `stamp` of each row, and its `time` if there is a clock yet."""
    rows = _split(lines, dialect, problems)
    first, *others = (position(name, dialect.names, SOURCE) for name in time)
    name, stamps = dialect.names[first], rows["cells"][:, first]
    rows["stamp"] = stamps = sum((" " + rows["cells"][:, column] for column in others), stamps)
    if clock is None:
        timed = np.array(list(map(could_be_time, stamps)), dtype=np.bool_)
    else:
        rows["time"] = clock.times(stamps, dialect.numerals)
        timed = np.isfinite(rows["time"])
    for row in np.flatnonzero(~timed):
        if rows["cells"][row, first] == name:
            continue  # the header again
        advice = decimal_advice(stamps[row]) if clock else None
        problems[int(rows["line"][row])] = (
            f"{name} is {stamps[row][:60]!r}, which is not a number or an ISO 8601 time like the "
            f"first rows'{f'; {advice}' if advice else ''}"
        )
    return select(rows, timed)


def _split(lines: Lines, dialect: Dialect, problems: Problems) -> Arrays:
    numbers, rows, width = [], [], len(dialect.names)
    for line, raw in lines:
        if len(raw) > MAX_LINE_BYTES:
            problems[line] = f"it is longer than the limit of {MAX_LINE_BYTES:,} bytes"
            continue
        try:
            cells = split(raw.decode().removeprefix("\ufeff"), dialect.separator)
        except UnicodeError:
            problems[line] = "it is not UTF-8 text"
            continue
        # The first test is cheap, and passes every row that starts with a digit or a letter.
        if not cells or (cells[0] < "0" and dialect.is_remark(cells)):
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

    def inspect(self, line: int, raw: bytes, problems: Problems) -> Dialect | None:
        """The dialect, if this line is the first row."""
        lines = [*self.header, raw.decode("utf-8-sig", errors="replace").strip("\r")]
        if not lines[-1].strip():
            return None
        layout = find_layout(lines, self.wanted, self.request.decimal, SOURCE)
        self.header, self.closest = lines[: layout.skip][-1:], layout.dialect
        found = [bool(matches(name, layout.dialect.names)) for name in self.wanted]
        if all(found) and layout.skip == len(lines):
            return None  # this line is the header
        if dialect := layout.dialect if all(found) else self.known:
            faults = problems if all(found) and self.header else {}  # a title is no fault
            if len(decode([(line, raw)], dialect, self.request.time, None, faults)["line"]):
                return dialect
        has_rows = any(is_data(row, len(layout.dialect.names)) for row in layout.head)
        if line >= HEAD_LINES or (any(found) and has_rows):
            self.require_names()
        return None

    def require_names(self) -> None:
        if self.closest is None:
            raise LogError(f"{SOURCE} is empty: pipe in a header and some rows")
        for name in self.wanted:
            position(name, self.closest.names, SOURCE)
