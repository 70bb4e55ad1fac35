"""Runs that are cut before they end, or before most of their return is seen."""

import math
from functools import partial

import numpy as np
from scipy.special import gamma, gammaincc, softmax

import tempdiff as td

from . import Answers, fit


def ages_of(rows):
    """The unit and the age of each row, for units with so many rows each."""
    unit = np.repeat(np.arange(len(rows)), rows)
    return unit, np.arange(len(unit)) - (np.cumsum(rows) - rows)[unit]


def stages(seed, units=1500, years=8):
    """Two stages of mean 2, seen yearly. A life is counted up to the visit that finds it over."""
    first, second = np.random.default_rng(seed).exponential(2, (2, units))
    unit, age = ages_of(np.minimum(np.ceil(first + second), years).astype(int) + 1)
    dead = age >= (first + second)[unit]
    log = td.Log(age, 1.0 * (age >= first[unit]), 1.0, unit, dead)
    stay = math.exp(-0.5)
    late = 1 / (1 - stay)
    return Answers.of(fit(log, math.inf), [0.0, 1.0], [(1 + 0.5 * stay * late) * late, late])


def cohort_log(seed, units=100):
    """A row at each change. Two thirds go on to a long second stage, whose end may be unseen."""
    rng = np.random.default_rng(seed)
    first, second, watch = rng.exponential([40, 400, 400 * 0.65 / 0.35], (units, 3)).T
    goes_on = rng.random(units) < 2 / 3
    unit, row = ages_of(2 + goes_on)
    time = np.choose(row, [0.0, first[unit], (first + np.minimum(second, watch))[unit]])
    ended = np.choose(row, [False, ~goes_on[unit], (second < watch)[unit]])
    state = np.column_stack([row > 0, rng.normal(size=units)[unit]])
    states = np.column_stack([np.arange(200) % 2, rng.normal(size=200)])
    truth = np.where(states[:, 0], 400, 40 + 400 * 2 / 3)
    return td.Log(time, state, 1.0, unit, ended), states, truth


def small_cohort(seed):
    log, states, truth = cohort_log(seed)
    return Answers.of(fit(log, math.inf), states, truth)


def weibull(watch, seed, shape=3.0, units=300, staggered=False):
    """Lives of scale 100, whose state is their age. Each is watched to that age, or a share."""
    rng = np.random.default_rng(seed)
    life = 100 * rng.weibull(shape, units)
    seen = np.ceil(watch * (rng.random(units) if staggered else 1))
    unit, age = ages_of(np.minimum(np.ceil(life), seen).astype(int) + 1)
    log = td.Log(age, age, 1.0, unit, age >= life[unit])
    ages = np.array([0.0, 20.0, 50.0])
    hazard = (ages / 100) ** shape
    left = 100 * gamma(1 + 1 / shape) * gammaincc(1 / shape, hazard) * np.exp(hazard)
    return Answers.of(fit(log, math.inf), ages, left + 0.5)


def fleet(seed, units=100, sensors=8, noise=0.25, nights=0):
    """Noisy sensors rise as failure nears, and each unit is cut at an age of its own."""
    rng, lives = np.random.default_rng(seed), np.arange(130, 300)

    def rows(life, last):
        unit, age = ages_of(last + 1)
        left = life[unit] - age
        reading = np.exp(-left / 50)[:, None] + noise * rng.normal(size=(len(left), sensors))
        return unit, np.column_stack([age, reading]), left == 0

    life, other = rng.choice(lives, (2, units))
    cut = rng.integers(30, 260, units)
    states = rows(other, other - 1)[1][::40]
    unit, state, failed = rows(life, np.minimum(life, cut + 10))
    seen = state[:, 0] <= cut[unit] + nights
    log = td.Log(state[seen, 0], state[seen], 1.0, unit[seen], failed[seen])
    left = lives - states[:, :1]
    misfit = (states[:, 1:].mean(axis=1)[:, None] - np.exp(-np.abs(left) / 50)) / noise
    posterior = softmax(np.where(left > 0, -sensors * misfit**2 / 2, -np.inf), axis=1)
    return Answers.of(fit(log, math.inf), states, np.sum(posterior * left, axis=1))


def table_of_units(seed, units=600, watch=30.0):
    """One span for each unit, with a covariate, in order of length as such tables often are."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=units)
    life, cut = rng.exponential(10 * np.exp(0.5 * x)), rng.uniform(0, watch, units)
    order = np.argsort(np.minimum(life, cut))
    time = np.column_stack([np.zeros(units), np.minimum(life, cut)])[order].ravel()
    ended = np.column_stack([np.zeros(units, bool), life < cut])[order].ravel()
    log = td.Log(time, x[order].repeat(2), 1.0, np.arange(units).repeat(2), ended)
    states = rng.normal(size=200)
    return Answers.of(fit(log, math.inf), states, 10 * np.exp(0.5 * states))


def wear(seed, units=150, watch=120):
    """Wear grows by 0.01 ± 0.03 a cycle, and a unit fails at 1. Each is seen from a random wear."""
    rng = np.random.default_rng(seed)
    moves = rng.normal(0.01, 0.03, (units, watch))
    paths = np.cumsum(np.insert(moves, 0, rng.uniform(0, 0.5, units), axis=1), axis=1)
    failure = np.where((paths >= 1).any(axis=1), (paths >= 1).argmax(axis=1), watch)
    unit, age = ages_of(np.minimum(failure, rng.integers(5, watch, units)) + 1)
    log = td.Log(age, paths[unit, age], 1.0, unit, paths[unit, age] >= 1)
    states = np.linspace(0.05, 0.95, 19)
    overshoot = 0.5826 * 0.03 + 0.01 / 4  # of a Gaussian random walk, by Siegmund's correction
    return Answers.of(fit(log, math.inf), states, (1 + overshoot - states) / 0.01)


def customers(fading, seed, units=3000, watch=20, horizon=20.0):
    """Weekly spend in two segments. Each customer leaves, unseen, at this rate for each week."""
    rng = np.random.default_rng(seed)
    unit, week = ages_of(np.full(units, watch + 1))
    segment, stays = rng.integers(2, size=units), rng.exponential(size=units)
    rate = np.array([0.1, 0.3])
    spend = rng.poisson(rate[segment][unit] * (fading * week < stays[unit]))
    log = td.Log(week, segment[unit], episode=unit, payoff=10.0 * spend)
    kept = math.exp(-1 / horizon - fading)
    typical_row = np.mean(np.exp(-fading * np.arange(watch)))
    return Answers.of(fit(log, horizon), [0.0, 1.0], 10 * rate * typical_row * kept / (1 - kept))


KINDS = {
    "a fleet in service": fleet,
    "two stages, seen yearly": stages,
    "a small censored cohort": small_cohort,
    "a table of units": table_of_units,
    "wear, seen in windows": wear,
    "most outlive the data": partial(weibull, 60),
    "few outlive the data": partial(weibull, 200, staggered=True),
    "steady customers, one horizon": partial(customers, 0.0),
    "fading customers, one horizon": partial(customers, 0.04),
}
