"""CT-LSPE, the paper's Algorithm 1. The recursion comes first, and then what we add to it."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Floats
from ..estimation import Estimate, Moments, equilibrium
from .ctlstd import LeastSquares
from .handover import Handover


def ct_lspe(c: Floats, G: Floats, A: Floats, b: Floats | float, dt: float) -> Floats:
    """One step of ċ = G⁻¹(Ac + b), where G = ∫φφᵀds, A = ∫φ(dφ − γφ ds)ᵀ and b = ∫φr ds.

    The flow is stiff and G may be singular, so the step is implicit: G dc = (A(c + dc) + b) dt.
    """
    dc = equilibrium(A * dt - G, (A @ c + b) * dt)
    return c + dc


# What we add.

_SUBSTEPS = 32
_GROWTH = 1 / 8  # the flow catches up whenever the log has grown by this share
_GRAM_STRIDE = 7  # with a discount, G only sets the pace, so a sample of the steps will do


def follow_flow(a: Floats, b: Floats, gram: Floats, start: Floats, duration: float) -> Floats:
    """Many steps with the same sums, which share one factorisation.

    The exact flow contracts, but an estimated A can be unstable, above all early on. Then the
    implicit step is taken to be endless, which lands on the equilibrium.
    """
    target = equilibrium(a, b)
    contraction = ct_lspe(np.eye(len(b)), gram, a, 0.0, duration / _SUBSTEPS)
    offset = start - target
    distance = abs(offset @ gram @ offset)
    for _ in range(_SUBSTEPS):
        offset = contraction @ offset
        if not abs(offset @ gram @ offset) <= distance * (1 + 1e-9) < math.inf:
            return target
    return target + offset


def without_lag_in_the_level(gram: Floats) -> Floats:
    """The level is the slowest mode. With G centred, it solves Σδ = 0 at all times."""
    return np.asarray(gram - np.outer(gram[0], gram[0]) / gram[0, 0])


@dataclass
class PolicyEvaluation(LeastSquares):
    """The flow, caught up on a schedule that depends on the log's time alone."""

    coefficients: Floats | None = None
    lag: float = 0.0  # process time that the flow has yet to cover

    @property
    def gram_stride(self) -> int:
        return _GRAM_STRIDE if self.target.discount_rate else 1

    def absorb(self, moments: Moments) -> None:
        super().absorb(moments)
        self.lag, total = self.lag + moments.duration, self.folds.total
        if self.lag >= _GROWTH * total.duration > 0 and total.a[0, 0] < 0:
            self.coefficients, self.lag = self._caught_up(), 0.0

    def inherit(self, old: Self, handover: Handover) -> None:
        super().inherit(old, handover)
        self.lag = old.folds.total.duration

    def estimate(self, memory: float) -> Estimate:
        """The flow's position, with the uncertainty of its equilibrium."""
        flowed = self.given_reading(self.folds.total, self._caught_up())
        return Estimate(np.vstack([super().estimate(memory).fits[:-1], flowed]))

    def _caught_up(self) -> Floats:
        (a, b), gram = self.penalised(self.folds.total), self.folds.total.gram
        # With `initial`, the caller wants to watch V leave it, level and all.
        if self.target.average or self.initial is None:
            gram = without_lag_in_the_level(gram)
        start = self.initial if self.coefficients is None else self.coefficients
        start = np.zeros(len(b)) if start is None else start
        return follow_flow(a, b, gram, start, self.lag) if self.lag else start
