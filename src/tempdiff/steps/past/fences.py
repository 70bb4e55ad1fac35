"""Columns held within limits, since a freak reading would linger in every running mean."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...errors import LogError
from .filter import Block, Part


@dataclass(frozen=True, eq=False)
class Fences(Part):
    columns: tuple[int, ...]
    limits: Floats  # (2, columns): the least and the most

    def __post_init__(self) -> None:
        if self.limits.shape != (2, len(self.columns)):
            raise LogError(f"{len(self.columns)} columns cannot have {self.limits.shape} limits")

    @property
    def outputs(self) -> list[tuple[int, str]]:
        return [(k, "without outliers") for k in self.columns]

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        added[:] = np.clip(block.table.take(self.columns, axis=1), *self.limits)
