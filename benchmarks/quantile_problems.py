"""Processes whose returns' quantiles, given the reading, are found by simulating many futures.

A process has two numbers. `move(x, y, rng)` gives the next two and the time until then, and
`reward(x, y)` the rate. The method was designed on `DEVELOPMENT`. `REPORT` was fixed first. It
later showed up one fault (with heavy tails), so its figures come from seeds not seen by then.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numba
import numpy as np
from scipy.spatial import KDTree

import tempdiff as td

QUERIES, FUTURES, NEIGHBOURS, LONG_PATH = 200, 6000, 2000, 2_000_000
_compiled = cache(numba.njit)


@dataclass(frozen=True)
class Process:
    move: Callable
    reward: Callable
    horizon: float
    rows: int
    columns: int = 1  # how many of the two are read
    noise: float = 0.0
    is_complete: bool = True
    events: bool = False
    walls: tuple[float, float] = (-math.inf, math.inf)  # a run ends when x passes one
    watched: int = 10**9  # rows, after which a run is cut

    def _path(self, rows, rng):
        time, state, reward, run, ended = _walk(
            _compiled(self.move), _compiled(self.reward), *self.walls, self.watched, rows, rng
        )
        reading = state[:, : self.columns] + self.noise * rng.normal(size=(rows, self.columns))
        log = td.Log(time, reading, reward, run, ended, reward_held=self.events or None)
        return log, state[~ended], reading[~ended]

    def log(self, seed):
        return self._path(self.rows, np.random.default_rng([seed, 0]))[0]

    def futures(self):
        """Some readings, and for each a row of returns that might follow."""
        rng = np.random.default_rng([0, 1])
        _, states, readings = self._path(LONG_PATH, rng)
        asked = rng.choice(len(states), QUERIES)
        alike = asked[:, None]
        if not self.is_complete:
            alike = KDTree(readings).query(readings[asked], NEIGHBOURS)[1]
        starts = states[np.tile(alike, FUTURES // alike.shape[1]).ravel()]
        laws = _compiled(self.move), _compiled(self.reward), *self.walls
        returns = _returns(*laws, 1 / self.horizon, self.events, starts, rng)
        return readings[asked], returns.reshape(QUERIES, FUTURES)


@numba.njit
def _walk(move, reward, low, high, watched, rows, rng):
    time, state, rates = np.empty(rows), np.empty((rows, 2)), np.empty(rows)
    run, ended = np.empty(rows, np.int64), np.empty(rows, np.bool_)
    t, x, y, number, age = 0.0, 0.0, 0.0, 0, 0
    for row in range(rows):
        time[row], state[row, 0], state[row, 1], rates[row], run[row] = (
            t,
            x,
            y,
            reward(x, y),
            number,
        )
        ended[row], age = not low < x < high, age + 1
        if ended[row] or age == watched:
            t, x, y, number, age = 0.0, 0.0, 0.0, number + 1, 0
        else:
            x, y, gap = move(x, y, rng)
            t += gap
    return time, state, rates, run, ended


@numba.njit
def _returns(move, reward, low, high, rate, events, starts, rng):
    returns = np.zeros(len(starts))
    for k in range(len(starts)):
        (x, y), kept = starts[k], 1.0
        now = reward(x, y)
        while kept > 2e-3 and low < x < high:
            x, y, gap = move(x, y, rng)
            decay, then = math.exp(-rate * gap), reward(x, y)
            whole = (1 - decay) / rate if rate else gap
            late = 0.0 if events or not rate else (whole - gap * decay) / (rate * gap)
            returns[k] += kept * ((whole - late) * now + late * then)
            now, kept = then, kept * decay
        if rate:
            returns[k] += kept * now / rate
    return returns


def pulled(x, y, rng):
    return 0.9 * x + 0.436 * rng.normal(), y, 0.1


def volatile(x, y, rng):
    """y is the logarithm of x's noise."""
    return 0.9 * x + 0.3 * math.exp(y) * rng.normal(), 0.97 * y + 0.12 * rng.normal(), 0.1


def spring(x, y, rng):
    return (
        x + 0.1 * (y - 0.3 * x) + 0.2 * rng.normal(),
        0.93 * y - 0.1 * x + 0.4 * rng.normal(),
        0.1,
    )


def queue(x, y, rng):
    rate = 0.7 + (x > 0)
    return x + (1.0 if rng.random() < 0.7 / rate else -1.0), y, rng.exponential(1 / rate)


def wells(x, y, rng):
    return x + 0.1 * (2 * math.tanh(2 * x) - 2 * x) + 0.3 * rng.normal(), y, 0.1


def shocks(x, y, rng):
    jump = rng.exponential(1.0) if rng.random() < 0.05 else 0.0
    return 0.92 * x + 0.15 * rng.normal() + jump, 0.9 * y + 0.05 * x + 0.2 * rng.normal(), 0.1


def square_root(x, y, rng):
    """The noise grows with the level."""
    return abs(x + 0.06 * (1 - x) + 0.25 * math.sqrt(x) * rng.normal()), y, 0.1


def driven(x, y, rng):
    return 0.85 * x + 0.15 * y + 0.2 * rng.normal(), 0.96 * y + 0.28 * rng.normal(), 0.1


def servers(x, y, rng):
    """Three servers, and arrivals that come in pairs now and then."""
    rate = 1.5 + min(x, 3.0)
    change = 1.0 + (rng.random() < 0.3) if rng.random() < 1.5 / rate else -1.0
    return x + change, y, rng.exponential(1 / rate)


def wear(x, y, rng):
    return x + 0.04 + 0.12 * rng.normal(), y, 1.0


def level(x, y):
    return x


def square(x, y):
    return x * x


def bowl(x, y):
    return x * x + x


def growth(x, y):
    return math.exp(0.6 * x) + 0.5 * y


def excess(x, y):
    return max(x, 0.0) + 0.3 * x


def one(x, y):
    return 1.0


DEVELOPMENT = {
    "skewed": Process(pulled, square, 1, 40_000),
    "heteroscedastic": Process(volatile, level, 1, 40_000, columns=2),
    "noisy sensor": Process(pulled, bowl, 2, 40_000, noise=0.3, is_complete=False),
    "hidden state": Process(spring, bowl, 2, 50_000, is_complete=False),
    "event log": Process(queue, level, 5, 40_000, events=True),
    "exit time": Process(pulled, one, math.inf, 50_000, walls=(-1.5, 2)),
}
REPORT = {
    "skewed": Process(shocks, growth, 1.5, 50_000, columns=2),
    "heteroscedastic": Process(square_root, level, 2, 40_000),
    "noisy sensor": Process(wells, level, 1.5, 40_000, noise=0.2, is_complete=False),
    "hidden state": Process(driven, excess, 1, 40_000, is_complete=False),
    "event log": Process(servers, square, 2, 40_000, events=True),
    "exit time": Process(wear, one, math.inf, 25_000, walls=(-math.inf, 2), watched=70),
}
