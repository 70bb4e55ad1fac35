"""Judging fits by what each fold says when it is held out. Losses are (folds, fits) arrays."""

import numpy as np

from ..arrays import Floats
from ..estimation import Estimate

_RESAMPLINGS = 400


def held_out_losses(fits: Floats, reference: Estimate, metrics: Floats, caution: float) -> Floats:
    """The squared distance of (fits, folds + 1, features) from what the held-out fold says V is.

    The fold speaks through its influence on a flexible `reference` fit. If that is a regression
    on returns, this is the usual loss against realised returns; if it is one-step learning, this
    estimates the same distance with less noise. Each fit also pays `caution` times its variance.
    """
    metric, without = metrics.sum(axis=0), reference.fits[:-1]
    losses = squared_errors(fits[:, :-1] - without, metrics, (reference.value - without) @ metric)
    variances = np.array([Estimate(fit).variance(metric) for fit in fits])
    return np.asarray(losses + caution * variances / len(metrics))


def squared_errors(offsets: Floats, metrics: Floats, errors: Floats) -> Floats:
    """What (fits, folds, features) offsets add to the loss of a V whose errors sum to Σ φe."""
    offsets = offsets.swapaxes(0, 1)
    return np.asarray(np.sum((offsets @ metrics - 2 * errors[:, None]) * offsets, axis=2))


def winning_shares(losses: Floats) -> Floats:
    """How often each fit has the least loss, over resamplings of the folds."""
    draws = np.random.default_rng(0).gamma(1.0, size=(_RESAMPLINGS, len(losses)))
    winners = np.argmin(draws @ np.nan_to_num(losses, nan=1e300), axis=1)
    return np.bincount(winners, minlength=losses.shape[1]) / _RESAMPLINGS


def shares_in_ratio(losses: Floats) -> Floats:
    """With each fold's positive losses as multiples of its least, so a wild one has one vote."""
    return winning_shares(losses / (losses.min(axis=1, keepdims=True) + 1e-300))
