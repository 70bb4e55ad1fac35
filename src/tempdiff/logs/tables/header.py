"""Finding the table in the first lines of a file or a pipe.

The header is the line that holds the names that the user asked for, whatever stands above it,
so no row is skipped on a guess.
"""

import csv
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import LogError
from .dialect import COMMENT_MARK, NUMBER_OR_DATE, Dialect, split
from .engine import Connection
from .layout import WHOLE_LINE, Layout, lines_sql
from .names import MAX_COLUMNS, folded

HEAD_LINES = 1000
_POSITIONAL_NAME = re.compile(r"c\d+", re.IGNORECASE)
_MARKER = re.compile(r"fields|columns|.*:", re.IGNORECASE)  # as in "#! FIELDS time x y"


def file_layout(
    connection: Connection, path: Path, wanted: Sequence[str], decimal: str | None
) -> Layout:
    fetched = connection.sql(f"FROM {lines_sql(path, 0)} LIMIT {HEAD_LINES}").fetchall()
    lines = [line or "" for (line,) in fetched]
    if not any(line.strip() for line in lines):
        raise LogError(f"{path} is empty: give a file with a header and some rows")
    layout = find_layout(lines, wanted, decimal, str(path))
    if (separator := layout.dialect.separator) is None:
        return layout
    return replace(layout, skip=_records_in(lines[: layout.skip], separator, path))


def _records_in(lines: list[str], separator: str, path: Path) -> int:
    """DuckDB skips records, and a quoted cell can spread one over several lines."""
    *records, last = csv.reader([*(line[:100_000] for line in lines), ""], delimiter=separator)
    if last:
        raise LogError(f"{path} opens a quote above its rows and never closes it: remove the quote")
    return len(records)


def find_layout(
    lines: list[str], wanted: Sequence[str], decimal: str | None, source: str
) -> Layout:
    """The layout in which the header holds as many of the `wanted` names as possible."""
    targets = {folded(name) for name in wanted}

    def merit(layout: Layout) -> tuple[int, bool]:
        names = layout.dialect.names
        return len(targets.intersection(map(folded, names))), len(names) > 1

    likeliest, *others = _separators(lines)
    layout = _layout(lines, likeliest, targets, decimal)
    for separator in others:
        if merit(layout) < (len(targets), True):
            layout = max(layout, _layout(lines, separator, targets, decimal), key=merit)
    if len(layout.dialect.names) == 1:
        layout = _layout(lines, WHOLE_LINE, targets, decimal)
    if len(layout.dialect.names) > MAX_COLUMNS:
        raise LogError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns")
    return layout


def _separators(lines: list[str]) -> list[str | None]:
    """The likeliest first: the one that splits most numbers from lines clear of any title."""
    plain = [line for line in lines if line.strip() and not COMMENT_MARK.match(line)]
    sample = plain[len(plain) // 2 :][:20]

    def numbers(mark: str) -> int:
        return sum(bool(NUMBER_OR_DATE.fullmatch(c)) for line in sample for c in split(line, mark))

    # Commas come last and lose a tie, since they may be decimal marks.
    marks = [mark for mark in ";\t|," if any(mark in line for line in lines)] or [","]
    return [*sorted(marks, key=numbers, reverse=True), None]


def _layout(
    lines: list[str], separator: str | None, targets: set[str], decimal: str | None
) -> Layout:
    def layout(names: list[str], skip: int, body: list[list[str]]) -> Layout:
        quoted = any('"' in line for line in lines[skip:])
        return Layout(Dialect.of(separator, names, body, decimal), skip, body, quoted)

    rows = [split(COMMENT_MARK.sub("", line), separator) for line in lines]
    commented = [bool(COMMENT_MARK.match(line)) for line in lines]
    filled = [k for k, row in enumerate(rows) if any(row)]
    plain = [k for k in filled if not commented[k]] or filled or [0]
    width = Counter(len(rows[k]) for k in reversed(plain[len(plain) // 2 :])).most_common(1)[0][0]

    def header_merit(k: int) -> tuple[int, bool, int, int]:
        """A restarted program repeats its header: take the last one above the first rows."""
        found = len(targets.intersection(map(folded, rows[k])))
        return found, not commented[k], -bisect_left(plain, k), k

    wide = [k for k in filled if len(rows[k]) >= min(width - 1, len(targets))]
    header = max(wide or plain, key=header_merit)
    if header_merit(header)[0] == 0:
        header = next(k for k in plain if len(rows[k]) >= width - 1)
        numeric = any(map(NUMBER_OR_DATE.fullmatch, rows[header]))
        if numeric or all(map(_POSITIONAL_NAME.fullmatch, targets)):
            first = next((k for k in plain if is_data(rows[k], width)), header)
            names = [f"c{k + 1}" for k in range(width)]
            return layout(names, first, [rows[k] for k in plain if k >= first])
    body = [split(lines[k], separator) for k in plain if k > header]
    names = rows[header]
    if commented[header] and separator is None:
        if len(names) > width and _MARKER.fullmatch(names[-width - 1]):
            names = names[-width:]
    elif len(names) == width - 1 > 1 and _has_row_names(
        body, [lines[k] for k in plain if k > header]
    ):
        names = ["", *names]
    return layout([name or f"c{k + 1}" for k, name in enumerate(names)], header + 1, body)


def is_data(row: list[str], width: int) -> bool:
    return len(row) == width and any(map(NUMBER_OR_DATE.fullmatch, row))


def _has_row_names(body: list[list[str]], lines: list[str]) -> bool:
    """R heads no column over its row names, which count from 1, or are quoted and not dates."""
    names = [row[0] for row in body]
    distinct = len(set(names)) == len(names)
    labels = all(name.isdigit() or not NUMBER_OR_DATE.fullmatch(name) for name in names)
    quoted = all(line.startswith('"') for line in lines)
    counted = names == [str(k + 1) for k in range(len(names))]
    return (counted or (quoted and distinct and labels)) and any(row[-1] for row in body)
