"""Cutting the state into cells for a chain, where they can be small beside a step."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases import Features, Sample
from ..bases.centers import spread_centers
from ..errors import UndefinedBasisError
from ..estimation import Estimate, FoldedSteps, Moments
from ..estimation.chain import Chain, nearest_center
from ..estimation.estimate import ramp
from .cross_validation import CrossValidation
from .tuning import CELL_NOISE, MISSCALED, MOST_CELLS, SLIGHT_GAP, STEPS_PER_CELL

_MOST_AXES, _LEAST_STRENGTH = 3, 0.01
_LEAST_PART = 0.05
_STEPS_INSPECTED = 8000
_APART = 1e6  # categories are this many steps from one another


class Chains(NamedTuple):
    """Half the difference that a third of the cells makes is taken as the fine chain's bias."""

    fine: Chain
    coarse: Chain

    def solve(self, solution: Callable[[Chain, Moments], Floats]) -> Estimate:
        fine = self.fine.folds.solve(partial(solution, self.fine))
        return fine.allowing_for((solution(self.coarse, self.coarse.folds.total) - fine.value) / 2)


def share_for_chain(gap: Estimate, scale: float) -> float:
    """The chain's weight, by the size of its `gap` from another fit beside its own errors.

    The two share much of their noise, so a gap as large as those already tells against the other.
    One that is small beside the `scale` may only be the blur of the cells.
    """
    errors = float(np.sum(gap.deviations**2)) + len(gap.value) * (SLIGHT_GAP * scale) ** 2
    return ramp(gap.size(), errors / 2, 1.5 * errors)


def chain_values(
    validation: CrossValidation, features: Features, pilot: Estimate, some: Ints, others: Ints
) -> tuple[Estimate, Floats] | None:
    """V at the start of `some` steps and of `others`, if a chain suits the log."""
    chains = chains_for(validation.folded, validation.sample, features, pilot.value)
    if chains is None:
        return None
    start, fine = validation.steps.start, chains.fine
    values = fine.values(fine.folds.total)[fine.cells]
    if fine.rests_on_the_prior(fine.folds.total) or _whole_runs_contradict(validation, values):
        return None
    estimate = chains.solve(lambda chain, sums: chain.values(sums)[chain.cells[start[some]]])
    return (estimate, values[start[others]]) if estimate.folds == pilot.folds else None


def _whole_runs_contradict(validation: CrossValidation, values: Floats) -> bool:
    """Whether returns differ clearly, in spread or in mean, from these values of the states."""
    steps, watched = validation.steps, validation.watched
    at_rows = np.zeros(len(steps.rows))
    at_rows[steps.last_row], own = values[steps.start + 1], values[steps.start]
    fall, z = own - watched.unseen * at_rows[watched.cut], own - own.mean()
    stretch = Estimate.of_ratio(z * (watched.seen - fall), z * z, validation.folded.fold)
    # A run that is a small part of a return shows only that part of the stretch.
    part = np.clip(z @ fall / (z @ z + 1e-300), _LEAST_PART, 1.0)
    if stretch.evidence(negligible=(MISSCALED * part) ** 2) > 0.5:
        return True
    # Where lives are seen whole, so is their mean.
    excess = Estimate.of_ratio(watched.seen - fall, np.abs(own), validation.folded.fold)
    return not watched.unseen.any() and excess.evidence(negligible=(MISSCALED / 3) ** 2) > 0.5


def chains_for(
    folded: FoldedSteps, sample: Sample, features: Features, pilot: Floats
) -> Chains | None:
    """None if cells would add much to the moves of the `pilot` V, as noise that is not there."""
    steps = folded.steps
    going = np.flatnonzero(~steps.ended)
    some = steps.start[going[sample_indices(len(going), _STEPS_INSPECTED)]]
    count = int(np.clip(len(steps) / STEPS_PER_CELL, 12, MOST_CELLS))
    ends = np.concatenate([some, some + 1])
    values = features.combine(steps.states[ends], pilot)
    for points in _coordinates(steps.states, some, sample, features, pilot):
        distinct = np.unique(points[some], axis=0)
        if recur := len(distinct) <= min(MOST_CELLS, len(some) / 2):
            distinct = np.unique(points, axis=0)
        exact = recur and len(distinct) <= MOST_CELLS
        centers = distinct if exact else spread_centers(points[some], count)
        if not _blurs(values, nearest_center(points[ends], centers)):
            fine = Chain.of(folded, points, centers)
            if exact:
                return Chains(fine, fine)
            return Chains(fine, Chain.of(folded, points, spread_centers(points[some], count // 3)))
    return None


def _blurs(values: Floats, cells: Ints) -> bool:
    """The first half of each is at the starts of some steps, and the second at their ends."""
    means = (np.bincount(cells, values) / np.maximum(np.bincount(cells), 1))[cells]
    own, of_cells = (np.sum(np.diff(each.reshape(2, -1), axis=0) ** 2) for each in (values, means))
    added = max(of_cells - own, np.sum((values - means) ** 2))
    return bool(added > CELL_NOISE * own + 1e-20 * (values @ values))


def _coordinates(
    states: Floats, some: Ints, sample: Sample, features: Features, pilot: Floats
) -> Iterator[Floats]:
    """Ever fewer of the directions in which the pilot changes most, in units of a usual move.

    A number that never moves is left out, since no step would join its cells.
    """
    moves = states[some + 1] - states[some]
    numeric = [k for k in sample.numeric if moves[:, k].any()]
    labels = [_APART * np.unique(states[:, k], return_inverse=True)[1] for k in sample.labelled]
    if not numeric:
        if moves[:, sample.labelled].any():
            yield np.column_stack(labels)
        return
    unit = np.maximum(np.sqrt(np.mean(moves**2, axis=0)), 0.02 * sample.scale)[numeric]
    try:
        slopes = features.slope(states[some[::8]], pilot)[:, numeric] * unit
    except UndefinedBasisError:  # as for a root, at 0
        slopes = np.eye(len(numeric))
    strength, axes = np.linalg.eigh(slopes.T @ slopes)
    most = min(int(np.sum(strength >= _LEAST_STRENGTH * strength[-1])), _MOST_AXES)
    points = (states[:, numeric] - sample.center[numeric]) / unit @ axes[:, -most:]
    for first in range(most):
        yield np.column_stack([points[:, first:], *labels])
