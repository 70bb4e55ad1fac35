"""Cells become rows. How the lines were grouped never changes what they mean."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..errors import LogError
from ..logs.categories import note_spelling, require_categories
from ..logs.columns import MAX_MAGNITUDE
from ..logs.repairs import without_codes, words_among
from ..logs.request import Request, Roles
from ..logs.rows import Arrays, select
from ..logs.tables.dialect import Dialect, is_filled, is_text, not_a_number
from ..logs.tables.expressions import Expression
from .clock import Clock
from .decoder import SOURCE, Lines, Problems, blaming_encoding, decode

_YES_OR_NO = {"yes", "no", "y", "n", "t", "f"}


@dataclass
class Spelling:
    """How a stream is written. There is no clock until its first rows have decided that."""

    dialect: Dialect
    clock: Clock | None = None
    holds_text: dict[str, bool] = field(default_factory=dict)  # lacks a column never yet filled
    labels: dict[str, dict[str, str]] = field(default_factory=dict)  # see `note_spelling`
    latest_names: tuple[str, ...] = ()  # for an input that goes on with no header


class Parser:
    """Rows have the keys that `decode` and `Roles.arrange` give, and `episode` if there is one."""

    def __init__(self, request: Request, spelling: Spelling) -> None:
        self.request, self.spelling, self.names = request, spelling, spelling.dialect.names
        with blaming_encoding(self.names):
            self.roles = Roles(request, self.names, SOURCE)
        self._words = {word.strip().lower() for word in words_among(request.missing)}
        if request.episode is not None and self.roles.episode is None:
            raise LogError(f"{SOURCE} has no files to tell runs apart: give --episode a column")

    def decode(self, lines: Lines, problems: Problems) -> Arrays:
        """Adds the `readings`: the cells, less the words for a missing one."""
        rows = decode(lines, self.spelling.dialect, self.request, self.spelling.clock, problems)
        readings = rows["readings"] = rows["cells"].copy() if self._words else rows["cells"]
        for column in set(self.roles.used).difference(self.roles.time) if self._words else ():
            readings[[cell.lower() in self._words for cell in readings[:, column]], column] = ""
        return rows

    def decide(self, first_rows: Lines) -> None:
        """Fix the numerals, the clock, each column's kind and the spelling of its labels."""
        spelling, rows = self.spelling, self.decode(first_rows, {})
        separator, cells = spelling.dialect.separator, rows["cells"].tolist()
        spelling.dialect = Dialect.of(separator, self.names, cells, self.request.decimal)
        stamps = rows["stamp"].tolist()
        spelling.clock = Clock.of(stamps, self.request.time_unit, self.request.time_format)
        self._decide_kinds(rows["readings"])
        for column in self.roles.state:
            commonest = [label for label, _ in Counter(rows["readings"][:, column]).most_common()]
            self._check_labels(rows, column, commonest, {})

    def parse(self, lines: Lines, problems: Problems) -> Iterator[Arrays]:
        """The sound rows. They are cut where a column is filled for the first time."""
        rows = self.decode(lines, problems)
        while len(cells := rows["readings"]):
            self._decide_kinds(cells[:1])
            undecided = cells[:, self._undecided()].T
            filled = (row for each in undecided for row, cell in enumerate(each) if is_filled(cell))
            stop = min(filled, default=len(cells))
            yield self._read(select(rows, slice(stop)), problems)
            rows = select(rows, slice(stop, None))

    def _undecided(self) -> list[int]:
        return [k for k in self.roles.used if self.names[k] not in self.spelling.holds_text]

    def _decide_kinds(self, cells: NDArray[Any]) -> None:
        for column in self._undecided():
            if filled := list(filter(is_filled, cells[:, column])):
                self.spelling.holds_text[self.names[column]] = self._are_labels(column, filled)

    def _are_labels(self, column: int, filled: list[str]) -> bool:
        """Text is junk if an expression needs a number, or if it is one word among numbers."""
        words = {cell for cell in filled if is_text([cell])}
        if column in self.roles.state and len(words) == 1 < len(set(filled)):
            return False  # such as ERR, while a sensor warms up
        return is_text(filled) and not any(
            each.needs_number(column) if each.sql else not set(map(str.lower, words)) & _YES_OR_NO
            for each in self.roles.expressions.values()
            if column in each.columns
        )

    def _read(self, rows: Arrays, problems: Problems) -> Arrays:
        if self.roles.episode is not None:
            rows["episode"] = rows["cells"][:, self.roles.episode]
            _blame(rows, rows["episode"] == "", "it has no run", problems)
        rows |= {column: self._column(rows, column, problems) for column in self.roles.used}
        for column in self.roles.state:
            self._check_labels(rows, column, rows[column], problems)
        rows = _without(rows, problems)
        texts = [k for k in self.roles.used if self._words and rows[k].dtype.kind == "O"]
        unknown = {k: rows["readings"][:, k] != rows["cells"][:, k] for k in texts}
        evaluate = partial(self._evaluate, rows=rows, problems=problems)
        learned = self.roles.arrange(rows, evaluate, unknown)
        if "terminal" in learned:
            unclear = ~np.isin(learned["terminal"], (0, 1))
            _blame(rows, unclear, "terminal is neither true nor false", problems)
        for values in (rows["time"], *learned.values()):
            if values.dtype.kind == "f":
                huge = np.abs(values) > MAX_MAGNITUDE
                _blame(rows, huge, f"a number is past the limit of ±{MAX_MAGNITUDE:g}", problems)
        return _without(rows | learned, problems)

    def _column(self, rows: Arrays, column: int, problems: Problems) -> NDArray[Any]:
        cells: NDArray[Any] = rows["readings"][:, column]
        name, clock = self.names[column], self.spelling.clock
        numerals = self.spelling.dialect.numerals
        is_time = [column] == self.roles.time and column not in self.roles.state
        if is_time and clock and clock.timebase.calendar:  # as in hour(t)
            return np.array([clock.nanoseconds(c) // 1000 for c in cells], dtype="datetime64[us]")
        if self.spelling.holds_text.get(name):
            return cells
        codes = None if column in self.roles.time else self.request.missing
        if numerals.are_usual:
            with suppress(ValueError):  # the slower way reads more, and explains what it cannot
                return without_codes(cells.astype(np.float64), codes)
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            try:
                values[row] = numerals.number(cell)
            except ValueError:
                problems.setdefault(int(rows["line"][row]), not_a_number(name, repr(cell[:60])))
        return without_codes(values, codes)

    def _check_labels(
        self, rows: Arrays, column: int, labels: Iterable[str], problems: Problems
    ) -> None:
        """Of two spellings of a category, the one that comes first in `labels` stands."""
        cells, name = rows["readings"][:, column], self.names[column]
        if not self.spelling.holds_text.get(name):
            return
        spellings = self.spelling.labels.setdefault(name, {})
        for label in filter(None, dict.fromkeys(labels)):
            try:
                note_spelling(name, unicodedata.normalize("NFC", label), spellings)
            except LogError as error:
                _blame(rows, cells == label, str(error), problems)
        require_categories(name, tuple(spellings))

    def _evaluate(self, expression: Expression, rows: Arrays, problems: Problems) -> Floats:
        count = len(rows["line"])
        try:
            return expression.evaluate(rows, count)
        except LogError as error:
            problem = str(error)
        undecided = set(self._undecided()).intersection(expression.columns)
        if floats := [k for k in undecided if rows[k].dtype.kind == "f"]:  # they may be text
            as_text = {column: rows["readings"][:, column] for column in floats}
            return self._evaluate(expression, rows | as_text, problems)
        # If it fails with no rows, or with no columns, then the expression itself is at fault.
        expression.evaluate(select(rows, slice(0)), 0 if expression.columns else 1)
        if count <= 1:
            _blame(rows, slice(None), problem, problems)
            return np.full(count, np.nan)
        halves = (select(rows, half) for half in (slice(count // 2), slice(count // 2, None)))
        return np.concatenate([self._evaluate(expression, half, problems) for half in halves])


def _blame(rows: Arrays, which: Any, problem: str, problems: Problems) -> None:
    problems |= dict.fromkeys(rows["line"][which].tolist(), problem)


def _without(rows: Arrays, problems: Problems) -> Arrays:
    return select(rows, ~np.isin(rows["line"], list(problems))) if problems else rows
