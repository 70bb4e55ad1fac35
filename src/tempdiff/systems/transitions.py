"""Exact steps of dx = A(x − mean)dt + B dW, over gaps of any length.

Over a gap Δ the mean moves by F = e^{AΔ}, and the covariance is C = ∫₀^Δ e^{As}BBᵀe^{Aᵀs}ds.
Both are power series in a short gap, and a longer gap is a short one doubled repeatedly.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Floats
from ..compiled import compiled

_TERMS = 16


class Series(NamedTuple):
    """Coefficients of F and C in powers of Δ/reach. They give full precision up to `reach`."""

    flow: Floats
    covariance: Floats
    reach: float


def transition_series(drift: Floats, noise: Floats) -> Series:
    reach = 0.25 / float(np.linalg.norm(drift, 2))
    short = drift * reach
    flow = [np.eye(len(drift)), short]
    covariance = [np.zeros_like(drift), noise @ noise.T * reach]
    for power in range(2, _TERMS):
        flow.append(short @ flow[-1] / power)
        covariance.append((short @ covariance[-1] + covariance[-1] @ short.T) / power)
    return Series(np.array(flow), np.array(covariance), reach)


@compiled
def advance_exactly(
    paths: Floats, times: Floats, series: Series, mean: Floats, random: Generator
) -> None:
    size = len(mean)
    flow, root, scratch = np.empty((size, size)), np.empty((size, size)), np.empty((2, size, size))
    shocks, prepared = np.empty(size), -1.0
    for run in range(len(paths)):
        for row in range(1, paths.shape[1]):
            gap = times[run, row] - times[run, row - 1]
            if abs(gap - prepared) > 1e-15 * times[run, row]:  # more than the stamps' rounding
                _transition(series, gap, flow, root, scratch[0], scratch[1])
                _factorise(root)
                prepared = gap
            for i in range(size):
                shocks[i] = random.standard_normal()
                total = mean[i]
                for j in range(size):
                    total += flow[i, j] * (paths[run, row - 1, j] - mean[j])
                for j in range(i + 1):
                    total += root[i, j] * shocks[j]
                paths[run, row, i] = total


@compiled
def _transition(
    series: Series, gap: float, flow: Floats, covariance: Floats, left: Floats, right: Floats
) -> None:
    fraction, doublings = gap / series.reach, 0
    while fraction > 1:
        fraction, doublings = fraction / 2, doublings + 1
    _sum_series(series.flow, fraction, flow)
    _sum_series(series.covariance, fraction, covariance)
    for _ in range(doublings):  # C ← C + FCFᵀ and F ← F²
        _multiply(flow, covariance, left)
        _multiply(left, flow.T, right)
        _multiply(flow, flow, left)
        for i in range(len(flow)):
            for j in range(len(flow)):
                covariance[i, j] += right[i, j]
                flow[i, j] = left[i, j]


@compiled
def _sum_series(coefficients: Floats, fraction: float, out: Floats) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            total = 0.0
            for power in range(_TERMS - 1, -1, -1):
                total = total * fraction + coefficients[power, i, j]
            out[i, j] = total


@compiled
def _multiply(left: Floats, right: Floats, out: Floats) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            total = 0.0
            for k in range(len(out)):
                total += left[i, k] * right[k, j]
            out[i, j] = total


@compiled
def _factorise(matrix: Floats) -> None:
    """Cholesky's factor, in the lower triangle. Unlike LAPACK's, it takes a singular matrix."""
    for j in range(len(matrix)):
        negligible = 1e-14 * abs(matrix[j, j])
        for i in range(j, len(matrix)):
            for k in range(j):
                matrix[i, j] -= matrix[i, k] * matrix[j, k]
        scale = 1 / math.sqrt(matrix[j, j]) if matrix[j, j] > negligible else 0.0
        for i in range(j, len(matrix)):
            matrix[i, j] *= scale
