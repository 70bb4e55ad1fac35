"""Blending candidates by shares that change with the time ahead."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from ...arrays import Floats, Ints
from ...estimation import Estimate
from ...threads import ordered_map
from ..cross_validation import CrossValidation
from ..losses import held_out_losses, winning_shares
from ..past.shrinking import Shrinking

_PROBES = (0.0, 0.02, 0.08, 0.25, 0.55, 1.0)  # shares of the longest time
_LEAST_SHARE = 0.03


def probes_of(times: Floats) -> Ints:
    """The few knots at which candidates are compared."""
    return np.unique(np.searchsorted(times, np.multiply(_PROBES, times[-1] * (1 - 1e-9))))


def _by_time(losses: Floats, times: Floats) -> Floats:
    """(candidates, outputs × times), from (outputs, probes, folds, candidates) losses on one scale.

    A probe's neighbours have a say, since a curve may be flat at one time and not just before it.
    """
    probes, smooth = probes_of(times), losses.copy()
    smooth[:, 1:] += losses[:, :-1] / 2
    smooth[:, :-1] += losses[:, 1:] / 2
    shares = np.array([[winning_shares(each) for each in output] for output in smooth])
    shares *= shares >= np.minimum(_LEAST_SHARE, shares.max(axis=2, keepdims=True))
    shares /= shares.sum(axis=2, keepdims=True)
    hats = np.array([np.interp(times, times[probes], each) for each in np.eye(len(probes))])
    return np.reshape(np.einsum("opc,pt->cot", shares, hats), (losses.shape[-1], -1))


def blend_projections(
    projections: Sequence[Callable[[Floats], Floats]],
    totals: Floats,
    reference: Floats,
    metrics: Floats,
    times: Floats,
    validation: CrossValidation,
) -> tuple[Estimate, Floats]:
    """Of each projection of each of some flexible curves, and the projections' mean shares.

    `totals` is Σ φ × those curves, as (fits, features, curves, outputs, times). The `reference`
    curves judge them all. Solutions are (features, outputs × times).
    """
    threads, probes, metric = validation.workers.threads, probes_of(times), metrics.sum(axis=0)
    probed = totals[..., probes]
    fits = np.array(list(ordered_map(lambda project: project(probed), projections, threads)))
    fits = fits.transpose(4, 5, 0, 3, 1, 2)
    fits = fits.reshape(*fits.shape[:2], -1, *fits.shape[4:])

    def losses_at(place: tuple[int, int]) -> Floats:
        judge = Estimate(reference[:, :, place[0], probes[place[1]]])
        losses = held_out_losses(fits[place], judge, metrics, validation.caution)
        return np.asarray(losses / (judge.variance(metric) + 1e-14 * judge.size(metric) + 1e-300))

    places = product(range(len(fits)), range(len(probes)))
    losses = np.array(list(ordered_map(losses_at, places, threads)))
    shares = _by_time(losses.reshape(*fits.shape[:2], *losses.shape[1:]), times)

    def solved(winner: int, used: Ints) -> Floats:
        projection, curve = divmod(winner, totals.shape[2])
        own: Floats = totals[:, :, curve].reshape(*totals.shape[:2], -1)
        return projections[int(projection)](own[..., used])

    return _blended(solved, shares, threads), shares.reshape(len(projections), -1).sum(
        axis=1
    ) / shares.shape[1]


def blend_ridges(sums: Shrinking, pulls: Floats, times: Floats, threads: int | None) -> Estimate:
    """The outcomes are (outputs × times), and each row of `pulls` is a candidate."""
    probes = np.add.outer(range(0, sums.squares.shape[1], len(times)), probes_of(times))
    fits = np.array(list(ordered_map(lambda pull: sums.fits(pull, probes.ravel()), pulls, threads)))
    losses = np.array([sums.losses(fits[..., k], each) for k, each in enumerate(probes.flat)])
    losses /= losses.min(axis=2, keepdims=True) + 1e-300  # so that a wild fold has one vote
    shares = _by_time(losses.reshape(*probes.shape, *losses.shape[1:]), times)
    return _blended(lambda winner, used: sums.fits(pulls[winner], used), shares, threads)


def _blended(
    solved: Callable[[int, Ints], Floats], shares: Floats, threads: int | None
) -> Estimate:
    """Each candidate is solved only where it has a share."""

    def part(winner: int) -> Estimate:
        own = solved(winner, used := np.flatnonzero(shares[winner]))
        fits = np.zeros((*own.shape[:2], shares.shape[1]))
        fits[..., used] = own
        return Estimate(fits)

    winners = np.flatnonzero(shares.any(axis=1)).tolist()
    return Estimate.blended(list(ordered_map(part, winners, threads)), shares[winners])
