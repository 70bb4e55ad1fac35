"""Projection pursuit: fitting an outcome as Σ f(a·x), with a curve f for each direction a.

The states are whitened, so a turn of the directions needs no matrix of their width.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..bases.gaussian import Bumps
from ..estimation.echo import regress, solve

_CURVE = Bumps(np.linspace(-2.5, 2.5, 13)[:, None], np.array([0.5]))
_TRIALS, _BINS, _MOST_BINNED = 40, 12, 1_000_000
_BLOCKS = 32
_MOST_TURNS, _SETTLED = 12, 1e-3  # of the variance that is explained


@dataclass(frozen=True)
class Curves:
    """A fit of the `outcomes` at the `states`, along `axes` of unit length, (d, k)."""

    states: Floats
    outcomes: Floats
    axes: Floats
    weights: Floats
    residuals: Floats

    @classmethod
    def of(cls, states: Floats, outcomes: Floats, axes: Floats) -> "Curves":
        design = _design(states, axes)
        weights = solve(design.T @ design + np.eye(design.shape[1]), outcomes @ design)
        return cls(states, outcomes, axes, weights, outcomes - design @ weights)

    def __call__(self, states: Floats) -> Floats:
        return _design(states, self.axes) @ self.weights

    def extended(self, hints: Floats) -> "Curves":
        """With one more axis: the likeliest by the residuals' moments, or in the `hints`' span."""
        states, left = self.states, self.residuals
        line = left @ states
        line /= np.linalg.norm(line) + 1e-300
        bends = np.linalg.eigh(states.T @ (states * left[:, None]))[1][:, [0, -1]]
        count = hints.shape[1]
        mixes = np.random.default_rng(0).normal(size=(count, max(_TRIALS * (count - 1) + 1, 0)))
        trials = np.column_stack([line, bends, hints @ (mixes / np.linalg.norm(mixes, axis=0))])
        some = slice(None, None, len(left) * trials.shape[1] // _MOST_BINNED + 1)
        bins = np.clip((trials.T @ states[some].T / 4 + 0.5) * _BINS, 0, _BINS - 1).astype(np.int64)
        explained = [np.sum(np.bincount(b, left[some]) ** 2 / (np.bincount(b) + 1)) for b in bins]
        axes = np.column_stack([self.axes, trials[:, np.argmax(explained)]])
        return self.of(states, self.outcomes, axes)

    def turned(self, fixed: int) -> "Curves":
        """After Gauss-Newton steps on all but the first few axes."""
        fit = self
        for _ in range(_MOST_TURNS):
            axes, slopes = fit.axes.copy(), fit._slopes(fixed)
            turns = fit._turns(slopes)[0].T
            axes[:, fixed:] += turns * regress(slopes * (self.states @ turns), fit.residuals)
            turned = self.of(self.states, self.outcomes, axes / np.linalg.norm(axes, axis=0))
            before, after = fit.residuals.var(), turned.residuals.var()
            fit = turned if after < before else fit
            if not before - after > _SETTLED * (self.outcomes.var() - after):
                break
        return fit

    def errors(self, fixed: int) -> Floats:
        """The standard error of the coordinate along each of those, from blocks of rows."""
        return np.asarray(
            np.sqrt(np.sum(self._turns(self._slopes(fixed), _BLOCKS) ** 2, axis=(0, 2)))
        )

    def _slopes(self, fixed: int) -> Floats:
        shapes = self.weights[1:].reshape(-1, _CURVE.size)[fixed:]
        pairs = zip(self.axes.T[fixed:] @ self.states.T, shapes, strict=True)
        return np.hstack([shape[0] + _CURVE.slope(u[:, None], shape) for u, shape in pairs])

    def _turns(self, slopes: Floats, blocks: int = 1) -> Floats:
        """(blocks, axes, d). The curves' slopes are taken to be independent of the state."""
        axes = self.axes.T[-slopes.shape[1] :]
        parts = (
            np.array_split(each, blocks) for each in (slopes * self.residuals[:, None], self.states)
        )
        pulls = np.array([left.T @ states for left, states in zip(*parts, strict=True)])
        pulls -= axes * np.sum(axes * pulls, axis=2, keepdims=True)
        return np.asarray(np.linalg.pinv(slopes.T @ slopes, 1e-6) @ pulls)


def _design(states: Floats, axes: Floats) -> Floats:
    """The constant, and then a line and some bumps along each axis."""
    design = np.ones((len(states), 1 + axes.shape[1] * _CURVE.size))
    for k, along in enumerate(axes.T @ states.T):
        first = 1 + k * _CURVE.size
        design[:, first : first + _CURVE.size] = _CURVE(along[:, None])
        design[:, first] = along
    return design
