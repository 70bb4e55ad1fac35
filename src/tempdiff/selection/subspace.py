"""The few directions in a bank of running means that say all that it knows of the future.

They are the leading canonical variates of the past against the future, as in Larimore's
subspace identification.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..estimation.echo import regress
from .memories import Memories
from .series import ROWS_FITTED, Series, beyond, is_gain, standard, whitening

_YOUNG = 4.0  # of the longest memory
_EXACT = 0.003  # of a reading's surprise: less noise than this does not bias a one-step fit
_NEW = 0.01  # of a filtered reading's variance: with less of its own it is a copy of the others


class Subspace(NamedTuple):
    exact: list[int]  # the readings that lie in it, and so need no filter
    directions: Floats  # (past, k): the weights of the rest of it


def find_subspace(series: Series, memories: Memories, clues: Floats) -> Subspace:
    """Among the readings, the parts of the `memories` and their youth, in the readings' units."""
    scale, parts = series.table.std(axis=0), memories.parts(range(series.width))
    series = series.holding(standard(series.table))
    future = series.future(parts)
    size, length = future.shape[1], _YOUNG * max(sum(memories, ()), default=0.0)
    youth, many_starts = memories.youth(range(size), np.zeros(1)), series.starts_often(length)
    past = series.past(parts + youth * many_starts)
    # A future that is cut short would set the young rows apart from the old.
    paired = series.away_from("right", length / 2) if many_starts else series
    products = beyond(paired.products([np.ones((len(past), 1)), past], [future, clues]), 1)
    exact, directions = _predictive(products, past.shape[1], series.width)
    if youth and not many_starts:
        # With few starts to learn from, teach a restarted run to guess the state of the whole one.
        young = series.first(ROWS_FITTED).restarted(length).past(parts + youth)
        missed = (past[: len(young)] - young[:, :size]) @ directions
        directions = np.vstack([directions, regress(young[:, size:], missed)])
    return Subspace(exact, directions / np.resize(scale, len(directions))[:, None])


def _predictive(products: Floats, size: int, width: int) -> Subspace:
    """The products are of `size` columns of the past, then the future. Each has readings first."""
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
