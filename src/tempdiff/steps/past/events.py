"""How often a run has lately been paid, and how much."""

import math
from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import compiled
from .filter import Block, Part

_MEMORIES = (0.25, 1.0, 4.0)  # in horizons
_HEAD_START = 0.5  # horizons for which a new run counts as watched
_PRIOR, _FEW, _MANY = 2.0, 0.15, 6.0  # events


@dataclass(frozen=True)
class Rates(Part):
    """From a column of payoffs: the logarithm of a horizon's pay at the run's own pace.

    The other outputs say how far to believe that. They are logarithms of ratios that hardly grow
    with the pace, so that a run which is busier than any before it gets a sane value.

    A run's first stamp starts the watch, and payoffs at one stamp are one event. Rows with no
    payoff change nothing, so any number of them may be added.
    """

    columns: tuple[int]
    horizon: float
    usual: float  # the mean payoff

    @property
    def outputs(self) -> list[tuple[int, str]]:
        names = (
            "pace",
            "size",
            "any events",
            "many events",
            "recent",
            "lately",
            "silence",
            "missed",
        )
        return [(self.columns[0], name) for name in names]

    @property
    def carry(self) -> int:
        return 6 + len(_MEMORIES)

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        amounts = block.table[:, self.columns[0]] / self.usual
        _count(block.time / self.horizon, block.run, amounts, np.array(_MEMORIES), carried, added)
        added[:, 0] += math.log(abs(self.usual))


@compiled
def _count(
    time: Floats, run: Ints, amounts: Floats, memories: Floats, carried: Floats, added: Floats
) -> None:
    """A run carries a flag, its first and latest event, what the first paid, and fading sums."""
    rates = np.empty(len(memories))
    for row in range(len(time)):
        past, now = carried[run[row]], time[row]
        if not past[0]:
            past[0], past[1], past[2] = 1.0, now, now
        counts = past[6:]
        if amounts[row] and now == past[1]:
            past[3], past[4] = past[3] + amounts[row], 1.0
        elif amounts[row]:
            for j in range(len(memories)):
                counts[j] = counts[j] * math.exp((past[2] - now) / memories[j]) + (now > past[2])
            past[5] = past[5] * math.exp((past[2] - now) / memories[-1]) + amounts[row]
            past[2] = now
        silence, watched = now - past[2], now - past[1] + _HEAD_START
        for j in range(len(memories)):
            fading = math.exp(-silence / memories[j])
            rates[j] = (counts[j] * fading + _PRIOR) / -math.expm1(-watched / memories[j])
            rates[j] /= memories[j]
        events, first_size = counts[-1] * fading, (1 + max(past[3], 0.0)) / (1 + past[4])
        size = (max(past[5], 0.0) * fading + _PRIOR * first_size) / (events + _PRIOR)
        missed, out = rates[-1] * silence, added[row]
        out[0], out[1] = math.log(size * rates[-1]), math.log(size)
        out[2] = math.log((events + _FEW) / (events + _PRIOR))
        out[3] = math.log((events + _PRIOR) / (events + _MANY))
        out[4], out[5] = math.log(rates[0] / rates[-1]), math.log(rates[1] / rates[-1])
        out[6], out[7] = math.log1p(missed), min(missed, 100.0)
