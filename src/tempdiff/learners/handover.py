"""Carrying what was learned over to features that were placed again.

On the earlier states the new features are nearly Mφ, so sums over φ become sums over them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats
from ..bases import Features
from ..estimation import PLAIN, Instrument, Moments
from ..steps import Feed

_RIDGE, _VALUE_RIDGE = 1e-8, 1e-4
_IDLE_HORIZONS = 20


@dataclass(frozen=True)
class Handover:
    forward: Floats  # M, with a row for each new feature
    backward: Floats  # turns coefficients into new ones that give the same V
    average: bool
    idle: bool = False  # whether the earlier rows hardly moved
    weight: float = 1.0  # what each earlier step counts for
    stretch: float = 1.0  # the size of the new z, against the old
    instrument: Instrument = PLAIN

    @classmethod
    def between(cls, old: Features, new: Features, states: Floats, average: bool) -> "Handover":
        before, after = old(states) / old.magnitudes, new(states) / new.magnitudes
        units = np.outer(new.magnitudes, 1 / old.magnitudes)
        forward = _regression(before, after, _RIDGE).T * units
        return cls(forward, _regression(after, before, _VALUE_RIDGE) / units, average)

    def weighted(self, feed: Feed, idle: bool, old: Instrument, new: Instrument) -> "Handover":
        """A long rest says no more of V than a short one, and would drag down the states near it.

        Without a discount, its length is part of the answer.
        """
        survey, rate = feed.survey, feed.target.discount_rate
        steps = max(survey.steps, 1)

        def span(z: Instrument) -> float:
            fading = (rate + 1 / z.memory) * survey.duration / steps if z.memory else math.inf
            return 1 / max(-math.expm1(-fading), max(survey.runs_begun, 1) / steps)

        weight = 1 / max(idle * rate * survey.duration / _IDLE_HORIZONS, 1.0)
        return replace(
            self, idle=idle, weight=weight, stretch=span(new) / span(old), instrument=new
        )

    def differences(self, sums: Floats) -> Floats:
        """Sums of (D, R), along the last axis. For an average, D's first place is not φ's."""
        forward = self.forward.copy()
        forward[1:, 0] *= not self.average
        return np.concatenate([sums[..., :-1] @ forward.T, sums[..., -1:]], axis=-1)

    def squares(self, sums: Floats) -> Floats:
        return self.weight * self.forward @ sums @ self.forward.T if sums.ndim else sums

    def moments(self, old: Moments, stretch: float = 1.0) -> Moments:
        def system(sums: Floats, factor: float) -> Floats:
            return factor * self.forward @ self.differences(sums) if sums.ndim else sums

        weight = self.weight
        counts = weight * old.steps, weight * old.duration, old.clock
        new = Moments(*counts, system(old.system, weight * stretch), self.squares(old.gram))
        if not self.instrument.lagged:
            return new
        return replace(
            new, one_step=system(old.one_step, weight), scatter=self.squares(old.scatter)
        )

    def coefficients(self, old: Floats) -> Floats:
        new = self.backward @ old
        new[0] = old[0] if self.average else new[0]
        return new


def _regression(inputs: Floats, outputs: Floats, ridge: float) -> Floats:
    """The coefficients of each output. The first column on each side is the constant."""
    pull = np.diag(np.append(0.0, np.full(inputs.shape[1] - 1, ridge * len(inputs))))
    fitted = np.linalg.solve(inputs.T @ inputs + pull, inputs.T @ outputs)
    fitted[:, 0] = np.arange(len(fitted)) == 0
    return np.asarray(fitted)
