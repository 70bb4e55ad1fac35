"""Curves given a wide past: its linear terms, and the forecaster's own total among them."""

from dataclasses import replace

import numpy as np

from ...arrays import Floats
from ...bases import Features
from ...bases.combine import OnColumns, side_by_side
from ...bases.hats import along_value, beside_value
from ...bases.polynomial import Monomials
from ...model import ValueModel
from ...model.curves import Curves, interpolation
from ...steps import Steps
from ..past.forecaster import Forecaster
from ..past.shrinking import OFF, Shrinking
from ..past.trial import Trial
from .blend import blend_ridges
from .flow import MOST_KNOTS, Early, knots

_PENALTIES = (1e-6, 1e-4, 1e-2, 0.3, OFF)
_KNOTS_ALONG_V, _KNOTS_PER_CYCLE, _MOST_FOR_CYCLES = 6, 12, 256


def with_forecast(model: ValueModel, fit: Forecaster, trial: Trial) -> ValueModel:
    """The model's V is the total within its horizon, which the last total stays equal to."""
    regression, within = fit.regression, model.horizon
    cases, design = regression.cases, regression.design
    times = _knots(cases.paths.steps, within, trial.cycles_within)
    inputs = np.column_stack([fit.rows.state[cases.returns.rows], fit.held_out])
    linear = _with_leads(design.features, inputs[:, :-1], fit.leads)
    features, value = _features(linear, inputs, is_curved=regression.power > 0)
    anchor = np.pad(design.anchor * (not regression.power), (0, features.size - len(design.anchor)))
    # In V's place stands what it adds to the anchor, so that shrinking others leaves that free.
    phi, mixing, gain = features(inputs), np.eye(features.size), value - anchor
    gain[0] -= np.mean(phi @ gain) * (not anchor.any())
    mixing[:, linear.size] = gain / np.sqrt(np.mean((phi @ gain) ** 2) + 1e-300)
    base, phi[:, linear.size] = phi @ anchor, phi @ mixing[:, linear.size]

    # Every outcome is put on V's scale, so that one anchor serves them all.
    scale = np.append(np.ones(len(times)), times) / within
    outcomes = _outcomes(model, fit, times) / np.where(scale > 0, scale, np.inf) - base[:, None]
    weights = cases.weights if regression.power else regression.weights(fit.held_out)
    sums = Shrinking.of(phi, outcomes, weights / weights.mean(), cases.folds)
    pulls = [
        np.r_[pull, [penalty] * len(fit.leads), [_PENALTIES[0]] * (features.size - linear.size)]
        for penalty in _PENALTIES
        for pull in regression.pulls((penalty,))[0]
    ]
    estimate = blend_ridges(sums, np.array(pulls), times, trial.validation.workers.threads)
    estimate = estimate.map(lambda each: (mixing @ each + anchor[:, None]) * scale)

    # What the last total lacks of V is made up late, since early forecasts are the sharpest.
    last = estimate.value[:, len(times) :] @ interpolation(times, np.array([within]), 4)[0]
    shortfall = np.outer(value - last, np.append(2 * times, times**2) / within**2)
    estimate = estimate.map(lambda each: (each + shortfall).reshape(len(each), -1))
    return replace(model, curves=Curves.of(features, times, estimate))


def _knots(steps: Steps, within: float, periods: list[float]) -> Floats:
    wanted = _KNOTS_PER_CYCLE * within / min(periods, default=within)
    times = knots(steps, within, int(np.clip(wanted, MOST_KNOTS, _MOST_FOR_CYCLES)))
    early = Early.of(steps, times, 1.5)
    return early.joined(early.times, times) if early else times


def _with_leads(design: Features, states: Floats, leads: list[int]) -> Features:
    if not leads:
        return design
    sizes = np.sqrt(np.mean(states[:, leads] ** 2, axis=0)) + 1e-300
    lines = Monomials(1, 0 * sizes, sizes, np.ones(1 + len(leads)))
    return side_by_side([design, OnColumns(lines, tuple(leads), design.dimension)])


def _features(design: Features, inputs: Floats, is_curved: bool) -> tuple[Features, Floats]:
    """The design's, V, and perhaps a curve of V. Second come the coefficients that give V."""
    values = inputs[:, -1:]
    center, spread = values.mean(axis=0), values.std(axis=0) + 1e-300
    of_value: list[Features] = [Monomials(1, center, spread, np.ones(2))]
    if is_curved and np.ptp(values):
        of_value.append(along_value(values[:, 0], _KNOTS_ALONG_V))
    features = beside_value(design, side_by_side(of_value))
    value = np.zeros(features.size)
    value[[0, design.size]] = center[0], spread[0]
    return features, value


def _outcomes(model: ValueModel, fit: Forecaster, times: Floats) -> Floats:
    """What a cut hides is taken to come at the mean rate that V foresees there."""
    cases = fit.regression.cases
    jumps = cases.paths.jumps(cases.starts, times[-1])
    outcomes = cases.paths.earnings(jumps, times, 1e-3 * times[1])
    cut = np.flatnonzero(~jumps.ended & (jumps.duration < times[-1] * (1 - 1e-6)))
    hidden = np.maximum(times - jumps.duration[cut, None], 0)
    rate = model.at(fit.rows.state[cases.returns.cut[cut]])[:, None] / model.horizon
    outcomes[cut] += rate[:, None] * np.stack([hidden > 1e-3 * times[1], hidden], axis=1)
    return outcomes.reshape(len(outcomes), -1)
