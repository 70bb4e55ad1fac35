"""One resumable stepper, for whole logs, chunks and single rows alike."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import Bools, Floats, Ints
from .interpolation import Interpolation
from .kernels import link, walk
from .records import Rows, Steps


@dataclass(frozen=True)
class Gaps:
    """What lay between the rows of each run."""

    time_cut: float = 0.0  # in outages
    longest_kept: float = 0.0
    repeated_stamps: int = 0

    def __add__(self, other: "Gaps") -> "Gaps":
        return Gaps(
            self.time_cut + other.time_cut,
            max(self.longest_kept, other.longest_kept),
            self.repeated_stamps + other.repeated_stamps,
        )


@dataclass
class Stepper:
    """Turns rows into steps, and carries over the last rows of each open run.

    `length` joins rows: a step ends at the first row that is at least this long after its start.
    """

    discount_rate: float
    interpolation: Interpolation
    length: float = 0.0
    outages: int = 0
    gaps: Gaps | None = Gaps()  # a checkpoint of format 1 does not say
    clock: float = 0.0
    last_time: float = 0.0
    carried: Rows | None = None
    carried_fresh: Bools = field(default_factory=lambda: np.empty(0, np.bool_))
    carried_clock: Floats = field(default_factory=lambda: np.empty(0))
    carried_limits: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def backlog(self) -> int:
        return len(self.carried_clock)

    def feed(self, rows: Rows, patience: int | None = None) -> Steps:
        """The steps that these rows complete.

        A run waits for the rows that its last step needs, unless it has been silent for
        `patience` rows. So 0 gives every step there is, and None waits for ever.
        """
        carried = self.backlog
        table = Rows.join([rows] if self.carried is None else [self.carried, rows])
        limits = np.full(len(table), self.interpolation.max_gap)
        limits[:carried] = self.carried_limits
        following, heads, clock, outages, time_cut, longest, repeats = link(
            table.time,
            _small_codes(table.episode),
            table.terminal,
            table.closing,
            limits,
            self.interpolation.max_gap,
            self.interpolation.follows_pace,
            carried,
            self.last_time,
            self.clock,
        )
        visited, start, last, duration, decay, reward, curvature, waiting = walk(
            table.time,
            table.reward,
            table.terminal,
            table.payoff,
            following,
            heads,
            self.discount_rate,
            self.length,
            self.interpolation.held,
            0 if patience is None else len(table) - patience,
        )
        fresh = heads
        fresh[:carried], clock[:carried] = self.carried_fresh, self.carried_clock
        keep, first = np.flatnonzero(waiting), visited.take(start)
        self.carried, self.carried_fresh, self.carried_clock = table[keep], fresh[keep], clock[keep]
        self.carried_limits = limits[keep]
        self.outages += outages
        self.gaps = self.gaps and self.gaps + Gaps(time_cut, longest, repeats)
        if len(rows):
            self.clock, self.last_time = float(clock[-1]), float(rows.time[-1])
        with_actions = table.action.shape[1] > 0
        return Steps(
            table,
            table.state.take(visited, axis=0),
            start,
            first,
            last,
            np.maximum(following[last], last) if with_actions else last,
            duration,
            decay,
            reward,
            curvature,
            table.episode.take(first),
            fresh.take(first),
            clock.take(first),
        )


def _small_codes(episode: Ints) -> Ints:
    """The same runs, numbered so that a table with one entry for each is small."""
    codes: Ints = episode - episode.min()
    return codes if codes.max() < 4 * len(codes) else np.unique(codes, return_inverse=True)[1]
