"""Lines in, values out: each row is valued first, and learned afterwards."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ..arrays import Bools, Floats
from ..errors import LogError
from ..logs.categories import require_categories
from ..logs.columns import Columns
from ..logs.log import Log
from ..logs.tables.fields import is_blank
from ..logs.write import inert
from .header import HeaderSearch, Request
from .memory import Bookmark
from .parser import Arrays, Parser, Problems, select
from .progress import FIRST_SNAPSHOT_ROWS, Progress


class Stream:
    """One input, read on from `progress`. `report` is told of whatever is skipped."""

    def __init__(
        self,
        request: Request,
        progress: Progress,
        keep: Sequence[str],
        report: Callable[[str], None],
    ) -> None:
        self.request, self.progress, self.keep, self.report = request, progress, keep, report
        self._search = HeaderSearch(request, progress.spelling.header)
        self._parser: Parser | None = None
        self._kept: list[int] = []
        self._lines = 0
        self._began = False
        self._replayed: Bookmark | None = None  # while passing over lines that are learned
        self._repeats = 0
        self._said: set[str] = set()

    def feed(self, lines: list[bytes]) -> bytes:
        """Learn from these lines, and give the CSV of their values."""
        self._lines += len(lines)
        output = io.StringIO()
        writer = csv.writer(output, lineterminator="\n")
        if self._parser is None:
            lines = self._after_header(lines)
            if (parser := self._parser) is None:
                return b""
            names = parser.header.names
            time = " ".join(names[column] for column in parser.time)
            writer.writerow(map(inert, [time, "value", *(names[k] for k in self._kept)]))
        lines = self._unread(lines)
        self.progress.bookmark.advance(lines)
        problems: Problems = {}

        def retract(problem: str) -> None:
            problems.update(dict.fromkeys(self.progress.unlearn(), problem))

        for rows in self._parser.parse(lines, self._lines - len(lines) + 1, problems, retract):
            admitted, repeats = self.progress.runs.admit(rows, problems)
            self._repeats += repeats
            if admitted.any():
                self._report_repeats()
                writer.writerows(self._value_and_learn(self._parser, select(rows, admitted)))
        self.progress.leave_out("a bad line", len(problems))
        for line, problem in sorted(problems.items()):
            self.report(f"line {line} skipped: {problem}")
        return output.getvalue().encode()

    def refresh(self) -> None:
        """Let the next rows be valued by all that has been learned."""
        progress = self.progress
        fresh = progress.rows >= FIRST_SNAPSHOT_ROWS and progress.rows > progress.snapshot_rows
        if fresh and (reason := progress.refresh()):
            self._say_once("snapshot", f"no new values yet: {reason}")

    def close(self, ended: bool) -> None:
        if ended and self._parser is None and not self.progress.rows:
            self._search.give_up()
        if self._replayed is not None:
            self.report(f"skipped {self._replayed.lines:,} lines, and found none that were new")
        self._report_repeats()

    def _after_header(self, lines: list[bytes]) -> list[bytes]:
        for number, line in enumerate(lines):
            if found := self._search.inspect(line):
                header, is_row = found
                self._kept = [header.position(name) for name in self.keep]
                self._parser = Parser(self.request, header, self.progress.spelling)
                self.progress.spelling.header = header
                return lines[number + (not is_row) :]
        return []

    def _unread(self, lines: list[bytes]) -> list[bytes]:
        """The first row shows whether this is the checkpoint's input again, or another."""
        progress = self.progress
        if not self._began:
            header = progress.spelling.header
            assert header is not None, "rows come after their header"
            texts = (line.decode(errors="replace") for line in lines)
            first = next((k for k, text in enumerate(texts) if header.fits(text, self.request)), -1)
            self._dismiss(lines if first < 0 else lines[:first], self._lines - len(lines) + 1)
            if first < 0:
                return []
            self._began, lines = True, lines[first:]
            if progress.bookmark.began_with(lines[0]):
                self._replayed = Bookmark()
            else:
                progress.bookmark = Bookmark()
                progress.runs.expect_overlap()
        if (replayed := self._replayed) is not None:
            lines = replayed.catch_up(progress.bookmark, lines)
            if replayed.lines == progress.bookmark.lines:
                self.report(f"resumed: skipped {replayed.lines:,} rows that were already read")
                progress.bookmark, self._replayed = replayed, None
        return lines

    def _dismiss(self, lines: list[bytes], first: int) -> None:
        """Report the lines above the first row, such as units, which say nothing of the input."""
        assert self._parser is not None
        for line, problem in sorted(self._parser.faults(lines, first).items()):
            self.report(f"line {line} skipped: {problem}")

    def _report_repeats(self) -> None:
        if self._repeats:
            self.report(f"resumed: skipped {self._repeats:,} rows whose times were already learned")
            self._repeats = 0

    def _say_once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self.report(message)

    def _value_and_learn(self, parser: Parser, rows: Arrays) -> Iterable[Sequence[str]]:
        """The rows are cut where a snapshot is due, so that none is valued by its own future."""
        progress, usable = self.progress, self._usable(parser, rows)
        if progress.spelling.on_trial:
            progress.lines_on_trial += rows["line"][usable].tolist()
        values, first = np.empty(len(usable)), 0
        while first < len(usable):
            if progress.rows >= progress.snapshot_due:
                self.refresh()
            room = progress.snapshot_due - progress.rows
            part = slice(first, first + int(np.searchsorted(usable[first:].cumsum(), room)) + 1)
            values[part] = self._values(parser, select(rows, part))
            if usable[part].any():
                chosen = first + np.flatnonzero(usable[part])
                progress.learner.partial_fit(self._log(parser, select(rows, chosen)))
                progress.rows += int(usable[part].sum())
            first = part.stop
        shown = [f"{value:.10g}" if math.isfinite(value) else "" for value in values.tolist()]
        kept = (map(inert, rows["cells"][:, column]) for column in self._kept)
        return zip(map(inert, rows["stamp"]), shown, *kept, strict=True)

    def _usable(self, parser: Parser, rows: Arrays) -> Bools:
        """A terminal row needs neither a state nor a reward, once the state's kinds are known."""
        kinds, ordinary = self.progress.spelling.holds_text, rows["terminal"] == 0
        blanks = {
            name: is_blank(rows[column]) & (ordinary | (name not in kinds))
            for column in parser.state
            for name in [parser.used[column]]
        }
        if "reward" in rows:
            blanks[parser.expressions["reward"].text] = ~np.isfinite(rows["reward"]) & ordinary
        usable = np.ones(len(ordinary), dtype=np.bool_)
        for name, blank in blanks.items():
            self.progress.leave_out(f"no {name}", int(np.count_nonzero(blank & usable)))
            usable &= ~blank
        return usable

    def _values(self, parser: Parser, rows: Arrays) -> Floats:
        values, value = np.full(len(rows["line"]), np.nan), self.progress.snapshot
        if value is not None:
            named = zip(value.columns.state, parser.state, strict=True)
            states = np.column_stack([value.columns.encode(name, rows[k]) for name, k in named])
            for k, name in enumerate(value.columns.state):
                if name in value.columns.categories:
                    self._report_late(name, rows[parser.state[k]][np.isnan(states[:, k])])
            if (known := np.isfinite(states).all(axis=1)).any():
                with np.errstate(all="ignore"):
                    values[known] = value.at(states[known])
        return values

    def _report_late(self, name: str, unseen: Iterable[str]) -> None:
        """During the warm-up, a new category only has to wait for the next snapshot."""
        warm_up = self.progress.learner._warm_up_rows
        if self.progress.snapshot_rows >= warm_up:
            for label in filter(None, dict.fromkeys(unseen)):
                self._say_once(
                    f"category {name} {label}",
                    f"rows in which {name} is {label[:60]!r} get no value, since the first "
                    f"{warm_up:,} rows fixed the categories: start afresh from rows that hold it",
                )

    def _log(self, parser: Parser, rows: Arrays) -> Log:
        spelling, expressions = self.progress.spelling, parser.expressions
        state = {parser.used[column]: rows[column] for column in parser.state}
        labelled = [name for name in state if spelling.holds_text[name]]
        for name in labelled:
            if name not in spelling.on_trial:
                self._say_once(f"text {name}", f"{name} begins with text, so it holds categories")
            if inbox := self.progress.learner._inbox:
                require_categories(name, inbox.columns.categories.get(name, ()))
        payoff = rows["payoff"]
        if "payoff" in expressions and not expressions["payoff"].columns:
            if "terminal" not in expressions:
                raise LogError("a constant payoff is paid where a run ends: give --terminal too")
            payoff = payoff * rows["terminal"]
        columns = Columns(
            tuple(state),
            time=" and ".join(parser.header.names[column] for column in parser.time),
            reward=expressions["reward"].text if "reward" in expressions else "payoff",
            missing=self.request.missing,
            categories=dict.fromkeys(labelled, ()),
        )
        episode = None if parser.episode is None else rows["episode"]
        reward, terminal = rows.get("reward"), rows["terminal"]
        log = Log(rows["time"], state, reward, episode, terminal, payoff, columns=columns)
        assert spelling.clock is not None, "a row has a time"
        log.timebase = spelling.clock.timebase
        return log
