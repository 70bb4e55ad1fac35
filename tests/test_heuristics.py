"""Each heuristic of the automatic fit, on a log where it matters.

The seeds are ones on which the heuristic makes a large difference, so they overstate its usual
gain. Each limit lies midway, on a log scale, between the errors with it and without it.
"""

import math
import runpy
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter

import tempdiff as td
from tempdiff import systems

bench = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/problems.py")))
linear, line, square, wave = bench.linear, bench.line, bench.square, bench.wave


def glitches(count, seed):
    case, rng = linear(-1, [(1, square)], 2, 1000, 0.1, seed), np.random.default_rng(seed)
    state = case.log.state.copy()
    state[rng.integers(len(state), size=count), 0] = 30 if count == 1 else rng.normal(0, 12, count)
    return replace(case, log=td.Log(case.log.time, state, case.log.reward))


def far_away(seed):
    case = linear(-1, [(1, line)], 1, 300, 0.1, seed)
    return replace(case, states=30 * case.states, truth=30 * case.truth)


def trend(seed):
    """Learn from the first 70% of a rising reading. The truth is given all that is hidden."""
    rng, time = np.random.default_rng(seed), np.arange(10_000)
    wobble, other = lfilter([0.3], [1, -0.95], rng.normal(size=(2, len(time))))
    state = np.column_stack([6e-4 * time + wobble + 0.2 * rng.normal(size=len(time)), other])
    truth = 20 * 6e-4 * (time + 20) + wobble / (1 / 20 - math.log(0.95))
    log = td.Log(time[:7000], state[:7000], state[:7000, 0])
    return bench.Case(log, 20, state[7000:], truth[7000:])


def wear(seed):
    """Noisy sensors that rise as failure nears. The truth is the life that each unit had left."""
    rng = np.random.default_rng(seed)

    def fleet():
        left = np.concatenate([np.arange(life, -1, -1) for life in rng.integers(130, 300, 60)])
        return left, np.exp(-left / 50)[:, None] + 0.15 * rng.normal(size=(len(left), 8))

    (left, state), (truth, states) = fleet(), fleet()
    log = td.Log(np.arange(len(left)), state, 1.0, terminal=left == 0)
    return bench.Case(log, math.inf, states, truth)


def later_trend(seed):
    case = trend(seed)
    return replace(case, states=td.Log(np.arange(len(case.states)), case.states, 0.0))


def blurred_square(seed):
    """The reward is x², and x is read with noise. The truth, along a later log, is given x."""
    rng, time = np.random.default_rng(seed), np.arange(10_000)
    x = lfilter([math.sqrt(1 - 0.95**2)], [1, -0.95], rng.normal(size=len(time)))
    reading = x + 0.6 * rng.normal(size=len(time))
    truth = 10 + (x**2 - 1) / (1 / 10 - 2 * math.log(0.95))
    log = td.Log(time[:7000], reading[:7000], x[:7000] ** 2)
    return bench.Case(log, 10, td.Log(time[7000:], reading[7000:], 0.0), truth[7000:])


PROBLEMS = bench.DEVELOPMENT | {
    "very coarse": partial(linear, -1, [(1, square)], 3, 30_000, 1.0),
    "six waves": partial(
        linear, -np.eye(6) / 2, [(1.5 * a, wave) for a in np.eye(6)], 1, 2000, 0.1
    ),
    "quick and hidden": partial(linear, [[-0.5, 2], [0, -4]], [(1, square)], 3, 3000, 0.05, seen=1),
    "mild noise": partial(linear, -1, [(1, square)], 4, 3000, 0.1, noise=0.15),
    "noisy spring": partial(
        linear, bench.spring(1, 1), [([1, 1], wave), (1, line)], 1, 1500, 0.05, noise=0.15
    ),
    "noisy and slow": partial(
        linear,
        -np.diag([0.2, 0.2, 2, 2, 2]),
        [([1, 1], wave), ([0, 0, 1, 1], line)],
        3,
        2000,
        0.1,
        noise=0.4,
    ),
    "noisy and fine": partial(
        linear, bench.spring(1, 1), [(1, square), (1, line)], 2, 1000, 0.002, noise=0.4
    ),
    "short and hidden": partial(
        linear,
        bench.tangle(4, 8),
        [(1, line), ([0, 1, 0, 1], line)],
        2,
        300,
        0.1,
        seen=3,
        noise=0.3,
    ),
    "steep": partial(linear, -np.eye(5), [([6, 6], line), ([0, 0, 1, 1, 1], wave)], 1, 2000, 0.1),
    "forty columns": partial(
        linear, bench.with_idle_columns(-1, 39), [(1, square), (1, line)], 2, 1000, 0.1
    ),
    "long pendulum": partial(bench.solved, systems.Pendulum, 1, 20_000, 0.1),
    "long and coarse": partial(linear, -1, [(1, bench.above_one), (1, square)], 3, 150_000, 1.0),
    "one glitch": partial(glitches, 1),
    "glitches": partial(glitches, 8),
    "far away": far_away,
    "trend": trend,
    "wear": wear,
}

# What is guarded: the problem, the seed, and the limit on the error.
GUARDS = {
    "forward validation and persistence": ("trend", 2, 0.986),
    "the test of luck in V": ("saturating", 4, 0.0897),
    "the test of luck in each feature": ("dry friction", 16, 0.0954),
    "refusing an unsteady drift": ("warped", 18, 0.18),
    "partial trust in the drift": ("regimes", 12, 0.0232),
    "bending and a pruned drift": ("irrelevant", 0, 0.0198),
    "pruning only a sparse drift": ("double well", 0, 0.0128),
    "the drift's degree and the leftover": ("hitting", 2, 0.00434),
    "a curved drift": ("pendulum", 4, 0.0335),
    "stretched curvature and the slope on arrival": ("very coarse", 4, 0.0215),
    "kernels along all of few columns": ("regimes", 25, 0.0838),
    "a steady reference": ("one glitch", 0, 0.223),
    "the box": ("glitches", 4, 0.245),
    "room for lasting excursions": ("warped", 21, 0.169),
    "a plane beyond the data": ("far away", 2, 0.105),
    "curves just beyond the data": ("irregular", 1, 0.0454),
    "the reward's shape": ("fine", 24, 0.0185),
    "kernels on each column alone": ("six waves", 2, 0.0531),
    "kernels along one direction": ("3-d wave", 22, 0.025),
    "traces as witnesses": ("quick and hidden", 17, 0.0752),
    "the lag": ("noisy spring", 19, 0.0744),
    "the lag only if steadier": ("wear", 1, 0.55),
    "a linear test of one step": ("mild noise", 19, 0.0941),
    "cubics and quartics": ("regimes", 1, 0.0328),
    "wide kernels": ("one glitch", 102, 0.241),
    "ignoring gaps too small to matter": ("pendulum", 102, 0.0479),
    "caution": ("short and hidden", 24, 0.617),
    "a blend as the pilot": ("noisy and slow", 5, 0.364),
    "discounting a steady slope": ("steep", 11, 0.0226),
    "timescales that allow for noise": ("noisy and fine", 2, 0.115),
    "a drift in many columns": ("forty columns", 1, 0.224),
}
HISTORY_GUARDS = {
    "returns as the instrument": (later_trend, 0, 0.54),
    "a quadratic test of the memories": (blurred_square, 0, 0.658),
}
# The limit is on the coverage, and lies midway on a plain scale.
INTERVAL_GUARDS = {
    "the quadrature": ("long and coarse", 14, 0.75),
    "disagreement among the winners": ("saturating", 2, 0.85),
    "a wrong drift": ("long pendulum", 20, 0.74),
}


@pytest.mark.parametrize(("problem", "seed", "limit"), GUARDS.values(), ids=list(GUARDS))
def test_the_error_is_low_thanks_to(problem, seed, limit):
    case = PROBLEMS[problem](seed)
    assert case.error(td.fit(case.log, case.horizon, threads=1)(case.states)) < limit


@pytest.mark.parametrize(
    ("make", "seed", "limit"), HISTORY_GUARDS.values(), ids=list(HISTORY_GUARDS)
)
def test_the_error_with_history_is_low_thanks_to(make, seed, limit):
    case = make(seed)
    assert case.error(td.fit(case.log, case.horizon, history=True, threads=1)(case.states)) < limit


@pytest.mark.parametrize(
    ("problem", "seed", "limit"), INTERVAL_GUARDS.values(), ids=list(INTERVAL_GUARDS)
)
def test_intervals_allow_for(problem, seed, limit):
    case = PROBLEMS[problem](seed)
    lower, upper = td.fit(case.log, case.horizon, threads=1).interval(case.states)
    assert np.mean((lower < case.truth) & (case.truth < upper)) > limit


def test_no_time_is_spent_on_a_drift_in_very_many_columns():
    x = lfilter([0.43], [1, -0.9], np.random.default_rng(0).normal(size=(101, 20_000))).T
    log = td.Log(0.1 * np.arange(len(x)), x, x[:, 0] ** 2 + x[:, 0])
    assert td.fit(log, 2, threads=1).validation.trust_in_drift == 0
