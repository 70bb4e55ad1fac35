"""Rows that have arrived, and wait to become steps."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Ints
from ..errors import LogError
from ..logs.blanks import has_blanks
from ..logs.columns import Columns, is_empty
from ..logs.log import Log
from ..logs.times import Timebase
from .records import Rows
from .runs import split_at_endings

BLOCK_ROWS = 16384
_WARM_UP_STEPS = 1024
_ROUNDING = 1e-15


@dataclass
class RowBuffer:
    """Puts logs and single rows on one clock, and gives each open run a number.

    Rows leave in blocks whose size does not depend on how they arrived. That is why a whole
    log, any chunks of it and its single rows all give the same result.
    """

    columns: Columns
    timebase: Timebase
    reward_held: bool | None
    max_gap: float | None
    with_actions: bool = False
    warm_up_rows: int = BLOCK_ROWS
    received: int = 0
    waiting: int = 0
    runs: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    run_numbers: dict[Hashable, int] = field(default_factory=dict)
    latest_times: dict[Hashable, float] = field(default_factory=dict)
    parts: list[Rows] = field(default_factory=list)
    singles: list[float] = field(default_factory=list)  # flat, since appending must be cheap

    @classmethod
    def like(cls, log: Log, with_actions: bool = False) -> "RowBuffer":
        return cls(log.columns, log.timebase, log.reward_held, log.max_gap, with_actions)

    def add_row(
        self, t: float, x: list[float], r: float, episode: Hashable, terminal: bool, payoff: float
    ) -> None:
        latest = self.latest_times.get(episode)
        if latest is None:
            self.run_numbers[episode] = self.runs
            self.runs += 1
        elif t < latest:
            self._require_order(t, latest, f"row {self.received + 1}")
        self.singles += (t, r, self.run_numbers[episode], terminal, payoff, *x)
        self.latest_times[episode] = t
        if terminal:
            del self.run_numbers[episode], self.latest_times[episode]
        self.received += 1
        self.waiting += 1

    def add_log(self, log: Log) -> None:
        rows = Rows.conformed(log, self.columns, self.timebase, self.with_actions)
        labels = log.episode_labels.tolist()
        first, last = log.episode_ends()
        episode = self._number_runs(log, rows, labels, first, last)
        self.columns = self.columns.with_categories_of(log.columns)
        self.run_numbers.update(zip(labels, episode[last].tolist(), strict=True))
        self.latest_times.update(zip(labels, rows.time[last].tolist(), strict=True))
        for ended in np.flatnonzero(rows.terminal[last]).tolist():
            del self.run_numbers[labels[ended]], self.latest_times[labels[ended]]
        for reason, count in log.provenance.left_out.items():
            self.left_out[reason] = self.left_out.get(reason, 0) + count
        self._gather_singles()
        self.parts.append(replace(rows, episode=episode))
        self.received += len(log)
        self.waiting += len(log)

    def adopt_kinds(self, theirs: Columns) -> None:
        """A column that has been empty in all the rows so far may turn out to hold text."""
        own = self.columns
        new = set(theirs.categories).intersection(own.state).difference(own.categories)
        if new and 0 < self.waiting == self.received:
            states = self.peek(self.waiting).state
            empty = {name: () for name in new if is_empty(states[:, own.state.index(name)])}
            self.columns = replace(own, categories=own.categories | empty)

    def _number_runs(
        self, log: Log, rows: Rows, labels: list[Any], first: Ints, last: Ints
    ) -> Ints:
        """Each row's run, numbered by first row as in `add_row`, wherever the log was cut."""
        numbers = np.full(len(labels), -1)
        if self.run_numbers:
            for code, label in enumerate(labels):
                if label in self.run_numbers:
                    t, latest = rows.time[first[code]], self.latest_times[label]
                    self._require_order(t, latest, log.provenance.where(first[code]))
                    numbers[code] = self.run_numbers[label]
        run = rows.episode
        if np.count_nonzero(rows.terminal) > np.count_nonzero(rows.terminal[last]):
            run, starts = split_at_endings(rows)
            labelled = rows.episode[starts]
            numbers, first = np.where(starts == first[labelled], numbers[labelled], -1), starts
        new = np.flatnonzero(numbers < 0)
        numbers[new[np.argsort(first[new])]] = self.runs + np.arange(len(new))
        self.runs += len(new)
        return np.broadcast_to(numbers, len(rows)) if len(numbers) == 1 else numbers[run]

    @staticmethod
    def _require_order(t: float, latest: float, row: str) -> None:
        if t < latest and not math.isclose(t, latest, rel_tol=_ROUNDING):
            raise LogError(
                f"{row}: time goes back by {latest - t:g} from the run's last row; give a "
                "new run its own episode, or call fit to start afresh"
            )

    def cut(self, episode: Hashable) -> None:
        """Let this label's next row begin a new run."""
        self.run_numbers.pop(episode, None)
        self.latest_times.pop(episode, None)

    def close(self, episode: Hashable, t: float, carried: Rows | None) -> None:
        """Add a closing row to an open run, whose last row waits here or has been `carried`."""
        self._gather_singles()
        number = self.run_numbers.get(episode, -1)
        for rows in filter(None, [*reversed(self.parts), carried]):
            if len(last := rows[np.flatnonzero(rows.episode == number)[-1:]]):
                if not last.closing[0]:
                    last = replace(last, payoff=np.zeros(1), closing=~last.closing)
                    self.parts.append(replace(last, time=np.array([t])))
                    self.received, self.waiting = self.received + 1, self.waiting + 1
                return

    def warm_up(self, count: int | None = None) -> Log:
        """The first waiting rows, from which an online learner makes its choices."""
        rows = self.peek(min(self.waiting, count or self.warm_up_rows))
        log = Log(**vars(rows) | dict[str, Any](action=None), columns=self.columns)
        return log.changed(
            timebase=self.timebase,
            reward_held=self.reward_held,
            max_gap=self.max_gap,
            is_excerpt=True,
        )

    def is_warm(self) -> bool:
        """Whether the warm-up is over. It doubles while its runs are too many to have steps."""
        while self.waiting >= self.warm_up_rows:
            earlier, later = self.warm_up().neighbours()
            # Sensor noise shows in two steps in a row. Runs that have only one must not wait long.
            pairs = np.count_nonzero(earlier[1:] == later[:-1])
            if max(pairs, np.count_nonzero(later < self.warm_up_rows // 4)) >= _WARM_UP_STEPS:
                return True
            self.warm_up_rows *= 2
        return False

    def peek(self, count: int) -> Rows:
        self._gather_singles()
        if len(self.parts[0]) >= count:
            return self.parts[0][:count]
        parts = []
        for part in self.parts:
            parts.append(part[:count])
            count -= len(parts[-1])
        return Rows.join(parts)

    def has_blanks(self, count: int) -> bool:
        """Among the first `count` waiting rows."""
        self._gather_singles()
        for part in self.parts:
            if count <= 0 or has_blanks(part.state[:count]):
                return count > 0
            count -= len(part)
        return False

    def take(self, count: int) -> Rows:
        rows = self.peek(count)
        self.waiting -= len(rows)
        spent = 0
        while spent < len(self.parts) and len(self.parts[spent]) <= count:
            count -= len(self.parts[spent])
            spent += 1
        del self.parts[:spent]
        if self.parts:
            self.parts[0] = self.parts[0][count:]
        return rows

    def release(self) -> None:
        """Copy what is left of the last log, so that the log itself can be freed or changed."""
        if self.parts:
            self.parts[-1] = Rows.join(self.parts[-1:])

    def compact(self) -> None:
        """Join the waiting rows into one part, so that saving them takes a few arrays."""
        self._gather_singles()
        if len(self.parts) > 1:
            self.parts = [Rows.join(self.parts)]

    def _gather_singles(self) -> None:
        if self.singles:
            table = np.fromiter(self.singles, np.float64, len(self.singles)).reshape(
                -1, 5 + len(self.columns.state)
            )
            t, r, run, terminal, payoff = table[:, :5].T
            state = np.ascontiguousarray(table[:, 5:])
            marks = (terminal != 0, payoff, np.zeros(len(t), np.bool_))
            self.parts.append(Rows(t, state, r, run.astype(np.int64), *marks, state[:, :0]))
            self.singles = []
