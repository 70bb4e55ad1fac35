"""Returns of cut runs, completed by a tail that cannot run away.

A flexible V that supplies its own tail can rise without limit wherever no run was seen to end,
since nothing there contradicts it. A tail that is an average of what was seen cannot.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..estimation import PLAIN, Estimate
from ..estimation.chain import Chain, nearest_center
from .blend import blend_candidates
from .fold_sums import FoldSums
from .tuning import TAIL_SMOOTHING

_CELLS = 40


def with_completed_returns(sums: FoldSums) -> FoldSums | None:
    """Sums in which a fit to returns is a plain regression, or None if too little was seen.

    A one-step quadratic is biased, but it is steady and ranks states well. One fit to the returns
    that it completes ranks them better. More rounds would drift towards the unsteady answer.
    """
    if (outcomes := completed_returns(sums, sums.solver.solve(PLAIN, sums.polynomial(2)))) is None:
        return None
    rough, straight = sums.with_returns(outcomes), sums.polynomial(1)
    candidates = [straight, sums.polynomial(2), sums.flexible(0.5), sums.flexible(3e-2)]
    pilot = blend_candidates(rough, sums.validation.returns, rough.solver, candidates).estimate
    return sums.with_returns(completed_returns(sums, pilot) or outcomes)


def completed_returns(sums: FoldSums, pilot: Estimate) -> Estimate | None:
    """Each step's return, with its tail from a chain on the `pilot` V's rank.

    The chain's steps go from each row to the last of its run, so only there is a state's rank
    taken to tell all.
    """
    validation, returns = sums.validation, sums.validation.within_folds
    if not returns.unseen.any():
        return Estimate(np.tile(returns.seen, (len(pilot.fits), 1)))
    if returns.unseen.min() == 1:
        return None
    ranks = _held_out_ranks(sums, pilot)
    centers = np.flatnonzero(np.bincount(np.round(ranks[:, 0] * _CELLS).astype(np.int64))) / _CELLS
    jumps = replace(
        validation.steps,
        states=ranks.reshape(-1, 1),
        start=2 * np.arange(len(ranks)),
        reward=returns.seen,
        decay=returns.unseen,
    )
    # Neighbours are tied by as much as some runs would show, which matters where few end or leave.
    visits = len(
        np.unique(returns.run * len(centers) + nearest_center(ranks[:, :1], centers[:, None]))
    )
    ties = TAIL_SMOOTHING * len(jumps) / visits / (_CELLS * np.diff(centers))
    rises = np.diff(np.eye(len(centers)), axis=0)
    folded, prior = replace(validation.folded, steps=jumps), -rises.T @ (ties[:, None] * rises)
    chain = Chain.of(folded, jumps.states, centers[:, None], prior)
    tails = chain.folds.solve(chain.values)
    if tails.folds != pilot.folds:
        return None
    return Estimate(returns.seen + returns.unseen * tails.fits[:, chain.cells[1::2]])


def _held_out_ranks(sums: FoldSums, pilot: Estimate) -> Floats:
    """At each step's start and at its run's cut, among typical states, as an (n, 2) array.

    A fit that had seen the run would pass its luck off as a real tail.
    """
    validation, features = sums.validation, sums.dictionary.features
    returns, states = validation.within_folds, validation.steps.rows.state
    typical = np.sort(features.combine(validation.sample.subset[::8].copy(), pilot.fits.T), axis=0)
    levels, ranks = np.linspace(0, 1, len(typical)), np.empty((len(returns), 2))
    for fold, (first, stop) in enumerate(validation.folded.spans):
        rows = np.column_stack([returns.rows[first:stop], returns.cut[first:stop]])
        distinct, places = np.unique(rows, return_inverse=True)
        values = features.combine_by_tile(states[distinct], pilot.fits[fold])
        ranks[first:stop] = np.interp(values, typical[:, fold], levels)[places.reshape(rows.shape)]
    return ranks
