"""How old a run is, and how it read when it was new."""

import math
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import compiled
from .filter import CLOCK, Block, Part


@dataclass(frozen=True)
class Age(Part):
    """The time since a run's first row or, where the clock shows age, since `birth`.

    It stops at the `oldest` that was seen. Its logarithm follows, and then the mean of each of the
    `columns` over the run's `youth`, with weights that fall as e^{−age / youth}.
    """

    columns: tuple[int, ...]
    birth: float | None
    youth: float
    oldest: float

    @property
    def outputs(self) -> list[tuple[int, str]]:
        return [(CLOCK, "age"), (CLOCK, "log age"), *((k, "when new") for k in self.columns)]

    @property
    def carry(self) -> int:
        return 2 + len(self.columns)

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        inputs = block.table.take(self.columns, axis=1)
        _remember(block.time, block.run, inputs, self.youth, carried, added)
        age = added[:, 0]
        if self.birth is not None:
            # A run that begins later than any was seen to last is new, on a clock that ran on.
            shown = block.time + (block.origin - self.birth)
            age = np.where(shown - age < self.oldest, np.maximum(shown, age), age)
        added[:, 0] = np.clip(age, 0, self.oldest)
        added[:, 1] = np.log(added[:, 0] + self.youth / 2)


@compiled
def _remember(
    time: Floats, run: Ints, inputs: Floats, youth: float, carried: Floats, added: Floats
) -> None:
    """A run carries its first time, the total weight, and the means."""
    for row in range(len(time)):
        past = carried[run[row]]
        if not past[1]:
            past[0] = time[row]
        added[row, 0] = elapsed = time[row] - past[0]
        weight = math.exp(-elapsed / youth)
        past[1] += weight
        for k in range(inputs.shape[1]):
            past[2 + k] += weight / past[1] * (inputs[row, k] - past[2 + k])
            added[row, 2 + k] = past[2 + k]
