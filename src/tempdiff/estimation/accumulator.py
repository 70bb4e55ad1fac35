"""The one accumulator. Only it knows tiles, threads, clusters and forgetting."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..cluster import THREADS, Workers
from ..compiled import compiled
from ..steps import Feed, Steps
from ..threads import ordered_map
from .equation import TILE, Equation, Terms
from .folds import FoldedSteps, Folds
from .instruments import PLAIN, Instrument, Traces
from .moments import ABSENT, Moments, weights_by_age

_SMALL_PRODUCT = 10**6
_LONG_PIECE = 4096


def accumulate(
    equation: Equation,
    pieces: Iterable[Steps],
    instrument: Instrument = PLAIN,
    half_life: float = math.inf,
    gram_stride: int = 0,
    workers: Workers = THREADS,
) -> Folds:
    """A fold for each piece of steps, or fewer if those would be very many.

    `FoldedSteps` with a half-life of their own are weighted by that.
    """
    now = None
    if isinstance(pieces, FoldedSteps) and pieces.half_life < math.inf:
        half_life, now = pieces.half_life, pieces.now
    accumulator = Accumulator(equation, Traces.of(instrument), half_life, gram_stride, now)
    folds = Folds(half_life)
    for moments in accumulator.moments(pieces, workers):
        folds.add(moments)
    return folds


def all_steps(feed: Feed, sample: FoldedSteps) -> Iterable[Steps]:
    """The folds of the feed's sample if that is all there is, or else a pass over its source."""
    whole = feed.source is not None and feed.source.sample.is_whole
    return sample if whole else feed.pieces(steps.by_run() for steps in feed.read())


class _Tile(NamedTuple):
    piece: int
    steps: Steps
    now: float
    stride: int


@dataclass(frozen=True)
class Accumulator:
    """Sums an equation's terms, with a weight that halves with each `half_life` of age.

    G is summed over every `gram_stride`-th step of a long piece, and not at all for 0.
    """

    equation: Equation
    traces: Traces | None = None
    half_life: float = math.inf
    gram_stride: int = 0
    now: float | None = None  # ages count from here, or else from the end of each piece

    def moments(self, pieces: Iterable[Steps], workers: Workers) -> Iterator[Moments]:
        """Each piece's, in order."""
        if self.traces is not None:
            return self._traced(pieces, workers.threads)
        return workers.map(self.plain, map(Steps.compact, pieces) if workers.client else pieces)

    def plain(self, steps: Steps) -> Moments:
        """One piece's moments, with the plain z."""
        now = self._now(steps)
        weights = self.weights(steps, now)
        if sums := self.equation.sparse_sums(steps, weights, self.gram_stride > 0):
            return Moments(float(weights.sum()), float(weights @ steps.duration), now, *sums)
        tiles, stride = steps.tiles(self.equation.tile), self._stride(steps)
        return reduce(
            Moments.merge, (self.sum(t, self.equation.terms(t), now, stride) for t in tiles)
        )

    def weights(self, steps: Steps, now: float) -> Floats:
        return weights_by_age(now - steps.clock, self.half_life)

    def sum(self, steps: Steps, terms: Terms, now: float, stride: int) -> Moments:
        (features, z, differences), weights = terms, self.weights(steps, now)
        gram = one_step = scatter = ABSENT
        if self.half_life < math.inf:
            differences = differences * weights[:, None]
        if stride:
            gram = _squared(features[::stride], (stride * weights * steps.duration)[::stride])
        if self.traces and self.traces.instrument.lagged:
            one_step, scatter = cross(features, differences), _squared(features, weights)
        totals = float(weights.sum()), float(weights @ steps.duration), now
        return Moments(*totals, cross(z, differences), gram, one_step, scatter)

    def traced(self, steps: Steps, terms: Terms) -> Terms:
        """The terms with the instrument's z. The steps must come in order."""
        if self.traces is None:
            return terms
        trace = self.traces.advance(steps, terms.features)
        return terms._replace(z=self.equation.instrument(steps, trace))

    def _traced(self, pieces: Iterable[Steps], threads: int | None) -> Iterator[Moments]:
        """Threads fill the terms and multiply them. Between the two, the traces go in order."""
        tiles = (
            _Tile(number, tile, self._now(piece), self._stride(piece))
            for number, piece in enumerate(pieces)
            for tile in piece.tiles(self.equation.tile)
        )
        filled = ordered_map(lambda tile: (tile, self.equation.terms(tile.steps)), tiles, threads)
        jobs = ((tile, self.traced(tile.steps, terms)) for tile, terms in filled)

        def summed(job: tuple[_Tile, Terms]) -> tuple[int, Moments]:
            (piece, steps, now, stride), terms = job
            return piece, self.sum(steps, terms, now, stride)

        for _, piece in groupby(ordered_map(summed, jobs, threads), itemgetter(0)):
            yield reduce(Moments.merge, map(itemgetter(1), piece))

    def _now(self, piece: Steps) -> float:
        return float(piece.clock.max()) if self.now is None else self.now

    def _stride(self, steps: Steps) -> int:
        return self.gram_stride if len(steps) >= _LONG_PIECE else min(self.gram_stride, 1)


def accumulate_ahead(
    equation: Equation, folded: FoldedSteps, memories: Floats, workers: Workers
) -> Folds:
    """Each fold's systems, (memories, features, columns), for several traces at once.

    It takes the forward view: Σ zδ = Σ φ(x) × (the errors to come, fading with the memory). A
    fold is then a regression of its own states, and with endless memory its targets are returns.
    """
    pieces = map(Steps.compact, folded) if workers.client else folded
    summed = partial(_sum_ahead, equation, memories, folded.now, folded.half_life)
    parts = list(workers.map(summed, pieces))
    return Folds(math.inf, parts, reduce(Moments.merge, parts))


def _sum_ahead(
    equation: Equation, memories: Floats, now: float, half_life: float, steps: Steps
) -> Moments:
    weights, to_come = weights_by_age(now - steps.clock, half_life), np.empty((0, 0))
    total = Moments(float(weights.sum()), float(weights @ steps.duration), 0.0)
    fading = np.zeros((len(steps), len(memories)))
    carried = np.append(~steps.fresh[1:], False) * steps.decay
    fading[:, 1:] = carried[:, None] * np.exp(-steps.duration[:, None] / memories[1:])
    for first in reversed(range(0, len(steps), TILE)):
        _, z, differences = equation.terms(steps.between(first, min(first + TILE, len(steps))))
        to_come = to_come if to_come.size else np.zeros((len(memories), differences.shape[1]))
        ahead = add_errors_to_come(differences, fading[first : first + TILE], to_come)
        weighted = z * weights[first : first + TILE, None] if half_life < math.inf else z
        sums = weighted.T @ ahead.reshape(len(z), -1)
        total = total.merge(Moments(0, 0, 0, sums, scatter=weighted.T @ z))
    return replace(total, system=total.system.reshape(-1, *to_come.shape).swapaxes(0, 1))


@compiled
def add_errors_to_come(differences: Floats, fading: Floats, to_come: Floats) -> Floats:
    """Backwards through the steps, add to each the faded sum of those that follow."""
    accumulated = np.empty((len(differences), len(to_come), differences.shape[1]))
    for step in range(len(differences) - 1, -1, -1):
        for memory in range(len(to_come)):
            fade, running, kept = fading[step, memory], to_come[memory], accumulated[step, memory]
            for k in range(len(running)):
                kept[k] = running[k] = differences[step, k] + fade * running[k]
    return accumulated


def _squared(features: Floats, weights: Floats) -> Floats:
    rooted = features * np.sqrt(weights)[:, None]
    return np.asarray(rooted.T @ rooted)


def cross(left: Floats, right: Floats) -> Floats:
    """leftᵀ right. OpenBLAS has a faster path for small products, so narrow ones are cut short."""
    rows = _SMALL_PRODUCT // (left.shape[1] * right.shape[1])
    batches = -(-len(left) // max(rows, 1))
    if rows < 100 or batches < 2:
        return left.T @ right
    whole = len(left) // batches * batches
    lefts, rights = (each[:whole].reshape(batches, -1, each.shape[1]) for each in (left, right))
    product: Floats = (lefts.swapaxes(1, 2) @ rights).sum(axis=0)
    return product + left[whole:].T @ right[whole:] if whole < len(left) else product
