"""Features that are whole fits under a link, which keeps V positive."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from .features import Features, require_shapes


@dataclass(frozen=True)
class Linked(Features):
    """`inner`'s φ, then max(φᵀc, 0) for each column c of `rectified`, then exp(φᵀc) for each of
    `logarithms`, where φᵀc stops at the `ceiling`.

    The columns are a fit and its replicates, so V and its jackknife stay linear in the features.
    """

    inner: Features
    rectified: Floats
    logarithms: Floats
    ceiling: float

    def __post_init__(self) -> None:
        fits = (self.rectified, self.logarithms)
        require_shapes(*((each, (self.inner.size, *each.shape[-1:])) for each in fits))
        size = self.inner.size + sum(each.shape[1] for each in fits)
        self._set_counts(size=size, dimension=self.inner.dimension)

    def __call__(self, states: Floats) -> Floats:
        features = self.inner(states)
        positive = np.maximum(features @ self.rectified, 0.0)
        exponential = np.exp(np.minimum(features @ self.logarithms, self.ceiling))
        return np.hstack([features, positive, exponential])

    def gradient(self, states: Floats) -> Floats:
        inner = self.inner.gradient(states)
        slopes = np.hstack([self.rectified, self.logarithms]).T @ inner
        return np.hstack([inner, self._steepness(states)[..., None] * slopes])

    def slope(self, states: Floats, coefficients: Floats) -> Floats:
        own, linked = np.split(coefficients, [self.inner.size])
        fits, steepness = np.hstack([self.rectified, self.logarithms]), self._steepness(states)
        slope = self.inner.slope(states, own)
        for k in np.flatnonzero(linked):
            slope += linked[k] * steepness[:, k, None] * self.inner.slope(states, fits[:, k].copy())
        return slope

    def _steepness(self, states: Floats) -> Floats:
        """The derivative of each link."""
        _, positive, exponential = np.split(
            self(states), np.cumsum([self.inner.size, self.rectified.shape[1]]), axis=1
        )
        return np.hstack([positive > 0, exponential * (exponential < np.exp(self.ceiling))])
