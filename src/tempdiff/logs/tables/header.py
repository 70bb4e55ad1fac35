"""Finding the table in the first lines of a file or a pipe.

The header is the line that holds the names that the user asked for, whatever stands above it,
so no row is skipped on a guess.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise, takewhile, zip_longest
from pathlib import Path

from ...errors import LogError
from ..categories import folded
from .dialect import (
    COMMENT_MARK,
    NUMBER_OR_DATE,
    Dialect,
    is_mostly_numbers,
    is_number_or_date,
    is_units,
    split,
)
from .layout import WHOLE_LINE, Layout
from .names import MAX_COLUMNS
from .sections import Sections, header_names
from .tidying import aligned, lines_of, mixes_line_ends, opened

HEAD_LINES = 1000
_POSITIONAL_NAME = re.compile(r"c\d+", re.IGNORECASE)


def file_layout(path: Path, wanted: Sequence[str], decimal: str | None) -> Layout:
    with opened(path) as file:
        lines = list(islice(lines_of(file, path), HEAD_LINES))
        mixed = mixes_line_ends(file)
    if not any(line.strip() for line in lines):
        raise LogError(f"{path} is empty: give a file with a header and some rows")
    layout = find_layout(lines, wanted, decimal, str(path))
    dialect, above, below = layout.dialect, lines[: layout.skip], lines[layout.skip :]
    _require_no_table_in(above, wanted, dialect.separator, path)
    if layout.sections().may_change("\n".join(below)):
        rows = aligned(iter(below), iter(()), layout.sections())
        head = [cells for row in rows if any(cells := split(row, dialect.separator))]
        dialect = Dialect.of(dialect.separator, dialect.names, head, decimal)
        layout = replace(layout, dialect=dialect, head=head)
    cell = rf'(?:"(?:[^"]|"")*+"|[^"{dialect.separator}]*+)'
    record = re.compile(rf"{cell}(?:[{dialect.separator}]{cell})*+")
    well_quoted = dialect.separator is None or all(map(record.fullmatch, above))
    return replace(layout, can_skip=well_quoted and not mixed)


def _require_no_table_in(
    titles: list[str], wanted: Sequence[str], separator: str | None, path: Path
) -> None:
    """Files that were joined may differ in their separators, and the first is then no title."""
    targets = set(map(folded, wanted))
    for mark in {*";\t|,", None} - {separator}:
        for number, (line, below) in enumerate(pairwise(titles), 1):
            names = split(line, mark)
            named = len(targets.intersection(map(folded, names))) > 1
            if named and is_data(split(below, mark), len(names)):
                raise LogError(
                    f"{path} has a table from line {number}, and another with a different "
                    "separator below it: save them as two files, and give both"
                )


def find_layout(
    lines: list[str], wanted: Sequence[str], decimal: str | None, source: str
) -> Layout:
    """The layout in which the header holds as many of the `wanted` names as possible."""
    targets = {folded(name) for name in wanted}

    def merit(layout: Layout) -> tuple[int, bool]:
        names = layout.dialect.names
        return len(targets.intersection(map(folded, names))), len(names) > 1

    likeliest, *others = _separators(lines)
    layout = _layout(lines, likeliest, wanted, decimal)
    for separator in others:
        if merit(layout) < (len(targets), True):
            layout = max(layout, _layout(lines, separator, wanted, decimal), key=merit)
    if len(layout.dialect.names) == 1:
        layout = _layout(lines, WHOLE_LINE, wanted, decimal)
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
    lines: list[str], separator: str | None, wanted: Sequence[str], decimal: str | None
) -> Layout:
    def layout(names: list[str], skip: int, below: list[int]) -> Layout:
        """`below` are the lines that may be rows, from `skip` on."""
        body = [rows[k] for k in below]
        counted = islice((row for row in body if any(map(is_number_or_date, row))), 20)
        numeric = [
            k
            for k, cells in enumerate(zip_longest(*counted, fillvalue=""))
            if is_mostly_numbers(cells)
        ]
        if targets.isdisjoint(folded(names[k]) for k in numeric if k < len(names)):
            numeric = []  # a row with no number could still be read
        units = next((k for k, row in enumerate(body) if not is_units(row, numeric)), 0)
        if units:
            skip, body = below[units - 1] + 1, body[units:]
        dialect = Dialect.of(separator, names, body, decimal)
        sections = partial(Sections, dialect, wanted, numeric, lines[:skip])
        return Layout(dialect, skip, body, any('"' in line for line in lines[skip:]), sections)

    targets = {folded(name) for name in wanted}
    rows = [split(COMMENT_MARK.sub("", line), separator) for line in lines]
    commented = [bool(COMMENT_MARK.match(line)) for line in lines]
    filled = [k for k, row in enumerate(rows) if any(row)]
    plain = [k for k in filled if not commented[k]] or filled or [0]
    width = Counter(len(rows[k]) for k in reversed(plain[len(plain) // 2 :])).most_common(1)[0][0]

    numbers = [k for k in plain if is_mostly_numbers(rows[k])]
    numbered = [k for k in plain if any(map(is_number_or_date, rows[k]))]
    if not numbered and len(plain) > 2:  # rows of text alone
        numbered = plain

    def header_merit(k: int) -> tuple[int, int, bool, int, int]:
        """A restarted program repeats its header: take the last one above the first rows."""
        found = len(targets.intersection(map(folded, rows[k])))
        rows_above = bisect_left(numbered if found > 1 else plain, k)  # one name may be a label
        return found, -bisect_left(numbers, k), not commented[k], -rows_above, k

    wide = [k for k in filled if len(rows[k]) >= min(width - 1, len(targets))]
    wide = [k for k in wide if not (commented[k] and lines[k].startswith("@"))]  # a plot's legend
    header = max(wide or plain, key=header_merit)
    if header_merit(header)[0] == 0:
        header = next(k for k in plain if len(rows[k]) >= width - 1)
        numeric = any(map(NUMBER_OR_DATE.fullmatch, rows[header]))
        if numeric or all(map(_POSITIONAL_NAME.fullmatch, targets)):
            first = next((k for k in plain if is_data(rows[k], width)), header)
            names = [f"c{k + 1}" for k in range(width)]
            return layout(names, first, [k for k in plain if k >= first])
    below = [k for k in plain if k > header]
    widths = (len(rows[k]) for k in below if any(map(NUMBER_OR_DATE.fullmatch, rows[k])))
    names = header_names(lines[header], separator, next(widths, width))
    if len(names) == width - 1 > 1 and not (commented[header] and separator is None):
        body = list(takewhile(lambda k: rows[k] != rows[header], below))
        if _has_row_names([rows[k] for k in body], [lines[k] for k in body]):
            names = [name or f"c{k + 1}" for k, name in enumerate(["", *rows[header]])]
    return layout(names, header + 1, below)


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
