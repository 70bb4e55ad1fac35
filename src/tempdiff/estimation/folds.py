"""Folds: stretches of a log that are long enough to be independent, and their moments."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ..arrays import Floats, Ints
from ..errors import LogError
from ..steps import Steps
from .estimate import Estimate
from .moments import NOTHING, Moments
from .shocks import shocks_are_shared

_FEWEST, _MOST = 8, 20
_MEMORIES_PER_FOLD = 4
_DEAL = (
    861_423_907  # a seed that no simulation will share, or its runs' luck would pick their folds
)
_MOST_PARTS, _MOST_NUMBERS = 32, 2**24


def fold_count(duration: float, memory: float) -> int:
    """The one rule: a fold is long beside the time for which errors stay alike."""
    return int(np.clip(duration / (_MEMORIES_PER_FOLD * memory), _FEWEST, _MOST))


@dataclass(frozen=True)
class FoldedSteps:
    """Steps in the order of their folds, and grouped by run within each."""

    steps: Steps
    edges: Ints
    memory: float
    folds_are_chronological: bool
    shared_memories: float | None = None  # that the clock spans, if few and the shocks are shared

    @classmethod
    def cut(cls, steps: Steps, memory: float) -> "FoldedSteps":
        steps, duration = steps.by_run(), float(steps.duration.sum())
        memory, time = max(memory, 4 * duration / len(steps)), steps.rows.time[steps.first_row]
        # Long runs on one clock may share their shocks, so only a stretch of time can be held out.
        # Short ones are held out whole, unless they are seen to share them.
        span = float(np.ptp(time))
        overlap, long = duration > 1.5 * span, span >= _FEWEST * _MEMORIES_PER_FOLD * memory
        if steps.ended.any():  # a stretch that is short beside a life holds only one part of it
            long = long and span >= _FEWEST * duration / int(steps.fresh.sum())
        shared = overlap and not long and shocks_are_shared(steps)
        fleet = shared or (overlap and long)
        count = fold_count(span if fleet else duration, memory)
        if fleet:
            fold = np.searchsorted(np.quantile(time, np.arange(1, count) / count), time)
            order = np.argsort(fold, kind="stable")
            edges = np.searchsorted(fold[order], np.arange(count + 1))
            return cls(
                steps.take(order), np.unique(edges), memory, True, span / memory if shared else None
            )
        in_order = bool((time[1:] >= time[:-1]).all())
        edges = np.arange(count + 1) * len(steps) // count
        if not in_order:
            steps, edges = _by_whole_runs(steps, edges)
        return cls(steps, np.unique(edges), memory, in_order)

    @property
    def spans(self) -> list[tuple[int, int]]:
        return list(pairwise(self.edges.tolist()))

    @cached_property
    def fold(self) -> Ints:
        """Of each step."""
        return np.arange(len(self.edges) - 1).repeat(np.diff(self.edges))

    def __iter__(self) -> Iterator[Steps]:
        return (self.steps.between(*span) for span in self.spans)

    def thinned(self, most: int) -> "FoldedSteps":
        """About this many steps at most, from the start of each fold."""
        if len(self.steps) <= most:
            return self
        share = most // len(self.spans)
        parts = [np.arange(first, min(stop, first + share)) for first, stop in self.spans]
        edges = np.cumsum([0, *map(len, parts)])
        return replace(self, steps=self.steps.take(np.concatenate(parts)), edges=edges)


def _by_whole_runs(steps: Steps, edges: Ints) -> tuple[Steps, Ints]:
    """Short runs dealt out at random, since a table may be sorted by how they turned out."""
    starts = np.flatnonzero(steps.fresh)
    lengths = np.diff(starts, append=len(steps))
    if lengths.max() > edges[1]:
        return steps, edges
    dealt = np.random.default_rng(_DEAL).permutation(len(starts))
    places = np.append(0, lengths[dealt].cumsum())
    order = np.arange(len(steps)) + np.repeat(starts[dealt] - places[:-1], lengths[dealt])
    return steps.take(order), places[np.searchsorted(places, edges)]


@dataclass
class Folds:
    """However many moments are added, few are kept: the lightest neighbours are merged."""

    half_life: float = math.inf
    parts: list[Moments] = field(default_factory=list)
    total: Moments = NOTHING

    def add(self, moments: Moments) -> None:
        self.total = self._merge(self.total, moments)
        self.parts.append(moments)
        self._merge_down_to(min(max(_MOST_NUMBERS // moments.system.size, 4), _MOST_PARTS))

    def coarsened(self, memory: float) -> "Folds":
        """Pieces that were cut before the log's length was known, as folds by the one rule."""
        folds = replace(self, parts=self.parts.copy())
        folds._merge_down_to(fold_count(self.total.duration, memory))
        return folds

    def solve(self, solution: Callable[[Moments], Floats]) -> Estimate:
        """It has no folds if the solution cannot do without one of them."""
        whole = solution(self.total)
        try:
            return Estimate(np.array([*map(solution, self._without_each()), whole]))
        except LogError:
            return Estimate(whole[None])

    def leaving_out(self) -> Moments:
        """The moments without each fold and last with all, along a first axis, to solve at once."""
        return Moments.stack([*self._without_each(), self.total])

    def before_each(self, first: int) -> Moments:
        """Likewise, all that precedes each fold from `first` on."""
        return Moments.stack(list(accumulate(self.parts, self._merge))[first - 1 :])

    def _without_each(self) -> Iterator[Moments]:
        """Adding up the others, rather than subtracting, keeps a zero exactly zero."""
        later = list(accumulate(self.parts[:0:-1], self._merge))
        if later:
            yield later.pop()
            for earlier in accumulate(self.parts[:-1], self._merge):
                yield self._merge(earlier, later.pop()) if later else earlier

    def _merge_down_to(self, count: int) -> None:
        while len(self.parts) > count:
            now = self.total.clock
            weights = [part.steps * part.kept_at(now, self.half_life) for part in self.parts]
            k = int(np.argmin(np.add(weights[1:], weights[:-1]).round(6)))
            self.parts[k : k + 2] = [self._merge(*self.parts[k : k + 2])]

    def _merge(self, older: Moments, newer: Moments) -> Moments:
        return older.merge(newer, self.half_life)
