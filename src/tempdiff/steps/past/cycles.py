"""What repeats: the clock's phases, and a running profile of a column over each cycle."""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import compiled
from ...errors import LogError
from .filter import CLOCK, Block, Part

MOST_BINS = 336
_STRONG = 0.05  # of the variance
_FOLLOWED, _PRIOR = 30.0, 1.0  # cycles: the memory of a phase, and the weight of the usual one
_HORIZONS_AHEAD, _FEWEST_ROWS = 8, 3


@dataclass(frozen=True)
class Phase(Part):
    """The share of the period that has passed, and then its first few sines and cosines.

    An estimated period would slowly slip. So the phase may follow that of a column, whose `usual`
    first harmonic is given as its two parts.
    """

    period: float
    harmonics: int
    columns: tuple[int, ...] = ()
    usual: tuple[float, float] = (0.0, 0.0)

    def following(self, column: int, time: Floats, values: Floats) -> "Phase":
        """It stays as it is if the first harmonic is too weak to follow."""
        usual = np.mean((values - values.mean()) * np.exp(-2j * np.pi * (time / self.period % 1)))
        if 2 * abs(usual) ** 2 < _STRONG * values.var():
            return self
        return replace(self, columns=(column,), usual=(float(usual.real), float(usual.imag)))

    @property
    def carry(self) -> int:
        return 5 * bool(self.columns)

    @property
    def outputs(self) -> list[tuple[int, str]]:
        waves = [f"{wave} {k + 1}" for k in range(self.harmonics) for wave in ("cosine", "sine")]
        return [(CLOCK, f"{what} of {self.period:.6g}") for what in ("phase", *waves)]

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        phases = _phases(block, self.period)
        if self.columns:
            values, usual = block.table[:, self.columns[0]].copy(), complex(*self.usual)
            _lock(block.time / self.period, block.run, values, usual, carried, phases)
        _waves(phases, added)


@dataclass(frozen=True, eq=False)
class Profile(Part):
    """The mean of one column less another, its slow mean, in each of the period's `bins`.

    For each memory, in periods, it gives the profile's discounted mean from now on with the slow
    mean put back. Then for each it gives this row's surprise.

    With `leads` it serves a forecast by time. The mean is then a plain one over the horizon, and
    last comes the middle memory's profile at each lead.
    """

    columns: tuple[int, int]
    period: float
    bins: int
    shift: float  # in bins: it puts a regular log's rows in their middles
    memories: tuple[float, ...]
    horizon: float
    usual: Floats | None = None  # the profile with which a run starts, as if seen for one cycle
    leads: tuple[int, ...] = ()  # in bins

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
        ] + [(self.columns[0], f"profile of {self.period:.6g}, {k} bins on") for k in self.leads]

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
        ahead = self._discounts, np.array(self.leads, np.int64) % self.bins
        _follow(block.time, block.run, place, inputs, memories, *ahead, tables, added)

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
        if self.leads:
            edges = np.arange(self.bins + 1) - 0.5
            cycles, rest = divmod(1 / width, self.bins)
            weights = cycles + np.diff(np.clip(edges, 0, rest))
            weights[0] += max(rest - edges[-1], 0.0)
            return np.asarray(np.trim_zeros(weights, "b") / weights.sum())
        weights = np.exp(-width * np.arange(min(self.bins, 1 + _HORIZONS_AHEAD // width + 1)))
        weights[0] = (1 + math.exp(-width * self.bins)) / 2
        return np.asarray(weights / weights.sum())


def _phases(block: Block, period: float) -> Floats:
    # A row at the very start of a cycle must not be rounded into the last one.
    cycles = (block.time + block.origin % period) / period + 1e-7
    return np.asarray(cycles - np.floor(cycles))


@compiled
def _lock(
    cycles: Floats, run: Ints, values: Floats, usual: complex, carried: Floats, phases: Floats
) -> None:
    """Move the `phases` by the angle between the run's first harmonic and the usual one.

    A run carries the weight of its rows, its latest time, its mean, and that harmonic.
    """
    for row in range(len(run)):
        past = carried[run[row]]
        if not past[0]:
            past[3], past[4], past[1] = _PRIOR * usual.real, _PRIOR * usual.imag, cycles[row]
        gap = cycles[row] - past[1]
        fading = math.exp(-gap / _FOLLOWED)
        past[0], past[1] = 1 + fading * past[0], cycles[row]
        past[2] += (values[row] - past[2]) / past[0]
        turn = cmath.exp(-2j * math.pi * phases[row]) * min(gap, 0.5)
        harmonic = fading * complex(past[3], past[4]) + (values[row] - past[2]) * turn
        past[3], past[4] = harmonic.real, harmonic.imag
        phases[row] = (phases[row] + cmath.phase(harmonic / usual) / (2 * math.pi)) % 1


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
    leads: Ints,
    tables: Floats,
    added: Floats,
) -> None:
    """`tables[run]` has rows for when each bin was last seen, and each memory's weight and mean."""
    count, bins = len(memories), tables.shape[2]
    for row in range(len(time)):
        table, now, slow = tables[run[row]], place[row], inputs[row, 1]
        for k in range(len(leads)):
            added[row, 2 * count + k] = table[2 + 2 * (count // 2), (now + leads[k]) % bins]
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
