"""Candidates that respect what V is: a chain for slow or rare things, and a log link for lives."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases import Features
from ..bases.links import Linked
from ..estimation import PLAIN, Estimate
from .blend import Blend, mix
from .candidates import Candidate, candidate_of
from .cells import chain_values, share_for_chain
from .completion import completed_returns
from .cross_validation import Floor
from .instrument import a_column_is_noisy
from .life_table import is_life_table, mean_lives, shows_ageing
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
    ages_unseen: bool = False  # then δ takes a cut unit for new, and has no mean of 0


def challenge(linear: Linear) -> Fit:
    """The linear fit, mixed with either of those where it corrects it."""
    validation = linear.sums.validation
    unchanged, steps = Fit(linear.sums.dictionary.features, linear.blend), validation.steps
    floor = validation.floor if steps.reward.any() else None
    slow = validation.share_unseen > SLOW
    if not (floor or slow) or validation.is_exact:
        return unchanged

    rivals, events, has_zeros = _Rivals.of(linear, floor), np.zeros(len(steps)), False
    if floor and is_life_table(validation) and (fit := rivals.from_life_table(floor)):
        return fit
    if floor:
        distances = floor.distance(rivals.phi @ linear.blend.estimate.value)
        has_zeros = float(np.mean(distances <= 0)) > ZEROS
        paid = floor.sign * (steps.reward - floor.level * steps.ended)
        events = paid if count_events(paid * validation.weights) < FEW_EVENTS else events
    # A basis that fails on a slow process can make its state look incomplete. The chain has a test
    # of its own for that, but not for slight noise.
    wanted = slow or events.any() or has_zeros
    wanted = wanted and (linear.state_looks_complete or not a_column_is_noisy(linear.sums))
    if wanted and (fit := rivals.with_chain(events)):
        return fit
    if floor and (has_zeros or linear.instrument == validation.returns):
        return rivals.with_log_link(floor) or unchanged
    return unchanged


@dataclass(frozen=True)
class _Rivals:
    """They are fitted on `some` of the steps, at whose starts the dictionary is `phi`."""

    linear: Linear
    floor: Floor | None
    some: Ints
    phi: Floats

    @classmethod
    def of(cls, linear: Linear, floor: Floor | None) -> "_Rivals":
        steps, features = linear.sums.validation.steps, linear.sums.dictionary.features
        some = linear.sums.validation.folded.sample(_STEPS_FITTED)
        return cls(linear, floor, some, features(steps.states[steps.start[some]]))

    def with_chain(self, events: Floats) -> Fit | None:
        """The chain's V, smoothed on the dictionary, if the linear one is beyond its errors.

        `events` is the size of each step's event, if there are only a few.
        """
        sums, blend = self.linear.sums, self.linear.blend
        features, floor = sums.dictionary.features, self.floor
        values = chain_values(
            sums.validation, features, blend.estimate, self.some, np.flatnonzero(events)
        )
        if values is None:
            return None
        outcomes, before_events = values
        compared = self.phi[sample_indices(len(self.phi), _STEPS_COMPARED)].T
        theirs, following = blend.estimate.value @ compared, sums.flexible(_FOLLOWING)

        if not floor:
            used, pull = sums.solver.pull_on_regression(following)
            phi, projection = self.phi[:, used], np.zeros(self.phi.shape)
            projection[:, used] = np.linalg.solve(phi.T @ phi + len(phi) * np.diag(pull), phi.T).T
            smooth = outcomes.map(lambda rows: rows @ projection)
            gap = smooth.map(lambda fits: fits @ compared - theirs)
            if sums.validation.target.average:  # its level is a convention
                gap = gap.map(lambda rows: rows - rows.mean(axis=1, keepdims=True))
            share = share_for_chain(gap, float(theirs.std()))
            rival = Blend(smooth, {_CHAIN: 1.0}, PLAIN)
            return Fit(features, mix([(1 - share, blend), (share, rival)]), share)

        if (link := self._link(outcomes, floor)) is None:
            return None
        smooth, least = link.solve(following), 1e-4 * link.outcomes.value.mean()
        logarithms = np.log(np.maximum(floor.distance(theirs), 0) + least)
        gap = smooth.map(lambda fits: np.logaddexp(fits @ compared, np.log(least)) - logarithms)
        # A few events cannot tell candidates apart. If runs climb to them, shrinking hides that.
        climbed = floor.distance(before_events).sum() > CLIMBED * events.sum()
        share = 1.0 if climbed else share_for_chain(gap, 1.0)
        fit = self._mixed(smooth, link, floor, share, _CHAIN)
        return fit and replace(fit, chain_share=share)

    def with_log_link(self, floor: Floor) -> Fit | None:
        """Fitted to returns if those judged the linear fit, and otherwise to that fit itself."""
        sums, estimate = self.linear.sums, self.linear.blend.estimate
        validation = sums.validation
        returns = completed_returns(sums, estimate)
        link = self._link(Estimate(returns.fits[:, self.some]), floor) if returns else None
        if link is None:
            return None
        link = replace(link, are_lives=bool(validation.steps.rows.reward.any()))
        own = estimate.map(lambda fits: fits @ self.phi.T)
        following = self._link(own, floor)
        if self.linear.instrument == validation.returns or following is None:
            smooth = link.blend(self._candidates(), validation.caution)
        else:
            smooth = following.solve(sums.flexible(_FOLLOWING))
        theirs = np.maximum(floor.distance(own.fits[link.folds, np.arange(len(self.some))]), 0)
        ours = link.held_out(smooth)
        losses = link.losses([theirs + share * (ours - theirs) for share in _MIXES])
        beaten = losses.sum(axis=0).argmin() > 0
        share = float(beaten * _MIXES @ winning_shares(losses))
        return self._mixed(smooth, link, floor, share, _LOG_LINK)

    def from_life_table(self, floor: Floor) -> Fit | None:
        """None unless its units age, since V is then a better tail than any other."""
        validation, groups = self.linear.sums.validation, self.linear.sums.dictionary.groups
        watched = np.tile(validation.steps.reward[self.some], (len(validation.folded.spans) + 1, 1))
        if (link := self._link(Estimate(watched), floor)) is None:
            return None
        link, ended = replace(link, are_lives=True), validation.steps.ended[self.some]
        means = floor.distance(self.phi @ self.linear.blend.estimate.value)
        if not shows_ageing(link.outcomes.value / np.maximum(means, means.mean() / 10), ended):
            return None
        plainer = [candidate_of(groups, False, linear=0.3), candidate_of(groups, False)]
        smooth, link = mean_lives(link, ended, self._candidates() + plainer, validation.caution)
        fit = self._mixed(smooth, link, floor, 1.0, _LOG_LINK)
        return fit and replace(fit, ages_unseen=True)

    def _candidates(self) -> list[Candidate]:
        """Quadratics are penalised like kernels: left free, they make spikes of outlying states."""
        validation, groups = self.linear.sums.validation, self.linear.sums.dictionary.groups
        penalties = np.geomspace(1, 1 / max(validation.horizons, 2), 3) / 2
        curves = [{}, *(dict.fromkeys(groups, each) for each in penalties.tolist())]
        return [candidate_of(groups, False, **each | {"linear": 1e-4}) for each in curves]

    def _link(self, values: Estimate, floor: Floor) -> LogLink | None:
        sums, outcomes = self.linear.sums, values.map(lambda v: np.maximum(floor.distance(v), 0))
        folds = sums.validation.folded.fold[self.some]
        return LogLink(sums.solver, self.phi, folds, outcomes) if outcomes.value.any() else None

    def _mixed(
        self, logarithms: Estimate, link: LogLink, floor: Floor, share: float, name: str
    ) -> Fit | None:
        """Each replicate and bias term of the two fits becomes a feature of its own."""
        if not share:
            return None
        inner, blend = self.linear.sums.dictionary.features, self.linear.blend
        rectified = floor.sign * (blend.estimate.stacked - floor.level * np.eye(1, inner.size))
        features = Linked(inner, rectified.T.copy(), logarithms.stacked.T.copy(), link.ceiling)
        picks = floor.sign * np.eye(features.size)[inner.size :]
        picks[:, 0] = floor.level
        own, rival = (
            Estimate.unstacked(p, logarithms.folds) for p in np.split(picks, [len(rectified)])
        )
        judge = self.linear.instrument if name == _LOG_LINK else PLAIN
        parts = replace(blend, estimate=own), Blend(rival, {name: 1.0}, judge)
        return Fit(features, mix([(1 - share, parts[0]), (share, parts[1])]))
