"""Keeping each run's rows in order of time, so that a wrong stamp costs only its own row."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..logs.rows import Arrays
from .decoder import Problems

ENDED_RUNS_KEPT = 10_000
_JUMP_PACES, _JUMPS_KEPT = 10, 8
_PACE_MEMORY, _LONGEST_HISTORY = 16, 1e8  # gaps

Doubted = tuple[float, int, str]  # a row's time, line and text


class Turns(NamedTuple):
    """What to do with a batch, in order. Row −k is the k-th of the `released` lines."""

    rows: list[int]
    only_answered: list[int]  # these three hold places in `rows`
    only_learned: list[int]
    cuts: dict[int, str]  # where a run's clock has come back, so that it begins again
    released: list[tuple[int, bytes]]
    repeats: list[bool]  # for each row that is no later than an earlier input, whether it was in it


@dataclass
class RunTimes:
    """Each run's latest time, and how many of its rows had that time.

    A row that jumps is answered, but is learned only if its run's next row goes on from it.
    """

    going: dict[str, tuple[float, int]] = field(default_factory=dict)
    ended: dict[str, tuple[float, int]] = field(default_factory=dict)
    learned: dict[str, tuple[float, int]] = field(default_factory=dict)  # from an earlier input
    restarts: bool = False  # whether a clock has been seen to start again after an end
    pace: float = 0.0  # the usual gap, once one is known
    doubted: dict[str, Doubted] = field(default_factory=dict)
    # Each run's first time, and then the two ends of its widest and latest jumps. No row was seen
    # before the first or within a jump, so one there is no repeat: the clock may have been wrong.
    unseen: dict[str, tuple[float, ...]] = field(default_factory=dict)

    def expect_overlap(self) -> None:
        """A new input may repeat rows. Where clocks restart, an early time is a new run's."""
        self.learned = ({} if self.restarts else self.ended) | self.going

    def set_pace(self, first_rows: Arrays) -> None:
        times = defaultdict(list)
        for run, time, _ in _columns(first_rows):
            times[run].append(time)
        gaps = np.concatenate([[], *map(np.diff, times.values())])
        if not self.pace and np.any(gaps > 0):
            self.pace = float(np.quantile(gaps[gaps > 0], 0.5, method="lower"))

    def admit(self, rows: Arrays, texts: dict[int, bytes], problems: Problems) -> Turns:
        turns, lines = Turns([], [], [], {}, [], []), rows["line"].tolist()
        for row, (run, time, terminal) in enumerate(_columns(rows)):
            line = lines[row]
            if run in self.learned and self._is_repeat(run, time, texts[line]):
                turns.repeats.append(time >= self._jumps(run)[0])
                continue
            if run in self.doubted:
                self._settle(run, time, turns, problems)
            latest = self.going[run][0] if run in self.going else time
            may_wait = not terminal and run not in self.doubted
            if time < latest and not (may_wait and self._is_unseen(run, time)):
                problems[line] = f"time goes back by {latest - time:g}"
                continue
            if time < latest or (time - latest > _JUMP_PACES * self.pace > 0 and may_wait):
                self.doubted[run] = (time, line, texts[line].decode())
                turns.only_answered.append(len(turns.rows))
            else:
                self._accept(run, time, terminal)
            turns.rows.append(row)
        return turns

    def release_all(self, problems: Problems) -> Turns:
        """At the end of the input, nothing speaks against a jump ahead."""
        turns = Turns([], [], [], {}, [], [])
        for run in list(self.doubted):
            self._settle(run, math.inf, turns, problems)
        return turns

    def _settle(self, run: str, next_time: float, turns: Turns, problems: Problems) -> None:
        (time, line, text), latest = self.doubted[run], self.going[run][0]
        if next_time < min(time, latest) and time > latest and not self._is_unseen(run, next_time):
            return  # the next row is itself out of order
        del self.doubted[run]
        if time > next_time >= latest:
            problems[line] = f"time jumps ahead by {time - latest:g}, and the next row's does not"
        elif time < latest and not time <= next_time < latest:
            problems[line] = f"time goes back by {latest - time:g}"
        else:
            if time < latest:
                turns.cuts[len(turns.rows)] = run
                del self.going[run]
                self.pace = min(self.pace, next_time - time) or self.pace
            self._accept(run, time, False)
            turns.released.append((line, text.encode()))
            turns.only_learned.append(len(turns.rows))
            turns.rows.append(-len(turns.released))

    def _accept(self, run: str, time: float, terminal: bool) -> None:
        latest, ties = self.going.get(run) or self._begin(run, time)
        self.going[run] = (time, ties + 1 if time == latest else 1)
        if self.learned:
            self.learned.pop(run, None)
        gap, pace = time - latest, self.pace
        if gap and not 0.5 * pace < gap < 2 * pace:
            if gap > _JUMP_PACES * pace:
                first, jumps = self._jumps(run)
                widest = max([*jumps, (latest, time)], key=lambda jump: jump[1] - jump[0])
                kept = dict.fromkeys([widest, *jumps[-_JUMPS_KEPT:], (latest, time)])
                self.unseen[run] = (first, *chain.from_iterable(kept))
            self.pace = pace + (min(gap, _JUMP_PACES * pace) - pace) / _PACE_MEMORY or gap
        if terminal:
            self.unseen.pop(run, None)
            self.ended[run] = self.going.pop(run)
            if len(self.ended) > ENDED_RUNS_KEPT:
                del self.ended[next(iter(self.ended))]

    def _begin(self, run: str, time: float) -> tuple[float, int]:
        latest, ties = self.ended.pop(run, (time, 0))
        self.restarts |= time < latest
        self.unseen[run] = (time,)
        return time, ties if time == latest else 0

    def _is_unseen(self, run: str, time: float, lead: float = 0.0) -> bool:
        """A time before the run's first must be so by more than `lead`."""
        (first, jumps), margin = self._jumps(run), _JUMP_PACES * self.pace
        well_within = any(a < time and b - time > min(margin, time - a) for a, b in jumps)
        return well_within or time < first - max(lead, margin)

    def _jumps(self, run: str) -> tuple[float, list[tuple[float, float]]]:
        first, *ends = self.unseen.get(run, (-math.inf,))
        return first, list(zip(ends[::2], ends[1::2], strict=False))

    def _is_repeat(self, run: str, time: float, text: bytes) -> bool:
        latest, ties = self.learned[run]
        if time == latest and ties:
            self.learned[run] = (latest, ties - 1)
            return True
        is_doubted = run in self.doubted and self.doubted[run][2] == text.decode()
        lead = _LONGEST_HISTORY * self.pace  # another input may begin earlier than the last did
        return is_doubted or (time < latest and not self._is_unseen(run, time, lead))


def _columns(rows: Arrays) -> "zip[tuple[str, float, bool]]":
    count = len(rows["time"])
    runs, ends = rows.get("episode", np.full(count, "")), rows.get("terminal", np.zeros(count))
    return zip(runs.tolist(), rows["time"].tolist(), ends.tolist(), strict=True)
