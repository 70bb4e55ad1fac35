"""How numbers are spelled in text, and the SQL that reads them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ..categories import AMOUNT
from .engine import literal

NOTHING = ("", "na", "n/a", "nan", "null", "none", "nil", "?", ".", "-", "--", "#n/a", "<na>")
_WORDS = {"true": 1.0, "false": 0.0}
_SPACES = " \u00a0\u202f'"

_PLAIN = re.compile(r"-?\d{1,15}(\.\d*)?([eE][-+]?\d+)?")
_FRACTION = re.compile(r"[-+−]?[\d., ]*?([.,])\d+(?:[eE][-+]?\d+)?")
_UNCLEAR = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")


def _grouped(marks: str, decimal: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+([{decimal}]\d*)?"


@dataclass(frozen=True)
class Numerals:
    """`decimal` is None where nothing shows whether 1,234 is more than a thousand."""

    decimal: str | None
    points_may_group: bool = False  # the same doubt about 1.234

    @classmethod
    def of(cls, cells: Iterable[str], separator: str | None) -> "Numerals":
        votes = {".": 0, ",": 0}
        for cell in cells:
            match = _FRACTION.fullmatch(cell)
            if match and cell.count(match[1]) == 1:
                unclear = _UNCLEAR.fullmatch(cell)
                # Semicolons separate cells because commas are taken.
                votes[match[1]] += not unclear or (match[1], separator) == (",", ";")
        if not any(votes.values()):
            return cls(None, points_may_group=separator == ";")
        return cls(max(votes, key=votes.__getitem__))

    def are_plain(self, cells: list[str]) -> bool:
        """Whether the engine reads these cells as `sql` would, and whole numbers exactly."""
        usual = self.decimal != "," and not self.points_may_group
        return usual and bool(cells) and all(map(_PLAIN.fullmatch, cells))

    @property
    def _thousands(self) -> str:
        return _SPACES + {".": ",", ",": ".", None: ""}[self.decimal]

    def sql(self, cell: str) -> str:
        """The cell's number, NaN if it says that there is none, and NULL if it is anything else."""
        tidy = f"replace(trim({cell}), '−', '-')"
        grouped = literal(_grouped(self._thousands, self.decimal or "."))
        ungrouped = f"regexp_replace({tidy}, {literal(f'[{self._thousands}]')}, '', 'g')"
        usual, unusual = cell, f"if(regexp_full_match({tidy}, {grouped}), {ungrouped}, {tidy})"
        if self.decimal == ",":  # swapping the marks makes a stray point unreadable
            usual, unusual = (
                f"replace(replace({text}, '.', '!'), ',', '.')" for text in (usual, unusual)
            )
        words = " ".join(f"WHEN '{word}' THEN {number}" for word, number in _WORDS.items())
        nothing = " ".join(f"WHEN '{word}' THEN 'nan'::DOUBLE" for word in NOTHING)
        number = (
            f"coalesce(try_cast({usual} AS DOUBLE), "
            f"CASE lower(trim(coalesce({cell}, ''))) {words} {nothing} END, "
            f"try_cast({unusual} AS DOUBLE))"
        )
        if self.points_may_group:
            return f"if(regexp_full_match({tidy}, {literal(_UNCLEAR.pattern)}), NULL, {number})"
        return number


def is_text(filled: list[str]) -> bool:
    """Whether a column holds labels, as opposed to numbers, however badly they are spelled."""
    plain = r"[-+−]?([\d.,' \u00a0\u202f]+(e[-+]?\d+)?|inf|infinity)|true|false"
    numbers = (re.fullmatch(plain, c, re.IGNORECASE) or AMOUNT.fullmatch(c) for c in filled)
    if 2 * sum(map(bool, numbers)) >= len(filled):
        return False
    amounts = [cell for cell in filled if re.match(r"\W{0,2}\d", cell)]  # such as 3.5 kg or $12
    measured = len(set(amounts)) > 20 or any(re.search(r"\d[.,]\d", cell) for cell in amounts)
    return not (2 * len(amounts) > len(filled) and measured)
