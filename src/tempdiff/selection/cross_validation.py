"""A log made ready for validation: its steps, tamed and cut into folds."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases import Features, Polynomial, Sample
from ..bases.confined import Confined
from ..cluster import Workers
from ..estimation import FoldedSteps, Instrument, ValueEquation
from ..estimation.echo import Surprises, smooth_features
from ..steps import Steps, Target, Timescales
from ..steps.paths import Paths
from ..steps.returns import Returns, realised_returns
from .frontier import Frontier
from .tuning import (
    CAUTION,
    CURVES_GO_ON,
    FENCES,
    FEW_LIVES,
    PAST_THE_FENCE,
    QUADRATURE_ERROR,
    STRETCH_ERROR,
)

_STEPS_INSPECTED = 20_000
_FEWEST_CUTS = 5
_EXACT = 0.01  # of the rewards


class Floor(NamedTuple):
    """V lies on one side of a natural limit, and its distance from that matters in ratio."""

    level: float
    sign: float  # 1 if V is above it

    def distance(self, values: Floats) -> Floats:
        return self.sign * (values - self.level)


class KnownReturns(NamedTuple):
    """A sample of the steps' first rows whose returns were seen, with the fold that each is in.

    They are drawn by weight, and so need none.
    """

    rows: Ints
    returns: Floats
    folds: Ints


@dataclass(frozen=True)
class CrossValidation:
    folded: FoldedSteps
    known_returns: KnownReturns
    memories: tuple[float, ...]  # of the traces on trial: none, three that grow, and endless
    sample: Sample
    box: tuple[Floats, Floats]  # outliers have been moved to its edge
    target: Target
    quadrature_error: float  # R may be off by this multiple of its curvature
    workers: Workers
    held: bool  # the reward, between rows

    @classmethod
    def of(
        cls,
        steps: Steps,
        sample: Sample,
        timescales: Timescales,
        target: Target,
        workers: Workers,
        half_life: float = math.inf,
        held: bool = False,
    ) -> "CrossValidation":
        steps = _as_discounted(steps.by_run()) if target.average else steps.by_run()
        if target.within:  # R stays as it is, which serves as well for choosing
            steps = replace(steps, decay=steps.decay * np.exp(-steps.duration / target.within))
        low, high = _box(steps.states, sample.labelled)
        if np.any(steps.states < low) or np.any(steps.states > high):
            rows = replace(steps.rows, state=np.clip(steps.rows.state, low, high))
            steps = replace(steps, rows=rows, states=np.clip(steps.states, low, high))
            sample = replace(sample, states=np.clip(sample.states, low, high))
        stretch = (
            1.0 if timescales.step else _curvature_stretch(steps, sample, target.step_discount)
        )
        steps = replace(steps, reward=steps.reward + (stretch - 1) * steps.curvature)

        folded = FoldedSteps.cut(steps, timescales.memory, half_life)
        complete, returns = realised_returns(steps)
        first, fold_of_row = steps.first_row[complete], np.full(len(steps.rows), -1)
        fold_of_row[folded.steps.first_row] = np.where(folded.drawn, folded.fold, -1)
        drawn = np.flatnonzero(fold_of_row[first] >= 0)
        some = drawn[sample_indices(len(drawn), _STEPS_INSPECTED)]
        known = KnownReturns(first[some], returns[some], fold_of_row[first[some]])

        growing = np.geomspace(steps.duration.mean(), folded.memory, 3).tolist()
        memories = (0.0, *growing, 3 * folded.memory if target.average else math.inf)
        error = QUADRATURE_ERROR + STRETCH_ERROR * (stretch - 1)
        return cls(folded, known, memories, sample, (low, high), target, error, workers, held)

    @property
    def steps(self) -> Steps:
        return self.folded.steps

    @property
    def half_life(self) -> float:
        return self.folded.half_life

    @property
    def weights(self) -> Floats:
        """Of each step: 1 for the latest, and half as much for each half-life of age."""
        return self.folded.weights

    @property
    def horizons(self) -> float:
        """How many the log is worth, with each ending counted as one."""
        return self.watched.horizons * self.folded.effective_share

    @cached_property
    def watched(self) -> Returns:
        """Each step's return, as far as it was seen."""
        return Returns.of(self.steps)

    @cached_property
    def paths(self) -> Paths:
        return Paths.of(self.steps, self.watched.run, self.held)

    @property
    def outcomes(self) -> Returns:
        """What V is to foretell, from each step."""
        return self.paths.returns(self.target.within) if self.target.within else self.watched

    @cached_property
    def within_folds(self) -> Returns:
        """Likewise, but cut at each fold's edge, so that no two folds share an outcome."""
        return Returns.join([Returns.of(steps) for steps in self.folded])

    @cached_property
    def share_unseen(self) -> float:
        """Of the returns. The end of one long run does not count: nothing of its kind is lost."""
        share = float(np.average(self.watched.unseen, weights=self.weights))
        return share if self._cuts >= _FEWEST_CUTS else 0.0

    @property
    def caution(self) -> float:
        """With few lives, each long one is a freak that some flexible candidate will fit."""
        if not (self.target.endless or self.share_unseen):
            return CAUTION
        return max(CAUTION, FEW_LIVES / max(self.horizons, 1))

    @cached_property
    def is_exact(self) -> bool:
        """Whether a low polynomial leaves next to no δ, as in a log with no noise."""
        steps = self.folded.thinned(_STEPS_INSPECTED).steps
        errors = Surprises.of_value(steps, ValueEquation(smooth_features(self.sample))).errors
        return bool(np.sum(errors**2) < _EXACT**2 * np.sum(steps.reward**2))

    @cached_property
    def frontier(self) -> Frontier | None:
        """A law that holds exactly is taken to hold beyond it too."""
        if not self.share_unseen or self.target.average:
            return None
        frontier = Frontier.of(self.steps, self.watched, self.sample.numeric)
        return None if frontier is None or self.is_exact else frontier

    @cached_property
    def floor(self) -> Floor | None:
        """If V is a life, or a chance or a price paid in lumps."""
        steps, rates = self.steps, self.steps.rows.reward
        if self.target.average or (rates.any() and not self.target.endless):
            return None
        final = steps.reward[steps.ended]
        if self.target.endless and not (rates.any() or steps.reward[~steps.ended].any()):
            usual = float(np.quantile(final, 0.5, method="nearest"))
            if usual in (final.min(), final.max()) and np.ptp(final):
                return Floor(usual, 1.0 if usual == final.min() else -1.0)
        earned = np.append(rates, steps.rows.payoff)
        return next((Floor(0.0, sign) for sign in (1.0, -1.0) if (sign * earned).min() >= 0), None)

    def confined(self, features: Features, tilt: Floats | None = None) -> Confined:
        """Curves go on for some way past the data, and then V is a plane with this `tilt`."""
        low, high = self.box
        margin = CURVES_GO_ON * (high - low)
        return Confined(features, low - margin, high + margin, 0 * low if tilt is None else tilt)

    @property
    def runs_are_short(self) -> bool:
        """Whether many are cut before errors fade, which leaves returns as biased as one step."""
        cuts = self._cuts
        return bool(cuts >= 10 and cuts * self.folded.memory > self.steps.duration.sum() / 3)

    @property
    def _cuts(self) -> int:
        return int(np.count_nonzero(self.steps.fresh) - np.count_nonzero(self.steps.ended))

    @property
    def lag(self) -> Instrument:
        return Instrument(self.memories[1], lagged=True)

    @property
    def traces(self) -> list[Instrument]:
        return [Instrument(memory) for memory in self.memories[2:-1]]

    @property
    def returns(self) -> Instrument:
        return Instrument(self.memories[-1])


def _as_discounted(steps: Steps) -> Steps:
    """A relative value is V at a very long horizon, less its level."""
    duration = float(steps.duration.sum())
    mean = float(steps.reward.sum()) / duration
    return replace(
        steps,
        rows=replace(steps.rows, reward=steps.rows.reward - mean),
        reward=steps.reward - mean * steps.duration,
        decay=steps.decay * np.exp(-0.1 / duration * steps.duration),
    )


def _box(states: Floats, labelled: list[int]) -> tuple[Floats, Floats]:
    """Each column's range, but for a few values that are far beyond the rest.

    An excursion that lasts is more likely to be real than a lone reading, and may go further.
    """
    ordered = np.sort(states[sample_indices(len(states), _STEPS_INSPECTED)], axis=0)
    few = min(max(len(ordered) // 1000, 2), (len(ordered) - 1) // 2)
    width = ordered[-1 - few] - ordered[few]
    width[(width == 0) | np.isin(np.arange(len(width)), labelled)] = np.inf

    def limit(values: Floats, usual: float, width: float) -> float:
        lasting = np.minimum(values[1:], values[:-1]).max()
        fence = np.clip(lasting, usual + FENCES[0] * width, usual + FENCES[1] * width)
        return float(min(values.max(), fence + PAST_THE_FENCE * width))

    low = [-limit(*each) for each in zip(-states.T, -ordered[few], width, strict=True)]
    high = [limit(*each) for each in zip(states.T, ordered[-1 - few], width, strict=True)]
    return np.array(low), np.array(high)


def _curvature_stretch(steps: Steps, sample: Sample, discount_rate: float) -> float:
    """How much more the expected reward bends between coarse rows than a parabola shows.

    If it decays by a share q from row to row, the answer is exact. q is the ratio of its
    expected second difference to its first, which regressions on the state reveal.
    """
    steps = steps.between(0, min(len(steps), _STEPS_INSPECTED))
    if not steps.curvature.any() or sample.dimension > 50:
        return 1.0
    held = (
        -np.expm1(-discount_rate * steps.duration) / discount_rate
        if discount_rate
        else steps.duration
    )
    rise = steps.reward - steps.curvature - held * steps.rows.reward[steps.first_row]
    basis = Polynomial(2 if sample.dimension < 7 else 1)
    features = basis.place(sample)(steps.state)
    parts = np.column_stack([rise * (steps.curvature != 0), steps.curvature])
    projected = features.T @ parts
    products = projected.T @ np.linalg.lstsq(features.T @ features, projected)[0]
    if not products[0, 0] > 0:
        return 1.0
    q = float(np.clip(6 * products[0, 1] / products[0, 0], 1e-3, 0.9))
    return 12 * (1 - q / 2 + q / math.log1p(-q)) / q**2
