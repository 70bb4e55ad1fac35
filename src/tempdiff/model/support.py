"""Where the data lie, kept as averages, so that a model holds no row of its log."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats
from ..bases.centers import spread_centers, squared_distances
from ..bases.features import require_shapes
from ..logs.categories import code_of
from ..logs.columns import Columns
from ..steps import Survey

LEVELS = np.array([0.01, *np.arange(1, 20) / 20, 0.99])
MAX_PATHS = 12
_ANCHORS = 24
_REACH = 1.25


@dataclass(frozen=True)
class Support:
    """A state is inside if it is within each column's range, and near one of the anchors.

    `paths[k]` runs through the data along column k: at each of its quantiles or categories, the
    other columns take their usual values there.
    """

    low: Floats
    high: Floats
    whitening: Floats
    anchors: Floats
    radius: float
    paths: tuple[Floats, ...]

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
        paths = [_path(states, k, columns, labelled) for k in range(min(len(low), MAX_PATHS))]
        return cls(low, high, whitening, anchors, max(radius, 1.0), tuple(paths))

    def within(self, low: Floats, high: Floats) -> "Support":
        return replace(self, low=np.maximum(self.low, low), high=np.minimum(self.high, high))

    def excludes(self, states: Floats) -> Bools:
        slack = 1e-9 * np.maximum(np.abs(self.low), np.abs(self.high))
        beyond = np.any((states < self.low - slack) | (states > self.high + slack), axis=1)
        white = (np.clip(states, self.low, self.high) - self.low) @ self.whitening
        with np.errstate(over="ignore"):
            far = squared_distances(white, self.anchors).min(axis=1) > self.radius**2
        return np.asarray(beyond | far)


def _path(states: Floats, column: int, columns: Columns, labelled: Bools) -> Floats:
    others = np.flatnonzero(labelled & (np.arange(len(labelled)) != column))
    if len(others):  # hold the other categories at their commonest
        kinds, counts = np.unique(states[:, others], axis=0, return_counts=True)
        states = states[np.all(states[:, others] == kinds[counts.argmax()], axis=1)]
    ordered = states[np.argsort(states[:, column], kind="stable")]
    values = ordered[:, column]
    if labelled[column]:
        stops = np.array([code_of(label) for label in columns.categories[columns.state[column]]])
        first, last = np.searchsorted(values, stops), np.searchsorted(values, stops, "right")
    else:
        centre, reach = (LEVELS * (len(values) - 1)).round().astype(np.int64), len(values) // 20
        stops, first, last = values[centre], np.maximum(centre - reach, 0), centre + reach + 1
    path, scale = np.empty((len(stops), states.shape[1])), np.ptp(states, axis=0)
    scale[(scale == 0) | labelled | (np.arange(len(scale)) == column)] = np.inf
    columns_first = ordered.T.copy()  # which makes their sums several times faster
    for k, (start, stop) in enumerate(zip(first, last, strict=True)):
        near = columns_first[:, start:stop] if stop > start else columns_first
        path[k] = _typical(near, scale[:, None], path[k - 1] if k else near[:, 0])
    path[:, column] = stops
    return path


def _typical(states: Floats, scale: Floats, previous: Floats) -> Floats:
    """The mean of (d, n) states or, if that falls in a hole, the mean of those on one side."""
    offsets = states - states[:, :1]
    mean = offsets.mean(axis=1, keepdims=True)
    apart = np.abs(offsets - mean) / scale
    if np.any(apart.min(axis=1) > np.maximum(0.3 * apart.mean(axis=1), 0.02)):
        distances = np.sum(((states - previous[:, None]) / scale) ** 2, axis=0)
        nearest = np.argsort(distances, kind="stable")[: states.shape[1] // 4 + 1]
        mean = offsets[:, nearest].mean(axis=1, keepdims=True)
    return np.asarray(states[:, 0] + mean[:, 0])
