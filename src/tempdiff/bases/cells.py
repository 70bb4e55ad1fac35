"""Features that mark which of a table's cells a state is in."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..compiled import compiled
from ..errors import LogError
from .features import MAX_FEATURES, SparseFeatures, require_shapes


@dataclass(frozen=True)
class Cells(SparseFeatures):
    """`cells` holds states, or bin numbers if there are `edges`, in lexicographic order."""

    cells: Floats
    edges: Floats

    def __post_init__(self) -> None:
        require_shapes((self.cells, (len(self.cells), len(self.edges))))
        self._set_counts(size=1 + len(self.cells), dimension=len(self.edges), nonzeros=2)

    @classmethod
    def occupied(cls, states: Floats, edges: Floats | None = None) -> "Cells":
        edges = np.empty((states.shape[1], 0)) if edges is None else edges
        cells, unseen = np.empty((0, states.shape[1])), _binned(states, edges)
        while len(unseen):  # sorting a few rows and looking up the rest beats sorting them all
            some = unseen[sample_indices(len(unseen), 2 * MAX_FEATURES)]
            cells = np.unique(np.vstack([cells, some]), axis=0)
            if len(cells) >= MAX_FEATURES:
                raise LogError(
                    f"an Indicator meets {MAX_FEATURES:,} or more distinct states, which is past "
                    "the limit: use a few bins, as in Indicator(bins=10), or a smooth basis"
                )
            unseen = unseen[_look_up(unseen, cells) < 0]
        return cls(cells, edges)

    def entries(self, states: Floats) -> tuple[Ints, Floats]:
        cell = _look_up(_binned(states, self.edges), self.cells)
        columns = np.column_stack([np.zeros_like(cell), 1 + np.maximum(cell, 0)])
        return columns, np.column_stack([np.ones(len(cell)), cell >= 0])

    def gradient(self, states: Floats) -> Floats:
        return np.zeros((len(states), self.size, self.dimension))


def _binned(states: Floats, edges: Floats) -> Floats:
    if edges.size == 0:
        return np.ascontiguousarray(states)
    bins = [np.searchsorted(*column) for column in zip(edges, states.T, strict=True)]
    return np.column_stack(bins).astype(np.float64)


@compiled
def _look_up(states: Floats, cells: Floats) -> Ints:
    """Each state's position among the sorted cells, or −1."""
    found = np.full(len(states), -1)
    for row in range(len(states)):
        low, high = 0, len(cells)
        while low < high:
            middle, k = (low + high) // 2, 0
            while k < cells.shape[1] and cells[middle, k] == states[row, k]:
                k += 1
            if k == cells.shape[1]:
                found[row] = middle
                break
            low, high = (middle + 1, high) if cells[middle, k] < states[row, k] else (low, middle)
    return found
