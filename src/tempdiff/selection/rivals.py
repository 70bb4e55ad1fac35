"""Candidates that respect what V is: a chain for slow or rare things, and a log link for lives."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases import Features
from ..bases.links import Linked
from ..estimation import PLAIN, Estimate
from .blend import Blend, mix
from .candidates import candidate_of
from .cells import chain_values, share_for_chain
from .completion import completed_returns
from .instrument import a_column_is_noisy
from .linear import Linear
from .log_link import LogLink
from .losses import winning_shares
from .tuning import CLIMBED, FEW_EVENTS, SLOW, ZEROS
from .unseen import count_events

_STEPS_FITTED, _STEPS_COMPARED = 12_000, 500
_FOLLOWING = 1e-6  # the penalty on a fit that is only to follow another
_MIXES = np.linspace(0, 1, 5)
_CHAIN, _LOG_LINK = "a Markov chain on cells", "a log link"


@dataclass(frozen=True)
class Fit:
    features: Features  # the dictionary's come first
    blend: Blend
    chain_share: float = 0.0


def challenge(linear: Linear) -> Fit:
    """The linear fit, mixed with either of those where it corrects it."""
    validation = linear.sums.validation
    unchanged = Fit(linear.sums.dictionary.features, linear.blend)
    positive = validation.is_positive and bool(validation.steps.reward.max() > 0)
    slow = validation.share_unseen > SLOW
    if not (positive or slow):
        return unchanged

    rivals = _Rivals.of(linear, positive)
    has_zeros = positive and np.mean(rivals.phi @ linear.blend.estimate.value <= 0) > ZEROS
    rare = positive and count_events(validation.steps.reward) < FEW_EVENTS
    # A basis that fails on a slow process can make its state look incomplete. The chain has a test
    # of its own for that, but not for slight noise.
    wanted = slow or rare or has_zeros
    wanted = wanted and (linear.state_looks_complete or not a_column_is_noisy(linear.sums))
    if wanted and (fit := rivals.with_chain(rare)):
        return fit
    if positive and (has_zeros or linear.instrument == validation.returns):
        return rivals.with_log_link() or unchanged
    return unchanged


@dataclass(frozen=True)
class _Rivals:
    """They are fitted on `some` of the steps, at whose starts the dictionary is `phi`."""

    linear: Linear
    positive: bool
    some: Ints
    phi: Floats

    @classmethod
    def of(cls, linear: Linear, positive: bool) -> "_Rivals":
        steps, features = linear.sums.validation.steps, linear.sums.dictionary.features
        some = sample_indices(len(steps), _STEPS_FITTED)
        return cls(linear, positive, some, features(steps.states[steps.start[some]]))

    def with_chain(self, rare: bool) -> Fit | None:
        """The chain's V, smoothed on the dictionary, if the linear one is beyond its errors."""
        sums, blend = self.linear.sums, self.linear.blend
        steps, features = sums.validation.steps, sums.dictionary.features
        events = np.flatnonzero(steps.reward) if rare else self.some[:0]
        values = chain_values(sums.validation, features, blend.estimate, self.some, events)
        if values is None:
            return None
        outcomes, before_events = values
        compared = self.phi[sample_indices(len(self.phi), _STEPS_COMPARED)].T
        theirs, following = blend.estimate.value @ compared, sums.flexible(_FOLLOWING)

        if not self.positive:
            used, pull = sums.solver.pull_on_regression(following)
            phi, projection = self.phi[:, used], np.zeros(self.phi.shape)
            projection[:, used] = np.linalg.solve(phi.T @ phi + len(phi) * np.diag(pull), phi.T).T
            smooth = outcomes.map(lambda rows: rows @ projection)
            gap = smooth.map(lambda fits: fits @ compared - theirs)
            if sums.validation.target.average:  # its level is a convention
                gap = gap.map(lambda rows: rows - rows.mean(axis=1, keepdims=True))
            share = share_for_chain(gap)
            rival = Blend(smooth, {_CHAIN: 1.0}, PLAIN)
            return Fit(features, mix([(1 - share, blend), (share, rival)]), share)

        link = self._link(outcomes)
        smooth, floor = link.solve(following), 1e-4 * outcomes.value.mean()
        logarithms = np.log(np.maximum(theirs, 0) + floor)
        gap = smooth.map(lambda fits: np.logaddexp(fits @ compared, np.log(floor)) - logarithms)
        # A few events cannot tell candidates apart. If runs climb to them, shrinking hides that.
        climbed = before_events.sum() > CLIMBED * steps.reward[events].sum()
        share = 1.0 if climbed else share_for_chain(gap)
        fit = self._mixed(smooth, link.ceiling, share, _CHAIN)
        return fit and replace(fit, chain_share=share)

    def with_log_link(self) -> Fit | None:
        """Fitted to returns if those judged the linear fit, and otherwise to that fit itself."""
        sums, estimate = self.linear.sums, self.linear.blend.estimate
        validation, groups = sums.validation, sums.dictionary.groups
        returns = completed_returns(sums, estimate)
        if returns is None or not returns.value[self.some].max() > 0:
            return None
        outcomes = Estimate(np.maximum(returns.fits[:, self.some], 0))
        link = replace(self._link(outcomes), are_lives=bool(validation.steps.rows.reward.any()))
        own = estimate.map(lambda fits: np.maximum(fits @ self.phi.T, 0))
        if self.linear.instrument == validation.returns or not own.value.any():
            # Quadratics are penalised like kernels: left free, they make spikes of outlying states.
            penalties = np.geomspace(1, 1 / max(validation.watched.horizons, 2), 3) / 2
            curves = [{}, *(dict.fromkeys(groups, each) for each in penalties.tolist())]
            candidates = [candidate_of(groups, False, **each | {"linear": 1e-4}) for each in curves]
            smooth = link.blend(candidates, validation.caution)
        else:
            smooth = self._link(own).solve(sums.flexible(_FOLLOWING))
        theirs, ours = own.fits[link.folds, np.arange(len(self.some))], link.held_out(smooth)
        losses = link.losses([theirs + share * (ours - theirs) for share in _MIXES])
        beaten = losses.sum(axis=0).argmin() > 0
        share = float(beaten * _MIXES @ winning_shares(losses))
        return self._mixed(smooth, link.ceiling, share, _LOG_LINK)

    def _link(self, outcomes: Estimate) -> LogLink:
        sums = self.linear.sums
        return LogLink(sums.solver, self.phi, sums.validation.fold[self.some], outcomes)

    def _mixed(self, logarithms: Estimate, ceiling: float, share: float, name: str) -> Fit | None:
        """Each replicate and bias term of the two fits becomes a feature, with coefficient 1."""
        if not share:
            return None
        inner, blend = self.linear.sums.dictionary.features, self.linear.blend
        rectified, exponents = (each.stacked.T.copy() for each in (blend.estimate, logarithms))
        features = Linked(inner, rectified, exponents, ceiling)
        picks = np.split(np.eye(features.size)[inner.size :], [rectified.shape[1]])
        own, rival = (Estimate.unstacked(each, logarithms.folds) for each in picks)
        judge = self.linear.instrument if name == _LOG_LINK else PLAIN
        parts = [
            (1 - share, replace(blend, estimate=own)),
            (share, Blend(rival, {name: 1.0}, judge)),
        ]
        return Fit(features, mix(parts))
