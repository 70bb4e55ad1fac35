"""Features that are whole forecasts: linear ones, and boosted trees."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import LogError
from .features import Features, require_shapes
from .trees import Forest


@dataclass(frozen=True)
class Forecasts(Features):
    """The constant, φᵀc for each column c of `linear`, and φᵀ`start` plus each of the `forests`.

    The forests read φᵀ`index` in place of φ's constant. With a `ceiling`, all these are logarithms,
    which stop there. The columns are a fit and its replicates, so V and its jackknife stay linear
    in the features.
    """

    inner: Features
    linear: Floats
    start: Floats
    index: Floats
    forests: tuple[Forest, ...]
    ceiling: float | None

    def __post_init__(self) -> None:
        shape, count = (self.inner.size,), self.linear.shape[-1]
        require_shapes((self.linear, (*shape, count)), (self.start, shape), (self.index, shape))
        if any(forest.width != self.inner.size for forest in self.forests):
            raise LogError("the trees do not suit these features")
        self._set_counts(size=1 + count + len(self.forests), dimension=self.inner.dimension)

    def __call__(self, states: Floats) -> Floats:
        inputs = self.inner(states)
        linear, start = inputs @ self.linear, inputs @ self.start
        inputs[:, 0] = inputs @ self.index
        by_column = inputs.T.copy()
        forecasts = np.column_stack([linear, *(start + each(by_column) for each in self.forests)])
        if self.ceiling is not None:
            forecasts = np.exp(np.minimum(forecasts, self.ceiling))
        return np.column_stack([np.ones(len(states)), forecasts])

    def gradient(self, states: Floats) -> Floats:
        raise LogError("trees have no gradient: ask for that of the reading alone")
