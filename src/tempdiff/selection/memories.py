"""The few memories whose running means best foretell the next row.

They are the time constants of the Kalman filter. Each row's surprise is a fresh test, so this
finds them far more sharply than returns could.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from .series import Series, beyond, is_gain, steadied, whitening

_MOST_TRIED, _MOST_CHOSEN = 14, 4
_BETWEEN = 8  # memories on trial, from each one that was computed to the next
_APART = 4  # of those: nearer memories say the same


@dataclass(frozen=True)
class Foresight:
    """How running means foretell the next row, beyond what the present row does.

    A choice is a list of places among the `memories`, with the columns whose means are read.
    """

    memories: Floats
    mixtures: Floats  # (memories, computed): a mean is smooth in its memory, and is interpolated
    products: Floats  # (folds, k, k): of the means that were computed, and of the next row
    width: int

    @classmethod
    def of(cls, series: Series, present: Floats, longest: float) -> "Foresight":
        shortest = float(series.gaps.mean()) / 2
        count = int(np.clip(math.log2(longest / shortest) + 1, 5, _MOST_TRIED))
        memories = np.geomspace(shortest, max(longest, 16 * shortest), (count - 1) * _BETWEEN + 1)
        width = series.table.shape[1]
        means = series.past(tuple(memories[::_BETWEEN]))[:, width:]
        products = beyond(series.products([present, means], series.table), present.shape[1])
        return cls(memories, _cubics(count), products, width)

    def extended(self, chosen: list[int], read: list[int], foretold: list[int]) -> list[int]:
        """With further memories, for as long as each helps on held-out folds."""
        while len(chosen) < _MOST_CHOSEN:
            more = [*chosen, self._best(chosen, read, foretold)]
            for _ in range(2 * len(more) * bool(chosen)):  # the earlier ones were a compromise
                more = [*more[1:], self._best(more[1:], read, foretold)]
            before, after = (self._errors(each, read, foretold) for each in (chosen, more))
            scale = whitening(before.sum(axis=0))
            if not is_gain(np.einsum("ij,fik,kj->f", scale, before - after, scale)):
                break
            chosen = more
        return chosen

    def _best(self, chosen: list[int], read: list[int], foretold: list[int]) -> int:
        """The further memory that gives the greatest Gaussian likelihood."""
        free = [k for k in range(len(self.memories)) if all(abs(k - j) >= _APART for j in chosen)]
        size = len(read) * (len(chosen) + 1)
        weights = self._weights(np.array([[*chosen, k] for k in free]), read, foretold)
        products = weights.swapaxes(1, 2) @ self.products.sum(axis=0) @ weights
        left = np.diagonal(np.linalg.cholesky(steadied(products)), 0, 1, 2)[:, size:]
        return free[int(np.argmin(np.log(left).sum(axis=1)))]

    def _errors(self, chosen: list[int], read: list[int], foretold: list[int]) -> Floats:
        """(folds, foretold, foretold): the products of each fold's held-out errors."""
        weights = self._weights(np.array([chosen], int), read, foretold)[0]
        own, size = weights.T @ self.products @ weights, len(read) * len(chosen)
        rest = own.sum(axis=0) - own
        errors = np.tile(np.eye(own.shape[1])[:, size:], (len(own), 1, 1))
        errors[:, :size] = -np.linalg.solve(steadied(rest[:, :size, :size]), rest[:, :size, size:])
        return np.asarray(errors.swapaxes(1, 2) @ own @ errors)

    def _weights(self, choices: Floats, read: list[int], foretold: list[int]) -> Floats:
        """(choices, k, means + foretold): from the columns of the products to those of a trial."""
        columns = np.eye(self.width)
        means = np.kron(self.mixtures[choices].swapaxes(1, 2), columns[None, :, read])
        count, computed, size = means.shape
        weights = np.zeros((count, computed + self.width, size + len(foretold)))
        weights[:, :computed, :size], weights[:, computed:, size:] = means, columns[:, foretold]
        return weights


def _cubics(count: int) -> Floats:
    """Weights that interpolate between `count` evenly spaced values, through the nearest four."""
    places = np.arange((count - 1) * _BETWEEN + 1) / _BETWEEN
    first = np.clip(places.astype(int) - 1, 0, count - 4)
    weights = np.zeros((len(places), count))
    local = np.vander(places - first, 4) @ np.linalg.inv(np.vander(np.arange(4.0)))
    np.put_along_axis(weights, first[:, None] + np.arange(4), local, axis=1)
    return weights
