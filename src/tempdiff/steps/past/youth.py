"""Copies of columns that fade as a run ages, so that a young run can weigh them differently."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import compiled
from ...errors import LogError
from .filter import Block, Part

_FADED = 30.0  # memories, after which nothing is left


@dataclass(frozen=True)
class Youth(Part):
    """For each of the `memories`, each column less its center, times e^{−age / memory}."""

    columns: tuple[int, ...]
    centers: tuple[float, ...]
    memories: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.centers) != len(self.columns):
            raise LogError(f"{len(self.columns)} columns cannot have {len(self.centers)} centers")

    @property
    def outputs(self) -> list[tuple[int, str]]:
        return [(k, f"in the first {memory:.4g}") for memory in self.memories for k in self.columns]

    @property
    def carry(self) -> int:
        return 2

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        ages, width = _ages(block.time, block.run, carried), len(self.columns)
        added[:] = 0.0
        for j, memory in enumerate(self.memories):
            young = np.flatnonzero(ages < _FADED * memory)
            inputs = block.table[young[:, None], self.columns] - self.centers
            added[young, j * width : (j + 1) * width] = inputs * np.exp(-ages[young, None] / memory)


@compiled
def _ages(time: Floats, run: Ints, carried: Floats) -> Floats:
    """A run carries whether it has begun, and when."""
    ages = np.empty(len(time))
    for row in range(len(time)):
        past = carried[run[row]]
        if not past[0]:
            past[0], past[1] = 1.0, time[row]
        ages[row] = time[row] - past[1]
    return ages
