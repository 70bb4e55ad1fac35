"""The value of the logged behaviour: discounted, until an end, or as a long-run average."""

import math
from typing import Any

from ..bases import as_basis
from ..errors import LogError
from ..learners.automatic import fit_like
from ..logs.chunks import Chunks
from ..logs.log import Log
from ..logs.times import Duration
from ..model import Average
from ..selection.average import estimate_mean
from ..steps.filling import with_filled_sample
from ..threads import serial_blas
from .learners import default_basis, make_learner
from .results import ValueFunction

_AUTOMATIC_OPTIONS = {
    *("horizon", "discount_rate", "average", "threads", "half_life"),
    *("time_unit", "reward_held", "max_gap"),
}


def fit(
    log: Log | Chunks,
    horizon: Duration | None = None,
    *,
    discount_rate: float | None = None,
    method: str | None = None,
    basis: Any = None,
    history: bool | None = None,
    scheduler: Any = None,
    **options: Any,
) -> ValueFunction:
    """Learn V(x) = E ∫ e^{−t/horizon} r dt.

    Args:
        horizon, discount_rate: give one; each is the other's inverse. An endless horizon is
            `math.inf`, and needs terminal rows.
        method: "auto" chooses everything by validation, with any `basis` among its candidates.
            "ctlstd", "ctlspe", "cttd" and "ctgtd" run that learner on `basis`, with any further
            options. The default is "auto", but a basis or such an option alone means "ctlstd".
        half_life: forget old rows at this pace, with any method.
        history: whether the automatic fit also learns V given each run's past and the clock, which
            a `Log` then gets. By default it does where that wins on held-out rows.
        scheduler: a Dask client, or its scheduler's address, on which to sum the blocks.
    """
    options |= {"horizon": horizon, "discount_rate": discount_rate}
    if _wants_automatic(method, basis) and options.pop("average", False):
        options |= {"method": method, "basis": basis, "history": history, "scheduler": scheduler}
        return average_reward(log, **options).relative_value
    return _learn(Chunks.of(log), method, basis, history, scheduler, **options)


def average_reward(
    log: Log | Chunks, *, basis: Any = None, method: str | None = None, **options: Any
) -> Average[ValueFunction]:
    """The long-run average reward over time, with an interval, and the relative value.

    `basis`, `method` and further options choose how the relative value is learned, as in `fit`.
    """
    source = Chunks.of(log)
    value = _learn(source, method, basis, average=True, **options)
    half_life = value.timebase.span(options.get("half_life") or math.inf, "half_life")
    source = source.through(lambda chunk: chunk.with_settings(None, value.time_unit, None))
    if basis is None or value.validation:  # a mere candidate may be a bad one
        basis = default_basis()
    with serial_blas():
        return estimate_mean(with_filled_sample(source), value, as_basis(basis), half_life)


def _wants_automatic(method: str | None, basis: Any) -> bool:
    return method == "auto" or (method is None and basis is None)


def _learn(
    source: Chunks,
    method: str | None,
    basis: Any,
    history: bool | None = None,
    scheduler: Any = None,
    **options: Any,
) -> ValueFunction:
    automatic = _wants_automatic(method, basis) and set(options) <= _AUTOMATIC_OPTIONS
    if history and not automatic:
        raise LogError("history belongs to the automatic fit: leave out the method and its options")
    learner = make_learner(
        "ctlstd" if method is None or method == "auto" else method, basis, **options
    )
    if not automatic:
        return learner.fit(source, scheduler).value
    candidate = None if basis is None else learner.basis
    return ValueFunction.around(fit_like(learner, source, history, candidate, scheduler))
