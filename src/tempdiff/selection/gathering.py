"""A log's steps, grouped by run, whether the log is in memory or in chunks."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..learners import CTLSTD
from ..learners.session import Session
from ..logs.log import Log
from ..steps import Rows, Stepper, Steps

_MOST_NUMBERS = 12_000_000


def grouped_rows(log: Log) -> Rows:
    rows = Rows.of(log)
    if len(log.episode_labels) == 1 or (rows.episode[1:] >= rows.episode[:-1]).all():
        return rows
    return rows[np.argsort(rows.episode, kind="stable")]


def most_steps(dimension: int) -> int:
    """How many steps of a chunked log can be kept in memory."""
    return _MOST_NUMBERS // (3 * dimension + 18)


@dataclass
class Record:
    """Steps, with tables of just the rows at which they start and end."""

    tables: list[Rows] = field(default_factory=list)
    parts: list[Steps] = field(default_factory=list)
    rows: int = 0

    def add(self, table: Rows, steps: Steps) -> None:
        used, position = np.unique([steps.first_row, steps.last_row], return_inverse=True)
        first, last = self.rows + position.reshape(2, -1)
        self.tables.append(table[used])
        # Slices would hold on to the stepper's whole buffers.
        compact = Steps(*(column.copy() for column in vars(steps).values()))
        self.parts.append(replace(compact, first_row=first, last_row=last))
        self.rows += len(used)

    def grouped(self) -> tuple[Rows, Steps]:
        rows, steps = Rows.join(self.tables), Steps.join(self.parts)
        self.tables, self.parts = [], []
        return rows, steps.take(np.argsort(steps.episode, kind="stable"))

    def __deepcopy__(self, memo: object) -> "Record":
        return self  # a learner takes its last steps on a copy of itself, and they belong here too


@dataclass
class _RecordingStepper(Stepper):
    record: Record = field(default_factory=Record)

    def feed(self, rows: Rows, patience: int | None = None) -> Steps:
        table, steps = self.advance(rows, patience)
        self.record.add(table, steps)
        return steps


@dataclass(eq=False)
class RecordingLearner(CTLSTD):
    """For one `fit`. Keeping its steps spares a second pass over a long log."""

    record: Record = field(default_factory=Record, init=False)

    def _start(self, log: Log, complete: bool) -> Session:
        session = super()._start(log, complete)
        return replace(
            session, stepper=_RecordingStepper(**vars(session.stepper), record=self.record)
        )
