"""CT-GTD: descend the size of the expected update Ac + b, which cannot run away.

    dw = α z (δ − zᵀw dt)        w tracks G⁻¹(Ac + b)
    dc = −α (βφ' − φ) zᵀw        c moves down the gradient, along −Aᵀw

Once z is conditioned, its metric is the identity, and w simply leaks away instead.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Floats
from ..compiled import compiled
from .stochastic import Batch, Stochastic

_LEAK = 1.0  # it damps the oscillation between c and w
_BOOST = 2.0  # the pair settles at half the pace of a single recursion
_MAX_TURN = 0.25  # in radians; twice this is unstable, and half of it biases V


@dataclass
class GradientDescent(Stochastic):
    tracker: Floats = field(default_factory=lambda: np.empty(0))

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.tracker) == 0:
            self.tracker = np.zeros_like(self.coefficients)

    def descend(self, batch: Batch, level: Floats, shares: Floats) -> None:
        differences = batch.terms.differences
        differences -= differences[:, :1] * level
        pulls = differences[:, :-1].copy()
        if batch.preconditioner is None:
            pulls[:, 0] *= self.learns_level
            metric, leak = batch.steps.duration.copy(), 0.0
        else:
            pulls = batch.preconditioner.apply(pulls)
            # Each step turns c and w about each other. The preconditioner knows nothing of the
            # jump in V where a run ends, so that turn could be wide enough to throw both outwards.
            ended = batch.steps.ended
            jumps = np.sum(pulls[ended] * differences[ended, :-1], axis=1)
            spreads = np.sum(batch.terms.z[ended] * batch.directions[ended], axis=1)
            turns = batch.gains[ended] * np.sqrt(np.abs(jumps * spreads))
            batch.gains[ended] /= np.maximum(turns / _MAX_TURN, 1.0)
            metric, leak = np.zeros(len(pulls)), _LEAK
        per_step = (
            batch.terms.z,
            batch.directions,
            differences,
            pulls,
            metric,
            batch.gains,
            shares,
        )
        vectors = (self.tracker, self.coefficients, self.weighted_sum)
        _descend(*per_step, leak, self.traces is not None, *vectors)

    def precondition(self, batch: Batch) -> Batch:
        """The noise in c's step grows with the number of features, so its gain is held lower."""
        factor = max(self.equation.features.size / 4, 1.0)
        if self.traces and batch.preconditioner:  # and a trace makes that step larger still
            moves = batch.terms.differences[::16, :-1]
            size = np.sum(batch.preconditioner.apply(moves) * moves) / len(moves)
            factor = max(factor, float(size) / 4)
        batch = super().precondition(replace(batch, gains=batch.gains * factor * _BOOST))
        return replace(batch, gains=batch.gains / factor)


@compiled
def _descend(
    z: Floats,
    directions: Floats,
    differences: Floats,
    pulls: Floats,
    metric: Floats,
    gains: Floats,
    shares: Floats,
    leak: float,
    delayed: bool,
    tracker: Floats,
    coefficients: Floats,
    weighted_sum: Floats,
) -> None:
    """A sensor's noise enters two steps in a row, so with a trace each reads a `delayed` w."""
    size, earlier = len(coefficients), tracker.copy()
    for step in range(len(gains)):
        error, tracked, gain = differences[step, size], 0.0, gains[step]
        for k in range(size):
            error += differences[step, k] * coefficients[k]
            tracked += z[step, k] * (earlier[k] if delayed else tracker[k])
        move, kept = gain * (error - metric[step] * tracked), 1 / (1 + gain * leak)
        for k in range(size):
            earlier[k] = tracker[k]
            tracker[k] = kept * (tracker[k] + move * directions[step, k])
            coefficients[k] -= gain * tracked * pulls[step, k]
            weighted_sum[k] += shares[step] * coefficients[k]
