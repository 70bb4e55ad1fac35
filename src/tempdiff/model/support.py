"""Where the data lie, saved as averages, so that a model's file holds no row of its log."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats
from ..bases.centers import spread_centers, squared_distances
from ..bases.features import require_shapes
from ..logs.columns import Columns
from ..steps import Survey

_ANCHORS = 24
_REACH = 1.25


@dataclass(frozen=True)
class Profile:
    """The mean of V over the rows with each of some readings of a column, and its 95% interval."""

    stops: Floats  # the readings, with categories as their codes
    values: Floats
    band: Floats | None  # the lower and the upper limits

    def __post_init__(self) -> None:
        require_shapes((self.stops, (len(self.values),)), (self.values, self.stops.shape))
        if self.band is not None:
            require_shapes((self.band, (2, len(self.stops))))


@dataclass(frozen=True)
class Support:
    """A state is inside if it is within each column's range, and near one of the anchors.

    A model that was just learned has a `sample` of its states. A file has the `profiles` that
    they gave in their place or, in format 1, `paths` through the data along each column.
    """

    low: Floats
    high: Floats
    whitening: Floats
    anchors: Floats
    radius: float
    sample: Floats | None = None
    profiles: tuple[Profile, ...] = ()
    paths: tuple[Floats, ...] = ()

    def __post_init__(self) -> None:
        require_shapes((self.high, self.low.shape), (self.whitening, 2 * self.low.shape))
        require_shapes(*((path, (len(path), *self.low.shape)) for path in self.paths))

    @classmethod
    def of(cls, survey: Survey, columns: Columns) -> "Support":
        states, low, high = survey.states, survey.low.copy(), survey.high.copy()
        labelled = np.isin(columns.state, list(columns.categories))
        span = np.where((high > low) & ~labelled, high - low, np.inf)
        scaled = (states - low) / span
        covariance = np.atleast_2d(np.cov(scaled.T, bias=True)) + 1e-4 * np.eye(len(low))
        whitening = np.linalg.cholesky(np.linalg.inv(covariance)) / span[:, None]
        white = (states - low) @ whitening
        anchors = spread_centers(white[:: len(white) // 512 + 1], _ANCHORS)
        radius = _REACH * float(np.sqrt(squared_distances(white, anchors).min(axis=1).max()))
        return cls(low, high, whitening, anchors, max(radius, 1.0), states)

    def within(self, low: Floats, high: Floats) -> "Support":
        return replace(self, low=np.maximum(self.low, low), high=np.minimum(self.high, high))

    def excludes(self, states: Floats) -> Bools:
        slack = 1e-9 * np.maximum(np.abs(self.low), np.abs(self.high))
        beyond = np.any((states < self.low - slack) | (states > self.high + slack), axis=1)
        white = (np.clip(states, self.low, self.high) - self.low) @ self.whitening
        with np.errstate(over="ignore"):
            far = squared_distances(white, self.anchors).min(axis=1) > self.radius**2
        return np.asarray(beyond | far)
