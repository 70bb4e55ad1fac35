"""Events and states that a log shows only a few times, or never."""

import math
from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.stats import norm

import tempdiff as td

from . import Answers, fit
from .censoring import ages_of


def walk_log(seed, runs=300, up=0.35, top=10):
    """Steps of ±1 from 2, until 0 or the top, which pays 1."""
    moves = np.where(np.random.default_rng(seed).random((runs, 400)) < up, 1, -1)
    paths = 2 + np.cumsum(np.insert(moves, 0, 0, axis=1), axis=1)
    over = (paths <= 0) | (paths >= top)
    run, time = ages_of(over.argmax(axis=1) + 1)
    x = paths[run, time]
    return td.Log(time, x, episode=run, terminal=over[run, time], payoff=1.0 * (x >= top))


def walks(seed, runs=300, up=0.35, top=10):
    log = walk_log(seed, runs, up, top)
    states, odds = np.array([2.0, 4.0, 6.0]), (1 - up) / up
    return Answers.of(fit(log, math.inf), states, (odds**states - 1) / (odds**top - 1))


def faults(seed, expected=3.0, rows=40_000, period=0.1, horizon=10.0):
    """Faults of mean length 5 pay 20, beside a reading that pays itself. Each log has one."""
    rng, time = np.random.default_rng(seed), period * np.arange(rows)
    count = next(n for n in rng.poisson(expected, 100) if n)
    starts, lengths = rng.uniform(0, time[-1] - 50, count), rng.exponential(5, count) + period
    faulty = ((time[:, None] >= starts) & (time[:, None] < starts + lengths)).any(axis=1)
    kept = math.exp(-period)
    x = lfilter([math.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=rows))
    log = td.Log(time, np.column_stack([x, faulty]), 20.0 * faulty + 0.2 * x)
    onset = expected / time[-1]
    generator = np.array([[-onset, onset], [0.2, -0.2]])
    truth = np.linalg.solve(np.eye(2) / horizon - generator, [0.0, 20.0])
    return Answers.of(fit(log, horizon), [[0.0, 0.0], [0.0, 1.0]], truth)


def mishaps(seed, rows=40_000, period=0.1, horizon=5.0, rate=0.003):
    """A dozen payoffs of 1 that owe nothing to the reading."""
    rng, kept = np.random.default_rng(seed), math.exp(-period)
    x = lfilter([math.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=rows))
    log = td.Log(period * np.arange(rows), x, payoff=1.0 * (rng.random(rows) < rate * period))
    truth = np.full(50, rate * period / math.expm1(period / horizon))
    return Answers.of(fit(log, horizon), rng.normal(size=50), truth)


def rare_exit(seed, runs=600, top=3.2, period=0.1):
    """An Ornstein-Uhlenbeck process from 1, until it is below 0 or, seldom, above the top."""
    rng, kept = np.random.default_rng(seed), math.exp(-period)
    noise = math.sqrt(1 - kept**2)
    paths = lfilter([1], [1, -kept], np.insert(rng.normal(0, noise, (runs, 150)), 0, 1.0, axis=1))
    edges = np.linspace(0, top, 401)
    return _exits(paths, edges, lambda x: norm(kept * x, noise), np.array([0.5, 1.5, 2.5]))


def uphill(seed, runs=3000, pull=0.15, top=25.0):
    """Unit Gaussian steps against a pull, from anywhere, until below 0 or above the top."""
    rng = np.random.default_rng(seed)
    moves = np.insert(rng.normal(-pull, 1, (runs, 600)), 0, rng.uniform(0, top, runs), axis=1)
    paths = moves.cumsum(axis=1)
    edges = np.linspace(0, top, 501)
    return _exits(paths, edges, lambda x: norm(x - pull, 1), np.arange(1.0, top, 2))


def _exits(paths, edges, step_from, states):
    """The chance of leaving the `edges` upwards. `step_from` gives the next state's law."""
    over = (paths <= edges[0]) | (paths >= edges[-1])
    run, row = ages_of(np.where(over.any(axis=1), over.argmax(axis=1), paths.shape[1] - 1) + 1)
    x = paths[run, row]
    log = td.Log(row, x, episode=run, terminal=over[run, row], payoff=1.0 * (x >= edges[-1]))
    grid = (edges[1:] + edges[:-1]) / 2
    below = step_from(grid[:, None]).cdf(edges)
    chances = np.linalg.solve(np.eye(len(grid)) - np.diff(below), 1 - below[:, -1])
    return Answers.of(fit(log, math.inf), states, np.interp(states, grid, chances))


def few_failures(seed, units=40, watch=50, life=800.0):
    """A constant hazard beside a useless reading, and only two or three failures."""
    rng = np.random.default_rng(seed)
    lives = next(each for each in rng.exponential(life, (100, units)) if each.min() < watch - 1)
    unit, age = ages_of(np.minimum(np.ceil(lives), watch).astype(int) + 1)
    log = td.Log(age, rng.normal(size=len(age)), 1.0, unit, age >= lives[unit])
    return Answers.of(fit(log, math.inf), [-1.0, 0.0, 1.0], np.full(3, life + 0.5))


KINDS = {
    "a rare target": walks,
    "a target that is hardly ever seen": partial(walks, runs=60),
    "a rare exit": rare_exit,
    "small chances": uphill,
    "rare events at random": mishaps,
    "a rare regime": faults,
    "few failures": few_failures,
}
