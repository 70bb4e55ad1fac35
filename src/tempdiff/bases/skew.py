"""Placing features where skewed or heavy-tailed columns look Gaussian."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ..arrays import Floats
from .combine import OnColumns, Unskewed
from .features import Features
from .sample import Sample

_LEVELS = (np.arange(100) + 0.5) / 100
_SCORES = np.array([NormalDist().inv_cdf(level) for level in _LEVELS])
# The maps on trial, in standard deviations from the mean. The first is all but linear.
_ORIGINS, _WIDTHS = (
    each.ravel() for each in np.meshgrid(np.linspace(-3, 3, 25), [1000, 2, 1, 0.5, 0.25, 0.1])
)
_FAR_FROM_GAUSSIAN, _WORTHWHILE = 0.03, 0.5


@dataclass(frozen=True)
class Skew:
    """A map asinh((x − origin) / width) for each of some `columns`."""

    sample: Sample
    columns: list[int]
    origin: Floats
    width: Floats
    is_marked: bool  # in any of them

    @classmethod
    def of(cls, sample: Sample, columns: list[int]) -> "Skew":
        quantiles = np.quantile(sample.standardise(sample.subset)[:, columns], _LEVELS, axis=0)
        mapped = np.arcsinh((quantiles[..., None] - _ORIGINS) / _WIDTHS)  # (levels, columns, maps)
        spread = mapped.var(axis=0) * _SCORES.var() + 1e-300
        unexplained = 1 - (np.tensordot(_SCORES, mapped, 1) / len(_SCORES)) ** 2 / spread
        as_read, least = unexplained[:, 0], unexplained.min(axis=1)
        marked = (as_read > _FAR_FROM_GAUSSIAN) & (least < _WORTHWHILE * as_read)
        best = np.where(marked, unexplained.argmin(axis=1), 0)
        center, scale = sample.center[columns], sample.scale[columns]
        origin, width = center + scale * _ORIGINS[best], scale * _WIDTHS[best]
        return cls(sample, columns, origin, width, bool(marked.any()))

    def place(self, place: Callable[[Sample], Features]) -> Features:
        """The features that `place` makes of the mapped columns."""
        states, names = self.sample.subset[:, self.columns], tuple(map(str, self.columns))
        if self.is_marked:
            states = np.arcsinh((states - self.origin) / self.width)
        features = place(Sample(states, names, complete=False))
        if self.is_marked:
            features = Unskewed(features, self.origin, self.width)
        return OnColumns(features, tuple(self.columns), self.sample.dimension)
