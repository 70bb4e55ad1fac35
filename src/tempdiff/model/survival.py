"""The chance of still running at each time ahead, and of having ended by each cause."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Floats
from ..bases.features import require_shapes
from ..errors import LogError
from ..estimation.estimate import standard_errors
from ..logs.categories import folded
from .by_time import ByTime, Heights
from .curves import Curves, interpolation
from .grids import checked_levels, count_rows
from .value import ValueModel

_LAST_KNOTS = 8  # over which the hazard is measured, to be held beyond them
_TAIL = 1.15 ** np.arange(1, 16)  # multiples of the last knot's time, at which quantiles are sought
_NUMBERS_AT_A_TIME = 2**24


@dataclass(frozen=True, eq=False)
class LifeCurves(Curves):
    """The outputs are chances of having ended: in any way, and then by each of several causes."""

    causes: tuple[str, ...]
    folds: int
    # The rest are coefficients of the same features.
    longest: Floats  # the longest that a run was watched from a like state
    rarity: Floats  # 1 over the number of runs that were in such a state
    absorbed: Floats  # the part of V's deviations that the curves make up for

    def __post_init__(self) -> None:
        super().__post_init__()
        size, outputs = self.features.size, 1 + len(self.causes) * (len(self.causes) > 1)
        require_shapes((self.longest, (size,)), (self.absorbed, (size, *self.absorbed.shape[1:2])))
        require_shapes(
            (self.coefficients, (size, outputs, len(self.times))), (self.rarity, (size,))
        )


@dataclass(frozen=True, eq=False, repr=False)
class SurvivalModel(ByTime):
    """Call it on states and times: an (n, d) array, a data frame or a `Log`, and numbers or
    durations. It gives the chance of still running, with a column for each time.
    """

    @property
    def causes(self) -> tuple[str, ...]:
        assert isinstance(self.value.curves, LifeCurves)
        return self.value.curves.causes

    def __call__(self, states: Any, times: Any) -> Floats:
        return 1 - self.ended(states, times)

    def ended(self, states: Any, times: Any, cause: str | None = None) -> Floats:
        """The chance of having ended by each time, by this cause or by any."""
        return np.clip(self._answer(states, self._question(states, times, cause)), 0, 1)

    def interval(
        self, states: Any, times: Any, level: float = 0.95, *, cause: str | None = None
    ) -> tuple[Floats, Floats]:
        """Limits for the chance of still running or, given a `cause`, of having ended by it.

        Past the longest that any run was watched from a like state, they allow for anything.
        """
        lower, upper = self._limits(states, self._question(states, times, cause), level)
        return (1 - upper, 1 - lower) if cause is None else (lower, upper)

    def quantile(self, states: Any, levels: Any) -> Floats:
        """The times by which these shares of lives have ended. Infinite if that is out of sight."""
        asked = checked_levels(levels, states)
        model = self.value.past_for(states) or self.value
        assert model.curves is not None
        knots = model.curves.times
        times, lives = np.append(knots, knots[-1] * _TAIL), 0.0
        count = max(_NUMBERS_AT_A_TIME // max(count_rows(states), 1), 2)
        for first in range(0, len(times) - 1, count):
            some = times[first : first + count + 1]
            ended = self._answer(states, partial(_Ended, times=some, output=0))
            rises = np.maximum(np.diff(ended), 1e-300)
            # Each stretch of time counts for the share of it in which the curve is under the level.
            shares = (np.clip(x - ended[:, :-1], 0, rises) / rises for x in asked.tolist())
            lives = lives + np.column_stack([each @ np.diff(some) for each in shares])
            if np.all(ended[:, -1] >= asked.max()):
                break
        return np.where(ended[:, -1:] < asked, np.inf, lives)

    def _question(
        self, states: Any, times: Any, cause: str | None
    ) -> Callable[[ValueModel], "_Ended"]:
        asked, output, names = self.spans(times, states), 0, list(map(folded, self.causes))
        if cause is not None:
            if folded(str(cause)) not in names:
                known = f"its causes are {', '.join(self.causes)}"
                hint = known if names else "fit on a log that was read with cause (--cause)"
                raise LogError(f"no run in this model's log ended by {cause!r}: {hint}")
            output = (1 + names.index(folded(str(cause)))) * (len(names) > 1)
        return lambda model: _Ended(model, asked, output)


@dataclass(frozen=True)
class _Ended(Heights):
    output: int

    @property
    def certain(self) -> tuple[Floats, Floats]:
        return np.zeros((len(self.times), 1)), np.where(self.times > 0, 1.0, 0.0)[:, None]

    @cached_property
    def _weights(self) -> Floats:
        knots = self.curves.times
        return interpolation(knots, np.minimum(self.times, knots[-1]), 2)

    @cached_property
    def deviations(self) -> Floats:
        return np.asarray(self._weights @ self.curves.deviations[:, self.output])

    def reach(self, level: float) -> float:
        assert isinstance(self.curves, LifeCurves)
        return standard_errors(level, self.curves.folds)

    def heights(self, states: Floats, inputs: Floats) -> tuple[Floats, Floats]:
        curves, knots = self.curves, self.curves.times
        wanted = curves.coefficients if self.output else curves.coefficients[:, :1]
        raw = curves.features.combine(inputs, wanted.reshape(len(wanted), -1))
        raw = raw.reshape(len(inputs), *wanted.shape[1:])
        ended = np.sort(np.clip(raw[:, 0], 0, 1), axis=1) * (knots > 0)
        earlier = max(len(knots) - 1 - _LAST_KNOTS, 0)
        left = 1 - ended[:, [earlier, -1]]
        hazard = -np.diff(np.log(left + 1e-9)) / (knots[-1] - knots[earlier])
        later = left[:, 1:] * -np.expm1(-hazard * np.maximum(self.times - knots[-1], 0))
        if self.output:  # each drop is split among the causes by their own rises
            rises = np.maximum(np.diff(raw[:, 1:], prepend=0.0), 0)
            rises += 1e-4 * rises.mean(axis=2, keepdims=True) + 1e-12
            shares = rises[:, self.output - 1] / rises.sum(axis=1)
            ended = (np.diff(ended, prepend=0.0) * shares).cumsum(axis=1)
            later *= shares[:, earlier:].mean(axis=1, keepdims=True)
        heights = np.minimum(ended @ self._weights.T + later, 1.0)
        return heights, heights

    def around(self, states: Floats, inputs: Floats, level: float) -> tuple[Floats, Floats]:
        curves, heights = self.curves, self.heights(states, inputs)[0]
        assert isinstance(curves, LifeCurves)
        widths = self.widths(inputs, level)
        if self.output:  # its share is uncertain, and so is the whole
            whole = _Ended(self.model, self.times, 0)
            share = heights / np.maximum(whole.heights(states, inputs)[0], 1e-9)
            widths = np.hypot(widths, np.minimum(whole.widths(inputs, level), 1) * share)
        # No ending among n runs still allows a chance of 3.7 / n, which no jackknife can show.
        few = -np.log((1 - level) / 2) * curves.features.combine(inputs, curves.rarity)[:, None]
        moved = self._as_value_errs(states, inputs, curves.absorbed, level) - heights
        down = np.sqrt(widths**2 + (few * heights) ** 2 + moved.min(axis=0, initial=0) ** 2)
        up = np.sqrt(widths**2 + (few * (1 - heights)) ** 2 + moved.max(axis=0, initial=0) ** 2)

        longest = curves.features.combine(inputs, curves.longest)[:, None]
        unseen = self.times > longest * (1 + 1e-6)
        if not unseen.any():
            return heights - down, heights + up
        # From then on, none of the runs that are left might end, or all of them.
        last = (np.searchsorted(curves.times, longest, "right") - 1).clip(0)
        at_knots = (_Ended(self.model, curves.times, output) for output in (self.output, 0))
        then, gone = (np.take_along_axis(x.heights(states, inputs)[0], last, 1) for x in at_knots)
        least, most = (np.where(unseen, each, heights) for each in (then, then + 1 - gone))
        return least - down, most + up

    def _as_value_errs(
        self, states: Floats, inputs: Floats, absorbed: Floats, level: float
    ) -> Floats:
        """The heights with V at each end of those errors that the curves cannot make up for."""
        assert self.model.deviations is not None
        moves = self.model.features.combine(states, self.model.deviations)
        moves -= self.curves.features.combine(inputs, absorbed)
        shift = np.zeros_like(inputs)
        shift[:, -1] = min(self.reach(level), 1e9) * np.linalg.norm(moves, axis=1)
        return np.array([self.heights(states, inputs + side * shift)[0] for side in (1, -1)])
