"""How well V forecasts what was really earned."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints


@dataclass(frozen=True)
class Skill:
    """A skill is the share of a simple forecast's squared error that V removes: at most 1.

    Returns are noisy, so even the exact V may have a modest skill.
    """

    mean_squared_error: float
    against_mean: float
    against_current_reward: float | None  # "the reward stays as it is", with a finite horizon

    @classmethod
    def of(
        cls, returns: Floats, values: Floats, mean: Floats | float, current: Floats | None
    ) -> "Skill":
        error = float(np.mean((values - returns) ** 2))

        def against(forecast: Floats | float) -> float:
            theirs = float(np.mean((forecast - returns) ** 2))
            return (
                1 - error / theirs
                if theirs > 1e-4 * returns.var() + 1e-20 * np.mean(returns**2)
                else math.nan
            )

        return cls(error, against(mean), None if current is None else against(current))


def persistence(reward: Floats, rows: Ints, discount_rate: float) -> Floats | None:
    """The forecast that the reward stays as it is, where that forecast means something."""
    return reward[rows] / discount_rate if discount_rate and np.ptp(reward) else None


@dataclass(frozen=True)
class Validation:
    """What the automatic fit chose, and how it did on stretches that it had not seen."""

    shares: dict[str, float]  # of each kind of candidate in the blend
    step: float
    memory: float  # of the trace
    state_looks_incomplete: bool
    trust_in_drift: float  # how far a polynomial model of the drift was used to cancel noise
    folds: int
    skill: Skill | None = None
    calibration: tuple[tuple[float, float, float], ...] = ()  # forecast, return, standard error
    # The mean in the log's last third less that in its first, and the standard error of that.
    drift: tuple[float, float] = (0.0, math.inf)  # of returns
    unexplained_drift: tuple[float, float] = (0.0, math.inf)  # of returns less forecasts
