"""A few weighted sums of many columns, so that later parts have few to follow."""

from dataclasses import dataclass

from ...arrays import Floats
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
        added[:] = block.table.take(self.columns, axis=1) @ self.weights
