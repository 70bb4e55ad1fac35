"""Do a log's errors echo its past? With a complete, exactly read state, they cannot.

A reading's noise enters the step before it and, with the other sign, the step after. So the last
change of a value foretells the next error. A hidden variable shows in the same way, over longer
spans and mostly with a positive sign.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..steps import Steps
from .instruments import Instrument

# The standard errors and the bias from which an echo counts. A lag costs little, and returns more.
_NOISE_SCORE, _NOISE_BIAS = 3.5, 0.01
_HIDDEN_SCORE, _HIDDEN_BIAS = 4.5, 0.05


class Echo(NamedTuple):
    """Each has an entry for each column."""

    score: Floats  # in standard errors
    bias: Floats  # one step back, minus the share by which noise shrinks a plain fit

    @property
    def is_sensor_noise(self) -> bool:
        return bool(np.any((self.score < -_NOISE_SCORE) & (self.bias < -_NOISE_BIAS)))

    @property
    def is_hidden_state(self) -> bool:
        return bool(np.any((abs(self.score) > _HIDDEN_SCORE) & (abs(self.bias) > _HIDDEN_BIAS)))

    @property
    def noise_share(self) -> float:
        return float(np.clip(-self.bias.mean(), 0.0, 0.95))

    def lag(self, steps: Steps) -> Instrument:
        """Its memory spans as many steps as the state needs to move further than the noise."""
        span = max(self.noise_share / (1 - self.noise_share), 1.0)
        return Instrument(span * float(steps.duration.mean()), lagged=True)


def echo(steps: Steps, values: Floats, changes: Floats, errors: Floats, span: int = 1) -> Echo:
    """Between each step's `errors` and the `changes` of the `values` over `span` steps before it.

    The steps are grouped by run, and each array has a row for each step and the same columns.
    """
    run, so_far = steps.fresh.cumsum(), np.vstack([0 * changes[:1], changes.cumsum(axis=0)])
    later = span + np.flatnonzero(run[span:] == run[:-span])
    products = (so_far[later] - so_far[later - span]) * errors[later]
    tiny = 1e-20 * np.mean(values**2, axis=0) + 1e-300  # rounding is no noise
    score = products.sum(axis=0) / (np.sqrt(np.sum(products**2, axis=0)) + len(later) * tiny + tiny)
    covariance = products.sum(axis=0) / max(len(later), 1)
    stiffness = np.mean(1 - steps.decay) * values.var(axis=0) + np.mean(changes**2, axis=0) / 2
    return Echo(score, covariance / (stiffness + tiny))
