"""Logs on which `evaluate` lacks a basis that holds V, or a clean view of the state."""

from functools import partial

import numpy as np
from scipy.signal import lfilter

import tempdiff as td

from . import Answers


def merton(seed, fraction=0.64, paths=4000, basis=None):
    """dW = Wu(0.08 dt + 0.25 dB) with a payoff of −1/W at t = 1, logged under random u."""
    rng, time = np.random.default_rng(seed), np.tile(np.linspace(0, 1, 51), (paths, 1))
    u = rng.uniform(0, 2, time.shape)
    growth = (0.08 * u - (0.25 * u) ** 2 / 2) * 0.02 + 0.25 * u * rng.normal(0, 0.02**0.5, u.shape)
    wealth = np.exp(rng.uniform(-0.5, 0.5, (paths, 1)) + growth.cumsum(axis=1) - growth).ravel()
    time, run = time.ravel(), np.arange(paths).repeat(51)
    ends, state = time == 1, np.column_stack([time, wealth])
    log = td.Log(time, state, 0, run, ends, payoff=-1 / wealth * ends, action=u.ravel())
    value = td.evaluate(log, lambda x: np.full(len(x), fraction), np.inf, basis=basis)
    asked = state[rng.choice(np.flatnonzero(~ends), 200)]
    rate = 0.08 * fraction - 0.0625 * fraction**2
    return Answers.of(value, asked, -np.exp(-rate * (1 - asked[:, 0])) / asked[:, 1])


GAP, NOISE, READINGS = 0.05, 0.2, np.array([-1.0, 0.0, 1.0])


def sensor_errors(rng, shape, kept=0.0, held=1):
    """Of size NOISE along the last axis. A share is `kept` from row to row, or each is `held`."""
    white = rng.normal(0, NOISE, shape)
    white[..., 1:] *= np.sqrt(1 - kept**2)
    return lfilter([1], [1, -kept], white)[..., np.arange(shape[-1]) // held]


def steered(seed, smooth=False, limit=np.inf, every=1, trust=1.0, gain=1.0, rows=40_000, **noise):
    """dx = u dt + dW at a cost of x² + u², under u = dither − gain × an estimate of x.

    The controller acts on `every` so many rows, saturates at `limit`, and filters the readings
    unless its `trust` in each is 1. It returns the log and the true states.
    """
    rng = np.random.default_rng(seed)
    errors, (white, shocks) = sensor_errors(rng, (rows,), **noise), rng.normal(size=(2, rows))
    dither = lfilter([0.62], [1, -0.95], white) if smooth else 2 * white
    x, u, believed, path = 0.0, 0.0, 0.0, []
    for k, (error, push, shock) in enumerate(np.column_stack([errors, dither, shocks]).tolist()):
        believed += trust * (x + error - believed)
        u = u if k % every else max(-limit, min(limit, push - gain * believed))
        path.append((x, u))
        x, believed = x + GAP * u + GAP**0.5 * shock, believed + GAP * u
    x, u = np.transpose(path)
    return td.Log(GAP * np.arange(rows), x + errors, x**2 + u**2, action=u), x


def simulated_cost(states, readings, kept=0.0, gain=0.5):
    """Of u = −gain × the reading with a horizon of 1, by the recursion of second moments."""
    step = np.array([[1 - GAP * gain, -GAP * gain], [0, kept]])
    action = np.array([-gain, -gain])
    middle = np.array([1, 0]) + GAP / 2 * action
    starts = np.column_stack([states, readings - states])
    moments, total = starts.T @ starts / len(starts), 0.0
    for k in range(200):
        rate = middle @ moments @ middle + GAP / 2 + action @ moments @ action
        total += GAP * np.exp(-GAP * (k + 0.5)) * rate
        moments = step @ moments @ step.T + np.diag([GAP, (1 - kept**2) * NOISE**2])
    return total


def noisy_sensor(seed, basis=None, **shape):
    """The value of u = −0.5 × the reading, from the true states that lie behind each reading."""
    log, x = steered(seed, **shape)
    nearest = np.argsort(abs(log.state - READINGS), axis=0)[:1000].T
    behind = x[nearest] - log.state[nearest, 0] + READINGS[:, None]
    truth = [
        simulated_cost(*pair, shape.get("kept", 0.0)) for pair in zip(behind, READINGS, strict=True)
    ]
    return Answers.of(td.evaluate(log, lambda y: -0.5 * y, 1.0, basis=basis), READINGS, truth)


def pushed(seed, rate, rows=20_000):
    """dx = (u − x + load)dt + dW, with a hidden load that forgets at this `rate`.

    At a rate of 0, what is hidden is instead a velocity, through which u acts.
    """
    rng = np.random.default_rng(seed)
    u, shocks, gusts = 2 * rng.normal(size=rows), *rng.normal(0, GAP**0.5, (2, rows))
    if rate:
        moves = GAP * (u + lfilter([np.sqrt(2 * rate)], [1, GAP * rate - 1], gusts)) + shocks
    else:
        moves = GAP * lfilter([0, 1], [1, GAP - 1], GAP * u + gusts)
    x = lfilter([0, 1], [1, GAP - 1], moves)
    return td.Log(GAP * np.arange(rows), x, x**2 + u**2, action=u)


def coarse_rows(seed, gap=0.5, rows=20_000):
    """dx = (u − x)dt + dW, sampled seldom. Under u = −x/2, E x² fades at a rate of 3."""
    rng, kept = np.random.default_rng(seed), np.exp(-gap)
    u, shocks = 2 * rng.normal(size=rows), rng.normal(0, np.sqrt((1 - kept**2) / 2), rows)
    x = lfilter([0, 1], [1, -kept], (1 - kept) * u + shocks)
    log = td.Log(gap * np.arange(rows), x, x**2 + u**2, action=u)
    value = td.evaluate(log, lambda x: -0.5 * x, 1.0, basis=td.Polynomial(2))
    return Answers.of(value, READINGS, 1.25 * (READINGS**2 + 1) / 4)


def costly_effort(seed, rows=20_000):
    """dx = (u − x)dt + dW at a cost of x² + |u|, which is not quadratic. The policy rests."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(-2, 2, rows)
    x = lfilter([0, 1], [1, GAP - 1], GAP * u + rng.normal(0, GAP**0.5, rows))
    value = td.evaluate(
        td.Log(GAP * np.arange(rows), x, x**2 + abs(u), action=u), lambda x: 0 * x, 1.0
    )
    return Answers.of(value, READINGS, (READINGS**2 + 1) / 3)


KINDS = {
    "a constant fraction in Merton's problem": merton,
    "a noisy sensor and a smooth dither": partial(noisy_sensor, smooth=True),
    "a noisy sensor and a saturating controller": partial(noisy_sensor, limit=1.0, gain=4.0),
    "a noisy sensor and a Kalman filter": partial(noisy_sensor, trust=0.65),
    "a noisy sensor and an action every tenth row": partial(noisy_sensor, every=10),
    "coloured sensor noise": partial(noisy_sensor, kept=0.5),
    "sensor noise that is held for five rows": partial(noisy_sensor, held=5),
    "a cost that is not quadratic in the action": costly_effort,
}
