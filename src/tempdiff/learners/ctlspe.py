"""CT-LSPE, the paper's Algorithm 1: ċ = G_t⁻¹(A_t c + b_t)."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..moments import Equation, Folds, Moments, Traces
from ..moments.moments import equilibrium
from .algorithm import Algorithm
from .ctlstd import CTLSTD, LeastSquares

_GROWTH = 1 / 8  # the flow catches up whenever the log has grown by this share
_SUBSTEPS = 32


@dataclass
class Flow(LeastSquares):
    coefficients: Floats | None = None
    lag: float = 0.0  # process time that the flow has yet to cover

    @property
    def needs_gram(self) -> bool:
        return True

    def absorb(self, moments: Moments) -> None:
        super().absorb(moments)
        self.lag += moments.duration
        if self.lag >= _GROWTH * self.moments.duration > 0 and self.moments.a[0, 0] < 0:
            self.coefficients, self.lag = self.solution(), 0.0

    def solution(self) -> Floats:
        a, b = self.penalised(self.moments)
        start = self.initial if self.coefficients is None else self.coefficients
        gram = self.moments.gram
        # The level is the slowest mode. With G centred it has no lag, and solves Σδ = 0. That
        # is so for ρ, and for V unless the caller asked to watch it leave a starting point.
        if self.equation.average or self.initial is None:
            gram = gram - np.outer(gram[0], gram[0]) / gram[0, 0]
        start = np.zeros(len(b)) if start is None else start
        return follow_flow(a, b, gram, start, self.lag) if self.lag else start


def follow_flow(a: Floats, b: Floats, gram: Floats, start: Floats, duration: float) -> Floats:
    """Integrate Gċ = Ac + b by implicit steps, since the flow is stiff and G may be singular.

    The exact flow contracts, but an estimated A can be unstable, above all early on. Then the
    implicit step is taken to be endless, which lands on the equilibrium.
    """
    target = equilibrium(a, b)
    substep = duration / _SUBSTEPS
    contraction = equilibrium(substep * a - gram, gram)
    offset = start - target
    distance = abs(offset @ gram @ offset)
    for _ in range(_SUBSTEPS):
        offset = contraction @ offset
        if not abs(offset @ gram @ offset) <= distance * (1 + 1e-9) < math.inf:
            return target
    return target + offset


@dataclass(eq=False)
class CTLSPE(CTLSTD):
    """Continuous-time least-squares policy evaluation. It takes the arguments of `CTLSTD`.

    V moves from `initial` towards CT-LSTD's answer, at the discount rate or faster. Without
    `initial`, its level does not lag at all.
    """

    method = "CT-LSPE"

    def _algorithm(
        self, equation: Equation, traces: Traces | None, initial: Floats | None
    ) -> Algorithm:
        return Flow(equation, traces, initial, self.penalty, Folds(equation.half_life))
