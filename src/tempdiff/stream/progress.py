"""All that a stream has read and learned. A checkpoint is a model file that also holds this."""

import zlib
from dataclasses import dataclass, field, fields, replace

import numpy as np

from ..arrays import Bools
from ..errors import DivergenceError, LogError
from ..learners import Learner
from ..learners.session import Session
from ..logs.request import Request
from ..logs.rows import Arrays
from ..model import ValueModel
from ..steps import RowBuffer
from ..steps.buffer import BLOCK_ROWS
from .decoder import Problems
from .parser import Spelling

ENDED_RUNS_KEPT = 10_000
FIRST_SNAPSHOT_ROWS = 32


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


@dataclass
class Progress:
    settings: dict[str, str]  # as the user gave them
    learned: Session | RowBuffer | None = None  # the state of the learner, while in a file
    spelling: Spelling | None = None  # until the first row
    bookmark: Bookmark = field(default_factory=Bookmark)
    runs: RunTimes = field(default_factory=RunTimes)
    left_out: dict[str, int] = field(default_factory=dict)
    rows: int = 0
    snapshot: ValueModel | None = None
    snapshot_rows: int = 0
    snapshot_due: int = FIRST_SNAPSHOT_ROWS
    held: dict[int, str] = field(default_factory=dict)  # the first rows, by line, until learned
    learner: Learner = field(init=False)

    @classmethod
    def start(cls, request: Request, learner: Learner) -> "Progress":
        if request.terminal == "last":
            raise LogError(
                "a stream cannot know that a row is its run's last: give --terminal a column or "
                "an expression"
            )
        if request.reward is None and request.payoff is None:
            raise LogError("there is nothing to value: give --reward (it may be 1) or --payoff")
        chosen = {part.name: getattr(learner, part.name) for part in fields(learner) if part.init}
        del chosen["threads"]
        settings = vars(request) | chosen | {"method": learner.method}
        progress = cls({name: _shown(setting) for name, setting in settings.items()})
        progress.learner = learner
        return progress

    def model(self) -> ValueModel:
        value = self.learner.model
        left_out = value.facts.left_out | dict(sorted(self.left_out.items()))
        return replace(value, facts=replace(value.facts, left_out=left_out))

    def refresh(self) -> str | None:
        """Take a snapshot, or say why the rows so far do not allow one."""
        self.snapshot_rows = self.rows
        if self.rows >= self.snapshot_due:
            self.snapshot_due += min(self.snapshot_due // 8, BLOCK_ROWS)
        model = self.model_or_reason()
        if isinstance(model, str):
            return model
        self.snapshot = model
        return None

    def leave_out(self, reason: str, count: int) -> None:
        if count:
            self.left_out[reason] = self.left_out.get(reason, 0) + count

    def model_or_reason(self) -> ValueModel | str:
        try:
            return self.model()
        except DivergenceError:
            raise
        except LogError as error:
            return str(error)


def _shown(setting: object) -> str:
    if isinstance(setting, tuple):
        return ",".join(map(str, setting)) or "unset"
    return "unset" if setting is None else str(setting)
