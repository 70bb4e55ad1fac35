"""How much wider a range must be with little past, from a filter that was started afresh."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ...model.spread import Scale
from ...model.trust import OCTAVES, Trust
from .residuals import Residuals


@dataclass(frozen=True)
class Restarts:
    """Some of the `cases`, each as if its run had been met only `counts` rows before."""

    cases: Ints
    counts: Ints
    states: Floats  # as the filter then gives them
    alone: Floats  # the value of the reading
    gaps: Floats  # and what so little past adds to it

    def stretches(
        self, whole: Residuals, readings: Floats, trust: Trust, own: Scale, alone: Scale
    ) -> Floats:
        """For each octave of the counts, the σ that is needed over that which would be given.

        V's distance from the V of the `whole` past adds to the error that that one has.
        """
        mixture = trust.after(self.counts, np.zeros(len(self.counts), np.bool_))
        values, least = self.alone + self.gaps, own(whole.states, whole.at_start)
        given = mixture.of(alone(readings, self.alone), own(self.states, values)) / least
        needed = np.hypot(1, (mixture.of(self.alone, values) - whole.at_start) / least)
        # Each case speaks for the neighbouring octaves too, since each has few.
        nearness = np.maximum(1.5 - np.abs(np.log2(self.counts) - np.arange(OCTAVES)[:, None]), 0)
        stretches = np.maximum(nearness @ needed / (nearness @ given + 1e-300), 1.0)
        return np.append(stretches[:-1], 1.0)
