"""Cancelling noise with a simple model of where the state goes next.

Nearly all the noise in δ is ∇V·ε, where ε is the step's surprise: x' less its expected value.
If a low-degree polynomial gives that expected value, then the surprises are known, and their
effect can be subtracted from b as a control variate. What is left is the far smaller noise in the
polynomial's few coefficients. Nothing is assumed about the size or the shape of the surprises.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..bases import Features, Polynomial
from ..cluster import Workers
from ..estimation import Equation, Estimate, Regression, Terms, accumulate
from ..steps import Steps
from .cross_validation import CrossValidation
from .dictionary import Dictionary, along
from .tuning import MOST_DRIFT_COLUMNS, PRICE_OF_A_TERM, PRUNING


def control_variate(
    validation: CrossValidation, dictionary: Dictionary, pilots: Floats
) -> tuple[list[Estimate], Floats]:
    """Σ φ ∇U·ε for each pilot c, and the first's sum of squares. U = φᵀc values a step's arrival.

    Of very many columns, only the moves within the dictionary's `span` are modelled.
    """
    steps, sample, threads = (
        validation.steps,
        validation.sample,
        Workers(validation.workers.threads),
    )
    degree = {1: 5, 2: 3, 3: 3, 4: 2}.get(sample.dimension - len(sample.useless), 1)
    usual = float(steps.duration.mean())
    if sample.dimension > MOST_DRIFT_COLUMNS:
        span = dictionary.span
        monomials = along(Polynomial(degree), sample, span)
        frame = _Frame(span, span.T @ np.cov(sample.subset, rowvar=False))
    else:
        monomials = Polynomial(degree).place(sample)
        frame = _Frame(np.eye(sample.dimension), np.eye(sample.dimension))

    regression = Regression(monomials, frame.moves, per_time=True)
    sums = accumulate(regression, validation.folded, workers=threads).leaving_out().system
    gram, cross = -sums[..., : monomials.size], sums[..., monomials.size :]
    squares, count = validation.weights @ frame.moves(steps) ** 2, float(validation.weights.sum())
    drift = _fit_drift(gram, cross, squares, count, usual, degree)

    surprises = _Surprises(dictionary.features, pilots, monomials, drift, usual, frame)
    sums = accumulate(surprises, validation.folded, workers=threads).leaving_out().system
    *variates, spread = np.split(sums, len(drift) * np.arange(1, len(pilots) + 1), axis=2)
    return [Estimate(np.einsum("knk->kn", each)) for each in variates], spread[-1]


class _Frame(NamedTuple):
    axes: Floats  # (d, k): from columns to coordinates
    back: Floats  # (k, d): how far the columns move with each coordinate

    def moves(self, steps: Steps) -> Floats:
        """x' − x, even into a terminal row."""
        return (steps.rows.state.take(steps.last_row, axis=0) - steps.state) @ self.axes


@dataclass(frozen=True)
class _Surprises(Equation):
    """Columns of ∇U·ε for each pilot and `drift`, (fits, monomials, d), then φ × a square."""

    features: Features
    pilots: Floats
    monomials: Features
    drift: Floats
    usual: float
    frame: _Frame

    def terms(self, steps: Steps) -> Terms:
        states = steps.state
        phi, psi = self.features(states), self.monomials(states)
        arrivals = states + self.usual * psi @ self.drift[-1] @ self.frame.back
        moves, surprises = self.frame.moves(steps), []
        for pilot in self.pilots:
            slope = self.features.slope(arrivals, pilot) @ self.frame.back.T
            exposure = (psi * steps.duration[:, None])[:, :, None] * slope[:, None]
            expected = exposure.reshape(len(psi), -1) @ self.drift.reshape(len(self.drift), -1).T
            surprises.append(np.sum(slope * moves, axis=1)[:, None] - expected)
        return Terms(phi, phi, np.hstack([*surprises, phi * surprises[0][:, -1:] ** 2]))


def _fit_drift(
    gram: Floats, cross: Floats, squares: Floats, steps: float, usual: float, degree: int
) -> Floats:
    """Θ in x' − x ≈ Δ ψ(x)ᵀΘ. Each column gets the degree that pays for its terms."""
    gram = gram + 1e-9 * np.diag(np.diag(gram[-1]) + 1e-9 * gram[-1, 0, 0])
    size, width = cross.shape[1:]
    columns = next(d for d in range(width + 1) if math.comb(d + degree, degree) == size)
    sizes = [math.comb(columns + power, power) for power in range(1, degree + 1)]
    explained = np.array(
        [
            np.sum(cross[-1, :n] * np.linalg.solve(gram[-1, :n, :n], cross[-1, :n]), axis=0)
            for n in sizes
        ]
    )
    # The variance of a surprise, for each unit of time.
    noise = np.maximum(squares / usual - explained[-1], 1e-12 * squares / usual + 1e-200) / steps
    best = np.argmax(explained / noise - PRICE_OF_A_TERM * np.array(sizes)[:, None], axis=0)

    drift, significance = np.zeros(cross.shape), np.full(cross.shape, np.nan)
    spreads = np.ones((size, width))
    for column, n in enumerate(np.take(sizes, best)):
        inverse = np.linalg.inv(gram[:, :n, :n])
        drift[:, :n, column] = (inverse @ cross[:, :n, column, None])[..., 0]
        spreads[:n, column] = np.diag(inverse[-1])
        significance[:, 1:n, column] = drift[:, 1:n, column] ** 2 / (
            noise[column] * spreads[1:n, column]
        )
    # Where most terms could be noise, the drift is sparse, and pruning them helps.
    if np.count_nonzero(significance[-1] < PRUNING) > np.count_nonzero(significance[-1] > PRUNING):
        margin = np.maximum(np.nan_to_num(significance, nan=np.inf) / PRUNING - 1, 1e-6)
        for column, n in enumerate(np.take(sizes, best)):
            pull = np.eye(n) / (margin[:, :n, column] * spreads[:n, column])[:, None]
            pruned = np.linalg.solve(gram[:, :n, :n] + pull, cross[:, :n, column, None])
            drift[:, :n, column] = pruned[..., 0]
    return drift
