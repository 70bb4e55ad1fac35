"""Finding the table in a text file.

DuckDB finds the separator and reads the cells. The header is the line that holds the names
that the user asked for, whatever stands above it, so no row is skipped on a guess.
"""

import csv
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import LogError
from .engine import Connection
from .layout import COMMENT_MARK, NUMBER_OR_DATE, WHOLE_LINE, WORD, Layout, lines_sql, source_sql
from .names import MAX_COLUMNS, folded

HEAD_LINES = 1000
_POSITIONAL_NAME = re.compile(r"c\d+", re.IGNORECASE)
_MARKER = re.compile(r"fields|columns|.*:", re.IGNORECASE)  # as in "#! FIELDS time x y"


def find_layout(connection: Connection, path: Path, wanted: Sequence[str]) -> Layout:
    """The layout in which the header holds as many of the `wanted` names as possible."""
    fetched = connection.sql(f"FROM {lines_sql(path, 0)} LIMIT {HEAD_LINES}").fetchall()
    lines = [line or "" for (line,) in fetched]
    if not any(line.strip() for line in lines):
        raise LogError(f"{path} is empty: give a file with a header and some rows")
    layout = layout_of(lines, _sniff_separator(connection, path, lines), wanted, str(path))
    if layout.separator is None:
        return layout
    return replace(layout, skip=_records_in(lines[: layout.skip], layout.separator, path))


def _records_in(lines: list[str], separator: str, path: Path) -> int:
    """DuckDB skips records, and a quoted cell can spread one over several lines."""
    *records, last = csv.reader([*(line[:100_000] for line in lines), ""], delimiter=separator)
    if last:
        raise LogError(f"{path} opens a quote above its rows and never closes it: remove the quote")
    return len(records)


def layout_of(lines: list[str], separator: str, wanted: Sequence[str], source: str) -> Layout:
    targets = {folded(name) for name in wanted}

    def merit(layout: Layout) -> tuple[int, bool]:
        found = targets & {folded(name) for name in layout.names}
        return len(found), len(layout.names) > 1

    layout = _layout(lines, separator, targets)
    if merit(layout) < (len(targets), True):
        layout = max(layout, _layout(lines, None, targets), key=merit)
    if len(layout.names) == 1:
        layout = _layout(lines, WHOLE_LINE, targets)
    if len(layout.names) > MAX_COLUMNS:
        raise LogError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns")
    return layout


def split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [word.strip('"') for word in re.findall(WORD, line)]
    if '"' not in line:
        return list(map(str.strip, line.split(separator)))
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def _layout(lines: list[str], separator: str | None, targets: set[str]) -> Layout:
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
            first = next((k for k in plain if _is_data(rows[k], width)), header)
            names = [f"c{k + 1}" for k in range(width)]
            body = [rows[k] for k in plain if k >= first]
            return Layout(separator, names, first, body, any('"' in line for line in lines[first:]))
    body = [split(lines[k], separator) for k in plain if k > header]
    names = rows[header]
    if commented[header] and separator is None:
        if len(names) > width and _MARKER.fullmatch(names[-width - 1]):
            names = names[-width:]
    elif len(names) == width - 1 > 1 and _has_row_names(
        body, [lines[k] for k in plain if k > header]
    ):
        names = ["", *names]
    names = [name or f"c{k + 1}" for k, name in enumerate(names)]
    return Layout(separator, names, header + 1, body, any('"' in line for line in lines[header:]))


def _is_data(row: list[str], width: int) -> bool:
    return len(row) == width and any(map(NUMBER_OR_DATE.fullmatch, row))


def _has_row_names(body: list[list[str]], lines: list[str]) -> bool:
    """R heads no column over its row names, which count from 1, or are quoted and not dates."""
    names = [row[0] for row in body]
    distinct = len(set(names)) == len(names)
    labels = all(name.isdigit() or not NUMBER_OR_DATE.fullmatch(name) for name in names)
    quoted = all(line.startswith('"') for line in lines)
    counted = names == [str(k + 1) for k in range(len(names))]
    return (counted or (quoted and distinct and labels)) and any(row[-1] for row in body)


def _sniff_separator(connection: Connection, path: Path, lines: list[str]) -> str:
    """Ask about the second half of the head, which is clear of any title."""
    filled = [k for k, line in enumerate(lines) if re.search(r"\w", line)] or [0]
    skip = filled[(len(filled) - 1) // 2]
    options = "all_varchar=true, ignore_errors=true, strict_mode=false, sample_size=1000"
    query = f"SELECT Delimiter FROM sniff_csv({source_sql(path)}, skip={skip}, {options})"
    sniffed: str = connection.sql(query).fetchall()[0][0]
    return prefer_to_comma(sniffed, [lines[k] for k in filled if k >= skip])


def prefer_to_comma(separator: str, lines: list[str]) -> str:
    """Where nearly every line has a semicolon or a tab, its commas are decimal commas."""
    for other in ";\t" if separator == "," else "":
        if sum(other in re.sub(r'"[^"]*"', "", line) for line in lines) > 0.9 * len(lines):
            return other
    return separator
