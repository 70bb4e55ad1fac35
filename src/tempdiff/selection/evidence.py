"""What a study's folds say, through one dictionary of features."""

import math
from functools import cached_property

import numpy as np

from ..arrays import Floats
from .dictionary import DEGREES, Dictionary
from .shapes import PENALTIES, Shape, everything, shape_of
from .solver import RETURNS, Instrument, Solver
from .study import Study
from .sums import sum_folds
from .validation import excess, variance

USUAL_PENALTY = 1e-3
_STEADY = 1.5  # how much more variance a lighter penalty may bring


class Evidence:
    """`grams` measure the size of a V on each fold's states, and `metric` on all of them."""

    def __init__(self, dictionary: Dictionary, study: Study) -> None:
        self.dictionary, self.study = dictionary, study
        self.sums = sum_folds(dictionary.features, study)
        self.solver = Solver(dictionary, self.sums.leaving_out())
        self.grams = _centred(self.sums.gram) if study.centred else self.sums.gram
        self.metric: Floats = self.grams.sum(axis=0)

    def polynomial(self, degree: int) -> Shape:
        return shape_of(
            self.dictionary.groups, True, False, **dict.fromkeys(DEGREES[:degree], 1e-6)
        )

    def flexible(self, penalty: float = USUAL_PENALTY) -> Shape:
        return everything(self.dictionary.groups, penalty)

    def variance(self, fit: Floats) -> float:
        return variance(fit, self.metric)

    def reference(self, solver: Solver, z: Instrument, lightest: float = 0.0) -> Floats:
        """The most flexible fit that is still steady: A can be nearly singular by chance."""
        usual = solver.solve(z, self.flexible())
        limit = _STEADY * min(self.variance(usual), self._variance_of_returns)
        for penalty in (each for each in PENALTIES if each >= lightest):
            fit = usual if penalty == USUAL_PENALTY else solver.solve(z, self.flexible(penalty))
            if self.variance(fit) <= limit + self._trifle(fit[-1], 1e-12):
                break
        return fit

    def differ(self, first: Floats, second: Floats, margin: float) -> bool:
        """Whether two fits differ by more than chance, and by enough to matter."""
        gap = first - second
        negligible = self.variance(first) / 2 + self._trifle(first[-1], 1e-5)
        matters = gap[-1] @ self.metric @ gap[-1] > negligible
        return bool(matters and excess(gap, self.metric, margin) > 0)

    @cached_property
    def wandering(self) -> float:
        """How alike neighbouring folds' mean errors are, in standard errors: a sign of drift."""
        if not self.study.is_one_story:
            return 0.0
        fit = self.solver.solve(RETURNS, self.polynomial(2))[-1]
        errors = self.sums.systems[:, RETURNS.memory, 0] @ np.append(fit, 1.0)
        if np.sum(errors**2 / self.sums.gram[:, 0, 0]) <= self._trifle(fit, 1e-5):
            return 0.0
        correlation = errors[1:] @ errors[:-1] / (errors @ errors)
        return float((correlation + 1 / len(errors)) * math.sqrt(len(errors)))

    @cached_property
    def _variance_of_returns(self) -> float:
        return self.variance(self.solver.solve(RETURNS, self.flexible()))

    def _trifle(self, coefficients: Floats, share: float) -> float:
        """This share of V's squared spread, and what rounding can do to its level."""
        gram = self.solver.rest.gram[-1:]
        return float(coefficients @ (share * _centred(gram) + 1e-14 * gram)[0] @ coefficients)


def _centred(grams: Floats) -> Floats:
    means = grams[:, 0] / np.sqrt(grams[:, :1, 0])
    return np.asarray(grams - means[:, :, None] * means[:, None])
