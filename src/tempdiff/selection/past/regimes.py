"""Finding settings that move most readings at once, and so hide what changes slowly."""

import numpy as np

from ...arrays import Floats, sample_indices
from ...bases.centers import spacing, squared_distances
from ...steps.past.regimes import Regimes
from ..cross_validation import CrossValidation

_STEPS_INSPECTED = 6000
_FEWEST_COLUMNS, _MOST_SETTINGS, _MOST_REGIMES, _FEWEST_ROWS = 4, 4, 32, 30
_SHARED = 0.9  # of the moves, which the settings must explain
_RADIUS = 0.2  # of a regime, in the settings' total spread
_APART = 0.1  # their spread, over the distance between them


def find_regimes(validation: CrossValidation, columns: list[int]) -> Regimes:
    """It has one regime and no settings unless the columns' moves are nearly all shared."""
    steps, sample = validation.steps, validation.sample
    some = steps.start[sample_indices(len(steps), _STEPS_INSPECTED)]
    readings, scale = steps.states[some][:, columns], sample.scale[columns]
    plane, none = readings.mean(axis=0)[None, None], np.empty((len(columns), 0))
    plain = Regimes(tuple(columns), none, np.empty((1, 0)), plane, scale[None])
    if len(columns) < _FEWEST_COLUMNS:
        return plain

    moves = (steps.states[some + 1][:, columns] - readings) / scale
    sizes, directions = (each[..., ::-1] for each in np.linalg.eigh(moves.T @ moves))
    count = 1 + int(np.count_nonzero(sizes.cumsum() < (1 + _SHARED) / 2 * sizes.sum()))
    count = min(count, _MOST_SETTINGS, len(columns) // 2)
    if not sizes[:count].sum() > _SHARED * sizes.sum():
        return plain
    axes = directions[:, :count] / scale[:, None] / np.sqrt(len(columns))
    settings = readings @ axes
    centers = _cover(settings)
    regime = squared_distances(settings, centers).argmin(axis=1)
    # Within regimes that stand apart, the settings move only with wear, which no slope may take.
    are_apart = np.mean((settings - centers[regime]) ** 2) < (_APART * spacing(centers)) ** 2
    planes, spreads = np.empty((len(centers), 1 + count, len(columns))), []
    for k, center in enumerate(centers):
        own = readings[regime == k]
        design = np.column_stack([np.ones(len(own)), settings[regime == k] - center])
        pull = np.diag([0.0, *[len(own) * (1e6 if are_apart else 1e-6)] * count])
        planes[k] = np.linalg.solve(design.T @ design + pull, design.T @ own)
        spreads.append(np.mean((own - design @ planes[k]) ** 2, axis=0))
    typical = np.mean(spreads, axis=0) + 1e-12 * scale**2
    spread = np.sqrt(0.9 * np.array(spreads) + 0.1 * typical)
    return Regimes(tuple(columns), axes, centers, planes, spread)


def _cover(points: Floats) -> Floats:
    """The means of groups that are each within a radius of one point."""
    nearest, group = np.full(len(points), np.inf), np.zeros(len(points), np.int64)
    for k in range(_MOST_REGIMES):
        if nearest.max() < _RADIUS**2:
            break
        distances = np.sum((points - points[nearest.argmax()]) ** 2, axis=1)
        group[distances < nearest], nearest = k, np.minimum(nearest, distances)
    sizes = np.bincount(group)
    large = np.flatnonzero(sizes >= min(_FEWEST_ROWS, sizes.max()))
    centers = np.array([points[group == k].mean(axis=0) for k in large])
    return np.asarray(centers[np.unique(squared_distances(points, centers).argmin(axis=1))])
