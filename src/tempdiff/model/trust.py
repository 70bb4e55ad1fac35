"""How far to go from the value of the reading alone to that of the past, given how much is seen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..bases.features import require_shapes
from ..steps import Rows
from ..steps.runs import split_at_endings

OCTAVES = 11  # 1, 2, 4, ... rows


class Seen(NamedTuple):
    """For each row."""

    rows: Ints  # of its run so far, with itself
    first: Ints  # its run's first row

    @classmethod
    def of(cls, rows: Rows) -> "Seen":
        run, first = split_at_endings(rows)
        order, count = np.argsort(run, kind="stable"), np.empty(len(run), np.int64)
        count[order] = np.arange(len(run)) - np.searchsorted(run[order], run[order]) + 1
        return cls(count, first[run])


@dataclass(frozen=True)
class Trust:
    """`shares` has a row for runs that were met late in life, and one for those that began new.

    A new run begins by the `latest_birth`, with a value of its reading in the range of the `young`.
    """

    shares: Floats
    latest_birth: float
    young: tuple[float, float]

    def __post_init__(self) -> None:
        require_shapes((self.shares, (2, OCTAVES)))

    def is_new(self, first_time: Floats, first_value: Floats) -> Bools:
        # Where all runs begin alike the range is one number, which rounding could miss.
        low, high = self.young + 1e-9 * np.abs(self.young) * [-1, 1]
        inside = (low <= first_value) & (first_value <= high)
        return np.asarray((first_time <= self.latest_birth) & inside)

    def mixture(self, rows: Rows, start: float, alone: Callable[[Floats], Floats]) -> "Mixture":
        """`alone` gives the value of a reading, and `start` was taken from the times."""
        seen = Seen.of(rows)
        first, run = np.unique(seen.first, return_inverse=True)
        return self.after(
            seen.rows, self.is_new(start + rows.time[first], alone(rows.state[first]))[run]
        )

    def after(self, count: Ints, is_new: Bools) -> "Mixture":
        """For rows that are each the `count`-th of their run."""
        late, new = (np.interp(np.log2(count), range(OCTAVES), row) for row in self.shares)
        share = np.where(is_new, new, late)
        return Mixture(share, np.sqrt(share * (1 - share) + share * ~is_new / count))


class Mixture(NamedTuple):
    share: Floats | float = 1.0  # of the past
    doubt: Floats | float = 0.0  # the standard error that is added, over the gap between the two

    def of(self, alone: Floats, past: Floats) -> Floats:
        return np.asarray(alone + self.share * (past - alone))

    def limits(self, alone: Floats, past: Floats, reach: float) -> Floats:
        """From and to (3, ..., n): a value and its limits. `reach` is in standard errors."""
        with np.errstate(invalid="ignore"):
            parts = [(1 - self.share) * (alone[1:] - alone[0]), self.share * (past[1:] - past[0])]
        widths = np.abs(np.nan_to_num(parts, nan=0.0, posinf=np.inf, neginf=-np.inf)).sum(axis=0)
        widths = np.hypot(widths, reach * self.doubt * (past[0] - alone[0]))
        middle = self.of(alone[0], past[0])
        return np.array([middle - widths[0], middle + widths[1]])
