"""The verbs that put the rooms together."""

from typing import Any

from .bases import Basis, Gaussian, Polynomial
from .errors import LogError
from .learners import CTLSPE, CTLSTD, CTTD, Learner
from .logs.log import Log
from .logs.times import Duration
from .value import ValueFunction
from .value.loading import load

__all__ = ["fit", "load"]

METHODS: dict[str, type[Learner]] = {"ctlstd": CTLSTD, "ctlspe": CTLSPE, "cttd": CTTD}


def default_basis() -> Basis:
    """Straight lines, which carry V into the tails, and a few wide bumps for its shape."""
    return Polynomial(1) + Gaussian(4)


def make_learner(method: str, basis: Any = None, **options: Any) -> Learner:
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
