"""Blending the candidates by how often each wins on held-out folds."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ..arrays import Floats
from ..estimation import PLAIN, Estimate, Instrument
from ..threads import ordered_map
from .candidates import Candidate, all_candidates
from .control_variate import control_variate
from .fold_sums import FoldSums
from .losses import held_out_losses, squared_errors, winning_shares
from .solver import Solver
from .tuning import DRIFT_BIAS, DRIFT_MARGIN, FIRST_PAST, LEAD, TREND, UNSTEADY


@dataclass(frozen=True)
class Blend:
    estimate: Estimate
    shares: dict[str, float]
    leading: Instrument
    trust_in_drift: float = 0.0


def mix(parts: Sequence[tuple[float, Blend]]) -> Blend:
    """Blends with weights that add up to 1."""
    parts = sorted((part for part in parts if part[0]), key=lambda part: -part[0])
    shares = Counter[str]()
    for weight, blend in parts:
        shares.update({name: weight * share for name, share in blend.shares.items()})
    weights, blends = [weight for weight, _ in parts], [blend for _, blend in parts]
    return replace(
        blends[0],
        estimate=Estimate.blended([blend.estimate for blend in blends], np.array(weights)),
        shares={name: float(share) for name, share in shares.most_common()},
    )


def blend_candidates(
    sums: FoldSums, instrument: Instrument, solver: Solver, candidates: Sequence[Candidate] = ()
) -> Blend:
    """Of all the candidates, unless some are given. The first wins outright if none beats it.

    Where only returns can be trusted, they also judge one-step fits.
    """
    validation, target = sums.validation, sums.validation.target
    by_returns = instrument == validation.returns
    others = (PLAIN,) if by_returns and not candidates else ()
    candidates = candidates or all_candidates(sums.dictionary.groups)
    pairs = list(product((*others, instrument), candidates))
    labels = [(z, str(each)) for z, each in pairs] + [(instrument, "the reward stays as it is")]

    def solve_all(solver: Solver) -> Floats:
        threads = validation.workers.threads
        fits = list(ordered_map(lambda pair: solver.solve(*pair).fits, pairs, threads))
        if by_returns and target.discount_rate:
            fits.append(solver.reward * target.horizon)
        return np.array(fits)

    fits, reference = solve_all(solver), sums.reference(solver, instrument)
    if by_returns and sums.wandering > TREND:
        # What is hidden may be a trend. So learn from the past, and score some way ahead.
        first, lead = (round(share * len(sums.metrics)) for share in (FIRST_PAST, LEAD))
        past = solve_all(sums.solver_of(sums.folds.before_each(first)))[:, : -1 - lead]
        future = sums.metrics[first + lead :], sums.errors_of(reference.value)[first + lead :]
        losses = squared_errors(past - reference.value, *future)
    else:
        losses = held_out_losses(fits, reference, sums.metrics, validation.caution)

    weights = winning_shares(losses)
    blend = mix(
        [
            (weight, Blend(Estimate(fit), {name: 1.0}, z))
            for weight, fit, (z, name) in zip(weights, fits, labels, strict=False)
        ]
    )
    best = int(np.nanargmin(losses.sum(axis=0)))
    if best < len(pairs) and pairs[best][1] == candidates[0]:
        # The others' claims stay in the interval.
        simplest = Estimate(fits[best], blend.estimate.bias_terms)
        simplest = simplest.allowing_for(blend.estimate.value - simplest.value)
        blend = Blend(simplest, {labels[best][1]: 1.0}, labels[best][0])
    return replace(blend, estimate=blend.estimate.allowing_for(_quadrature_bias(sums)))


def with_control_variate(sums: FoldSums, blend: Blend) -> Blend:
    """A better one-step blend, if a simple drift explains the state's moves."""
    validation, solver, before = sums.validation, sums.solver, blend.estimate
    usual = float(validation.steps.duration.mean())
    decay = math.exp(-validation.target.discount_rate * usual)
    pilot = decay * before.value + usual / 2 * solver.reward[-1]
    (variate,), spread = control_variate(validation, sums.dictionary, pilot[None])
    if (trust := trust_in_drift(sums, variate, spread)) <= 0:
        return blend
    better = blend_candidates(sums, PLAIN, solver.with_rewards_shifted(-trust * variate.fits))
    after = better.estimate
    if after.variance(sums.metric) > UNSTEADY * before.variance(sums.metric):
        return blend  # outliers have made the polynomial itself unsteady
    after = after.allowing_for(DRIFT_BIAS * (after.value - before.value))
    return replace(better, estimate=after, trust_in_drift=trust)


def trust_in_drift(sums: FoldSums, variate: Estimate, spread: Floats) -> float:
    """A wrong model shows as a variate that is too large, in V itself or in any feature."""
    shifted = sums.solver.with_rewards_shifted(-variate.fits).solve(PLAIN, sums.flexible())
    effect = shifted - sums.solver.solve(PLAIN, sums.flexible())
    studentise: Any = np.linalg.pinv(spread + np.diag(1e-6 * np.diag(spread)), hermitian=True)
    excess = max(effect.excess(sums.metric, DRIFT_MARGIN), variate.excess(studentise, DRIFT_MARGIN))
    return max(1 - 2 * excess, 0.0)


def _quadrature_bias(sums: FoldSums) -> Floats:
    """What the curvature in R does to V, times the share of it that may be wrong."""
    solver, candidate = sums.solver, sums.polynomial(2)
    bent = solver.with_rewards_shifted(solver.rest.curvatures).solve(PLAIN, candidate)
    return sums.validation.quadrature_error * (bent - solver.solve(PLAIN, candidate)).value
