"""Where the table is in a text file.

DuckDB finds the separator and reads the cells. The header is the line that holds the names
that the user asked for, whatever stands above it, so no row is skipped on a guess.
"""

import csv
import glob
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import LogError
from .engine import MAX_LINE_BYTES, Connection, literal
from .names import MAX_COLUMNS, folded

HEAD_LINES = 1000
_COMMENT_MARK = re.compile(r"^\s*(?:[#%][#%!]*|//)\s*")
_WORD = r'"[^"]*"|\S+'
_POSITIONAL_NAME = re.compile(r"c\d+", re.IGNORECASE)
_NUMBER_OR_DATE = re.compile(r"[-+]?[\d.][\d.,:/ eETZ+-]*")


@dataclass(frozen=True)
class Layout:
    separator: str | None  # None for runs of spaces
    names: list[str]
    skip: int
    head: list[list[str]]  # the first rows of cells
    quoted: bool

    def query(self, path: Path, parallel: bool) -> str:
        """SQL for the columns c0, c1 and so on as text, and whether each row is `ragged`."""
        width = len(self.names)
        if self.separator is None:
            words = (
                f"list_transform(regexp_extract_all(line, {literal(_WORD)}), "
                "lambda word: trim(word, '\"'))"
                if self.quoted
                else "list_filter(string_split(replace(line, chr(9), ' '), ' '), lambda w: w <> '')"
            )
            cells = ", ".join(f"words[{k + 1}] AS c{k}" for k in range(width))
            lines = f"SELECT {words} AS words FROM {_lines(path, self.skip)}"
            rows = f"SELECT {cells}, len(words) <> {width} AS ragged FROM ({lines})"
            rows += " WHERE len(words) > 0"
        else:
            columns = ", ".join(f"c{k}: 'VARCHAR'" for k in range(width + 1))
            options = (
                f"delim={literal(self.separator)}, quote='\"', escape='\"', null_padding=true, "
                f"parallel={parallel}, columns={{{columns}}}"
            )
            rows = (
                f"SELECT * EXCLUDE c{width}, coalesce(trim(c{width}) <> '', false) AS ragged "
                f"FROM {_read_csv(path, self.skip, options)}"
            )
        return f"SELECT * FROM ({rows}) WHERE {self._not_a_comment()}"

    def _not_a_comment(self) -> str:
        # A spreadsheet's #N/A is a cell, and so is a ticket number such as #12 in a full row.
        comment = "starts_with(c0, '#') AND NOT regexp_full_match(c0, '#[A-Z/0]{3,}[!?]?')"
        if not any(_NUMBER_OR_DATE.fullmatch(row[0]) for row in self.head if row):
            short = "ragged" if self.separator is None else f"c{len(self.names) - 1} IS NULL"
            comment += f" AND {short}"
        return f"NOT coalesce({comment}, false)"


def find_layout(connection: Connection, path: Path, wanted: Sequence[str]) -> Layout:
    """The layout in which the header holds as many of the `wanted` names as possible."""
    fetched = connection.sql(f"FROM {_lines(path, 0)} LIMIT {HEAD_LINES}").fetchall()
    lines = [line or "" for (line,) in fetched]
    if not any(line.strip() for line in lines):
        raise LogError(f"{path} is empty: give a file with a header and some rows")
    return layout_of(lines, _sniff_separator(connection, path, lines), wanted, str(path))


def layout_of(lines: list[str], separator: str, wanted: Sequence[str], source: str) -> Layout:
    targets = {folded(name) for name in wanted}
    candidates = [_layout(lines, choice, targets) for choice in (separator, None)]

    def merit(layout: Layout) -> tuple[int, bool]:
        found = targets & {folded(name) for name in layout.names}
        return len(found), len(layout.names) > 1

    layout = max(candidates, key=merit)
    if len(layout.names) > MAX_COLUMNS:
        raise LogError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns")
    return layout


def split(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [word.strip('"') for word in re.findall(_WORD, line)]
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def _layout(lines: list[str], separator: str | None, targets: set[str]) -> Layout:
    rows = [split(_COMMENT_MARK.sub("", line), separator) for line in lines]
    commented = [bool(_COMMENT_MARK.match(line)) for line in lines]
    filled = [k for k, row in enumerate(rows) if any(row)]
    plain = [k for k in filled if not commented[k]] or filled or [0]
    width = Counter(len(rows[k]) for k in reversed(plain[len(plain) // 2 :])).most_common(1)[0][0]

    def header_merit(k: int) -> tuple[int, bool, int]:
        found = len(targets.intersection(map(folded, rows[k])))
        return found, not commented[k], k if commented[k] else -k

    wide = [k for k in filled if len(rows[k]) >= min(width - 1, len(targets))]
    header = max(wide or plain, key=header_merit)
    if header_merit(header)[0] == 0:
        header = next(k for k in plain if len(rows[k]) >= width - 1)
        numeric = any(map(_NUMBER_OR_DATE.fullmatch, rows[header]))
        if numeric or all(map(_POSITIONAL_NAME.fullmatch, targets)):
            first = next((k for k in plain if _is_data(rows[k], width)), header)
            names = [f"c{k + 1}" for k in range(width)]
            body = [rows[k] for k in plain if k >= first]
            return Layout(separator, names, first, body, any('"' in line for line in lines[first:]))
    body = [split(lines[k], separator) for k in plain if k > header]
    names = rows[header]
    if commented[header] and separator is None:
        names = names[-width:]  # as in "#! FIELDS time x y"
    elif len(names) == width - 1 > 1 and _has_row_names(body):
        names = ["", *names]
    names = [name or f"c{k + 1}" for k, name in enumerate(names)]
    return Layout(separator, names, header + 1, body, any('"' in line for line in lines[header:]))


def _is_data(row: list[str], width: int) -> bool:
    return len(row) == width and any(map(_NUMBER_OR_DATE.fullmatch, row))


def _has_row_names(body: list[list[str]]) -> bool:
    """R heads no column over its row names, which are distinct, and never dates."""
    names = [row[0] for row in body]
    distinct = len(set(names)) == len(names)
    labels = all(name.isdigit() or not _NUMBER_OR_DATE.fullmatch(name) for name in names)
    return distinct and labels and any(row[-1] for row in body)


def _sniff_separator(connection: Connection, path: Path, lines: list[str]) -> str:
    """Ask about the second half of the head, which is clear of any title."""
    filled = [k for k, line in enumerate(lines) if re.search(r"\w", line)] or [0]
    skip = filled[(len(filled) - 1) // 2]
    options = "all_varchar=true, ignore_errors=true, strict_mode=false, sample_size=1000"
    query = f"SELECT Delimiter FROM sniff_csv({_source(path)}, skip={skip}, {options})"
    sniffed: str = connection.sql(query).fetchall()[0][0]
    return prefer_to_comma(sniffed, [lines[k] for k in filled if k >= skip])


def prefer_to_comma(separator: str, lines: list[str]) -> str:
    """Where nearly every line has a semicolon or a tab, its commas are decimal commas."""
    for other in ";\t" if separator == "," else "":
        if sum(other in re.sub(r'"[^"]*"', "", line) for line in lines) > 0.9 * len(lines):
            return other
    return separator


def _lines(path: Path, skip: int) -> str:
    return _read_csv(path, skip, "delim=chr(1), quote='', escape='', columns={line: 'VARCHAR'}")


def _read_csv(path: Path, skip: int, options: str) -> str:
    return (
        f"read_csv({_source(path)}, auto_detect=false, header=false, strict_mode=false, "
        f"hive_partitioning=false, max_line_size={MAX_LINE_BYTES}, skip={skip}, {options})"
    )


def _source(path: Path) -> str:
    compression = "gzip" if path.suffix.lower() == ".gz" else "none"
    return f"{literal(glob.escape(str(path.absolute())))}, compression='{compression}'"
