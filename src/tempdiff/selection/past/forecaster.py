"""A blend of linear forecasts and boosted trees, on a filter's many columns."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, Ints
from ...bases.forecasts import Forecasts
from ...estimation import Estimate
from ...steps import Filter, Rows
from ..cross_validation import CrossValidation, Floor
from ..losses import shares_in_ratio
from .boosting import Problem, boost
from .cases import Cases
from .design import Design
from .layout import Layout
from .regression import Regression

_FORESTS = 4
_HEAD_START = 0.4  # the share of the linear fit from which the trees start
_MIXES, _USUAL_MIX = np.linspace(0, 1, 5), 0.6  # the trees' share
_REFUNDS = 0.3  # of the payoffs


@dataclass(frozen=True)
class Forecaster:
    filter: Filter
    rows: Rows  # the cases', as the filter gives them
    features: Forecasts
    estimate: Estimate
    without: Floats  # (folds, features): for each fold, coefficients that never saw it
    held_out: Floats  # the forecast of each case by those
    shares: dict[str, float]
    share_of_levels: float  # the rest of the blend supposes that the log drifts
    regression: Regression
    leads: list[int]  # columns of the state that it leaves to curves


def fit_forecaster(cases: Cases, layout: Layout, validation: CrossValidation) -> Forecaster:
    rows = cases.rows(layout.filter)
    floor = _floor(cases, layout, rows, validation)
    regression = _regression(cases, layout, rows, validation, floor)
    pilot, outcomes = regression.pilot()
    linear, share_of_levels = regression.blend(pilot, outcomes)
    group = np.arange(linear.folds) * _FORESTS // linear.folds
    features, held_out, share = _with_trees(
        regression, outcomes, linear, share_of_levels, group, validation.workers.threads
    )
    forests = features.forests
    level, sign = floor or (0.0, 1.0)
    picks = sign * np.eye(features.size)[1:]
    picks[:, 0] = level
    lines, trees = picks[: -len(forests)], picks[-len(forests) :]
    unseen = float(cases.returns.unseen.mean())
    return Forecaster(
        layout.filter,
        rows,
        features,
        _mixed(Estimate.unstacked(lines, linear.folds), trees, share, unseen),
        (1 - share) * lines[: linear.folds] + share * trees[group],
        level + sign * held_out,
        {"boosted trees": share, "a log link" if floor else "linear": 1 - share},
        share_of_levels,
        regression,
        [layout.filter.kept.index(k) for k in layout.leads],
    )


def _with_trees(
    regression: Regression,
    outcomes: Floats,
    linear: Estimate,
    share_of_levels: float,
    group: Ints,
    threads: int | None,
) -> tuple[Forecasts, Floats, float]:
    """The features, each case's held-out forecast, and the trees' share in that."""
    design, phi, cases = regression.design, regression.at_start, regression.cases
    mean = regression.mean(np.einsum("nk,nk->n", phi, linear.fits[cases.folds]))
    base = design.anchor.copy()
    base[0] += share_of_levels * np.mean(phi @ (linear.value - base))
    gain, inputs = linear.value - base, phi.copy()
    inputs[:, 0], inputs[:, design.waves] = phi @ gain, 0.0
    if share_of_levels < 0.5 and design.anchor.any():  # the log seems to drift
        inputs[:, [1, *design.levels[1:]]] = 0.0
    # To first order, leaving out a group moves the fit by the sum of its folds' moves.
    moves = (np.arange(group[-1] + 1)[:, None] == group) @ (linear.fits[:-1] - linear.value)
    indices, weights = (gain + moves) @ phi.T, regression.weights(mean)
    stakes = weights / mean**2 if regression.power else weights
    problem = Problem(inputs, outcomes, weights, stakes, regression.power > 0)
    starts = phi @ base + _HEAD_START * indices
    forests, boosted = boost(problem, group[cases.folds], starts, indices, threads)

    gap = regression.mean(boosted) - mean
    losses = cases.by_fold(stakes * (outcomes - mean - _MIXES[:, None] * gap) ** 2)
    # A few folds cannot tell mixtures apart, and an even one is seldom far from the best.
    share = float(_MIXES @ shares_in_ratio(losses) + _USUAL_MIX) / 2
    fits, start = linear.stacked.T.copy(), base + _HEAD_START * gain
    features = Forecasts(design.features, fits, start, gain, (*forests,), regression.ceiling)
    return features, mean + share * gap, share


def _floor(cases: Cases, layout: Layout, rows: Rows, validation: CrossValidation) -> Floor | None:
    """As for the reading alone, but a few refunds do not stop payoffs from adding up in ratio."""
    seen, floor = cases.returns.seen, validation.floor
    if not floor and layout.pace is not None and not rows.reward.any():
        floor = Floor(0.0, float(np.sign(seen.sum())))
    if floor is None:
        return None
    distances = floor.sign * (seen - floor.level * (1 - cases.returns.unseen))
    return floor if np.maximum(-distances, 0).sum() < _REFUNDS * distances.sum() else None


def _regression(
    cases: Cases, layout: Layout, rows: Rows, validation: CrossValidation, floor: Floor | None
) -> Regression:
    """Of the returns or, with a floor, of their distance from it."""
    target, returns = validation.target, cases.returns
    anchor, scale, power = None, 1.0, 0
    if floor:
        seen = floor.sign * (returns.seen - floor.level * (1 - returns.unseen))
        cases = replace(cases, returns=replace(returns, seen=seen))
        anchor, power = layout.pace, 2 if rows.reward.any() else 1
    elif layout.rewards and target.discount_rate and not validation.steps.ended.any():
        places = [layout.filter.kept.index(k) for k in layout.rewards]
        means = target.horizon * rows.state[returns.rows[:, None], places].T
        misses = (means * (1 - returns.unseen) - returns.seen) ** 2 @ cases.weights
        anchor, scale = layout.rewards[int(misses.argmin())], target.horizon
    design = Design.of(layout, rows.state[returns.rows], validation.sample, anchor, scale)
    return Regression(cases, design, design.features(rows.state), power, target.endless)


def _mixed(linear: Estimate, forests: Floats, share: float, unseen: float) -> Estimate:
    """The trees share the linear fit's replicates, and their own scatter counts as a bias."""
    # The tails were the fit's own, so an error in it comes back through them.
    moves = (linear.fits - linear.value) / max(1 - unseen, 0.25)
    trees = forests.mean(axis=0)
    scatter = (forests - trees) * np.sqrt(1 - 1 / len(forests))
    parts = Estimate(linear.value + moves, linear.bias_terms), Estimate(trees + moves, (*scatter,))
    return Estimate.blended(parts, np.array([1 - share, share]))
