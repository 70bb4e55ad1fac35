"""A stream's use of the past: the automatic fit, made again and again on the latest rows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats
from ..bases.general import General
from ..errors import LogError
from ..learners import Learner
from ..learners.automatic import fit_like
from ..logs.chunks import Chunks
from ..logs.log import Log
from ..logs.rows import Arrays, select
from ..model import ValueModel
from ..steps import RowBuffer, Rows
from ..steps.buffer import BLOCK_ROWS
from .tracker import Tracker

FIRST_FIT_ROWS = 256
WINDOW_ROWS, _WINDOW_NUMBERS = 65_536, 2**21
_MOST_MISSES, _MOST_PARTS = 4, 64
_FEWEST_HORIZONS = 30  # on fewer, the past often wins by chance
_NO_RUN = -1


@dataclass
class History:
    """Fits are due at counts of rows, so neither reads nor stops can change them."""

    forced: bool = False
    window: RowBuffer | None = None
    due: int = FIRST_FIT_ROWS
    misses: int = 2  # fits in a row in which the past lost. Each doubles the wait for the next.
    tracker: Tracker | None = None  # while the past wins

    @property
    def rows_to_go(self) -> int:
        return self.due - (self.window.received if self.window else 0)

    @property
    def pasts(self) -> tuple[ValueModel, ...]:
        return self.tracker.model.pasts if self.tracker else ()

    def force(self) -> None:
        """Use the past from now on, however long the next fit was to wait."""
        if self.window and not self.forced:
            self.due = max(self.window.received, FIRST_FIT_ROWS)
        self.forced = True

    def refresh(self, learner: Learner) -> None:
        """Fit again if that is due, and bring each open run up to date through the new filter."""
        if (window := self.window) is None or self.rows_to_go > 0:
            return
        log, self.tracker = window.warm_up(window.waiting), None
        wait = min(window.received // 4, WINDOW_ROWS)
        if self.forced or _horizons(log, learner) >= _FEWEST_HORIZONS:
            model = self._fit(log, learner)
            self.tracker = Tracker.after(model, window) if model and model.pasts else None
            self.misses = 0 if self.tracker else min(self.misses + 1, _MOST_MISSES)
            wait <<= self.misses
        self.due = window.received + wait

    def _fit(self, log: Log, learner: Learner) -> ValueModel | None:
        candidate = None if isinstance(learner.basis, General) else learner.basis
        try:
            return fit_like(learner, Chunks.whole(log), self.forced or None, candidate)
        except LogError:  # such as that no run has ended in these rows
            return None

    def follow(
        self, rows: Arrays, learned: Bools, alone: Floats, read: Callable[[Arrays], Log]
    ) -> Floats:
        """Each row's value, given that of its reading `alone`. Only the `learned` leave a mark."""
        tracker = self.tracker
        assert tracker is not None
        values, used = alone.copy(), np.flatnonzero(learned | np.isfinite(alone))
        stretches = [
            tracker.advance(_with_rewards(self.add(read(own)), own))
            if learned[part[0]]
            else tracker.glance(self._aside(own, read))
            for part in np.split(used, 1 + np.flatnonzero(np.diff(learned[used])))
            if len((own := select(rows, part))["time"])
        ]
        if stretches:
            values[used] = tracker.values(stretches, alone[used])
        return values

    def note_outage(self, label: Hashable, time: float) -> None:
        if window := self.window:
            before = window.received
            window.close(label, time, None)
            if self.tracker and window.received > before:
                self.tracker.advance(window.parts[-1])
            self._trim(window)

    def cut(self, label: Hashable) -> None:
        """Let this label's next row begin a new run."""
        if window := self.window:
            if self.tracker:
                self.tracker.forget(window.run_numbers.get(label, _NO_RUN))
            window.cut(label)

    def add(self, log: Log) -> Rows:
        window = self.window = self.window or RowBuffer.like(log)
        window.add_log(log)
        added = window.parts[-1]
        self._trim(window)
        return added

    def _aside(self, rows: Arrays, read: Callable[[Arrays], Log]) -> Rows:
        """Rows that a log would refuse, for want of a reward or of order."""
        window = self.window
        assert window is not None, "a tracker comes from a window"
        times = rows["time"].tolist()
        labels = rows["episode"].tolist() if "episode" in rows else [None] * len(times)
        numbers = [
            window.run_numbers[label] if time >= window.latest_times.get(label, np.inf) else _NO_RUN
            for label, time in zip(labels, times, strict=True)
        ]
        log = read(rows | {"episode": np.arange(len(times)), "reward": np.zeros(len(times))})
        return _with_rewards(replace(Rows.of(log), episode=np.array(numbers)), rows)

    def _trim(self, window: RowBuffer) -> None:
        size = min(max(_WINDOW_NUMBERS // len(window.columns.state), BLOCK_ROWS), WINDOW_ROWS)
        if window.waiting > size:
            window.take(window.waiting - size)
        if len(window.parts) > _MOST_PARTS:
            window.compact()


def _horizons(log: Log, learner: Learner) -> float:
    """How many times over the rows cover the horizon, or see a run end."""
    earlier, later = log.neighbours()
    duration = np.sum(log.time[later] - log.time[earlier])
    return float(duration * learner.target_for(log.timebase).discount_rate + log.terminal.sum())


def _with_rewards(checked: Rows, rows: Arrays) -> Rows:
    """A log gives a terminal row the reward of some other row, which may be a later one."""
    return replace(checked, reward=rows.get("reward", checked.reward))
