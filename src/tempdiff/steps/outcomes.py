"""Returns of cut runs, completed from what followed like forecasts elsewhere in the same log.

A forecast only says which states are alike. Its level and scale are never used, so one that is
too high cannot confirm itself.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from .returns import Returns

FEWEST_HORIZONS = 5
MOSTLY_SEEN = 0.8  # as in one run of five horizons
_MOST_KNOTS = 8
_FAINT_PRIOR, _FIRM_PRIOR = 0.02, 1.0  # in endings, that pull neighbouring knots together


@dataclass(frozen=True)
class Outcomes:
    """The mean and the variance of each return, given the part of it that was seen."""

    mean: Floats
    variance: Floats
    share_seen: float
    shifts: Floats  # (rows, folds): how far each fold's noise moves `mean`, through the tails

    def squared_error(self, forecast: Floats | float) -> float:
        return float(np.mean((forecast - self.mean) ** 2 + self.variance))

    def bias(self, forecast: Floats | float) -> float:
        return float(np.mean(forecast - self.mean))


def complete(
    returns: Returns, at_start: Floats, at_cut: Floats, folds: Ints | None = None
) -> Outcomes | None:
    """The outcomes against which to score some forecasts, or None if the log shows too little.

    `at_start` and `at_cut` have a row for each return, and a column for each forecast. Give all
    that are to be compared, since a tail that ignores one would count against it.

    With h the hats of the forecasts, the tail's mean m and variance s, both in h's span, solve
        Σ h(x) e = 0, where e = seen + unseen · m(cut) − m(x), and
        Σ h(x) (e² + unseen² · s(cut) − s(x)) = 0.
    """
    unseen, seen_in_all = returns.unseen, float(np.sum(1 - returns.unseen))
    horizons = min(returns.horizons, seen_in_all)  # a sample of the rows may show fewer
    if not horizons or (horizons < FEWEST_HORIZONS and 1 - unseen.mean() < MOSTLY_SEEN):
        return None
    # Rounding would swamp a small spread about a large level.
    level = returns.seen.sum() / seen_in_all
    seen = returns.seen - level * (1 - unseen)

    knots = int(np.clip(math.sqrt(horizons / at_start.shape[1]), 2, _MOST_KNOTS))

    def system(weights: Floats, prior: float) -> Floats:
        sums = start.T @ (start - weights[:, None] * cut)
        return np.asarray(sums + prior * sums[0, 0] / horizons * np.diag(roughness))

    def size_of_tails(prior: float) -> float:
        return float(np.linalg.norm(np.linalg.solve(system(unseen, prior), seen @ start)))

    for count in (knots, 2, 1):  # with 1, the tail is a constant, and that is always stable
        start, cut, roughness = _hats(at_start, at_cut, count)
        if np.linalg.eigvals(system(unseen, _FAINT_PRIOR)).real.min() > 0:
            break
    # Only the prior limits the tail of a group that was never seen to end.
    runs_away = size_of_tails(_FAINT_PRIOR) > 5 * size_of_tails(_FIRM_PRIOR)
    prior = _FIRM_PRIOR if runs_away else _FAINT_PRIOR
    inverse = np.linalg.inv(system(unseen, prior))
    mean = inverse @ (seen @ start)
    completed = seen + unseen * (cut @ mean)
    errors = completed - start @ mean
    variance = np.linalg.solve(system(unseen**2, prior), errors**2 @ start)

    shifts = np.empty((len(returns), 0))
    if folds is not None:
        by_fold = np.array([np.bincount(folds, hat * errors) for hat in start.T])
        shifts = unseen[:, None] * (cut @ (inverse @ by_fold))
    spread = unseen**2 * np.maximum(cut @ variance, 0.0)
    return Outcomes(level + completed, spread, seen_in_all / len(returns), shifts)


def _hats(at_start: Floats, at_cut: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """A constant, and orthonormal functions that are linear between quantiles of each forecast.

    Last comes the sum of each function's squared rises from one knot to the next.
    """
    rows, ramps = len(at_start), []
    for forecast in np.vstack([at_start, at_cut]).T:
        knots = _knots(forecast[:rows], count)
        ramps.append(np.clip((forecast - knots[:-1, None]) / np.diff(knots)[:, None], 0, 1))
    hats = np.vstack(ramps)
    hats -= hats[:, :rows].mean(axis=1, keepdims=True)
    sizes, axes = np.linalg.eigh(hats[:, :rows] @ hats[:, :rows].T / rows)
    kept = sizes > 1e-4  # forecasts may be all but the same
    hats = np.vstack([np.ones(2 * rows), (axes[:, kept] / np.sqrt(sizes[kept])).T @ hats]).T
    return hats[:rows], hats[rows:], np.append(0.0, 1 / sizes[kept])


def _knots(forecast: Floats, count: int) -> Floats:
    least, most, *quantiles = np.quantile(forecast, [0.05, 0.95, *np.linspace(0, 1, count)])
    # The tail is flat far out, or a wild forecast at a few rows would take it along.
    reach = (most - least) / 4 or math.inf
    knots = np.clip(quantiles, least - reach, most + reach)
    # Close forecasts may differ only by their fold, whose own noise the tail must not learn.
    spacing = max(np.ptp(knots) / (2 * count), 1e-9 * np.abs(knots).max()) or 1.0
    return np.asarray(knots[0] + spacing * np.unique(np.round((knots - knots[0]) / spacing)))
