"""CT-LSPE, the paper's Algorithm 1: ċ = G_t⁻¹(A_t c + b_t)."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..moments import Equation, Moments, Traces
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
        a, b = self.penalised()
        start = self.initial if self.coefficients is None else self.coefficients
        if start is None:  # the level is the slowest mode, so begin at the best constant
            start = np.append(-b[0] / a[0, 0], np.zeros(len(b) - 1))
        gram = self.moments.gram
        if self.equation.average:  # with G centred, ρ has no lag: it solves Σδ = 0
            gram = gram - np.outer(gram[0], gram[0]) / gram[0, 0]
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

    V moves from `initial` towards CT-LSTD's answer, at the discount rate or faster.
    """

    method = "CT-LSPE"

    def _algorithm(
        self, equation: Equation, traces: Traces | None, initial: Floats | None
    ) -> Algorithm:
        return Flow(equation, traces, initial, self.penalty)
