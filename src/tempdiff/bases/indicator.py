"""One feature for each distinct state, or for each cell of a grid: a table of values."""

from dataclasses import dataclass

import numpy as np

from .basis import ColumnBasis, require_count
from .cells import Cells
from .features import Features, require_size
from .sample import Sample


@dataclass(frozen=True, repr=False, eq=False)
class Indicator(ColumnBasis):
    """A value for each distinct state or, with `bins`, for each occupied cell between quantiles.

    A state that was not seen when the basis was placed has only the constant.
    """

    bins: int | None = None

    @property
    def takes_categories(self) -> bool:
        return self.bins is None

    def place_on(self, sample: Sample) -> Features:
        if self.bins is None:
            return Cells.occupied(sample.states)
        require_count(self.bins, "bins", 2)
        require_size(self.bins, self)
        levels = np.arange(1, self.bins) / self.bins
        edges = np.quantile(sample.subset, levels, axis=0, method="lower").T
        return Cells.occupied(sample.states, edges)
