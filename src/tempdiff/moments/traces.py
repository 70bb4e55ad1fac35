"""Eligibility traces: z' = β e^{−Δ/memory} z + φ(x'), kept for each open run."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..compiled import compiled
from ..steps import Steps


@dataclass
class Traces:
    memory: float
    open: dict[int, Floats] = field(default_factory=dict)

    def advance(self, steps: Steps, features: Floats) -> None:
        """Turn φ at the start of each step into z, in place."""
        episodes, slot = np.unique(steps.episode, return_inverse=True)
        nothing = np.zeros(features.shape[1])
        inherited = np.array([self.open.pop(episode, nothing) for episode in episodes.tolist()])
        fading = steps.decay * np.exp(-steps.duration / self.memory)
        _advance(features, fading, slot, steps.fresh, inherited)
        alive = inherited[:, 0] > 0
        self.open.update(zip(episodes[alive].tolist(), inherited[alive], strict=True))


@compiled
def _advance(features: Floats, fading: Floats, slot: Ints, fresh: Bools, inherited: Floats) -> None:
    for step in range(len(features)):
        trace, past = features[step], inherited[slot[step]]
        kept = 0.0 if fresh[step] else 1.0
        for k in range(len(trace)):
            trace[k] += kept * past[k]
            past[k] = fading[step] * trace[k]
