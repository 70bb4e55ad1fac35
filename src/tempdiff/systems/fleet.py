"""Machines that wear out."""

import numpy as np

from ..logs.columns import Columns
from ..logs.log import Log
from .checks import positive, whole
from .system import Sampling, require_size

PARTS = {"bearing": "vibration", "seal": "leak"}  # and the reading that shows each one's wear
_RATES, _SPREADS = np.array([0.008, 0.007]), np.array([0.025, 0.035])  # of a day's wear
_WORN_WHEN_NEW = 0.2  # at most


def wearing_fleet(
    duration: float = 200.0,
    period: float = 1.0,
    *,
    seed: int = 0,
    runs: int = 100,
    irregular: bool = False,
    sensor_noise: float = 0.0,
) -> Log:
    """A log of machines whose parts wear by gamma processes. Time is in days.

    A machine fails at the first row at which some part's wear has reached 1. Each is watched from
    new, for between a quarter of `duration` and all of it, so some are still running at the end.
    The other arguments are those of `System.simulate`.
    """
    sampling = Sampling(positive(duration, "duration"), positive(period, "period"), irregular)
    sensor_noise = positive(sensor_noise, "sensor_noise", or_zero=True)
    random = np.random.default_rng(whole(seed, "seed", least=0))
    require_size(whole(runs, "runs") * (duration / period + 1), len(PARTS))
    time = sampling.times(runs, random)
    scale = _SPREADS**2 / _RATES
    gains = random.gamma(np.diff(time, prepend=0.0)[..., None] * _RATES / scale, scale)
    wear = random.uniform(0, _WORN_WHEN_NEW, (runs, 1, len(PARTS))) + gains.cumsum(axis=1)
    failed = wear.max(axis=2) >= 1
    watched = time <= random.uniform(duration / 4, duration, (runs, 1))
    kept = watched & (failed.cumsum(axis=1) <= 1)
    return Log(
        time[kept],
        random.normal(wear[kept], sensor_noise),
        episode=np.nonzero(kept)[0],
        terminal=failed[kept],
        cause=np.array(list(PARTS))[wear[kept].argmax(axis=1)],
        time_unit="d",
        max_gap=2 * duration,  # a simulation has no outages, however long a gap
        columns=Columns(tuple(PARTS.values()), time="day"),
    )
