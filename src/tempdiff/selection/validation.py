"""Judging fits by what each fold says when it is held out."""

import math

import numpy as np

from ..arrays import Floats
from ..moments.folds import deviations

_RESAMPLINGS = 400
_CAUTION = 0.25  # an extra charge on a fit's own variance, which also catches unstable ones


def variance(fit: Floats, metric: Floats) -> float:
    """Of V, summed over the states. It is measured about the fit to all the folds."""
    moves = fit[:-1] - fit[-1]
    return float(np.sum((moves @ metric) * moves))


def excess(gap: Floats, metric: Floats, margin: float) -> float:
    """The share of the `gap` between two fits that is past what chance explains.

    Chance is allowed `margin` standard deviations more than its mean.
    """
    noise = deviations(gap[:-1].T)
    covariance = noise.T @ metric @ noise
    size, expected = float(gap[-1] @ metric @ gap[-1]), float(np.trace(covariance))
    allowed = expected + margin * math.sqrt(2 * np.sum(covariance**2))
    return 1 - allowed / size if size > max(allowed, 0.0) else 0.0


def held_out_losses(fits: Floats, reference: Floats, grams: Floats, metric: Floats) -> Floats:
    """For each fold and fit, the squared distance from what the held-out fold says V is.

    The fold speaks through its influence on a flexible `reference` fit. If that is a regression
    on returns, this is the usual loss against realised returns; if it is one-step learning, this
    estimates the same distance with less noise.
    """
    offsets = (fits[:, :-1] - reference[:-1]).swapaxes(0, 1)
    influence = (reference[-1] - reference[:-1]) @ metric
    losses = np.sum((offsets @ grams - 2 * influence[:, None]) * offsets, axis=2)
    caution = _CAUTION * np.array([variance(fit, metric) for fit in fits]) / len(grams)
    return np.asarray(losses + caution)


def forward_losses(fits: Floats, final: Floats, grams: Floats, systems: Floats) -> Floats:
    """For each fold and fit, the loss against returns, which `final` completes at a cut-off."""
    offsets = (fits - final).swapaxes(0, 1)
    surprises = systems @ np.append(final, 1.0)
    return np.asarray(np.sum((offsets @ grams - 2 * surprises[:, None]) * offsets, axis=2))


def winning_shares(losses: Floats, alike: float = 1.0) -> Floats:
    """How often each fit has the least loss, over resamplings of the folds."""
    draws = np.random.default_rng(0).gamma(1 / alike, size=(_RESAMPLINGS, len(losses)))
    winners = np.argmin(draws @ np.nan_to_num(losses, nan=1e300), axis=1)
    return np.bincount(winners, minlength=losses.shape[1]) / _RESAMPLINGS
