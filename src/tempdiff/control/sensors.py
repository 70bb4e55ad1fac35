"""White noise in the sensors of a plant, and an instrument that is free of it.

The lagged trace stands in for the state. The action cannot be lagged, since only its fresh part
shows what it does. But a controller that acts on the logged readings passes their noise on to the
action, and then that feedback must be taken out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Features, Gaussian, Indicator, Sample
from ..bases.combine import SideBySide
from ..estimation import FoldedSteps
from ..estimation.echo import (
    STEPS_INSPECTED,
    Surprises,
    can_echo,
    fit_rates,
    regress,
    shows_motion,
    smooth_features,
    solve,
)
from ..selection.dictionary import count_states
from ..steps import Steps
from .joint import ActionTerms, Joint

_MOST_FEATURES = 300
_DITHER_LAGS = (1, 2, 3)
# A controller is taken to read unless its lead is this many standard errors short of this share
# of the noise that it would pass on. With a smooth dither, one that does not read nearly ties.
_DOUBT, _LEAST_GAP = 2.0, 0.65
_DOUBT_IF_WHITE, _DOUBT_IF_LASTING = 0.12, 0.42
_SPANS = (1, 2, 4, 6, 9, 14, 24, 64)  # steps into the past
_SIGNIFICANT, _TAKEN_BACK = 3.5, 0.02  # standard errors, and a share of the surprises
_BEYOND_CHANCE = 5.0  # times what noise alone would let the past explain
_PRESENT = 0.15  # this much of the latest reading in z keeps features with no memory in check


@dataclass(frozen=True)
class Sensors:
    """What a plant's readings show of their own noise, by their surprises from step to step."""

    steps: Steps  # those that take time, and whose end state is known
    sample: Sample
    terms: ActionTerms

    @classmethod
    def of(cls, folded: FoldedSteps, sample: Sample, terms: ActionTerms) -> "Sensors | None":
        """None if too few steps follow another to tell."""
        steps = folded.thinned(STEPS_INSPECTED).steps
        if not can_echo(steps):
            return None
        return cls(steps.take(np.flatnonzero(shows_motion(steps))), sample, terms)

    @cached_property
    def are_noisy(self) -> bool:
        return self.surprises.show_noise or self.noise_lasts

    @cached_property
    def noise_lasts(self) -> bool:
        """Whether moves before the latest are taken back too, as coloured or held noise is."""
        moves, errors = self.surprises.changes.T, self.surprises.errors.T
        latest, *earlier, _ = self._past_moves
        products = (np.array(earlier) - latest) * errors  # (spans, steps, columns)
        total, limit = -products.sum(axis=1), _SIGNIFICANT**2 + 2 * math.log(moves.shape[1] or 1)
        clear = total**2 > limit * np.sum(products**2, axis=1)
        # Where the drift explains most of a column's moves, what is left is more likely its misfit.
        squares = np.sum(errors**2, axis=0)
        rough = squares > 0.5 * np.sum(moves**2, axis=0)
        return bool(np.any(clear & rough & (total > _TAKEN_BACK * squares)))

    @cached_property
    def _past_moves(self) -> list[Floats]:
        """How far each column has come over each span of steps, within the run."""
        moves, index = self.surprises.changes.T, np.arange(len(self.steps))
        so_far = moves.cumsum(axis=0) - moves
        first = np.maximum.accumulate(index * self.steps.fresh)
        return [so_far - so_far[np.maximum(index - span, first)] for span in _SPANS]

    def doubtful_share(self, linear: bool = False) -> float:
        """Of the correction for noise, the share that intervals count as possible bias.

        It is exact for an equation that is `linear` in the action, if the noise is white and the
        controller acted on each reading.
        """
        if self.noise_lasts:
            return _DOUBT_IF_LASTING
        return 0.0 if linear and self._controller_reads_them else _DOUBT_IF_WHITE

    @cached_property
    def hidden_share(self) -> float:
        """The largest RMS share of a column's predictable motion that only the past foretells."""
        steps, surprises = self.steps, self.surprises
        if self.are_noisy or not surprises.show_hidden_state:
            return 0.0
        moves, features = surprises.changes.T, np.hstack([self._drift(steps), *self._past_moves])
        left = fit_rates(steps, features, moves)[1].var(axis=0)
        foretold = surprises.errors.var(axis=1) - left
        clear = foretold > _BEYOND_CHANCE * left * len(_SPANS) * moves.shape[1] / len(steps)
        clear &= moves.var(axis=0) > 1e-12 * np.mean(moves**2, axis=0)  # a clock only rounds
        return float(
            np.sqrt(np.max(foretold[clear] / (moves.var(axis=0) - left)[clear], initial=0.0))
        )

    @cached_property
    def surprises(self) -> Surprises:
        return Surprises.of_columns(self.steps, self.sample.numeric, self._drift(self.steps))

    def without_feedback(self, terms: ActionTerms) -> Callable[[Steps], Floats]:
        """ψ(u) at each step, less what the latest reading added to it."""
        if not self._controller_reads_them:
            return lambda steps: terms(steps.action)
        law = SideBySide(self._smooth, self._local)  # saturation is too sharp for a polynomial
        feedback = self._feedback(law(self.steps.state), terms(self.steps.action))
        return lambda steps: terms(steps.action) - law.combine(steps.state, feedback)

    def denoised(self, steps: Steps) -> Steps:
        """The steps, with the ends and rewards that they would have if the sensors were exact.

        A lagged z cannot resolve narrow features. But it can find the smooth pull towards what is
        typical that noise adds to both, and the echo tells how much of each surprise is noise.
        """
        state, ends = steps.state, steps.next_state
        rates = self._drift(steps) @ self._fitted[0][:, :-1]
        surprises = self._moves(steps) - rates * steps.duration[:, None]
        pull = ~steps.ended[:, None] * (self._simple(state, self.terms(steps.action)) @ self._pull)
        ends[:, self.sample.numeric] -= (
            pull[:, :-1] + self._spurious * surprises * ~steps.ended[:, None]
        )
        states = np.hstack([state, ends]).reshape(-1, self.sample.dimension)
        reward = steps.reward - pull[:, -1] * steps.duration / self.steps.duration.mean()
        return replace(steps, states=states, start=2 * np.arange(len(steps)), reward=reward)

    @cached_property
    def _later(self) -> Ints:
        """The steps that follow another."""
        return np.flatnonzero(~self.steps.fresh)

    @cached_property
    def _smooth(self) -> Features:
        return smooth_features(self.sample)

    @cached_property
    def _local(self) -> Features:
        few = count_states(self.sample) < math.inf
        return (Indicator() if few else Gaussian(1 + len(self.steps) // 3000)).place(self.sample)

    def _simple(self, states: Floats, psi: Floats) -> Floats:
        return np.hstack([self._smooth(states), psi])

    def _drift(self, steps: Steps) -> Floats:
        """Enough features of the drift that its surprises are not for want of more."""
        psi = self.terms(steps.action)
        coupled = psi.shape[1] * (self._smooth.size * (1 + psi.shape[1]) <= _MOST_FEATURES)
        joint = Joint(self._smooth, self.terms, coupled, psi.shape[1] - coupled)
        return np.hstack(
            [joint.of(self._smooth(steps.state), psi), self._local(steps.state)[:, 1:]]
        )

    def _moves(self, steps: Steps) -> Floats:
        return (steps.next_state - steps.state)[:, self.sample.numeric]

    @cached_property
    def _fitted(self) -> tuple[Floats, Floats]:
        """The coefficients and the residuals of each column's move, and last of the reward."""
        outcomes = np.column_stack([self._moves(self.steps), self.steps.reward])
        return fit_rates(self.steps, self._drift(self.steps), outcomes)

    @cached_property
    def _spurious(self) -> Floats:
        """The share of a surprise to take away, so that what is left has the plant's variance."""
        steps, surprises, later = self.steps, self._fitted[1][:, :-1], self._later
        true = surprises + self._simple(steps.state, self.terms(steps.action)) @ self._pull[:, :-1]
        own = np.mean(true[later] * (true[later] + 2 * true[later - 1]), axis=0)
        return np.asarray(1 - np.sqrt(np.clip(own / (surprises.var(axis=0) + 1e-300), 0.0, 1.0)))

    @cached_property
    def _pull(self) -> Floats:
        """Minus the residuals, regressed on simple features with the earlier reading as z."""
        states, psi, later = self.steps.state, self.terms(self.steps.action), self._later
        own = self.without_feedback(self.terms)(self.steps)
        z = self._simple(states[later - 1], own[later] + (psi - own)[later - 1])
        design = self._simple(states[later], psi[later])
        steadied = (1 - _PRESENT) * z + _PRESENT * design
        return solve(steadied.T @ design, -z.T @ self._fitted[1][later])

    def _feedback(self, phi: Floats, psi: Floats) -> Floats:
        """What the latest state adds to ψ(u). The row before stands for a dither that lingers."""
        later = self._later
        design = np.hstack([phi[later], phi[later - 1, 1:], psi[later - 1]])
        return regress(design, psi[later])[: phi.shape[1]]

    @cached_property
    def _controller_reads_them(self) -> bool:
        """Whether actions follow the readings rather than the filtered state.

        The wrong one leaves noise in the dither, which the dither's own past cannot foretell.
        """
        steps, later, psi = self.steps, self._later, self.terms(self.steps.action)
        before, after = (self._fitted[1][later - back, :-1] for back in (1, 0))
        states = steps.state  # a surprise that the next step takes back was noise
        states[later[:, None], self.sample.numeric] += before @ regress(before, after)
        read, filtered = self._smooth(steps.state), self._smooth(states)

        def unexplained(phi: Floats) -> Floats:
            dither = psi - phi @ self._feedback(phi, psi)
            past = np.hstack([phi[later, :1], *(dither[later - k] for k in _DITHER_LAGS)])
            return np.asarray(np.sum((dither[later] - past @ regress(past, dither[later])) ** 2, 1))

        gaps = unexplained(filtered) - unexplained(read)
        passed_on = np.sum(((filtered - read) @ self._feedback(read, psi)) ** 2)
        return bool(gaps.sum() + _DOUBT * np.linalg.norm(gaps) > _LEAST_GAP * passed_on)
