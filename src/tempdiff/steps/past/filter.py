"""The one filter: its parts add columns to each row, and it picks the state from those."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from ...errors import LogError
from ...logs.columns import Columns
from ...logs.log import Log
from ...logs.times import Timebase
from ..records import Rows
from ..runs import OpenRuns, resumed, split_at_endings

CLOCK = -1  # the source of a column that depends on time alone
_BLOCK_ROWS, _CARRIED = 8192, 2**20  # and the numbers that the runs of a block may carry


class Block(NamedTuple):
    """Rows on their way through a filter."""

    time: Floats
    origin: float  # what was subtracted from the times
    run: Ints  # each row's line in what the runs carry
    table: Floats  # the readings, the reward, the payoff, and then the columns of each part


class Part(ABC):
    """It reads some `columns` of the table, and of each run only the rows so far."""

    columns: tuple[int, ...]

    @property
    @abstractmethod
    def outputs(self) -> list[tuple[int, str]]:
        """For each column that it adds, the one that it stems from and what it is."""

    @property
    def carry(self) -> int:
        """How many numbers it keeps for each run. They are zero at first."""
        return 0

    @abstractmethod
    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        """Fill `added`, which has a row for each row. `carried` has one for each run."""


@dataclass(frozen=True, eq=False)
class Filter:
    """The state is the `kept` columns of the table. A `readout` mixes the last of them."""

    readings: Columns
    parts: tuple[Part, ...]
    kept: tuple[int, ...]
    readout: Floats | None = None

    def __post_init__(self) -> None:
        width = self.payoff + 1
        for part in self.parts:
            _require_within(part.columns, width)
            width += len(part.outputs)
        _require_within(self.kept, width)
        if self.readout is not None and (self.readout.ndim != 2 or self._passed < 0):
            raise LogError(f"a readout of {len(self.kept)} columns cannot be {self.readout.shape}")

    @classmethod
    def of(cls, readings: Columns) -> "Filter":
        """It passes the readings on."""
        return cls(readings, (), tuple(range(len(readings.state))))

    def adding(self, part: Part) -> "Filter":
        """With the part's columns after the others, in the table and in the state."""
        added = range(len(self.names), len(self.names) + len(part.outputs))
        return replace(self, parts=(*self.parts, part), kept=(*self.kept, *added))

    def passing(self, part: Part, skip: int) -> "Filter":
        """With the part's columns, but for the first few, in the state ahead of any readout."""
        passed, mixed = self.kept[: self._passed], self.kept[self._passed :]
        longer = self.adding(part)
        return replace(longer, kept=(*passed, *longer.kept[len(self.kept) + skip :], *mixed))

    @property
    def reward(self) -> int:
        """Its column in the table."""
        return len(self.readings.state)

    @property
    def payoff(self) -> int:
        return self.reward + 1

    @cached_property
    def names(self) -> list[str]:
        """Of the table's columns."""
        names = [*self.readings.state, "the reward", "the payoff"]
        for part in self.parts:
            names += [what if k == CLOCK else f"{names[k]}, {what}" for k, what in part.outputs]
        return names

    @cached_property
    def sources(self) -> Ints:
        """For each of the table's columns, the reading, reward, payoff or CLOCK behind it."""
        sources = list(range(self.payoff + 1))
        for part in self.parts:
            sources += [k if k == CLOCK else sources[k] for k, _ in part.outputs]
        return np.array(sources)

    @property
    def reads_earnings(self) -> bool:
        return bool((self.sources[list(self.kept)] >= self.reward).any())

    def can_read(self, log: Log) -> bool:
        """A constant in place of a reward that varied is a placeholder, and says nothing."""
        needed = np.isin([self.reward, self.payoff], self.sources[list(self.kept)])
        return bool(np.all(log.earnings_given | ~needed))

    @property
    def columns(self) -> Columns:
        names = tuple(self.names[k] for k in self.kept[: self._passed])
        if self.readout is not None:
            names += tuple(f"direction {k + 1}" for k in range(self.readout.shape[1]))
        labels = {name: each for name, each in self.readings.categories.items() if name in names}
        return replace(self.readings, state=names, categories=labels)

    @property
    def _passed(self) -> int:
        """How many of the kept columns are in the state as they are."""
        return len(self.kept) - (0 if self.readout is None else len(self.readout))

    def over(self, log: Log, timebase: Timebase) -> Rows:
        """A whole log's rows, in the unit of the `timebase`."""
        return Rows.join(list(self.blocks(log, timebase)))

    def blocks(self, log: Log, timebase: Timebase) -> Iterator[Rows]:
        """Those, a few at a time, since a state may be far wider than the readings."""
        rows = Rows.conformed(log.from_own_origin(), self.readings, replace(timebase, origin=0))
        run, first_rows = split_at_endings(rows)
        is_last = np.zeros(len(rows), np.bool_)
        is_last[len(run) - 1 - np.unique(run[::-1], return_index=True)[1]] = True
        numbered, runs = replace(rows, episode=run, terminal=is_last), OpenRuns()
        most_runs = _CARRIED // (1 + sum(part.carry for part in self.parts))
        length = int(np.clip(most_runs * len(rows) // len(first_rows), 1, _BLOCK_ROWS))
        for first in range(0, len(rows), length):
            block = slice(first, first + length)
            state = self.apply(numbered[block], runs, log.timebase.start_in(timebase)).state
            yield replace(rows[block], state=state)

    def apply(self, rows: Rows, runs: OpenRuns, origin: float) -> Rows:
        """The rows with their new state. `runs` goes on to the next rows.

        A run's number must not be used again after its end.
        """
        table = np.empty((len(rows), len(self.names)))
        table[:, : self.reward] = rows.state
        table[:, self.reward], table[:, self.payoff] = rows.reward, rows.payoff
        with resumed(runs, rows.episode, 1 + sum(p.carry for p in self.parts)) as (run, carried):
            block, column, place = (
                Block(np.array(rows.time), origin, run, table),
                self.payoff + 1,
                1,
            )
            for part in self.parts:
                width = len(part.outputs)
                own = carried[:, place : place + part.carry].copy()
                added = np.empty((len(rows), width))
                part.fill(block, own, added)
                table[:, column : column + width] = added
                carried[:, place : place + part.carry] = own
                column, place = column + width, place + part.carry
            carried[:, 0] = 1.0
            carried[run[rows.terminal], 0] = 0.0
        return replace(rows, state=self.read_out(table.take(self.kept, axis=1)))

    def read_out(self, kept: Floats) -> Floats:
        if self.readout is None:
            return kept
        return np.hstack([kept[:, : self._passed], kept[:, self._passed :] @ self.readout])


def _require_within(columns: tuple[int, ...], width: int) -> None:
    """Kernels do not check their indices."""
    if not all(0 <= k < width for k in columns):
        raise LogError(f"a filter with {width} columns cannot read the columns {columns}")
