"""The verbs that put the rooms together."""

import math
from typing import Any

from .bases import Basis, Gaussian, Polynomial, as_basis
from .cluster import Workers, connected
from .errors import LogError
from .learners import CTGTD, CTLSPE, CTLSTD, CTTD, Learner
from .logs.chunks import Chunks, is_long
from .logs.log import Log
from .logs.times import Duration
from .selection.automatic import AutomaticFit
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
_AUTOMATIC_OPTIONS = {
    *("horizon", "discount_rate", "average", "threads"),
    *("time_unit", "reward_held", "max_gap"),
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
        raise LogError(f"method must be auto or one of {', '.join(METHODS)}, not {method!r}")
    return METHODS[method](default_basis() if basis is None else basis, **options)


def fit(
    log: Log | Chunks,
    horizon: Duration | None = None,
    *,
    discount_rate: float | None = None,
    method: str = "auto",
    basis: Any = None,
    history: bool = False,
    scheduler: Any = None,
    **options: Any,
) -> ValueFunction:
    """Learn V(x) = E ∫ e^{−t/horizon} r dt.

    Args:
        horizon, discount_rate: give one; each is the other's inverse. An endless horizon is
            `math.inf`, and needs terminal rows.
        method: "auto" chooses everything by validation. "ctlstd", "ctlspe", "cttd" and "ctgtd"
            run that learner on `basis`, with any further options. A basis or such an option
            alone means "ctlstd".
        history: let the automatic fit add smoothed copies of the readings. If it does, the value
            function takes a `Log` instead of states.
        scheduler: a Dask client, or its scheduler's address, on which to sum the blocks.
    """
    settings = {"horizon": horizon, "discount_rate": discount_rate}
    if isinstance(log, Log) and is_long(*log.state.shape) and not history:
        chunks = Chunks.of(log)
        log = chunks if chunks.digest.is_usable else log
    return _learn(log, method, basis, history, scheduler, settings | options)


def average_reward(log: Log, *, basis: Any = None, method: str = "auto", **options: Any) -> Average:
    """The long-run average reward over time, with an interval, and the relative value.

    `basis`, `method` and further options choose how the relative value is learned, as in `fit`.
    """
    value = _learn(log, method, basis, False, None, {"average": True, **options})
    features = (default_basis() if basis is None else as_basis(basis)).fit(log).features
    half_life = value.timebase.span(options.get("half_life") or math.inf, "half_life")
    return estimate_mean(log, value, features, half_life)


def _learn(
    log: Log | Chunks,
    method: str,
    basis: Any,
    history: bool,
    scheduler: Any,
    options: dict[str, Any],
) -> ValueFunction:
    automatic = method == "auto" and basis is None and set(options) <= _AUTOMATIC_OPTIONS
    if history and not automatic:
        raise LogError("history belongs to the automatic fit: leave out the method and its options")
    learner = make_learner("ctlstd" if method == "auto" else method, basis, **options)
    if not automatic:
        return learner.fit(log, scheduler).value
    if isinstance(log, Chunks):
        if history:
            raise LogError("history needs the whole log in memory: read it with read_log")
        log = log.through(learner.with_own_settings)
        timebase = log.digest.log.timebase
    else:
        log = learner.with_own_settings(log)
        timebase = log.timebase
    with connected(scheduler) as client:
        workers = Workers(learner.threads, client)
        return AutomaticFit(learner.rate_for(timebase), learner.average, workers)(log, history)
