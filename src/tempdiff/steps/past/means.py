"""Running means, which see through noise and show which way things are going."""

import math
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import compiled
from .filter import Block, Part


@dataclass(frozen=True)
class RunningMeans(Part):
    """For each of the `memories`, the mean of each column, with weights e^{−age / memory}.

    It is over a run's rows so far or, if each is `held` until the next, over its time.
    """

    columns: tuple[int, ...]
    memories: tuple[float, ...]
    held: bool = False

    @property
    def outputs(self) -> list[tuple[int, str]]:
        return [(k, f"mean over {memory:.4g}") for memory in self.memories for k in self.columns]

    @property
    def carry(self) -> int:
        return 2 + len(self.memories) + (len(self.memories) + 1) * len(self.columns)

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        inputs, memories = block.table.take(self.columns, axis=1), np.array(self.memories, float)
        _smooth(block.time, block.run, inputs, memories, self.held, carried, added)


@compiled
def _smooth(
    time: Floats,
    run: Ints,
    inputs: Floats,
    memories: Floats,
    held: bool,
    carried: Floats,
    added: Floats,
) -> None:
    """A run carries a flag, its latest time, each memory's weight, its latest row and the means."""
    count, width, gap, fading = len(memories), inputs.shape[1], 0.0, np.ones(len(memories))
    latest = 2 + count
    first_mean = latest + width
    for row in range(len(time)):
        line = run[row]
        if not carried[line, 0]:
            carried[line, 0], carried[line, 1] = 1.0, time[row]
            for k in range(width * (1 + count)):
                carried[line, latest + k] = inputs[row, k % width]
        if time[row] - carried[line, 1] != gap:  # most logs repeat one gap
            gap = time[row] - carried[line, 1]
            for j in range(count):
                fading[j] = math.exp(-gap / memories[j])
        carried[line, 1] = time[row]
        for j in range(count):
            weight = 1 - fading[j] if held else 1.0
            total = carried[line, 2 + j] = weight + fading[j] * carried[line, 2 + j]
            share = weight / total if total else 0.0
            for k in range(width):
                at, new = j * width + k, carried[line, latest + k] if held else inputs[row, k]
                carried[line, first_mean + at] += share * (new - carried[line, first_mean + at])
                added[row, at] = carried[line, first_mean + at]
        for k in range(width):
            carried[line, latest + k] = inputs[row, k]
