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
    closing: Bools
    action: Floats  # it has no columns unless actions were asked for

    @classmethod
    def of(cls, log: Log, with_actions: bool = False) -> "Rows":
        action = log.action if with_actions and log.action is not None else log.state[:, :0]
        marks = (log.terminal, log.payoff, log.closing)
        return cls(log.time, log.state, log.reward, log.episode, *marks, action)

    @classmethod
    def conformed(
        cls, log: Log, columns: Columns, timebase: Timebase, with_actions: bool = False
    ) -> "Rows":
        """A log's rows in the column order and the time unit of an earlier one."""
        return replace(
            cls.of(log, with_actions),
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

    rows: Rows  # the table in which the rows below are numbered: the log, if it was fed whole
    states: Floats
    start: Ints
    first_row: Ints
    last_row: Ints
    next_row: Ints  # with actions, the row after the last where there is one; or else the last
    duration: Floats  # Δ
    decay: Floats  # β: e^{−γΔ}, or 0 into a terminal row
    reward: Floats  # R: the discounted reward earned on the way
    curvature: Floats  # the part of R that straight lines between rows would miss
    episode: Ints
    fresh: Bools  # the first step of a run, or the first after an outage
    clock: Floats  # how much of the log's time had passed at the start

    @property
    def state(self) -> Floats:
        return self.states.take(self.start, axis=0)

    @property
    def next_state(self) -> Floats:
        return self.states.take(self.start + 1, axis=0)

    @property
    def action(self) -> Floats:
        return self.rows.action.take(self.first_row, axis=0)

    @property
    def ended(self) -> Bools:
        """Whether the step is into a terminal row. β can also be 0 after a very long gap."""
        return self.rows.terminal.take(self.last_row)

    @classmethod
    def join(cls, parts: Sequence["Steps"]) -> "Steps":
        if len(parts) == 1:
            return parts[0]
        _, *columns = zip(*(vars(part).values() for part in parts), strict=True)
        states, start, first, last, following, *rest = map(np.concatenate, columns)
        sizes = np.array([(len(part.states), len(part.rows)) for part in parts])
        shift, row_shift = np.repeat(sizes.cumsum(axis=0) - sizes, list(map(len, parts)), axis=0).T
        numbers = (row + row_shift for row in (first, last, following))
        return cls(Rows.join([part.rows for part in parts]), states, start + shift, *numbers, *rest)

    def __len__(self) -> int:
        return len(self.start)

    def compact(self) -> "Steps":
        """A copy that holds only the rows of these steps."""
        _, states, start, first, last, following, *rest = vars(self).values()
        used, numbers = np.unique([first, last, following], return_inverse=True)
        columns = (states, start, *numbers.reshape(3, -1), *rest)
        return Steps(self.rows[used], *(column.copy() for column in columns))

    def between(self, first: int, stop: int) -> "Steps":
        rows, states, start, *rest = vars(self).values()
        offset = start[first]
        return Steps(
            rows,
            states[offset : start[stop - 1] + 2],
            start[first:stop] - offset,
            *(column[first:stop] for column in rest),
        )

    def by_run(self) -> "Steps":
        if (self.episode[1:] >= self.episode[:-1]).all():
            return self
        order = np.argsort(self.episode, kind="stable")
        return self._reordered(order, self.fresh[order] | _changes(self.episode[order]))

    def take(self, order: Ints) -> "Steps":
        """Some of these steps, which are grouped by run. Each break in the order starts afresh."""
        return self._reordered(order, self.fresh[order] | _changes(order - np.arange(len(order))))

    def _reordered(self, order: Ints, fresh: Bools) -> "Steps":
        rows, states, *columns = vars(self).values()
        taken = Steps(rows, states, *(column[order] for column in columns))
        points = np.column_stack([taken.start, taken.start + 1]).ravel()
        needed = np.column_stack([fresh, np.ones_like(fresh)]).ravel()
        start = np.arange(len(order)) + fresh.cumsum() - 1
        return replace(taken, states=states[points[needed]], start=start, fresh=fresh)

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


def _changes(values: Ints) -> Bools:
    return np.append(True, values[1:] != values[:-1])
