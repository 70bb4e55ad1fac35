"""A regression with a log link, V = exp(φᵀc), which gets small values right in ratio."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from ..estimation import Estimate
from .candidates import Candidate
from .losses import winning_shares
from .solver import Solver

_MOST_ROUNDS, _SETTLED, _LONGEST_STRIDE = 25, 1e-4, 3.0


@dataclass(frozen=True)
class LogLink:
    """`outcomes` has an entry for each row of `features`, and `folds` says which it is in."""

    solver: Solver
    features: Floats
    folds: Ints
    outcomes: Estimate
    are_lives: bool = False  # whose noise is in proportion to their mean, and not to its root

    @property
    def ceiling(self) -> float:
        return float(np.log(2 * self.outcomes.value.max()))

    def blend(self, candidates: Sequence[Candidate], caution: float) -> Estimate:
        """Their logarithms, weighted by how often each wins on held-out folds."""
        fits: list[Estimate] = []
        for candidate in candidates:
            fits.append(self.solve(candidate, fits[-1].value if fits else None))
        losses = self.losses([self.held_out(fit) for fit in fits])
        weights = 1.0 if self.are_lives else self._mean(self.features @ fits[0].value)
        metric = (self.features.T * weights) @ self.features / 2
        variances = np.array([fit.variance(metric) for fit in fits])
        shares = winning_shares(losses + caution * variances / len(losses))
        return Estimate.blended(fits, shares)

    def held_out(self, fit: Estimate) -> Floats:
        """Each row's V, from the fit that left it out."""
        return self._mean(np.einsum("nk,nk->n", self.features, fit.fits[self.folds]))

    def losses(self, forecasts: Sequence[Floats]) -> Floats:
        """The deviance of each in each fold, but for a constant."""
        outcomes = self.outcomes.value
        means = np.maximum(forecasts, 1e-4 * outcomes.mean())
        if self.are_lives:
            deviances = np.log(means) + outcomes / means
        else:
            deviances = means - outcomes * np.log(means)
        return np.array([np.bincount(self.folds, each) for each in deviances], np.float64).T

    def solve(self, candidate: Candidate, start: Floats | None = None) -> Estimate:
        """Newton's method. Replicates and bias terms take one step from its answer."""
        used, pull = self.solver.pull_on_regression(candidate)
        phi, level = self.features[:, used], float(self.outcomes.value.mean())
        pull = np.diag(pull * level * len(phi))
        fit = np.eye(len(used))[0] * np.log(level)
        if start is not None and not np.delete(start, used).any():
            fit = start[used]
        for _ in range(_MOST_ROUNDS):
            mean = self._mean(phi @ fit)
            weights = level / np.maximum(mean, 1e-2 * level) if self.are_lives else 1.0
            rooted = phi * np.sqrt(weights * mean)[:, None]
            score = (weights * (self.outcomes.value - mean)) @ phi - pull @ fit
            curvature = rooted.T @ rooted + pull
            stride = np.linalg.solve(curvature, score)
            if stride @ score < _SETTLED * level * len(phi) / 100:
                break
            fit = fit + stride / max(np.max(phi @ stride) / _LONGEST_STRIDE, 1.0)

        # One step is right for a change in ratio if it is given the logarithm of that ratio.
        outcomes, floor = self.outcomes, 1e-3 * (self.outcomes.value + 1e-9 * level)
        changes = np.log(np.maximum(outcomes.stacked, floor) / np.maximum(outcomes.value, floor))
        errors = weights * (outcomes.value * (1 + np.minimum(changes, _LONGEST_STRIDE)) - mean)
        errors[self.folds, np.arange(len(phi))] = 0.0
        curvatures = np.repeat(curvature[None], len(errors), axis=0)
        for fold in range(outcomes.folds):
            own = rooted[self.folds == fold]
            curvatures[fold] -= (1 - 1e-9) * own.T @ own
        fits = np.zeros((len(errors), self.features.shape[1]))
        strides = np.linalg.solve(curvatures, (errors @ phi - pull @ fit)[..., None])[..., 0]
        fits[:, used] = fit + strides
        return Estimate.unstacked(fits, outcomes.folds)

    def _mean(self, logarithms: Floats) -> Floats:
        return np.asarray(np.exp(np.clip(logarithms, self.ceiling - 60, self.ceiling)))
