"""The few directions in a bank of running means that say all that it knows of the future.

They are the leading canonical variates of the past against the future, as in Larimore's
subspace identification.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .series import is_gain, whitening

_EXACT = 0.003  # of a reading's surprise: less noise than this does not bias a one-step fit
_NEW = 0.01  # of a filtered reading's variance: with less of its own it is a copy of the others


class Subspace(NamedTuple):
    exact: list[int]  # the readings that lie in it, and so need no filter
    directions: Floats  # (past, k): the weights of the rest of it


def predictive_subspace(products: Floats, size: int, width: int) -> Subspace:
    """From each fold's products of `size` columns of the past and those of the future.

    Both begin with the same `width` readings.
    """
    total, (variates, rank) = products.sum(axis=0), _canonical_variates(products, size)
    subspace = _in_terms_of_readings(total, variates[:, :rank], width)
    if subspace.directions.size or size == width:
        return subspace
    # The memories were seen to help, so there is something beyond the readings.
    return _in_terms_of_readings(total, variates[:, : rank + 1], width)


def _in_terms_of_readings(total: Floats, basis: Floats, width: int) -> Subspace:
    size = len(basis)
    # Where each reading, and its next value, falls in the subspace.
    now, then = basis.T @ total[:size, :width], basis.T @ total[:size, size : size + width]
    noise = np.diag(total)[:width] - np.sum(now**2, axis=0)
    surprise = np.diag(total)[size : size + width] - np.sum(then**2, axis=0)
    exact = np.flatnonzero(noise < _EXACT * surprise).tolist()

    # V is simplest in terms of the readings, so the axes are their filtered values where possible.
    axes = now[:, exact]
    for reading in now.T:
        own = reading - axes @ np.linalg.lstsq(axes, reading)[0]
        if own @ own > _NEW * max(reading @ reading, _NEW):
            axes = np.column_stack([axes, reading])
    hidden = np.linalg.qr(axes, "complete")[0][:, axes.shape[1] :]
    return Subspace(exact, basis @ np.hstack([axes[:, len(exact) :], hidden]))


def _canonical_variates(products: Floats, size: int) -> tuple[Floats, int]:
    """Their weights, and how many of them foretell their partners on held-out folds."""
    total = products.sum(axis=0)
    rest = np.concatenate([total - products, total[None]])
    past, future = whitening(rest[:, :size, :size]), whitening(rest[:, size:, size:])
    cross = past.swapaxes(1, 2) @ rest[:, :size, size:] @ future
    left, correlations, right = np.linalg.svd(cross, full_matrices=False)
    past, future = past @ left, future @ right.swapaxes(1, 2)
    forecasts = (past * correlations[:, None])[:-1]
    errors = products[:, :size, :size] @ forecasts - 2 * products[:, :size, size:] @ future[:-1]
    gains = -np.sum(forecasts * errors, axis=1)
    rank = next((k for k, gain in enumerate(gains.T) if not is_gain(gain)), gains.shape[1])
    return past[-1], rank
