"""First-order lags, which weigh the past by time where running means weigh it by row."""

import math
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import compiled
from .filter import Block, Part


@dataclass(frozen=True)
class Lags(Part):
    """For each of the `memories`, z' = (x − z) / memory along straight lines between the rows.

    z starts at a run's first reading. So x − z sums the recent moves of an exact reading, however
    the rows are spaced, and those are what reveal a hidden driver.
    """

    columns: tuple[int, ...]
    memories: tuple[float, ...]

    @property
    def outputs(self) -> list[tuple[int, str]]:
        return [(k, f"lagged by {memory:.4g}") for memory in self.memories for k in self.columns]

    @property
    def carry(self) -> int:
        return 2 + (1 + len(self.memories)) * len(self.columns)

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        inputs = block.table.take(self.columns, axis=1)
        _lag(block.time, block.run, inputs, np.array(self.memories, float), carried, added)


@compiled
def _lag(
    time: Floats, run: Ints, inputs: Floats, memories: Floats, carried: Floats, lagged: Floats
) -> None:
    """A run carries whether it has begun, its latest time and readings, and each x − z."""
    width = inputs.shape[1]
    for row in range(len(time)):
        past = carried[run[row]]
        for j in range(len(memories)):
            span = (time[row] - past[1]) / memories[j] if past[0] else math.inf
            lost = -math.expm1(-span)
            share = lost / span if span else 1.0
            for k in range(width):
                at = 2 + (1 + j) * width + k
                past[at] += share * (inputs[row, k] - past[2 + k]) - lost * past[at]
                lagged[row, j * width + k] = inputs[row, k] - past[at]
        past[0], past[1] = 1.0, time[row]
        for k in range(width):
            past[2 + k] = inputs[row, k]
