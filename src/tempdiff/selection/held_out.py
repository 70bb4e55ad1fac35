"""Comparing each fold's returns with the forecasts of a fit that never saw them."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases import Features
from ..model.bounds import Bounds
from ..model.skill import Skill, Validation, outcomes_for
from ..steps.outcomes import Outcomes
from ..steps.returns import Returns
from .cross_validation import CrossValidation

_BINS = 10
_STEPS_SCORED, _STATES_RANKED = 20_000, 200


def with_held_out_scores(
    choices: Validation,
    validation: CrossValidation,
    features: Features,
    fit: Floats,
    bounds: Bounds,
) -> Validation:
    steps, table = validation.steps, validation.steps.rows
    some = sample_indices(len(steps), _STEPS_SCORED)
    returns = Returns.of(steps).take(some)
    folds = np.searchsorted(validation.folded.edges, some, "right") - 1
    scored = np.unique(folds)
    if len(scored) < 3:
        return choices

    typical = returns.rows[sample_indices(len(returns), _STATES_RANKED)]
    values, at_cut, ranks = np.empty((3, len(returns)))
    for fold in scored:
        held = folds == fold
        asked = np.concatenate([returns.rows[held], returns.cut[held], typical])
        distinct, places = np.unique(asked, return_inverse=True)
        states = table.state[distinct]
        forecasts = bounds.clip(features.combine(states, fit[fold]), states)[places]
        values[held], at_cut[held], usual = np.split(forecasts, held.sum() * np.array([1, 2]))
        ranks[held] = np.searchsorted(np.sort(usual), values[held]) / (len(usual) + 1)
    rate = validation.target.discount_rate
    outcomes, current = outcomes_for(returns, [values], [at_cut], table.reward, rate, folds)
    if outcomes is None:
        return choices
    totals, counts = np.bincount(folds, outcomes.mean), np.bincount(folds)
    means = (totals.sum() - totals) / (counts.sum() - counts)
    skill = Skill.of(outcomes, values, means[folds], current)
    choices = replace(
        choices,
        skill=skill,
        # Where V explains nearly everything, it is the features that fall short, not the state.
        state_looks_incomplete=choices.state_looks_incomplete and skill.against_mean < 0.999,
        calibration=_calibration(values, ranks, outcomes, folds),
    )
    if not _go_forward_in_time(folds, table.time[returns.rows]):
        return choices
    return replace(
        choices,
        drift=_late_less_early(outcomes.mean, folds),
        unexplained_drift=_late_less_early(outcomes.mean - values, folds),
    )


def _go_forward_in_time(folds: Ints, time: Floats) -> bool:
    """Runs that overlap, or that each start from 0, may have been sorted by anything."""
    third = (folds[-1] + 1) // 3
    early, late = time[folds < third], time[folds > folds[-1] - third]
    return bool(np.quantile(early, 0.9) < np.quantile(late, 0.1))


def _late_less_early(amounts: Floats, folds: Ints) -> tuple[float, float]:
    means = np.array([amounts[folds == fold].mean() for fold in np.unique(folds)])
    third = len(means) // 3
    # Differences between neighbours measure the noise without the drift itself.
    noise = np.sqrt(np.mean(np.diff(means) ** 2) / 2) + 1e-9 * np.abs(amounts).max()
    return float(means[-third:].mean() - means[:third].mean()), float(noise * np.sqrt(2 / third))


def _calibration(
    values: Floats, ranks: Floats, outcomes: Outcomes, folds: Ints
) -> tuple[tuple[float, float, float], ...]:
    """Rows are grouped by the rank that their own fit gives them among typical states.

    The forecasts themselves would sort like rows by fold, and a fold that did well has low ones.
    """
    points, groups = [], (_BINS * ranks).astype(np.int64)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        forecasts, returns = values[members], outcomes.mean[members]
        misses = returns - forecasts
        by_fold = np.bincount(folds[members], misses - misses.mean(), folds[-1] + 1)
        error = np.linalg.norm(by_fold + outcomes.shifts[members].sum(axis=0)) / len(members)
        points.append((float(forecasts.mean()), float(returns.mean()), float(error)))
    return tuple(points)
