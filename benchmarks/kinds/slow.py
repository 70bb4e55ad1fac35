"""Slow processes, seen only in very short runs from starts that are not typical."""

import math
from functools import cache, partial

import numba
import numpy as np
from scipy import sparse
from scipy.interpolate import RegularGridInterpolator
from scipy.signal import lfilter
from scipy.sparse.linalg import LinearOperator, gmres, splu

import tempdiff as td

from . import Answers, average_reward, fit

TEMPERATURE, PERIOD, ROWS = 10.0, 0.002, 6
START, GOAL, RADIUS = np.array([-0.558, 1.442]), np.array([0.623, 0.028]), 0.15
# Müller and Brown's four terms: height, the quadratic form's three coefficients, and the centre.
_TERMS = np.array(
    [
        [-200, -1, 0, -10, 1, 0],
        [-100, -1, 0, -10, 0, 0.5],
        [-170, -6.5, 11, -6.5, -0.5, 1.5],
        [15, 0.7, 0.6, 0.7, -1, 1],
    ]
)
_SPACING = 0.02
_AXES = np.arange(-1.9, 1.4, _SPACING), np.arange(-0.6, 2.4, _SPACING)
_NODES = np.stack(np.meshgrid(*_AXES, indexing="ij"), axis=-1).reshape(-1, 2)


def short_runs(paths, period, reward=None, **marks):
    """A log of (runs, rows, d) paths, each of which stops at its first terminal row."""
    run, row = np.indices(paths.shape[:2])
    ended = marks.get("terminal", np.zeros(run.shape, bool))
    kept = np.cumsum(ended, axis=1) - ended == 0
    rewards = None if reward is None else np.broadcast_to(reward, run.shape)[kept]
    marks = {name: mark[kept] for name, mark in marks.items()}
    return td.Log(period * row[kept], paths[kept], rewards, run[kept], **marks)


def two_wells(seed, runs=10_000, noise=0.0, idle=0):
    """dx = (x − x³)dt + 0.35 dW, with three quarters of the starts on the right."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 1.5, runs) * np.where(rng.random(runs) < 0.75, 1, -1)
    path = [x]
    for _ in range(10 * (ROWS - 1)):
        path.append(x := x + 0.005 * (x - x**3) + 0.35 * rng.normal(0, 0.005**0.5, runs))
    paths = np.array(path[::10]).T[..., None]
    wanderers = rng.normal(0, np.append(1, np.full(ROWS - 1, 0.3))[:, None], (runs, ROWS, idle))
    readings = np.dstack([rng.normal(paths, noise), lfilter([1], [1, -0.95], wanderers, axis=1)])
    log = short_runs(readings, 0.05, 1.0 * (paths[..., 0] > 0))
    return Answers.of_average(average_reward(log), 0.5)


def potential(points):
    height, a, b, c, *centre = _TERMS.T
    x, y = (points[..., k, None] - centre[k] for k in range(2))
    return np.sum(height * np.exp(a * x**2 + b * x * y + c * y**2), axis=-1)


def near(points, centre):
    return np.linalg.norm(points - centre, axis=-1) < RADIUS


def on_the_left(points):
    """The deepest well's side of the main saddle."""
    return points[..., 1] > 0.62 + 0.8 * (points[..., 0] + 0.82)


def starts(count, rng):
    points = rng.uniform((-1.9, -0.6), (1.385, 2.385), (8 * count, 2))
    return points[potential(points) < -20][:count]


@cache
def paths(seed, runs=20_000):
    rng = np.random.default_rng(seed)
    return _langevin(starts(runs, rng), rng)


@numba.njit(fastmath=True)
def _langevin(first, rng, substeps=80):
    path, step = np.empty((len(first), ROWS, 2)), PERIOD / substeps
    for run, (x, y) in enumerate(first):
        path[run, 0] = x, y
        for row in range(1, ROWS):
            for _ in range(substeps):
                pull_x = pull_y = 0.0
                for k in range(len(_TERMS)):
                    height, a, b, c = _TERMS[k, 0], _TERMS[k, 1], _TERMS[k, 2], _TERMS[k, 3]
                    u, v = x - _TERMS[k, 4], y - _TERMS[k, 5]
                    term = height * math.exp(a * u * u + b * u * v + c * v * v)
                    pull_x -= term * (2 * a * u + b * v)
                    pull_y -= term * (b * u + 2 * c * v)
                x += step * pull_x + math.sqrt(2 * TEMPERATURE * step) * rng.normal()
                y += step * pull_y + math.sqrt(2 * TEMPERATURE * step) * rng.normal()
            path[run, row] = x, y
    return path


@cache
def _generator():
    """Jumps between neighbouring nodes, in detailed balance with the Boltzmann weights."""
    energy = np.minimum(potential(_NODES), 80) / TEMPERATURE
    lines = [sparse.diags([1.0, 1.0], [-1, 1], (len(axis),) * 2) for axis in _AXES]
    here, there = sparse.kronsum(lines[1], lines[0]).nonzero()
    rates = TEMPERATURE / _SPACING**2 * np.exp((energy[here] - energy[there]) / 2)
    jumps = sparse.csc_array((rates, (here, there)))
    return jumps - sparse.diags(jumps.sum(axis=1))


@cache
def exact(question):
    """The passage "time" or the "committor" of the process as sampled, as a function of points."""
    generator, goal = PERIOD * _generator(), near(_NODES, GOAL)
    going = ~(goal | near(_NODES, START) * (question == "committor"))
    substep = splu(sparse.csc_array(sparse.identity(len(goal)) - generator / 40))

    def ahead(values):
        for _ in range(40):
            values = substep.solve(values)
        return values

    def spread(values):
        everywhere = np.zeros(len(goal))
        everywhere[going] = values
        return everywhere

    earned = np.full(len(goal), PERIOD) if question == "time" else ahead(1.0 * goal)
    unsampled, shape = splu(sparse.csc_array(-generator[going][:, going])), (going.sum(),) * 2
    system = LinearOperator(shape, lambda v: v - ahead(spread(v))[going])
    guess = LinearOperator(shape, lambda v: v + unsampled.solve(v))
    values = gmres(system, earned[going], rtol=1e-7, restart=40, maxiter=2, M=guess)[0]
    return RegularGridInterpolator(
        _AXES, (earned + ahead(spread(values))).reshape(-1, len(_AXES[1]))
    )


def exact_share():
    weights = np.exp(-potential(_NODES) / TEMPERATURE)
    return weights @ ~on_the_left(_NODES) / weights.sum()


def passage(seed):
    log = short_runs(paths(seed), PERIOD, 1.0, terminal=near(paths(seed), GOAL))
    return Answers.of(fit(log, math.inf), START[None], exact("time")(START))


def share(seed):
    log = short_runs(paths(seed), PERIOD, 1.0 * ~on_the_left(paths(seed)))
    return Answers.of_average(average_reward(log), exact_share())


def slow_value(seed, horizon=20.0):
    """A reward of −1 in the deepest well and 1 elsewhere, over a horizon near the passage back."""
    rewards = 1.0 - 2 * on_the_left(_NODES)
    values = splu(sparse.csc_array(sparse.identity(len(_NODES)) / horizon - _generator())).solve(
        rewards
    )
    truth = RegularGridInterpolator(_AXES, values.reshape(-1, len(_AXES[1])))
    log, states = (
        short_runs(paths(seed), PERIOD, 1.0 - 2 * on_the_left(paths(seed))),
        committor_states(),
    )
    return Answers.of(fit(log, horizon), states, truth(states))


def committor_states():
    states = starts(2000, np.random.default_rng(0))
    return states[~near(states, START) & ~near(states, GOAL)]


def committor(seed):
    arrived, states = near(paths(seed), GOAL), committor_states()
    ended = arrived | near(paths(seed), START)
    log = short_runs(paths(seed), PERIOD, terminal=ended, payoff=1.0 * arrived)
    return Answers.of(fit(log, math.inf), states, exact("committor")(states))


KINDS = {
    "equilibrium from short runs": two_wells,
    "the same, with noisy and idle columns": partial(two_wells, noise=0.05, idle=2),
    "Müller-Brown passage time": passage,
    "Müller-Brown equilibrium share": share,
    "Müller-Brown value": slow_value,
    "Müller-Brown committor": committor,
}
