"""The equation for another policy π: Σ z (R − ∫e^{−γs} q ds + βV(x′) − V(x)) = 0.

The advantage rate q(x, u) = h(x, u) − h(x, π(x)) is what the logged action gains on the
policy's. Its coefficients are unknowns after V's, and z holds the features of both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from ..arrays import Floats
from ..estimation import Equation, Moments, Terms, equilibrium
from ..steps import Steps, Target
from ..steps.quadrature import along_steps
from .joint import Joint
from .sensors import Sensors

_REDUNDANT = 1e-9  # a direction with less of the spread than this repeats the others


@dataclass(frozen=True)
class AdvantageEquation(Equation):
    """Each row's action holds the logged action, and then the policy's.

    Between D and R come the columns Δφ, which `growth` needs.
    """

    joint: Joint  # its terms read the first of the two actions
    target: Target
    degree: int  # of q along a step: 0 if the reward is held, 1 if the action is, and 2 if neither
    sample: Steps
    sensors: Sensors | None  # if z is a trace

    def terms(self, steps: Steps) -> Terms:
        joint, size, duration = self.joint, self.joint.state.size, steps.duration[:, None]
        nodes, weights = along_steps(steps, self.target.discount_rate, self.degree)
        at_states = joint.state(steps.states)
        phi = [at_states[steps.start], at_states[steps.start + 1]]
        phi += [joint.state(steps.rows.state[rows]) for rows in nodes[2:]]
        actions = steps.rows.action[nodes]
        taken = [joint.terms(actions[0])] * 2 if self.degree < 2 else map(joint.terms, actions)
        gaps = [psi - self._wanted(each) for psi, each in zip(taken, actions, strict=False)]

        q = [joint.of(*pair) for pair in zip(phi, gaps, strict=False)]
        differences = -sum(weight[:, None] * each for weight, each in zip(weights, q, strict=True))
        assert isinstance(differences, np.ndarray)
        if self.sensors and self.sensors.are_noisy:
            differences -= (
                self.sensors.surprises.noise_share
                * duration
                / 2
                * self._noise_in_policy(steps, phi)
            )
        differences[:, :size] = steps.decay[:, None] * phi[1] - phi[0]
        if self.target.average:
            differences[:, :1] = -duration
        columns = np.column_stack([differences, duration * phi[0], steps.reward])
        return Terms(phi[0], q[0] @ self._whitening, columns)

    def instrument(self, steps: Steps, trace: Floats) -> Floats:
        return self.joint.of(trace, self._noiseless_terms(steps)) @ self._whitening

    def solution(self, moments: Moments, at_rest: bool = False) -> Floats:
        """V's coefficients. For a plant that ends `at_rest`, ρ is zero."""
        a, whitening = moments.a[:, : self.joint.size], self._whitening
        if at_rest:
            free = whitening @ null_space(whitening[:1])
            unknowns = np.append(0.0, free[1:] @ np.linalg.lstsq(a @ free, -moments.b)[0])
        else:
            unknowns = whitening @ equilibrium(a @ whitening, moments.b)
        return moments.given_reading(unknowns, self.joint.state.magnitudes, self.target.average)

    def growth(self, moments: Moments) -> Floats:
        """How fast the least stable feature grows under the policy, after discounting."""
        a, occupancy = np.hsplit(moments.a, [self.joint.size])
        solved = self._whitening @ equilibrium(a @ self._whitening, occupancy)
        lifetimes = np.linalg.eigvals(solved[1 : self.joint.state.size, 1:])
        lifetimes = lifetimes[np.abs(lifetimes) >= _REDUNDANT * np.abs(lifetimes).max()]
        return np.array([np.max((-1 / lifetimes).real)])

    def _wanted(self, actions: Floats) -> Floats:
        return self.joint.terms(np.hsplit(actions, 2)[1].copy())

    def _noise_in_policy(self, steps: Steps, phi: list[Floats]) -> Floats:
        """h(x, π(x)) reads one noise twice, where the plant would feel it once, through π.

        The product of the two changes across a step measures the part that is spurious.
        """
        last = np.where(steps.ended, steps.first_row, steps.last_row)
        change = self._wanted(steps.rows.action[last]) - self._wanted(steps.action)
        return self.joint.of(phi[1] - phi[0], change)

    @cached_property
    def _noiseless_terms(self) -> Callable[[Steps], Floats]:
        assert self.sensors is not None, "a trace needs steps that follow others"
        return self.sensors.without_feedback(self.joint.terms)

    @cached_property
    def _whitening(self) -> Floats:
        """One trajectory makes features nearly collinear, and plain sums would square that."""
        joint, actions = self.joint, self.sample.action
        z = joint.of(joint.state(self.sample.state), joint.terms(actions) - self._wanted(actions))
        triangle = np.linalg.qr(z / joint.magnitudes, mode="r")
        _, spreads, axes = np.linalg.svd(triangle, full_matrices=False)
        kept = spreads > _REDUNDANT * spreads[0]
        return np.asarray(axes[kept].T / spreads[kept] / joint.magnitudes[:, None])
