"""The long-run average reward, with an interval that respects autocorrelation."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats
from ..bases import Features
from ..logs.log import Log
from ..moments import Equation, Folds, Moments
from ..moments.moments import DEFAULT_PENALTY, equilibrium
from ..threads import ordered_map
from ..value import ValueFunction
from ..value.intervals import standard_errors

_FOLDS = 20
_MANY_RUNS = 10


@dataclass(frozen=True)
class Average:
    """`relative_value(x)` is how much more than the mean is earned, in all, starting from x."""

    mean: float
    standard_error: float
    folds: int
    relative_value: ValueFunction

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        reach = standard_errors(level, self.folds)
        half_width = reach * self.standard_error if self.folds > 1 else math.inf
        return self.mean - half_width, self.mean + half_width

    def __repr__(self) -> str:
        lower, upper = self.interval()
        return f"Average(mean {self.mean:.6g}, 95% interval {lower:.6g} to {upper:.6g})"


def estimate_mean(
    log: Log, relative_value: ValueFunction, features: Features, half_life: float
) -> Average:
    """ΣR / ΣΔ, unless many runs start so far from typical that the relative value must correct it.

    Averages over stretches of the log understate the error if the state remembers across them.
    The corrected average does not, so long as the basis holds the slow modes. The larger of
    their two errors is used.
    """
    facts = relative_value.facts
    equation, folds = Equation(features, True, half_life), Folds(half_life)
    pieces = relative_value.steps(log).split(_FOLDS)
    for moments in ordered_map(lambda piece: equation.moments(piece, None, False), pieces):
        folds.add(moments)

    def estimates(moments: Moments) -> Floats:
        a, b = moments.penalised(DEFAULT_PENALTY, features.magnitudes, np.zeros(features.size))
        corrected, plain = equilibrium(a, b)[0], equilibrium(a[:1, :1], b[:1])[0]
        return np.array([plain, corrected, corrected - plain])

    assert folds.total is not None
    plain, corrected, correction = estimates(folds.total)
    deviations = folds.jackknife(estimates)
    errors = np.linalg.norm(deviations, axis=1)
    biased = facts.runs >= _MANY_RUNS and abs(correction) > 3 * errors[2]
    mean = float(corrected if biased else plain)
    error = float(max(errors[:2])) if deviations.size else math.inf
    return Average(mean, error, deviations.shape[1], replace(relative_value, mean=mean))
