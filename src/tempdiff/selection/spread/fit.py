"""A model's `Spread`, for the reading alone or for a use of the past."""

import math
from dataclasses import replace

import numpy as np

from ...arrays import GOLDEN_RATIO, Floats, Ints, sample_indices
from ...bases import Features, Gaussian, Indicator, Polynomial, Sample
from ...bases.combine import Constant, side_by_side
from ...bases.forecasts import Forecasts
from ...model import ValueModel
from ...model.spread import SCORES, Scale, Shape, Spread
from ...model.trust import OCTAVES, Trust
from ...steps.returns import NEGLIGIBLE, Returns
from ..cross_validation import CrossValidation
from ..life_table import is_life_table
from ..past.cases import Cases
from ..past.contenders import Contender
from .residuals import Residuals
from .restarts import Restarts
from .scale import fit_scale
from .shape import Cells

_FEWEST, _MOST, _PER_HORIZON, _PER_STEP = 1500, 20_000, 12, 1 / 4  # residuals
_MOST_CROSSED, _MOST_JOINT, _KERNELS = 6, 3, 10  # columns with products, and with kernels
_MOST_LABELS, _MOST_OUTCOMES = 40, 12
_ROWS_INSPECTED = 1000
_MOST_ROUNDS, _FORGOTTEN = 16, 0.02
_WIDEST, _LEVELS = 3.0, (np.arange(64) + 0.5) / 64
_GAUSSIAN = Shape(np.zeros(1), SCORES[None], 0.0, np.zeros(1))


def with_spread(model: ValueModel, validation: CrossValidation) -> ValueModel:
    """For the reading alone. A relative value has no returns, and is left as it is."""
    if validation.target.average:
        return model
    horizons = validation.horizons
    residuals = Residuals.of(model, validation, _drawn(validation.weights, model, horizons))
    if not len(residuals):
        return model
    spread = _fit(model, residuals, horizons, is_life_table(validation))
    return replace(model, spread=replace(spread, outcomes=_few_outcomes(validation.watched)))


def spread_of_past(
    winner: Contender,
    cases: Cases,
    alone: ValueModel,
    trust: Trust | None,
    restarts: Restarts | None,
) -> Spread | None:
    if alone.spread is None:
        return None
    model, horizons = winner.model, winner.model.horizons_seen
    table = replace(cases.plain, state=winner.filter.read_out(winner.table))
    forecasts = winner.at_start, winner.at_cut
    residuals = Residuals(table, cases.returns, cases.folds, *forecasts, model.discount_rate)
    spread = _fit(model, residuals.take(_drawn(cases.weights, model, horizons)), horizons)
    if trust is None or restarts is None:
        return spread
    whole = residuals.take(restarts.cases)
    readings = cases.plain.state[whole.returns.rows]
    scales = spread.scale, alone.spread.scale
    return replace(spread, stretches=restarts.stretches(whole, readings, trust, *scales))


def _drawn(weights: Floats, model: ValueModel, horizons: float) -> Ints:
    """By weight, and at nearly even gaps, which have less noise than random ones.

    The gaps are no whole number of rows, so that they do not lock onto a cycle.
    """
    count = np.clip(min(_PER_STEP * model.facts.steps, _PER_HORIZON * horizons), _FEWEST, _MOST)
    totals = weights.cumsum()
    gap = max(totals[-1] / count, weights.max()) * (1 + GOLDEN_RATIO / 100) ** (count < len(totals))
    return np.searchsorted(totals, np.arange(min(gap, totals[-1]) / 2, totals[-1], gap))


def _fit(model: ValueModel, residuals: Residuals, horizons: float, aged: bool = False) -> Spread:
    choices = model.validation
    is_complete = choices is not None and not choices.state_looks_incomplete
    variances = residuals.variances(is_complete and not isinstance(model.features, Forecasts))
    walls = np.unique([each for each in model.certain if math.isfinite(each)])
    scale, scales = fit_scale(residuals, variances, _features(model, residuals), walls)
    cells = Cells.of(residuals.at_start, scales, residuals.folds, horizons)
    shape = _shape(model, residuals, scale, cells, [0.0, *walls], aged)
    # A short log understates its scatter, and more so about a V that was fitted to these rows.
    fitted = 1 if choices else model.features.size
    wider = min(math.sqrt((horizons + fitted) / max(horizons - fitted, 1e-9)), _WIDEST)
    shape = replace(shape, quantiles=wider * shape.quantiles)
    return Spread(scale, shape, np.empty(0), np.ones(OCTAVES))


def _shape(
    model: ValueModel,
    residuals: Residuals,
    scale: Scale,
    cells: Cells,
    atoms: list[float],
    aged: bool,
) -> Shape:
    """A cut return is completed by a draw from the law at its cut, round after round.

    Leaving it out would favour short lives, and V in the draw's place would narrow the range.
    If units have `aged` in one state, the draw is a whole life that is longer than what was seen.
    """
    returns, shape = residuals.returns, _GAUSSIAN
    outcomes = returns.seen + returns.unseen * residuals.at_cut * (returns.seen != 0)
    cut = np.flatnonzero(returns.unseen > NEGLIGIBLE)
    states, values = residuals.table.state[returns.cut[cut]], residuals.at_cut[cut]
    scales, levels = scale(states, values), np.arange(1, len(cut) + 1, dtype=np.float64)
    levels = levels * GOLDEN_RATIO % 1
    carried = float(np.mean(returns.unseen**2))  # the share of each law that is the one before
    for done in range(1, _MOST_ROUNDS + 1):
        tails = model.bounds.clip(shape.returns(values, scales, levels), states)
        outcomes[cut] = returns.seen[cut] + returns.unseen[cut] * tails
        if aged:
            lives = shape.returns(values, scales, _LEVELS[:, None])
            passed = np.mean(lives <= returns.seen[cut], axis=0).clip(max=_LEVELS[-1])
            longer = shape.returns(values, scales, passed + levels * (1 - passed))
            outcomes[cut] = np.maximum(longer, returns.seen[cut])
        shape = cells.shape(outcomes, atoms)
        if carried**done < _FORGOTTEN:
            break
    return shape


def _features(model: ValueModel, residuals: Residuals) -> Features:
    """Of every column, since σ may follow some that V does not."""
    if isinstance(model.features, Forecasts):
        return model.features.inner
    columns, some = model.columns, sample_indices(len(residuals), _ROWS_INSPECTED)
    states = residuals.table.state[residuals.returns.rows[some]]
    sample = Sample(states, columns.state, True, frozenset(columns.categories))
    parts: list[Features] = []
    if numeric := sample.numeric:
        parts.append(Polynomial(1 + (len(numeric) <= _MOST_CROSSED), columns=numeric).place(sample))
    if 1 < len(numeric) <= _MOST_JOINT:  # with one column, the ramps of V do their work
        parts.append(Gaussian(_KERNELS, columns=numeric).place(sample))
    for k in sample.labelled:
        if k not in sample.useless and len(columns.categories[columns.state[k]]) <= _MOST_LABELS:
            parts.append(Indicator(columns=k).place(sample))
    return side_by_side(parts or [Constant(sample.dimension)])


def _few_outcomes(returns: Returns) -> Floats:
    """All the returns of runs that ended, if they are few and recur, and cuts hide no others."""
    ended = returns.unseen == 0
    seen = returns.seen[ended]
    if not len(seen) or len(np.unique(seen[:: len(seen) // 500 + 1])) > _MOST_OUTCOMES:
        return np.empty(0)
    outcomes, runs = np.unique(seen), len(np.unique(returns.run[ended]))
    recur = 3 * len(outcomes) <= runs or np.isin(outcomes, (0, 1)).all()
    # A cut run that had earned or been discounted would end on a total that may not have been seen.
    explained = np.mean(~ended & ((returns.seen != 0) | (returns.unseen < 1))) < NEGLIGIBLE
    return outcomes if 1 < len(outcomes) <= _MOST_OUTCOMES and recur and explained else np.empty(0)
