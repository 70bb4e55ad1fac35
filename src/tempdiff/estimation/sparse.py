"""The moments' sums over the non-zero features alone."""

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compiled


@compiled
def add_sparse(
    columns: Ints,
    values: Floats,
    start: Ints,
    decay: Floats,
    reward: Floats,
    duration: Floats,
    level: Floats,
    weights: Floats,
    system: Floats,
    gram: Floats,
) -> None:
    """`level` is the constant's column of the differences."""
    nonzeros = columns.shape[1]
    where, amount = np.empty(2 * nonzeros, np.uint32), np.empty(2 * nonzeros)
    for step in range(len(start)):
        before, after = start[step], start[step] + 1
        where[0], amount[0] = 0, level[step]
        where[1], amount[1] = len(system), reward[step]
        count = 2
        for k in range(1, nonzeros):
            where[count], amount[count] = columns[before, k], -values[before, k]
            if columns[after, k] != columns[before, k]:
                count += 1
                where[count], amount[count] = columns[after, k], 0.0
            amount[count] += decay[step] * values[after, k]
            count += 1
        for k in range(nonzeros):
            row, z = system[np.uint32(columns[before, k])], weights[step] * values[before, k]
            for entry in range(count):
                row[where[entry]] += z * amount[entry]
            if len(gram):
                row = gram[columns[before, k]]
                for entry in range(nonzeros):
                    row[np.uint32(columns[before, entry])] += (
                        z * duration[step] * values[before, entry]
                    )
