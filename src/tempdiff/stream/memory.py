"""Remembering what has been read, so that no row is learned twice."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Bools
from ..errors import LogError
from ..logs.rows import Arrays
from .decoder import Problems

ENDED_RUNS_KEPT = 10_000


@dataclass
class Bookmark:
    """How many lines of an input have been read, with hashes by which to know them again.

    The newest line is not in `digest`, since its writer may have been stopped halfway.
    """

    lines: int = 0
    first: int = 0
    digest: int = 0
    next_digest: int = 0

    def advance(self, lines: list[bytes]) -> None:
        if lines:
            self.first = self.first if self.lines else zlib.crc32(lines[0])
            self.digest = zlib.crc32(b"\n".join([*lines[:-1], b""]), self.next_digest)
            self.next_digest = zlib.crc32(lines[-1] + b"\n", self.digest)
            self.lines += len(lines)

    def began_with(self, line: bytes) -> bool:
        return self.lines > 0 and zlib.crc32(line) == self.first

    def catch_up(self, goal: "Bookmark", lines: list[bytes]) -> list[bytes]:
        """Pass over the lines that `goal` has read, and give the rest."""
        count = goal.lines - self.lines
        self.advance(lines[:count])
        if self.lines == goal.lines and self.digest != goal.digest:
            raise LogError(
                f"the input begins like the one in the checkpoint, but its first {goal.lines:,} "
                "lines differ: send the same lines, or only new ones, or use a new --checkpoint"
            )
        return lines[count:]


@dataclass
class RunTimes:
    """Each run's latest time, and how many of its rows had that time."""

    going: dict[str, tuple[float, int]] = field(default_factory=dict)
    ended: dict[str, tuple[float, int]] = field(default_factory=dict)
    learned: dict[str, tuple[float, int]] = field(default_factory=dict)  # from an earlier input
    restarts: bool = False  # whether a clock has been seen to start again after an end

    def expect_overlap(self) -> None:
        """A new input may repeat rows. Where clocks restart, an early time is a new run's."""
        self.learned = ({} if self.restarts else self.ended) | self.going

    def admit(self, rows: Arrays, problems: Problems) -> tuple[Bools, int]:
        """Which rows are new and in order, and how many are already learned."""
        count = len(rows["time"])
        admitted, repeats = np.ones(count, dtype=np.bool_), 0
        runs, ends = rows.get("episode", np.full(count, "")), rows.get("terminal", np.zeros(count))
        columns = (runs.tolist(), rows["time"].tolist(), ends.tolist())
        for row, (run, time, terminal) in enumerate(zip(*columns, strict=True)):
            if run in self.learned and self._is_repeat(run, time):
                admitted[row], repeats = False, repeats + 1
                continue
            latest, ties = self.going.get(run) or self._begin(run, time)
            if time < latest:
                admitted[row] = False
                problems[int(rows["line"][row])] = f"time goes back by {latest - time:g}"
                continue
            self.going[run] = (time, ties + 1 if time == latest else 1)
            if terminal:
                self.ended[run] = self.going.pop(run)
                if len(self.ended) > ENDED_RUNS_KEPT:
                    del self.ended[next(iter(self.ended))]
        return admitted, repeats

    def _begin(self, run: str, time: float) -> tuple[float, int]:
        latest, ties = self.ended.pop(run, (time, 0))
        self.restarts |= time < latest
        return time, ties if time == latest else 0

    def _is_repeat(self, run: str, time: float) -> bool:
        latest, ties = self.learned[run]
        if time == latest and ties:
            self.learned[run] = (latest, ties - 1)
        elif time >= latest:
            del self.learned[run]
        return run in self.learned
