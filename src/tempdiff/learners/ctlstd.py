"""CT-LSTD: the equilibrium A_t c + b_t = 0, solved directly."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ..arrays import Floats
from ..cluster import Workers
from ..estimation import Accumulator, Estimate, Folds, Moments, equilibrium
from ..estimation.endless import Trapped, find_trap
from ..steps import Steps
from .algorithm import Algorithm
from .handover import Handover


@dataclass
class LeastSquares(Algorithm):
    has_intervals = True

    penalty: float
    folds: Folds = field(default_factory=Folds)

    def __post_init__(self) -> None:
        self.folds.half_life = self.half_life

    @property
    def gram_stride(self) -> int:
        return int(self.target.discount_rate == 0)

    def learn(self, pieces: Iterable[Steps], workers: Workers) -> None:
        accumulator = Accumulator(self.equation, self.traces, self.half_life, self.gram_stride)
        for moments in accumulator.moments(pieces, workers):
            self.absorb(moments)

    def absorb(self, moments: Moments) -> None:
        self.folds.add(moments)

    def inherit(self, old: Self, handover: Handover) -> None:
        for part in old.folds.parts:
            self.folds.add(handover.moments(part, handover.stretch))

    def penalised(self, moments: Moments) -> tuple[Floats, Floats]:
        return moments.penalised(self.equation.features.magnitudes, self.penalty, self.initial)

    def estimate(self, memory: float) -> Estimate:
        return self.folds.coarsened(memory).solve(
            lambda moments: self.given_reading(moments, equilibrium(*self.penalised(moments)))
        )

    def trap(self) -> Trapped | None:
        return find_trap(self.folds.total)

    def mean_features(self) -> Floats:
        return np.asarray(self.folds.total.gram[0] / self.folds.total.duration)
