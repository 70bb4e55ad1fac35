"""A state from each run's past: running means, which see through noise."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..compiled import compiled
from ..logs.columns import Columns
from .records import Rows

OpenRuns = dict[int, Floats]  # what each run carries from one block to the next


@contextmanager
def resumed(runs: OpenRuns, episode: Ints, width: int) -> Iterator[tuple[Ints, Floats]]:
    """A table of what these runs carry, to change in place, and each entry's line in it.

    A new run carries zeros, and one whose first number is left at zero is forgotten.
    """
    episodes, line = np.unique(episode, return_inverse=True)
    nothing = np.zeros(width)
    table = np.array([runs.pop(each, nothing) for each in episodes.tolist()]).reshape(-1, width)
    yield line, table
    going = table[:, 0] > 0
    runs.update(zip(episodes[going].tolist(), table[going], strict=True))


@dataclass(frozen=True)
class Filter:
    """For each of the `memories`, a running mean of each of the `smoothed` columns."""

    readings: Columns
    smoothed: tuple[int, ...]
    memories: tuple[float, ...]

    @property
    def columns(self) -> Columns:
        names = self.readings.state
        copies = [
            f"{names[k]}, running mean {number}"
            for number in range(1, len(self.memories) + 1)
            for k in self.smoothed
        ]
        return replace(self.readings, state=(*names, *copies))

    def apply(self, rows: Rows, runs: OpenRuns) -> Rows:
        """The rows with the means added to their state. `runs` goes on to the next rows."""
        readings, memories = rows.state.take(self.smoothed, axis=1), np.array(self.memories)
        shape = (len(memories), 2 + len(self.smoothed))
        with resumed(runs, rows.episode, math.prod(shape)) as (line, table):
            columns = (np.array(rows.time), readings, line, np.array(rows.terminal))
            means = _smooth(*columns, memories, table.reshape(-1, *shape))
        return replace(rows, state=np.hstack([rows.state, means]))


@compiled
def _smooth(
    time: Floats, readings: Floats, line: Ints, terminal: Bools, memories: Floats, table: Floats
) -> Floats:
    """The mean of a run's rows so far, each weighted by e^{−age / memory}.

    `table[run, memory]` holds the total weight, the latest time, and then the means.
    """
    width = readings.shape[1]
    means = np.empty((len(time), len(memories) * width))
    for row in range(len(time)):
        for j in range(len(memories)):
            past = table[line[row], j]
            weight = 1 + (past[0] * math.exp((past[1] - time[row]) / memories[j]) if past[0] else 0)
            for k in range(width):
                past[2 + k] += (readings[row, k] - past[2 + k]) / weight
                means[row, j * width + k] = past[2 + k]
            past[0], past[1] = weight, time[row]
        if terminal[row]:
            table[line[row]] = 0.0
    return means
