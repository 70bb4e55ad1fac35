"""Features that each mark a range of one column."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from .features import Features, require_shapes


@dataclass(frozen=True)
class Slabs(Features):
    """Each is 1 where its column lies from its low to its high."""

    columns: Ints
    low: Floats
    high: Floats
    width: int

    def __post_init__(self) -> None:
        require_shapes(
            *((each, (self.columns.size,)) for each in (self.columns, self.low, self.high))
        )
        self._set_counts(size=1 + len(self.columns), dimension=self.width)

    def __call__(self, states: Floats) -> Floats:
        readings = states.take(self.columns, axis=1, mode="clip")
        inside = (self.low <= readings) & (readings <= self.high)
        return np.column_stack([np.ones(len(states)), inside])

    def gradient(self, states: Floats) -> Floats:
        return np.zeros((len(states), self.size, self.width))
