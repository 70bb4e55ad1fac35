"""CT-LSTD: the equilibrium A_t c + b_t = 0, solved directly."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Real

import numpy as np

from ..arrays import Floats
from ..cluster import Workers
from ..errors import LogError
from ..moments import Equation, Folds, Moments, Traces
from ..moments.endless import Trapped, find_trap
from ..moments.moments import DEFAULT_PENALTY, equilibrium
from ..steps import Steps
from .algorithm import Algorithm
from .learner import Learner


@dataclass
class LeastSquares(Algorithm):
    penalty: float
    folds: Folds

    @property
    def needs_gram(self) -> bool:
        return self.equation.average or self.equation.endless

    @property
    def moments(self) -> Moments:
        assert self.folds.total is not None, "a session asks only after the first step"
        return self.folds.total

    def learn(self, pieces: Iterable[Steps], workers: Workers) -> None:
        moments_of = partial(self.equation.moments, traces=self.traces, with_gram=self.needs_gram)
        for moments in (Workers(threads=1) if self.traces else workers).map(moments_of, pieces):
            self.absorb(moments)

    def absorb(self, moments: Moments) -> None:
        self.folds.add(moments)

    def penalised(self, moments: Moments) -> tuple[Floats, Floats]:
        features = self.equation.features
        prior = np.zeros(features.size) if self.initial is None else self.initial
        return moments.penalised(self.penalty, features.magnitudes, prior)

    def solution(self) -> Floats:
        return equilibrium(*self.penalised(self.moments))

    def trap(self) -> Trapped | None:
        return find_trap(self.moments)

    def deviations(self) -> Floats:
        return self.folds.jackknife(lambda moments: equilibrium(*self.penalised(moments)))

    def mean_features(self) -> Floats:
        return np.asarray(self.moments.gram[0] / self.moments.duration)


@dataclass(eq=False)
class CTLSTD(Learner):
    """Continuous-time least-squares temporal-differential learning. See `Learner` for more.

    `penalty` pulls every coefficient but the constant's towards `initial`, or towards zero.
    The default only settles what the data leave open; 1e-4 smooths a rich basis.
    """

    method = "CT-LSTD"
    sums_blocks = True

    _: KW_ONLY
    penalty: float = DEFAULT_PENALTY

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.penalty, Real) or not 0 <= self.penalty < np.inf:
            raise LogError(f"penalty must be a finite number from 0 up, not {self.penalty!r}")

    def _algorithm(
        self, equation: Equation, traces: Traces | None, initial: Floats | None
    ) -> Algorithm:
        return LeastSquares(equation, traces, initial, self.penalty, Folds(equation.half_life))
