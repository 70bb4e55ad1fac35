"""Tables that pass for a log of runs, but were laid out to mean something else."""

import numpy as np

from ..errors import LogError
from ..logs.log import Log
from ..logs.pace import Pace

_ROWS_INSPECTED = 20_000


def refuse(pace: Pace) -> None:
    log = pace.log
    if _are_interleaved(pace):
        raise LogError(
            f"several rows share each stamp, as at {log.provenance.where(_first_repeat(pace))}, "
            "and they look like separate series: tell machines or runs apart with episode "
            "(--episode), or read rows of tag and value with pivot (--pivot TAG,VALUE)"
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
            "every run stops at a payoff, so the quiet time after it is unseen, and V would be "
            "too high. Say how long runs were watched with observed_until (--observed-until): a "
            "time, or a column. If watching stopped at the last row, give it the time column"
        )


def _first_repeat(pace: Pace) -> int:
    return int(pace.later[np.argmax(pace.gaps == 0)])


def _are_interleaved(pace: Pace) -> bool:
    """Whether a row is more like the one in its place at the next stamp than like the next row.

    With coarse stamps on one series it is the other way round.
    """
    if np.mean(pace.sample.gaps == 0) < 0.3:
        return False
    middle = max(len(pace) - _ROWS_INSPECTED, 0) // 2
    rows, log = pace.earlier[middle : middle + _ROWS_INSPECTED], pace.log
    begins = np.flatnonzero((np.diff(log.time[rows]) != 0) | (np.diff(log.episode[rows]) != 0))
    sizes = np.diff([-1, *begins, len(rows) - 1])
    size, next_size = np.repeat(sizes[:-1], sizes[:-1]), np.repeat(sizes[1:], sizes[:-1])
    alike = np.flatnonzero((size > 1) & (np.abs(size - next_size) <= 0.25 * size))
    alike = alike[alike + size[alike] < len(rows)]
    if len(alike) < max(10, len(rows) / 2):
        return False
    readings = np.column_stack([log.state[rows], log.reward[rows]])
    to_next_row = np.abs(readings[alike + 1] - readings[alike])
    excess = to_next_row - np.abs(readings[alike + size[alike]] - readings[alike])
    error = excess.std(axis=0) / np.sqrt(len(alike))
    return bool((excess.mean(axis=0) > np.maximum(5 * error, 0.1 * to_next_row.mean(axis=0))).any())


def _pays_at_endings(log: Log) -> bool:
    """As in Gym's rows, where the last reward is the prize. A last reward of 0 is just a filler."""
    last = log.unread_rewards
    if not len(last):
        return False
    low, high = log.reward.min(), log.reward.max()
    margin = 2 * (high - low)
    odd = (last != 0) & ((last < low - margin) | (last > high + margin))
    is_a_reading = low < high and log.columns.reward in log.columns.state
    return bool(odd.any() if low == high else odd.mean() > 0.5 and not is_a_reading)


def _lists_units(pace: Pace) -> bool:
    """A table of lives, sorted by their length, has time in order and ends all over it."""
    log = pace.log
    ends = log.terminal
    if len(log.episode_labels) > 1 or len(log) < 20 or np.mean(ends[1:] & ends[:-1]) < 0.04:
        return False
    if not log.earns_steadily or pace.regularity > 0.9:
        return False
    return bool(ends[1:][ends[:-1]].mean() - ends[1:][~ends[:-1]].mean() < 0.3)


def _stops_at_events(pace: Pace) -> bool:
    """Purchases alone do not show how long each customer then went without buying."""
    log = pace.log
    if len(log.episode_labels) < 3 or pace.regularity > 0.9 or log.is_excerpt or log.closing.any():
        return False
    last = log.episode_ends()[1]
    last = last[~log.terminal[last]]
    if len(last) < 0.02 * len(pace) or not len(last) or np.mean(log.payoff[last] != 0) < 0.9:
        return False
    counted = np.ptp(np.bincount(log.episode)) == 0  # each was stopped at a set number of rows
    return not counted and (log.time.max() - log.time[last]).sum() > 0.05 * pace.gaps.sum()
