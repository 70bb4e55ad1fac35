"""The Hamiltonian H(x, u) = r + 𝒜ᵘV − γV, learned for every V = φᵀc at once.

With z = ψ(u) ⊗ φ(x) at the start of each step, H = zᵀw solves

    Σ z (R + (βφ' − φ)ᵀc − Δ zᵀw) = 0

so w is linear in c, and one pass over the log serves every policy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from ..arrays import Floats, sample_indices
from ..estimation import Equation, Moments, Terms, ValueEquation, accumulate, equilibrium
from ..estimation.moments import ridge
from ..steps import Steps
from .joint import Joint

SLIGHT_PRIOR = 1e-4  # in steps: enough to settle features that repeat each other
_REWARD_STEPS_PER_FEATURE = 30
_MIN_REWARD_STEPS = 8192


@dataclass(frozen=True)
class Hamiltonian(Equation):
    """The unknowns are c, then w. `prior` is a pull towards zero, worth that many steps."""

    joint: Joint
    average: bool = False
    prior: float = SLIGHT_PRIOR

    def terms(self, steps: Steps) -> Terms:
        phi, _, own = ValueEquation(self.joint.state, self.average).terms(steps)
        z = self.joint.of(phi, self.joint.terms(steps.action))
        return Terms(phi, z, np.hstack([own[:, :-1], -steps.duration[:, None] * z, own[:, -1:]]))

    def sparse_sums(self, steps: Steps, weights: Floats, with_gram: bool) -> list[Floats] | None:
        """Each block of the system is one of V's own sums, weighted by two terms of ψ."""
        if not self.joint.state.sparse or self.joint.separate:
            return None
        value, count = ValueEquation(self.joint.state, self.average), self.joint.coupled + 1
        psi, size = np.insert(self.joint.terms(steps.action), 0, 1.0, axis=1), value.features.size
        own, grams = np.zeros((count, size, size + 1)), np.zeros((count, size, count, size))
        for i, j in combinations_with_replacement(range(count), 2):
            both = weights * psi[:, i] * psi[:, j]
            if sums := both.any() and value.sparse_sums(steps, both, True):
                own[j] += sums[0] * (i == 0)
                grams[i, :, j] = grams[j, :, i] = sums[1]
        blocks = (own[..., :-1], -grams, own[..., -1])
        return [np.hstack([block.reshape(count * size, -1) for block in blocks])]

    def response(self, moments: Moments) -> Floats:
        """The matrix that turns (c, 1) into w."""
        size = self.joint.state.size
        pull = self._pull(moments, self.joint.magnitudes)
        targets = np.column_stack([moments.a[:, :size], moments.b])
        return equilibrium(moments.a[:, size:] - pull, targets)

    def behaviour_coefficients(self, moments: Moments) -> Floats:
        """Those of the log's mean ψ at each state, a column for each term."""
        size = self.joint.state.size
        gram = -moments.a[:size, size:]
        pull = self._pull(moments, self.joint.state.magnitudes)
        return equilibrium(gram[:, :size] + pull, -gram[:, ::size])

    def logged_value(self, moments: Moments) -> Floats:
        """c for the behaviour that wrote the log, from the equations in which ψ is 1."""
        size, pull = self.joint.state.size, ridge(self.joint.state.magnitudes, self.prior)
        return equilibrium(moments.a[:size, :size] - np.diag(pull), moments.b[:size])

    def moving_reward(self, sample: Steps) -> Callable[[Steps], Steps]:
        """A function that adds to a held reward its change from (x, u) to (x', u).

        The next row's reward belongs to the next action, so the change comes from a regression.
        """
        joint, timed = self.joint, np.flatnonzero((sample.duration > 0) & ~sample.ended)
        if len(timed) == 0:
            return lambda steps: steps
        enough = max(_REWARD_STEPS_PER_FEATURE * joint.size, _MIN_REWARD_STEPS)
        some = sample.take(timed[sample_indices(len(timed), enough)])
        rate = self.response(accumulate(self, [some]).total)[: joint.size - joint.separate, -1]
        by_term = rate.reshape(-1, joint.state.size).T.copy()

        def change(tile: Steps) -> Floats:
            rises = np.diff(joint.state.combine(tile.states, by_term), axis=0)[tile.start]
            psi = joint.terms(tile.action)[:, : joint.coupled]
            return np.asarray(rises[:, 0] + np.einsum("nk,nk->n", rises[:, 1:], psi))

        def moved(steps: Steps) -> Steps:
            changes = np.concatenate([[], *map(change, steps.tiles(joint.state.tile))])
            return replace(steps, reward=steps.reward + steps.duration / 2 * changes)

        return moved

    def _pull(self, moments: Moments, magnitudes: Floats) -> Floats:
        return np.diag(ridge(magnitudes, self.prior * moments.duration / moments.steps))
