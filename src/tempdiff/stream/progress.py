"""All that a stream has learned. A checkpoint is a model file that holds this as well."""

from dataclasses import dataclass, field, fields, replace

from ..errors import DivergenceError, LogError
from ..learners import Learner
from ..learners.session import Session
from ..logs.request import Request
from ..model import ValueModel
from ..steps import RowBuffer
from ..steps.buffer import BLOCK_ROWS
from .memory import Bookmark, RunTimes
from .parser import Spelling

FIRST_SNAPSHOT_ROWS = 32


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
