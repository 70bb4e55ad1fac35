"""What goes into the stepper, and what comes out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..logs.columns import Columns
from ..logs.log import Log
from ..logs.times import Timebase


@dataclass(frozen=True)
class Rows:
    """Checked rows in order of arrival, as bare numbers."""

    time: Floats
    state: Floats
    reward: Floats
    episode: Ints
    terminal: Bools
    payoff: Floats

    @classmethod
    def of(cls, log: Log) -> "Rows":
        return cls(log.time, log.state, log.reward, log.episode, log.terminal, log.payoff)

    @classmethod
    def conformed(cls, log: Log, columns: Columns, timebase: Timebase) -> "Rows":
        """A log's rows in the column order and the time unit of an earlier one."""
        return replace(
            cls.of(log),
            time=timebase.convert(log.time, log.timebase),
            state=columns.aligned(log.state, log.columns),
        )

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        """A copy, in the one memory layout that the kernels are compiled for."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(column) for column in columns))

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, which: Any) -> "Rows":
        return Rows(*(column[which] for column in vars(self).values()))


@dataclass(frozen=True)
class Steps:
    """Steps from x = states[start] to x' = states[start + 1], in the order of their first rows.

    Consecutive steps of a run share a state, so that its features are computed once.
    A step into a terminal row repeats x as x', since β is 0.
    """

    states: Floats
    start: Ints
    duration: Floats  # Δ
    decay: Floats  # β: e^{−γΔ}, or 0 into a terminal row
    reward: Floats  # R: the discounted reward earned on the way
    curvature: Floats  # the part of R that straight lines between rows would miss
    first_row: Ints  # these two are positions in the log only if it was fed whole
    last_row: Ints
    episode: Ints
    fresh: Bools  # the first step of a run, or the first after an outage
    clock: Floats  # how much of the log's time had passed at the start

    @classmethod
    def join(cls, parts: Sequence["Steps"]) -> "Steps":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        joined = cls(*(np.concatenate(column) for column in columns))
        offsets = np.cumsum([0, *(len(part.states) for part in parts[:-1])])
        return replace(joined, start=joined.start + np.repeat(offsets, list(map(len, parts))))

    def __len__(self) -> int:
        return len(self.start)

    def between(self, first: int, stop: int) -> "Steps":
        states, start, *rest = vars(self).values()
        offset = start[first]
        return Steps(
            states[offset : start[stop - 1] + 2],
            start[first:stop] - offset,
            *(column[first:stop] for column in rest),
        )

    def take(self, order: Ints) -> "Steps":
        """These steps in this order. One begins afresh unless it follows the step that it did."""
        states, start, *rest = vars(self).values()
        taken = Steps(states, start[order], *(column[order] for column in rest))
        rank = np.empty(len(self), np.int64)  # each step's place when grouped by run
        rank[np.argsort(self.episode, kind="stable")] = np.arange(len(self))
        jumps = taken.fresh | np.append(True, np.diff(rank[order]) != 1)
        points = np.column_stack([taken.start, taken.start + 1]).ravel()
        needed = np.column_stack([jumps, np.ones_like(jumps)]).ravel()
        first = np.arange(len(order)) + jumps.cumsum() - 1
        return replace(taken, states=states[points[needed]], start=first, fresh=jumps)

    def split(self, count: int) -> Iterator["Steps"]:
        """At most `count` consecutive pieces of nearly equal length."""
        count = min(count, len(self))
        if count == 1:
            yield self
        elif count > 1:
            for first, stop in pairwise(len(self) * k // count for k in range(count + 1)):
                yield self.between(first, stop)

    def tiles(self, length: int) -> Iterator["Steps"]:
        """Consecutive pieces no longer than `length`."""
        return self.split(-(-len(self) // length))
