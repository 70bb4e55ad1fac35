"""The verbs that put the rooms together."""

from typing import Any

from .bases import Basis, Gaussian, Polynomial
from .errors import LogError
from .learners import CTGTD, CTLSPE, CTLSTD, CTTD, Learner
from .logs.log import Log
from .logs.times import Duration
from .selection.average import Average, estimate_mean
from .value import ValueFunction
from .value.loading import load

__all__ = ["average_reward", "fit", "load"]

METHODS: dict[str, type[Learner]] = {
    "ctlstd": CTLSTD,
    "ctlspe": CTLSPE,
    "cttd": CTTD,
    "ctgtd": CTGTD,
}


def default_basis() -> Basis:
    """Straight lines, which carry V into the tails, and a few wide bumps for its shape."""
    return Polynomial(1) + Gaussian(4)


def make_learner(method: str, basis: Any = None, **options: Any) -> Learner:
    if "gamma" in options:
        raise LogError(
            "there is no gamma in continuous time: for a factor gamma at each step of length dt, "
            "give horizon = -dt / log(gamma)"
        )
    if method not in METHODS:
        raise LogError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    return METHODS[method](default_basis() if basis is None else basis, **options)


def fit(
    log: Log,
    horizon: Duration | None = None,
    *,
    discount_rate: float | None = None,
    method: str = "ctlstd",
    basis: Any = None,
    **options: Any,
) -> ValueFunction:
    """Learn V(x) = E ∫ e^{−t/horizon} r dt. Further options go to the method's learner."""
    learner = make_learner(method, basis, horizon=horizon, discount_rate=discount_rate, **options)
    return learner.fit(log).value


def average_reward(
    log: Log, *, basis: Any = None, method: str = "ctlstd", **options: Any
) -> Average:
    """The long-run average reward over time, with an interval, and the relative value.

    `basis`, `method` and further options choose the learner of the relative value.
    """
    value = make_learner(method, basis, average=True, **options).fit(log).value
    return estimate_mean(log, value)
