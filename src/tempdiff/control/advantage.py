"""The equation for another policy π: Σ z (R − ∫e^{−γs} q ds + βV(x′) − V(x)) = 0.

The advantage rate q(x, u) = h(x, u) − h(x, π(x)) is what the logged action gains on the
policy's. Its coefficients are unknowns after V's, and z holds the features of both.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import null_space

from ..arrays import Floats, Ints, sample_indices
from ..bases import Features
from ..moments import Folds, Moments
from ..moments.moments import equilibrium
from ..steps import Steps
from ..steps.kernels import discount_moments
from ..threads import ordered_map
from .joint import SLIGHT_PRIOR, joint_features, with_moving_reward, with_terms
from .plant import FOLDS

_TILE = 1024
_STEPS_INSPECTED = 8192
_REDUNDANT = 1e-9  # a direction with less of the spread than this repeats the others


@dataclass(frozen=True)
class Experience:
    """A log's steps, with what was done and what the policy would have done."""

    steps: Steps
    wanted: Floats  # π at each of `steps.states`
    nodes: Ints  # (nodes, steps): the states that ∫e^{−γs} f ds reads, from the step's own two on
    weights: Floats  # what each of them counts for
    actions: Floats  # the action that counts at each
    extends_reward: bool  # R holds the starting rate, and lacks its change along the step

    @cached_property
    def sample(self) -> Ints:
        return sample_indices(len(self.steps), _STEPS_INSPECTED)

    @cached_property
    def sampled_states(self) -> Floats:
        return np.asarray(self.steps.states[self.steps.start[self.sample]])


def quadrature(steps: Steps, discount_rate: float, degree: int) -> tuple[Ints, Floats]:
    """Each step's successor (or itself), and weights for a rate that is held, straight or curved.

    The parabola also runs through the successor's end, as the stepper's does for the reward.
    """
    gap, own = steps.duration, np.arange(len(steps))
    distinct, which = np.unique(gap, return_inverse=True)
    moments = np.array([discount_moments(discount_rate * each)[1:] for each in distinct])
    m0, m1, m2 = gap * moments[which].T
    if degree < 2:
        return own, np.array([m0 - degree * m1, degree * m1])
    step_from = np.full(steps.last_row.max() + 1, -1)
    step_from[steps.first_row] = own
    successor = step_from[steps.last_row]
    curved = (successor >= 0) & (steps.decay[successor] > 0) & (2 * gap[successor] >= gap)
    curved &= gap > 0
    beyond = np.where(curved, gap[successor], 1.0)
    bulge = curved * (m2 - m1) * gap / (beyond * (gap + beyond))
    weights = [m0 - m1 + bulge * beyond, m1 - bulge * (gap + beyond), bulge * gap]
    return np.where(curved, successor, own), np.array(weights)


@dataclass(frozen=True)
class Model:
    """V on `state`, and h(x, u) on those times each of `coupled`, and on `separate` alone."""

    state: Features
    coupled: Features
    separate: Features | None

    @cached_property
    def joint(self) -> Features:
        alone = 0 if self.separate is None else self.separate.size - 1
        return joint_features(self.state, self.coupled.size - 1, alone)

    def terms(self, actions: Floats) -> Floats:
        parts = [part for part in (self.coupled, self.separate) if part is not None]
        return np.hstack([(part(actions) / part.magnitudes)[:, 1:] for part in parts])

    def __call__(self, states: Floats, actions: Floats) -> Floats:
        return self.joint(np.hstack([states, self.terms(actions)]))

    def sampled(self, seen: Experience) -> tuple[Floats, Floats]:
        """At the sampled states, with the logged and the policy's actions, in typical sizes."""
        taken = self(seen.sampled_states, seen.actions[0, seen.sample])
        wanted = self(seen.sampled_states, seen.wanted[seen.steps.start[seen.sample]])
        return taken / self.joint.magnitudes, wanted / self.joint.magnitudes


@dataclass(frozen=True)
class OffPolicyEquation:
    """For the long-run `average`, ρ takes the constant's place, as in `Equation`."""

    model: Model
    experience: Experience
    average: bool
    most_steps: int | None = None  # use only this many, from the start of each fold

    @cached_property
    def folds(self) -> Folds:
        count, folds = len(self.experience.steps), Folds()
        moments_of = partial(self._moments, self._rewards(), self._whitening)
        pieces = np.array_split(np.arange(count), min(FOLDS, count))
        length = (self.most_steps or count) // len(pieces) + 1
        for moments in ordered_map(moments_of, (piece[:length] for piece in pieces)):
            folds.add(moments)
        return folds

    def estimate(self, at_rest: bool = False) -> tuple[Floats, Floats]:
        """V's coefficients, and their deviations. For a plant that ends `at_rest`, ρ is zero."""
        free = self._whitening @ null_space(self._whitening[:1])

        def solve(moments: Moments) -> Floats:
            if not at_rest:
                return self._solve(moments, moments.b)
            fitted = np.linalg.lstsq(moments.a @ free, -moments.b)[0]
            return np.append(0.0, free[1 : self.model.state.size] @ fitted)

        assert self.folds.total is not None
        return solve(self.folds.total), self.folds.jackknife(solve)

    def growth(self, moments: Moments) -> Floats:
        """How fast the least stable feature grows under the policy, after discounting."""
        lifetimes = np.linalg.eigvals(self._solve(moments, moments.gram)[1:, 1:])
        lifetimes = lifetimes[np.abs(lifetimes) >= _REDUNDANT * np.abs(lifetimes).max()]
        return np.array([np.max((-1 / lifetimes).real)])

    def _solve(self, moments: Moments, b: Floats) -> Floats:
        of_value = self._whitening[: self.model.state.size]
        return of_value @ equilibrium(moments.a @ self._whitening, b)

    @cached_property
    def _whitening(self) -> Floats:
        """One trajectory makes features nearly collinear, and plain sums would square that."""
        z, wanted = self.model.sampled(self.experience)
        z[:, self.model.state.size :] -= wanted[:, self.model.state.size :]
        _, spreads, axes = np.linalg.svd(np.linalg.qr(z, mode="r"), full_matrices=False)
        kept = spreads > _REDUNDANT * spreads[0]
        return np.asarray(axes[kept].T / spreads[kept] / self.model.joint.magnitudes[:, None])

    def _rewards(self) -> Floats:
        steps = self.experience.steps
        if not self.experience.extends_reward:
            return steps.reward
        terms = self.model.terms(self.experience.actions[0])
        acted = with_terms(steps, np.arange(len(steps)), terms)
        return with_moving_reward(self.model.joint, acted, SLIGHT_PRIOR).reward

    def _moments(self, rewards: Floats, whitening: Floats, piece: Ints) -> Moments:
        seen, model, size = self.experience, self.model, self.model.state.size
        steps, rank = seen.steps, whitening.shape[1]
        system, gram = np.zeros((rank, model.joint.size + 1)), np.zeros((rank, size))
        for tile in np.array_split(piece, len(piece) // _TILE + 1):
            phi, q = [], []
            for node, action in zip(seen.nodes[:, tile], seen.actions[:, tile], strict=True):
                taken = model(steps.states[node], action)
                phi.append(taken[:, :size])
                q.append(taken - model(steps.states[node], seen.wanted[node]))
            weights, duration = seen.weights[:, tile], steps.duration[tile]
            differences = np.column_stack([-np.einsum("kn,knp->np", weights, q), rewards[tile]])
            differences[:, :size] = steps.decay[tile, None] * phi[1] - phi[0]
            if self.average:
                differences[:, 0] = -duration
            z = np.hstack([phi[0], q[0][:, size:]]) @ whitening
            system += z.T @ differences
            gram += z.T @ (duration[:, None] * phi[0])
        return Moments(system, gram, len(piece), float(steps.duration[piece].sum()), 0.0)
