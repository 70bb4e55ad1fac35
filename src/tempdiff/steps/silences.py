"""Long gaps: an outage, a machine at rest, or a clock that was wrong?"""

import numpy as np

from ..arrays import Ints
from ..errors import LogError
from ..logs.pace import OUTAGE_MEDIANS, Pace, are_regular
from ..logs.times import unit_seconds

_SLIGHT_SHARE = 0.01  # of the log's time
_WRONG_CLOCK_RATIO, _MANY_LIVES = 300, 3
_DECADES = 20 * unit_seconds("y")
_HELD_OR_SAMPLED = (
    "set reward_held=True (--reward-held) if the reward stays as it is across them, or "
    "reward_held=False (--reward-sampled) if nothing is known there"
)


def refuse_idle_spells(pace: Pace) -> None:
    """Outages are rare, or regular like nights, and they begin at any reading."""
    limit = OUTAGE_MEDIANS * pace.median
    long = np.flatnonzero(pace.gaps > limit)
    if not len(long):
        return
    slower_sampling = np.mean(np.diff(long, prepend=-2) == 1) > 0.8
    if not slower_sampling and _are_too_many(pace.sample, limit):
        raise LogError(
            f"{len(long) / len(pace):.0%} of the gaps are over {OUTAGE_MEDIANS} times the usual "
            f"one, too many for outages: {_HELD_OR_SAMPLED}"
        )
    reward, share = pace.log.reward, pace.gaps[long].sum() / pace.gaps.sum()
    resting, usual = reward[pace.earlier[long]], reward[pace.sample.earlier]
    distance = abs(resting.mean() - usual.mean())
    # One or two readings show no spread of their own, so they borrow the log's.
    spread = np.sqrt(resting.var() + usual.var() / len(long))
    matters = share > _SLIGHT_SHARE and share * distance > 0.1 * usual.std()
    # A market may close on its busiest minute, but a rest is near 0, or one exact value.
    is_still = abs(resting.mean()) < 0.5 * abs(usual.mean()) or np.ptp(resting) == 0
    if distance > 3 * spread and matters and is_still:
        raise LogError(
            f"{share:.0%} of the time lies in long gaps that begin when {pace.log.columns.reward} "
            f"is near {resting.mean():.4g}, as after {_row(pace, pace.earlier[long[0]])}, so they "
            f"may be rests and not outages: {_HELD_OR_SAMPLED}"
        )


def _are_too_many(sample: Pace, limit: float) -> bool:
    long = sample.gaps[sample.gaps > limit]
    if len(long) < max(5, 0.05 * len(sample)):
        return False
    states = np.unique(sample.log.state[sample.earlier[:2000]], axis=0)
    return len(states) <= min(50, len(sample) / 10) or not are_regular(long, np.median(long))


def longest_credible_gap(pace: Pace) -> float:
    """A constant reward is known across any gap, but a freak one must not outweigh the log."""
    rest = np.delete(pace.gaps, _freaks(pace, OUTAGE_MEDIANS))
    limit = float(max(OUTAGE_MEDIANS * rest.max(), _SLIGHT_SHARE * rest.sum()))
    if rest.max() > OUTAGE_MEDIANS * pace.median and pace.is_regular:
        _refuse_gaps_of_many_lives(pace, limit)
    return limit


def _refuse_gaps_of_many_lives(pace: Pace, limit: float) -> None:
    """Whether such gaps count as life decides the answer, and the log does not say."""
    log, gaps = pace.log, pace.gaps
    if not (log.reward[0] and log.terminal.any() and log.earns_steadily):
        return
    usual = gaps <= OUTAGE_MEDIANS * pace.median
    life = gaps[usual].sum() / np.count_nonzero(log.terminal)
    within = ~(log.terminal | log.closing)[pace.later] & ~usual
    long = np.flatnonzero(within & (gaps > _MANY_LIVES * life) & (gaps <= limit))
    if (share := gaps[long].sum() / gaps[gaps <= limit].sum()) > 5 * _SLIGHT_SHARE:
        raise LogError(
            f"{share:.0%} of the time lies in gaps that are longer than several runs, as after "
            f"{_row(pace, pace.earlier[long[0]])}: cut them with max_gap (--max-gap) if they are "
            "outages, or count them with max_gap=inf"
        )


def refuse_wrong_clock(pace: Pace) -> None:
    """Gaps between events may have a heavy tail, so only the absurd ones are refused.

    If the log says that it holds across gaps, that takes decades, as from a clock not yet set.
    """
    timebase = pace.log.timebase
    decades = timebase.calendar and pace.gaps.max() * unit_seconds(timebase.unit or "s") > _DECADES
    if pace.log.reward_held and not decades:
        return
    freaks = _freaks(pace, OUTAGE_MEDIANS if decades else _WRONG_CLOCK_RATIO)
    if len(freaks) and (share := pace.gaps[freaks].sum() / pace.gaps.sum()) > _SLIGHT_SHARE:
        raise LogError(
            f"{_row(pace, pace.earlier[freaks[0]])}: the gap after it dwarfs the others, and "
            f"{share:.0%} of the log's time lies in such gaps. Correct the stamp, cut such gaps "
            "with max_gap (--max-gap), or keep them with max_gap=inf"
        )


def _freaks(pace: Pace, ratio: float) -> Ints:
    """The gaps, longest first, that are `ratio` times as long as all the others.

    They are few, or each is longer than the others together. Weekends are neither.
    """
    log, none = pace.log, np.empty(0, np.int64)
    long = pace.gaps > ratio * pace.median
    if not long.any() or len(pace) < 20:
        return none
    longest = np.flatnonzero(long)[np.argsort(-pace.gaps[long])][: len(pace) // 10]
    others, gaps = np.delete(pace.gaps, longest), pace.gaps[longest]
    steep = gaps > ratio * np.append(gaps[1:], others.max())
    few = np.arange(len(gaps)) < max(3, (len(log) - len(pace)) // 10)
    outweighs = gaps > others.sum() + np.append(gaps[:0:-1].cumsum()[::-1], 0)
    freaks = longest[: np.flatnonzero(steep & (few | outweighs)).max(initial=-1) + 1]
    # Watching, and most runs, may well end long after the last reading.
    ends = np.count_nonzero(log.terminal[pace.later[freaks]])
    if log.closing[pace.later[freaks]].any() or 2 * ends > np.count_nonzero(log.terminal):
        return none
    return freaks


def _row(pace: Pace, index: int) -> str:
    return pace.log.provenance.where(index)
