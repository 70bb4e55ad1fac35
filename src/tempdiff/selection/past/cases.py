"""The rows on which forecasts from the past are fitted and compared, with what followed each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import GOLDEN_RATIO, Floats, Ints
from ...logs.chunks import Chunks, part_of
from ...logs.columns import Columns
from ...logs.log import Log
from ...steps import Feed, Filter, Rows
from ...steps.paths import Paths
from ...steps.returns import Returns
from ..cross_validation import CrossValidation

_FEWEST, _MOST, _PER_HORIZON = 10_000, 100_000, 1.5
_GRID_PER_MEMORY = 4
_AT_A_PAYOFF = 0.1  # the weight of such a row, or bursts of events would outweigh all other times


@dataclass(frozen=True)
class Cases:
    """The `returns` number their rows as `rows` gives them."""

    feed: Feed
    numbers: Ints  # of those rows in the feed's source, in order
    returns: Returns
    folds: Ints
    weights: Floats
    paths: Paths  # of all the log's steps, with no states
    starts: Ints  # each case's step there

    @classmethod
    def of(cls, feed: Feed, validation: CrossValidation) -> "Cases":
        source, stepper = feed.opened_on(), feed.stepper
        if stepper.interpolation.held:
            spacing = max(validation.folded.memory / _GRID_PER_MEMORY, feed.survey.duration / _MOST)
            longest = stepper.interpolation.max_gap
            source = source.through(lambda log: _with_grid(log, spacing, longest))
        steps = Feed.open(
            _numbered(source), feed.target, stepper.length, None, stepper.interpolation
        ).collect()
        order = np.argsort(steps.episode, kind="stable")
        returns = Returns.of(steps)
        paths, within = Paths.of(steps, returns.run, stepper.interpolation.held), feed.target.within
        returns = (paths.returns(within) if within else returns).take(order)
        nearest = _nearest_steps(validation, steps.rows[returns.rows])
        weights = validation.weights[nearest]
        if stepper.interpolation.held:
            weights = np.where(steps.rows.payoff[returns.rows] != 0, _AT_A_PAYOFF, 1.0) * weights
        count = np.clip(_PER_HORIZON * returns.horizons, _FEWEST, _MOST)
        chances = np.minimum(
            weights * min(count / weights.sum(), 1 / weights.max() / _AT_A_PAYOFF), 1
        )
        drawn = np.flatnonzero(np.arange(len(chances)) * GOLDEN_RATIO % 1 < chances)
        folds = validation.folded.fold[nearest]
        drawn = drawn[np.argsort(folds[drawn], kind="stable")]

        returns, serial = returns.take(drawn), steps.rows.state[:, 0].astype(np.int64)
        numbers, places = np.unique(serial[[returns.rows, returns.cut]], return_inverse=True)
        rows, cut = places.reshape(2, -1)
        feed = Feed.open(source, feed.target, interpolation=stepper.interpolation)
        weights = weights[drawn] / chances[drawn]
        returns = replace(returns, rows=rows, cut=cut)
        return cls(feed, numbers, returns, folds[drawn], weights, paths, order[drawn])

    @cached_property
    def plain(self) -> Rows:
        return self.rows(None)

    def rows(self, filter: Filter | None) -> Rows:
        parts, first = [], 0
        for rows in replace(self.feed, filter=filter).filtered_rows():
            wanted = slice(*np.searchsorted(self.numbers, [first, first + len(rows)]))
            parts.append(rows[self.numbers[wanted] - first])
            first += len(rows)
        return Rows.join(parts)

    def folds_in(self, validation: CrossValidation) -> Ints:
        """Each case's fold, in another reading of the same log."""
        return validation.folded.fold[_nearest_steps(validation, self.plain[self.returns.rows])]

    def by_fold(self, losses: Floats) -> Floats:
        """(folds, fits), from a row of losses for each fit."""
        return np.array([np.bincount(self.folds, each) for each in losses], np.float64).T


def _numbered(source: Chunks) -> Chunks:
    """With each row's number as its state."""

    def numbered(log: Log, first: int) -> Log:
        numbers = np.arange(first, first + len(log), dtype=np.float64)
        return log.changed(state=numbers[:, None], columns=Columns(("row",)))

    def read() -> Iterator[Log]:
        first = 0
        for chunk in source:
            yield numbered(chunk, first)
            first += len(chunk)

    chunks = Chunks(read)
    chunks.sample = replace(source.sample, log=numbered(source.sample.log, 0))
    return chunks


def _with_grid(log: Log, spacing: float, longest: float) -> Log:
    """An event log with more rows in its gaps, since the state moves on while nothing happens.

    Where they fall does not depend on the next event, or the state there would foretell it.
    """
    earlier, later = log.neighbours()
    gaps, lead = np.zeros(len(log)), np.arange(1, len(log) + 1) * GOLDEN_RATIO % 1
    gaps[earlier] = log.time[later] - log.time[earlier]
    counts = np.ceil(np.maximum(gaps * (gaps <= longest) / spacing - lead, 0)).astype(np.int64)
    copied = np.arange(len(log)).repeat(1 + counts)
    rank = np.arange(len(copied)) - np.searchsorted(copied, copied)
    rows = part_of(log, copied)
    time = rows.time + (rank > 0) * (rank - 1 + lead[copied]) * spacing
    return rows.changed(time=time, payoff=rows.payoff * (rank == 0))


def _nearest_steps(validation: CrossValidation, rows: Rows) -> Ints:
    """For each row, the last of the validation's steps that had begun by then in its run."""
    steps = validation.steps
    time = steps.rows.time[steps.first_row]
    earliest, span = time.min(), 2 * max(time.max(), rows.time.max()) - 2 * time.min() + 1e-300
    keys = steps.episode + (time - earliest) / span
    order = np.argsort(keys, kind="stable")
    places = np.searchsorted(keys[order], rows.episode + (rows.time - earliest) / span, "right")
    return np.asarray(order[np.maximum(places - 1, 0)])
