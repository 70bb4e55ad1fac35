"""All that a stream has learned. A checkpoint is a model file that holds this as well."""

import glob
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from ..errors import DivergenceError, LogError
from ..files import PathLike
from ..learners import Learner
from ..learners.session import BLOCK_ROWS
from ..logs.request import Request
from ..logs.tables.cells import Numerals
from ..logs.tables.dialect import Dialect
from ..value import ValueFunction, archive
from ..value.loading import loadable_kinds
from .clock import Clock
from .memory import Bookmark, RunTimes
from .parser import Spelling

FIRST_SNAPSHOT_ROWS = 32


@dataclass
class Progress:
    settings: dict[str, str]  # as the user gave them
    learner: Learner
    spelling: Spelling | None = None  # until the first row
    bookmark: Bookmark = field(default_factory=Bookmark)
    runs: RunTimes = field(default_factory=RunTimes)
    left_out: dict[str, int] = field(default_factory=dict)
    rows: int = 0
    snapshot: ValueFunction | None = None
    snapshot_rows: int = 0
    snapshot_due: int = FIRST_SNAPSHOT_ROWS
    held: dict[int, str] = field(default_factory=dict)  # the first rows, by line, until learned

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
        return cls({name: _shown(setting) for name, setting in settings.items()}, learner)

    def model(self) -> ValueFunction:
        value = self.learner.value
        left_out = value.facts.left_out | dict(sorted(self.left_out.items()))
        return replace(value, facts=replace(value.facts, left_out=left_out))

    def refresh(self) -> str | None:
        """Take a snapshot, or say why the rows so far do not allow one."""
        self.snapshot_rows = self.rows
        if self.rows >= self.snapshot_due:
            self.snapshot_due += min(self.snapshot_due // 8, BLOCK_ROWS)
        model = self._model_or_reason()
        if isinstance(model, str):
            return model
        self.snapshot = model
        return None

    def leave_out(self, reason: str, count: int) -> None:
        if count:
            self.left_out[reason] = self.left_out.get(reason, 0) + count

    def save(self, path: PathLike, learned: "Progress") -> None:
        """The file's model is that of `learned`, which has also learned any rows held here."""
        if self.learner._inbox is not None:
            self.learner._inbox.compact()
        model = learned._model_or_reason()
        archive.write(path, None if isinstance(model, str) else model, progress=self)

    def resumed_from(self, path: PathLike) -> "Progress":
        """The checkpoint's progress, if it was made with these settings."""
        kinds = [Progress, Spelling, Dialect, Numerals, Clock, Bookmark, RunTimes]
        saved = archive.read(
            path, [*loadable_kinds(), *kinds], [self.learner.basis], part="progress"
        )
        if not isinstance(saved, Progress):
            raise LogError(f"{path} is a model, not a checkpoint: give --checkpoint another name")
        for name, now in self.settings.items():
            if (before := saved.settings.get(name, now)) != now:
                raise LogError(
                    f"{path} was made with --{name.replace('_', '-')} {before}, and now it is "
                    f"{now}: use the same settings, or a new --checkpoint"
                )
        target = Path(path).resolve()
        for draft in target.parent.glob(f".{glob.escape(target.name)}.{'[0-9a-f]' * 8}.part"):
            draft.unlink()  # a kill in the middle of a write left it
        return saved

    def _model_or_reason(self) -> ValueFunction | str:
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
