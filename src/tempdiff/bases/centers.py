"""Spreading centres over the states."""

import numpy as np

from ..arrays import Floats

_ROUNDS = 6


def squared_distances(points: Floats, centers: Floats) -> Floats:
    cross = points @ centers.T
    squared = np.sum(points**2, axis=1)[:, None] + np.sum(centers**2, axis=1) - 2 * cross
    return np.asarray(np.maximum(squared, 0.0))


def spread_centers(points: Floats, count: int) -> Floats:
    """k-means from a seeded k-means++ start. There are fewer if few points are distinct."""
    chosen = [len(points) // 2]
    nearest = np.full(len(points), np.inf)
    for draw in np.random.default_rng(0).random(count - 1):
        offsets = points - points[chosen[-1]]
        nearest = np.minimum(nearest, np.einsum("nd,nd->n", offsets, offsets))
        cumulative = nearest.cumsum()
        if cumulative[-1] < 1e-12:
            break
        chosen.append(int(np.searchsorted(cumulative, draw * cumulative[-1])))
    centers = points[chosen]
    # On a lattice of states distances tie, and rounding must not be what breaks the tie.
    handicap = 1e-8 * np.arange(len(centers))
    for _ in range(_ROUNDS):
        owner = np.argmin(np.sum(centers**2, axis=1) + handicap - points @ (2 * centers.T), axis=1)
        members = np.bincount(owner, minlength=len(centers))[:, None]
        sums = np.column_stack([np.bincount(owner, values, len(centers)) for values in points.T])
        centers = np.where(members > 0, sums / np.maximum(members, 1), centers)
    return centers


def spacing(centers: Floats) -> float:
    """The root-mean-square distance from a centre to its nearest neighbour."""
    if len(centers) == 1:
        return 1.0
    squared = squared_distances(centers, centers)
    np.fill_diagonal(squared, np.inf)
    return float(np.sqrt(squared.min(axis=1).mean())) or 1.0
