"""The expected reward and total by time, given a narrow state."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Floats, sample_indices
from ...bases.combine import SideBySide
from ...bases.confined import Beyond
from ...estimation import PLAIN, Estimate, Instrument, ValueEquation
from ...estimation.drift import drift_bias
from ...estimation.recursion import Jumping, applied
from ...model import Facts, ValueModel
from ...model.bounds import Bounds
from ...model.curves import Curves, interpolation
from ...model.forecast import TOTAL, Earnings
from ...model.skill import Validation
from ...steps import Feed
from ...steps.kernels import SLACK
from ...steps.paths import Jumps
from ..candidates import all_candidates, candidate_of
from ..fold_sums import FoldSums
from ..held_out import with_held_out_scores
from ..instrument import weigh_instruments
from ..life_table import LEAST_WATCHED, has_cut_spans, still_watched
from ..select import unused_columns
from ..tuning import DRIFT_BIAS
from .blend import blend_projections
from .flow import Early, Flow, knots
from .surprises import smoothed, without_surprises

_PENALTY = 1e-5
_STATES_PROBED, _STATES_WEIGHED, _MOST_WEIGHT = 200, 4000, 100
_STEPS_PER_KNOT = 4


def select_forecast(feed: Feed, sums: FoldSums, bounds: Bounds) -> ValueModel:
    """Its V is the total within the target's time."""
    validation, within = sums.validation, sums.validation.target.within
    instruments = weigh_instruments(sums)
    instrument = max(instruments, key=instruments.__getitem__)
    times = knots(validation.steps, within)
    sources, trust, effect = _sources(sums, _flow(sums, times), instrument)
    if early := Early.of(validation.steps, times, _STEPS_PER_KNOT):
        finer, _, its_effect = _sources(sums, _flow(sums, early.times), instrument)
        sources, effect = list(map(early.joined, finer, sources)), early.joined(its_effect, effect)
        times = early.joined(early.times, times)

    estimate, shares = _blend(sums, sources, times)
    of_model = [DRIFT_BIAS * smoothed(sums, effect).reshape(estimate.value.shape)] * (trust > 0)
    of_rows = _of_quadrature(sums, estimate.value, times)
    estimate = estimate.allowing_for(of_rows, *of_model, *_of_drift(sums, instrument, times))
    curves, totals = _confined(sums, times, estimate)

    choices = Validation(
        shares=shares,
        step=float(validation.steps.duration.mean()),
        memory=instrument.memory,
        state_looks_incomplete=instrument != PLAIN,
        trust_in_drift=trust,
        folds=estimate.folds,
        half_life=validation.half_life,
        effective_share=validation.folded.effective_share,
    )
    sample = validation.sample
    used = [k for k in sums.dictionary.seen if k not in sample.useless]
    choices = with_held_out_scores(choices, validation, curves.features, totals.fits, bounds, used)
    facts = Facts.of(feed, "automatic", next(iter(shares)), instrument, unused_columns(sums))
    facts = replace(facts, shared_memories=validation.folded.shared_memories)
    model = ValueModel.of(feed, curves.features, totals, facts, bounds=bounds, validation=choices)
    return replace(model, curves=curves)


def _flow(sums: FoldSums, times: Floats) -> Flow:
    validation, features, paths = sums.validation, sums.dictionary.features, sums.validation.paths
    spacing, rows = float(times[1]), validation.steps.rows
    jumping = Jumping(features, paths, partial(paths.earnings, spacing=spacing), times, spacing)
    if has_cut_spans(validation):
        jumping = _reweighted(jumping)
    pull = np.zeros(features.size)
    used, pull[used] = sums.solver.pull_on_regression(sums.flexible(_PENALTY))
    probes = features(validation.steps.state[sample_indices(len(validation.steps), _STATES_PROBED)])
    limits = np.clip(Earnings.of(rows).limits(times[-1:]), -1e150, 1e150)[..., 0]
    return Flow(jumping, validation, pull, probes, limits)


def _reweighted(jumping: Jumping) -> Jumping:
    """A cut span has aged, though its state has not. So those still watched stand in for it."""
    steps, times = jumping.paths.steps, jumping.times
    kept = still_watched(steps.duration, steps.ended, np.append(times, math.inf))
    if kept[-1] < LEAST_WATCHED:
        return jumping
    chances = np.array([kept[1:], (kept[1:] + kept[:-1]) / 2])

    def shown(jumps: Jumps, times: Floats) -> Floats:
        outcomes = jumping.paths.earnings(jumps, times, SLACK * times[1])
        outcomes[:, TOTAL] = np.diff(outcomes[:, TOTAL], prepend=0.0)
        outcomes /= chances[:, : len(times)]
        outcomes[:, TOTAL] = outcomes[:, TOTAL].cumsum(axis=1)
        return outcomes

    return replace(jumping, shown=shown, goes_on=False)


def _sources(
    sums: FoldSums, flow: Flow, instrument: Instrument
) -> tuple[list[Floats], float, Floats]:
    """Flexible curves, the trustiest first; the trust in a drift; and what that did to them."""
    if instrument == PLAIN:
        trust, effect = without_surprises(sums, flow)
        return [flow.curves + effect], trust, effect
    if instrument.lagged:
        sources = [flow.lagged()]
    else:
        sources = [flow.jumping_by(flow.jumping.times[-1]).curves, flow.curves]
    return sources, 0.0, 0 * sources[0]


def _blend(
    sums: FoldSums, sources: list[Floats], times: Floats
) -> tuple[Estimate, dict[str, float]]:
    """The candidates are those for V, each as a projection of one of the flexible curves."""
    candidates = all_candidates(sums.dictionary.groups)
    totals = applied(sums.solver.rest.scatter, np.stack(sources, axis=2))
    projections = [partial(sums.solver.regress, candidate=each) for each in candidates]
    judged = sources[0], _metrics(sums, sources[0]), times, sums.validation
    estimate, shares = blend_projections(projections, totals, *judged)
    names = Counter[str]()
    for candidate, share in zip(candidates, shares.tolist(), strict=True):
        names += {str(candidate): share}
    return estimate, dict(names.most_common())


def _metrics(sums: FoldSums, curves: Floats) -> Floats:
    """With more weight where the curves are sure, or a noisy tail would excuse a bias there."""
    steps = sums.validation.steps
    phi = sums.dictionary.features(steps.state[sums.validation.folded.sample(_STATES_WEIGHED)])
    variances = np.sum((phi @ Estimate(curves[:, :, TOTAL, -1]).deviations) ** 2, axis=1)
    weights = variances.mean() / (variances + variances.mean() / _MOST_WEIGHT + 1e-300)
    share = sums.metric[0, 0] / len(phi) / len(sums.metrics)
    return np.asarray(sums.metrics + share * (phi.T * weights) @ phi)


def _of_quadrature(sums: FoldSums, curves: Floats, times: Floats) -> Floats:
    """A bias term: a share of what straight lines between rows would miss of each total."""
    validation, slopes = sums.validation, np.gradient(curves[:, : len(times)], times, axis=1)
    missed = np.mean(validation.steps.duration**2) / 12 * (slopes - slopes[:, :1])
    return np.hstack([0 * missed, validation.quadrature_error * missed * (not validation.held)])


def _of_drift(sums: FoldSums, instrument: Instrument, times: Floats) -> list[Floats]:
    """Bias terms: a trend that moves the discounted value's level moves the reward's."""
    validation, size = sums.validation, sums.dictionary.features.size
    if validation.steps.ended.any():
        return []
    value = sums.solver.solve(instrument, sums.flexible()).value
    terms = drift_bias(validation.folded, ValueEquation(sums.dictionary.features), value)
    by_time = np.append(np.ones(len(times)), times) / validation.target.within
    return [np.outer(each, by_time).reshape(size, -1) for each in terms]


def _confined(sums: FoldSums, times: Floats, estimate: Estimate) -> tuple[Curves, Estimate]:
    """The curves and the last total. Some way past the data, each goes on as a plane."""
    validation, inner = sums.validation, sums.dictionary.features
    confined = validation.confined(inner)
    features = SideBySide(confined, Beyond(confined.low, confined.high))
    line = candidate_of(sums.dictionary.groups, False, linear=1e-4)
    planes = sums.solver.regress(sums.solver.rest.scatter @ estimate.value, line)[-1]
    tilts = inner.gradient(validation.sample.center[None])[0].T @ planes
    tilts, stacked = np.pad(tilts, ((1, 0), (0, 0))), estimate.stacked
    whole = np.hstack([stacked, np.tile(tilts, (len(stacked), 1, 1))])
    # The tilt is taken to be as uncertain as it is large.
    whole = np.vstack([whole, [np.vstack([estimate.value, 2 * tilts])]])
    last = interpolation(times, np.array([validation.target.within]), 4)[0]
    totals = Estimate.unstacked(whole[..., len(times) :] @ last, estimate.folds)
    flat = Estimate.unstacked(whole.reshape(len(whole), -1), estimate.folds)
    return Curves.of(features, times, flat), totals
