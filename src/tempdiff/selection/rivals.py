"""Candidates that respect what V is: a chain for slow or rare things, and a log link for lives."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases import Features
from ..bases.links import Linked
from ..estimation import Estimate
from ..estimation.estimate import ramp
from .blend import Blend, mix
from .candidates import candidate_of
from .cells import Chains, chains_for
from .completion import completed_returns
from .cross_validation import CrossValidation
from .linear import Linear
from .log_link import LogLink
from .losses import winning_shares
from .tuning import FEW_EVENTS, SLOW, ZEROS
from .unseen import count_events

_ROWS_FITTED, _ROWS_COMPARED = 12_000, 500
_FOLLOWING = 1e-6  # the penalty on a fit that is only to follow another
_MISSCALED = 0.2
_MIXES = np.linspace(0, 1, 5)
_CHAIN, _LOG_LINK = "a Markov chain on cells", "a log link"


@dataclass(frozen=True)
class Fit:
    features: Features  # the dictionary's come first
    blend: Blend
    chain_share: float = 0.0


def challenge(linear: Linear) -> Fit:
    """The linear fit, mixed with any of those candidates that corrects it."""
    validation, features = linear.sums.validation, linear.sums.dictionary.features
    steps, estimate = validation.steps, linear.blend.estimate
    positive = validation.is_positive and bool(steps.reward.max() > 0)
    slow = validation.share_unseen > SLOW
    if not (positive or (slow and linear.state_looks_complete)):
        return Fit(features, linear.blend)

    some = sample_indices(len(steps), _ROWS_FITTED)
    states = steps.states[steps.start[some]]
    has_zeros = positive and np.mean(features.combine(states, estimate.value) <= 0) > ZEROS
    rare = positive and count_events(steps.reward) < FEW_EVENTS
    # Cells would blur a clock, and could not tell what follows its last reading.
    if linear.state_looks_complete and (slow or rare or has_zeros) and not validation.clocks:
        chains = chains_for(validation.folded, validation.sample, features, estimate.value)
        if chains and (fit := _with_chain(linear, chains, some, positive, rare)):
            return fit
    if not positive or (linear.instrument != validation.returns and not has_zeros):
        return Fit(features, linear.blend)
    return _with_log_link(linear, some)


def _with_chain(
    linear: Linear, chains: Chains, some: Ints, positive: bool, rare: bool
) -> Fit | None:
    """The chain's V, smoothed on the dictionary, if the linear one is beyond its errors."""
    sums, (fine, coarse) = linear.sums, chains
    validation, features, start = (
        sums.validation,
        sums.dictionary.features,
        sums.validation.steps.start,
    )
    values = fine.folds.solve(fine.values)
    if values.folds != linear.blend.estimate.folds:
        return None
    if _whole_runs_contradict(validation, values.value[fine.cells]):
        return None
    rough = coarse.values(coarse.folds.total)

    def at_steps(which: Ints | slice) -> Estimate:
        own = Estimate(values.fits[:, fine.cells[start[which]]])
        return own.allowing_for((rough[coarse.cells[start[which]]] - own.value) / 2)

    phi = features(validation.steps.states[start[some]])
    compared = phi[sample_indices(len(phi), _ROWS_COMPARED)]
    theirs = compared @ linear.blend.estimate.value
    if positive:
        link = LogLink(sums.solver, phi, validation.fold[some], at_steps(some))
        smooth, floor = link.solve(sums.flexible(_FOLLOWING)), 1e-4 * link.outcomes.value.mean()
        gap = smooth.map(
            lambda fits: (
                np.logaddexp(fits @ compared.T, np.log(floor))
                - np.log(np.maximum(theirs, 0) + floor)
            )
        )
    else:
        outcomes = at_steps(slice(None))
        shifted = Estimate(np.tile(outcomes.stacked[-1], (len(outcomes.fits), 1)))
        smooth, other = (
            sums.with_returns(each).solver.solve(validation.returns, sums.flexible(_FOLLOWING))
            for each in (outcomes, shifted)
        )
        smooth = smooth.allowing_for(other.value - smooth.value)
        gap = smooth.map(lambda fits: fits @ compared.T - theirs)
        if validation.target.average:
            gap = gap.map(lambda rows: rows - rows.mean(axis=1, keepdims=True))
    # So few events cannot tell candidates apart, and shrinking would hide them.
    share = 1.0 if rare else ramp(gap.excess(margin=0.0), 0.0, 0.5)
    if not share:
        return None
    if positive:
        return replace(_linked(linear, smooth, link.ceiling, share, _CHAIN), chain_share=share)
    rival = replace(linear.blend, estimate=smooth, shares={_CHAIN: 1.0}, trust_in_drift=0.0)
    return Fit(features, mix([(1 - share, linear.blend), (share, rival)]), share)


def _whole_runs_contradict(validation: CrossValidation, values: Floats) -> bool:
    """Whether returns spread clearly more or less than these values of the steps' `states`."""
    steps, watched = validation.steps, validation.watched
    at_rows = np.zeros(len(steps.rows))
    at_rows[steps.last_row], own = values[steps.start + 1], values[steps.start]
    errors, z = watched.seen + watched.unseen * at_rows[watched.cut] - own, own - own.mean()
    slope = Estimate.of_ratio(z * errors, z * z, validation.fold)
    return slope.evidence(negligible=_MISSCALED**2) > 0.5


def _with_log_link(linear: Linear, some: Ints) -> Fit:
    """Fitted to returns if those judged the linear fit, and otherwise to that fit's next step."""
    sums, estimate = linear.sums, linear.blend.estimate
    validation, features, steps = sums.validation, sums.dictionary.features, sums.validation.steps
    returns = completed_returns(sums, estimate)
    if returns is None:
        return Fit(features, linear.blend)
    phi = features(steps.states[steps.start[some]])
    link = LogLink(
        sums.solver,
        phi,
        validation.fold[some],
        Estimate(np.maximum(returns.fits[:, some], 0)),
        bool(steps.rows.reward.any()),
    )
    if not link.outcomes.value.any():
        return Fit(features, linear.blend)
    if linear.instrument == validation.returns:
        # A free quadratic would make spikes of outlying states.
        groups = sums.dictionary.groups
        penalties = np.geomspace(1, 1 / max(validation.watched.horizons, 2), 3) / 2
        curves = [{}, *(dict.fromkeys(groups, each) for each in penalties.tolist())]
        smooth = link.blend(
            [candidate_of(groups, False, **each | {"linear": 1e-4}) for each in curves],
            validation.caution,
        )
    else:
        following = replace(link, outcomes=estimate.map(lambda fits: np.maximum(fits @ phi.T, 0)))
        smooth = following.solve(sums.flexible(_FOLLOWING))
    theirs = np.maximum(np.einsum("nk,nk->n", phi, estimate.fits[link.folds]), 0)
    ours = link.held_out(smooth)
    share = float(
        _MIXES @ winning_shares(link.losses([theirs + w * (ours - theirs) for w in _MIXES]))
    )
    return (
        _linked(linear, smooth, link.ceiling, share, _LOG_LINK)
        if share
        else Fit(features, linear.blend)
    )


def _linked(linear: Linear, logarithms: Estimate, ceiling: float, share: float, name: str) -> Fit:
    """Each replicate and bias term of the two fits becomes a feature, whose coefficient is 1."""
    inner, parts = linear.sums.dictionary.features, (linear.blend.estimate, logarithms)
    rectified, exponents = (np.ascontiguousarray(part.stacked.T) for part in parts)
    features = Linked(inner, rectified, exponents, ceiling)
    picks = np.split(np.eye(features.size)[inner.size :], [rectified.shape[1]])
    own, rival = (Estimate.unstacked(each, logarithms.folds) for each in picks)
    blends = (
        replace(linear.blend, estimate=own),
        replace(linear.blend, estimate=rival, shares={name: 1.0}),
    )
    return Fit(features, mix(list(zip((1 - share, share), blends, strict=True))))
