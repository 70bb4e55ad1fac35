"""Comparing each fold's returns with the forecasts of a fit that never saw them."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Features
from ..model.bounds import Bounds
from ..model.skill import Skill, Validation, persistence
from .cross_validation import CrossValidation

_BINS = 10


def with_held_out_scores(
    choices: Validation,
    validation: CrossValidation,
    features: Features,
    fit: Floats,
    bounds: Bounds,
) -> Validation:
    (rows, returns, folds), table = validation.known_returns, validation.steps.rows
    states = table.state[rows]
    scored = np.unique(folds)
    if len(scored) < 3:
        return choices
    values, means = np.empty(len(returns)), np.empty(len(returns))
    for fold in scored:
        held = folds == fold
        values[held], means[held] = features.combine(states[held], fit[fold]), returns[~held].mean()
    values = bounds.clip(values, states)
    current = persistence(table.reward, rows, validation.target.discount_rate)
    skill = Skill.of(returns, values, means, current)
    return replace(
        choices,
        skill=skill,
        # Where V explains nearly everything, it is the features that fall short, not the state.
        state_looks_incomplete=choices.state_looks_incomplete and skill.against_mean < 0.999,
        calibration=_calibration(values, returns, folds),
        drift=_late_less_early(returns, folds),
        unexplained_drift=_late_less_early(returns - values, folds),
    )


def _late_less_early(amounts: Floats, folds: Ints) -> tuple[float, float]:
    means = np.array([amounts[folds == fold].mean() for fold in np.unique(folds)])
    third = len(means) // 3
    # Differences between neighbours measure the noise without the drift itself.
    noise = np.sqrt(np.mean(np.diff(means) ** 2) / 2) + 1e-9 * np.abs(amounts).max()
    return float(means[-third:].mean() - means[:third].mean()), float(noise * np.sqrt(2 / third))


def _calibration(
    values: Floats, returns: Floats, folds: Ints
) -> tuple[tuple[float, float, float], ...]:
    points = []
    for members in np.array_split(np.argsort(values, kind="stable"), min(_BINS, len(values))):
        misses = returns[members] - values[members]
        by_fold = np.bincount(folds[members], misses - misses.mean())
        error = np.linalg.norm(by_fold) / len(members)
        points.append((float(values[members].mean()), float(returns[members].mean()), float(error)))
    return tuple(points)
