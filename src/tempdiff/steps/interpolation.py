"""Is this a log of samples or of events? That decides what happened between its rows."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..errors import LogError
from ..logs.log import Log
from .kernels import OUTAGE_MEDIANS

_GAPS_INSPECTED = 20_000


@dataclass(frozen=True)
class Interpolation:
    """Whether the reward is held between rows or interpolated, and the gap that cuts a run."""

    held: bool
    max_gap: float = math.inf
    follows_pace: bool = False  # the gap grows where the sampling slows down


def choose_interpolation(log: Log, discount_rate: float) -> Interpolation:
    """The log's own settings where it has them, and otherwise what its gaps suggest."""
    earlier, later = log.neighbours()
    inspected = sample_indices(len(earlier), _GAPS_INSPECTED)
    earlier, later = earlier[inspected], later[inspected]
    gaps = log.time[later] - log.time[earlier]
    if not gaps.any():
        raise LogError(
            "no time passes within any run: a run needs two rows at different times, so check "
            "the time, episode and terminal columns"
        )
    median = float(np.median(gaps[gaps > 0]))
    constant = log.reward.min() == log.reward.max()
    held = log.reward_held
    if held is None:
        regular = _is_regular(gaps, median)
        held = not regular and _looks_like_events(log, earlier, later, discount_rate)
        if not held and not constant and log.max_gap is None:
            _refuse_if_idle_spells(log, earlier, later, OUTAGE_MEDIANS * median)
    if log.max_gap is not None:
        return Interpolation(bool(held), log.max_gap)
    if held or constant:
        return Interpolation(bool(held))
    return Interpolation(False, OUTAGE_MEDIANS * median, follows_pace=True)


def _is_regular(gaps: Floats, median: float) -> bool:
    return bool(np.mean(np.abs(gaps - median) <= 0.1 * median) >= 0.5)


def _refuse_if_idle_spells(log: Log, earlier: Ints, later: Ints, max_gap: float) -> None:
    """Outages are rare, or regular like nights. Other long gaps may be a machine at rest."""
    gaps = log.time[later] - log.time[earlier]
    long = gaps > max_gap
    if np.count_nonzero(long) < max(5, 0.05 * len(gaps)):
        return
    slower_sampling = np.mean(long[1:][long[:-1]]) > 0.8
    discrete = len(np.unique(log.state[earlier[:2000]], axis=0)) <= min(50, len(gaps) / 10)
    if not slower_sampling and (discrete or not _is_regular(gaps[long], np.median(gaps[long]))):
        raise LogError(
            f"{np.mean(long):.0%} of the gaps are over {OUTAGE_MEDIANS} times the usual one, too "
            "many for outages: set reward_held=True (--reward-held) if the reward stays as it is "
            "across them, or reward_held=False (--reward-sampled) if nothing is known there"
        )


def _looks_like_events(log: Log, earlier: Ints, later: Ints, discount_rate: float) -> bool:
    """A sampled state moves less over a short gap. An event moves it as much over any gap."""
    ordinary = ~log.terminal[later]
    if not ordinary.any():
        return True
    earlier, later = earlier[ordinary], later[ordinary]
    gaps = log.time[later] - log.time[earlier]
    moves = np.abs(log.state[later] - log.state[earlier])
    usual = moves.mean(axis=0)
    shortest = gaps <= np.quantile(gaps, 0.1) * (1 + 1e-3)
    ratio = np.max(moves[shortest].mean(axis=0)[usual > 0] / usual[usual > 0], initial=0.0)
    if 0.75 < ratio < 0.95 and _answers_disagree(
        gaps, log.reward[earlier], log.reward[later], discount_rate
    ):
        raise LogError(
            "the gaps are irregular, and it is unclear whether rows are events or samples, which "
            "changes the answer: set reward_held=True (--reward-held) if the reward stays as it "
            "is until the next row, or reward_held=False (--reward-sampled) if it moves between"
        )
    return bool(ratio >= 0.85)


def _answers_disagree(gaps: Floats, before: Floats, after: Floats, discount_rate: float) -> bool:
    """Whether a value that is linear in the reward moves by a twentieth of its spread."""
    spread = before.std()
    if before.min() == before.max() or not gaps.any():
        return False
    before, after = (before - before.mean()) / spread, (after - before.mean()) / spread
    rate = discount_rate or 1 / (OUTAGE_MEDIANS * gaps.mean())
    decay = np.exp(-rate * gaps)
    instruments = np.stack([np.ones_like(before), before])
    differences = np.stack([decay - 1, decay * after - before], axis=1)
    rewards = np.stack([before, (before + after) / 2], axis=1) * (1 - decay)[:, None]
    held, sampled = np.linalg.lstsq(instruments @ differences, instruments @ rewards)[0].T
    return bool(np.linalg.norm(held - sampled) > 0.05 * abs(held[1]))
