"""Choosing z, then blending the candidate shapes, on one dictionary of features."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ..arrays import Floats
from ..moments.folds import deviations
from ..threads import ordered_map
from . import dynamics
from .dictionary import DEGREES, Dictionary
from .shapes import PENALTIES, candidate_shapes, everything, shape_of
from .solver import Instrument, Solver
from .study import Study
from .sums import sum_folds
from .validation import excess, forward_losses, held_out_losses, variance, winning_shares

PLAIN, LAGGED, RETURNS = Instrument(0), Instrument(1, lagged=True), Instrument(4)
TRACES = (Instrument(2), Instrument(3))
_LONGER_LAGS = (Instrument(2, lagged=True), Instrument(3, lagged=True))
_USUAL_PENALTY = 1e-3
_BIAS_MARGIN, _LAG_MARGIN, _MODEL_MARGIN = 4.5, 1.5, 2.0
_NEGLIGIBLE = 0.5
_FIRST_PAST, _LEAD = 0.25, 0.2  # as shares of the log
_ALIKE = 6.0  # under drift, this many folds are worth one
_PERHAPS, _SURELY = 1.0, 2.3
_DOUBT = 0.35  # how much of a gap to a more flexible fit is counted as possible bias


@dataclass(frozen=True)
class Blend:
    fit: Floats
    doubts: list[Floats]  # errors that the jackknife does not see, as vectors of coefficients
    shares: dict[str, float]
    leading: Instrument
    trust_in_drift: float = 0.0

    def deviations(self) -> Floats:
        return np.column_stack([deviations(self.fit[:-1].T), *self.doubts])


class Chooser:
    def __init__(self, dictionary: Dictionary, study: Study) -> None:
        self.dictionary, self.study = dictionary, study
        sums = sum_folds(dictionary.features, study)
        self.sums = sums
        self.solver, self.grams = Solver(dictionary, sums.leaving_out()), sums.gram
        if study.centred:
            means = self.grams[:, 0] / np.sqrt(self.grams[:, :1, 0])
            self.grams = self.grams - means[:, :, None] * means[:, None]
        self.metric: Floats = self.grams.sum(axis=0)

    @cached_property
    def judge(self) -> Instrument:
        """The least noisy z that the log gives no reason to distrust.

        One step is right if the state is complete, and a lag if it is only read with white noise.
        Returns are always right.
        """
        if self._wandering > _SURELY:
            return RETURNS
        groups = self.dictionary.groups
        shapes = [shape_of(groups, True, False, **dict.fromkeys(DEGREES[:n], 1e-6)) for n in (1, 2)]
        few = cache(lambda z: [self.solver.solve(z, shape) for shape in shapes])
        lightest = PENALTIES[0] if "table" in groups else _USUAL_PENALTY
        rich = cache(lambda z: self._reference(self.solver, z, lightest))

        def with_few(z: Instrument, other: Instrument, margin: float) -> list[bool]:
            return [self._differ(*pair, margin) for pair in zip(few(z), few(other), strict=True)]

        # Few features miss things, and rich ones have a bias of their own, so both must object.
        if not any(
            any(with_few(PLAIN, z, _BIAS_MARGIN))
            and self._differ(rich(PLAIN), rich(z), _BIAS_MARGIN)
            for z in (LAGGED, *_LONGER_LAGS, *TRACES, RETURNS)
        ):
            return PLAIN
        steadier = variance(few(LAGGED)[1], self.metric) < variance(few(RETURNS)[1], self.metric)
        doubted = any(with_few(LAGGED, z, _LAG_MARGIN)[1] for z in (*_LONGER_LAGS, RETURNS))
        return LAGGED if steadier and not doubted else RETURNS

    @cached_property
    def _wandering(self) -> float:
        """How alike neighbouring folds' mean errors are, in standard errors: a sign of drift."""
        if not self.study.is_one_story:
            return 0.0
        quadratic = shape_of(self.dictionary.groups, True, linear=1e-6, quadratic=1e-6)
        fit = self.solver.solve(RETURNS, quadratic)[-1]
        errors = self.sums.systems[:, RETURNS.memory, 0] @ np.append(fit, 1.0)
        if errors @ errors <= self._rounding(fit[None]):
            return 0.0
        correlation = errors[1:] @ errors[:-1] / (errors @ errors)
        return float((correlation + 1 / len(errors)) * math.sqrt(len(errors)))

    def blend(self) -> Blend:
        instruments = {PLAIN: [PLAIN], LAGGED: [LAGGED], RETURNS: [PLAIN, LAGGED, *TRACES, RETURNS]}
        return self._blend(self.solver, instruments[self.judge])

    def without_luck(self, blend: Blend) -> Blend:
        """A better blend, if the state is complete and a simple drift explains its moves."""
        sample = self.study.sample
        discrete = sample.categorical or "table" in self.dictionary.groups
        if self.judge != PLAIN or discrete or sample.dimension > dynamics.MAX_COLUMNS:
            return blend
        usual = float(self.study.steps.duration.mean())
        arrival = math.exp(-self.study.discount_rate * usual) * blend.fit[-1]
        pilot = arrival + usual / 2 * self.solver.reward[-1]
        luck, spread = dynamics.luck(self.study, self.dictionary.features, pilot)

        # A wrong model shows as luck that is too large, in V itself or in any feature.
        flexible, z = everything(self.dictionary.groups, _USUAL_PENALTY), PLAIN
        effect = self.solver.with_rewards_shifted(-luck).solve(z, flexible)
        effect -= self.solver.solve(z, flexible)
        inverse = np.asarray(
            np.linalg.pinv(spread + np.diag(1e-6 * np.diag(spread)), hermitian=True)
        )
        misfit = max(
            excess(effect, self.metric, _MODEL_MARGIN), excess(luck, inverse, _MODEL_MARGIN)
        )
        trust = 1 - 2 * misfit
        if trust <= 0:
            return blend
        better = self._blend(self.solver.with_rewards_shifted(-trust * luck), [z])
        if variance(better.fit, self.metric) > 2 * variance(blend.fit, self.metric):
            return blend  # outliers have made the polynomial itself unsteady
        doubts = [*better.doubts, _DOUBT * (better.fit[-1] - blend.fit[-1])]
        return Blend(better.fit, doubts, better.shares, PLAIN, trust)

    def plane(self) -> Floats:
        """The coefficients of the best V that is linear in the state."""
        linear = shape_of(self.dictionary.groups, False, linear=1e-4)
        return np.asarray(self.solver.solve(self.judge, linear)[-1])

    def _blend(self, solver: Solver, instruments: list[Instrument]) -> Blend:
        reference = self._reference(solver, instruments[-1], PENALTIES[0])
        candidates = [(z, s) for z in instruments for s in candidate_shapes(self.dictionary.groups)]
        names = [str(shape) for _, shape in candidates] + ["the reward stays as it is"]

        def solve_all(solver: Solver) -> Floats:
            fits = list(
                ordered_map(lambda pair: solver.solve(*pair), candidates, self.study.threads)
            )
            if self.judge == RETURNS and self.study.discount_rate and not self.study.centred:
                fits.append(solver.reward / self.study.discount_rate)
            return np.array(fits)

        fits = solve_all(solver)
        if self.judge == RETURNS and self._wandering > _PERHAPS:
            # What is hidden may be a drift. So learn from the past, and score some way ahead.
            first, lead = (round(share * len(self.grams)) for share in (_FIRST_PAST, _LEAD))
            past = solve_all(Solver(self.dictionary, self.sums.before(first)))[:, : -1 - lead]
            future = self.grams[first + lead :], self.sums.systems[first + lead :, RETURNS.memory]
            weights = winning_shares(forward_losses(past, reference[-1], *future), _ALIKE)
        else:
            weights = winning_shares(held_out_losses(fits, reference, self.grams, self.metric))
        winners = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        fit = sum((weights[k] * fits[k] for k in winners), np.zeros_like(reference))
        shares = Counter[str]()
        for k in winners:
            shares[names[k]] += weights[k]
        leading = candidates[winners[0]][0] if winners[0] < len(candidates) else self.judge
        doubts = [math.sqrt(weights[k]) * (fits[k][-1] - fit[-1]) for k in winners[:8]]
        doubts += [_DOUBT * (reference[-1] - fit[-1]), self._quadrature_doubt()]
        return Blend(fit, doubts, {k: float(v) for k, v in shares.most_common()}, leading)

    def _reference(self, solver: Solver, z: Instrument, lightest: float) -> Floats:
        """The most flexible fit that is still steady: A can be nearly singular by chance."""
        groups = self.dictionary.groups
        usual = solver.solve(z, everything(groups, _USUAL_PENALTY))
        limit = min(1.5 * variance(usual, self.metric), 1.5 * self._variance_of_returns)
        for penalty in (each for each in PENALTIES if each >= lightest):
            fit = (
                usual if penalty == _USUAL_PENALTY else solver.solve(z, everything(groups, penalty))
            )
            if variance(fit, self.metric) <= limit + self._rounding(fit):
                break
        return fit

    @cached_property
    def _variance_of_returns(self) -> float:
        flexible = everything(self.dictionary.groups, _USUAL_PENALTY)
        return variance(self.solver.solve(RETURNS, flexible), self.metric)

    def _quadrature_doubt(self) -> Floats:
        """What the curvature in R does to V, times the share of it that may be wrong."""
        solver, rest = self.solver, self.solver.rest
        shape = shape_of(self.dictionary.groups, True, linear=1e-6, quadratic=1e-6)
        shifted = solver.with_rewards_shifted(rest.curvatures).solve(PLAIN, shape)
        effect = shifted[-1] - solver.solve(PLAIN, shape)[-1]
        return np.asarray(self.study.quadrature_doubt * effect)

    def _differ(self, first: Floats, second: Floats, margin: float) -> bool:
        gap = first - second
        # A bias well under the noise is not worth a noisier z, however sure we are of it.
        negligible = _NEGLIGIBLE * variance(first, self.metric) + self._rounding(first)
        matters = gap[-1] @ self.metric @ gap[-1] > negligible
        return bool(matters and excess(gap, self.metric, margin) > 0)

    def _rounding(self, fit: Floats) -> float:
        return float(1e-14 * fit[-1] @ self.solver.rest.gram[-1] @ fit[-1])
