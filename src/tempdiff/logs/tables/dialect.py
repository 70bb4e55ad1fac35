"""How the lines of a file or a pipe are split into cells."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .cells import Numerals

COMMENT_MARK = re.compile(r"^\s*(?:[#%][#%!]*|//)\s*")
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]{3,}[!?]?")  # such as #N/A, which is no comment
NUMBER_OR_DATE = re.compile(r"[-+]?[\d.][\d.,:/ eETZ+-]*")
WORD = r'"[^"]*"|\S+'


@dataclass(frozen=True)
class Dialect:
    separator: str | None  # None for runs of spaces
    names: tuple[str, ...]
    numerals: Numerals
    starts_with_number: bool  # if not, a full row may start with a label such as #12

    @classmethod
    def of(
        cls, separator: str | None, names: Sequence[str], rows: list[list[str]], decimal: str | None
    ) -> "Dialect":
        """The dialect that the first `rows` show. A `decimal` mark overrules them."""
        cells = (cell for row in rows for cell in row[:50])
        numerals = Numerals(decimal) if decimal else Numerals.of(cells, separator)
        numeric = any(NUMBER_OR_DATE.fullmatch(row[0]) for row in rows if row)
        return cls(separator, tuple(names), numerals, numeric)

    def is_remark(self, cells: list[str]) -> bool:
        """Whether a line is blank or a comment. `Layout` has the same test in SQL."""
        if not any(cells):
            return True
        marked = COMMENT_MARK.match(cells[0]) and not SPREADSHEET_ERROR.fullmatch(cells[0])
        return bool(marked) and (self.starts_with_number or len(cells) != len(self.names))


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
