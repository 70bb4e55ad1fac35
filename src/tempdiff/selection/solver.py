"""Solving a candidate without each fold in turn, and then with all.

Such a set of solutions, of shape (folds + 1, features), is called a fit here.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints
from ..moments.folds import deviations
from .dictionary import DEGREES, Dictionary
from .shapes import Shape
from .sums import Sums

_PRUNING = 1.5  # a coefficient whose square is under this many variances is taken for noise


@dataclass(frozen=True)
class Instrument:
    """z: a trace with one of the study's memories. If `lagged`, it leaves out the latest state.

    A lagged z is free of the noise in the latest reading, so it finds the value of the true
    state. A last regression turns that into the expected return, given the reading.
    """

    memory: int
    lagged: bool = False


# A study has five memories: none, three that grow, and endless.
PLAIN, LAGGED, RETURNS = Instrument(0), Instrument(1, lagged=True), Instrument(4)
TRACES = (Instrument(2), Instrument(3))
LONGER_LAGS = (Instrument(2, lagged=True), Instrument(3, lagged=True))


@dataclass(frozen=True)
class Solver:
    dictionary: Dictionary
    rest: Sums  # without each fold, and last with all

    def with_rewards_shifted(self, shift: Floats) -> "Solver":
        """With `shift` added to the one-step equation's b."""
        systems = self.rest.systems[:, :1].copy()
        systems[:, 0, :, -1] += shift
        return replace(self, rest=replace(self.rest, systems=systems))

    def beyond(self, fit: Floats) -> "Solver":
        """A solver for what must be added to `fit`."""
        systems = self.rest.systems.copy()
        systems[..., -1] += (systems[..., :-1] @ fit[:, None, :, None])[..., 0]
        return replace(self, rest=replace(self.rest, systems=systems))

    @cached_property
    def reward(self) -> Floats:
        """The fit of the reward itself. A reward has little noise, so it needs little penalty."""
        gram = self.rest.gram
        ridge = 1e-6 * self._scales(gram) + 1e-12 * np.diag(gram[-1])
        for name in DEGREES[:2]:
            ridge[self.dictionary.groups.get(name, [])] /= 1000
        ridge[0] = 0.0
        return np.linalg.solve(gram + np.diag(ridge), self.rest.rates[..., None])[..., 0]

    @cached_property
    def _reward_shape(self) -> Floats | None:
        gram, shape = self.rest.gram, self.reward.copy()
        level = self.rest.rates[:, 0] / gram[:, 0, 0]
        shape[:, 0] -= level
        spread = np.sqrt(np.abs(_form(shape, gram, shape)) / gram[:, 0, 0])
        return shape / spread[-1] if np.all(spread > 1e-6 * np.abs(level).max()) else None

    def solve(self, instrument: Instrument, shape: Shape) -> Floats:
        forward = self.rest.systems[:, instrument.memory]
        # A trace of the latest state is left in, since runs of one step have no other.
        system = forward - (1 - 1e-6) * self.rest.systems[:, 0] if instrument.lagged else forward
        a, b = -system[..., :-1], system[..., -1]
        groups = self.dictionary.groups
        used = np.concatenate([[0], *(groups[name] for name, _ in shape.penalties)])
        penalty = np.concatenate([[0.0], *(np.full(len(groups[g]), p) for g, p in shape.penalties)])
        extra = self._reward_shape if shape.follows_reward else None
        scales = self._scales(forward)[used]

        fit = _restricted(a, b, used, extra, penalty * scales)
        if shape.pruned:
            forbidden = 1e6 * (used > 0) * scales
            own = fit if extra is None else fit - _restricted(a, b, used, extra, forbidden)
            penalty = penalty + _pruning(own[:, used]) * (used > 0)
            fit = _restricted(a, b, used, extra, penalty * scales)
        if instrument.lagged:
            gram = self.rest.gram
            returns = forward[..., -1] + np.einsum("kij,kj->ki", forward[..., :-1] + gram, fit)
            fit = _restricted(gram, returns, used, extra, 0.1 * penalty * self._scales(gram)[used])
        return fit

    def _scales(self, matrices: Floats) -> Floats:
        """The diagonal, were the features centred. Local features share their group's mean."""
        center = self.rest.gram[-1, 0] / self.rest.gram[-1, 0, 0]
        matrix = matrices[-1, :, : len(center)]
        cross = center * (matrix[0] + matrix[:, 0])
        scales: Floats = np.abs(np.diag(matrix) - cross + center**2 * matrix[0, 0])
        for name, group in self.dictionary.groups.items():
            if name not in DEGREES:
                scales[group] = scales[group].mean()
        return np.asarray(scales + 1e-6 * np.abs(np.diag(matrix)) + 1e-12 * abs(matrix[0, 0]))


def _restricted(a: Floats, b: Floats, used: Ints, extra: Floats | None, pull: Floats) -> Floats:
    """Solve (A + diag(pull))c = b within the span of the `used` features and the `extra` one."""
    count = len(used)
    size = count + (extra is not None)
    matrix, target = np.empty((len(a), size, size)), np.empty((len(a), size))
    matrix[:, :count, :count], target[:, :count] = a[:, used[:, None], used], b[:, used]
    if extra is not None:
        column, row = (a @ extra[..., None])[..., 0], (extra[:, None] @ a)[:, 0]
        matrix[:, :count, count], matrix[:, count, :count] = column[:, used], row[:, used]
        matrix[:, count, count] = np.sum(extra * column, axis=1) * (1 + 1e-9)
        target[:, count] = np.sum(extra * b, axis=1)
    matrix[:, np.arange(count), np.arange(count)] += pull
    solved = np.linalg.solve(matrix, target[..., None])[..., 0]
    fit = np.zeros(b.shape) if extra is None else solved[:, count:] * extra
    fit[:, used] += solved[:, :count]
    return fit


def _pruning(fit: Floats) -> Floats:
    """The penalty that shrinks each coefficient by the share of it that could be noise."""
    variance = np.sum(deviations(fit[:-1].T) ** 2, axis=1)
    squares = np.maximum(fit**2, _PRUNING * variance * (1 + 1e-4) + 1e-300)
    return np.asarray(_PRUNING * variance / (squares - _PRUNING * variance))


def _form(left: Floats, matrices: Floats, right: Floats) -> Floats:
    return np.asarray((left[:, None] @ matrices @ right[..., None])[:, 0, 0])
