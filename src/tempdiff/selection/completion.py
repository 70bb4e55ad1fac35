"""Returns of cut runs, completed by a tail that cannot run away.

A flexible V that supplies its own tail can rise without limit wherever no run was seen to end,
since nothing there contradicts it. A tail that is a simple function of V's rank cannot.
"""

import numpy as np

from ..estimation import PLAIN, Estimate
from ..steps.outcomes import complete
from .blend import blend_candidates
from .candidates import FREE, candidate_of
from .fold_sums import FoldSums
from .tuning import COMPLETION_ROUNDS


def with_completed_returns(sums: FoldSums) -> FoldSums | None:
    """Sums in which a fit to returns is a plain regression, or None if too little was seen."""
    validation, groups = sums.validation, sums.dictionary.groups
    straight = candidate_of(groups, False, linear=FREE)
    pilots = [straight, sums.polynomial(2), sums.flexible(0.5), sums.flexible(3e-2)]
    pilot, completed = sums.solver.solve(PLAIN, straight), None
    for _ in range(COMPLETION_ROUNDS):
        if (outcomes := completed_returns(sums, pilot)) is None:
            break
        completed = sums.with_returns(outcomes)
        before = pilot
        pilot = blend_candidates(completed, validation.returns, completed.solver, pilots).estimate
        if (pilot - before).size(sums.metric) < pilot.variance(sums.metric) / 20:
            break
    return completed


def completed_returns(sums: FoldSums, pilot: Estimate) -> Estimate | None:
    """Each step's return. The `pilot` V says only which states are alike.

    It speaks of each fold without having seen it, or its luck would be taken for a real tail.
    """
    validation, features = sums.validation, sums.dictionary.features
    returns, states = validation.watched, validation.steps.rows.state
    values = np.empty((2, len(returns), 1))
    for fit, (first, stop) in zip(pilot.fits, validation.folded.spans, strict=False):
        rows = np.array([returns.rows[first:stop], returns.cut[first:stop]])
        distinct, places = np.unique(rows, return_inverse=True)
        tiles = np.array_split(distinct, len(distinct) // features.tile + 1)
        own = np.concatenate([features.combine(states[tile], fit) for tile in tiles])
        values[:, first:stop, 0] = own[places.reshape(rows.shape)]
    if (outcomes := complete(returns, values[0], values[1], validation.fold)) is None:
        return None
    return Estimate(np.vstack([outcomes.mean - outcomes.shifts.T, outcomes.mean]))
