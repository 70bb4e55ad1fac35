"""The value of the logged behaviour: discounted, until an end, or as a long-run average."""

import math
from dataclasses import replace
from typing import Any

from ..bases import Basis, as_basis
from ..cluster import Workers, connected
from ..errors import LogError
from ..logs.chunks import Chunks
from ..logs.log import Log
from ..logs.times import Duration
from ..model import Average, ValueModel
from ..selection.automatic import fit_automatically
from ..selection.average import estimate_mean
from ..threads import serial_blas
from .learners import default_basis, make_learner
from .results import ValueFunction

_AUTOMATIC_OPTIONS = {
    *("horizon", "discount_rate", "average", "threads"),
    *("time_unit", "reward_held", "max_gap"),
}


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
    options |= {"horizon": horizon, "discount_rate": discount_rate}
    if method == "auto" and basis is None and options.pop("average", False):
        return average_reward(log, history=history, scheduler=scheduler, **options).relative_value
    return _learn(Chunks.of(log), method, basis, history, scheduler, **options)


def average_reward(
    log: Log | Chunks, *, basis: Any = None, method: str = "auto", **options: Any
) -> Average[ValueFunction]:
    """The long-run average reward over time, with an interval, and the relative value.

    `basis`, `method` and further options choose how the relative value is learned, as in `fit`.
    """
    source = Chunks.of(log)
    value = _learn(source, method, basis, average=True, **options)
    half_life = value.timebase.span(options.get("half_life") or math.inf, "half_life")
    source = source.through(lambda chunk: chunk.with_settings(None, value.time_unit, None))
    with serial_blas():
        return estimate_mean(source, value, as_basis(basis or default_basis()), half_life)


def _learn(
    source: Chunks,
    method: str,
    basis: Any,
    history: bool = False,
    scheduler: Any = None,
    **options: Any,
) -> ValueFunction:
    automatic = method == "auto" and basis is None and set(options) <= _AUTOMATIC_OPTIONS
    if history and not automatic:
        raise LogError("history belongs to the automatic fit: leave out the method and its options")
    learner = make_learner("ctlstd" if method == "auto" else method, basis, **options)
    if not automatic:
        return learner.fit(source, scheduler).value
    source = source.through(learner.with_own_settings)
    timebase = source.sample.log.timebase

    def plain_fit(basis: Basis, step: float) -> ValueModel:
        return replace(learner, basis=basis, step=step, time_unit=timebase.unit).fit(source).model

    with connected(scheduler) as client, serial_blas():
        target, workers = learner.target_for(timebase), Workers(learner.threads, client)
        return ValueFunction.around(fit_automatically(source, target, history, workers, plain_fit))
