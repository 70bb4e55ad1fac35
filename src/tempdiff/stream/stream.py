"""Lines in, values out: each row is valued first, and learned afterwards."""

import math
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import islice

import numpy as np

from ..arrays import Bools, Floats
from ..logs.columns import Columns
from ..logs.request import Request
from ..logs.rows import Arrays, as_log, blank_readings, count_left_out, select
from ..logs.tables.dialect import Dialect
from ..logs.tables.names import position
from ..logs.write import csv_text, inert
from .checkpoint import save
from .decoder import SOURCE, HeaderSearch, Lines, Problems
from .parser import Parser, Spelling
from .progress import FIRST_SNAPSHOT_ROWS, Bookmark, Progress


class Stream:
    """One input, read on from `progress`. `report` is told of whatever is skipped.

    The first rows can have no value, so they are answered at once and held back. Together they
    decide how the input is written, and only then are they learned.
    """

    def __init__(
        self,
        request: Request,
        progress: Progress,
        keep: Sequence[str],
        report: Callable[[str], None],
    ) -> None:
        self.request, self.progress, self.keep, self.report = request, progress, keep, report
        spelling = progress.spelling
        self._search = HeaderSearch(request, spelling.dialect if spelling else None)
        self._parser: Parser | None = None
        self._kept: list[int] = []
        self._lines = 0
        self._replayed: Bookmark | None = None  # while passing over lines that were read before
        self._rereads = spelling is None or spelling.clock is None  # the first rows are still held
        self._held_at_start = progress.held, progress.left_out
        self._repeats = 0
        self._said: set[str] = set()

    def feed(self, lines: list[bytes]) -> bytes:
        """Learn from these lines, and give the CSV of their values."""
        self._lines += len(lines)
        answers = ""
        if self._parser is None:
            lines = self._from_first_row(lines)
            if (parser := self._parser) is None:
                return b""
            time = " ".join(parser.names[column] for column in parser.roles.time)
            header = [time, "value", *(parser.names[column] for column in self._kept)]
            answers = csv_text([map(inert, header)])
        lines = self._unread(self._parser, lines)
        self.progress.bookmark.advance(lines)
        return (answers + self._answer(self._parser, self._numbered(lines))).encode()

    def refresh(self) -> None:
        """Let the next rows be valued by all that has been learned."""
        progress = self.progress
        fresh = progress.rows >= FIRST_SNAPSHOT_ROWS and progress.rows > progress.snapshot_rows
        if fresh and (reason := progress.refresh()):
            self._say_once("snapshot", f"no new values yet: {reason}")

    def save(self, path: str) -> None:
        """Held rows are saved unlearned, so that stopping cannot change how they are read."""
        learned = self.progress
        if learned.held:
            learned = deepcopy(learned)
            Stream(self.request, learned, (), lambda _: None)._learn_held()
        if learned.rows:
            save(path, self.progress, learned)

    def close(self, ended: bool) -> None:
        if self._replayed is not None and self.progress.held:  # only some were read again
            self.progress.held, self.progress.left_out = self._held_at_start
        self._learn_held()
        if ended and self._parser is None and not self.progress.rows:
            self._search.require_names()
        if self._replayed is not None:
            self.report(f"skipped {self._replayed.lines:,} lines, and found none that were new")
        self._report_repeats()

    def _numbered(self, last_lines: list[bytes]) -> Lines:
        return enumerate(last_lines, self._lines - len(last_lines) + 1)

    def _from_first_row(self, lines: list[bytes]) -> list[bytes]:
        for k, (line, raw) in enumerate(self._numbered(lines)):
            problems: Problems = {}
            if dialect := self._search.inspect(line, raw, problems):
                self._begin(dialect, raw)
                return lines[k:]
            self._report_skipped(problems)
        return []

    def _begin(self, dialect: Dialect, first_row: bytes) -> None:
        """The first row shows whether this is the checkpoint's input again, or another."""
        progress = self.progress
        if progress.bookmark.began_with(first_row):
            self._replayed = Bookmark()
        else:
            self._learn_held()
            progress.bookmark = Bookmark()
            progress.runs.expect_overlap()
        spelling = progress.spelling
        if spelling is None or spelling.clock is None:
            spelling = progress.spelling = Spelling(dialect)
            progress.held, progress.left_out = {}, {}
        elif dialect.separator == spelling.dialect.separator:
            spelling.dialect = replace(spelling.dialect, names=dialect.names)
        else:
            spelling.dialect = dialect
        self._kept = [position(name, dialect.names, SOURCE) for name in self.keep]
        self._parser = Parser(self.request, spelling)

    def _unread(self, parser: Parser, lines: list[bytes]) -> list[bytes]:
        if (replayed := self._replayed) is None:
            return lines
        progress, new = self.progress, replayed.catch_up(self.progress.bookmark, lines)
        if self._rereads:  # held rows are read again, since the last may have been cut short
            self._answer(parser, islice(self._numbered(lines), len(lines) - len(new)))
        if replayed.lines == progress.bookmark.lines:
            self.report(f"resumed: skipped {replayed.lines:,} rows that were already read")
            progress.bookmark, self._replayed = replayed, None
        return new

    def _answer(self, parser: Parser, lines: Lines) -> str:
        answers = ""
        held, lines = self.progress.held, iter(lines)
        while parser.spelling.clock is None and (line := next(lines, None)):
            problems: Problems = {}
            if len((rows := parser.decode([line], problems))["line"]):
                held[line[0]] = line[1].decode()
                answers += self._written(rows, np.array([np.nan]))
            self.progress.leave_out("a bad line", self._report_skipped(problems))
            if len(held) == FIRST_SNAPSHOT_ROWS:
                self._learn_held()
        return answers if parser.spelling.clock is None else answers + self._learn(parser, lines)

    def _learn_held(self) -> None:
        progress = self.progress
        if progress.spelling is not None and progress.held:
            lines, progress.held = [(k, text.encode()) for k, text in progress.held.items()], {}
            parser = Parser(self.request, progress.spelling)
            parser.decide(lines)
            self._learn(parser, lines)

    def _learn(self, parser: Parser, lines: Lines) -> str:
        answers = ""
        problems: Problems = {}
        for rows in parser.parse(lines, problems):
            admitted, repeats = self.progress.runs.admit(rows, problems)
            self._repeats += repeats
            if admitted.any():
                self._report_repeats()
                new = select(rows, admitted)
                answers += self._written(new, self._value_and_learn(parser, new))
        self.progress.leave_out("a bad line", self._report_skipped(problems))
        return answers

    def _written(self, rows: Arrays, values: Floats) -> str:
        shown = [f"{value:.10g}" if math.isfinite(value) else "" for value in values.tolist()]
        kept = (map(inert, rows["cells"][:, column]) for column in self._kept)
        return csv_text(zip(map(inert, rows["stamp"]), shown, *kept, strict=True))

    def _report_skipped(self, problems: Problems) -> int:
        for line, problem in sorted(problems.items()):
            self.report(f"line {line} skipped: {problem}")
        return len(problems)

    def _report_repeats(self) -> None:
        if self._repeats:
            self.report(f"resumed: skipped {self._repeats:,} rows whose times were already learned")
            self._repeats = 0

    def _say_once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self.report(message)

    def _value_and_learn(self, parser: Parser, rows: Arrays) -> Floats:
        """The rows are cut where a snapshot is due, so that only earlier rows value each one."""
        progress, columns, clock = self.progress, parser.roles.columns(rows), parser.spelling.clock
        assert clock is not None, "a row has a time"
        for name in columns.categories:
            self._say_once(f"text {name}", f"{name} begins with text, so it holds categories")
        usable = self._usable(rows, columns, parser.spelling)
        values, first = np.empty(len(usable)), 0
        while first < len(usable):
            if progress.rows >= progress.snapshot_due:
                self.refresh()
            due = progress.snapshot_due - progress.rows
            part = slice(first, first + int(np.searchsorted(usable[first:].cumsum(), due)) + 1)
            values[part] = self._values(select(rows, part))
            if len(chosen := first + np.flatnonzero(usable[part])):
                log = as_log(select(rows, chosen), columns)
                progress.learner.partial_fit(log.changed(timebase=clock.timebase))
                progress.rows += len(chosen)
            first = part.stop
        return values

    def _usable(self, rows: Arrays, columns: Columns, spelling: Spelling) -> Bools:
        reasons = blank_readings(rows, columns)
        for name in set(columns.state) - set(spelling.holds_text):
            reasons[f"no {name}"][:] = True  # even a terminal row would fix the column's kind
        gone, counts = count_left_out(reasons)
        for reason, count in counts.items():
            self.progress.leave_out(reason, count)
        return ~gone

    def _values(self, rows: Arrays) -> Floats:
        values, value = np.full(len(rows["line"]), np.nan), self.progress.snapshot
        if value is not None:
            named = list(enumerate(value.columns.state))
            states = np.column_stack([value.columns.encode(n, rows["state", k]) for k, n in named])
            for k, name in named:
                if name in value.columns.categories:
                    self._report_late(name, rows["state", k][np.isnan(states[:, k])])
            if (known := np.isfinite(states).all(axis=1)).any():
                with np.errstate(all="ignore"):
                    values[known] = value.at(states[known])
        return values

    def _report_late(self, name: str, unseen: Iterable[str]) -> None:
        """During the warm-up, a new category only has to wait for the next snapshot."""
        buffer = self.progress.learner.buffer
        if buffer and self.progress.snapshot_rows >= (warm_up := buffer.warm_up_rows):
            for label in filter(None, dict.fromkeys(unseen)):
                self._say_once(
                    f"category {name} {label}",
                    f"rows in which {name} is {label[:60]!r} get no value, since the first "
                    f"{warm_up:,} rows fixed the categories: start afresh from rows that hold it",
                )
