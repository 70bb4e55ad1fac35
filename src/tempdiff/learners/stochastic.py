"""What the stochastic learners share: conditioned steps, a falling gain and averaged iterates.

The level of V is a slow mode, so it is not learned by small steps. It solves Σδ = 0 at all
times, and the other coefficients see the errors that remain. A plain learner does none of this.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np

from ..arrays import Floats
from ..cluster import Workers
from ..compiled import compiled
from ..errors import DivergenceError, LogError
from ..estimation import Accumulator, Estimate, Moments, Terms
from ..estimation.endless import Trapped, find_trap
from ..estimation.moments import NOTHING
from ..steps import Steps
from ..threads import ordered_map
from .algorithm import Algorithm
from .conditioning import MAX_CORRELATED, Conditioning, Preconditioner
from .handover import Handover

LearningRate = float | Callable[[Floats], Floats | float]

_BATCH_NUMBERS = 2**19
_GROWTH = 1 / 8  # the preconditioner is renewed whenever the log has grown by this share
_GAIN, _GAIN_POWER = 2.5, 0.9
_PLAIN_GAIN = 0.01
_RUNAWAY = 1e3


def _empty() -> Floats:
    return np.empty(0)


@dataclass
class Batch:
    """Steps on their way to a learner's inner loop. Each stage fills in some more."""

    steps: Steps
    terms: Terms
    now: float
    weights: Floats  # what forgetting leaves of each step
    conditioning: Conditioning | None = None
    level_sums: Floats = field(default_factory=_empty)  # Σ z₀ (βφ' − φ, R)
    occupancy: Floats = field(default_factory=_empty)  # Σ Δφ
    kept: float = 1.0  # what forgetting leaves of the past
    moments: Moments = NOTHING
    preconditioner: Preconditioner | None = None
    gains: Floats = field(default_factory=_empty)
    directions: Floats = field(default_factory=_empty)


@dataclass
class Stochastic(Algorithm):
    # A step that waited long would be learned out of turn, and only steps that go on ever wait.
    patience = 256

    learning_rate: LearningRate | None
    plain: bool
    learns_level: bool
    coefficients: Floats = field(default_factory=_empty)
    weighted_sum: Floats = field(default_factory=_empty)
    level_sums: Floats = field(default_factory=_empty)
    occupancy: Floats = field(default_factory=_empty)
    conditioning: Conditioning | None = None
    preconditioner: Preconditioner | None = None
    moments: Moments = NOTHING  # only for a lagged z, or to look for states that never end
    stale: int = 0
    total_weight: float = 0.0
    steps: int = 0
    time: float = 0.0
    clock: float = 0.0
    reward_size: float = 0.0
    discounting: float = 0.0
    diverged: bool = False

    def __post_init__(self) -> None:
        size = self.equation.features.size
        if len(self.coefficients) == 0:
            self.coefficients = np.zeros(size) if self.initial is None else self.initial.copy()
            self.weighted_sum, self.occupancy = np.zeros(size), np.zeros(size)
            self.level_sums = np.zeros(size + 1)

    @abstractmethod
    def descend(self, batch: Batch, level: Floats, shares: Floats) -> None:
        """Take each step of the batch, and add `shares` of each iterate to the weighted sum."""

    def learn(self, pieces: Iterable[Steps], workers: Workers) -> None:
        threads = 1 if self.traces else workers.threads
        length = max(_BATCH_NUMBERS // self.equation.features.size, 256)
        tiles = (tile for piece in pieces for tile in piece.tiles(length))
        spread = partial(ordered_map, threads=threads, busy_caller=True)
        batches: Iterable[Batch] = map(self._schedule, spread(self._prepare, tiles))
        for batch in batches if self.plain else spread(self.precondition, batches):
            self._absorb(batch)

    @property
    def is_left_alone(self) -> bool:
        return self.plain or super().is_left_alone

    def inherit(self, old: Self, handover: Handover) -> None:
        """The average of the iterates starts again, and after an idle start so does the gain."""
        weight, past = handover.weight, old.conditioning
        self.level_sums = weight * handover.stretch * handover.differences(old.level_sums)
        self.occupancy = weight * handover.forward @ old.occupancy
        self.moments = handover.moments(old.moments)
        self.time, self.clock, self.diverged = old.time, old.clock, old.diverged
        self.reward_size, self.discounting = old.reward_size, weight * old.discounting
        if old.total_weight and not handover.idle:
            learned = old.coefficients if self.plain else old.weighted_sum / old.total_weight
            self.coefficients = handover.coefficients(learned)
            if past and max(handover.forward.shape) <= MAX_CORRELATED and handover.stretch == 1:
                squares = handover.squares(past.second), handover.squares(past.motion)
                self.conditioning = Conditioning(
                    handover.forward @ past.first, *squares, past.discount
                )
        self.weighted_sum, self.total_weight = self.coefficients.copy(), 1.0

    def estimate(self, memory: float) -> Estimate:
        self._refuse_if_diverged()
        if self.plain:
            return Estimate(self.coefficients[None])
        coefficients = self.weighted_sum / self.total_weight
        coefficients[0] = 0.0
        coefficients[0] = -self._level() @ np.append(coefficients, 1.0)
        return Estimate(self.given_reading(self.moments, coefficients)[None])

    def mean_features(self) -> Floats:
        return np.asarray(self.occupancy / self.occupancy[0])

    def trap(self) -> Trapped | None:
        if self.moments.gram.ndim and find_trap(self.moments):
            raise LogError(
                "some states are never seen to end, so their V would grow for ever: use a finite "
                "horizon, or CTLSTD (--method ctlstd), which tells them apart"
            )
        return None

    def _prepare(self, steps: Steps) -> Batch:
        """The work that needs nothing from earlier batches, unless there is a trace."""
        accumulator = Accumulator(self.equation, self.traces, self.half_life)
        terms, now = accumulator.traced(steps, self.equation.terms(steps)), float(steps.clock.max())
        batch = Batch(steps, terms, now, accumulator.weights(steps, now))
        lagged = bool(self.traces and self.traces.instrument.lagged)
        if self.target.average:
            batch.occupancy = (batch.weights * steps.duration) @ terms.features
        checks_endings = self.target.endless and terms.z.shape[1] <= MAX_CORRELATED
        if lagged or (checks_endings and not self.plain):
            untraced = terms._replace(z=terms.features)
            batch.moments = accumulator.sum(steps, untraced, now, int(checks_endings))
        if self.plain:
            terms.z[:, 0] *= self.learns_level
            batch.directions = terms.z
        else:
            batch.conditioning = Conditioning.of(steps, terms, batch.weights.sum(), lagged)
            batch.level_sums = (batch.weights * terms.z[:, 0]) @ terms.differences
        return batch

    def _schedule(self, batch: Batch) -> Batch:
        """Choose the batch's preconditioner and gains."""
        batch.kept = 0.5 ** (max(batch.now - self.clock, 0.0) / self.half_life)
        self.clock = max(batch.now, self.clock)
        rate, duration = self.learning_rate, batch.steps.duration
        if callable(rate):
            times = self.time + np.append(0.0, duration[:-1].cumsum())
            try:
                batch.gains = np.full(len(duration), rate(times), dtype=np.float64)
            except (TypeError, ValueError) as error:
                raise LogError(
                    "learning_rate is called on an array of times: use NumPy's functions in it, "
                    "such as np.minimum"
                ) from error
        else:
            batch.gains = np.full(len(duration), float(rate or (_PLAIN_GAIN if self.plain else 1)))
        self.time += float(duration.sum())
        if batch.conditioning is not None:
            total, past = batch.conditioning, self.conditioning
            self.conditioning = total = total.after(past, batch.kept) if past else total
            self.stale += len(duration)
            if self.preconditioner is None or self.stale >= _GROWTH * total.count:
                self.preconditioner, self.stale = (
                    total.preconditioner(self.equation.features.magnitudes),
                    0,
                )
            batch.preconditioner, slowness = self.preconditioner, self.preconditioner.slowness
            batch.gains *= _GAIN / (slowness * (1 + total.count / slowness) ** _GAIN_POWER)
        return batch

    def precondition(self, batch: Batch) -> Batch:
        """Centre and condition z, and make the gain implicit, which keeps each step stable."""
        assert batch.preconditioner is not None
        _centre(batch.terms.z, batch.preconditioner.center)
        batch.directions = batch.preconditioner.apply(batch.terms.z)
        batch.gains /= 1 + batch.gains * np.einsum("nk,nk->n", batch.terms.z, batch.directions)
        return batch

    def _absorb(self, batch: Batch) -> None:
        if len(batch.level_sums):
            self.level_sums = batch.kept * self.level_sums + batch.level_sums
        if len(batch.occupancy):
            self.occupancy = batch.kept * self.occupancy + batch.occupancy
        self.moments = self.moments.merge(batch.moments, self.half_life)
        # Later iterates count for more, so that the start is soon forgotten.
        shares = batch.weights * np.arange(self.steps + 1, self.steps + 1 + len(batch.steps))
        self.steps += len(batch.steps)
        self.weighted_sum *= batch.kept
        self.total_weight = batch.kept * self.total_weight + float(shares.sum())
        self.descend(batch, self._level(), shares)
        self._check_for_divergence(batch)

    def _level(self) -> Floats:
        """The u for which Σδ = 0 makes the level −u·(c, 1), leaving out c's own level."""
        if self.level_sums[0] == 0:  # plain, or an endless horizon before any run has ended
            return self.level_sums * 0
        return np.asarray(self.level_sums / self.level_sums[0])

    def _check_for_divergence(self, batch: Batch) -> None:
        """V has run away if it dwarfs both the rewards and its own starting point."""
        self.reward_size += float(np.abs(batch.steps.reward).sum())
        self.discounting += float(len(batch.steps) - batch.steps.decay.sum())
        plausible = self.reward_size / max(self.discounting, 1.0)
        magnitudes = self.equation.features.magnitudes
        if self.initial is not None:
            plausible += float(np.abs(self.initial) @ magnitudes)
        with np.errstate(all="ignore"):
            values = batch.terms.features[:: len(batch.steps) // 16 + 1] @ self.coefficients
            if not self.plain:  # the level is not among its coefficients
                values -= values.mean()
            self.diverged |= not np.abs(values).mean() <= _RUNAWAY * plausible
        self._refuse_if_diverged()

    def _refuse_if_diverged(self) -> None:
        if self.diverged:
            raise DivergenceError(
                f"the learner diverged within {self.steps:,} steps: lower learning_rate if "
                "you set it, shorten the horizon, or use CTLSTD or CTGTD, which do not need "
                "the log to be stationary"
            )


@compiled
def _centre(z: Floats, center: Floats) -> None:
    """In place. A trace is also scaled back to the size of one step's features."""
    scale = len(z) / z[:, 0].sum()
    for step in range(len(z)):
        row, span = z[step], z[step, 0]
        for k in range(len(row)):
            row[k] = scale * (row[k] - span * center[k])
