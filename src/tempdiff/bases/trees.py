"""Sums of regression trees, as plain arrays."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compiled
from ..errors import LogError
from .features import require_shapes


@dataclass(frozen=True)
class Forest:
    """Each array has a row for each tree. Node k leads to 2k + 1 or, past its threshold, 2k + 2."""

    columns: Ints
    thresholds: Floats
    leaves: Floats
    width: int  # of the inputs

    def __post_init__(self) -> None:
        trees, nodes = self.columns.shape
        require_shapes((self.thresholds, (trees, nodes)), (self.leaves, (trees, nodes + 1)))
        if nodes & (nodes + 1) or np.any((self.columns < 0) | (self.columns >= self.width)):
            raise LogError("these arrays do not make whole trees")

    def __call__(self, inputs: Floats) -> Floats:
        """`inputs` is (width, n)."""
        return _sum_leaves(inputs, self.columns, self.thresholds, self.leaves)


@compiled
def _sum_leaves(inputs: Floats, columns: Ints, thresholds: Floats, leaves: Floats) -> Floats:
    """A level at a time for all the rows, whose branches the processor can then overlap."""
    total, node = np.zeros(inputs.shape[1]), np.empty(inputs.shape[1], np.uint32)
    nodes = columns.shape[1]
    for tree in range(len(columns)):
        column, threshold, leaf, reached = columns[tree], thresholds[tree], leaves[tree], 0
        node[:] = 0
        while reached < nodes:
            for row in range(len(node)):
                k = node[row]
                node[row] = 2 * k + 1 + (inputs[np.uint32(column[k]), row] > threshold[k])
            reached = 2 * reached + 1
        for row in range(len(node)):
            total[row] += leaf[np.uint32(node[row] - nodes)]
    return total
