"""Problems whose answers are known. The truth is the expected return, given the reading.

The automatic fit was designed and tuned on `DEVELOPMENT`. `REPORT` has other systems, rewards and
horizons. It later showed up three faults (in the placing of kernels, the test for a hidden state
and heavy tails), so its figures come from seeds that had not been seen by then.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import block_diag, expm
from scipy.stats import norm

import tempdiff as td
from tempdiff import systems

QUERIES = 4000


@dataclass
class Case:
    log: td.Log
    horizon: float
    states: np.ndarray  # from another run
    truth: np.ndarray
    events: bool = False

    def error(self, values):
        """RMS error, over the spread of the truth."""
        return math.sqrt(np.mean((values - self.truth) ** 2) / self.truth.var())


# Rewards of u = a·x, each as its mean when u is Gaussian with mean m and variance v.
def line(m, v):
    return m


def square(m, v):
    return m**2 + v


def wave(m, v):
    return np.cos(m) * np.exp(-v / 2)


def growth(m, v):
    return np.exp(m + v / 2)


def above_one(m, v):
    return norm.cdf((m - 1) / np.sqrt(v + 1e-12))


def ramp(m, v):
    return norm.cdf(m / np.sqrt(v + 1))


def linear(drift, rewards, horizon, duration, period, seed, *, seen=None, noise=0.0, **sampling):
    """dx = Ax dt + √2 dW, with a sum of rewards (a, f), read on some columns and with noise."""
    drift = np.atleast_2d(drift).astype(float)
    system, rng = systems.LinearDiffusion(drift, math.sqrt(2)), np.random.default_rng([seed, 1])
    size, covariance = len(drift), system.covariance
    rewards = [(np.pad(np.atleast_1d(a), (0, size - np.size(a))), f) for a, f in rewards]
    reader = np.eye(size)[:seen]

    def read(x):
        return x @ reader.T + noise * rng.normal(size=(len(x), len(reader)))

    path = system.simulate(duration, period, seed=seed, **sampling)
    reward = sum(f(path.state @ a, 0.0) for a, f in rewards)
    states = read(rng.multivariate_normal(np.zeros(size), covariance, QUERIES))
    of_reading = reader @ covariance @ reader.T + noise**2 * np.eye(len(reader))
    regression = covariance @ reader.T @ np.linalg.inv(of_reading)
    truth = np.zeros(QUERIES)
    for node, weight in zip(*np.polynomial.legendre.leggauss(120), strict=True):
        root = (node + 1) / 2  # t = 16 horizons × root², which crowds the nodes near 0
        t = 16 * horizon * root**2
        for a, f in rewards:
            slope = a @ expm(drift * t) @ regression
            variance = max(a @ covariance @ a - slope @ of_reading @ slope, 0.0)
            truth += (
                weight * 16 * horizon * root * math.exp(-t / horizon) * f(states @ slope, variance)
            )
    log = td.Log(path.time, read(path.state), reward, path.episode)
    return Case(log, horizon, states, truth)


def solved(make, horizon, duration, period, seed):
    system = make()
    path = system.simulate(duration, period, seed=seed)
    states = system.simulate(1e-3, 1e-3, seed=seed + 10**6, runs=QUERIES).state[::2]
    log = td.Log(path.time, path.state, path.reward)
    return Case(log, horizon, states, system.value(states, 1 / horizon), events=period is None)


def exits(low, high, question, duration, period, seed):
    """An Ornstein-Uhlenbeck process, as sampled, until it leaves an interval."""
    path, other = (
        systems.OrnsteinUhlenbeck().simulate(duration, period, seed=s) for s in (seed, seed + 10**6)
    )
    edges = np.linspace(low, high, 1201)
    grid, pull = (edges[1:] + edges[:-1]) / 2, math.exp(-period)
    below = norm.cdf(edges, pull * grid[:, None], math.sqrt(1 - pull**2))
    earned = np.full(len(grid), period) if question == "time" else 1 - below[:, -1]
    truth = np.linalg.solve(np.eye(len(grid)) - np.diff(below), earned)
    x, others = path.state[:, 0], other.state[:, 0]
    states = np.random.default_rng(seed).choice(others[(low < others) & (others < high)], QUERIES)
    asked = {"reward": 1.0} if question == "time" else {"payoff": x >= high}
    log = td.Log(path.time, x, terminal=(x <= low) | (x >= high), **asked)
    return Case(log, math.inf, states[:, None], np.interp(states, grid, truth))


def spring(frequency, damping):
    return np.array([[-0.3, frequency], [-frequency, -damping]])


def tangle(size, seed):
    """A stable drift in which every column drives every other."""
    rng = np.random.default_rng(seed)
    mixing, turning = rng.normal(size=(2, size, size)) / math.sqrt(size)
    return -0.5 * np.eye(size) - 0.5 * mixing @ mixing.T + 0.5 * (turning - turning.T)


def squares(size):
    return [(axis, square) for axis in np.eye(size)]


def with_idle_columns(drift, count):
    return block_diag(drift, -np.diag(np.geomspace(0.3, 3, count)))


DEVELOPMENT = {
    "fine": partial(linear, -1, [(1, square)], 1, 2000, 0.005),
    "coarse": partial(linear, -1, [(1, square)], 2, 20_000, 0.5),
    "irregular": partial(linear, spring(2, 1), squares(1), 2, 4000, 0.1, irregular=True),
    "sensor noise": partial(linear, -1, [(1, square), (1, line)], 2, 2000, 0.01, noise=0.3),
    "hidden": partial(linear, spring(1, 0.5), [(1, square), (1, line)], 2, 5000, 0.05, seen=1),
    "threshold": partial(linear, -0.5, [(1, above_one)], 1, 4000, 0.05),
    "3-d wave": partial(linear, tangle(3, 0), [([1, 1], wave), ([0, 0, 0.5], line)], 1, 4000, 0.04),
    "4-d": partial(linear, tangle(4, 1), squares(4), 2, 4000, 0.05),
    "10-d": partial(linear, tangle(10, 2), squares(10), 1, 4000, 0.05),
    "irrelevant": partial(linear, with_idle_columns(spring(1, 1), 6), [(2, ramp)], 1, 4000, 0.05),
    "double well": partial(solved, systems.DoubleWell, 2, 4000, 0.05),
    "pendulum": partial(solved, systems.Pendulum, 2, 4000, 0.05),
    "jumps": partial(solved, systems.JumpDiffusion, 1, 4000, 0.05),
    "queue": partial(solved, systems.Queue, 5, 30_000, None),
    "exit time": partial(exits, -1.5, 2, "time", 5000, 0.05),
    "hitting": partial(exits, -1, 1.5, "chance", 5000, 0.05),
}

REPORT = {
    "fine": partial(linear, spring(1.5, 0.8), [(1, line), ([0, 1], square)], 1, 1500, 0.004),
    "coarse": partial(linear, -0.7, [(1, square), (2, line)], 3, 20_000, 0.8),
    "irregular": partial(linear, -1.5, [(0.7, growth)], 1, 5000, 0.1, irregular=True),
    "sensor noise": partial(linear, spring(1, 1), squares(2), 1, 3000, 0.02, noise=0.2),
    "hidden": partial(
        linear, tangle(3, 3), [([1, 0, 1], square), (1, line)], 1, 5000, 0.05, seen=2
    ),
    "threshold": partial(linear, spring(1, 1), [([1, 0.5], above_one)], 2, 5000, 0.05),
    "2-d wave": partial(linear, tangle(2, 4), [(1.5, wave), ([0, 1], ramp)], 0.5, 2000, 0.02),
    "6-d": partial(linear, tangle(6, 5), [*squares(3), (np.ones(6), line)], 2, 3000, 0.05),
    "10-d": partial(linear, tangle(10, 6), [(np.ones(10) / 3, square), (1, line)], 1, 5000, 0.05),
    "irrelevant": partial(linear, with_idle_columns(-1, 7), [(1, square)], 2, 3000, 0.05),
    "double well": partial(solved, partial(systems.DoubleWell, 0.6), 5, 8000, 0.1),
    "pendulum": partial(solved, partial(systems.Pendulum, 0.8, 1.2), 1, 3000, 0.03),
    "jumps": partial(solved, partial(systems.JumpDiffusion, 0.7, 0.6, 0.5, 1.0), 2, 5000, 0.1),
    "queue": partial(solved, partial(systems.Queue, 0.8, 1.0, 30), 10, 40_000, None),
    "exit time": partial(exits, -2.5, 1.2, "time", 8000, 0.1),
    "hitting": partial(exits, -1.8, 0.8, "chance", 4000, 0.02),
}
