"""The array types that every package shares, and sampling from them."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# The fractional parts of its multiples spread evenly, and never lock onto a cycle in the data.
GOLDEN_RATIO = 0.6180339887498949


def sample_indices(length: int, size: int) -> Ints:
    """At most `size` sorted indices, spread over `length`, and the same on every call.

    They are jittered, since an even stride can lock onto a cycle in the data.
    """
    if length <= size:
        return np.arange(length)
    edges = np.arange(size + 1) * length // size
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])
