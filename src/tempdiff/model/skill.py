"""How well V forecasts what was really earned."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from ..errors import LogError
from ..steps import Rows
from ..steps.outcomes import Outcomes, complete
from ..steps.returns import Returns
from .facts import Facts


@dataclass(frozen=True)
class Skill:
    """A skill is the share of a simple forecast's squared error that V removes: at most 1.

    Returns are noisy, so even the exact V may have a modest skill.
    """

    mean_squared_error: float
    against_mean: float
    against_current_reward: float | None  # "the reward stays as it is", with a finite horizon
    share_seen: float = 1.0  # of the returns; the rest lay past the cuts, and was estimated

    @classmethod
    def of(
        cls, outcomes: Outcomes, values: Floats, mean: Floats | float, current: Floats | None
    ) -> "Skill":
        error = outcomes.squared_error(values)
        negligible = 1e-4 * outcomes.mean.var() + 1e-20 * np.mean(outcomes.mean**2)

        def against(forecast: Floats | float) -> float:
            theirs = outcomes.squared_error(forecast)
            return 1 - error / theirs if theirs > negligible else math.nan

        against_current = None if current is None else against(current)
        return cls(error, against(mean), against_current, outcomes.share_seen)


def outcomes_for(
    returns: Returns,
    at_start: Floats,
    at_cut: Floats,
    table: Rows,
    discount_rate: float,
    folds: Ints | None = None,
) -> tuple[Outcomes | None, Floats | None]:
    """Outcomes that are fair to these forecasts, one a row, and to "the reward stays as it is".

    That forecast comes second, where it means something. The returns' rows are in the `table`.
    """
    current = None
    if discount_rate and np.ptp(table.reward) and not table.payoff.any():
        current, later = (
            table.reward[rows] / discount_rate for rows in (returns.rows, returns.cut)
        )
        at_start, at_cut = np.vstack([at_start, current]), np.vstack([at_cut, later])
    return complete(returns, at_start.T, at_cut.T, folds), current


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
    alone: Skill | None = None  # that of the reading alone, where the rest is with the past
    importance: dict[str, float] | None = None  # each column's share of the skill
    half_life: float = math.inf
    effective_share: float = 1.0  # of the log, were it all of one weight and as informative


def importance_of(
    validation: Validation | None, facts: Facts, is_relative: bool
) -> dict[str, float]:
    if validation and validation.importance is not None:
        return dict(validation.importance)
    if is_relative:
        why = "a relative value has no returns to be scored on: use fit, with a horizon"
    elif facts.unvalidated_because:
        why = f"nothing was held out, since {facts.unvalidated_because}: fit a fuller log"
    elif validation is None:
        why = f"{facts.method} holds nothing out: use fit, with method='auto' (--method auto)"
    elif validation.skill is None:
        why = "the log shows too little of any return: give longer runs or a shorter horizon"
    else:
        why = "the model is from an older file, or its basis is not finite on shuffled columns: "
        why += "fit again, without such a basis"
    raise LogError(f"there is no importance, because {why}")
