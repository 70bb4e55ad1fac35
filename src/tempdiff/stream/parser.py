"""Lines become rows. How the lines were grouped never changes what they mean."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..errors import LogError
from ..logs.columns import MAX_MAGNITUDE
from ..logs.tables.cells import NOTHING, is_text
from ..logs.tables.engine import MAX_LINE_BYTES
from ..logs.tables.expressions import Expression
from ..logs.tables.header import split
from ..logs.tables.layout import COMMENT_MARK
from .cells import Clock, moments, number
from .header import Header, Request

Arrays = dict[Any, NDArray[Any]]
Problems = dict[int, str]  # by line number

_TRIAL_ROWS = 32
_YES_OR_NO = ("yes", "no", "y", "n", "t", "f")


@dataclass
class Spelling:
    """What the first rows settled. A column's first filled cell shows whether it holds text.

    Text in a state may be a sensor's word for a fault. So it is on trial, with a count of rows,
    until other text confirms it, a number refutes it, or it has lasted long enough.
    """

    header: Header | None = None
    clock: Clock | None = None
    holds_text: dict[str, bool] = field(default_factory=dict)
    on_trial: dict[str, tuple[str, int]] = field(default_factory=dict)


def select(rows: Arrays, which: Any) -> Arrays:
    return {key: values[which] for key, values in rows.items()}


class Parser:
    """Rows have `line`, `cells`, `stamp`, `time`, each formula's role, and columns by position."""

    def __init__(self, request: Request, header: Header, spelling: Spelling) -> None:
        self.request, self.header, self.spelling = request, header, spelling
        self.marks = header.decimal_marks(request)
        self.time = [header.position(name) for name in request.time]
        self.state = [header.position(name) for name in request.state]
        self.episode = None if request.episode is None else header.position(request.episode)
        self.expressions = {
            role: Expression.parse(role, text, header.names)
            for role in ("reward", "terminal", "payoff")
            if (text := getattr(request, role)) is not None
        }
        inputs = (column for each in self.expressions.values() for column in each.columns)
        self.used = {column: header.names[column] for column in sorted({*self.state, *inputs})}

    def parse(
        self, lines: list[bytes], first: int, problems: Problems, retract: Callable[[str], None]
    ) -> Iterator[Arrays]:
        """The sound rows. Those before a column's kind is settled come apart from those after.

        `retract` is given the fault, if the rows so far turn out to have had junk for a state.
        """
        rows = self._timed(self._split(lines, first, problems), problems)
        while len(rows["line"]):
            self._try_texts(rows["cells"][0], retract)
            stop = self._settle_kinds(rows["cells"])
            part, rows = select(rows, slice(stop)), select(rows, slice(stop, None))
            for column in self.used:
                part[column] = self._column(part, column, problems)
            part = _without(part, problems)
            for role, expression in self.expressions.items():
                part[role] = self._evaluate(expression, part, problems)
            _check_numbers(part, [*self.state, "time", *self.expressions], problems)
            yield _without(part, problems)

    def faults(self, lines: list[bytes], first: int) -> Problems:
        """What is wrong with lines that are known not to be rows."""
        problems: Problems = {}
        self._timed(self._split(lines, first, problems), problems)
        return problems

    def _split(self, lines: list[bytes], first: int, problems: Problems) -> Arrays:
        numbers, rows, width = [], [], len(self.header.names)
        for line, raw in enumerate(lines, first):
            if len(raw) > MAX_LINE_BYTES:
                problems[line] = f"it is longer than the limit of {MAX_LINE_BYTES:,} bytes"
                continue
            try:
                text = raw.decode().removeprefix("\ufeff")
            except UnicodeError:
                problems[line] = "it is not UTF-8 text"
                continue
            cells = split(text, self.header.separator)
            if len(cells) == width or (len(cells) > width and not any(cells[width:])):
                numbers.append(line)
                rows.append(cells[:width])
            elif not self._is_remark(cells):
                problems[line] = f"it does not have the {width} cells that the header has"
        table = np.array(rows, dtype=object).reshape(-1, width)
        return {"line": np.array(numbers, dtype=np.int64), "cells": table}

    def _is_remark(self, cells: list[str]) -> bool:
        """An empty row, a comment, or the header again."""
        repeats = self.time[0] < len(cells) and cells[self.time[0]] == self._time_name
        return not any(cells) or repeats or bool(COMMENT_MARK.match(cells[0]))

    @property
    def _time_name(self) -> str:
        return self.header.names[self.time[0]]

    def _timed(self, rows: Arrays, problems: Problems) -> Arrays:
        """The rows that have a time and a run."""
        cells, spelling = rows["cells"], self.spelling
        stamps = rows["stamp"] = cells[:, self.time[0]]
        for column in self.time[1:]:
            stamps = rows["stamp"] = stamps + " " + cells[:, column]
        times = []
        for stamp in stamps:
            if spelling.clock is None:
                spelling.clock = Clock.starting_at(stamp, self.marks, self.request.time_unit)
            times.append(spelling.clock.time(stamp, self.marks) if spelling.clock else np.nan)
        rows["time"] = np.array(times, dtype=np.float64)
        timed = np.isfinite(rows["time"])
        rows["episode"] = np.full(len(cells), "", dtype=object)
        if self.episode is not None:
            rows["episode"] = cells[:, self.episode]
            unlabelled = rows["episode"] == ""
            problems |= dict.fromkeys(rows["line"][timed & unlabelled].tolist(), "it has no run")
        for row in np.flatnonzero(~timed):
            if not self._is_remark(cells[row].tolist()):
                problems[int(rows["line"][row])] = (
                    f"{self._time_name} is {stamps[row][:60]!r}, which is not a number or an "
                    "ISO 8601 time like the first row's"
                )
        return _without(select(rows, timed), problems)

    def _settle_kinds(self, cells: NDArray[Any]) -> int:
        """Settle what the first row can, and count the rows until another settles more."""
        stop, kinds = len(cells), self.spelling.holds_text
        for column, name in self.used.items():
            if name not in kinds:
                filled = (k for k, c in enumerate(cells[:stop, column]) if c.lower() not in NOTHING)
                if (row := next(filled, stop)) == 0:
                    kinds[name] = self._is_label(column, cells[0, column])
                    if kinds[name] and column in self.state:
                        self.spelling.on_trial[name] = (cells[0, column], 1)
                else:
                    stop = row
        return 1 if self.spelling.on_trial else stop

    def _is_label(self, column: int, cell: str) -> bool:
        """Text is junk, and no label, where a formula needs a number."""
        return is_text([cell]) and not any(
            each.needs_number(column) if each.sql else cell.lower() not in _YES_OR_NO
            for each in self.expressions.values()
            if column in each.columns
        )

    def _try_texts(self, row: NDArray[Any], retract: Callable[[str], None]) -> None:
        on_trial = self.spelling.on_trial
        for name, (text, count) in list(on_trial.items()):
            cell = row[self.header.position(name)]
            del on_trial[name]
            if cell == text or cell.lower() in NOTHING:
                if count + 1 < _TRIAL_ROWS:
                    on_trial[name] = (text, count + 1)
            elif not is_text([cell]):
                self.spelling.holds_text[name] = False
                retract(_not_a_number(name, text))

    def _column(self, rows: Arrays, column: int, problems: Problems) -> NDArray[Any]:
        cells, name = rows["cells"][:, column], self.used[column]
        clock = self.spelling.clock
        if [column] == self.time and column not in self.state and clock and clock.timebase.calendar:
            return moments(cells)  # as in hour(t)
        if self.spelling.holds_text.get(name):
            return cells
        values = None
        if "." in self.marks:
            with suppress(ValueError):  # the slower way reads more, and explains what it cannot
                values = cells.astype(np.float64)
        if values is None:
            values = np.full(len(cells), np.nan)
            for row, cell in enumerate(cells):
                try:
                    values[row] = number(cell, self.marks)
                except ValueError:
                    problems.setdefault(int(rows["line"][row]), _not_a_number(name, cell))
        return np.where(np.isin(values, self.request.missing) | np.isinf(values), np.nan, values)

    def _evaluate(self, expression: Expression, rows: Arrays, problems: Problems) -> Floats:
        count = len(rows["line"])
        try:
            return expression.evaluate(rows, count)
        except LogError as error:
            problem = str(error)
        kinds = self.spelling.holds_text
        unsettled = [k for k in expression.columns if self.used[k] not in kinds]
        if floats := [k for k in unsettled if rows[k].dtype.kind == "f"]:  # they may be text
            as_text = {column: rows["cells"][:, column] for column in floats}
            return self._evaluate(expression, rows | as_text, problems)
        # If it fails with no rows, or with no columns, then the expression itself is at fault.
        expression.evaluate(select(rows, slice(0)), 0 if expression.columns else 1)
        if count <= 1:
            problems.update(dict.fromkeys(rows["line"].tolist(), problem))
            return np.full(count, np.nan)
        halves = (select(rows, half) for half in (slice(count // 2), slice(count // 2, None)))
        return np.concatenate([self._evaluate(expression, half, problems) for half in halves])


def _not_a_number(name: str, cell: str) -> str:
    return f"{name} is {cell[:60]!r}, which is not a plain number"


def _check_numbers(rows: Arrays, learned: list[Any], problems: Problems) -> None:
    for role in ("terminal", "payoff"):  # an empty cell here means "no"
        values = rows.get(role, np.zeros(len(rows["line"])))
        rows[role] = np.where(np.isnan(values), 0.0, values)
    for line in rows["line"][(rows["terminal"] != 0) & (rows["terminal"] != 1)].tolist():
        problems[line] = "terminal is neither true nor false"
    for values in (rows[key] for key in learned if rows[key].dtype.kind == "f"):
        for line in rows["line"][np.abs(values) > MAX_MAGNITUDE].tolist():
            problems[line] = f"a number is past the limit of ±{MAX_MAGNITUDE:g}"


def _without(rows: Arrays, problems: Problems) -> Arrays:
    return select(rows, ~np.isin(rows["line"], list(problems))) if problems else rows
