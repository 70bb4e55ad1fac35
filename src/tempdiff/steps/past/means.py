"""Running means, which see through noise and show which way things are going."""

import math
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import compiled
from .filter import Block, Part


@dataclass(frozen=True)
class RunningMeans(Part):
    """For each of the `memories`, the mean of each column, with weights e^{−age / memory}."""

    columns: tuple[int, ...]
    memories: tuple[float, ...]

    @property
    def outputs(self) -> list[tuple[int, str]]:
        return [(k, f"mean over {memory:.4g}") for memory in self.memories for k in self.columns]

    @property
    def carry(self) -> int:
        return 1 + len(self.memories) * (1 + len(self.columns))

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        inputs = block.table.take(self.columns, axis=1)
        _smooth(block.time, block.run, inputs, np.array(self.memories, float), carried, added)


@compiled
def _smooth(
    time: Floats, run: Ints, inputs: Floats, memories: Floats, carried: Floats, means: Floats
) -> None:
    """A run carries its latest time, and for each memory the total weight and the means."""
    width, gap, fading = inputs.shape[1], -1.0, np.empty(len(memories))
    for row in range(len(time)):
        past = carried[run[row]]
        if past[1] and time[row] - past[0] != gap:  # most logs repeat one gap
            gap = time[row] - past[0]
            for j in range(len(memories)):
                fading[j] = math.exp(-gap / memories[j])
        past[0] = time[row]
        for j in range(len(memories)):
            at = 1 + j * (1 + width)
            past[at] = 1 + (past[at] * fading[j] if past[at] else 0.0)
            share = 1 / past[at]
            for k in range(width):
                past[at + 1 + k] += share * (inputs[row, k] - past[at + 1 + k])
                means[row, j * width + k] = past[at + 1 + k]
