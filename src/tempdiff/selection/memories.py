"""The few memories with which the past best foretells the next row.

They are the time constants of the Kalman filter. Each row's surprise is a fresh test, so this
finds them far more sharply than returns could.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..steps.past.filter import Part
from ..steps.past.lags import Lags
from ..steps.past.means import RunningMeans
from ..steps.past.youth import Youth
from .series import Series, beyond, is_gain, steadied, whitening

_MOST_COMPUTED, _MOST_CHOSEN = 14, 6
_FIRST_MARGIN = 1.0  # standard errors: to miss a hidden variable costs more than an idle column
_ECHO = 0.25  # half of what pure noise gives
_BETWEEN = 8  # memories on trial, from each one that was computed to the next
_APART = 4  # of those: nearer memories say the same


class Memories(NamedTuple):
    """Means by row see through noise, and lags in time show what drives an exact reading."""

    of_means: tuple[float, ...] = ()
    of_lags: tuple[float, ...] = ()

    def parts(self, columns: Iterable[int]) -> list[Part]:
        read = tuple(columns)
        both = (RunningMeans(read, self.of_means), Lags(read, self.of_lags))
        return [part for part in both if part.memories]

    def youth(self, columns: Sequence[int], centers: Floats) -> list[Part]:
        """What lets a run with little past weigh these columns differently."""
        every = (*self.of_means, *self.of_lags)
        if not every:
            return []
        fading = (min(*every, max(every) / 3), max(every))
        return [Youth(tuple(columns), tuple(np.resize(centers, len(columns)).tolist()), fading)]


def choose_memories(series: Series, present: Floats, clues: Floats, longest: float) -> Memories:
    """Those that foretell the next readings and `clues` better than `present` features do."""
    gaps, width = series.gaps, series.width
    shortest = float(gaps.mean()) / 2
    count = int(np.clip(math.log2(longest / shortest) + 1, 5, _MOST_COMPUTED))
    grid = np.geomspace(shortest, max(longest, 16 * shortest), (count - 1) * _BETWEEN + 1)
    # On even rows, the two kinds differ only at the start of a run.
    alike = gaps.std() < 0.1 * gaps.mean()
    computed = tuple(grid[::_BETWEEN].tolist())
    bank = series.past(Memories(computed, () if alike else computed).parts(range(width)))
    # On young rows, a long memory would win by standing in for the run's first reading.
    paired = series.away_from("left", longest) if series.starts_often(longest) else series
    products = paired.products([present, bank[:, width:]], [series.table, clues])
    mixtures = np.asarray(np.kron(np.eye(1 if alike else 2), _cubics(count)), float)
    # A reading's surprises are independent, but a clue's last as long as the clue does.
    news = np.minimum(np.mean(np.diff(clues, axis=0) ** 2, axis=0) / 4, 1)
    trials = _Trials(
        beyond(products, present.shape[1]), mixtures, width, np.append(np.ones(width), news)
    )
    kind, place = np.divmod(np.array(sorted(trials.chosen()), int), len(grid))
    if alike:  # only the shortest memory can be there to average out noise
        kind[int(_is_noisy(series)) :] = 1
    return Memories(*(tuple(grid[place[kind == k]].tolist()) for k in (0, 1)))


def _is_noisy(series: Series) -> bool:
    """Whether some reading's moves tend to be taken back at the next row."""
    moves = np.diff(series.table, axis=0) * series.goes_on[:-1, None]
    echo, size = np.einsum("nk,nk->k", moves[1:], moves[:-1]), np.einsum("nk,nk->k", moves, moves)
    return bool(np.any(echo < -_ECHO * size))


@dataclass(frozen=True)
class _Trials:
    """A choice is a list of places among the memories on trial."""

    products: Floats  # (folds, k, k): of the bank that was computed, and then of the outcomes
    mixtures: Floats  # (on trial, computed): a mean is smooth in its memory, so it is interpolated
    width: int  # the columns that each memory adds
    news: Floats  # the weight of each outcome

    def chosen(self) -> list[int]:
        """One at a time, for as long as each helps on held-out folds."""
        chosen: list[int] = []
        while len(chosen) < _MOST_CHOSEN:
            more = [*chosen, self._best(chosen)]
            for _ in range(2 * len(more) * bool(chosen)):  # the earlier ones were a compromise
                more = [*more[1:], self._best(more[1:])]
            before, after = self._errors(chosen), self._errors(more)
            scale = whitening(before.sum(axis=0))
            gains = np.sum((before - after) @ scale * scale, axis=1) @ self.news
            if not (is_gain(gains) if chosen else is_gain(gains, _FIRST_MARGIN)):
                break
            chosen = more
        return chosen

    def _best(self, chosen: list[int]) -> int:
        """The further memory that gives the greatest Gaussian likelihood."""
        free = [k for k in range(len(self.mixtures)) if all(abs(k - j) >= _APART for j in chosen)]
        weights = self._weights(np.array([[*chosen, k] for k in free]))
        products = weights.swapaxes(1, 2) @ self.products.sum(axis=0) @ weights
        left = np.diagonal(np.linalg.cholesky(steadied(products)), 0, 1, 2)[:, -len(self.news) :]
        return free[int(np.argmin(np.log(left) @ self.news))]

    def _errors(self, chosen: list[int]) -> Floats:
        """(folds, outcomes, outcomes): the products of each fold's held-out errors."""
        weights = self._weights(np.array([chosen], int))[0]
        own, size = weights.T @ self.products @ weights, self.width * len(chosen)
        rest = own.sum(axis=0) - own
        errors = np.tile(np.eye(own.shape[1])[:, size:], (len(own), 1, 1))
        errors[:, :size] = -np.linalg.solve(steadied(rest[:, :size, :size]), rest[:, :size, size:])
        return np.asarray(errors.swapaxes(1, 2) @ own @ errors)

    def _weights(self, choices: Ints) -> Floats:
        """(choices, k, means + outcomes): from the columns of the products to those of a trial."""
        means = np.kron(self.mixtures[choices].swapaxes(1, 2), np.eye(self.width)[None])
        (count, computed, size), outcomes = means.shape, len(self.news)
        weights = np.zeros((count, computed + outcomes, size + outcomes))
        weights[:, :computed, :size], weights[:, computed:, size:] = means, np.eye(outcomes)
        return weights


def _cubics(count: int) -> Floats:
    """Weights that interpolate between `count` evenly spaced values, through the nearest four."""
    places = np.arange((count - 1) * _BETWEEN + 1) / _BETWEEN
    first = np.clip(places.astype(int) - 1, 0, count - 4)
    weights = np.zeros((len(places), count))
    local = np.vander(places - first, 4) @ np.linalg.inv(np.vander(np.arange(4.0)))
    np.put_along_axis(weights, first[:, None] + np.arange(4), local, axis=1)
    return weights
