"""Continuous-time Markov chains, sampled at their events."""

import math
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..arrays import Floats, Ints
from ..compiled import compiled
from ..errors import LogError
from .checks import column_names, finite, positive, square, vector, whole
from .solved import Quadrature, SolvedSystem, StateFunction
from .system import Rows, Sampling


class MarkovChain(SolvedSystem):
    """A chain on finitely many states.

    `simulate` writes a row at the start, at each event and at the end of each run. Given a
    `period`, it takes snapshots instead, as for any other system.

    Args:
        rates: (m, m) rates of moving from the row's state to the column's. The diagonal is ignored.
        rewards: (m,) reward rates.
        states: (m,) or (m, d) numbers that stand for the states in a log; by default 0, 1, ...
        names: the state's columns.
    """

    def __init__(
        self,
        rates: ArrayLike,
        rewards: ArrayLike,
        states: ArrayLike | None = None,
        *,
        names: tuple[str, ...] | None = None,
    ) -> None:
        self._moves = square(rates, "rates")
        np.fill_diagonal(self._moves, 0)
        if self._moves.min() < 0:
            row, column = np.argwhere(self._moves < 0)[0]
            raise LogError(f"rates[{row}, {column}] is negative: only the diagonal may be")
        count = len(self._moves)
        self.rates: Floats = self._moves - np.diag(self._moves.sum(axis=1))
        self.rewards = vector(rewards, "rewards", count)
        labels = np.atleast_1d(finite(np.arange(count) if states is None else states, "states"))
        if labels.ndim > 2 or not len(labels) == len(np.unique(labels, axis=0)) == count:
            raise LogError(f"states must have {count} different rows, one for each row of rates")
        self.states = labels.reshape(count, -1)
        self.names = column_names(names, self.states.shape[1])
        self._lookup = KDTree(self.states)
        self._cumulative = self._moves.cumsum(axis=1)

    @cached_property
    def probabilities(self) -> Floats:
        """The invariant measure, on every state."""
        count, classes = connected_components(self._moves > 0, connection="strong")
        origins, targets = np.nonzero(self._moves)
        closed = np.setdiff1d(range(count), classes[origins][classes[origins] != classes[targets]])
        if len(closed) > 1:
            raise LogError(
                f"the chain can end up in {len(closed)} separate sets of states, so it has no one "
                "invariant measure: give simulate a start, and use only the discounted value"
            )
        recurrent = classes == closed[0]
        probabilities = np.zeros(len(classes))
        probabilities[recurrent] = _balance(self._moves[np.ix_(recurrent, recurrent)])
        return probabilities

    def quadrature(self) -> Quadrature:
        visited = self.probabilities > 0
        return Quadrature(self.states[visited], self.probabilities[visited])

    @cached_property
    def spectral_gap(self) -> float:
        visited = self.probabilities > 0
        root = np.sqrt(self.probabilities[visited])
        balanced = root[:, None] * self.rates[np.ix_(visited, visited)] / root
        return float(np.linalg.eigvalsh(-(balanced + balanced.T) / 2)[1:].min(initial=math.inf))

    def _indices(self, states: Floats) -> Ints:
        distances, indices = self._lookup.query(states)
        strange = np.flatnonzero(distances > 1e-12 * np.abs(self.states).max())
        if len(strange):
            raise LogError(
                f"row {strange[0] + 1}: {states[strange[0]].tolist()} is not a state of this "
                "chain; use rows of its `states`"
            )
        return np.asarray(indices, dtype=np.int64)

    def _reward(self, states: Floats) -> Floats:
        return self.rewards[self._indices(states)]

    def _value(self, states: Floats, discount_rate: float) -> Floats:
        matrix = discount_rate * np.eye(len(self.rates)) - self.rates
        return np.asarray(np.linalg.solve(matrix, self.rewards)[self._indices(states)])

    def _excess_value(self, states: Floats, discount_rate: float) -> Floats:
        # Adding the mean, which is zero at the solution, keeps the equation regular at γ = 0.
        mean = (self._moves.max() or 1.0) * self.probabilities
        matrix = discount_rate * np.eye(len(self.rates)) - self.rates + mean
        excess = np.linalg.solve(matrix, self.rewards - self.average_reward)
        return np.asarray(excess[self._indices(states)])

    def _generator(self, function: StateFunction, states: Floats) -> Floats:
        return (self.rates @ function(self.states))[self._indices(states)]

    def _draw(self, count: int, random: Generator) -> Floats:
        return self.states[random.choice(len(self.states), count, p=self.probabilities)]

    def _advance(self, paths: Floats, times: Floats, random: Generator) -> None:
        starts = self._indices(paths[:, 0])
        paths[:] = self.states[_advance_chain(starts, times, self._cumulative, random)]

    def _row_rate(self, period: float | None) -> float:
        """Events come at least as often as in the slowest state."""
        return 1 / period if period else float(-self.rates.diagonal().max())

    def _rows(self, starts: Floats, sampling: Sampling, random: Generator) -> Rows:
        if sampling.period is not None:
            return super()._rows(starts, sampling, random)
        first = self._indices(starts)
        time, visits, run = _list_events(first, sampling.duration, self._cumulative, random)
        return Rows(time, self.states[visits], run, are_events=True)


class Queue(MarkovChain):
    """One server and Poisson arrivals, turned away at `capacity`. The reward is the length."""

    def __init__(self, arrival_rate: float = 0.7, service_rate: float = 1.0, capacity: int = 20):
        lengths = np.arange(whole(capacity, "capacity") + 1)
        arrivals = positive(arrival_rate, "arrival_rate") * np.eye(len(lengths), k=1)
        services = positive(service_rate, "service_rate") * np.eye(len(lengths), k=-1)
        super().__init__(arrivals + services, lengths, names=("length",))


def _balance(moves: Floats) -> Floats:
    """An irreducible chain's probabilities, by the Grassmann–Taksar–Heyman elimination.

    It never subtracts, so even the rarest state's probability keeps its precision.
    """
    moves = moves.copy()
    for last in range(len(moves) - 1, 0, -1):
        moves[:last, last] /= moves[last, :last].sum()
        moves[:last, :last] += np.outer(moves[:last, last], moves[last, :last])
    masses = np.ones(len(moves))
    for state in range(1, len(moves)):
        masses[state] = masses[:state] @ moves[:state, state]
        masses[: state + 1] /= masses[: state + 1].sum()
    return masses


@compiled
def _next_event(state: int, cumulative: Floats, random: Generator) -> tuple[float, int]:
    """The wait and the next state. `cumulative` holds the running sums of each state's rates."""
    total = cumulative[state, -1]
    if total == 0:
        return math.inf, state
    target = np.searchsorted(cumulative[state], total * (1 - random.random()))
    return random.standard_exponential() / total, int(target)


@compiled
def _list_events(
    starts: Ints, duration: float, cumulative: Floats, random: Generator
) -> tuple[Floats, Ints, Ints]:
    """The time, state and run of each event, between rows that open and close each run."""
    times, states, runs = [], [], []
    for run in range(len(starts)):
        time, state, upcoming = 0.0, starts[run], starts[run]
        while True:
            if time < duration:
                state = upcoming
            times.append(min(time, duration))
            states.append(state)
            runs.append(run)
            if time >= duration:
                break
            wait, upcoming = _next_event(state, cumulative, random)
            time += wait
    return np.array(times), np.array(states), np.array(runs)


@compiled
def _advance_chain(starts: Ints, times: Floats, cumulative: Floats, random: Generator) -> Ints:
    """The state at each of (runs, rows) times."""
    states = np.empty(times.shape, dtype=np.int64)
    for run in range(len(starts)):
        state = starts[run]
        due, upcoming = _next_event(state, cumulative, random)
        for row in range(times.shape[1]):
            while due < times[run, row]:
                state = upcoming
                wait, upcoming = _next_event(state, cumulative, random)
                due += wait
            states[run, row] = state
    return states
