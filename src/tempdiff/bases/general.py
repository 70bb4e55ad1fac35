"""The basis that a learner gets if it is given none."""

import math
from dataclasses import dataclass

from .basis import Basis, ColumnBasis
from .combine import side_by_side
from .features import Features
from .gaussian import Gaussian
from .polynomial import Polynomial
from .sample import Sample

LINE_AND_BUMPS = Polynomial(1) + Gaussian(4)  # the line carries V into the tails
_MOST_CURVED, _MOST_CROSSED = 4, 10  # columns


@dataclass(frozen=True, repr=False, eq=False)
class General(ColumnBasis):
    """A quadratic and some bumps, or as much of that as the rows and the columns allow."""

    rows_per_feature: int = 100

    def place_on(self, sample: Sample) -> Features:
        count = sample.dimension
        parts: list[Basis] = [Polynomial(2), Gaussian(6)]
        if 1 < count <= _MOST_CURVED:
            parts += [Gaussian(4, columns=k) for k in range(count)]
        enough = len(sample.states) >= self.rows_per_feature * (math.comb(count + 2, 2) + 6)
        if count > _MOST_CROSSED or not enough:
            parts = [LINE_AND_BUMPS]
        return side_by_side([part.place(sample) for part in parts])

    def __repr__(self) -> str:
        return "the default basis"
