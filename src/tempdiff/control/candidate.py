"""One basis on one log: a policy learned on most of the steps, and judged on the others."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, sample_indices
from ..bases import Basis, Features, Polynomial
from ..estimation import Estimate, Folds, Moments, accumulate
from ..estimation.estimate import standard_errors
from ..estimation.moments import ridge
from ..model import Gain
from ..model.actions import ActionSet
from ..steps import Steps
from .bellman import ROUNDING, Rest, ValueFlow, preferences_of, value_limits
from .experience import Experience
from .hamiltonian import SLIGHT_PRIOR, Hamiltonian
from .joint import Joint

_FOLDS = 8
_DENOISED_STEPS = 8192
_FLOW_STATES = 4096
_STEPS_SCORED = 512  # of each held-out stretch
_NO_DIFFERENCE = 1e-6  # of what the logged behaviour is worth
_KERNEL_PRIOR = 0.05  # kernels at the rim of the data are nearly free


@dataclass(frozen=True)
class Problem:
    """What the candidates for one log share."""

    seen: Experience
    actions: ActionSet
    sign: float  # by which more reward is better
    corrects_noise: bool = True

    @cached_property
    def states(self) -> Floats:
        """A sample, on which the flow runs."""
        steps = self.seen.folded.steps
        return np.asarray(steps.states[steps.start[sample_indices(len(steps), _FLOW_STATES)]])

    @cached_property
    def steps(self) -> Steps:
        return self.denoised(self.seen.folded.steps)

    def denoised(self, steps: Steps) -> Steps:
        if (noise := self.seen.noise) is None or not self.corrects_noise:
            return steps
        return Steps.join([noise.denoised(tile).compact() for tile in steps.tiles(_DENOISED_STEPS)])

    def terms(self, actions: Floats) -> Floats:
        return self.actions.terms(actions)[:, 1:]

    def best(self, preferences: Floats) -> Floats:
        return self.actions.terms(self.actions.best(preferences))


@dataclass(frozen=True, eq=False)
class PolicyCandidate:
    """Every third stretch of the log is held out."""

    problem: Problem
    recipe: Basis
    features: Features

    @cached_property
    def hamiltonian(self) -> Hamiltonian:
        problem = self.problem
        prior = SLIGHT_PRIOR if isinstance(self.recipe, Polynomial) else _KERNEL_PRIOR
        joint = Joint(self.features, problem.terms, problem.actions.size - 1)
        return Hamiltonian(joint, problem.seen.feed.target.average, prior)

    @cached_property
    def error(self) -> float:
        """The draft's mean squared temporal difference on held-out steps, less their advantage."""
        if not self._draft.settled:
            return math.inf
        coefficients, errors = self._draft.coefficients, []
        unknowns = np.append(coefficients, self._response @ np.append(coefficients, 1.0))
        for stretch in self._stretches[1::3]:
            steps = stretch.between(0, min(len(stretch), _STEPS_SCORED))
            phi, _, differences = self.hamiltonian.terms(steps)
            preferences = phi @ preferences_of(self._response, coefficients)
            best = np.sum(preferences * self.problem.best(preferences), axis=1)
            errors.append(differences @ np.append(unknowns, 1.0) + steps.duration * best)
        return float(np.mean(np.concatenate(errors) ** 2))

    def gain(self, others: list["PolicyCandidate"]) -> Gain:
        """The draft's held-out gain, and how differently the other bases value the same actions."""
        terms = self.problem.best(self._flow.preferences(self._response, self._draft.coefficients))
        start = self._valued(self._held_out.total, terms, self._draft.coefficients)
        gain = self._gain(terms, start)

        def uncorrected() -> Floats:
            raw = replace(self, problem=replace(self.problem, corrects_noise=False))
            sums = raw._held_out.total
            return np.diff(raw._worths(sums, raw._valued(sums, terms, start.coefficients)))

        doubts = self.problem.seen.doubts(gain.value, abs(gain.value), uncorrected)
        error = gain.allowing_for(*doubts).standard_error.item() if start.settled else math.inf
        logged, own = self._worths(self._held_out.total, start).tolist()
        if abs(own - logged) <= _NO_DIFFERENCE * abs(logged) and self._steps.ended.any():
            error = math.inf  # only endings tell policies apart here, and none was held out
        return Gain(
            own - logged,
            max(error, ROUNDING * abs(logged)),
            len(self._held_out.parts),
            self.problem.sign * logged,
            max((self._disagreement(other, terms, gain) for other in others), default=0.0),
        )

    def final(self) -> tuple[Rest, Floats, Floats]:
        """V, the policy's preferences and the behaviour's coefficients, from every step."""
        seen, hamiltonian = self.problem.seen, self.hamiltonian
        if (pieces := seen.all_steps()) is seen.folded:
            everything = self._training.merge(self._held_out.total)
        else:
            everything = accumulate(
                self.hamiltonian, map(self._with_rewards, map(self.problem.denoised, pieces))
            ).total
        response = hamiltonian.response(everything)
        rest = self._flow.settle(response, self.problem.best, self._draft.coefficients)
        preferences = preferences_of(response, rest.coefficients)
        return rest, preferences, hamiltonian.behaviour_coefficients(everything)

    def _gain(self, terms: Floats, start: Rest) -> Estimate:
        return self._held_out.solve(
            lambda sums: np.diff(self._worths(sums, self._valued(sums, terms, start.coefficients)))
        )

    def _disagreement(self, other: "PolicyCandidate", terms: Floats, gain: Estimate) -> float:
        """How far the other basis puts the gain. A larger one is excused its greater noise.

        Its kernels at the rim of the data can rest on one excursion, which says nothing of bias.
        A smaller basis has no such excuse: if it is unsteady, V has a shape that is hard to hold.
        """
        sums = other._held_out.total
        rest = other._valued(sums, terms, None)
        if not rest.settled:
            return 0.0
        if other.features.size <= self.features.size:
            return abs((np.diff(other._worths(sums, rest)) - gain.value).item())
        opinion = other._gain(terms, rest)
        extra_variance = max(opinion.variance() - gain.variance(), 0.0)
        chance = standard_errors(0.95, _FOLDS) ** 2 * extra_variance
        return math.sqrt(max((opinion - gain).size() - chance, 0.0))

    def _valued(self, moments: Moments, terms: Floats, start: Floats | None) -> Rest:
        return self._flow.settle(self.hamiltonian.response(moments), lambda _: terms, start)

    def _worths(self, moments: Moments, rest: Rest) -> Floats:
        """Of the logged behaviour, and of the policy whose V is at this rest."""
        own = rest.coefficients
        if not self.hamiltonian.average:
            typical = self._flow.features.mean(axis=0)
            return np.array([typical @ self.hamiltonian.logged_value(moments), typical @ own])
        # Short runs never show their own long-run average, so V values where they lead.
        sums = moments.system[0]
        return np.array([(sums[-1] + sums[1 : len(own)] @ own[1:]) / moments.duration, own[0]])

    def _with_rewards(self, steps: Steps) -> Steps:
        return replace(steps, reward=self.problem.sign * self._moving_reward(steps).reward)

    @cached_property
    def _moving_reward(self) -> Callable[[Steps], Steps]:
        if self.problem.seen.interpolation.held:
            return lambda steps: steps
        return self.hamiltonian.moving_reward(self.problem.steps)

    @cached_property
    def _steps(self) -> Steps:
        return self._with_rewards(self.problem.steps)

    @cached_property
    def _stretches(self) -> list[Steps]:
        return list(self._steps.split(3 * _FOLDS))

    @cached_property
    def _held_out(self) -> Folds:
        return accumulate(self.hamiltonian, self._stretches[1::3])

    @cached_property
    def _training(self) -> Moments:
        return accumulate(self.hamiltonian, self._stretches[::3] + self._stretches[2::3]).total

    @cached_property
    def _response(self) -> Floats:
        return self.hamiltonian.response(self._training)

    @cached_property
    def _draft(self) -> Rest:
        return self._flow.settle(self._response, self.problem.best)

    @cached_property
    def _flow(self) -> ValueFlow:
        steps, target = self._steps, self.problem.seen.feed.target
        duration = float(steps.duration.sum())
        pull = ridge(self.features.magnitudes, self.hamiltonian.prior / duration)
        limits = (-math.inf, math.inf) if target.average else value_limits(steps)
        gap, phi = duration / len(steps), self.features(self.problem.states)
        return ValueFlow(
            phi, pull, limits, gap, max(min(target.horizon, duration), gap), target.average
        )
