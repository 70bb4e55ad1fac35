"""All that a stream has read and learned. A checkpoint is a model file that also holds this."""

import zlib
from dataclasses import dataclass, field, fields, replace
from typing import Any

from ..arrays import Floats
from ..bases.general import General
from ..errors import DivergenceError, LogError
from ..learners import Learner
from ..learners.session import Session
from ..logs.request import Request
from ..model import ValueModel
from ..steps import RowBuffer
from ..steps.buffer import BLOCK_ROWS
from .history import History
from .order import RunTimes
from .parser import Spelling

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
    samples: list[int] = field(default_factory=list)  # of lines 1, 2, 4, ..., to tell soon

    def advance(self, lines: list[bytes]) -> None:
        if lines:
            self.first = self.first if self.lines else zlib.crc32(lines[0])
            self.digest = zlib.crc32(b"\n".join([*lines[:-1], b""]), self.next_digest)
            self.next_digest = zlib.crc32(lines[-1] + b"\n", self.digest)
            known = self.lines.bit_length() == len(self.samples)  # format 1 kept none
            while known and (place := 2 ** len(self.samples) - self.lines) <= len(lines):
                self.samples.append(zlib.crc32(lines[place - 1]))
            self.lines += len(lines)

    def began_with(self, line: bytes) -> bool:
        return self.lines > 0 and zlib.crc32(line) == self.first

    def catch_up(self, goal: "Bookmark", lines: list[bytes]) -> list[bytes]:
        """Pass over the lines that `goal` has read, and give the rest."""
        count = goal.lines - self.lines
        self.advance(lines[:count])
        pairs = zip(self.samples, goal.samples[: (goal.lines - 1).bit_length()], strict=False)
        if any(a != b for a, b in pairs) or (
            self.lines == goal.lines and self.digest != goal.digest
        ):
            raise goal.mismatch(f"its first {goal.lines:,} lines differ")
        return lines[count:]

    @staticmethod
    def mismatch(how: str) -> LogError:
        return LogError(
            f"the input begins like the one in the checkpoint, but {how}: send the same lines, "
            "or only new ones, or use a new --checkpoint"
        )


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
    # What each run carries, by its label, to fill the blanks of the rows that are valued.
    last_rows: dict[Any, Floats] = field(default_factory=dict)
    history: History | None = None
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
        # As in `fit`, one who says what to learn gets just that.
        if isinstance(learner.basis, General) and learner.trace is None and learner.step is None:
            progress.history = History()
        return progress

    def choose_history(self, wanted: bool | None) -> None:
        """Unlike the settings, this may change on resuming. None leaves it as it is."""
        if wanted:
            self.history = self.history or History()
            self.history.force()
        elif wanted is not None:
            self.history = None

    @property
    def rows_to_go(self) -> int:
        """Until a snapshot or a fit of the past is due."""
        rows = self.snapshot_due - self.rows
        return min(rows, self.history.rows_to_go) if self.history else rows

    def model(self, audited: bool = True) -> ValueModel:
        """Unless it is `audited`, it is a snapshot, which has no intervals and no `pasts`."""
        value = self.learner.model if audited else self.learner.snapshot(audited=False)
        left_out = value.facts.left_out | dict(sorted(self.left_out.items()))
        value = replace(value, facts=replace(value.facts, left_out=left_out))
        if audited and self.history:
            self.history.refresh(self.learner)
            return replace(value, pasts=self.history.pasts)
        return value

    def refresh(self) -> str | None:
        """Take a snapshot, or say why the rows so far do not allow one."""
        self.snapshot_rows = self.rows
        if self.rows >= self.snapshot_due:
            self.snapshot_due += min(self.snapshot_due // 8, BLOCK_ROWS)
        model = self.model_or_reason(audited=False)
        if isinstance(model, str):
            return model
        self.snapshot = model
        return None

    def leave_out(self, reason: str, count: int) -> None:
        if count:
            self.left_out[reason] = self.left_out.get(reason, 0) + count

    def model_or_reason(self, audited: bool = True) -> ValueModel | str:
        try:
            return self.model(audited)
        except DivergenceError:
            raise
        except LogError as error:
            return str(error)


def _shown(setting: object) -> str:
    if isinstance(setting, tuple):
        return ",".join(map(str, setting)) or "unset"
    return "unset" if setting is None else str(setting)
