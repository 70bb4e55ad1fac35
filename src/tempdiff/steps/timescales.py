"""How fast the state moves, which decides how many rows to join and how far traces reach."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..logs.chunks import LogSample
from .records import Rows

_PAIRS = 2000
_MOVED = 0.08  # the share of its memory that the fastest column may lose within a step
_STEPS_PER_HORIZON = 8
_FEWEST_STEPS, _ENOUGH_STEPS = 500, 100_000
_MOST_NUMBERS = 12_000_000  # in the steps that are kept of a long log


@dataclass(frozen=True)
class Timescales:
    step: float  # how long a step should be, or 0 to join no rows
    memory: float  # how long errors stay alike: the horizon, or less if the state forgets sooner

    @classmethod
    def of(cls, sample: LogSample, discount_rate: float) -> "Timescales":
        log, rows, total = sample.log, Rows.of(sample.log), sample.rows
        if len(log.episode_labels) > 1 and (rows.episode[1:] < rows.episode[:-1]).any():
            rows = rows[np.argsort(rows.episode, kind="stable")]
        gap, fast, slow = _measure(rows, log.columns.labelled)
        duration = gap * total
        endings = np.count_nonzero(rows.terminal[1:] & ~rows.terminal[:-1]) * total / len(rows)
        fading = discount_rate * duration + endings
        horizon = duration / fading if fading and duration else math.inf
        # Information grows with duration, not with rows. Short steps add a little, if cheap.
        longest = min(fast, horizon / _STEPS_PER_HORIZON, duration / _FEWEST_STEPS)
        step = min(max(duration / _ENOUGH_STEPS, longest / 4), longest)
        if total > len(rows):  # its steps must fit in memory, even at some cost in accuracy
            step = max(step, duration / (_MOST_NUMBERS // (3 * rows.state.shape[1] + 18)))
        return cls(step if step > 1.5 * gap else 0.0, min(horizon, 3 * slow))


def _measure(rows: Rows, labelled: list[int]) -> tuple[float, float, float]:
    """The gap between rows, and the times in which columns start to move and finish forgetting.

    They come from the mean squared change over lags of 1, 2, 4, ... rows.
    """
    first = sample_indices(len(rows), _PAIRS)
    first = first[~rows.terminal[first]]
    ends = np.append(np.flatnonzero(rows.terminal), len(rows))
    stop = ends[np.searchsorted(ends, first)]
    if rows.episode[0] != rows.episode[-1]:
        stop = np.minimum(stop, np.searchsorted(rows.episode, rows.episode[first], "right"))

    def change(earlier: Ints, later: Ints) -> Floats:
        moves = np.column_stack(
            [rows.state[later] - rows.state[earlier], rows.reward[later] - rows.reward[earlier]]
        )
        moves[:, labelled] = moves[:, labelled] != 0
        return np.asarray(np.mean(moves**2, axis=0))

    times, changes, lag = [], [], 1
    while (paired := first + lag < stop).sum() > 0.2 * len(first):
        earlier = first[paired]
        times.append(_usual(rows.time[earlier + lag] - rows.time[earlier]))
        changes.append(change(earlier, earlier + lag))
        lag *= 2
    if not times:
        return 0.0, 0.0, 0.0
    unrelated = change(first, np.random.default_rng(0).permutation(first))
    forgotten = np.array(changes)[:, unrelated > 0] / unrelated[unrelated > 0]
    # Sensor noise is there from the first lag, and a column that is all noise sets no timescale.
    noise = np.clip(2 * forgotten[0] - forgotten[min(1, len(times) - 1)], 0, None)
    signal = noise < 0.8
    forgotten = (forgotten[:, signal] - noise[signal]) / (1 - noise[signal])
    if forgotten.size == 0:
        return times[0], times[0], times[0]
    fast = np.interp(_MOVED, np.maximum.accumulate(forgotten.max(axis=1)), times)
    slow = np.interp(0.7, np.maximum.accumulate(forgotten, axis=0).min(axis=1), times)
    return times[0], float(fast), float(slow)


def _usual(gaps: Floats) -> float:
    """Their mean, with outages held in check."""
    return float(np.minimum(gaps, 3 * np.quantile(gaps, 0.9)).mean())
