"""The expected reward and total by time, given a narrow state."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Floats, sample_indices
from ...bases.combine import SideBySide
from ...bases.confined import Beyond
from ...errors import UndefinedBasisError
from ...estimation import PLAIN, Estimate, Instrument, ValueEquation
from ...estimation.drift import drift_bias
from ...estimation.recursion import Jumping
from ...model import Facts, ValueModel
from ...model.bounds import Bounds
from ...model.curves import Curves, interpolation
from ...model.forecast import TOTAL, Earnings
from ...model.skill import Validation
from ...steps import Feed
from ..blend import trust_in_drift
from ..candidates import all_candidates, candidate_of
from ..control_variate import control_variate
from ..fold_sums import FoldSums
from ..held_out import with_held_out_scores
from ..instrument import weigh_instruments
from ..linear import may_have_a_drift
from ..select import unused_columns
from ..tuning import DRIFT_BIAS
from .blend import blend_projections
from .flow import Early, Flow, knots

_PENALTY = 1e-5
_STATES_PROBED, _STATES_WEIGHED, _MOST_WEIGHT, _PILOTS = 200, 4000, 100, 3
_STEPS_PER_JUMP = 4  # past this many, the first knots are too far apart, and surprises too old


def select_forecast(feed: Feed, sums: FoldSums, bounds: Bounds) -> ValueModel:
    """Its V is the total within the target's time."""
    validation, within = sums.validation, sums.validation.target.within
    instruments = weigh_instruments(sums)
    instrument = max(instruments, key=instruments.__getitem__)
    flow = _flow(sums, knots(validation.steps, within))
    sources, trust, effect = _sources(sums, flow, instrument)
    times, early = (
        flow.jumping.times,
        Early.of(validation.steps, flow.jumping.times, _STEPS_PER_JUMP),
    )
    if early:
        finer = _sources(sums, _flow(sums, early.times), instrument)[0]
        sources, effect = (
            list(map(early.joined, finer, sources)),
            early.joined(0 * finer[0], effect),
        )
        times = early.joined(early.times, times)

    estimate, shares = _blend(sums, sources, times)
    estimate = estimate.allowing_for(*_bias_terms(sums, instrument, times))
    if trust:
        estimate = estimate.allowing_for(
            DRIFT_BIAS * _smoothed(sums, effect).reshape(estimate.value.shape)
        )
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
    extras = {"bounds": bounds, "validation": choices, "curves": curves}
    return ValueModel.of(feed, curves.features, totals, facts, None, True, **extras)


def _flow(sums: FoldSums, times: Floats) -> Flow:
    validation, features, paths = sums.validation, sums.dictionary.features, sums.validation.paths
    spacing, rows = float(times[1]), validation.steps.rows
    jumping = Jumping(features, paths, partial(paths.earnings, spacing=spacing), times, spacing)
    pull = np.zeros(features.size)
    used, pull[used] = sums.solver.pull_on_regression(sums.flexible(_PENALTY))
    probes = features(validation.steps.state[sample_indices(len(validation.steps), _STATES_PROBED)])
    limits = np.array(Earnings.of(rows).limits(times))
    limits[:, TOTAL] = np.clip(limits[:, TOTAL], -1e150, 1e150)
    return Flow(jumping, validation, pull, probes, limits)


def _sources(
    sums: FoldSums, flow: Flow, instrument: Instrument
) -> tuple[list[Floats], float, Floats]:
    """Flexible curves, the trustiest first; the trust in a drift; and what that did to them."""
    nothing = np.zeros_like(flow.curves)
    if instrument == sums.validation.returns:
        return [flow.jumping_by(flow.jumping.times[-1]).curves, flow.curves], 0.0, nothing
    if instrument != PLAIN:
        return [flow.lagged()], 0.0, nothing
    steps = sums.validation.steps
    stride = flow.jumping.jumps(steps).duration.sum() / steps.duration.sum()
    whole_steps = flow.jumping.length > 0.9 * steps.duration.mean()
    if may_have_a_drift(sums) and whole_steps and stride < _STEPS_PER_JUMP + 0.5:
        with suppress(UndefinedBasisError):
            trust, shift = _surprises(sums, flow, stride)
            if trust:
                effect = flow.moved_by(-trust * shift)
                return [flow.curves + effect], trust, effect
    return [flow.curves], 0.0, nothing


def _surprises(sums: FoldSums, flow: Flow, stride: float) -> tuple[float, Floats]:
    """The control variate for b, from those of the curves' few main shapes.

    A jump has the surprises of `stride` steps, which meet the curve half a jump from its end.
    """
    times, step = flow.jumping.times, sums.validation.steps.duration.mean()
    left = np.maximum(times - (stride + 1) * step / 2, 0)
    pilots = _smoothed(sums, flow.curves) @ interpolation(times, left, 2).T * (times > 0)
    pilots[:, TOTAL, 1:] += step / 2 * _smoothed(sums, flow.curves)[:, 0, :1]
    pilots = pilots.reshape(len(pilots), -1)
    pilots[0] -= sums.metric[0] @ pilots / sums.metric[0, 0]
    products = pilots.T @ sums.metric @ pilots
    sizes = (
        np.sqrt(np.abs(np.diag(products)).reshape(2, -1).max(axis=1)).repeat(len(times)) + 1e-150
    )
    mixes = np.linalg.eigh(products / np.outer(sizes, sizes))[1][:, : -1 - _PILOTS : -1]
    variates, spread = control_variate(sums.validation, sums.dictionary, (pilots / sizes @ mixes).T)
    shift = np.stack([each.fits for each in variates], axis=2) @ (mixes.T * sizes)
    return trust_in_drift(sums, variates[0], spread), stride * shift.reshape(flow.curves.shape)


def _smoothed(sums: FoldSums, curves: Floats) -> Floats:
    """The fit with all the folds, without its roughest noise."""
    used, pull = sums.solver.pull_on_regression(sums.flexible())
    scatter, smooth = sums.solver.rest.scatter[-1], np.zeros(curves.shape[1:])
    matrix = scatter[np.ix_(used, used)] + scatter[0, 0] * np.diag(pull)
    smooth[used] = np.tensordot(np.linalg.solve(matrix, scatter[used]), curves[-1], 1)
    return smooth


def _blend(
    sums: FoldSums, sources: list[Floats], times: Floats
) -> tuple[Estimate, dict[str, float]]:
    """The candidates are those for V, each as a projection of one of the flexible curves."""
    candidates, curves = all_candidates(sums.dictionary.groups), np.stack(sources, axis=2)
    totals = (sums.solver.rest.scatter @ curves.reshape(*curves.shape[:2], -1)).reshape(
        curves.shape
    )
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


def _bias_terms(sums: FoldSums, instrument: Instrument, times: Floats) -> list[Floats]:
    """A drift that moves the discounted value's level moves the reward's."""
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
    tilts = np.vstack([np.zeros(planes.shape[1]), tilts])
    whole = np.concatenate(
        [estimate.stacked, np.tile(tilts, (len(estimate.stacked), 1, 1))], axis=1
    )
    # The tilt is taken to be as uncertain as it is large.
    whole = np.concatenate([whole, [np.vstack([estimate.value, 2 * tilts])]])
    last = interpolation(times, np.array([validation.target.within]), 4)[0]
    totals = Estimate.unstacked(whole[..., len(times) :] @ last, estimate.folds)
    flat = Estimate.unstacked(whole.reshape(len(whole), -1), estimate.folds)
    return Curves.of(features, times, flat), totals
