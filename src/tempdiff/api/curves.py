"""Answers by the time ahead: forecasts of the reward and its total, and survival curves."""

from typing import Any

from ..errors import LogError
from ..learners.automatic import fit_like
from ..logs.chunks import Chunks
from ..logs.log import Log
from ..logs.times import Duration
from ..model.forecast import Earnings
from ..selection.aim import Forecasting
from ..steps import Rows, Target
from .learners import make_learner
from .results import Forecast

_OPTIONS = ("half_life", "threads", "time_unit", "reward_held", "max_gap")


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
    span = Target.by_time(sample.timebase, within).within
    learner = make_learner("ctlstd", horizon=within, **options)
    value = fit_like(learner, source, history, None, scheduler, Forecasting())
    return Forecast(value, span, Earnings.of(Rows.of(sample)))


def _require_known(options: dict[str, Any], verb: str) -> None:
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise LogError(f"{verb} has no {unknown[0]}: it takes history and {', '.join(_OPTIONS)}")
