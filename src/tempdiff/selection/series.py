"""A sample of a log's rows, run by run, on which the past is set against the future."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..steps import Feed, Rows
from ..steps.past.filter import Block, Part
from ..steps.runs import split_at_endings
from .cross_validation import CrossValidation

ROWS_FITTED = 30_000  # enough for a regression with few unknowns
_FOLDS, _MANY_RUNS = 20, 200
_SURE = 2.0  # standard errors
_ROUNDING = 1e-9  # of a column's variance


@dataclass(frozen=True)
class Series:
    """Terminal rows are left out, since their readings mean nothing."""

    time: Floats
    run: Ints
    table: Floats  # the readings, with outliers tamed, and the reward
    goes_on: Bools  # whether the next row follows in the same run, with no outage between

    @classmethod
    def of(cls, feed: Feed, validation: CrossValidation, most: int) -> "Series":
        """At most about this many rows, in a stretch for each fold."""
        assert feed.source is not None
        rows = Rows.of(feed.source.sample.log)
        run = split_at_endings(rows)[0]
        order = np.argsort(run, kind="stable")
        places = np.flatnonzero(~(rows.terminal | rows.closing)[order])
        if len(places) > most:
            places = np.concatenate([p[: most // _FOLDS] for p in np.array_split(places, _FOLDS)])
        kept = order[places]
        time, states = rows.time[kept], np.clip(rows.state.take(kept, axis=0), *validation.box)
        begins = np.append(True, (np.diff(run[kept]) != 0) | (np.diff(places) != 1))
        goes_on = ~begins[1:] & (np.diff(time) <= feed.stepper.interpolation.max_gap)
        table = np.column_stack([states, rows.reward[kept]])
        return cls(time, begins.cumsum() - 1, table, np.append(goes_on, False))

    @cached_property
    def gaps(self) -> Floats:
        return np.diff(self.time)[self.goes_on[:-1]]

    @property
    def width(self) -> int:
        return int(self.table.shape[1])

    def holding(self, table: Floats) -> "Series":
        return replace(self, table=table)

    def starts_often(self, youth: float) -> bool:
        """Whether runs younger than this are many, and hold a fair share of the time."""
        return bool(self.run[-1] > _MANY_RUNS and self.run[-1] * youth > 0.2 * self.gaps.sum())

    def away_from(self, side: Literal["left", "right"], length: float) -> "Series":
        """Without the rows that are this near a run's start or end, though half are kept."""
        edge = np.searchsorted(self.run, self.run, side) - (side == "right")
        far = np.abs(self.time[edge] - self.time)
        return replace(
            self, goes_on=self.goes_on & (far >= min(length, float(np.median(far[self.goes_on]))))
        )

    def first(self, count: int) -> "Series":
        return Series(self.time[:count], self.run[:count], self.table[:count], self.goes_on[:count])

    def restarted(self, length: float) -> "Series":
        """Cut into runs that are about this long at most."""
        piece = (self.time - self.time[np.searchsorted(self.run, self.run)]) // length
        begins = np.append(True, (np.diff(self.run) != 0) | (np.diff(piece) != 0))
        return replace(self, run=begins.cumsum() - 1)

    def past(self, parts: Sequence[Part]) -> Floats:
        """The table, and then what these parts make of it."""
        edges = np.cumsum([self.width, *(len(part.outputs) for part in parts)])
        bank = np.empty((len(self.time), edges[-1]))
        block = Block(self.time, 0.0, self.run, bank)
        bank[:, : self.width] = self.table
        for part, (first, stop) in zip(parts, pairwise(edges), strict=True):
            part.fill(block, np.zeros((self.run.max() + 1, part.carry)), bank[:, first:stop])
        return bank

    def future(self, parts: Sequence[Part]) -> Floats:
        """Likewise, from the end of each run backwards."""
        backwards = replace(
            self, time=-self.time[::-1], run=self.run[::-1].copy(), table=self.table[::-1]
        )
        return backwards.past(parts)[::-1]

    def products(self, now: list[Floats], then: list[Floats]) -> Floats:
        """(folds, k, k): the sums of products of columns, those of `then` from the next row."""
        sums, columns = [], [*now, *(each[1:] for each in then)]
        for first, stop in pairwise((len(self.time) - 1) * k // _FOLDS for k in range(_FOLDS + 1)):
            piece = np.hstack([each[first:stop] for each in columns])
            piece[~self.goes_on[first:stop]] = 0.0
            sums.append(piece.T @ piece)
        return np.array(sums) / np.count_nonzero(self.goes_on)


def standard(table: Floats) -> Floats:
    columns = np.ascontiguousarray(table.T)  # NumPy is slow to sum down a narrow table
    columns = columns - columns.mean(axis=1)[:, None]
    return np.asarray(columns.T / (columns.std(axis=1) + 1e-300))


def beyond(products: Floats, count: int) -> Floats:
    """The products of what the first `count` columns leave unexplained in the others."""
    total = products.sum(axis=0)
    # A firmer ridge keeps the weights small, and with them the rounding in the result.
    weights = -np.linalg.solve(steadied(total[:count, :count], 100.0), total[:count, count:])
    weights = np.vstack([weights, np.eye(weights.shape[1])])
    return np.asarray(weights.T @ products @ weights)


def steadied(products: Floats, firmness: float = 1.0) -> Floats:
    """Invertible, if they are of standardised columns."""
    return np.asarray(products + firmness * _ROUNDING * np.eye(products.shape[-1]))


def whitening(products: Floats) -> Floats:
    """Weights that make the columns uncorrelated, and of unit size."""
    return np.asarray(np.linalg.inv(np.linalg.cholesky(steadied(products))).swapaxes(-1, -2))


def is_gain(gains: Floats, margin: float = _SURE) -> bool:
    """Whether these held-out gains, one for each fold, are positive beyond chance."""
    return bool(gains.mean() > margin * gains.std(ddof=1) / np.sqrt(len(gains)) + _ROUNDING)
