"""Folds: stretches of a log that are long enough to be independent, and their moments."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ..arrays import GOLDEN_RATIO, Bools, Floats, Ints, sample_indices
from ..errors import LogError
from ..steps import Steps
from .estimate import Estimate
from .moments import NOTHING, Moments, weights_by_age
from .shocks import shocks_are_shared

_FEWEST, _MOST = 8, 20
_MEMORIES_PER_FOLD = 4
_DEAL = (
    861_423_907  # a seed that no simulation will share, or its runs' luck would pick their folds
)
_MOST_PARTS, _MOST_NUMBERS = 32, 2**24
_FAINT = 1 / 32  # a weight: all the steps that are older still hold 3% of the total


def fold_count(duration: float, memory: float) -> int:
    """The one rule: a fold is long beside the time for which errors stay alike."""
    return int(np.clip(duration / (_MEMORIES_PER_FOLD * memory), _FEWEST, _MOST))


@dataclass(frozen=True)
class FoldedSteps:
    """Steps in the order of their folds, and grouped by run within each.

    With a `half_life`, the folds have equal weight, so the older ones are longer.
    """

    steps: Steps
    edges: Ints
    memory: float
    folds_are_chronological: bool
    shared_memories: float | None = None  # that the clock spans, if few and the shocks are shared
    half_life: float = math.inf
    now: float = 0.0  # the clock at which a step has full weight

    @classmethod
    def cut(cls, steps: Steps, memory: float, half_life: float = math.inf) -> "FoldedSteps":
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
        now = float(steps.clock.max())
        weights = weights_by_age(now - steps.clock, half_life)
        count = fold_count((span if fleet else duration) * _effective_share(weights), memory)
        if fleet:
            shares = np.arange(1, count) / count
            if half_life < math.inf:
                shares = _equal_parts(weights[np.argsort(time)], count)[1:-1] / len(time)
            fold = np.searchsorted(np.quantile(time, shares), time)
            order = np.argsort(fold, kind="stable")
            edges = np.searchsorted(fold[order], np.arange(count + 1))
            memories = span / memory if shared else None
            return cls(steps.take(order), np.unique(edges), memory, True, memories, half_life, now)
        in_order = bool((time[1:] >= time[:-1]).all())
        edges = _edges(weights, count)
        if not in_order:
            steps, edges = _by_whole_runs(steps, weights, edges)
        return cls(steps, np.unique(edges), memory, in_order, None, half_life, now)

    @cached_property
    def weights(self) -> Floats:
        """Of each step. `accumulate` applies them."""
        return weights_by_age(self.now - self.steps.clock, self.half_life)

    @cached_property
    def effective_share(self) -> float:
        return _effective_share(self.weights)

    @cached_property
    def drawn(self) -> Bools:
        """Each step with its weight as its chance, so that those drawn need no weights."""
        return np.asarray(np.arange(len(self.steps)) * GOLDEN_RATIO % 1 < self.weights)

    def sample(self, most: int) -> Ints:
        """At most this many of those, spread evenly."""
        drawn = np.flatnonzero(self.drawn)
        return drawn[sample_indices(len(drawn), most)]

    @property
    def spans(self) -> list[tuple[int, int]]:
        return list(pairwise(self.edges.tolist()))

    @cached_property
    def fold(self) -> Ints:
        """Of each step."""
        return np.arange(len(self.edges) - 1).repeat(np.diff(self.edges))

    def __iter__(self) -> Iterator[Steps]:
        return (self.steps.between(*span) for span in self.spans)

    @cached_property
    def remembered(self) -> "FoldedSteps":
        """Without the steps that are all but forgotten, for tests that take no weights."""
        if self.weights.min() >= _FAINT:
            return self
        folds = [(first, self.weights[first:stop]) for first, stop in self.spans]
        return self._of([k + np.flatnonzero(w >= min(_FAINT, w.max() / 2)) for k, w in folds])

    def thinned(self, most: int) -> "FoldedSteps":
        """About this many remembered steps at most, from the start of each fold."""
        kept, share = self.remembered, most // len(self.spans)
        if len(kept.steps) <= most:
            return kept
        return kept._of([np.arange(first, min(stop, first + share)) for first, stop in kept.spans])

    def spread(self, most: int) -> "FoldedSteps":
        """About this many steps at most, from all over each fold."""
        if len(self.steps) <= most:
            return self
        share = most / len(self.steps)
        spans = ((first, stop - first) for first, stop in self.spans)
        return self._of([k + sample_indices(n, math.ceil(share * n)) for k, n in spans])

    def _of(self, parts: list[Ints]) -> "FoldedSteps":
        edges = np.cumsum([0, *map(len, parts)])
        return replace(self, steps=self.steps.take(np.concatenate(parts)), edges=edges)


def _effective_share(weights: Floats) -> float:
    """The share of the steps that, with equal weights, would give a mean as much noise."""
    return float(weights.mean() ** 2 / np.mean(weights**2))


def _equal_parts(weights: Floats, count: int) -> Floats:
    """The places, in steps and fractions of one, that cut the weights into equal totals."""
    totals = np.append(0.0, weights.cumsum())
    return np.interp(np.linspace(0, totals[-1], count + 1), totals, np.arange(len(totals)))


def _edges(weights: Floats, count: int) -> Ints:
    inner = (_equal_parts(weights, count)[1:-1] + 1e-3).astype(np.int64)
    return np.concatenate([[0], inner, [len(weights)]])


def _by_whole_runs(steps: Steps, weights: Floats, edges: Ints) -> tuple[Steps, Ints]:
    """Short runs dealt out at random, since a table may be sorted by how they turned out."""
    starts = np.flatnonzero(steps.fresh)
    lengths = np.diff(starts, append=len(steps))
    if np.add.reduceat(weights, starts).max() > weights.sum() / (len(edges) - 1):
        return steps, edges
    dealt = np.random.default_rng(_DEAL).permutation(len(starts))
    places = np.append(0, lengths[dealt].cumsum())
    order = np.arange(len(steps)) + np.repeat(starts[dealt] - places[:-1], lengths[dealt])
    return steps.take(order), places[
        np.searchsorted(places, _edges(weights[order], len(edges) - 1))
    ]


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
