"""The best V of a given state: its features, their blend, and its errors."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..bases import Basis, Features
from ..bases.confined import Confined
from ..errors import UndefinedBasisError
from ..estimation import PLAIN, ValueEquation
from ..estimation.drift import drift_bias
from ..model import Facts, ValueModel
from ..model.bounds import Bounds
from ..model.skill import Validation
from ..steps import Feed
from .candidates import candidate_of
from .cross_validation import CrossValidation
from .dictionary import build_dictionary
from .directions import bending, direction_bias, numeric_columns
from .fold_sums import FoldSums
from .given import with_given_basis
from .held_out import with_held_out_scores
from .linear import Linear, fit_linear
from .misfit import misfit_bias
from .rare import spell_bias, with_rare_states
from .rivals import Fit, challenge
from .run_errors import RunErrors
from .tuning import CENSORED


def fold_sums(feed: Feed, validation: CrossValidation, basis: Basis | None = None) -> FoldSums:
    """Over the dictionary that suits this log. A user's `basis` joins it."""
    sample, numeric = validation.sample, numeric_columns(validation)
    bends = bending(validation, numeric, feed.filter is not None)
    dictionary = build_dictionary(sample, numeric, bends)
    if basis is not None:
        dictionary = with_given_basis(dictionary, basis, sample, feed.buffer.columns.state)
    along = np.flatnonzero(dictionary.span.any(axis=1)).tolist()
    seen = range(sample.dimension) if basis else {*numeric, *sample.labelled, *along}
    dictionary = replace(dictionary, ridges=bends.ridges, seen=tuple(sorted(seen)))
    return FoldSums(with_rare_states(dictionary, validation), validation)


def unused_columns(sums: FoldSums) -> dict[str, str]:
    """Each with the reason."""
    sample, reason = sums.validation.sample, "not seen to matter, among many"
    unseen = {name: reason for k, name in enumerate(sample.names) if k not in sums.dictionary.seen}
    return unseen | sample.unused


def select(feed: Feed, sums: FoldSums, bounds: Bounds) -> ValueModel:
    validation, sample, dictionary = sums.validation, sums.validation.sample, sums.dictionary
    linear = fit_linear(sums)
    fit = challenge(linear)

    blend, features, estimate, steps = fit.blend, fit.features, fit.blend.estimate, validation.steps
    choices = Validation(
        shares=blend.shares,
        step=float(steps.duration.mean()),
        memory=blend.leading.memory,
        state_looks_incomplete=not linear.state_looks_complete and fit.chain_share < 0.5,
        trust_in_drift=blend.trust_in_drift,
        folds=estimate.folds,
        half_life=validation.half_life,
        effective_share=validation.folded.effective_share,
    )
    zero = None
    if feed.target.average:
        time = replace(steps, duration=validation.weights * steps.duration)
        occupancy = sum(tile.duration @ features(tile.state) for tile in time.tiles(features.tile))
        zero = np.append(occupancy / time.duration.sum(), 0.0)
    else:
        used = [k for k in dictionary.seen if k not in sample.useless]
        choices = with_held_out_scores(choices, validation, features, estimate.fits, bounds, used)
    estimate = estimate.allowing_for(*_bias_terms(linear, fit))
    with suppress(UndefinedBasisError):
        estimate = estimate.allowing_for(
            *direction_bias(sample, dictionary.ridges, features, estimate.value)
        )

    facts = Facts.of(
        feed, "automatic", next(iter(blend.shares)), blend.leading, unused_columns(sums)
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
    if fit.ages_unseen:
        return []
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
    sums, instrument = linear.sums, linear.instrument
    validation, dictionary = sums.validation, sums.dictionary
    plane = sums.solver.solve(instrument, candidate_of(dictionary.groups, False, linear=1e-4))
    tilt = dictionary.features.slope(validation.sample.center[None], plane.value)[0]
    return validation.confined(features, tilt)
