"""The Hamiltonian H(x, u) = r + 𝒜ᵘV − γV, learned for every V = φᵀc at once.

With z = ψ(u) ⊗ φ(x) at the start of each step, H = zᵀw solves

    Σ z (R + (βφ' − φ)ᵀc − Δ zᵀw) = 0

so w is linear in c, and one pass over the log serves every policy.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases import Features
from ..bases.combine import Multiplied, OnColumns
from ..bases.polynomial import Monomials
from ..moments import Equation, Moments
from ..moments.moments import equilibrium
from ..steps import Steps

_REWARD_STEPS_PER_FEATURE = 30


@dataclass(frozen=True)
class Hamiltonian:
    """`size` counts the terms of ψ. `prior` is a pull towards zero, worth that many steps."""

    features: Features
    size: int
    average: bool
    prior: float

    @property
    def joint(self) -> Features:
        """z, as features of a state with the action's terms appended."""
        states, terms = self.features.dimension, self.size - 1
        linear = Monomials(1, np.zeros(terms), np.ones(terms), np.ones(self.size))
        width = states + terms
        return Multiplied(
            OnColumns(linear, tuple(range(states, width)), width),
            OnColumns(self.features, tuple(range(states)), width),
        )

    def moments(self, steps: Steps) -> Moments:
        return Equation(self.joint, self.average).moments(steps, None, with_gram=True)

    def response(self, moments: Moments) -> Floats:
        """The (size, features, features + 1) array that turns (c, 1) into w."""
        count = self.features.size
        targets = np.column_stack([moments.a[:, :count], moments.b])
        return self._regress(moments, targets).reshape(self.size, count, count + 1)

    def habits(self, moments: Moments) -> Floats:
        """The coefficients of the log's mean ψ at each state, a column for each term."""
        count = self.features.size
        return self._regress(moments, moments.gram[:count, ::count])

    def logged_value(self, moments: Moments) -> Floats:
        """c for the behaviour that wrote the log, from the equations in which ψ is 1."""
        count = self.features.size
        return equilibrium(moments.a[:count, :count] - self._pull(count), moments.b[:count])

    def with_moving_reward(self, steps: Steps) -> Steps:
        """Steps that held their reward, with its change from (x, u) to (x', u) added.

        The next row's reward belongs to the next action, so the change comes from a regression.
        """
        joint = self.joint
        timed = np.flatnonzero((steps.duration > 0) & (steps.decay > 0))
        if len(timed) == 0:
            return steps
        some = steps.take(timed[sample_indices(len(timed), _REWARD_STEPS_PER_FEATURE * joint.size)])
        moments = self.moments(some)
        rate = self._regress(moments, moments.b)
        change = np.concatenate(
            [np.diff(joint.combine(tile.states, rate))[tile.start] for tile in steps.tiles(512)]
        )
        return replace(steps, reward=steps.reward + steps.duration / 2 * change)

    def _regress(self, moments: Moments, targets: Floats) -> Floats:
        count = len(targets)
        pull = self._pull(count) * moments.duration / moments.steps
        return equilibrium(moments.gram[:count, :count] + pull, -targets)

    def _pull(self, count: int) -> Floats:
        return np.diag(np.append(0.0, self.prior * self.joint.magnitudes[1:count] ** 2))


def with_terms(steps: Steps, order: Ints, terms: Floats) -> Steps:
    """The steps in this order, from (x, ψ) to (x', ψ). `terms` has ψ for each row of the log."""
    steps = steps.take(order)
    ends = np.column_stack([steps.start, steps.start + 1]).ravel()
    states = np.hstack([steps.states[ends], terms[steps.first_row.repeat(2), 1:]])
    return replace(steps, states=states, start=2 * np.arange(len(steps)))
