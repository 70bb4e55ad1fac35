"""Tables that pass for a log of runs, but were laid out to mean something else."""

import numpy as np

from ..errors import LogError
from ..logs.log import Log
from ..logs.pace import Pace, are_regular

_ROWS_INSPECTED = 20_000


def refuse(pace: Pace) -> None:
    log = pace.log
    if _are_interleaved(pace):
        raise LogError(
            f"several rows share each stamp, as at {log.provenance.where(_first_repeat(pace))}, "
            "and they look like separate series: tell machines or runs apart with episode "
            "(--episode), or read rows of tag and value with pivot (--pivot TAG,VALUE). If they "
            "are one series of events, set reward_held=True (--reward-held)"
        )
    if _pays_at_endings(log):
        raise LogError(
            f"{log.columns.reward} is unlike the other rows' where a run ends, but a reward is a "
            "rate, and none is earned at a terminal row. Give a lump sum as payoff (--payoff), "
            "or set payoff=0 to ignore it"
        )
    if _lists_units(pace):
        raise LogError(
            f"rows end at random, even straight after an end, as if they were not a run. "
            f"{log.until_advice}; otherwise give episode (--episode)"
        )
    if _stops_at_events(pace):
        raise LogError(
            "runs stop at their last payoff, so the quiet time after it is unseen, and V would be "
            "too high. Say how long runs were watched with observed_until (--observed-until): a "
            "time, or a column. If watching stopped at the last row, give it the time column"
        )


def _first_repeat(pace: Pace) -> int:
    return int(pace.later[np.argmax(pace.gaps == 0)])


def _are_interleaved(pace: Pace) -> bool:
    """Whether a row is more like the one in its place at the next stamp than like the next row.

    With coarse stamps on one series it is the other way round.
    """
    if np.mean(pace.sample.gaps == 0) < 0.2:
        return False
    middle = max(len(pace) - _ROWS_INSPECTED, 0) // 2
    rows, log = pace.earlier[middle : middle + _ROWS_INSPECTED], pace.log
    begins = np.flatnonzero((np.diff(log.time[rows]) != 0) | (np.diff(log.episode[rows]) != 0))
    sizes = np.diff([-1, *begins, len(rows) - 1])
    size, next_size = np.repeat(sizes[:-1], sizes[:-1]), np.repeat(sizes[1:], sizes[:-1])
    alike = np.flatnonzero((size > 1) & (np.abs(size - next_size) <= 0.25 * size))
    alike = alike[alike + size[alike] < len(rows)]
    apart = pace.sample.gaps[pace.sample.gaps > 0]
    if len(alike) < max(10, len(rows) / 10) or (
        log.reward_held and not are_regular(apart, pace.median)
    ):
        return False
    readings = np.column_stack([log.state[rows], log.reward[rows]])
    if len(alike) < len(rows) / 2:  # a switch is as it was after any even number of rows
        readings = readings[:, [len(np.unique(column)) > 2 for column in readings.T]]
    to_next_row = np.abs(readings[alike + 1] - readings[alike])
    excess = to_next_row - np.abs(readings[alike + size[alike]] - readings[alike])
    error = excess.std(axis=0) / np.sqrt(len(alike))
    return bool((excess.mean(axis=0) > np.maximum(5 * error, 0.1 * to_next_row.mean(axis=0))).any())


def _pays_at_endings(log: Log) -> bool:
    """As in Gym's rows, where the last reward is the prize. A last reward of 0 is just a filler."""
    if not len(last := log.unread_rewards):
        return False
    low, high = log.reward.min(), log.reward.max()
    beyond = np.where(last != 0, np.maximum(low - last, last - high), 0.0)
    if low == high:
        return bool((beyond > 0).any())
    if log.columns.reward in log.columns.state:
        return False
    # A reward that follows the state overshoots a little at an end, and never twice alike.
    repeats = np.unique(last[beyond > 0.5 * (high - low)], return_counts=True)[1]
    return bool(repeats.max(initial=0) > 1 or np.mean(beyond > 2 * (high - low)) > 0.05)


def _lists_units(pace: Pace) -> bool:
    """A table of lives, sorted by their length, has time in order and ends all over it."""
    log = pace.log
    together = log.episode[1:] == log.episode[:-1] if log.terminal.any() else slice(0)
    ended, ends = log.terminal[:-1][together], log.terminal[1:][together]
    if len(ends) < 20 or np.count_nonzero(ended & ends) < 2 or ended.all():
        return False
    if not log.earns_steadily or pace.regularity > 0.9:
        return False
    after_an_end, otherwise = ends[ended].mean(), ends[~ended].mean()
    if not 0.3 * otherwise < after_an_end < otherwise + 0.3:
        return False
    # Unrelated units differ as much from their neighbours as from any others.
    before, after = log.state[pace.sample.earlier], log.state[pace.sample.later]
    moves = np.abs(after - before).mean(axis=0)
    at_random = np.abs(np.random.default_rng(0).permutation(after) - before).mean(axis=0)
    return not ((moves > 0) & (moves < 0.6 * at_random)).any()


def _stops_at_events(pace: Pace) -> bool:
    """Purchases alone do not show how long each customer then went without buying."""
    log, gaps = pace.log, pace.sample.gaps
    paid = np.mean(log.payoff[pace.sample.later] != 0)
    is_scheduled = gaps.std() < 0.6 * gaps.mean()
    if len(log.episode_labels) < 3 or log.is_excerpt or paid < 0.25 or is_scheduled:
        return False
    first, last = log.episode_ends()
    is_open = ~(log.terminal | log.closing)[last]
    later = last[is_open & (last != first)]
    if np.count_nonzero(is_open) < 0.02 * len(pace):
        return False
    if len(later) and np.mean(log.payoff[later] != 0) < paid / 2:  # they close the runs by hand
        return False
    counted = np.ptp(np.bincount(log.episode)) == 0  # each was stopped at a set number of rows
    return not counted and (log.time.max() - log.time[last[is_open]]).sum() > 0.05 * pace.gaps.sum()
