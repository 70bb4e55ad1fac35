"""How a file or a pipe is written: how lines split into cells, and how numbers are spelled."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..categories import AMOUNT
from .engine import literal

NOTHING = ("", "na", "n/a", "nan", "null", "none", "nil", "?", ".", "-", "--", "#n/a", "<na>")
_MEANINGS = {"true": 1.0, "false": 0.0} | dict.fromkeys(NOTHING, math.nan)
_SPACES = " \u00a0\u202f'"

_PLAIN = re.compile(r"-?\d{1,15}(\.\d*)?([eE][-+]?\d+)?")
_FRACTION = re.compile(r"[-+−]?[\d., ]*?([.,])\d+(?:[eE][-+]?\d+)?")
_UNCLEAR = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_UNCLEAR_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")

_GRACE_COMMAND = r"@(?=\s|(?:TYPE|type|target|with|version)\s)|&$"  # as in a GROMACS .xvg
COMMENT_MARK = re.compile(rf"^\s*(?:[#%][#%!]*|//|```|{_GRACE_COMMAND})\s*")
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]{3,}[!?]?")  # such as #N/A, which is no comment
NUMBER_OR_DATE = re.compile(r"[-+]?[\d.][\d.,:/ eETZ+-]*")
_STAMP = re.compile(r"\d(\D*+\d){2}|(\D*+\d){5}")  # unlike 1/s or l/100km
WORD = r'"[^"]*"|\S+'


@dataclass(frozen=True)
class Numerals:
    """`decimal` is None where nothing shows whether 1,234 is more than a thousand."""

    decimal: str | None
    either_mark: bool = False  # 1,5 and 1.5 are both read; with no `decimal`, 1.234 is in doubt

    @classmethod
    def of(cls, cells: Iterable[str], separator: str | None, decimal: str | None) -> "Numerals":
        """The marks that most of the cells show, unless the user gave the `decimal` mark."""
        if decimal:
            return cls(decimal)
        votes = {".": 0, ",": 0}
        for cell in cells:
            match = _FRACTION.fullmatch(cell)
            if match and cell.count(match[1]) == 1:
                unclear = _UNCLEAR.fullmatch(cell)
                # Semicolons between cells suggest that the comma is the decimal mark.
                votes[match[1]] += not unclear or (match[1], separator) == (",", ";")
        if not any(votes.values()):
            return cls(None, either_mark=separator == ";")
        return cls(max(votes, key=votes.__getitem__))

    @property
    def are_usual(self) -> bool:
        """Whether a cell that is a number to Python or to DuckDB is that number."""
        return self.decimal == "." or (self.decimal is None and not self.either_mark)

    def are_plain(self, cells: list[str]) -> bool:
        """Whether the engine reads these cells as `sql` would, and whole numbers exactly."""
        return self.are_usual and bool(cells) and all(map(_PLAIN.fullmatch, cells))

    @property
    def _thousands(self) -> str:
        return "[" + _SPACES + {".": ",", ",": ".", None: ""}[self.decimal] + "]"

    @property
    def _grouped(self) -> str:
        marks = ".," if self.either_mark else self.decimal or "."
        return rf"[-+]?[1-9]\d{{0,2}}({self._thousands}\d{{3}})+([{marks}]\d*)?"

    @cached_property
    def _swaps(self) -> list[tuple[str, str]]:
        """Replacements that make the decimal mark a point, and a stray point unreadable."""
        return [(".", "!"), (",", ".")] if self.decimal == "," else [(",", ".")] * self.either_mark

    def number(self, cell: str) -> float:
        """The cell's number, NaN if it says that there is none, and otherwise a ValueError."""
        if (meaning := _MEANINGS.get(cell.lower())) is not None:
            return meaning
        text = cell = cell.replace("−", "-")
        if self.either_mark and self.decimal is None and _UNCLEAR_POINT.fullmatch(cell):
            raise ValueError(cell)
        for old, new in self._swaps:
            text = text.replace(old, new)
        try:
            return float(text)
        except ValueError:
            if not re.fullmatch(self._grouped, cell):
                raise
            return self.number(re.sub(self._thousands, "", cell))

    def sql(self, cell: str) -> str:
        """The same as `number`, with NULL for an error."""
        tidy = f"replace(trim({cell}), '−', '-')"
        ungrouped = f"regexp_replace({tidy}, {literal(self._thousands)}, '', 'g')"
        is_grouped = f"regexp_full_match({tidy}, {literal(self._grouped)})"
        usual, unusual = cell, f"if({is_grouped}, {ungrouped}, {tidy})"
        for old, new in self._swaps:
            usual, unusual = (f"replace({text}, '{old}', '{new}')" for text in (usual, unusual))
        words = " ".join(f"WHEN '{word}' THEN '{x}'::DOUBLE" for word, x in _MEANINGS.items())
        number = (
            f"coalesce(try_cast({usual} AS DOUBLE), "
            f"CASE lower(trim(coalesce({cell}, ''))) {words} END, try_cast({unusual} AS DOUBLE))"
        )
        if self.either_mark and self.decimal is None:
            return f"if(regexp_full_match({tidy}, '{_UNCLEAR_POINT.pattern}'), NULL, {number})"
        return number


def decimal_advice(cell: str) -> str | None:
    unclear = re.fullmatch(r"[-+−]?\d*[.,][\d.,]*", cell)
    return "name the decimal mark with decimal (--decimal)" if unclear else None


def not_a_number(name: str, quoted: str) -> str:
    cell = quoted.strip("'")
    advice = (
        "remove the unit from the whole column"
        if AMOUNT.fullmatch(cell)
        else "empty it, or name it in missing (--missing)"
    )
    return (
        f"{name} is {quoted}, which is not a plain number; correct the cell, or "
        f"{decimal_advice(cell) or advice}"
    )


def is_filled(cell: str) -> bool:
    return cell.lower() not in NOTHING


def is_text(filled: list[str]) -> bool:
    """Whether a column holds labels, as opposed to numbers, however badly they are spelled."""
    plain = r"[-+−]?([\d.,' \u00a0\u202f]+(e[-+]?\d+)?|inf|infinity)|true|false"
    numbers = (re.fullmatch(plain, c, re.IGNORECASE) or AMOUNT.fullmatch(c) for c in filled)
    if 2 * sum(map(bool, numbers)) >= len(filled):
        return False
    amounts = [cell for cell in filled if re.match(r"\W{0,2}\d", cell)]  # such as 3.5 kg or $12
    measured = len(set(amounts)) > 20 or any(re.search(r"\d[.,]\d", cell) for cell in amounts)
    return not (2 * len(amounts) > len(filled) and measured)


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
        numerals = Numerals.of((cell for row in rows for cell in row[:50]), separator, decimal)
        numeric = any(NUMBER_OR_DATE.fullmatch(row[0]) for row in rows if row)
        return cls(separator, tuple(names), numerals, numeric)

    def is_remark(self, cells: list[str], width: int) -> bool:
        """Whether a line among rows of `width` cells is blank or a comment."""
        if not any(cells):
            return True
        marked = COMMENT_MARK.match(" ".join(cells[:2]).rstrip())
        if not marked or SPREADSHEET_ERROR.fullmatch(cells[0]):
            return False
        return self.starts_with_number or len(cells) != width or not any(cells[1:] or cells)


def is_number_or_date(cell: str) -> bool:
    return bool(NUMBER_OR_DATE.fullmatch(cell)) and is_filled(cell)


def is_mostly_numbers(cells: Iterable[str]) -> bool:
    filled = list(filter(is_filled, cells))
    return 2 * sum(map(is_number_or_date, filled)) > len(filled)


def is_units(cells: list[str], numeric: Sequence[int]) -> bool:
    """Whether a line holds no number at all, and text where only a number could be read."""
    if any(is_number_or_date(cell) or _STAMP.match(cell) for cell in cells):
        return False
    return any(is_filled(cells[k]) and is_text([cells[k]]) for k in numeric if k < len(cells))


def join(cells: list[str], separator: str | None) -> str:
    """The line that `split` turns into these cells."""
    if separator is None:
        return " ".join(cell if len(cell.split()) == 1 else f'"{cell}"' for cell in cells)
    if not re.search(f'["\n{separator}]', "".join(cells)):
        return separator.join(cells)
    return separator.join('"' + cell.replace('"', '""') + '"' for cell in cells)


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
