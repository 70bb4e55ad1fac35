"""Survival given a narrow state: by the recursion, unless whole lives contradict it.

The recursion joins pieces of different runs, which is far less noisy and reaches further ahead. It
needs a complete state, so a noisy V is first smoothed along each run.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...arrays import Floats, sample_indices
from ...bases import Features
from ...bases.combine import OnColumns
from ...cluster import Workers
from ...estimation import PLAIN, Estimate, FoldedSteps, Regression, accumulate
from ...estimation.estimate import ramp
from ...estimation.recursion import Jumping, applied, solved
from ...model import ValueModel
from ...model.curves import interpolation
from ...steps import Feed
from ...steps.kernels import SLACK
from ...steps.past.means import RunningMeans
from ...steps.paths import Jumps, Paths
from ...threads import ordered_map
from ..fold_sums import FoldSums
from ..life_table import LEAST_WATCHED
from ..series import Series
from .blend import blend_projections, probes_of
from .flow import MOST_KNOTS, Early, Flow, knots
from .lives import by_cause, by_hazard, with_hazard
from .watch import Watch

_PENALTY, _PULL_ON_HATS = 1e-3, 1e-6
_PROJECTIONS = (1e-5, 1e-3, 3e-2, 1.0, 1e6)
_MEMORIES, _MEMORIES_PER_JUMP = 2.0 ** np.arange(-1, 6), 5.0  # the first are in steps
_STATES_COMPARED, _STEPS_PROJECTED, _STEPS_SMOOTHED = 300, 8000, 3
_MOST_FINE_KNOTS, _STEPS_PER_KNOT = 256, 2.5
_NOISIER = (1.5, 3.0)  # ratios of variances
_NEGLIGIBLE = 0.015  # a gap between two curves
_MARGINS = {True: 7.0, False: 2.0}  # standard deviations, by whether the state seems complete


def with_survival(model: ValueModel, feed: Feed, sums: FoldSums) -> ValueModel:
    validation, steps = sums.validation, sums.validation.steps
    watch = Watch.of(model, feed, validation, sums.dictionary.features)
    if np.array_equal(steps.next_state, steps.state):
        return with_hazard(model, watch)

    is_complete = model.facts.instrument == PLAIN
    values = smooth = model.at(steps.states)
    memory, runs = 0.0, len(np.unique(validation.paths.final))
    if not is_complete and len(steps) >= _STEPS_SMOOTHED * runs:
        smooth, memory = _smoothed(validation.paths, values)
    states = np.column_stack([steps.states, values, smooth])
    jobs = partial(_by_recursion, sums, watch, states, memory), partial(by_hazard, watch)
    flowed, whole = ordered_map(lambda job: job(), jobs, validation.workers.threads)
    count = len(watch.times)
    ended = flowed.map(lambda fits: fits[..., :count])
    doubt = _doubt(watch, ended, whole, _MARGINS[is_complete])
    if 0 < memory < steps.duration.mean():  # with no noise to smooth, something lasting is hidden
        doubt = np.maximum(doubt, _seen(watch))
    ended = Estimate.blended([ended, whole], np.array([1 - doubt, doubt]))
    if doubt.mean() > 0.5 or len(watch.causes.names) < 2:
        causes = by_cause(watch, whole)
    else:
        causes = flowed.map(lambda fits: fits[..., count:])
    return replace(model, curves=watch.curves(model, ended, causes))


def _seen(watch: Watch) -> Floats:
    """From 0 to 1: whether enough runs were watched for each time."""
    return np.minimum(watch.still_watched / LEAST_WATCHED, 1.0)


def _doubt(watch: Watch, flowed: Estimate, whole: Estimate, margin: float) -> Floats:
    """For each time, the share of the `whole` lives.

    They prevail if the two differ where fates were seen, or at such times if they are the steadier.
    But a hazard is smooth, and so may fit worse even the lives that it was made from.
    """
    some, probes = sample_indices(len(watch.starts), _STATES_COMPARED), probes_of(watch.times)
    phi, known = watch.features(watch.inputs[some]), watch.known(some)
    seen = _seen(watch)
    weights = (known**2 * seen)[:, probes]
    fits_better = watch.brier_score(flowed.value) <= watch.brier_score(whole.value)
    flowed, whole = (
        each.map(lambda fits: (phi @ fits[..., probes] * weights).reshape(len(fits), -1))
        for each in (flowed, whole)
    )
    negligible = _NEGLIGIBLE**2 * float(np.sum(weights**2))
    noisier = ramp(flowed.variance(), *(each * whole.variance() for each in _NOISIER))
    differ = (flowed - whole).evidence(None, negligible, margin)
    return np.asarray(np.maximum(differ, noisier * seen) * (not fits_better))


def _by_recursion(sums: FoldSums, watch: Watch, states: Floats, memory: float) -> Estimate:
    """The steps' `states` end with V, and with V smoothed over the `memory`.

    Solutions are (features, outputs × times).
    """
    validation, width = sums.validation, watch.features.dimension
    steps = replace(validation.steps, states=states)
    folded = replace(validation.folded, steps=steps)
    read = OnColumns(watch.features, tuple(range(width)), width + 1)
    true: Features = OnColumns(watch.features, (*range(width - 1), width), width + 1)
    pull: Floats = _pull(sums, true, _PENALTY)
    if memory and len(watch.causes.names) < 2:  # noisy readings add little to a smooth V
        true = OnColumns(watch.hats, (width,), width + 1)
        pull = np.append(0.0, np.full(true.size - 1, _PULL_ON_HATS))
    probes = true(steps.state[sample_indices(len(steps), _STATES_COMPARED)])

    def flowed(times: Floats) -> Floats:
        length = min(max(times[1], _MEMORIES_PER_JUMP * memory), times[-1])
        paths, shown = replace(validation.paths, steps=steps), partial(_endings, watch)
        jumping, limits = Jumping(true, paths, shown, times, length), np.array([[0.0], [1.0]])
        return Flow(jumping, replace(validation, folded=folded), pull, probes, limits).curves

    times = knots(steps, watch.span, MOST_KNOTS if memory else _MOST_FINE_KNOTS)
    curves = flowed(times)
    if early := Early.of(steps, times, _STEPS_PER_KNOT):
        curves, times = early.joined(flowed(early.times), curves), early.joined(early.times, times)
    curves = curves @ interpolation(times, np.minimum(watch.times, times[-1]), 2).T
    return _given_reading(sums, watch, folded, Regression(read, lambda x: true(x.state)), curves)


def _given_reading(
    sums: FoldSums, watch: Watch, folded: FoldedSteps, regression: Regression, curves: Floats
) -> Estimate:
    """The `regression` is of the features that the `curves` have, on those of the reading."""
    validation, read = sums.validation, regression.features
    threads = Workers(validation.workers.threads)
    system = accumulate(regression, folded.spread(_STEPS_PROJECTED), workers=threads).leaving_out()
    grams, crosses = np.split(system.system, [read.size], axis=2)
    grams, totals = -grams, applied(crosses, curves)
    pulls = (grams[-1, 0, 0] * _pull(sums, read, penalty) for penalty in _PROJECTIONS)
    projections = [partial(solved, grams + np.diag(pull)) for pull in pulls]
    judged = projections[0](totals), grams[-1] - grams[:-1], watch.times, validation
    return blend_projections(projections, totals[:, :, None], *judged)[0]


def _pull(sums: FoldSums, features: Features, penalty: float) -> Floats:
    pull = np.full(features.size, _PULL_ON_HATS)
    used, pull[used] = sums.solver.pull_on_regression(sums.flexible(penalty))
    return pull


def _endings(watch: Watch, jumps: Jumps, times: Floats) -> Floats:
    """Whether each had ended by each time, and then by each of several causes."""
    ended = jumps.ended[:, None] & (jumps.duration[:, None] <= times + SLACK * times[1])
    kinds, count = np.ones((len(ended), 1)), len(watch.causes.names)
    if count > 1:
        kinds = np.hstack([kinds, np.eye(count)[watch.cause(jumps.last)]])
    return np.asarray(kinds[:, :, None] * (ended & (times > 0))[:, None])


def _smoothed(paths: Paths, values: Floats) -> tuple[Floats, float]:
    """By a running mean of the foreseen end, with the memory that best foretells the next."""
    steps, place = paths.steps, np.arange(len(paths.order))
    last = np.flatnonzero(paths.final == place)
    points = np.insert(steps.start[paths.order], last + 1, steps.start[paths.order[last]] + 1)
    time = np.insert(paths.elapsed[:-1], last + 1, paths.elapsed[last + 1])
    run = np.searchsorted(last, np.insert(place, last + 1, last))
    ends, memories = (values[points] + time)[:, None], steps.duration.mean() * _MEMORIES
    series = Series(time, run, ends, np.append(np.diff(run) == 0, False))
    means = series.past([RunningMeans((0,), tuple(memories.tolist()))])[:, -len(memories) :]
    goes_on = np.flatnonzero(series.goes_on[:-1] & series.goes_on[1:])
    best = int(np.sum((ends[goes_on + 1] - means[goes_on]) ** 2, axis=0).argmin())
    smooth = values.copy()
    # A run that goes on in another fold has a second copy of the state at the edge.
    arrival = place + 1 + np.searchsorted(last, place)
    smooth[steps.start[paths.order] + 1] = (means[:, best] - time)[arrival]
    smooth[points] = means[:, best] - time
    return smooth, float(memories[best])
