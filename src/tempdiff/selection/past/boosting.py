"""Boosted trees. Each forest leaves out some rows, which say when all of them stop growing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Bools, Floats, Ints, sample_indices
from ...bases.trees import Forest
from ...compiled import compiled
from ...threads import ordered_map

_DEPTH, _RATE, _LONGEST_STEP = 6, 0.1, 0.2
_BATCH, _MOST_BATCHES, _WORTHWHILE = 20, 6, 0.995  # trees; batches; the loss that a batch leaves
_ROWS, _MOST_ROWS, _COLUMNS = 0.4, 3000, 0.15  # what each tree, and each of its levels, may see
_ENOUGH_ROWS = 600  # of fewer, a tree sees nearly all
_PRIOR, _FEWEST_ROWS = 10.0, 10  # in a leaf: rows of no error that it is given, and real ones
_BINS, _ROWS_BINNED = 32, 1000
_COUNT_BITS = 20  # a histogram's cell holds its rows' count in these, and their sum above them

Bytes = NDArray[np.uint8]


class Binned(NamedTuple):
    edges: Floats  # (columns, bins − 1)
    codes: Bytes  # (columns, rows): how many edges lie below
    varying: Ints  # the columns that can be split

    @classmethod
    def of(cls, inputs: Floats) -> "Binned":
        ordered = np.sort(inputs[sample_indices(len(inputs), _ROWS_BINNED)].T)
        # The tails get bins of their own, since much of the squared error lies there.
        even = np.arange(1, _BINS) / _BINS
        levels = even / 2 + (1 - np.cos(np.pi * even)) / 4
        at = (levels * (ordered.shape[1] - 1)).astype(np.int64)
        edges = np.ascontiguousarray(ordered[:, at] + ordered[:, at + 1]) / 2
        codes = _encode(inputs, edges)
        return cls(edges, codes, np.flatnonzero(codes.min(axis=1) < codes.max(axis=1)))


@dataclass
class _Growing:
    binned: Binned
    outcomes: Floats
    weights: Floats
    held: Bools
    forecasts: Floats
    in_ratio: bool
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.trees: list[tuple[Ints, Ints, Floats]] = []
        self.held_out = [self.forecasts[self.held]]
        chances = self.weights * ~self.held
        # Rows are drawn in proportion to their weights, so that the trees need none.
        marks = (np.arange(len(chances)) + 0.5) / len(chances) * chances.sum()
        self._pool = self.rng.permutation(np.searchsorted(chances.cumsum(), marks))

    def grow(self) -> None:
        codes = self.binned.codes
        own = np.count_nonzero(~self.held)
        rows = 1 + int(np.clip(_ROWS * own, min(_ENOUGH_ROWS, 0.9 * own), _MOST_ROWS))
        starts = self.rng.integers(len(self._pool), size=_BATCH)
        varying = self.binned.varying
        tried = math.ceil(max(_COLUMNS * len(varying), math.sqrt(len(varying))))
        draws = self.rng.random((_BATCH, _DEPTH, len(varying)))
        offered = varying.take(np.argsort(draws)[..., :tried])
        self.trees.append(
            _boost(
                codes,
                self.outcomes,
                self.forecasts,
                self.in_ratio,
                self._pool,
                starts,
                rows,
                offered,
            )
        )
        self.held_out.append(self.forecasts[self.held])

    def forest(self, batches: int) -> Forest:
        columns, bins, leaves = map(np.concatenate, zip(*self.trees[:batches], strict=True))
        edges = np.pad(self.binned.edges, ((0, 0), (0, 1)), constant_values=np.inf)
        return Forest(columns, edges[columns, bins], leaves, len(edges))


class Problem(NamedTuple):
    """The `weights` are for fitting, and the `stakes` weigh the held-out squared errors."""

    inputs: Floats
    outcomes: Floats
    weights: Floats
    stakes: Floats
    in_ratio: bool  # then forecasts are logarithms of means


def boost(
    problem: Problem, group: Ints, starts: Floats, indices: Floats, threads: int | None
) -> tuple[Sequence[Forest], Floats]:
    """A forest without each `group`, and each row's forecast from the forest that left it out.

    Each forest adds to its own row of `starts`, and has its row of `indices` as the first input.
    Those must not have seen its group, or the trees would read the group's luck from them.
    """
    inputs, outcomes, weights, stakes, in_ratio = problem
    binned, forests = Binned.of(inputs), []
    for k, (start, index) in enumerate(zip(starts, indices, strict=True)):
        codes = binned.codes.copy()
        codes[0] = np.searchsorted(binned.edges[0], index)
        own, rng = binned._replace(codes=codes), np.random.default_rng(k)
        forests.append(_Growing(own, outcomes, weights, group == k, start.copy(), in_ratio, rng))

    def held_out(batches: int) -> Floats:
        forecasts = np.empty(len(outcomes))
        for each in forests:
            forecasts[each.held] = each.held_out[batches]
        return forecasts

    losses = [math.inf]
    while len(losses) <= _MOST_BATCHES and (
        len(losses) < 3 or losses[-1] < _WORTHWHILE * losses[-2]
    ):
        list(ordered_map(_Growing.grow, forests, threads))
        forecasts = held_out(len(losses))
        losses.append(
            float(stakes @ (outcomes - (np.exp(forecasts) if in_ratio else forecasts)) ** 2)
        )
    best = 1 + int(np.argmin(losses[1:]))
    return [each.forest(best) for each in forests], held_out(best)


@compiled
def _encode(inputs: Floats, edges: Floats) -> Bytes:
    codes = np.empty(inputs.shape[::-1], np.uint8)
    for row in range(len(inputs)):
        for k in range(len(edges)):
            below = 0
            for edge in range(edges.shape[1]):
                below += inputs[row, k] > edges[k, edge]
            codes[k, row] = below
    return codes


@compiled
def _boost(
    codes: Bytes,
    outcomes: Floats,
    forecasts: Floats,
    in_ratio: bool,
    pool: Ints,
    starts: Ints,
    size: int,
    offered: Ints,
) -> tuple[Ints, Ints, Floats]:
    """Add a tree for each of the `starts`, from `size` rows of the pool, and update `forecasts`.

    `offered[tree, level]` are the columns that may be split there.
    """
    trees, depth, _ = offered.shape
    nodes = 2**depth - 1
    columns, bins = np.zeros((trees, nodes), np.int64), np.full((trees, nodes), _BINS - 1)
    leaves = np.zeros((trees, nodes + 1))
    rows, errors, packed = np.empty(size, np.uint32), np.empty(size), np.empty(size, np.int64)
    node, place = np.empty(len(outcomes), np.uint32), np.empty(size, np.uint32)
    cells = np.empty((nodes + 1) * _BINS, np.int64)
    for tree in range(trees):
        for k in range(size):
            row = rows[k] = pool[(starts[tree] + k) % len(pool)]
            error = outcomes[row] - forecasts[row]
            errors[k] = outcomes[row] * math.exp(-forecasts[row]) - 1 if in_ratio else error
        unit = (np.abs(errors).max() + 1e-300) / 2**_COUNT_BITS
        for k in range(size):
            packed[k] = (np.int64(errors[k] / unit) << _COUNT_BITS) + 1
        node[:] = 0
        for level in range(depth):
            first, count = 2**level - 1, 2**level
            gains = np.zeros(count)
            for k in range(size):
                place[k] = (node[rows[k]] - first) * _BINS
            for column in offered[tree, level]:
                cells[: count * _BINS], code = 0, codes[column]
                for k in range(size):
                    cells[place[k] + code[rows[k]]] += packed[k]
                for j in range(count):
                    gain, edge = _best_split(cells[j * _BINS : (j + 1) * _BINS])
                    if gain > gains[j]:
                        gains[j], columns[tree, first + j], bins[tree, first + j] = (
                            gain,
                            column,
                            edge,
                        )
            split, edges = columns[tree], bins[tree]
            for row in range(len(node)):
                at = node[row]
                node[row] = 2 * at + 1 + (codes[np.uint32(split[at]), row] > edges[at])
        counts, leaf = np.full(nodes + 1, _PRIOR), leaves[tree]
        for k in range(size):
            leaf[node[rows[k]] - nodes] += errors[k]
            counts[node[rows[k]] - nodes] += 1
        leaf *= _RATE / counts
        if in_ratio:  # Newton's step overshoots where an outcome is many times its forecast
            leaf[:] = np.minimum(leaf, _LONGEST_STEP)
        for row in range(len(node)):
            forecasts[row] += leaf[np.uint32(node[row] - nodes)]
    return columns, bins, leaves


@compiled
def _best_split(cells: Ints) -> tuple[float, int]:
    """The fall in squared error, and the last bin on the left."""
    mask, whole, left, best, edge = 2**_COUNT_BITS - 1, cells.sum(), 0, 0.0, 0
    if whole & mask < 2 * _FEWEST_ROWS:
        return 0.0, 0
    for k in range(len(cells) - 1):
        left += cells[k]
        right = whole - left
        low, high = float(left >> _COUNT_BITS), float(right >> _COUNT_BITS)
        gain = low * low / ((left & mask) + _PRIOR) + high * high / ((right & mask) + _PRIOR)
        if gain > best and min(left & mask, right & mask) >= _FEWEST_ROWS:
            best, edge = gain, k
    return best - float(whole >> _COUNT_BITS) ** 2 / ((whole & mask) + _PRIOR), edge
