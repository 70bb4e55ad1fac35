"""The compiled loops of the stepper: link each run's rows, then walk along the links."""

import math

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..compiled import compiled
from ..logs.pace import OUTAGE_MEDIANS

# What `following` holds for a row that has no next row.
OPEN = -1  # one may still arrive
CLOSED = -2  # the run ended, or an outage cut it

# Regular stamps put gaps exactly on our thresholds, where rounding must not pick the side.
SLACK = 1e-4


@compiled
def link(
    time: Floats,
    episode: Ints,
    terminal: Bools,
    closing: Bools,
    limits: Floats,
    max_gap: float,
    follows_pace: bool,
    carried: int,
    last_time: float,
    now: float,
) -> tuple[Ints, Bools, Floats, int, float, float, int]:
    """Each row's next row, whether it has none before it, its clock, outages, and `Gaps`.

    A gap is an outage if the row before it is closing, or it passes that row's limit. If that
    `follows_pace`, it is filled in here: it rises from `max_gap` while long gaps come one after
    another, since those are a slower rate of sampling.

    The clock goes on from `now` after the `carried` rows. Runs that follow one another add
    their time to it, and runs that are interleaved in order of time share it.
    """
    following = np.full(len(time), OPEN)
    heads = np.ones(len(time), dtype=np.bool_)
    clock = np.empty(len(time))
    latest = np.full(episode.max() + 1, -1)
    outages, time_cut, longest, repeats = 0, 0.0, 0.0, 0
    for row in range(len(time)):
        before = latest[episode[row]]
        if before >= 0:
            gap = time[row] - time[before]
            if follows_pace and max(OUTAGE_MEDIANS * gap, limits[before]) > 1.5 * max_gap:
                limit = min(max(OUTAGE_MEDIANS * gap, limits[before] / 1.25), 2 * limits[before])
                limits[row] = limit if limit > 1.5 * max_gap else max_gap
            if gap > limits[before] * (1 + SLACK) or closing[before]:
                following[before] = CLOSED
                outages, time_cut = outages + 1, time_cut + gap
            else:
                following[before] = row
                heads[row] = False
                longest = max(longest, gap)
            if row >= carried:
                repeats += gap == 0 and not closing[row]
                arrived_before = last_time if row == carried else time[row - 1]
                now += max(0.0, min(gap, time[row] - arrived_before))
        clock[row] = now
        latest[episode[row]] = -1 if terminal[row] else row
    return following, heads, clock, outages, time_cut, longest, repeats


@compiled
def discount_moments(a: float) -> tuple[float, float, float, float]:
    """e^{−a}, and m_k = ∫₀¹ uᵏ e^{−au} du for k = 0, 1, 2."""
    if a > 0.125:
        decay = math.exp(-a)
        m0 = (1 - decay) / a
        m1 = (m0 - decay) / a
        return decay, m0, m1, (2 * m1 - decay) / a
    # The recurrence above cancels as a → 0, so run it downwards from the series of e^a.
    tail = 1 / 40320 + a * (1 / 362880 + a * (1 / 3628800 + a * (1 / 39916800)))
    tail = 1 / 6 + a * (1 / 24 + a * (1 / 120 + a * (1 / 720 + a * (1 / 5040 + a * tail))))
    decay = 1 / (1 + a * (1 + a * (0.5 + a * tail)))
    m2 = 2 * decay * tail
    m1 = (a * m2 + decay) / 2
    return decay, a * m1 + decay, m1, m2


@compiled
def discount_moments_of(exponents: Floats) -> Floats:
    """m_0, m_1 and m_2 for each exponent, as a (3, n) array."""
    moments = np.empty((3, len(exponents)))
    for k in range(len(exponents)):
        _, moments[0, k], moments[1, k], moments[2, k] = discount_moments(exponents[k])
    return moments


@compiled
def walk(
    time: Floats,
    reward: Floats,
    terminal: Bools,
    payoff: Floats,
    following: Ints,
    heads: Bools,
    discount_rate: float,
    length: float,
    held: bool,
    settle_before: int,
) -> tuple[Ints, Ints, Ints, Floats, Floats, Floats, Floats, Bools]:
    """Every step that later rows cannot change, and the rows that must wait for more.

    Between two rows the reward is held, or is the parabola through both and through the first
    row at least half the gap further on. A run whose latest row is before `settle_before` does
    not wait: it makes do with the rows that it has.

    Returns the rows of `Steps.states`, then `start`, `last_row`, `duration`, `decay`, `reward`
    and `curvature`.
    """
    rows = len(time)
    visited, start = np.empty(2 * rows, np.int64), np.empty(rows, np.int64)
    durations, decays, rewards = np.empty(rows), np.empty(rows), np.empty(rows)
    curvatures, last_rows = np.empty(rows), np.empty(rows, np.int64)
    begins, waiting = heads.copy(), np.zeros(rows, dtype=np.bool_)
    steps = states = 0
    for first in range(rows):
        if not begins[first] or terminal[first]:
            continue
        row, decay, earned, curvature, waits = first, 1.0, 0.0, 0.0, False
        while True:
            end = following[row]
            if end < 0:
                waits = end == OPEN and (row >= settle_before or row == first)
                break
            gap = max(time[end] - time[row], 0.0)
            gap_decay, m0, m1, m2 = discount_moments(discount_rate * gap)
            mean_reward = m0 * reward[row]
            if not held and not terminal[end] and gap > 0:
                latest, third = end, following[end]
                while third >= 0 and not terminal[third]:
                    if time[third] - time[end] >= (0.5 - SLACK) * gap:
                        break
                    latest, third = third, following[third]
                if third == OPEN and latest >= settle_before:
                    waits = True
                    break
                rise = reward[end] - reward[row]
                mean_reward += m1 * rise
                if third >= 0 and not terminal[third]:
                    beyond = time[third] - time[end]
                    bend = (reward[third] - reward[end]) * gap - rise * beyond
                    bulge = (m2 - m1) * bend * gap / (beyond * (gap + beyond))
                    mean_reward += bulge
                    curvature += decay * gap * bulge
            earned += decay * (gap * mean_reward + gap_decay * payoff[end])
            decay *= gap_decay
            row = end
            if terminal[row] or max(time[row] - time[first], 0.0) >= length * (1 - SLACK):
                break
        if waits:
            row = first
            while row >= 0:
                waiting[row] = True
                row = following[row]
        elif row != first:
            if states == 0 or visited[states - 1] != first:
                visited[states] = first
                states += 1
            # A terminal state has no value, and a user's function may not be defined there.
            start[steps], visited[states] = states - 1, first if terminal[row] else row
            durations[steps] = max(time[row] - time[first], 0.0)
            last_rows[steps] = row
            decays[steps] = 0.0 if terminal[row] else decay
            rewards[steps], curvatures[steps] = earned, curvature
            steps, states = steps + 1, states + 1
            begins[row] = True
    return (
        visited[:states],
        start[:steps],
        last_rows[:steps],
        durations[:steps],
        decays[:steps],
        rewards[:steps],
        curvatures[:steps],
        waiting,
    )
