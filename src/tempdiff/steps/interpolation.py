"""Is this a log of samples or of events? That decides what happened between its rows."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import LogError
from ..logs.log import Log
from ..logs.pace import OUTAGE_MEDIANS, Pace
from . import misreadings, silences


@dataclass(frozen=True)
class Interpolation:
    """Whether the reward is held between rows or interpolated, and the gap that cuts a run."""

    held: bool
    max_gap: float = math.inf
    follows_pace: bool = False  # the gap grows where the sampling slows down


def choose_interpolation(log: Log, discount_rate: float) -> Interpolation:
    """The log's own settings where it has them, and otherwise what its gaps suggest."""
    pace = Pace.of(log.roughly_filled())
    if not pace.median:
        raise LogError(
            "no time passes within any run: a run needs two rows at different times, so check "
            f"the time, episode and terminal columns. {log.until_advice}"
        )
    misreadings.refuse(pace)
    constant = log.reward.min() == log.reward.max()
    held = log.reward_held
    if held is None:
        held = pace.looks_like_events
        if not pace.is_regular:
            _refuse_if_unclear(pace, discount_rate)
        if not held and not constant and log.max_gap is None:
            silences.refuse_idle_spells(pace)
    if log.max_gap is not None:
        return Interpolation(bool(held), log.max_gap)
    if not held and not constant:
        return Interpolation(False, OUTAGE_MEDIANS * pace.median, follows_pace=True)
    if not held and (pace.is_regular or log.earns_steadily):
        return Interpolation(False, silences.longest_credible_gap(pace))
    silences.refuse_wrong_clock(pace)
    return Interpolation(bool(held))


def _refuse_if_unclear(pace: Pace, discount_rate: float) -> None:
    reward, steps = pace.log.reward, pace.ordinary
    if 0.75 < pace.short_move_ratio < 0.95 and _answers_disagree(
        steps.gaps, reward[steps.earlier], reward[steps.later], discount_rate
    ):
        raise LogError(
            "the gaps are irregular, and it is unclear whether rows are events or samples, which "
            "changes the answer: set reward_held=True (--reward-held) if the reward stays as it "
            "is until the next row, or reward_held=False (--reward-sampled) if it moves between"
        )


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
