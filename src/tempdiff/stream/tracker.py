"""A model's values from the past, for rows that come a few at a time."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..model import ValueModel
from ..model.trust import Seen
from ..steps import RowBuffer, Rows
from ..steps.runs import OpenRuns, resumed

REPLAYED_ROWS = 4096  # at a time, since a filter's table is wide


class Tracked(NamedTuple):
    """For each row, what one model of the past needs."""

    state: Floats
    seen: Ints  # rows of its run so far
    is_new: Bools  # whether its run was new when first seen


@dataclass
class Tracker:
    """What each open run carries: to fill blanks, to count its rows, and for each filter."""

    model: ValueModel
    origin: float  # what was subtracted from the times
    carried: list[OpenRuns]

    @classmethod
    def after(cls, model: ValueModel, window: RowBuffer) -> "Tracker":
        """As if it had followed the rows that wait in the `window`."""
        tracker = cls(model, window.timebase.start, [{} for _ in range(2 + len(model.pasts))])
        rows, going = window.peek(window.waiting), set(window.run_numbers.values())
        rows = rows[np.isin(rows.episode, list(going))]
        for first in range(0, len(rows), REPLAYED_ROWS):
            tracker.advance(rows[first : first + REPLAYED_ROWS])
        return tracker

    def advance(self, rows: Rows) -> list[Tracked]:
        """For each of the model's `pasts`."""
        filling, counting, *filtering = self.carried
        rows = self.model.reader.filler.apply(rows, filling)
        seen, are_new = self._count(rows, counting)
        filters = [past.filter for past in self.model.pasts if past.filter]
        return [
            Tracked(filter.apply(rows, runs, self.origin).state, seen, is_new)
            for filter, runs, is_new in zip(filters, filtering, are_new, strict=True)
        ]

    def glance(self, rows: Rows) -> list[Tracked]:
        """As if each row were its run's next. They leave no mark."""
        numbers = list(enumerate(rows.episode.tolist()))
        copies = [{k: runs[run] for k, run in numbers if run in runs} for runs in self.carried]
        return replace(self, carried=copies).advance(replace(rows, episode=np.arange(len(rows))))

    def forget(self, run: int) -> None:
        for runs in self.carried:
            runs.pop(run, None)

    def values(self, stretches: list[list[Tracked]], alone: Floats) -> Floats:
        """A row gets the first model that it can feed: one with no reward cannot feed them all."""
        values, left = alone.copy(), np.isfinite(alone)
        for past, parts in zip(self.model.pasts, zip(*stretches, strict=True), strict=True):
            tracked = Tracked(*map(np.concatenate, zip(*parts, strict=True)))
            if (fed := left & np.isfinite(tracked.state).all(axis=1)).any():
                values[fed] = past.at(tracked.state[fed])
                if past.trust:
                    mixture = past.trust.after(tracked.seen[fed], tracked.is_new[fed])
                    values[fed] = mixture.of(alone[fed], values[fed])
                left &= ~fed
        return values

    def _count(self, rows: Rows, runs: OpenRuns) -> tuple[Ints, Bools]:
        """A run carries its number of rows and, for each of the `pasts`, whether it began new."""
        here, pasts = Seen.of(rows), self.model.pasts
        with resumed(runs, rows.episode, 1 + len(pasts)) as (run, carried):
            if len(first := np.unique(here.first[carried[run, 0] == 0])):
                start = self.origin + rows.time[first], self.model.at(rows.state[first])
                for k, past in enumerate(pasts, 1):
                    carried[run[first], k] = past.trust.is_new(*start) if past.trust else True
            before = carried[run].T
            carried[:, 0] += np.bincount(run)
            carried[run[rows.terminal], 0] = 0.0
        return before[0].astype(np.int64) + here.rows, before[1:] != 0
