"""Taking the luck out of a log, with a simple model of where the state goes next.

Nearly all the noise in δ is ∇V·ε, where ε is the step's surprise: x' less its expected value.
If a low-degree polynomial gives that expected value, then the surprises are known, and their
effect can be subtracted from b as a control variate. What is left is the far smaller noise in the
polynomial's few coefficients. Nothing is assumed about the size or the shape of the surprises.
"""

import math

import numpy as np

from ..arrays import Floats
from ..bases import Features, Polynomial
from ..threads import ordered_map
from .study import Study
from .sums import leaving_out, tiles

MAX_COLUMNS = 30
_PRICE_OF_A_TERM = 5.0  # in chi-squared
_PRUNING = 4.0


def luck(study: Study, features: Features, pilot: Floats) -> tuple[Floats, Floats]:
    """Σ φ ∇U·ε without each fold and last with all, and the sum of the terms' squares.

    U = φᵀ`pilot` is the worth of the state at which a step arrives.
    """
    steps, rows = study.steps, study.rows
    degree = {1: 5, 2: 3, 3: 3, 4: 2}.get(study.sample.dimension - len(study.sample.useless), 1)
    terms = Polynomial(degree).place(study.sample)

    def regression(span: slice) -> tuple[Floats, Floats, Floats]:
        states = rows.state.take(steps.first_row[span], axis=0)
        return states, terms(states), rows.state.take(steps.last_row[span], axis=0) - states

    def normal_equations(edges: tuple[int, int]) -> tuple[Floats, Floats, Floats]:
        gram, cross = np.zeros((terms.size, terms.size)), np.zeros((terms.size, terms.dimension))
        squares = np.zeros(terms.dimension)
        for span in tiles(*edges):
            _, psi, moves = regression(span)
            gram += psi.T @ (psi * steps.duration[span, None])
            cross += psi.T @ moves
            squares += np.einsum("nd,nd->d", moves, moves)
        return gram, cross, squares

    sums = zip(*ordered_map(normal_equations, study.folds, study.workers.threads), strict=True)
    gram, cross, squares = (leaving_out(np.array(parts)) for parts in sums)
    usual = float(steps.duration.mean())
    drift = _fit_drift(gram, cross, squares[-1], len(steps), usual, degree)

    def effect(edges: tuple[int, int]) -> tuple[Floats, Floats]:
        total, spread = np.zeros((features.size, len(drift))), np.zeros((features.size,) * 2)
        for span in tiles(*edges):
            states, psi, moves = regression(span)
            slope = features.slope(states + usual * psi @ drift[-1], pilot)
            exposure = (psi * steps.duration[span, None])[:, :, None] * slope[:, None]
            expected = exposure.reshape(len(psi), -1) @ drift.reshape(len(drift), -1).T
            phi, surprises = features(states), np.sum(slope * moves, axis=1)[:, None] - expected
            total += phi.T @ surprises
            phi *= surprises[:, -1:]
            spread += phi.T @ phi
        return total, spread

    totals, spreads = zip(*ordered_map(effect, study.folds, study.workers.threads), strict=True)
    return np.einsum("knk->kn", leaving_out(np.array(totals))), np.sum(spreads, axis=0)


def _fit_drift(
    gram: Floats, cross: Floats, squares: Floats, steps: int, usual: float, degree: int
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
    best = np.argmax(explained / noise - _PRICE_OF_A_TERM * np.array(sizes)[:, None], axis=0)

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
    if np.count_nonzero(significance[-1] < _PRUNING) > np.count_nonzero(
        significance[-1] > _PRUNING
    ):
        margin = np.maximum(np.nan_to_num(significance, nan=np.inf) / _PRUNING - 1, 1e-6)
        for column, n in enumerate(np.take(sizes, best)):
            pull = np.eye(n) / (margin[:, :n, column] * spreads[:n, column])[:, None]
            pruned = np.linalg.solve(gram[:, :n, :n] + pull, cross[:, :n, column, None])
            drift[:, :n, column] = pruned[..., 0]
    return drift
