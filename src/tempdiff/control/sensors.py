"""White noise in the sensors of a plant, and an instrument that is free of it.

The lagged trace stands in for the state. The action cannot be lagged, since only its fresh part
shows what it does. But a controller that acts on the logged readings passes their noise on to the
action, and then that feedback must be taken out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Features, Gaussian, Indicator, Polynomial, Sample
from ..estimation import FoldedSteps, Instrument, equilibrium
from ..estimation.echo import echo
from ..selection.dictionary import count_states
from ..steps import Steps
from .joint import ActionTerms, Joint

_STEPS_INSPECTED = 65_536
_MOST_FEATURES = 300


@dataclass(frozen=True)
class SensorNoise:
    steps: Steps
    later: Ints  # the steps that follow another
    feedback_features: Features | None  # None if the controller did not act on the readings
    share: float  # of the variance of a reading's surprise

    @property
    def instrument(self) -> Instrument:
        """The memory is a Kalman filter's: longer as noise outweighs the state's own moves."""
        steps = max(math.sqrt(self.share / (2 - 2 * self.share)), 1.0)
        return Instrument(steps * float(self.steps.duration.mean()), lagged=True)

    def without_feedback(self, terms: ActionTerms) -> Callable[[Steps], Floats]:
        """ψ(u) at each step, less what the latest reading added to it."""
        features, later = self.feedback_features, self.later
        if features is None:
            return lambda steps: terms(steps.action)
        phi, psi = features(self.steps.state), terms(self.steps.action)
        design = np.hstack([phi[later], phi[later - 1, 1:], psi[later - 1]])
        feedback = _regress(design, psi[later])[: features.size]
        return lambda steps: terms(steps.action) - features.combine(steps.state, feedback)


def find_sensor_noise(
    folded: FoldedSteps, sample: Sample, terms: ActionTerms
) -> SensorNoise | None:
    """From each reading's surprise, given the state and the `terms` of the action before it."""
    numeric = [k for k in range(sample.dimension) if k not in (*sample.labelled, *sample.useless)]
    steps = folded.thinned(_STEPS_INSPECTED).steps
    steps = steps.take(np.flatnonzero(~steps.ended & (steps.duration > 0)))
    later = np.flatnonzero(~steps.fresh)
    if not numeric or len(later) < 100:
        return None
    states, psi = steps.state, terms(steps.action)
    smooth = Polynomial({1: 3, 2: 3, 3: 2, 4: 2}.get(len(numeric), 1)).place(sample)
    design = _flexible(states, psi, smooth, sample) * steps.duration[:, None]
    moves = (steps.next_state - states)[:, numeric]
    surprises = _residuals(design, moves)
    if not echo(steps, states[:, numeric], moves, surprises).is_sensor_noise:
        return None

    # A surprise that the next step takes back was noise. Does the action follow it?
    before, after = surprises[later - 1], surprises[later]
    filtered = states[later]
    filtered[:, numeric] += before @ _regress(before, after)
    read, true = (
        np.sum(_residuals(np.hstack([smooth(each), psi[later - 1]]), psi[later]) ** 2)
        for each in (states[later], filtered)
    )
    correlations = np.sum(before * after, axis=0) / (np.sum(before**2, axis=0) + 1e-300)
    share = float(np.clip(-2 * correlations.mean(), 0.0, 0.99))
    return SensorNoise(steps, later, smooth if read < true else None, share)


def _flexible(states: Floats, psi: Floats, smooth: Features, sample: Sample) -> Floats:
    """Enough features that what they leave over is not for want of more."""
    coupled = psi.shape[1] * (smooth.size * (1 + psi.shape[1]) <= _MOST_FEATURES)
    joint = Joint(smooth, lambda given: given, coupled, psi.shape[1] - coupled)(states, psi)
    local = Indicator() if count_states(sample) < math.inf else Gaussian(1 + len(states) // 3000)
    return np.hstack([joint, local.place(sample)(states)[:, 1:]])


def _regress(design: Floats, outcomes: Floats) -> Floats:
    scatter = design.T @ design
    return equilibrium(scatter + 1e-10 * np.diag(np.diag(scatter) + 1e-200), -design.T @ outcomes)


def _residuals(design: Floats, outcomes: Floats) -> Floats:
    return np.asarray(outcomes - design @ _regress(design, outcomes))
