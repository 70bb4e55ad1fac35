"""Directions along which the reward bends, where those are not columns.

The reward moves most when the state moves along them, which shows the space that they span.
Projection pursuit then fits r ≈ Σ f(a·x), with a curve f for each direction a.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..bases.gaussian import Bumps
from ..estimation.echo import regress, shows_motion
from .cross_validation import CrossValidation

MOST_RIDGES = 6
_MOST_FREE = 48  # with more columns, directions stay within the space that the moves show
_MOVES, _MOST_NUMBERS, _ROWS = 100_000, 4_000_000, 8000
_TRIALS, _BINS, _TURNS = 40, 12, 4
_WORTHWHILE = 0.02  # of the reward's variance
_CURVE = Bumps(np.linspace(-2.5, 2.5, 13)[:, None], np.array([0.5]))


class _Rewards(NamedTuple):
    states: Floats  # whitened
    rates: Floats


def ridges(validation: CrossValidation, columns: list[int], unexplained: float) -> Floats:
    """(d, ridges), in standardised columns, if they leave less of r's variance `unexplained`."""
    sample, steps = validation.sample, validation.steps
    none = np.zeros((sample.dimension, 0))
    if unexplained < 2 * _WORTHWHILE or not (span := _moving_space(validation, columns)).size:
        return none
    rows = steps.first_row[validation.folded.sample(_ROWS)]
    states, rates = sample.standardise(steps.rows.state[rows])[:, columns], steps.rows.reward[rows]
    frame = np.eye(len(columns)) if len(columns) <= _MOST_FREE else span
    frame = frame @ _whitening(states @ frame)
    span = np.linalg.qr(np.linalg.lstsq(frame, span)[0])[0]
    held = np.arange(len(rows)) * 8 // len(rows) % 2 == 1
    seen, unseen = (_Rewards(states[part] @ frame, rates[part]) for part in (~held, held))

    axes, left = np.zeros((frame.shape[1], 0)), 1.0
    while axes.shape[1] < span.shape[1] and left > _WORTHWHILE:
        more = _turned(seen, np.column_stack([axes, _likeliest(seen, axes, span)]))
        share = float(_residuals(seen, more, unseen).var() / (unseen.rates.var() + 1e-300))
        if not share < left - _WORTHWHILE:
            break
        axes, left = more, share
    if not axes.size or left > unexplained - _WORTHWHILE:
        return none
    found = np.zeros((sample.dimension, axes.shape[1]))
    found[columns] = frame @ _turned(_Rewards(states @ frame, rates), axes)
    return found


def _moving_space(validation: CrossValidation, columns: list[int]) -> Floats:
    """The directions in which the state moves further, beyond chance, when the reward does."""
    steps = validation.folded.thinned(min(_MOVES, _MOST_NUMBERS // len(columns))).steps
    rates, moving = steps.rows.reward, shows_motion(steps)
    weights = np.abs(rates[steps.last_row] - rates[steps.first_row])[moving]
    if not weights.any():
        return np.zeros((len(columns), 0))
    moves = ((steps.next_state - steps.state) / validation.sample.scale)[:, columns][moving]
    whitening = _whitening(moves)
    moves, weights = moves @ whitening, weights / weights.sum() - 1 / len(weights)
    strength, directions = np.linalg.eigh(moves.T @ (weights[:, None] * moves))
    chance = (2 * math.sqrt(len(columns)) + 3) * np.linalg.norm(weights)
    return np.asarray(whitening @ directions[:, strength > chance][:, -MOST_RIDGES:])


def _whitening(rows: Floats) -> Floats:
    spread, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    kept = spread > 1e-8 * spread[-1]
    return np.asarray(directions[:, kept] / np.sqrt(spread[kept]))


def _likeliest(rewards: _Rewards, axes: Floats, span: Floats) -> Floats:
    """Of many directions in the `span`, that whose bins explain most of what the `axes` leave."""
    left, count = _residuals(rewards, axes, rewards), span.shape[1]
    trials = span @ np.random.default_rng(0).normal(size=(count, _TRIALS * (count - 1) + 1))
    trials /= np.linalg.norm(trials, axis=0)
    bins = np.clip((trials.T @ rewards.states.T / 4 + 0.5) * _BINS, 0, _BINS - 1).astype(np.int64)
    explained = [np.sum(np.bincount(b, left) ** 2 / (np.bincount(b) + 1)) for b in bins]
    return np.asarray(trials[:, np.argmax(explained)])


def _turned(rewards: _Rewards, axes: Floats) -> Floats:
    """Gauss-Newton steps on all the directions and their curves."""
    states, rates = rewards
    for _ in range(_TURNS):
        curves = _curves(states, axes)
        shapes = regress(curves, rates)[1:].reshape(axes.shape[1], -1)
        slopes = [
            shape[0] + _CURVE.slope((states @ axis)[:, None], shape)
            for axis, shape in zip(axes.T, shapes, strict=True)
        ]
        across = [states - np.outer(states @ axis, axis) for axis in axes.T]
        design = np.hstack([curves, *map(np.multiply, slopes, across)])
        turns = regress(design, rates)[curves.shape[1] :].reshape(axes.shape[1], -1).T
        axes = axes + turns - axes * np.sum(axes * turns, axis=0)
        axes /= np.linalg.norm(axes, axis=0)
    return axes


def _curves(states: Floats, axes: Floats) -> Floats:
    """The constant, and then a line and some bumps along each axis."""
    parts = [np.ones((len(states), 1))]
    for along in (states @ axes).T:
        parts += [along[:, None], _CURVE(along[:, None].copy())[:, 1:]]
    return np.hstack(parts)


def _residuals(fitted_on: _Rewards, axes: Floats, rewards: _Rewards) -> Floats:
    weights = regress(_curves(fitted_on.states, axes), fitted_on.rates)
    return np.asarray(rewards.rates - _curves(rewards.states, axes) @ weights)
