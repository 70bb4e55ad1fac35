"""All that a stream has learned. A checkpoint is a model file that holds this as well."""

import glob
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from ..errors import DivergenceError, LogError
from ..files import PathLike
from ..learners import Learner
from ..learners.session import BLOCK_ROWS
from ..value import ValueFunction, archive
from ..value.loading import loadable_kinds
from .cells import Clock
from .header import Header, Request
from .memory import Bookmark, RunTimes
from .parser import Spelling

FIRST_SNAPSHOT_ROWS = 32


@dataclass
class Progress:
    settings: dict[str, str]  # as the user gave them
    learner: Learner
    spelling: Spelling = field(default_factory=Spelling)
    bookmark: Bookmark = field(default_factory=Bookmark)
    runs: RunTimes = field(default_factory=RunTimes)
    left_out: dict[str, int] = field(default_factory=dict)
    rows: int = 0
    snapshot: ValueFunction | None = None
    snapshot_rows: int = 0
    snapshot_due: int = FIRST_SNAPSHOT_ROWS
    lines_on_trial: list[int] = field(default_factory=list)  # see `Spelling`

    @classmethod
    def start(cls, request: Request, learner: Learner) -> "Progress":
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

    def unlearn(self) -> list[int]:
        """Start the learning afresh, and give the lines that were learned on trial."""
        lines, self.lines_on_trial = self.lines_on_trial, []
        self.learner, self.runs, self.rows = replace(self.learner), RunTimes(), 0
        self.snapshot, self.snapshot_rows, self.snapshot_due = None, 0, FIRST_SNAPSHOT_ROWS
        return lines

    def leave_out(self, reason: str, count: int) -> None:
        if count:
            self.left_out[reason] = self.left_out.get(reason, 0) + count

    def save(self, path: PathLike) -> None:
        if self.learner._inbox is not None:
            self.learner._inbox.compact()
        model = self._model_or_reason()
        archive.write(path, None if isinstance(model, str) else model, progress=self)

    def resumed_from(self, path: PathLike) -> "Progress":
        """The checkpoint's progress, if it was made with these settings."""
        kinds = [*loadable_kinds(), Progress, Spelling, Header, Clock, Bookmark, RunTimes]
        saved = archive.read(path, kinds, [self.learner.basis], part="progress")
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
