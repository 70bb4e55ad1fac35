"""Columns held within limits, since a freak reading would linger in every running mean."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import compiled
from ...errors import LogError
from .filter import Block, Part

_MARGIN = 0.25  # of the range


@dataclass(frozen=True, eq=False)
class Fences(Part):
    """If they `give`, they stand a little further out, and move for two rows in a row beyond."""

    columns: tuple[int, ...]
    limits: Floats  # (2, columns): the least and the most
    give: bool = False

    def __post_init__(self) -> None:
        if self.limits.shape != (2, len(self.columns)):
            raise LogError(f"{len(self.columns)} columns cannot have {self.limits.shape} limits")

    @property
    def outputs(self) -> list[tuple[int, str]]:
        return [(k, "without outliers") for k in self.columns]

    @property
    def carry(self) -> int:
        return self.give * (1 + 3 * len(self.columns))

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        inputs = block.table.take(self.columns, axis=1)
        if self.give:
            _hold(block.run, inputs, self.limits.copy(), carried, added)
        else:
            np.clip(inputs, *self.limits, out=added)


@compiled
def _hold(run: Ints, inputs: Floats, limits: Floats, carried: Floats, added: Floats) -> None:
    """A run carries a flag, and for each column its limits and its latest reading."""
    for row in range(len(run)):
        past = carried[run[row]]
        for k in range(inputs.shape[1]):
            at, x = 1 + 3 * k, inputs[row, k]
            if not past[0]:
                past[at], past[at + 1], past[at + 2] = limits[0, k], limits[1, k], limits[0, k]
            low = past[at] = min(past[at], max(x, past[at + 2]))
            high = past[at + 1] = max(past[at + 1], min(x, past[at + 2]))
            margin, past[at + 2] = _MARGIN * (high - low), x
            added[row, k] = min(max(x, low - margin), high + margin)
        past[0] = 1.0
