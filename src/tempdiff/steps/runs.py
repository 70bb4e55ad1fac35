"""Telling runs apart, and keeping what each carries from one block of rows to the next."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..arrays import Floats, Ints
from .records import Rows

OpenRuns = dict[int, Floats]


@contextmanager
def resumed(runs: OpenRuns, episode: Ints, width: int) -> Iterator[tuple[Ints, Floats]]:
    """A table of what these runs carry, to change in place, and each entry's line in it.

    A new run carries zeros, and one whose first number is left at zero is forgotten.
    """
    episodes, line = np.unique(episode, return_inverse=True)
    nothing = np.zeros(width)
    table = np.array([runs.pop(each, nothing) for each in episodes.tolist()])
    table = table.reshape(len(episodes), width)
    yield line, table
    going = table[:, 0] > 0
    runs.update(zip(episodes[going].tolist(), table[going], strict=True))


def split_at_endings(rows: Rows) -> tuple[Ints, Ints]:
    """Each row's run, where a label goes on after an end, and the first row of each run."""
    order = np.argsort(rows.episode, kind="stable")
    begins = np.append(True, (np.diff(rows.episode[order]) != 0) | rows.terminal[order][:-1])
    run = np.empty(len(rows), np.int64)
    run[order] = begins.cumsum() - 1
    return run, order[begins]
