"""Lines in, values out: each row is valued first, and learned afterwards."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from ..arrays import Bools, Floats
from ..errors import LogError
from ..logs.columns import Columns, unseen_labels
from ..logs.log import Log
from ..logs.request import Request
from ..logs.rows import Arrays, as_log, blank_readings, count_left_out, select
from ..logs.tables.dialect import Dialect
from ..logs.tables.names import matches, position
from ..logs.write import csv_text, inert
from ..model.blanks import expected
from .checkpoint import save
from .decoder import SOURCE, HeaderSearch, Lines, Problems, aligned
from .order import Turns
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
        known = replace(spelling.dialect, names=spelling.latest_names) if spelling else None
        self._search = HeaderSearch(request, known)
        self._parser: Parser | None = None
        self._kept: list[int] = []
        self._lines = 0
        self._replayed: Bookmark | None = None  # while passing over lines that were read before
        self._rereads = spelling is None or spelling.clock is None  # the first rows are still held
        self._held_at_start = progress.held, progress.left_out
        self._repeats = 0
        self._overlaps = False  # whether any row has been within or after the learned times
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
        rows = aligned(lines, self._sections)
        self._parser.spelling.latest_names = self._sections.names
        self._report_dropped(self._parser)
        new = self._unread(self._parser, lines, rows)
        self.progress.bookmark.advance(new)
        numbered = self._numbered(rows[len(rows) - len(new) :])
        return (answers + self._answer(self._parser, numbered)).encode()

    def refresh(self) -> None:
        """Let the next rows be valued by all that has been learned."""
        progress = self.progress
        fresh = progress.rows >= FIRST_SNAPSHOT_ROWS and progress.rows > progress.snapshot_rows
        if fresh and (reason := progress.refresh()):
            self._say_once("snapshot", f"no new values yet: {reason}")
        if progress.history:
            progress.history.refresh(progress.learner)

    def save(self, path: str) -> None:
        """Held rows are saved unlearned, so that stopping cannot change how they are read."""
        learned = self.progress
        if learned.held or learned.runs.doubted:
            learned = deepcopy(learned)
            Stream(self.request, learned, (), lambda _: None)._learn_the_rest()
        if learned.rows:
            save(path, self.progress, learned)

    def close(self, ended: bool) -> None:
        if (replayed := self._replayed) is not None and ended:
            goal = self.progress.bookmark
            raise goal.mismatch(f"it ends after {replayed.lines:,} of its {goal.lines:,} lines")
        if replayed is not None and self.progress.held:  # only some were read again
            self.progress.held, self.progress.left_out = self._held_at_start
        self._learn_the_rest()
        if ended and self._parser is None and not self.progress.rows:
            self._search.require_names()
        if ended and self._repeats and not self._overlaps:
            raise LogError(
                f"all {self._repeats:,} rows come before the checkpoint's first, so none was "
                "learned: if the clock has started again, use a new --checkpoint, or --episode"
            )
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
            if (old := progress.spelling) and (old.dialect.separator, old.dialect.names) != (
                dialect.separator,
                dialect.names,
            ):
                self._learn_the_rest()  # while their lines can still be read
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
        self._sections = self._search.sections(dialect)

    def _unread(self, parser: Parser, lines: list[bytes], rows: list[bytes]) -> list[bytes]:
        if (replayed := self._replayed) is None:
            return lines
        progress, new = self.progress, replayed.catch_up(self.progress.bookmark, lines)
        if self._rereads:  # held rows are read again, since the last may have been cut short
            self._answer(parser, islice(self._numbered(rows), len(lines) - len(new)))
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
            for rows in parser.parse(lines, {}):
                progress.runs.set_pace(rows)
            self._learn(parser, lines)

    def _learn_the_rest(self) -> None:
        self._learn_held()
        progress, problems = self.progress, Problems()
        if progress.spelling is not None and progress.runs.doubted:
            turns = progress.runs.release_all(problems)
            self._take(Parser(self.request, progress.spelling), [], turns)
            progress.leave_out("a bad line", self._report_skipped(problems))

    def _learn(self, parser: Parser, lines: Lines) -> str:
        answers, problems, texts = "", Problems(), dict(lines)
        for rows in parser.parse(texts.items(), problems):
            turns = self.progress.runs.admit(rows, texts, problems)
            self._repeats += len(turns.repeats)
            self._overlaps |= any(turns.repeats) or bool(turns.rows)
            answers += self._take(parser, [rows], turns)
        self.progress.leave_out("a bad line", self._report_skipped(problems))
        return answers

    def _take(self, parser: Parser, parts: list[Arrays], turns: Turns) -> str:
        if not turns.rows:
            return ""
        self._report_repeats()
        parts = [*parts, *parser.parse(turns.released[::-1], {})]
        joined = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        rows, places = select(joined, np.array(turns.rows)), np.arange(len(turns.rows))
        learned, values = ~np.isin(places, turns.only_answered), np.empty(len(places))
        for first, stop in pairwise(sorted({0, *turns.cuts, len(places)})):
            if first in turns.cuts:
                self.report(
                    f"line {rows['line'][first]}: the clock has come back, so a new run begins"
                )
                if buffer := self.progress.learner.buffer:
                    buffer.cut(turns.cuts[first] or None)
                if history := self.progress.history:
                    history.cut(turns.cuts[first] or None)
            part = slice(first, stop)
            values[part] = self._value_and_learn(parser, select(rows, part), learned[part])
        answered = ~np.isin(places, turns.only_learned) if turns.only_learned else slice(None)
        return self._written(select(rows, answered), values[answered])

    def _written(self, rows: Arrays, values: Floats) -> str:
        shown = [f"{value:.10g}" if math.isfinite(value) else "" for value in values.tolist()]
        kept = (map(inert, rows["cells"][:, column]) for column in self._kept)
        return csv_text(zip(map(inert, rows["stamp"]), shown, *kept, strict=True))

    def _report_skipped(self, problems: Problems) -> int:
        for line, problem in sorted(problems.items()):
            self.report(f"line {line} skipped: {problem}")
        return len(problems)

    def _report_dropped(self, parser: Parser) -> None:
        for name in (parser.names[k] for k in parser.roles.used):
            if not matches(name, self._sections.names):
                self._say_once(f"dropped {name}", f"a later header has no {name}, so it is empty")

    def _report_repeats(self) -> None:
        if self._repeats:
            self.report(f"resumed: skipped {self._repeats:,} rows whose times were already learned")
            self._repeats = 0

    def _say_once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self.report(message)

    def _value_and_learn(self, parser: Parser, rows: Arrays, learned: Bools) -> Floats:
        """The rows are cut where a new model is due, so that only earlier rows value each one."""
        progress, columns, clock = self.progress, parser.roles.columns(rows), parser.spelling.clock
        assert clock is not None, "a row has a time"
        for name in columns.categories:
            self._say_once(f"text {name}", f"{name} begins with text, so it holds categories")
        usable = self._usable(rows, columns, parser.spelling, learned)
        values, first = np.empty(len(usable)), 0
        blanks = np.flatnonzero(learned & ~usable & self._readings_matter(parser))
        learner, history = progress.learner, progress.history

        def read(some: Arrays) -> Log:
            return learner.with_own_settings(as_log(some, columns).changed(timebase=clock.timebase))

        while first < len(usable):
            if progress.rows >= progress.snapshot_due:
                self.refresh()
            if history:
                history.refresh(learner)
            stop = first + int(np.searchsorted(usable[first:].cumsum(), progress.rows_to_go)) + 1
            session = learner.session
            held = session is None or session.feed.stepper.interpolation.held
            blanks = blanks[(blanks >= first) & held]
            part = slice(first, min([stop, *blanks[:1] + 1]))
            values[part] = self._values(select(rows, part))
            if len(chosen := first + np.flatnonzero(usable[part])):
                log = read(select(rows, chosen))
                learner.partial_fit(log)
                progress.rows += len(chosen)
                if history and not history.tracker:
                    history.add(log)
            if history and history.tracker:
                values[part] = history.follow(select(rows, part), usable[part], values[part], read)
            if part.stop - 1 in blanks[:1]:
                run = rows["episode"][blanks[0]] if "episode" in rows else None
                if learner.note_blank(time := rows["time"][blanks[0]], run) and history:
                    history.note_outage(run, time)
            first = part.stop
        return values

    def _readings_matter(self, parser: Parser) -> bool:
        """Whether a reading that was held across an outage could earn what it should not."""
        learner, formulas = self.progress.learner, parser.roles.expressions
        varies = any(each.columns for role, each in formulas.items() if role != "terminal")
        return varies and learner.reward_held is not False and learner.max_gap is None

    def _usable(self, rows: Arrays, columns: Columns, spelling: Spelling, learned: Bools) -> Bools:
        reasons = blank_readings(rows, columns)
        for name in set(columns.state) - set(spelling.holds_text):
            reasons[f"no {name}"][:] = True  # even a terminal row would fix the column's kind
        gone, counts = count_left_out({why: which & learned for why, which in reasons.items()})
        for reason, count in counts.items():
            self.progress.leave_out(reason, count)
        return learned & ~gone

    def _values(self, rows: Arrays) -> Floats:
        values, value = np.full(len(rows["line"]), np.nan), self.progress.snapshot
        if value is None:
            return values
        named = list(enumerate(value.columns.state))
        states = np.column_stack([value.columns.encode(n, rows["state", k]) for k, n in named])
        known = np.asarray(np.isfinite(states).any(axis=1))
        for k in value.columns.labelled:
            known &= ~unseen_labels(states[:, k], rows["state", k])
        ends = rows.get("terminal", np.zeros(len(known))) != 0
        if len(used := np.flatnonzero(known | ends)):  # an end clears what its run carries
            runs = rows.get("episode", np.zeros(len(known), np.int64))
            marks = rows["time"][used], runs[used], ends[used]
            filled = value.reader.filler.resuming(*marks, states[used], self.progress.last_rows)
            with np.errstate(all="ignore"):
                values[used] = expected(value.at, filled)
        return np.where(known, values, np.nan)
