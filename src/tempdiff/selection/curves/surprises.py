"""The control variate for a forecast, from those of its curves' few main shapes."""

import numpy as np

from ...arrays import Floats
from ...model.curves import interpolation
from ...model.forecast import RATE, TOTAL
from ..blend import trust_in_drift
from ..control_variate import control_variate
from ..fold_sums import FoldSums
from ..linear import may_have_a_drift
from .flow import Flow

_SHAPES = 3
_STRIDES = (0.9, 4.5)  # steps in a jump: fewer show part of a surprise, and more have outlived it


def without_surprises(sums: FoldSums, flow: Flow) -> tuple[float, Floats]:
    """The trust in a simple drift, and what cancelling the surprises adds to the flow's curves.

    A jump has the surprises of several steps, which meet the curve half a jump from its end.
    """
    steps, times, nothing = sums.validation.steps, flow.jumping.times, 0 * flow.curves
    step, stride = steps.duration.mean(), flow.jumping.jumps(steps).duration.mean()
    if times[1] < _STRIDES[0] * step or stride > _STRIDES[1] * step or not may_have_a_drift(sums):
        return 0.0, nothing
    curves, left = smoothed(sums, flow.curves), np.maximum(times - (stride + step) / 2, 0)
    pilots = curves @ interpolation(times, left, 2).T
    pilots[:, TOTAL] += step / 2 * curves[:, RATE, :1]
    pilots = (pilots * (times > 0)).reshape(len(pilots), -1)
    pilots[0] -= sums.metric[0] @ pilots / sums.metric[0, 0]

    products = pilots.T @ sums.metric @ pilots
    largest = np.abs(np.diag(products)).reshape(2, -1).max(axis=1)
    sizes = np.sqrt(largest + 1e-300).repeat(len(times))
    mixes = np.linalg.eigh(products / np.outer(sizes, sizes))[1][:, : -1 - _SHAPES : -1]
    shapes = (pilots / sizes @ mixes).T
    variates, spread = control_variate(sums.validation, sums.dictionary, shapes)
    trust = trust_in_drift(sums, variates[0], spread)
    shift = np.stack([each.fits for each in variates], axis=2) @ (mixes.T * sizes)
    return trust, flow.moved_by(-trust * stride / step * shift.reshape(nothing.shape))


def smoothed(sums: FoldSums, curves: Floats) -> Floats:
    """The fit with all the folds, without its roughest noise."""
    used, pull = sums.solver.pull_on_regression(sums.flexible())
    scatter, smooth = sums.solver.rest.scatter[-1], np.zeros(curves.shape[1:])
    matrix = scatter[np.ix_(used, used)] + scatter[0, 0] * np.diag(pull)
    smooth[used] = np.tensordot(np.linalg.solve(matrix, scatter[used]), curves[-1], 1)
    return smooth
