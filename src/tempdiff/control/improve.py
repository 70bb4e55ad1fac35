"""A better policy than the one that wrote a log, and how much better it is."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..bases import Basis, Gaussian, Polynomial, Sample, as_basis
from ..bases.centers import spacing, spread_centers
from ..bases.features import require_size
from ..errors import LogError
from ..estimation import Estimate, choose
from ..logs.chunks import Chunks
from ..model import PolicyModel, ValueModel
from ..model.actions import choose_action_set
from ..model.bounds import UNBOUNDED, Bounds
from ..steps import Rows, Target
from .candidate import PolicyCandidate, Problem
from .experience import Experience
from .exploration import require_actions, require_exploration

_SIGNS = {"max": 1.0, "min": -1.0}
_MIN_STEPS = 240
_STEPS_PER_FEATURE = 50
_MAX_DEFAULT_FEATURES = 960
_MAX_KERNELS = 300
_COARSER = (0.5, 0.25)  # the shares of those kernels that give second opinions on the gain
_DEGREES = (4, 6, 8)
_MAX_MONOMIALS = 90
# A rougher V has noisier temporal differences even if it is right, so a slight lead is no lead.
_CLEARLY_BETTER = 0.5


def improve_policy(
    source: Chunks, target: Target, goal: str, bounds: Any, choices: Any, basis: Any
) -> PolicyModel:
    log = source.sample.log
    if goal not in _SIGNS:
        raise LogError(f"goal must be 'max' for a reward or 'min' for a cost, not {goal!r}")
    if not log.has_reward:
        raise LogError("there is nothing to improve: give a reward (--reward) or a payoff")
    require_exploration(log, 2 * len(log.columns.action))
    taken = require_actions(log)[np.sort(log.neighbours()[0])]
    if len(taken) < _MIN_STEPS:
        raise LogError(
            f"the log has {len(taken)} steps, and learning a policy and testing it takes at "
            f"least {_MIN_STEPS}: record more"
        )
    sample, actions = Sample.of(log), choose_action_set(taken, log.columns, bounds, choices)
    seen = Experience.of(source, target, sample, lambda u: actions.terms(u)[:, 1:])
    problem = Problem(seen, actions, _SIGNS[goal])
    budget = (
        min(len(seen.folded.steps) // _STEPS_PER_FEATURE, _MAX_DEFAULT_FEATURES) // actions.size
    )

    def candidate(recipe: Basis) -> PolicyCandidate:
        features = recipe.place(sample)
        require_size(
            features.size * actions.size, f"{recipe}, times {actions.size} terms of the action,"
        )
        return PolicyCandidate(problem, recipe, features)

    first = candidate(_kernels(sample, budget) if basis is None else as_basis(basis))
    require_exploration(log, first.features.size * (actions.size - 1))
    others = _polynomials(sample) if basis is None else []
    smaller = [each for each in map(candidate, others) if each.features.size <= first.features.size]
    chosen = choose([first, *smaller], lambda other, own: other.error < _CLEARLY_BETTER * own.error)
    gain = chosen.gain([candidate(_kernels(sample, budget, share)) for share in _COARSER])
    (coefficients, settled), preferences, behaviour = chosen.final()

    value = _value(chosen, problem.sign * coefficients, Rows.of(log))
    policy = PolicyModel(value, gain, goal, actions, preferences, behaviour, settled)
    return replace(policy, unusual_share=float(policy.unusual_at(problem.states).mean()))


def _polynomials(sample: Sample) -> list[Basis]:
    sizes = {degree: math.comb(sample.dimension + degree, degree) for degree in _DEGREES}
    return [Polynomial(degree) for degree, size in sizes.items() if size <= _MAX_MONOMIALS]


def _kernels(sample: Sample, budget: int, share: float = 1.0) -> Basis:
    """Kernels that are narrower than `Gaussian`'s own, since a best value has creases."""
    smooth = Polynomial(2 if math.comb(sample.dimension + 2, 2) <= max(budget / 2, 6) else 1)
    numeric = sample.numeric
    copies = math.prod(len(np.unique(sample.states[:, k])) + 1 for k in sample.labelled)
    count = min((budget - smooth.place(sample).size) // copies, 8 ** len(numeric), _MAX_KERNELS)
    count = int(share * count)
    if count < 4:
        return smooth
    centers = spread_centers(sample.standardise(sample.subset)[:, numeric], count)
    return smooth + Gaussian(count, float(f"{1.2 * spacing(centers):.2g}"))


def _value(chosen: PolicyCandidate, coefficients: Floats, rows: Rows) -> ValueModel:
    """A relative value is zero at the best logged state."""
    seen, features = chosen.problem.seen, chosen.features
    zero, bounds = None, UNBOUNDED
    if seen.feed.target.average:
        tiles = np.array_split(seen.sample.states, len(seen.sample.states) // features.tile + 1)
        values = np.concatenate([features.combine(tile.copy(), coefficients) for tile in tiles])
        zero = features(seen.sample.states[[np.argmax(chosen.problem.sign * values)]])[0]
    else:
        bounds = Bounds(*Bounds.of(rows, seen.feed.target.discount_rate).certain())
    estimate, method = Estimate(coefficients[None]), "policy iteration"
    return seen.model(
        features, estimate, method, chosen.recipe, zero, with_intervals=False, bounds=bounds
    )
