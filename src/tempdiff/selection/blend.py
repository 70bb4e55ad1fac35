"""Blending the candidates by how often each wins on held-out folds."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats
from ..moments.folds import deviations
from ..threads import ordered_map
from . import dynamics
from .evidence import Evidence
from .shapes import candidate_shapes
from .solver import LAGGED, PLAIN, RETURNS, TRACES, Instrument, Solver
from .validation import excess, forward_losses, held_out_losses, winning_shares

_PERHAPS_DRIFTS = 1.0
_FIRST_PAST, _LEAD = 0.25, 0.2  # of forward validation, as shares of the log
_ALIKE = 6.0  # under drift, this many folds are worth one; with a hidden state, half as many
_MODEL_MARGIN = 2.0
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


def blend_candidates(evidence: Evidence, judge: Instrument, solver: Solver) -> Blend:
    study, shapes = evidence.study, candidate_shapes(evidence.dictionary.groups)
    instruments = (PLAIN, LAGGED, *TRACES, RETURNS) if judge == RETURNS else (judge,)
    candidates = [(z, shape) for z in instruments for shape in shapes]
    labels = [(z, str(shape)) for z, shape in candidates] + [(judge, "the reward stays as it is")]

    def solve_all(solver: Solver) -> Floats:
        fits = list(
            ordered_map(lambda pair: solver.solve(*pair), candidates, study.workers.threads)
        )
        if judge == RETURNS and study.discount_rate and not study.centred:
            fits.append(solver.reward / study.discount_rate)
        return np.array(fits)

    fits, reference = solve_all(solver), evidence.reference(solver, judge)
    if judge == RETURNS and evidence.wandering > _PERHAPS_DRIFTS:
        # What is hidden may be a drift. So learn from the past, and score some way ahead.
        sums = evidence.sums
        first, lead = (round(share * len(sums.gram)) for share in (_FIRST_PAST, _LEAD))
        past = solve_all(Solver(evidence.dictionary, sums.before(first)))[:, : -1 - lead]
        future = sums.gram[first + lead :], sums.systems[first + lead :, RETURNS.memory]
        weights = winning_shares(forward_losses(past, reference[-1], *future), _ALIKE)
    else:
        losses = held_out_losses(fits, reference, evidence.grams, evidence.metric)
        weights = winning_shares(losses, _ALIKE / 2 if judge == RETURNS else 1.0)

    winners = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    fit = np.tensordot(weights[winners], fits[winners], 1)
    doubts = [math.sqrt(weights[k]) * (fits[k][-1] - fit[-1]) for k in winners[:8]]
    doubts += [_DOUBT * (reference[-1] - fit[-1]), _quadrature_doubt(evidence)]
    shares = Counter[str]()
    for k in winners:
        shares[labels[k][1]] += weights[k]
    ranked = {name: float(share) for name, share in shares.most_common()}
    return Blend(fit, doubts, ranked, leading=labels[winners[0]][0])


def without_luck(evidence: Evidence, blend: Blend) -> Blend:
    """A better one-step blend, if a simple drift explains the state's moves. See `dynamics`."""
    study, solver = evidence.study, evidence.solver
    usual = float(study.steps.duration.mean())
    pilot = math.exp(-study.discount_rate * usual) * blend.fit[-1] + usual / 2 * solver.reward[-1]
    luck, spread = dynamics.luck(study, evidence.dictionary.features, pilot)

    # A wrong model shows as luck that is too large, in V itself or in any feature.
    effect = solver.with_rewards_shifted(-luck).solve(PLAIN, evidence.flexible())
    effect -= solver.solve(PLAIN, evidence.flexible())
    studentise = np.linalg.pinv(spread + np.diag(1e-6 * np.diag(spread)), hermitian=True)
    tests = ((effect, evidence.metric), (luck, np.asarray(studentise)))
    trust = 1 - 2 * max(excess(gap, metric, _MODEL_MARGIN) for gap, metric in tests)
    if trust <= 0:
        return blend
    better = blend_candidates(evidence, PLAIN, solver.with_rewards_shifted(-trust * luck))
    if evidence.variance(better.fit) > 2 * evidence.variance(blend.fit):
        return blend  # outliers have made the polynomial itself unsteady
    doubts = [*better.doubts, _DOUBT * (better.fit[-1] - blend.fit[-1])]
    return replace(better, doubts=doubts, trust_in_drift=trust)


def _quadrature_doubt(evidence: Evidence) -> Floats:
    """What the curvature in R does to V, times the share of it that may be wrong."""
    solver, shape = evidence.solver, evidence.polynomial(2)
    bent = solver.with_rewards_shifted(solver.rest.curvatures).solve(PLAIN, shape)
    return np.asarray(evidence.study.quadrature_doubt * (bent - solver.solve(PLAIN, shape))[-1])
