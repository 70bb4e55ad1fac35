"""Solving a candidate without each fold in turn and then with all, in one batch."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compiled
from ..estimation import Estimate, Instrument, Moments
from .candidates import Candidate
from .dictionary import DEGREES, GIVEN, Dictionary


class Sums(NamedTuple):
    """Moments by name. The first axis of each array runs over folds."""

    scatter: Floats  # Σ φφᵀ: (folds, features, features)
    systems: Floats  # A, then a column b: (folds, memories, features, features + 1)
    rates: Floats  # Σ φ r
    curvatures: Floats  # Σ φ × the part of R that is curvature

    @classmethod
    def of(cls, stacked: Moments) -> "Sums":
        system = stacked.system
        return cls(stacked.scatter, system[..., :-2], system[:, 0, :, -2], system[:, 0, :, -1])


@dataclass(frozen=True)
class Solver:
    dictionary: Dictionary
    memories: tuple[float, ...]
    rest: Sums  # without each fold, and last with all
    _fits: dict[tuple[Instrument, Candidate], Estimate] = field(default_factory=dict, init=False)
    _systems: dict[Instrument, "_System"] = field(default_factory=dict, init=False)

    def with_rewards_shifted(self, shift: Floats) -> "Solver":
        """With `shift` added to the one-step equation's b."""
        systems = self.rest.systems[:, :1].copy()
        systems[:, 0, :, -1] += shift
        return replace(self, rest=self.rest._replace(systems=systems))

    def with_returns(self, returns: Floats) -> "Solver":
        """With the last memory's equation as a regression, on outcomes whose Σ φG these are."""
        systems = self.rest.systems.copy()
        systems[:, -1, :, :-1], systems[:, -1, :, -1] = -self.rest.scatter, returns
        return replace(self, rest=self.rest._replace(systems=systems))

    def beyond(self, fit: Estimate) -> "Solver":
        """A solver for what must be added to `fit`."""
        systems = self.rest.systems.copy()
        systems[..., -1] += _times(systems[..., :-1], fit.fits[:, None])
        return replace(self, rest=self.rest._replace(systems=systems))

    @cached_property
    def reward(self) -> Floats:
        """The fit of the reward itself. A reward has little noise, so it needs little penalty."""
        scatter = self.rest.scatter
        ridge = 1e-6 * self._scales(scatter) + 1e-12 * np.diag(scatter[-1])
        for name in DEGREES[:2]:
            ridge[self.dictionary.groups.get(name, [])] /= 1000
        ridge[0] = 0.0
        return np.linalg.solve(scatter + np.diag(ridge), self.rest.rates[..., None])[..., 0]

    @cached_property
    def _reward_shape(self) -> Floats | None:
        scatter, shape = self.rest.scatter, self.reward.copy()
        level = self.rest.rates[:, 0] / scatter[:, 0, 0]
        shape[:, 0] -= level
        spread = np.sqrt(np.abs(_form(shape, scatter, shape)) / scatter[:, 0, 0])
        return shape / spread[-1] if np.all(spread > 1e-6 * np.abs(level).max()) else None

    def solve(self, instrument: Instrument, candidate: Candidate) -> Estimate:
        """Many tests ask for the same fit, so each is kept."""
        if (instrument, candidate) not in self._fits:
            self._fits[instrument, candidate] = Estimate(self._solved(instrument, candidate))
        return self._fits[instrument, candidate]

    def _solved(self, instrument: Instrument, candidate: Candidate) -> Floats:
        (used, penalty), follows = self._penalties(candidate), candidate.follows_reward
        system = self._system(instrument)
        fit = system.solve(system.rewards, used, follows, penalty)
        if instrument.lagged:  # from the value of the true state to that of the reading
            forward = self._forward(instrument)
            returns = (
                forward[..., -1] + _times(forward[..., :-1], fit) + _times(self.rest.scatter, fit)
            )
            fit = self._regression.solve(returns, used, follows, 0.1 * penalty)
        return fit

    def regress(self, sums: Floats, candidate: Candidate) -> Floats:
        """On outcomes whose Σ φG these are: (fits, features), and then any axes."""
        used, penalty = self._penalties(candidate)
        return self._regression.solve(sums, used, candidate.follows_reward, penalty)

    @cached_property
    def _regression(self) -> "_System":
        scatter = self.rest.scatter
        return _System(-scatter, self.rest.rates, self._scales(scatter), self._reward_shape)

    def _forward(self, instrument: Instrument) -> Floats:
        return self.rest.systems[:, self.memories.index(instrument.memory)]

    def _system(self, instrument: Instrument) -> "_System":
        if instrument not in self._systems:
            forward = self._forward(instrument)
            # A trace of the latest state is left in, since runs of one step have no other.
            sums = forward - (1 - 1e-6) * self.rest.systems[:, 0] if instrument.lagged else forward
            self._systems[instrument] = _System(
                sums[..., :-1], sums[..., -1], self._scales(forward), self._reward_shape
            )
        return self._systems[instrument]

    def pull_on_regression(self, candidate: Candidate) -> tuple[Ints, Floats]:
        """The features in use, and the penalty on each, for each row of a regression."""
        (used, penalty), scatter = self._penalties(candidate), self.rest.scatter
        return used, penalty * self._scales(scatter)[used] / scatter[-1, 0, 0]

    def _penalties(self, candidate: Candidate) -> tuple[Ints, Floats]:
        groups = self.dictionary.groups
        used = np.concatenate([[0], *(groups[name] for name, _ in candidate.penalties)])
        penalties = (np.full(len(groups[name]), each) for name, each in candidate.penalties)
        return used, np.concatenate([[0.0], *penalties])

    def _scales(self, matrices: Floats) -> Floats:
        """The diagonal, were the features centred. Local features share their group's mean."""
        center = self.rest.scatter[-1, 0] / self.rest.scatter[-1, 0, 0]
        matrix = matrices[-1, :, : len(center)]
        cross = center * (matrix[0] + matrix[:, 0])
        scales: Floats = np.abs(np.diag(matrix) - cross + center**2 * matrix[0, 0])
        for name, group in self.dictionary.groups.items():
            if name not in (*DEGREES, GIVEN):
                scales[group] = scales[group].mean()
        return np.asarray(scales + 1e-6 * np.abs(np.diag(matrix)) + 1e-12 * abs(matrix[0, 0]))


@dataclass(frozen=True)
class _System:
    """One instrument's A and b, and what all its candidates share. The first axis is of fits."""

    a: Floats
    rewards: Floats
    scales: Floats
    shape: Floats | None  # the reward's

    def solve(self, b: Floats, used: Ints, follows_reward: bool, penalty: Floats) -> Floats:
        """(A − diag(pull))c + b = 0, in the span of the `used` features and perhaps the shape.

        b may have further axes, after those of the fits and the features.
        """
        count, extra = len(used), self.shape if follows_reward else None
        size, pull = count + (extra is not None), penalty * self.scales[used]
        shape, b = b.shape, b.reshape(*b.shape[:2], -1)
        matrix, target = np.empty((len(b), size, size)), np.empty((len(b), size, b.shape[2]))
        _gather(self.a, used, matrix)
        target[:, :count] = b[:, used]
        if extra is not None:
            column, row = self._with_shape
            matrix[:, :count, count], matrix[:, count, :count] = column[:, used], row[:, used]
            matrix[:, count, count] = np.sum(extra * column, axis=1) * (1 + 1e-9)
            target[:, count:] = extra[:, None] @ b
        # A pull that rounding swallows would leave copies of a feature, as a flag's powers, free.
        least, own = 1e-13 * np.abs(np.diag(matrix[-1])[:count]), np.arange(count)
        matrix[:, own, own] -= np.where(pull > 0, np.maximum(pull, least), 0)
        solved = np.linalg.solve(matrix, -target)
        fit = np.zeros(b.shape) if extra is None else solved[:, count:] * extra[..., None]
        fit[:, used] += solved[:, :count]
        return fit.reshape(shape)

    @cached_property
    def _with_shape(self) -> tuple[Floats, Floats]:
        """A times it, and it times A."""
        assert self.shape is not None
        return _times(self.a, self.shape), (self.shape[:, None] @ self.a)[:, 0]


@compiled
def _gather(matrices: Floats, used: Ints, into: Floats) -> None:
    """Three times as fast as NumPy's indexing, and free of the GIL."""
    columns = used.astype(np.uint32)
    for fit in range(len(matrices)):
        for j in range(len(columns)):
            row, target = matrices[fit, columns[j]], into[fit, j]
            for k in range(len(columns)):
                target[k] = row[columns[k]]


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray((matrices @ vectors[..., None])[..., 0])


def _form(left: Floats, matrices: Floats, right: Floats) -> Floats:
    return np.asarray((left[:, None] @ matrices @ right[..., None])[:, 0, 0])
