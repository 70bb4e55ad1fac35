"""Discrete-time TD(0) and LSPE(0), as baselines. They run many step-size schedules at once."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..compiled import compiled


class Schedules(NamedTuple):
    """Row k, counted from 0, is learned with the step size `first / (1 + fall × k)`."""

    first: Floats
    fall: Floats

    @classmethod
    def grid(cls, firsts: Floats, falls: Floats) -> "Schedules":
        return cls(*np.array(list(product(firsts, falls))).T.copy())


def learn(
    features: Floats,
    rewards: Floats,
    period: float,
    discount_rate: float,
    schedules: Schedules,
    least_squares: bool,
) -> Floats:
    """(2, schedules, features) coefficients: the last iterates, then the averaged ones.

    With β = e^{−γΔ}, a row's reward is held for one period, and δ = R + (βφ' − φ)ᵀc. TD moves c
    along φδ. LSPE moves it along (I + Σφφᵀ)⁻¹Σφδ, with sums over every row so far.
    """
    decay = math.exp(-discount_rate * period)
    earned = rewards * (1 - decay) / discount_rate
    return _iterate(features, earned, decay, schedules, least_squares).transpose(0, 2, 1)


@compiled
def _iterate(
    features: Floats, rewards: Floats, decay: float, schedules: Schedules, least_squares: bool
) -> Floats:
    steps, size, count = len(features) - 1, features.shape[1], len(schedules.first)
    last, averaged = np.zeros((size, count)), np.zeros((size, count))
    moves = np.empty((size, count))
    update = np.zeros((size, size + 1))  # the direction of the move is update @ (c, 1)
    inverse, direction, gains = np.eye(size), np.empty(size), np.empty(count)
    for step in range(steps):
        if least_squares:
            _weigh(features[step], inverse, direction)
        for j in range(size + 1):
            term = rewards[step]
            if j < size:
                term = decay * features[step + 1, j] - features[step, j]
            if least_squares:  # recursive least squares of each term of δ on φ
                for i in range(size):
                    term -= features[step, i] * update[i, j]
            for i in range(size):
                if least_squares:
                    update[i, j] += direction[i] * term
                else:
                    update[i, j] = features[step, i] * term
        for k in range(count):
            gains[k] = schedules.first[k] / (1 + schedules.fall[k] * step)
        for i in range(size):
            moves[i] = update[i, size]
            for j in range(size):
                entry = update[i, j]
                for k in range(count):
                    moves[i, k] += entry * last[j, k]
        share = 2 * (step + 1) / (steps * (steps + 1))  # later iterates count for more, as in CT-TD
        for i in range(size):
            for k in range(count):
                last[i, k] += gains[k] * moves[i, k]
                averaged[i, k] += share * last[i, k]
    return np.stack((last, averaged))


@compiled
def _weigh(row: Floats, inverse: Floats, direction: Floats) -> None:
    """Add φφᵀ to the matrix whose inverse this is, and set `direction` to the new inverse × φ."""
    leverage = 1.0
    for i in range(len(row)):
        direction[i] = 0.0
        for j in range(len(row)):
            direction[i] += inverse[i, j] * row[j]
        leverage += row[i] * direction[i]
    for i in range(len(row)):
        for j in range(len(row)):
            inverse[i, j] -= direction[i] * direction[j] / leverage
    for i in range(len(row)):
        direction[i] /= leverage
