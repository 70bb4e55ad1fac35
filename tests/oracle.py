"""Slow, obvious versions of the mathematics, and a process whose value is known."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import tempdiff as td

LEARNERS = {
    "ctlstd": td.CTLSTD,
    "ctlspe": td.CTLSPE,
    "cttd": td.CTTD,
    "ctgtd": td.CTGTD,
    "plain": lambda basis, **options: td.CTTD(basis, plain=True, **options),
}
GRID = np.linspace(-1.5, 1.5, 7)[:, None]


def ou_rows(rows, gap=0.1, runs=1, ending=0.0, seed=0):
    """`Log`'s arguments for interleaved runs of dx = −x dt + √2 dW, with reward x².

    A share `ending` of the rows are terminal, and pay 3.
    """
    rng, pull = np.random.default_rng(seed), math.exp(-gap)
    noise = rng.normal(size=(-(-rows // runs), runs))
    noise[1:] *= math.sqrt(1 - pull**2)
    x = lfilter([1], [1, -pull], noise, axis=0).ravel()[:rows]
    tick, episode = np.divmod(np.arange(rows), runs)
    terminal = rng.random(rows) < ending
    columns = (gap * tick, x[:, None], x**2, episode, terminal, 3.0 * terminal)
    names = ("time", "state", "reward", "episode", "terminal", "payoff")
    return dict(zip(names, columns, strict=True))


def ou_log(*arguments, **options):
    return td.Log(**ou_rows(*arguments, **options))


def ou_value(states, rate):
    """E x_t² = 1 + (x² − 1) e^{−2t}, discounted and integrated."""
    return 1 / rate + (states[:, 0] ** 2 - 1) / (rate + 2)


def steered_log(rows, noise=0.0, seed=0, period=0.05, reads=False):
    """dx = u dt + dW under u = −x plus random steps, at a cost of x² + u², read with noise.

    The controller sees the true state, unless it `reads` what is logged.
    """
    rng = np.random.default_rng(seed)
    dither, shocks, errors = rng.normal(size=(3, rows))
    dither -= reads * noise * errors / 2
    x = lfilter([0, 1], [1, period - 1], 2 * period * dither + math.sqrt(period) * shocks)
    u = 2 * dither - x
    return td.Log(period * np.arange(rows), x + noise * errors, x**2 + u**2, action=u)


def part(rows, first, stop):
    return td.Log(**{name: column[first:stop] for name, column in rows.items()})


def update_with(learner, rows):
    for row in zip(*rows.values(), strict=True):
        learner.update(*row)
    return learner


class Step(NamedTuple):
    first: int
    last: int  # repeats `first` on a step into a terminal row, whose state is never read
    duration: float
    decay: float
    reward: float
    run: int


def runs(log, max_gap):
    """The rows of each unbroken run."""
    finished, open_runs = [], defaultdict(list)
    for row, episode in enumerate(log.episode):
        if episode in open_runs and log.time[row] - log.time[open_runs[episode][-1]] > max_gap:
            finished.append(open_runs.pop(episode))
        open_runs[episode].append(row)
        if log.terminal[row]:
            finished.append(open_runs.pop(episode))
    return finished + list(open_runs.values())


def earned(log, rows, rate, held):
    """∫ e^{−γs} r ds from rows[0] to rows[1], by Gauss's rule, and the payoff on arrival."""
    since = log.time[rows] - log.time[rows[0]]
    gap, through = since[1], [0]
    if not held and not log.terminal[rows[1]] and gap > 0:
        beyond = np.flatnonzero((since >= 1.5 * gap) & ~log.terminal[rows])
        through = [0, 1, *beyond[:1]]
    curve = np.polyfit(since[through] / (gap or 1), log.reward[rows][through], len(through) - 1)
    u, weights = (_NODES + 1) / 2, _WEIGHTS / 2
    integral = gap * weights @ (np.exp(-rate * gap * u) * np.polyval(curve, u))
    return integral + math.exp(-rate * gap) * log.payoff[rows[1]]


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)


def steps(log, rate, held=False, max_gap=math.inf, length=0.0):
    found = []
    for run, rows in enumerate(runs(log, max_gap)):
        first, reward = rows[0], 0.0
        for k, last in enumerate(rows[1:]):
            discount = math.exp(-rate * (log.time[rows[k]] - log.time[first]))
            reward += discount * earned(log, rows[k:], rate, held)
            duration = log.time[last] - log.time[first]
            if duration >= length or last == rows[-1]:
                end, decay = (
                    (first, 0.0) if log.terminal[last] else (last, math.exp(-rate * duration))
                )
                found.append(Step(first, end, duration, decay, reward, run))
                first, reward = last, 0.0
    return sorted(found)


def terms(log, features, rate, trace=None, step=0.0):
    """Each step, with its z and its βφ' − φ."""
    phi, past = features(log.state), defaultdict(float)
    for one in steps(log, rate, length=step):
        z = past[one.run] + phi[one.first]
        past[one.run] = z * one.decay * math.exp(-one.duration / trace) if trace else 0.0
        yield one, z, one.decay * phi[one.last] - phi[one.first]


def ctlstd(log, features, rate, half_life=math.inf, **options):
    a = b = 0.0
    for step, z, difference in terms(log, features, rate, **options):
        weight = 0.5 ** ((log.time[-1] - log.time[step.first]) / half_life)
        a, b = a + weight * np.outer(z, difference), b + weight * z * step.reward
    return np.linalg.solve(a, -b)


def ctlspe(log, features, rate, coefficients):
    """ċ = G⁻¹(Ac + b), with one implicit step for each step of the log."""
    a = b = gram = 0.0
    for step, z, difference in terms(log, features, rate):
        a, b = a + np.outer(z, difference), b + z * step.reward
        gram = gram + step.duration * np.outer(z, z)
        move = np.linalg.lstsq(gram / step.duration - a, a @ coefficients + b)[0]
        coefficients = coefficients + move
    return coefficients


def plain_cttd(log, features, rate, learning_rate, **options):
    coefficients, time = np.zeros(features.size), 0.0
    for step, z, difference in terms(log, features, rate, **options):
        coefficients += learning_rate(time) * z * (step.reward + difference @ coefficients)
        time += step.duration
    return coefficients
