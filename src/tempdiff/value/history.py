"""Causally smoothed copies of the readings, which see through noise and hint at what is hidden."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..compiled import compiled
from ..logs.columns import Columns
from ..steps import Rows


@dataclass(frozen=True)
class History:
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

    def states(self, rows: Rows) -> Floats:
        readings = rows.state.take(self.smoothed, axis=1)
        runs = np.unique(rows.episode, return_inverse=True)[1]
        time, terminal = np.array(rows.time), np.array(rows.terminal)
        copies = (_smooth(time, readings, runs, terminal, memory) for memory in self.memories)
        return np.hstack([rows.state, *copies])


@compiled
def _smooth(time: Floats, readings: Floats, runs: Ints, terminal: Bools, memory: float) -> Floats:
    """The mean of a run's rows so far, each weighted by e^{−age / memory}."""
    means, weights = readings.copy(), np.ones(len(time))
    latest = np.full(runs.max() + 1, -1)
    for row in range(len(time)):
        before = latest[runs[row]]
        if before >= 0:
            weights[row] += weights[before] * math.exp((time[before] - time[row]) / memory)
            for k in range(readings.shape[1]):
                means[row, k] = (
                    means[before, k] + (readings[row, k] - means[before, k]) / weights[row]
                )
        latest[runs[row]] = -1 if terminal[row] else row
    return means
