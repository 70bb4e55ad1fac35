"""What the experiments share: their size, the loop over seeds and the measure of error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..systems import Quadrature
from ..systems.solved import StateFunction
from ..threads import ordered_map

DISCOUNT_RATE = 0.5
ERROR = "relative RMS error"


@dataclass(frozen=True)
class Size:
    seeds: int
    scale: float  # multiplies the amount of data

    def sweep(
        self, measure: Callable[[float, int], dict[str, Floats]], settings: Floats
    ) -> dict[str, Floats]:
        """Stack each result of `measure(setting, seed)` into a (seeds, settings, ...) array."""
        jobs = [(float(setting), seed) for seed in range(self.seeds) for setting in settings]
        trials = list(ordered_map(lambda job: measure(*job), jobs))
        stacks = {name: np.array([trial[name] for trial in trials]) for name in trials[0]}
        return {
            name: stack.reshape(self.seeds, len(settings), *stack.shape[1:])
            for name, stack in stacks.items()
        }


class Target:
    """An exact function, and the measure under which estimates of it are judged."""

    def __init__(self, exact: StateFunction, quadrature: Quadrature) -> None:
        self.points, self._weights = quadrature
        self._exact = exact(self.points)
        self._spread = np.sqrt(self._weights @ (self._exact - self._weights @ self._exact) ** 2)

    def error(self, values: Floats) -> Floats:
        """The RMS error of (..., n) values at `points`, over the exact function's spread."""
        return np.asarray(np.sqrt((values - self._exact) ** 2 @ self._weights) / self._spread)
