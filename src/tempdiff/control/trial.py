"""One basis on one log: a policy learned on most of the steps, and judged on the others."""

import math
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ..arrays import Floats
from ..bases import Basis, Features, Polynomial
from ..moments import Folds, Moments
from ..steps import Steps
from ..threads import ordered_map
from .bellman import ROUNDING, Flow, Rest, value_limits
from .hamiltonian import Hamiltonian
from .joint import SLIGHT_PRIOR, pull, with_moving_reward
from .menus import Menu
from .policy import Gain

_FOLDS = 8
_STEPS_SCORED = 512  # of each held-out stretch
_NO_DIFFERENCE = 1e-6  # of what the logged behaviour is worth
_KERNEL_PRIOR = 0.05  # kernels at the rim of the data are nearly free


@dataclass(frozen=True)
class Problem:
    """What the trials of one log share. Rewards are signed so that more is better."""

    steps: Steps  # with the action's terms
    states: Floats  # a sample, on which the flow runs
    menu: Menu
    rate: float
    reward_held: bool

    @property
    def average(self) -> bool:
        return self.rate == 0 and bool(self.steps.decay.all())

    def best(self, gains: Floats) -> Floats:
        return self.menu.terms(self.menu.best(gains))


@dataclass(frozen=True, eq=False)
class Trial:
    """Every third stretch of the log is held out."""

    problem: Problem
    recipe: Basis
    features: Features

    @cached_property
    def hamiltonian(self) -> Hamiltonian:
        prior = SLIGHT_PRIOR if isinstance(self.recipe, Polynomial) else _KERNEL_PRIOR
        return Hamiltonian(self.features, self.problem.menu.size, self.problem.average, prior)

    @cached_property
    def error(self) -> float:
        """The draft's mean squared temporal difference on held-out steps, less their advantage."""
        if not self._draft.settled:
            return math.inf
        coefficients, width, errors = self._draft.coefficients, self.features.dimension, []
        preferences = (self._response @ np.append(coefficients, 1.0)).T
        for stretch in self._stretches[1::3]:
            steps = stretch.between(0, min(len(stretch), _STEPS_SCORED))
            joint, differences = self.hamiltonian.equation.terms(steps)
            gains = joint[:, : self.features.size] @ preferences
            taken = np.insert(steps.states[steps.start, width:], 0, 1.0, axis=1)
            advantage = np.sum(gains * (taken - self.problem.best(gains)), axis=1)
            change = differences[:, : self.features.size] @ coefficients + differences[:, -1]
            errors.append(change - steps.duration * advantage)
        return float(np.mean(np.concatenate(errors) ** 2))

    def gain(self, others: list["Trial"]) -> Gain:
        """The draft's held-out gain, and how differently the other bases value the same actions."""
        terms = self.problem.best(self._flow.gains(self._response, self._draft.coefficients))
        held_out, start = self._held_out, self._valued(terms, self._draft.coefficients)
        assert held_out.total is not None

        def gain(moments: Moments) -> Floats:
            response = self.hamiltonian.response(moments)
            own = self._flow.settle(response, lambda _: terms, start.coefficients).coefficients
            return np.diff(self._worths(moments, own))

        deviations = held_out.jackknife(gain)
        error = float(np.linalg.norm(deviations)) if start.settled and deviations.size else math.inf
        logged, own = self._worths(held_out.total, start.coefficients)
        if abs(own - logged) <= _NO_DIFFERENCE * abs(logged) and not self._steps.decay.all():
            error = math.inf  # only endings tell policies apart here, and none was held out
        opinions = [each for other in others if (each := other._opinion(terms)) is not None]
        return Gain(
            own - logged,
            max(error, ROUNDING * abs(logged)),
            len(held_out.parts),
            logged,
            max((abs(own - logged - opinion) for opinion in opinions), default=0.0),
        )

    def final(self) -> tuple[Rest, Floats, Floats]:
        """V, the policy's preferences and the log's habits, from every step."""
        everything = reduce(Moments.merge, self._held_out.parts, self._training)
        response = self.hamiltonian.response(everything)
        rest = self._flow.settle(response, self.problem.best, self._draft.coefficients)
        preferences = (response @ np.append(rest.coefficients, 1.0)).T
        return rest, preferences, self.hamiltonian.habits(everything)

    def _opinion(self, terms: Floats) -> float | None:
        rest = self._valued(terms, None)
        assert self._held_out.total is not None
        logged, own = self._worths(self._held_out.total, rest.coefficients)
        return own - logged if rest.settled else None

    def _valued(self, terms: Floats, start: Floats | None) -> Rest:
        assert self._held_out.total is not None
        response = self.hamiltonian.response(self._held_out.total)
        return self._flow.settle(response, lambda _: terms, start)

    def _worths(self, moments: Moments, own: Floats) -> tuple[float, float]:
        """Of the logged behaviour, and of the policy whose V has these coefficients."""
        if not self.problem.average:
            typical = self._flow.features.mean(axis=0)
            return float(typical @ self.hamiltonian.logged_value(moments)), float(typical @ own)
        # Short runs never show their own long-run average, so V values where they lead.
        earned = moments.b[0] + moments.a[0, 1 : len(own)] @ own[1:]
        return float(earned / moments.duration), float(own[0])

    @cached_property
    def _steps(self) -> Steps:
        if self.problem.reward_held:
            return self.problem.steps
        joint, prior = self.hamiltonian.joint, self.hamiltonian.prior
        return with_moving_reward(joint, self.problem.steps, prior)

    @cached_property
    def _stretches(self) -> list[Steps]:
        return list(self._steps.split(3 * _FOLDS))

    @cached_property
    def _held_out(self) -> Folds:
        folds = Folds()
        for moments in ordered_map(self.hamiltonian.moments, self._stretches[1::3]):
            folds.add(moments)
        return folds

    @cached_property
    def _training(self) -> Moments:
        stretches = self._stretches[::3] + self._stretches[2::3]
        return reduce(Moments.merge, ordered_map(self.hamiltonian.moments, stretches))

    @cached_property
    def _response(self) -> Floats:
        return self.hamiltonian.response(self._training)

    @cached_property
    def _draft(self) -> Rest:
        return self._flow.settle(self._response, self.problem.best)

    @cached_property
    def _flow(self) -> Flow:
        steps, rate, average = self._steps, self.problem.rate, self.problem.average
        duration = float(steps.duration.sum())
        pulls = pull(self.features, self.hamiltonian.prior) / duration
        limits = (-math.inf, math.inf) if average else value_limits(steps)
        gap = duration / len(steps)
        horizon = max(min(1 / rate if rate else math.inf, duration), gap)
        return Flow(self.features(self.problem.states), pulls, limits, gap, horizon, average)
