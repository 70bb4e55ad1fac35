"""What repeats: the clock's phases, and a running profile of a column over each cycle."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import compiled
from ...errors import LogError
from .filter import CLOCK, Block, Part

MOST_BINS = 336
_HORIZONS_AHEAD, _FEWEST_ROWS = 8, 3


@dataclass(frozen=True)
class Phase(Part):
    """The share of the period that has passed, and then its first few sines and cosines."""

    period: float
    harmonics: int
    columns = ()

    @property
    def outputs(self) -> list[tuple[int, str]]:
        waves = [f"{wave} {k + 1}" for k in range(self.harmonics) for wave in ("cosine", "sine")]
        return [(CLOCK, f"{what} of {self.period:.6g}") for what in ("phase", *waves)]

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        _waves(_phases(block, self.period), added)


@dataclass(frozen=True, eq=False)
class Profile(Part):
    """The mean of one column less another, its slow mean, in each of the period's `bins`.

    For each memory, in periods, it gives the profile's discounted mean from now on with the slow
    mean put back. Then for each it gives this row's surprise.
    """

    columns: tuple[int, int]
    period: float
    bins: int
    shift: float  # in bins: it puts a regular log's rows in their middles
    memories: tuple[float, ...]
    horizon: float
    usual: Floats | None = None  # the profile with which a run starts, as if seen for one cycle

    def __post_init__(self) -> None:
        suits = self.usual is None or self.usual.shape == (self.bins,)
        if not (suits and 0 < self.bins <= MOST_BINS and self.period > 0 and self.horizon > 0):
            raise LogError(f"a period of {self.period} cannot have {self.bins} bins")

    @property
    def outputs(self) -> list[tuple[int, str]]:
        return [
            (self.columns[0], f"{what} over {memory:g} cycles of {self.period:.6g}")
            for what in ("profile ahead", "surprise")
            for memory in self.memories
        ]

    @property
    def carry(self) -> int:
        return self.bins * (1 + 2 * len(self.memories))

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        inputs, memories = block.table.take(self.columns, 1), self.period * np.array(self.memories)
        tables, place = carried.reshape(len(carried), -1, self.bins), self._place(block)
        if self.usual is not None:
            new, first = (
                each[~tables[:, 1].any(axis=1)] for each in np.unique(block.run, return_index=True)
            )
            tables[new, 0], tables[new, 2::2] = block.time[first, None], self.usual
            tables[new, 1::2] = 1.0
        _follow(block.time, block.run, place, inputs, memories, self._discounts, tables, added)

    def seeded(self, block: Block) -> "Profile":
        """With the mean profile of these rows as the usual one."""
        place, (values, slow) = self._place(block), block.table[:, self.columns].T
        totals, counts = (np.bincount(place, each, self.bins) for each in (values - slow, None))
        # A bin of one or two rows is mostly noise, and would also give those rows away.
        return replace(self, usual=totals / np.maximum(counts, 1) * (counts >= _FEWEST_ROWS))

    def _place(self, block: Block) -> Ints:
        return (_phases(block, self.period) * self.bins + self.shift).astype(np.int64) % self.bins

    @property
    def _discounts(self) -> Floats:
        """The weight of each bin from this one on, in this cycle and all later ones."""
        width = self.period / self.bins / self.horizon
        weights = np.exp(-width * np.arange(min(self.bins, 1 + _HORIZONS_AHEAD // width + 1)))
        weights[0] = (1 + math.exp(-width * self.bins)) / 2
        return np.asarray(weights / weights.sum())


def _phases(block: Block, period: float) -> Floats:
    # A row at the very start of a cycle must not be rounded into the last one.
    cycles = (block.time + block.origin % period) / period + 1e-7
    return np.asarray(cycles - np.floor(cycles))


@compiled
def _waves(phases: Floats, waves: Floats) -> None:
    for row in range(len(phases)):
        angle = 2 * math.pi * phases[row]
        waves[row, 0], turn, wave = phases[row], complex(math.cos(angle), math.sin(angle)), 1 + 0j
        for k in range(1, waves.shape[1], 2):
            wave *= turn
            waves[row, k], waves[row, k + 1] = wave.real, wave.imag


@compiled
def _follow(
    time: Floats,
    run: Ints,
    place: Ints,
    inputs: Floats,
    memories: Floats,
    discounts: Floats,
    tables: Floats,
    added: Floats,
) -> None:
    """`tables[run]` has rows for when each bin was last seen, and each memory's weight and mean."""
    count, bins = len(memories), tables.shape[2]
    for row in range(len(time)):
        table, now, slow = tables[run[row]], place[row], inputs[row, 1]
        before_wrap = min(len(discounts), bins - now)
        for j in range(count):
            weights, means = table[1 + 2 * j], table[2 + 2 * j]
            ahead = _dot(discounts[:before_wrap], means[now:]) + _dot(
                discounts[before_wrap:], means
            )
            surprise = inputs[row, 0] - slow - means[now]
            added[row, j], added[row, count + j] = slow + ahead, surprise
            if weights[now]:
                weights[now] *= math.exp((table[0, now] - time[row]) / memories[j])
            weights[now] += 1
            means[now] += surprise / weights[now]
        table[0, now] = time[row]


@compiled
def _dot(weights: Floats, values: Floats) -> float:
    total = 0.0
    for k in range(len(weights)):
        total += weights[k] * values[k]
    return total
