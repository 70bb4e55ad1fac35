"""σ, by a regression with a log link on the roots of realised variances."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...arrays import Floats, Ints, sample_indices
from ...bases import Features
from ...bases.polynomial import Monomials
from ...cluster import Workers
from ...estimation import Regression, accumulate
from ...model.spread import Predictors, Scale, log_sizes
from ..losses import squared_errors, winning_shares
from .residuals import Residuals

_MOST_FOLDS, _RAMPS, _MOST_TERMS, _ROWS_SCREENED = 8, 6, 16, 1500
_PULL_ON_WALLS = 0.003  # of the penalty: σ is often near a power of V's distance from its bound
_PENALTIES, _PILOT = np.array([3e-4, 3e-3, 0.03, 0.3, 3.0, 30.0]), 0.03
_MOST_ROUNDS, _SETTLED = 20, 3e-4
_MOST_EXCESS = 4.0  # of the mean square over the squared mean size


def fit_scale(
    residuals: Residuals, variances: Floats, features: Features, walls: Floats
) -> tuple[Scale, Floats]:
    """σ, and its value at each residual."""
    values, phi = residuals.at_start, features(residuals.states)
    usual = max(float(variances.mean()), 1e-30 * float(np.mean(values**2)), 1e-200)
    ratios = np.maximum(variances / usual, 1e-6)
    predictors = _predictors(features, phi, values, ratios, walls)
    table = predictors(phi, values)
    center, size = table.mean(axis=1), table.std(axis=1)
    size[size <= 1e-9 * np.abs(center)] = np.inf
    lines = Monomials(1, center, size, np.ones(1 + len(center)))
    pull = np.ones(lines.size)
    pull[0], pull[1 : 1 + len(walls)] = 1e-9, _PULL_ON_WALLS
    # A variance is ruled by its rarest events, and so it is the roots that are fitted.
    sizes = np.sqrt(ratios)
    fit, logs = _log_link(residuals, lines, table.T.copy(), sizes / sizes.mean(), pull)
    fit, logs = 2 * fit, 2 * logs
    usual *= min(float(np.mean(ratios * np.exp(-logs))), _MOST_EXCESS * float(sizes.mean()) ** 2)
    slopes, logs = fit[1:] / size, logs + np.log(usual)
    coefficients = np.append(fit[0] + np.log(usual) - slopes @ center, slopes)
    limits, middle = (float(logs.min()), float(logs.max())), float(values.mean())
    reach = float(np.abs(values - middle).max()) or np.inf
    return Scale(predictors, coefficients, limits, middle, reach), np.exp(logs / 2)


def _predictors(
    features: Features, phi: Floats, values: Floats, ratios: Floats, walls: Floats
) -> Predictors:
    """With the features, or their sizes, that go most with the size of the errors."""
    kept, count = np.arange(features.size - 1), features.size - 1
    some = sample_indices(len(values), _ROWS_SCREENED)
    if count > _MOST_TERMS:
        terms, errors = np.hstack([phi[some, 1:], log_sizes(phi[some, 1:])]), np.sqrt(ratios[some])
        terms -= terms.mean(axis=0)
        links = (errors @ terms) ** 2 / (np.einsum("nk,nk->k", terms, terms) + 1e-9)
        kept = np.sort(np.argsort(-links, kind="stable")[:_MOST_TERMS])
    plain, sized = 1 + kept[kept < count], 1 + kept[kept >= count] - count
    chosen = phi.T[plain]
    box = np.array([chosen.min(axis=1), chosen.max(axis=1)])
    knots = np.unique(np.quantile(values[some], np.linspace(0.005, 0.995, _RAMPS + 1)))
    nearest = 0.02 * float(values.std()) + 1e-9 * float(np.abs(values).max()) or 1.0
    return Predictors(features, plain, sized, box, knots, walls, nearest)


def _log_link(
    residuals: Residuals, lines: Features, table: Floats, outcomes: Floats, pull: Floats
) -> tuple[Floats, Floats]:
    """The coefficients, and the fitted logarithms. Noise is in proportion to the mean, so every
    round of Fisher's scoring has the same matrix.
    """
    edges, phi, count = _edges(residuals.folds), lines(table), len(table)
    steps = replace(residuals.jumps, states=table, reward=outcomes)
    pieces = (steps.between(*span) for span in pairwise(edges))
    folds = accumulate(Regression(lines, lambda each: each.reward), pieces, workers=Workers(1))
    grams = np.array([-part.a for part in folds.parts]) / count
    gram = grams.sum(axis=0)

    def loss(fit: Floats, penalty: float) -> tuple[float, Floats]:
        """And each outcome's error, as a share of its mean."""
        logs = phi @ fit
        ratios = outcomes * np.exp(np.minimum(-logs, 300))
        return float(np.mean(logs + ratios) + penalty * pull @ fit**2 / 2), ratios - 1

    def solve(fit: Floats, penalty: float) -> tuple[Floats, Floats]:
        inverse, (least, errors) = np.linalg.inv(gram + np.diag(penalty * pull)), loss(fit, penalty)
        for _ in range(_MOST_ROUNDS):
            score = errors @ phi / count - penalty * pull * fit
            stride = inverse @ score
            if stride @ score < _SETTLED:
                break
            # A few huge outcomes bend the loss far more than is expected, so a stride overshoots.
            while (found := loss(fit + stride, penalty))[0] > least - stride @ score / 4 + 1e-12:
                stride /= 2
            fit, (least, errors) = fit + stride, found
        return fit, errors

    # Each penalty's fit without each fold is taken one round from the pilot.
    pilot, errors = solve(np.zeros(lines.size), _PILOT)
    working = phi @ pilot + errors
    sums = np.array([working[a:b] @ phi[a:b] for a, b in pairwise(edges)]) / count
    rest = gram - grams + _PENALTIES[:, None, None, None] * np.diag(pull)
    fits = np.linalg.solve(rest, (sums.sum(axis=0) - sums)[..., None])[..., 0]
    shares = winning_shares(squared_errors(fits, grams, sums))
    fit, _ = solve(pilot, float(np.exp(shares @ np.log(_PENALTIES))))
    return fit, phi @ fit


def _edges(folds: Ints) -> list[int]:
    """Of a few groups of neighbouring folds."""
    starts = np.flatnonzero(np.diff(folds, prepend=-1))
    count = min(len(starts), _MOST_FOLDS)
    return [*starts[np.arange(count) * len(starts) // count].tolist(), len(folds)]
