"""Logs whose clock matters: fleets that share their shocks, and levels that drift."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

import tempdiff as td

from . import Answers, average_reward, fit

STATES = np.array([-1.0, 0.0, 1.0])


def unit_paths(rng, count, rows, gap):
    """Stationary Ornstein-Uhlenbeck paths of unit rate and variance."""
    shocks, kept = rng.normal(size=(count, rows)), np.exp(-gap)
    shocks[:, 1:] *= np.sqrt(1 - kept**2)
    return lfilter([1], [1, -kept], shocks)


def fleet_log(
    seed,
    share=0.7,
    units=50,
    span=25,
    gap=0.05,
    staggered=False,
    irregular=False,
    by_time=False,
    in_reward=False,
    noise=0.0,
):
    """The reward is x. A `share` of its variance is common, and `in_reward` hides that part."""
    rng, rows = np.random.default_rng(seed), round(span / gap) + 1
    common = np.sqrt(share) * unit_paths(rng, 1, rows, gap)
    own = np.sqrt(1 - share) * unit_paths(rng, units, rows, gap)
    state = (own if in_reward else own + common) + noise * rng.normal(size=own.shape)
    unit, row = np.indices(own.shape)
    kept = rng.random(own.shape) < (0.4 if irregular else 1)
    if staggered:
        first = rng.integers(-rows // 4, 3 * rows // 4, (units, 1))
        kept &= (row >= first) & (row < first + rows // 2)
    columns = (gap * row, state, own + common, unit)
    rows = (each.T[kept.T] if by_time else each[kept] for each in columns)
    return td.Log(*rows, reward_held=False)


def fleet(seed, basis=None, **shape):
    """With a horizon of 1, V is half of the x that a reading suggests."""
    signal = 1 - shape.get("share", 0.7) * shape.get("in_reward", False)
    truth = STATES / 2 * signal / (signal + shape.get("noise", 0) ** 2)
    return Answers.of(fit(fleet_log(seed, **shape), 1, basis=basis), STATES, truth)


def fleet_average(seed, **shape):
    return Answers.of_average(average_reward(fleet_log(seed, **shape)), 0.0)


HORIZON, KEPT, SPREAD, NOISE = 20, 0.95, 0.3 / np.sqrt(1 - 0.95**2), 0.2


def drifting_log(seed, kind, in_state=False, rows=10_000, size=1.0):
    """The reward is a level plus a wobble. The state is the wobble, or the reward if `in_state`.

    It also returns the level at the end, and that which is expected over the next horizon.
    """
    rng, time = np.random.default_rng(seed), np.arange(rows)
    wobble = SPREAD * unit_paths(rng, 1, rows, -np.log(KEPT))[0]
    level = size * {
        "stationary": 0 * time,
        "trend": 6 * time / rows,
        "random walk": 5 / np.sqrt(rows) * rng.normal(size=rows).cumsum(),
        "level shifts": np.cumsum(2 * rng.normal(size=rows) * (rng.random(rows) < 8 / rows)),
    }[kind]  # fmt: skip
    reward = level + wobble + NOISE * rng.normal(size=rows) * in_state
    ahead = level[-1] + (kind == "trend") * size * 6 * HORIZON / rows
    return td.Log(time, reward if in_state else wobble, reward), level[-1], ahead


def drifting(seed, kind, in_state=False, **shape):
    """V at the log's end, for the readings that are usual then."""
    log, level, ahead = drifting_log(seed, kind, in_state, **shape)
    wobble = STATES * SPREAD**2 / (SPREAD**2 + in_state * NOISE**2)
    truth = HORIZON * ahead + wobble / (1 / HORIZON - np.log(KEPT))
    return Answers.of(fit(log, HORIZON), STATES + in_state * level, truth)


def drifting_average(seed, kind, **shape):
    log, level, _ = drifting_log(seed, kind, **shape)
    return Answers.of_average(average_reward(log), level)


KINDS = {
    "shared shocks": fleet,
    "shared shocks, average": fleet_average,
    "shared shocks, 500 units, a tenth shared": partial(fleet, units=500, share=0.1, span=10),
    "shared shocks, staggered and irregular": partial(fleet, staggered=True, irregular=True),
    "shared shocks, in the reward only": partial(fleet, in_reward=True),
    "shared shocks, noisy sensors": partial(fleet, noise=0.3),
    "independent runs from time 0": partial(fleet, share=0.0, units=500, span=3),
    "trend": partial(drifting, kind="trend"),
    "random walk": partial(drifting, kind="random walk"),
    "level shifts": partial(drifting, kind="level shifts"),
    "random walk in the readings": partial(drifting, kind="random walk", in_state=True),
    "random walk, average": partial(drifting_average, kind="random walk"),
}
