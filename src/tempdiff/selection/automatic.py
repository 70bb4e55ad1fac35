"""The automatic fit: choose the step, the features, z and the penalty from the log itself."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..bases import Basis, Features, Indicator, Polynomial, Sample
from ..bases.confined import Confined
from ..cluster import Workers
from ..estimation import PLAIN, ValueEquation, accumulate
from ..estimation.drift import drift_bias
from ..estimation.endless import find_trap, require_endings
from ..logs.chunks import Chunks
from ..model import Facts, ValueModel
from ..model.bounds import UNBOUNDED, Bounds
from ..model.skill import Validation
from ..steps import Feed, Filter, Rows, Target, Timescales, choose_interpolation
from .candidates import candidate_of
from .cross_validation import CrossValidation
from .dictionary import MOST_CATEGORIES, build_dictionary, count_states
from .directions import bending, numeric_columns
from .fold_sums import FoldSums
from .held_out import with_held_out_scores
from .history import choose_history
from .linear import Linear, fit_linear
from .misfit import misfit_bias
from .rare import spell_bias, with_rare_states
from .rivals import Fit, challenge
from .run_errors import RunErrors
from .tuning import CENSORED, CURVES_GO_ON, FEW_STATES
from .unseen import margins_of

_FEWEST_STEPS, _FEWEST_ENDINGS = 40, 5


def fit_automatically(
    source: Chunks,
    target: Target,
    history: bool,
    workers: Workers,
    plain_fit: Callable[[Basis, float], ValueModel],
) -> ValueModel:
    """`plain_fit` takes a basis and a step, and serves a log that cannot be validated."""
    log = source.sample.log
    bounds = UNBOUNDED if target.average else Bounds.of(Rows.of(log), target.discount_rate)
    if bounds.low == bounds.high == 0:  # the flag of an event that was never seen
        is_lump = target.endless or log.columns.reward == "payoff"
        bounds = replace(bounds, high=1.0 if is_lump else target.horizon)
    feed, validation = _read(source, target, None, workers)
    if obstacle := _obstacle(feed, validation):
        plain = plain_fit(_plain_basis(validation), feed.stepper.length)
        facts = replace(plain.facts, unvalidated_because=obstacle)
        model = replace(plain, bounds=bounds, facts=facts).surveyed(feed.survey.states)
    else:
        if history and (filter := choose_history(validation, feed, numeric_columns(validation))):
            feed, validation = _read(source, target, filter, workers)
        model = _select(feed, validation, bounds)
    return replace(model, margins=margins_of(validation, model))


def _read(
    source: Chunks, target: Target, filter: Filter | None, workers: Workers
) -> tuple[Feed, CrossValidation]:
    log = source.sample.log
    interpolation = choose_interpolation(log, target.discount_rate)
    if filter:
        log = log.changed(state=filter.apply(Rows.of(log), {}).state, columns=filter.columns)
    timescales = Timescales.of(replace(source.sample, log=log), target.discount_rate)
    feed = Feed.open(source, target, timescales.step, filter, interpolation)
    steps = feed.collect()
    require_endings(feed)
    return feed, CrossValidation.of(steps, Sample.of(log), timescales, target, workers)


def _obstacle(feed: Feed, validation: CrossValidation) -> str | None:
    if feed.target.endless:
        equation = ValueEquation(_plain_basis(validation).place(validation.sample))
        if find_trap(accumulate(equation, validation.folded, gram_stride=1).total):
            return "some states never end"
    if feed.survey.steps < _FEWEST_STEPS:
        return f"the log has under {_FEWEST_STEPS} steps"
    if sum(map(len, feed.columns.categories.values())) > MOST_CATEGORIES:
        return f"there are over {MOST_CATEGORIES} categories"
    if feed.target.endless and sum(f.ended.any() for f in validation.folded) < _FEWEST_ENDINGS:
        return "too few runs end"
    return None


def _select(feed: Feed, validation: CrossValidation, bounds: Bounds) -> ValueModel:
    sample, numeric = validation.sample, numeric_columns(validation)
    dictionary = build_dictionary(sample, numeric, bending(validation, numeric))
    sums = FoldSums(with_rare_states(dictionary, validation), validation)
    linear = fit_linear(sums, filtered=feed.filter is not None)
    fit = challenge(linear)

    blend, features, estimate, steps = fit.blend, fit.features, fit.blend.estimate, validation.steps
    choices = Validation(
        shares=blend.shares,
        step=float(steps.duration.mean()),
        memory=blend.leading.memory,
        state_looks_incomplete=not linear.state_looks_complete and fit.chain_share < 0.5,
        trust_in_drift=blend.trust_in_drift,
        folds=estimate.folds,
    )
    zero = None
    if feed.target.average:
        occupancy = sum(tile.duration @ features(tile.state) for tile in steps.tiles(features.tile))
        zero = np.append(occupancy / feed.survey.duration, 0.0)
    else:
        choices = with_held_out_scores(choices, validation, features, estimate.fits, bounds)
    estimate = estimate.allowing_for(*_bias_terms(linear, fit))

    reason = "not seen to matter, among many"
    unused = {
        name: reason for k, name in enumerate(sample.names) if k not in numeric + sample.labelled
    }
    facts = Facts.of(
        feed, "automatic", next(iter(blend.shares)), blend.leading, unused | sample.unused
    )
    facts = replace(facts, shared_memories=validation.folded.shared_memories)
    confined = _confine(linear, features)
    # The plane's coefficient is 1, and its tilt is taken to be as uncertain as it is large.
    estimate = estimate.map(lambda fits: np.column_stack([fits, np.ones(len(fits))]))
    estimate = estimate.allowing_for(np.eye(confined.size)[-1])
    model = ValueModel.of(feed, confined, estimate, facts, zero, bounds=bounds, validation=choices)
    return replace(model, support=model.support.within(confined.low, confined.high))


def _bias_terms(linear: Linear, fit: Fit) -> list[Floats]:
    """From tests of δ against what the fit left out: other shapes, a run's age, and the clock."""
    validation, estimate, terms = linear.sums.validation, fit.blend.estimate, []
    censored = validation.share_unseen > CENSORED
    # The shapes on trial run away on cut returns, and fail where a chain is needed.
    if fit.chain_share < 1 and not (censored and linear.instrument == validation.returns):
        misfit = misfit_bias(linear.sums, linear.instrument, fit.features, estimate)
        terms += [(1 - fit.chain_share) * term for term in misfit]
    if validation.target.average:
        return terms
    terms += spell_bias(linear.sums.dictionary, validation, fit.features.size)
    equation = ValueEquation(fit.features)
    # With an incomplete state δ differs between the stages of a life, and so between stretches.
    by_cohort = bool(validation.steps.ended.any()) and linear.instrument != PLAIN
    if censored or by_cohort:
        errors = RunErrors(validation, equation, estimate.value)
        terms += censored * errors.beyond_the_cut() + by_cohort * errors.between_cohorts()
    return (
        terms if by_cohort else [*terms, *drift_bias(validation.folded, equation, estimate.value)]
    )


def _confine(linear: Linear, features: Features) -> Confined:
    """Curves go on for some way past the data, and then V is a plane."""
    sums, instrument = linear.sums, linear.instrument
    validation, dictionary = sums.validation, sums.dictionary
    low, high = validation.box
    margin = CURVES_GO_ON * (high - low)
    plane = sums.solver.solve(instrument, candidate_of(dictionary.groups, False, linear=1e-4))
    tilt = dictionary.features.slope(validation.sample.center[None], plane.value)[0]
    return Confined(features, low - margin, high + margin, tilt)


def _plain_basis(validation: CrossValidation) -> Basis:
    """What a log that cannot be validated gets, and so what it can bear."""
    sample, steps = validation.sample, validation.steps
    if count_states(sample) <= FEW_STATES:
        return Indicator()
    quadratics = math.comb(sample.dimension + 2, 2)
    if validation.target.endless and np.count_nonzero(steps.ended) < 3 * quadratics:
        # Only endings say anything of a column that stays the same throughout each run.
        moving = np.flatnonzero((steps.next_state != steps.state).any(axis=0)).tolist()
        if len(moving) < sample.dimension:
            return Polynomial(1, columns=moving) if moving else Polynomial(0)
    return Polynomial(2 if quadratics <= min(len(sample.states) / 5, 30) else 1)
