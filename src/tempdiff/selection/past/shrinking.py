"""Ridge regressions of some outcomes, without each fold and then with all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints
from ...estimation import Estimate

OFF = 1e9  # a pull that leaves a feature out
_CAUTION = 0.8  # an extra charge on each candidate, as a share of its own variance


@dataclass(frozen=True)
class Shrinking:
    """Each fold's sums, over all the rows' number."""

    grams: Floats  # (folds, features, features)
    products: Floats  # (folds, features, outcomes)
    squares: Floats  # (folds, outcomes)
    prior: Floats | None = (
        None  # (fits, features, outcomes), to which fits are pulled in place of 0
    )

    @classmethod
    def of(
        cls, phi: Floats, outcomes: Floats, weights: Floats, folds: Ints, count: int = 0
    ) -> "Shrinking":
        """The rows are in the order of their `folds`. Those may be fewer than `count`."""
        root, edges = np.sqrt(weights / len(phi))[:, None], np.arange(1, count or folds[-1] + 1)
        inputs, outputs = (
            np.split(x * root, np.searchsorted(folds, edges)) for x in (phi, outcomes)
        )
        return cls(
            np.array([x.T @ x for x in inputs]),
            np.array([x.T @ y for x, y in zip(inputs, outputs, strict=True)]),
            np.array([np.einsum("nk,nk->k", y, y) for y in outputs]),
        )

    def fits(self, pull: Floats, outcomes: Ints) -> Floats:
        """(fits, features, outcomes), with this pull on each coefficient."""
        (grams, products), used = self._leaving_out, np.flatnonzero(pull < OFF)
        fits, products = np.zeros((*grams.shape[:2], len(outcomes))), products[..., outcomes]
        if self.prior is not None:
            fits += self.prior[..., outcomes]
            products -= grams @ fits
        matrices = grams.take(used, axis=1).take(used, axis=2) + np.diag(pull[used])
        fits[:, used] += np.linalg.solve(matrices, products[:, used])
        return fits

    def losses(self, fits: Floats, outcome: int) -> Floats:
        """(folds, candidates): the held-out squared errors of (candidates, fits, features)."""
        own = fits[:, :-1].swapaxes(0, 1)
        errors = np.sum((own @ self.grams - 2 * self.products[:, None, :, outcome]) * own, axis=2)
        variances = np.array([Estimate(fit).variance(self._leaving_out[0][-1]) for fit in fits])
        squares = np.maximum(errors + self.squares[:, outcome, None], 0.0)
        return np.asarray(squares + _CAUTION * variances / len(own))

    @cached_property
    def _leaving_out(self) -> list[Floats]:
        sums = [(each, each.sum(axis=0, keepdims=True)) for each in (self.grams, self.products)]
        return [np.concatenate([total - parts, total]) for parts, total in sums]
