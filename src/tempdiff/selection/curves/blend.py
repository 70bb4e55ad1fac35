"""Blending candidates by shares that change with the time ahead."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from ...arrays import Floats, Ints
from ...estimation import Estimate
from ...threads import ordered_map
from ..candidates import all_candidates
from ..fold_sums import FoldSums
from ..losses import held_out_losses, winning_shares

_PROBES = (0.0, 0.02, 0.08, 0.25, 0.55, 1.0)  # shares of the longest time
_LEAST_SHARE = 0.03


def probes_of(times: Floats) -> Ints:
    """The few knots at which candidates are compared."""
    return np.unique(np.searchsorted(times, np.multiply(_PROBES, times[-1] * (1 - 1e-9))))


def shares_by_time(
    losses: Floats, times: Floats, shares_of: Callable[[Floats], Floats] = winning_shares
) -> Floats:
    """(candidates, outputs × times), from (outputs, probes, folds, candidates) losses on one scale.

    Each probe's neighbours have a say, since one time alone tells candidates apart only roughly.
    """
    probes, smooth = probes_of(times), losses.copy()
    smooth[:, 1:] += losses[:, :-1] / 2
    smooth[:, :-1] += losses[:, 1:] / 2
    shares = np.array([[shares_of(each) for each in output] for output in smooth])
    shares *= shares >= np.minimum(_LEAST_SHARE, shares.max(axis=2, keepdims=True))
    shares /= shares.sum(axis=2, keepdims=True)
    hats = np.array([np.interp(times, times[probes], each) for each in np.eye(len(probes))])
    return np.einsum("opc,pt->cot", shares, hats).reshape(losses.shape[-1], -1)


def blend_shapes(
    sums: FoldSums, sources: Sequence[Floats], times: Floats
) -> tuple[Estimate, dict[str, float]]:
    """Each candidate is a projection of one of these flexible curves. The first judges them all."""
    candidates, solver = all_candidates(sums.dictionary.groups), sums.solver
    threads, caution = sums.validation.workers.threads, sums.validation.caution
    curves = np.stack(sources, axis=2)  # (fits, features, sources, outputs, times)
    totals = (solver.rest.scatter @ curves.reshape(*curves.shape[:2], -1)).reshape(curves.shape)
    probes = probes_of(times)
    probed = totals[..., probes]
    fits = np.array(list(ordered_map(lambda c: solver.regress(probed, c), candidates, threads)))
    fits = fits.transpose(4, 5, 0, 3, 1, 2).reshape(
        *curves.shape[3:4], len(probes), -1, *curves.shape[:2]
    )

    def losses_at(place: tuple[int, int]) -> Floats:
        reference = Estimate(sources[0][:, :, place[0], probes[place[1]]])
        losses = held_out_losses(fits[place], reference, sums.metrics, caution)
        scale = reference.variance(sums.metric) + sums.share_of_spread(reference, 1e-10)
        return losses / (scale + 1e-300)

    places = product(range(len(fits)), range(len(probes)))
    losses = np.array(list(ordered_map(losses_at, places, threads)))
    shares = shares_by_time(losses.reshape(*fits.shape[:2], *losses.shape[1:]), times)
    winners = np.flatnonzero(shares.any(axis=1)).tolist()

    def solved(winner: int) -> Estimate:
        candidate, source = divmod(winner, len(sources))
        fit, used = np.zeros((*curves.shape[:2], shares.shape[1])), shares[winner] > 0
        own = totals[:, :, source].reshape(fit.shape)[..., used]
        fit[..., used] = solver.regress(own, candidates[candidate])
        return Estimate(fit)

    names = Counter[str]()
    for winner in winners:
        names[str(candidates[winner // len(sources)])] += shares[winner].mean()
    blend = Estimate.blended(list(ordered_map(solved, winners, threads)), shares[winners])
    return blend, {name: float(share) for name, share in names.most_common()}
