"""Each fold's sums over one dictionary of features, and the fits that others are judged by."""

import math
from copy import copy
from functools import cached_property

import numpy as np

from ..arrays import Floats
from ..cluster import Workers
from ..estimation import (
    Estimate,
    Instrument,
    Moments,
    Regression,
    Terms,
    ValueEquation,
    accumulate,
    accumulate_ahead,
)
from ..steps import Steps
from .candidates import PENALTIES, Candidate, candidate_of, everything
from .cross_validation import CrossValidation
from .dictionary import DEGREES, Dictionary
from .solver import Solver, Sums
from .tuning import NEGLIGIBLE_SPREAD, STEADY, USUAL_PENALTY


class _WithRewardParts(ValueEquation):
    """Two more columns after R: the reward rate at the start, and R's curvature."""

    def terms(self, steps: Steps) -> Terms:
        features, z, differences = super().terms(steps)
        parts = (differences, steps.rows.reward[steps.first_row], steps.curvature)
        return Terms(features, z, np.column_stack(parts))


class FoldSums:
    """`metrics` measure the size of a V on each fold's states, and `metric` on all of them."""

    def __init__(self, dictionary: Dictionary, validation: CrossValidation) -> None:
        self.dictionary, self.validation = dictionary, validation
        equation, memories = _WithRewardParts(dictionary.features), np.array(validation.memories)
        self.folds = accumulate_ahead(equation, validation.folded, memories, validation.workers)
        self.solver = self.solver_of(self.folds.leaving_out())
        scatters = np.array([part.scatter for part in self.folds.parts])
        self.metrics = _centred(scatters) if validation.target.average else scatters
        self.metric: Floats = self.metrics.sum(axis=0)

    def solver_of(self, stacked: Moments) -> Solver:
        return Solver(self.dictionary, self.validation.memories, Sums.of(stacked))

    def with_returns(self, outcomes: Estimate) -> "FoldSums":
        """With a regression on these, one for each step, in place of the fit to returns."""
        validation = self.validation
        step_at = np.empty(len(validation.steps.rows), np.int64)
        step_at[validation.steps.first_row] = np.arange(len(validation.steps))
        regression = Regression(
            self.dictionary.features, lambda steps: outcomes.fits[:, step_at[steps.first_row]].T
        )
        folds = accumulate(
            regression, validation.folded, workers=Workers(validation.workers.threads)
        )
        sums, changed = folds.leaving_out().system[..., -len(outcomes.fits) :], copy(self)
        changed.solver = self.solver.with_returns(np.einsum("knk->kn", sums))
        vars(changed).pop("_variance_of_returns", None)
        return changed

    def polynomial(self, degree: int) -> Candidate:
        penalties = dict.fromkeys(DEGREES[:degree], 1e-6)
        return candidate_of(self.dictionary.groups, True, **penalties)

    def flexible(self, penalty: float = USUAL_PENALTY) -> Candidate:
        return everything(self.dictionary.groups, penalty)

    def reference(self, solver: Solver, z: Instrument) -> Estimate:
        """The most flexible fit that is still steady: A can be nearly singular by chance."""
        usual = solver.solve(z, self.flexible())
        limit = STEADY * min(usual.variance(self.metric), self._variance_of_returns)
        for penalty in PENALTIES:
            fit = usual if penalty == USUAL_PENALTY else solver.solve(z, self.flexible(penalty))
            if fit.variance(self.metric) <= limit + self.share_of_spread(fit, 1e-12):
                break
        return fit

    def errors_of(self, coefficients: Floats) -> Floats:
        """Σ φ × (the return less V) in each fold."""
        systems = np.array([part.system[-1, :, :-2] for part in self.folds.parts])
        return np.asarray(systems @ np.append(coefficients, 1.0))

    @cached_property
    def wandering(self) -> float:
        """How alike neighbouring folds' mean errors are, in standard errors: a sign of a trend."""
        validation = self.validation
        if not (validation.folded.folds_are_chronological and validation.target.discount_rate):
            return 0.0
        fit = self.solver.solve(validation.returns, self.polynomial(2))
        errors = self.errors_of(fit.value)[:, 0]
        if np.sum(errors**2 / self.metrics[:, 0, 0]) <= self.share_of_spread(fit):
            return 0.0
        correlation = errors[1:] @ errors[:-1] / (errors @ errors)
        return float((correlation + 1 / len(errors)) * math.sqrt(len(errors)))

    def share_of_spread(self, fit: Estimate, share: float = NEGLIGIBLE_SPREAD) -> float:
        """This share of V's squared spread, and what rounding can do to its level."""
        scatter = self.solver.rest.scatter[-1:]
        return fit.size((share * _centred(scatter) + 1e-14 * scatter)[0])

    @cached_property
    def _variance_of_returns(self) -> float:
        return self.solver.solve(self.validation.returns, self.flexible()).variance(self.metric)


def _centred(scatters: Floats) -> Floats:
    means = scatters[:, 0] / np.sqrt(scatters[:, :1, 0])
    return np.asarray(scatters - means[:, :, None] * means[:, None])
