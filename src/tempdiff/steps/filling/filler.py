"""What a blank reading probably was, and what else it might have been."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from statistics import NormalDist
from typing import Any

import numpy as np

from ...arrays import GOLDEN_RATIO, Bools, Floats, Ints
from ...errors import LogError
from ..records import Rows
from ..runs import OpenRuns, resumed, split_at_endings
from . import kernels

DRAWS = 32
_NOTHING = np.empty((0, 0))


@dataclass(frozen=True)
class Filled:
    """Finite states, some `rows` of which had a blank."""

    states: Floats
    rows: Ints
    doubt: Floats  # for each of those rows, the most of `Filler.doubt` among its blanks
    draws: Callable[[], Iterator[Floats]]  # of those rows, each as likely as the others

    @classmethod
    def complete(cls, states: Floats) -> "Filled":
        return cls(states, np.empty(0, np.int64), np.empty(0), lambda: iter(()))

    def take(self, which: Ints) -> "Filled":
        places = np.full(len(self.states), -1)
        places[self.rows] = np.arange(len(self.rows))
        rows = np.flatnonzero(places[which] >= 0)
        own = places[which[rows]]
        return Filled(
            self.states[which], rows, self.doubt[own], lambda: (x[own] for x in self.draws())
        )

    def through(self, change: Callable[[Floats], Floats]) -> "Filled":
        """With a change that needs all the rows, such as a filter."""

        def draws() -> Iterator[Floats]:
            states = self.states.copy()
            for draw in self.draws():
                states[self.rows] = draw
                yield change(states)[self.rows]

        return replace(self, states=change(self.states), draws=draws)


@dataclass(frozen=True, eq=False)
class Filler:
    """The readings as a Gaussian process, whose independent modes each forget at their own rate.

    A channel is a column of numbers, or the indicator of one label. Channels come in groups as
    long as `modes` is wide, which are independent, so that the work is linear in the columns.
    Within a group, y = (channels − center) @ modes has unit variance, and a time Δ later it is
    a·y plus noise of variance 1 − a², where a = exp(−rates · Δ / gap).
    """

    column: Ints  # of each channel
    label: Floats  # the code that a channel indicates, or NaN
    center: Floats
    modes: Floats
    rates: Floats
    gap: float
    limits: Floats  # the least and the most of each column
    commonest: Floats  # each column's label that has no channel, or NaN for numbers
    levels: Floats  # (columns, any): the values of a column that has few, and then NaN
    doubt: Floats  # the error of each column's conditional mean, as a share of its spread

    def __post_init__(self) -> None:
        """Kernels do not check their indices."""
        (channels,), (width,) = self.column.shape, self.commonest.shape
        numbers = self.column[np.isnan(self.label)] if self.label.shape == (channels,) else [-1]
        if not (
            self.center.shape == self.rates.shape == self.modes.shape[:-1] == (channels,)
            and self.limits.shape == (2, width)
            and self.levels.shape[:-1] == self.doubt.shape == (width,)
            and self.modes.shape[1] > 0
            and ((self.column >= 0) & (self.column < width)).all()
            and np.array_equal(np.sort(numbers), np.flatnonzero(np.isnan(self.commonest)))
        ):
            raise LogError("the arrays that fill blanks do not fit together")

    @property
    def width(self) -> int:
        return len(self.commonest)

    def apply(self, rows: Rows, runs: OpenRuns) -> Rows:
        """The rows with conditional means in their blanks. `runs` goes on to the next rows."""
        state = np.array(rows.state, order="C")
        with resumed(runs, rows.episode, self._carry) as (run, carried):
            self._fill(rows.time, run, rows.terminal, state, carried)
        return replace(rows, state=state)

    def over(self, rows: Rows) -> Filled:
        """The states of a whole log."""
        run, starts = split_at_endings(rows)
        carried = np.zeros((len(starts), self._carry))
        return self._following(rows.time, run, rows.terminal, rows.state, carried)

    def alone(self, states: Floats) -> Filled:
        """States that have no past: each is like a run of one row."""
        time, run = np.zeros(len(states)), np.zeros(len(states), np.int64)
        return self._following(time, run, run == 0, states, np.zeros((1, self._carry)))

    def resuming(
        self, time: Floats, episode: Any, terminal: Bools, states: Floats, runs: OpenRuns
    ) -> Filled:
        """The states of runs that go on from `runs`, which goes on to the next rows."""
        with resumed(runs, episode, self._carry) as (run, carried):
            return self._following(time, run, terminal, states, carried)

    def _following(
        self, time: Floats, run: Ints, terminal: Bools, states: Floats, carried: Floats
    ) -> Filled:
        blank = np.isnan(states)
        rows = np.flatnonzero(blank.any(axis=1))
        filled, before = np.array(states, order="C"), np.empty((len(rows), self._carry))
        self._fill(time, run, terminal, filled, carried, before)
        doubt = np.where(blank[rows], self.doubt, 0.0).max(axis=1)
        return Filled(filled, rows, doubt, partial(self._draws, time[rows], states[rows], before))

    @property
    def _carry(self) -> int:
        """How many numbers a run carries. They mean the same to any filler of these columns."""
        return kernels.ROW + 2 * self.width

    def _draws(self, time: Floats, states: Floats, before: Floats) -> Iterator[Floats]:
        """Each row meets the design in its own order, so that a mean over rows averages out."""
        run, going = np.arange(len(time)), np.zeros(len(time), np.bool_)
        shift = (DRAWS * (run * GOLDEN_RATIO % 1)).astype(np.int64)
        noise, chances = (each[:, : self.width] for each in _design())
        for draw in range(DRAWS if len(time) else 0):
            drawn, turn = states.copy(), (draw + shift) % DRAWS
            luck = noise.take(turn, axis=0), chances.take(turn, axis=0)
            self._fill(time, run, going, drawn, before.copy(), _NOTHING, *luck)
            yield drawn

    def _fill(
        self,
        time: Floats,
        run: Ints,
        terminal: Bools,
        state: Floats,
        carried: Floats,
        before: Floats = _NOTHING,
        noise: Floats = _NOTHING,
        chances: Floats = _NOTHING,
    ) -> None:
        if state.shape[1] != self.width or carried.shape[1] != self._carry:
            raise LogError(f"a filler of {self.width} columns cannot fill {state.shape[1]}")
        rows = np.array(time), np.array(run), np.array(terminal), state, carried, before
        process = self.column, self.label, self.center, self.modes, self.rates, float(self.gap)
        columns = self.limits, self.commonest, self.levels
        arguments = (*rows, noise, chances, *process, *columns)
        kernels.fill(*arguments)


@cache
def _design() -> tuple[Floats, Floats]:
    """Normal and uniform draws. Over the former, a quadratic in 16 blanks has its exact mean."""
    generator, half = np.random.default_rng(0), DRAWS // 2
    chances = (np.arange(DRAWS) + 0.5) / DRAWS
    squares = generator.standard_normal((4, half, half))
    squares[0, :, 0] = list(map(NormalDist().inv_cdf, chances[half:]))
    noise = np.sqrt(half) * np.hstack(list(np.linalg.qr(squares)[0]))
    shuffled = generator.permuted(np.tile(chances[:, None], noise.shape[1]), axis=0)
    return generator.permutation(np.vstack([noise, -noise])), shuffled
