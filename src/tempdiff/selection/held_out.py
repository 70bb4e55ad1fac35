"""Comparing each fold's returns with the forecasts of a fit that never saw them."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases import Features
from ..errors import UndefinedBasisError
from ..model.bounds import Bounds
from ..model.skill import Skill, Validation, outcomes_for
from ..steps.outcomes import Outcomes
from ..steps.returns import Returns
from .cross_validation import CrossValidation
from .importance import importances

_BINS = 10
_STEPS_SCORED, _STATES_RANKED = 20_000, 200
_STEPS_SHUFFLED = (400, 2000)  # fewer, the more columns there are


def with_held_out_scores(
    choices: Validation,
    validation: CrossValidation,
    features: Features,
    fit: Floats,
    bounds: Bounds,
    used: list[int],
) -> Validation:
    """V depends only on the `used` columns."""
    steps, table = validation.steps, validation.steps.rows
    some = validation.folded.sample(_STEPS_SCORED)
    returns = validation.outcomes.take(some)
    folds = np.searchsorted(validation.folded.edges, some, "right") - 1
    if folds[-1] < 2:
        return choices

    values, alike, ranks = _forecasts(returns, folds, table.state, features, fit, bounds)
    rate = validation.target.discount_rate
    outcomes, current = outcomes_for(returns, alike[:1], alike[1:], table, rate, folds)
    if outcomes is None:
        return choices
    choices = with_scores(
        choices, folds, table.time[returns.rows], values, ranks, outcomes, current
    )
    assert choices.skill is not None
    skill = choices.skill

    few = sample_indices(
        len(some), int(np.clip(len(steps) / (2 * len(used) or 1), *_STEPS_SHUFFLED))
    )
    own_fits = fit[folds[few]]

    def forecast(states: Floats) -> Floats:
        return bounds.clip(np.einsum("nk,nk->n", features(states), own_fits), states)

    groups = {name: [k] * (k in used) for k, name in enumerate(validation.sample.names)}
    with suppress(UndefinedBasisError):
        held_out = table.state[returns.rows[few]], outcomes.mean[few]
        choices = replace(
            choices, importance=importances(*held_out, forecast, groups, skill.against_mean)
        )
    return choices


def with_scores(
    choices: Validation,
    folds: Ints,
    time: Floats,
    values: Floats,
    ranks: Floats,
    outcomes: Outcomes,
    current: Floats | None,
) -> Validation:
    """The skill, the calibration and the drift of these held-out `values`."""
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
    if not _go_forward_in_time(folds, time):
        return choices
    return replace(
        choices,
        drift=_late_less_early(outcomes.mean, folds),
        unexplained_drift=_late_less_early(outcomes.mean - values, folds),
    )


def _forecasts(
    returns: Returns, folds: Ints, states: Floats, features: Features, fit: Floats, bounds: Bounds
) -> tuple[Floats, Floats, Floats]:
    """Held-out values; those at the starts and at the cuts on one scale; and the values' ranks.

    A fold whose returns were high has low forecasts, so the values alone would sort like rows by
    their luck. Each fit's ranking of some typical states does not.
    """
    typical = returns.rows[sample_indices(len(returns), _STATES_RANKED)]
    parts, scales = [], []
    for fold in range(folds[-1] + 1):
        asked = np.concatenate([typical, returns.rows[folds == fold], returns.cut[folds == fold]])
        distinct, places = np.unique(asked, return_inverse=True)
        some = states[distinct]
        forecasts = bounds.clip(features.combine(some, fit[fold]), some)[places]
        scales.append(np.sort(forecasts[: len(typical)]))
        parts.append(forecasts[len(typical) :].reshape(2, -1))
    usual, pairs = np.median(scales, axis=0), list(zip(parts, scales, strict=True))
    alike = np.hstack([np.interp(part, scale, usual) for part, scale in pairs])
    ranks = np.hstack([np.searchsorted(scale, part[0]) for part, scale in pairs])
    return np.hstack(parts)[0], alike, ranks / (len(typical) + 1)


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
    points, groups = [], (_BINS * ranks).astype(np.int64)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        forecasts, returns = values[members], outcomes.mean[members]
        misses = returns - forecasts
        by_fold = np.bincount(folds[members], misses - misses.mean(), folds[-1] + 1)
        error = np.linalg.norm(by_fold + outcomes.shifts[members].sum(axis=0)) / len(members)
        points.append((float(forecasts.mean()), float(returns.mean()), float(error)))
    return tuple(points)
