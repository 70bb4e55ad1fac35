"""Logs in which a few directions matter, and every column is a mixture of all of them.

Each is made of independent double wells, or Ornstein-Uhlenbeck paths, read through a random
rotation. The horizon is 2 and rows are 0.05 apart.
"""

import math
from functools import cache

import numba
import numpy as np
import problems
from scipy.linalg import expm, solve_continuous_lyapunov
from scipy.signal import lfilter

import tempdiff as td
from tempdiff import systems

QUERIES, GAP, HORIZON = 400, 0.05, 2


def unit_columns(rng, rows, columns, gap):
    """Independent Ornstein-Uhlenbeck paths of unit rate and variance."""
    kept, shocks = math.exp(-gap), rng.normal(size=(rows, columns))
    shocks[1:] *= math.sqrt(1 - kept**2)
    return lfilter([1], [1, -kept], shocks, axis=0)


@numba.njit
def _wells(rows, count, gap, rng):
    path, z, step = np.empty((rows, count)), rng.normal(0, 0.7, count), gap / 10
    for row in range(-200, rows):
        for _ in range(10):
            for k in range(count):
                z[k] += (z[k] - z[k] ** 3) * step + 0.8 * math.sqrt(step) * rng.normal()
        path[max(row, 0)] = z
    return path


def _bump(z):
    return np.exp(-4 * z**2)


def _step(z):
    return (1 + np.tanh(10 * (z - 0.8))) / 2


def _wave(z):
    return np.sin(3 * z) / 2


@cache
def _value_in_a_well(reward):
    return problems._grid_value(lambda z, _: ((z - z**3,), (0.8,), reward(z)), ((-4, 4),), HORIZON)


def _start(seed, count, rows):
    """A generator, a rotation, and wells to log and to ask about."""
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(count, count)))[0]
    return rng, rotation, _wells(rows, count, GAP, rng), _wells(10 * QUERIES, count, GAP, rng)[::10]


def _case(rotation, z, reward, other, truth, **more):
    log = td.Log(GAP * np.arange(len(z)), z @ rotation, reward, **more)
    return problems.Case(log, HORIZON, other @ rotation, truth)


def wells_case(seed, count=20, rows=100_000, rewards=(_bump,) * 3):
    """The first three wells pay exp(−4z²)."""
    _, rotation, z, other = _start(seed, count, rows)
    truth = sum(_value_in_a_well(reward)(other[:, k]) for k, reward in enumerate(rewards))
    return _case(rotation, z, sum(f(z[:, k]) for k, f in enumerate(rewards)), other, truth)


def shapes_case(seed, count=20, rows=100_000):
    """They pay a step, |z| and a wave."""
    return wells_case(seed, count, rows, (_step, np.abs, _wave))


def driven_case(seed, count=20, rows=100_000):
    """The reward is u, where du = (4 exp(−4z²) − 2u)dt + 0.5 dW for one well z."""
    rng, rotation, z, other = _start(seed, count, rows)
    kept, push = math.exp(-2 * GAP), _bump(z[:, 1])
    shocks = rng.normal(size=rows) * 0.25 * math.sqrt(1 - kept**2)
    z[:, 0] = lfilter([1], [1, -kept], (1 - kept) * (push + np.roll(push, 1)) + shocks)
    other[:, :2] = z[rng.integers(rows, size=QUERIES), :2]
    truth = (other[:, 0] + 4 * _value_in_a_well(_bump)(other[:, 1])) / (2 + 1 / HORIZON)
    return _case(rotation, z, z[:, 0], other, truth)


def lumps_case(seed, count=20, rows=100_000):
    """Payoffs of 1 arrive at the rate 2 exp(−4z²) of one well."""
    rng, rotation, z, other = _start(seed, count, rows)
    rates = 2 * _bump(z[:, 0])
    payoff = rng.poisson(GAP * (rates + np.roll(rates, 1)) / 2).astype(float)
    truth = 2 * _value_in_a_well(_bump)(other[:, 0])
    return _case(rotation, z, 0.0, other, truth, payoff=payoff)


def _gaussian(seed, count, rows, drift, mean_reward):
    """The first two paths follow dz = drift·z dt + √2 dW. `mean_reward` takes their moments."""
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(count, count)))[0]
    z, other = unit_columns(rng, rows, count, GAP), rng.normal(size=(QUERIES, count))
    system = systems.LinearDiffusion(drift, math.sqrt(2))
    z[:, :2] = system.simulate(GAP * rows, GAP, seed=seed).state[:rows]
    spread = solve_continuous_lyapunov(drift, -2 * np.eye(2))
    other[:, :2] = other[:, :2] @ np.linalg.cholesky(spread).T
    flows = [expm(-HORIZON * math.log((k + 0.5) / 400) * drift) for k in range(400)]
    means = [mean_reward(other[:, :2] @ f.T, spread - f @ spread @ f.T) for f in flows]
    reward = mean_reward(z[:, :2], np.zeros((2, 2)))
    return _case(rotation, z, reward, other, HORIZON * np.mean(means, axis=0))


def swing_case(seed, count=20, rows=100_000):
    """A spring pays the square of its position, so V bends along its velocity too."""
    drift = np.array([[-0.5, 2.0], [-0.5, -0.5]])
    return _gaussian(seed, count, rows, drift, lambda m, v: m[:, 0] ** 2 + v[0, 0])


def product_case(seed, count=20, rows=100_000):
    """The reward is sin u sin v, which no one direction shows alone."""

    def waves(mean, variance):
        return np.sin(mean).prod(axis=1) * math.exp(-np.trace(variance) / 2)

    return _gaussian(seed, count, rows, -np.eye(2), waves)


def threshold_case(seed, count=20, rows=100_000):
    """Payoffs of 1 come at each row where one well has just risen past 1.2."""
    rng, rotation, z, other = _start(seed, count, rows)
    payoff = ((z[:, 0] > 1.2) & (np.roll(z[:, 0], 1) <= 1.2)).astype(float)
    # The answer comes from a far longer log of that well alone, as a chain on fine cells.
    edges, long = np.linspace(-1.8, 1.8, 73), _wells(2_000_000, 1, GAP, rng)[:, 0]
    cells, counts = np.digitize(long, edges), np.zeros((74, 74))
    np.add.at(counts, (cells[:-1], cells[1:]), math.exp(-GAP / HORIZON))
    paid = np.bincount(cells[:-1], (long[1:] > 1.2) & (long[:-1] <= 1.2), 74)
    visits = np.diag(np.bincount(cells[:-1], minlength=74) + 1e-9)
    values = np.linalg.solve(visits - counts, math.exp(-GAP / HORIZON) * paid)
    return _case(rotation, z, 0.0, other, values[np.digitize(other[:, 0], edges)], payoff=payoff)


DEVELOPMENT = {"wells": wells_case, "driven": driven_case, "lumps": lumps_case, "swing": swing_case}
REPORT = {"shapes": shapes_case, "product": product_case, "threshold": threshold_case}
