"""A few weighted sums of many columns, so that later parts have few to follow."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...compiled import compiled
from ...errors import LogError
from .filter import Block, Part


@dataclass(frozen=True, eq=False)
class Mixtures(Part):
    columns: tuple[int, ...]
    weights: Floats  # (columns, mixtures)

    def __post_init__(self) -> None:
        if not self.columns or self.weights.shape[:-1] != (len(self.columns),):
            raise LogError(f"{len(self.columns)} columns cannot have {self.weights.shape} weights")

    @property
    def outputs(self) -> list[tuple[int, str]]:
        return [(max(self.columns), f"in mixture {k + 1}") for k in range(self.weights.shape[1])]

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        added[:] = mixed(block.table.take(self.columns, axis=1), self.weights)


def mixed(rows: Floats, weights: Floats) -> Floats:
    """rows @ weights. BLAS would round each row differently as the number of rows changed."""
    return _product(np.array(rows, order="C"), np.array(weights, order="C"))


@compiled
def _product(rows: Floats, weights: Floats) -> Floats:
    sums = np.zeros((len(rows), weights.shape[1]))
    for row in range(len(rows)):
        for k in range(len(weights)):
            for j in range(weights.shape[1]):
                sums[row, j] += rows[row, k] * weights[k, j]
    return sums
