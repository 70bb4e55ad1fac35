"""Logs whose exact value given the past and the clock is known, for the forecaster and its limits.

Error is RMS error on a fresh log, over the spread of the truth. Coverage is of 95% intervals.
"""

import argparse
import math
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import gamma, gammaincc

import tempdiff as td


class Case(NamedTuple):
    log: td.Log
    horizon: float
    truth: np.ndarray  # NaN at rows that are not scored


def wobble(rng, rows, memory):
    """A unit Ornstein-Uhlenbeck process at whole times."""
    kept = math.exp(-1 / memory)
    return lfilter([math.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=rows + 500))[500:]


def after(rows, truth):
    return np.where(np.arange(len(truth)) < rows, np.nan, truth)


def seasonal(seed, rows=6000, period=37.3, horizon=6.0, gaps=False):
    """A wobble on a cycle with two harmonics, whose period is no whole number of rows."""
    rng, time = np.random.default_rng([seed, 1]), 10_000.0 * (seed >= 10**6) + np.arange(rows)
    turns = 2j * np.pi / period * np.array([1, 3])
    waves, x = np.exp(np.outer(time, turns)) * [2, 0.7j], wobble(rng, rows, 8)
    reward = waves.real.sum(axis=1) + x
    truth = (waves / (1 / horizon - turns)).real.sum(axis=1) + x / (1 / horizon + 1 / 8)
    state, kept = np.column_stack([reward, wobble(rng, rows, 20)]), rng.random(rows) > 0.4 * gaps
    log = td.Log(time[kept], state[kept], reward[kept], reward_held=False)
    return Case(log, horizon, after(500, truth)[kept])


def with_gaps(seed):
    return seasonal(seed, gaps=True)


def scaled_cycle(seed, rows=12_000, horizon=4.0):
    """A daily cycle in hours, times a level that moves slowly."""
    rng, time, turn = np.random.default_rng([seed, 2]), np.arange(rows), 2j * np.pi / 24
    level, wave, slow = 0.3 * wobble(rng, rows, 100), 0.6 * np.exp(turn * time), 1 / horizon + 0.01
    truth = (horizon + (wave / (1 / horizon - turn)).real) + level * (
        1 / slow + (wave / (slow - turn)).real
    )
    reward = (1 + level) * (1 + wave.real)
    return Case(td.Log(time, reward, reward), horizon, after(500, truth))


def drifting(seed, rows=8000, horizon=10.0):
    """A random walk read with noise, for which the best filter is one running mean."""
    rng, ratio = np.random.default_rng([seed, 3]), 0.1
    reward = ratio * rng.normal(size=rows).cumsum() + rng.normal(size=rows)
    gain = (math.sqrt(ratio**4 + 4 * ratio**2) - ratio**2) / 2
    level = lfilter([gain], [1, gain - 1], reward)
    own = 1 - horizon * -math.expm1(-1 / horizon)  # the weight of this row in its return
    truth = horizon * (level + own * (reward - level))
    return Case(td.Log(np.arange(rows), reward, reward), horizon, after(200, truth))


def life_left(age):
    """The mean, for a Weibull life of scale 50 and shape 3."""
    return 50 / 3 * gamma(1 / 3) * gammaincc(1 / 3, (age / 50) ** 3) * np.exp((age / 50) ** 3)


def ageing(seed, units=300, watched=math.inf, dated=False):
    """Weibull lives with no column for age, and a sensor that says nothing."""
    rng = np.random.default_rng([seed, 4])
    lives = 50 * rng.weibull(3, units)
    ends = np.minimum(lives, watched * rng.uniform(0.3, 1, units))
    ages = [np.append(np.arange(0, end), end) for end in ends]
    age, unit = np.concatenate(ages), np.repeat(np.arange(units), list(map(len, ages)))
    time, ended = age + dated * rng.uniform(0, 1000, units)[unit], age == lives[unit]
    log = td.Log(time, rng.normal(size=len(age)), 1.0, unit, ended)
    return Case(log, math.inf, np.where(ended | (dated & (age < 16)), np.nan, life_left(age)))


def in_service(seed):
    return ageing(seed, watched=70)


def dated(seed):
    return ageing(seed, dated=True)


def customers(seed, count=3000, horizon=60.0):
    """Each buys at a steady rate, drawn from a gamma distribution, and is watched until day 300."""
    rng, shape, scale = np.random.default_rng([seed, 5]), 0.8, 0.02
    joined, rate = rng.uniform(0, 200, count), rng.gamma(shape, scale, count)
    repeats = rng.poisson(rate * (300 - joined))
    days = [
        [a, *np.sort(rng.uniform(a, 300, k)), 300] for a, k in zip(joined, repeats, strict=True)
    ]
    time, who = np.concatenate(days), np.repeat(np.arange(count), repeats + 2)
    closing = time == 300
    paid = rng.gamma(4, 5, len(time)) * ~closing
    log = td.Log(time, np.ones(len(time)), None, who, None, paid, closing=closing)
    truth = 20 * horizon * (shape + repeats) / (1 / scale + 300 - joined)
    return Case(log, horizon, np.where(closing, truth[who], np.nan))


KINDS = {
    "a cycle of 37.3 rows": seasonal,
    "the same, with 40% of the rows lost": with_gaps,
    "a cycle that scales with the level": scaled_cycle,
    "a random walk under noise": drifting,
    "ageing, where the clock shows age": ageing,
    "ageing, on a common clock": dated,
    "ageing, with most units still in service": in_service,
    "customers": customers,
}


def measure(make, seed):
    """The error with the past and with the reading alone, the coverage, and the half-width."""
    case, (fresh, _, truth) = make(seed), make(seed + 10**6)
    value, scored = td.fit(case.log, case.horizon), ~np.isnan(truth)
    lower, upper = (each[scored] for each in value.interval(fresh))
    truth, values = truth[scored], np.array([value(fresh), value(fresh.state)])[:, scored]
    errors = np.sqrt(np.mean((values - truth) ** 2, axis=1)) / truth.std()
    return (
        *errors,
        np.mean((lower <= truth) & (truth <= upper)),
        np.median(upper - lower) / 2 / truth.std(),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[100, 110], metavar=("FROM", "TO"))
    seeds = range(*parser.parse_args().seeds)
    print("| Log | Error | The reading alone | Coverage | Half-width |\n|---|---|---|---|---|")
    for name, make in KINDS.items():
        error, alone, covered, width = np.mean([measure(make, seed) for seed in seeds], axis=0)
        print(f"| {name} | {error:.3f} | {alone:.2f} | {covered:.0%} | {width:.2f} |", flush=True)


if __name__ == "__main__":
    main()
