"""A log's steps, grouped by run, whether the log is in memory or in chunks."""

from dataclasses import replace

import numpy as np

from ..learners.inbox import Inbox
from ..logs.chunks import Chunks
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


def gather(chunks: Chunks, stepper: Stepper) -> tuple[Rows, Steps]:
    """The steps, and a table of just the rows at which they start and end."""
    inbox, tables, parts, kept = Inbox.like(chunks.digest.log), [], [], 0

    def keep(rows: Rows, patience: int | None) -> None:
        nonlocal kept
        table, steps = stepper.advance(rows, patience)
        used, position = np.unique([steps.first_row, steps.last_row], return_inverse=True)
        first, last = kept + position.reshape(2, -1)
        tables.append(table[used])
        # Slices would hold on to the stepper's whole buffers.
        compact = Steps(*(column.copy() for column in vars(steps).values()))
        parts.append(replace(compact, first_row=first, last_row=last))
        kept += len(used)

    for chunk in chunks:
        inbox.add_log(chunk)
        keep(inbox.take(inbox.waiting), None)
    keep(tables[0][:0], 0)
    rows, steps = Rows.join(tables), Steps.join(parts)
    tables.clear()
    parts.clear()
    return rows, steps.take(np.argsort(steps.episode, kind="stable"))
