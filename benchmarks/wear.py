"""Runs that wear out, whose survival curves are known.

The truth is the chance of still running at each time ahead, given one reading alone. It comes from
a grid solver and Bayes' rule, and the prior over what is unseen is that of the log's rows.
`DEVELOPMENT` is for design and tuning. `REPORT` has other parameters and mechanisms, and was fixed
before any method was run on it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import betainc, gammaincc, ndtr

import tempdiff as td

RUNS, QUERIES = 150, 1000
TIMES = 5.0 * np.arange(1, 31)
NEW = 0.2  # a new part's wear is this much of a Beta(2, 2) draw


@dataclass
class Case:
    log: td.Log
    states: np.ndarray  # (n, d), from other runs
    times: np.ndarray  # (k,)
    truth: np.ndarray  # (n, k)
    ended: dict[str, np.ndarray] = field(default_factory=dict)  # each cause's chance by each time

    def error(self, curves, cause=None):
        """RMS error of survival curves, or of the chances of having ended by this cause."""
        truth = self.truth if cause is None else self.ended[cause]
        return math.sqrt(np.mean((curves - truth) ** 2))


@dataclass(frozen=True)
class Part:
    """Wear x, which ends the run on reaching 1, or sooner at the rate `hazard(x)`.

    In a unit of time it gains a mean of `rate × pace(x)`, with a standard deviation of `spread`.
    The gain is Brownian or, if `gamma`, never negative. Pace and hazard hold over each tick, and
    a failure falls uniformly within its tick.
    """

    rate: float
    spread: float
    gamma: bool = False
    pace: Callable = np.ones_like
    hazard: Callable = np.zeros_like
    unseen: float = 0.0  # the standard deviation, over runs, of the rate's logarithm

    def step(self, x, rate, tick, rng):
        """The next wear, and whether the part failed on the way."""
        mean, variance = rate * self.pace(x) * tick, self.spread**2 * tick
        if self.gamma:
            after = x + rng.gamma(mean**2 / variance, variance / mean)
        else:
            after = x + mean + np.sqrt(variance) * rng.normal(size=len(x))
        spared = self.spared(x, after, tick)
        return np.minimum(after, 1), rng.random(len(x)) >= spared

    def spared(self, x, after, tick):
        """The chance of lasting a tick, given both ends. A Brownian bridge may touch 1 between."""
        room = (1 - x) * np.maximum(1 - after, 0)
        inside = room > 0 if self.gamma else -np.expm1(-2 * room / (self.spread**2 * tick))
        return inside * np.exp(-self.hazard(x) * tick)

    def grid(self):
        """The centres of the cells, and their width."""
        low, width = (0.0, 0.002) if self.gamma else (-0.8, 0.005)
        return np.arange(low + width / 2, 1, width), width

    def transition(self, rate):
        """From cell to cell in a unit of time, by second differences of E max(gain − c, 0).

        That shares each landing between its two nearest centres, which keeps the mean.
        """
        x, width = self.grid()
        mean = rate * self.pace(x)[:, None]
        c = np.r_[x[0] - width, x, x[-1] + width] - x[:, None]
        if self.gamma:
            scale = self.spread**2 / mean
            shape, z = mean / scale, np.maximum(c, 0) / scale
            excess = mean * gammaincc(shape + 1, z) - c * gammaincc(shape, z)
        else:
            spread = math.sqrt(self.spread**2 - width**2 / 6)  # the sharing adds the rest
            z = (mean - c) / spread
            excess = spread * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))
        chance = np.diff(excess, 2) / width
        return np.where(chance > 1e-12, chance, 0) * self.spared(x[:, None], x, 1)


@dataclass(frozen=True)
class Watch:
    """A run is first seen at an age of 0 to `late`, and cut after `least` to `most` more visits.

    Visits are a unit of time apart, or have gamma gaps with that mean and the shape `gaps`.
    """

    least: int
    most: int
    late: int = 0
    gaps: float | None = None

    def weights(self):
        """How often each age is watched, up to a factor."""
        goes_on = (self.most + 1 - np.arange(self.most + 1)) / (self.most + 1 - self.least)
        return np.convolve(np.ones(self.late + 1), np.minimum(goes_on, 1))


def simulate(parts, watch, runs, rng):
    """The time, wear and run of each row, and the part that failed there, or −1."""
    drawn, visits = runs * (3 if watch.late else 1), watch.late + watch.most
    gaps, ticks = np.ones((drawn, visits)), 1
    if watch.gaps:
        gaps, ticks = rng.gamma(watch.gaps, 1 / watch.gaps, gaps.shape) + 1e-9, 4
    time = np.column_stack([np.zeros(drawn), gaps.cumsum(axis=1)])
    wear, lives = np.empty((*time.shape, len(parts))), np.full((drawn, len(parts)), np.inf)
    for j, part in enumerate(parts):
        rate = part.rate * np.exp(part.unseen * rng.normal(size=drawn))
        x = wear[:, 0, j] = NEW * rng.beta(2, 2, drawn)
        for k, tick in enumerate(gaps.T / ticks):
            for i in range(ticks):
                x, failed = part.step(x, rate, tick, rng)
                failed &= np.isinf(lives[:, j])
                lives[failed, j] = (time[:, k] + tick * (i + rng.random(drawn)))[failed]
            wear[:, k + 1, j] = x

    life, visit = lives.min(axis=1, keepdims=True), np.arange(visits + 1)
    first = rng.integers(0, watch.late + 1, (drawn, 1))
    last = first + rng.integers(watch.least, watch.most + 1, (drawn, 1))
    entry, end = np.take_along_axis(time, first, 1), np.sum(time < life, axis=1, keepdims=True)
    entered = (entry < life) & (np.cumsum(entry < life)[:, None] <= runs)
    run, row = np.nonzero(entered & (first <= visit) & (visit <= np.minimum(last, end)))
    failed = np.where(row == end[run, 0], lives.argmin(axis=1)[run], -1)
    return (np.minimum(time, life) - entry)[run, row], wear[run, row], run, failed


@cache
def solve(part, watch):
    """Each cell's share of the rows, and its chance of lasting 0, 1, 2, ... units of time."""
    x, width = part.grid()
    new = np.diff(betainc(2, 2, np.clip(np.r_[x - width / 2, 1] / NEW, 0, 1)))
    share, lasting = np.zeros(len(x)), np.zeros((len(x), int(TIMES[-1]) + 1))
    for z in np.linspace(-4.5, 4.5, 25) if part.unseen else [0.0]:
        step = part.transition(part.rate * math.exp(part.unseen * z))
        alive, rows, curves = new, np.full(len(x), 1e-30), [np.ones(len(x))]
        for weight in watch.weights():
            rows += weight * math.exp(-(z**2) / 2) * alive
            alive = alive @ step
        while len(curves) < lasting.shape[1]:
            curves.append(step @ curves[-1])
        share += rows
        lasting += rows[:, None] * np.transpose(curves)
    return share / share.sum(), lasting / share[:, None]


def _lasting(part, watch, x):
    curves = make_interp_spline(part.grid()[0], solve(part, watch)[1], k=1)
    return np.clip(curves(x), 0, 1)


def _case(parts, watch, read, seed, causes=None):
    """The log, and the true wear and the readings at some rows of other runs."""
    rng = np.random.default_rng([seed, 2])
    time, wear, run, failed = simulate(parts, watch, RUNS, rng)
    cause = np.array([*causes, ""])[failed] if causes else None
    state = np.where(failed[:, None] >= 0, np.nan, read(wear, rng))
    log = td.Log(time, state, 1.0, run, failed >= 0, cause=cause)
    _, wear, _, failed = simulate(parts, watch, QUERIES // 2, rng)
    wear = rng.choice(wear[failed < 0], QUERIES, replace=False)
    return log, wear, read(wear, rng)


def gauged(part, watch, seed, gauge=np.positive, idle=0):
    """Wear read exactly, through an invertible gauge, beside `idle` columns of pure noise."""

    def read(wear, rng):
        return np.column_stack([gauge(wear), rng.normal(size=(len(wear), idle))])

    log, wear, states = _case([part], watch, read, seed)
    return Case(log, states, TIMES, _lasting(part, watch, wear[:, 0])[:, TIMES.astype(int)])


def sensed(part, watch, sensors, noise, seed):
    """Wear read only by sensors, each with fresh Gaussian noise at every row."""

    def read(wear, rng):
        means = sensors(wear[:, 0])
        return means + noise * rng.normal(size=means.shape)

    log, _, states = _case([part], watch, read, seed)
    (share, lasting), means = solve(part, watch), sensors(part.grid()[0])
    fit = (states @ means.T - np.sum(means**2, axis=1) / 2) / noise**2 + np.log(share)
    posterior = np.exp(fit - fit.max(axis=1, keepdims=True))
    posterior /= posterior.sum(axis=1, keepdims=True)
    return Case(log, states, TIMES, posterior @ lasting[:, TIMES.astype(int)])


def competing(parts, watch, seed):
    """Independent parts by name, each read exactly in its own column. The first to fail ends it."""
    names, parts = list(parts), list(parts.values())
    log, wear, states = _case(parts, watch, lambda wear, _: wear, seed, names)
    each = np.array([_lasting(part, watch, x) for part, x in zip(parts, wear.T, strict=True)])
    drops, steps, ended = -np.diff(each), TIMES.astype(int), {}
    # Every curve is straight within a tick, so two Gauss nodes integrate the others' product.
    nodes = [each[..., :-1] - (0.5 + side / math.sqrt(12)) * drops for side in (-1, 1)]
    for j, name in enumerate(names):
        others = np.mean([np.delete(node, j, axis=0).prod(axis=0) for node in nodes], axis=0)
        ended[name] = np.cumsum(drops[j] * others, axis=1)[:, steps - 1]
    return Case(log, states, TIMES, each.prod(axis=0)[:, steps], ended)


def table(law, longest, seed, units=500):
    """One row a unit, with a Weibull life: a start, and then the end or the cut.

    Three columns are Gaussian and one is 0 or 1. The truth is that of a unit at its start.
    """
    rng, count = np.random.default_rng([seed, 3]), units + QUERIES
    x = np.column_stack([rng.normal(size=(count, 3)), rng.integers(0, 2, count)])
    scale, shape = np.broadcast_arrays(*law(*x.T))
    life, cut = (scale * rng.weibull(shape))[:units], rng.uniform(10, longest, units)
    time = np.column_stack([np.zeros(units), np.minimum(life, cut)]).ravel()
    terminal = np.column_stack([np.zeros(units, bool), life <= cut]).ravel()
    run = np.repeat(np.arange(units), 2)
    truth = np.exp(-((TIMES / scale[units:, None]) ** shape[units:, None]))
    return Case(td.Log(time, x[run], 1.0, run, terminal), x[units:], TIMES, truth)


def plain_sensors(x):
    return np.column_stack([x, -0.8 * x, x**2, np.sqrt(x + 0.1), 0.5 * x])


def bent_sensors(x):
    return np.column_stack([np.exp(x) / 2, np.tanh(2 * x), -(x**3), np.sin(3 * x) / 2, 0 * x])


def quickening(x):
    return 0.5 + 1.5 * np.maximum(x, 0)


def bedding_in(x):
    return 0.7 + 4 * (x - 0.45) ** 2


def settling(x):
    return 0.1 - x


def overheating(x):
    return 0.002 * np.exp(6 * (x - 0.1))


def cracking(x):
    return 0.03 * np.maximum(x, 0) ** 3


def proportional(a, b, _, flag):
    return 80 * np.exp(0.35 * a - 0.2 * b + 0.3 * flag), 2.0


def crossing(a, b, c, flag):
    return 85 * np.exp(0.5 * np.tanh(1.5 * a) - 0.12 * b**2 + 0.25 * c * flag), 1.4 + 1.4 * flag


BROWNIAN, GAMMA = Part(0.009, 0.03), Part(0.009, 0.025, gamma=True)
WHOLE, BRIEF = Watch(40, 190), Watch(20, 44, late=150)
DEVELOPMENT = {
    "clean": partial(gauged, BROWNIAN, WHOLE),
    "noisy": partial(sensed, GAMMA, WHOLE, plain_sensors, 0.2),
    "irregular": partial(gauged, BROWNIAN, Watch(40, 190, gaps=1.0)),
    "hidden rate": partial(gauged, Part(0.0095, 0.015, unseen=0.35), WHOLE),
    "competing causes": partial(
        competing, {"bearing": Part(0.007, 0.03), "seal": Part(0.007, 0.025, gamma=True)}, WHOLE
    ),
    "short windows, clean": partial(gauged, BROWNIAN, BRIEF),
    "short windows, noisy": partial(sensed, GAMMA, BRIEF, plain_sensors, 0.2),
    "one row a unit": partial(table, proportional, 200),
}

LONG, GLIMPSE = Watch(30, 180), Watch(13, 44, late=120)
REPORT = {
    "clean": partial(gauged, Part(0.0085, 0.022, pace=quickening), LONG, gauge=np.exp, idle=1),
    "noisy": partial(
        sensed, Part(0.011, 0.02, gamma=True, pace=bedding_in), LONG, bent_sensors, 0.15
    ),
    "irregular": partial(
        gauged, Part(0.0105, 0.03, gamma=True), Watch(30, 180, gaps=2.0), gauge=np.sqrt
    ),
    "hidden rate": partial(gauged, Part(0.0085, 0.018, pace=quickening, unseen=0.45), LONG),
    "competing causes": partial(
        competing,
        {
            "belt": Part(0.006, 0.025, pace=quickening),
            "shaft": Part(0.005, 0.02, gamma=True, hazard=cracking),
            "motor": Part(0.02, 0.025, pace=settling, hazard=overheating),
        },
        Watch(30, 190),
    ),
    "short windows, clean": partial(
        gauged, Part(0.008, 0.02, gamma=True, pace=quickening), GLIMPSE
    ),
    "short windows, noisy": partial(sensed, Part(0.01, 0.025), GLIMPSE, bent_sensors, 0.15),
    "one row a unit": partial(table, crossing, 180),
}
