"""Instruments: what multiplies δ in Σ zδ = 0. Nothing in z may look ahead."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..compiled import compiled
from ..steps import Steps
from ..steps.runs import OpenRuns, resumed

# A lagged z keeps this much of the latest state, which settles features that have no memory.
_PRESENT = 1e-3


@dataclass(frozen=True)
class Instrument:
    """The trace z' = β e^{−Δ/memory} z + φ(x'). A memory of 0 is the plain z = φ(x).

    One step is least noisy, but needs a complete state. An endless memory is regression on
    returns, which is always right. A `lagged` trace leaves out the latest state, and so is free
    of its sensors' noise. It finds the value of the true state, which `Moments.given_reading`
    turns into the expected return given the reading.
    """

    memory: float = 0.0
    lagged: bool = False


PLAIN = Instrument()


@dataclass
class Traces:
    """An instrument's trace for each open run."""

    instrument: Instrument
    open: OpenRuns = field(default_factory=dict)

    @classmethod
    def of(cls, instrument: Instrument) -> "Traces | None":
        return cls(instrument) if instrument.memory else None

    def advance(self, steps: Steps, features: Floats) -> Floats:
        """The trace at each step, from φ at its start."""
        fading = steps.decay * np.exp(-steps.duration / self.instrument.memory)
        present = _PRESENT if self.instrument.lagged else 1.0
        with resumed(self.open, steps.episode, features.shape[1]) as (line, inherited):
            return _advance(features, present, fading, line, steps.fresh, inherited)


@compiled
def _advance(
    features: Floats, present: float, fading: Floats, line: Ints, fresh: Bools, inherited: Floats
) -> Floats:
    traces = np.empty_like(features)
    for step in range(len(features)):
        trace, latest, past = traces[step], features[step], inherited[line[step]]
        kept, fade = 0.0 if fresh[step] else 1.0, fading[step]
        for k in range(len(trace)):
            trace[k] = kept * past[k] + present * latest[k]
            past[k] = fade * (kept * past[k] + latest[k])
    return traces
