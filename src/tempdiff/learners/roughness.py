"""A cheap sign that a sensor may have turned noisy, so that the full test is seldom needed."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..steps import Steps

_ROUGHER = 1.15
_FEWEST_STEPS, _MOVES_INSPECTED = 200, 2048


@dataclass
class Roughness:
    """`tested` is each column's largest mean squared move among the blocks that were tested."""

    tested: Floats | None = None

    def has_grown(self, steps: Steps) -> bool:
        """If so, the caller tests these steps. The first are taken to have been tested."""
        if len(steps) < _FEWEST_STEPS:
            return False
        start = steps.start[:: len(steps) // _MOVES_INSPECTED | 1]
        moves = steps.states.take(start + 1, axis=0) - steps.states.take(start, axis=0)
        now = np.einsum("nd,nd->d", moves, moves) / len(moves)
        if self.tested is None:
            self.tested = now
        if rougher := bool(np.any(now > _ROUGHER * self.tested)):
            self.tested = np.maximum(now, self.tested)
        return rougher
