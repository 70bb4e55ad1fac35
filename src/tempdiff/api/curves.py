"""Answers by the time ahead: forecasts of the reward and its total, and survival curves."""

import math
from typing import Any

from ..errors import LogError
from ..learners.automatic import fit_like
from ..logs.chunks import Chunks
from ..logs.log import Log
from ..logs.times import Duration
from ..model import ValueModel
from ..model.forecast import Earnings
from ..selection.aim import Forecasting, Surviving
from ..steps import Rows
from .learners import make_learner
from .results import Forecast, Survival

_OPTIONS = ("half_life", "threads", "time_unit", "reward_held", "max_gap")
_HORIZON_IN_RUNS = 3


def forecast(
    log: Log | Chunks,
    within: Duration,
    *,
    history: bool | None = None,
    scheduler: Any = None,
    **options: Any,
) -> Forecast:
    """Learn the expected reward at each time up to `within`, and the total up to each.

    `history`, `scheduler`, `half_life`, `threads`, `time_unit`, `reward_held` and `max_gap` are as
    in `fit`.
    """
    source = Chunks.of(log)
    _require_known(options, "forecast")
    sample = source.sample.log.with_settings(None, options.get("time_unit"), None)
    span = sample.timebase.span(within, "within")
    if not 0 < span < math.inf:
        raise LogError(f"within must be positive and finite, not {within!r}")
    learner = make_learner("ctlstd", horizon=within, **options)
    value = fit_like(learner, source, history, None, scheduler, Forecasting())
    return Forecast(value, span, Earnings.of(Rows.of(sample), sample.columns.reward == "payoff"))


def survival(
    log: Log | Chunks, *, history: bool | None = None, scheduler: Any = None, **options: Any
) -> Survival:
    """Learn the chance of still running at each time ahead, and of ending by each of the causes.

    Runs end at their terminal rows, and any others were cut short. Rewards and payoffs are not
    read. The options are those of `forecast`.
    """
    source = Chunks.of(log).through(Log.of_lives)
    _require_known(options, "survival")
    if not source.sample.log.terminal.any():
        raise LogError(
            "no run ends in this log: mark the rows where runs end with terminal (--terminal)"
        )

    def mean_life(horizon: float) -> ValueModel:
        learner = make_learner("ctlstd", horizon=horizon, **options)
        return fit_like(learner, source, history, None, scheduler, Surviving())

    value = mean_life(math.inf)
    if value.curves is None:  # some states never end, and only a horizon gives them a V
        options["time_unit"] = value.time_unit
        value = mean_life(_HORIZON_IN_RUNS * value.facts.duration / value.facts.runs)
    return Survival(value)


def _require_known(options: dict[str, Any], verb: str) -> None:
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise LogError(f"{verb} has no {unknown[0]}: it takes history and {', '.join(_OPTIONS)}")
