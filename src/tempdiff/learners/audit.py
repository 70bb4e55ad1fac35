"""Second opinions on a learner's V, from which its intervals learn what its folds cannot show.

One has more features, and finds what the basis cannot hold. The others have instruments with
longer memories, and find noise or hidden variables that the warm-up missed.

A stochastic learner has no intervals, and one opinion: the exact solution of its own equation.
"""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Features, Sample
from ..bases.combine import SideBySide
from ..cluster import Workers
from ..errors import LogError
from ..estimation import PLAIN, Accumulator, Estimate, Folds, Instrument, Traces, ValueEquation
from ..estimation.misfit import MOST_PROBED, misfit, probes, solve_among, whole_and_bulk
from ..steps import Steps
from .algorithm import Algorithm
from .handover import Handover

_MOST_FEATURES = 512
_MOST_LAGGED, _MOST_TRACED = 40, 100  # among more features, such opinions are costly and noisy
_MARGIN = 2.5  # standard deviations
# What the audit may spend, in the units of `_work`: at first, and as a share of the learner's own.
_ALLOWANCE, _SHARE, _FEWEST_STEPS = 3e8, 0.015, 8192
_LAG_STEPS = 4
_JOINT_OF_MANY = 3
_UNSETTLED = 0.0  # standard deviations: none, since the exact solution is the less noisy


@dataclass
class Opinion:
    equation: ValueEquation
    traces: Traces | None
    folds: Folds

    @property
    def work(self) -> float:
        return _work(self.equation.features.size)

    def hear(self, steps: Steps) -> None:
        accumulator = Accumulator(self.equation, self.traces, self.folds.half_life)
        for moments in accumulator.moments([steps], Workers(threads=1)):
            self.folds.add(moments)
        self.folds = self.folds.coarsened(math.inf)


@dataclass
class Audit:
    """The first opinion has the learner's instrument, and probes after its features."""

    size: int  # of the learner's own features
    opinions: list[Opinion]
    credit: float
    earlier_doubt: float = 0.0  # an RMS error, found before the basis was placed again
    earlier_steps: float = 0.0

    @classmethod
    def of(cls, algorithm: Algorithm, steps: Steps, sample: Sample) -> "Audit | None":
        """For a log that is like these steps and this sample."""
        own, z = algorithm.equation, algorithm.instrument
        if own.features.size > _MOST_FEATURES or not len(steps):
            return None
        if not algorithm.has_intervals:
            exact = Opinion(own, Traces.of(z), Folds(algorithm.half_life))
            return None if algorithm.is_left_alone else cls(own.features.size, [exact], math.inf)
        asked = [(replace(own, features=SideBySide(own.features, _probes(steps, sample))), z)]
        if own.features.size <= _MOST_TRACED:
            lag = Instrument(_LAG_STEPS * float(steps.duration.mean()), lagged=True)
            asked += [(own, lag)] * (z == PLAIN and own.features.size <= _MOST_LAGGED)
            asked += [(own, Instrument(math.inf))] * (z.memory < math.inf and not own.average)
        opinions = [Opinion(each, Traces.of(z), Folds(algorithm.half_life)) for each, z in asked]
        credit = max(_ALLOWANCE, _FEWEST_STEPS * sum(opinion.work for opinion in opinions))
        return cls(own.features.size, opinions, credit)

    def watch(self, pieces: Iterable[Steps]) -> Iterator[Steps]:
        """Pass the pieces on, and audit those that the credit allows."""
        for steps in pieces:
            self.credit += _SHARE * len(steps) * _work(self.size)
            affordable = self.credit > 0
            for opinion in self.opinions:
                if affordable:
                    self.credit -= len(steps) * opinion.work
                    opinion.hear(steps)
                elif opinion.traces:
                    opinion.traces.open.clear()
            yield steps

    def doubt(self, states: Floats) -> float:
        """The RMS error over these states that the other opinions show in V."""
        first, *others = self.opinions
        features, average = first.equation.features, first.equation.average
        rows, magnitudes = features(states[::4].copy()), features.magnitudes
        every = np.arange(features.size)

        def solved(opinion: Opinion, kept: Ints) -> Estimate:
            return opinion.folds.solve(
                lambda sums: solve_among(sums, magnitudes, kept, average, every[self.size :])
            )

        found = [self.earlier_doubt * (first.folds.total.steps < self.earlier_steps)]
        with suppress(LogError):  # the audited steps do not determine V
            if first.folds.parts:
                own = solved(first, every[: self.size])
                shape = misfit(solved(first, every) - own, rows, average, _MARGIN)
                gaps = (solved(each, every[: self.size]) - own for each in others)
                bias = max((misfit(gap, rows, average, _MARGIN) for gap in gaps), default=0.0)
                found.append(math.hypot(shape, bias))
        return max(found)

    def settled(self, coefficients: Floats, states: Floats) -> Floats:
        """A stochastic learner's c, moved towards Σzδ = 0 until only chance is left between."""
        (exact,) = self.opinions
        features, average = exact.equation.features, exact.equation.average
        rows, every = features(states[::4].copy()), np.arange(self.size)
        rows -= rows.mean(axis=0)  # the level is always in step with the rest
        with suppress(LogError):  # the steps do not determine V
            if exact.folds.parts:
                gap = exact.folds.solve(
                    lambda sums: (
                        solve_among(sums, features.magnitudes, every, average, every[:0])
                        - coefficients
                    )
                )
                views = whole_and_bulk(gap.map(lambda fits: fits @ rows.T))
                return coefficients + max(v.excess(None, _UNSETTLED) for v in views) * gap.value
        return coefficients

    def inherit(self, old: "Audit", states: Floats, handover: Handover) -> None:
        """What the old one found stands until this one has seen a quarter as much.

        An opinion with no probes can take over the sums themselves.
        """
        if self.credit == math.inf:
            for part in old.opinions[0].folds.parts:
                self.opinions[0].folds.add(handover.moments(part, handover.stretch))
            return
        self.earlier_doubt = old.doubt(states)
        self.earlier_steps = max(old.opinions[0].folds.total.steps / 4, old.earlier_steps)


def _probes(steps: Steps, sample: Sample) -> Features:
    """Of many columns, those that move most when the reward does are probed most."""
    columns, rates = sample.numeric, steps.rows.reward
    if len(columns) <= MOST_PROBED:
        return probes(sample, columns)
    change = np.abs(rates[steps.last_row] - rates[steps.first_row])
    moves = np.abs(steps.next_state - steps.state)[:, columns]
    ties = (change - change.mean()) @ moves / (moves.std(axis=0) + 1e-300)
    return probes(sample, [columns[k] for k in np.argsort(-ties, kind="stable")], _JOINT_OF_MANY)


def _work(features: int) -> float:
    """For each step. Filling features and keeping books weigh as much as some more of them."""
    return (features + 30) ** 2
