"""PhiBE (Zhu, arXiv 2405.12535) for one state variable, as a baseline, and its test problem."""

import math
from dataclasses import replace

import numpy as np

from ..api.results import ValueFunction
from ..arrays import Floats
from ..logs.log import Log

_WEIGHTS = {1: (1.0,), 2: (2.0, -0.5)}
_NUDGE = 1e-4

GROWTH, DISCOUNT_RATE = 0.05, 0.1


def refit(value: ValueFunction, log: Log, period: float, order: int) -> ValueFunction:
    """PhiBE's answer, with the features and the discount rate of `value`.

    It solves Σ φ(γφ − mφ' − ½Sφ'')ᵀc = Σ φr, where m and S are finite differences of the first
    two moments of the state's move. The log's runs must be sampled regularly, one after another.
    """
    rows = np.flatnonzero(log.time[order:] - log.time[:-order] > (order - 0.5) * period)
    states, features = log.state[rows], value.features
    moves = np.hstack([log.state[rows + ahead] - states for ahead in range(1, order + 1)])
    weights = np.array(_WEIGHTS[order])[:, None] / period
    drift, diffusion = moves @ weights, moves**2 @ weights
    at_states = features(states)
    above, below = (features.gradient(states + side)[:, :, 0] for side in (_NUDGE, -_NUDGE))
    generated = drift * (above + below) / 2 + diffusion * (above - below) / (4 * _NUDGE)
    matrix = at_states.T @ (value.discount_rate * at_states - generated)
    return replace(value, coefficients=np.linalg.solve(matrix, at_states.T @ log.reward[rows]))


def problem_value(x: Floats) -> Floats:
    return np.cos(x) ** 3


def problem_log(runs: int, period: float, seed: int) -> Log:
    """Exact runs of dx = 0.05x dt + dW, three rows each, from uniform starts on [−π, π].

    The reward is γV − 𝒜V, which makes `problem_value` the value.
    """
    random = np.random.default_rng(seed)
    deviation = math.sqrt(math.expm1(2 * GROWTH * period) / (2 * GROWTH))
    rows = [random.uniform(-np.pi, np.pi, runs)]
    for _ in range(2):
        rows.append(random.normal(math.exp(GROWTH * period) * rows[-1], deviation))
    x = np.column_stack(rows).ravel()
    cos, sin = np.cos(x), np.sin(x)
    slope, curvature = -3 * cos**2 * sin, 3 * cos * (2 * sin**2 - cos**2)
    reward = DISCOUNT_RATE * problem_value(x) - GROWTH * x * slope - curvature / 2
    return Log(np.tile(period * np.arange(3), runs), x, reward, np.arange(runs).repeat(3))
