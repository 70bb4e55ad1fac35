"""The expected reward at each time ahead, and the total up to it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import LogError
from ..steps import Rows
from .bounds import Bounds
from .by_time import ByTime, Heights
from .curves import interpolation
from .value import ValueModel

RATE, TOTAL = 0, 1  # among the curves' outputs
_OUTPUTS = {"rate": RATE, "total": TOTAL}


@dataclass(frozen=True)
class Earnings:
    """What the log's rewards allow: the range of the `rate`, and that of all a run's payoffs."""

    rate: Bounds
    lumps: tuple[float, float]

    @classmethod
    def of(cls, rows: Rows) -> "Earnings":
        rate = Bounds.of(replace(rows, payoff=np.zeros(len(rows))), 1.0)
        final, earlier = (rows.payoff[each] for each in (rows.terminal, ~rows.terminal))
        lumps = Bounds.between(np.zeros(1), final, earlier, 1.0)
        return cls(rate, (lumps.low, lumps.high))

    def widened(self) -> "Earnings":
        """A drifting reward may leave the range that it had."""
        return replace(self, rate=Bounds(*self.rate.certain(), exhaustive=True))

    def limits(self, times: Floats, states: Floats | None = None) -> tuple[Floats, Floats]:
        """The least and the most, as (outputs, times), or with a first axis over the `states`."""
        rate, ahead = self.rate, times > 0
        ends = [np.array(end) for end in (rate.low, rate.high)]
        if states is not None:
            ends = [rate.clip(np.full(len(states), end), states) for end in (-math.inf, math.inf)]
        low, high = (
            np.stack(
                np.broadcast_arrays(
                    end[..., None],
                    np.where(ahead, end[..., None] * np.where(ahead, times, 1) + lump, 0.0),
                ),
                axis=-2,
            )
            for end, lump in zip(ends, self.lumps, strict=True)
        )
        return low, high

    def of_total(self, within: float) -> Bounds:
        low, high = (float(each[TOTAL, 0]) for each in self.limits(np.array([within])))
        return replace(self.rate, low=low, high=high, horizon=within)


@dataclass(frozen=True, eq=False, repr=False)
class ForecastModel(ByTime):
    """Expected rewards by the time ahead, from an (n, d) array, a data frame or a `Log`.

    Times are numbers or durations, from 0 to `within`. Answers have a column for each.
    """

    within: float
    earnings: Earnings

    def __call__(self, states: Any, times: Any = None) -> Floats:
        return self.total(states, times)

    def rate(self, states: Any, times: Any = None) -> Floats:
        """The expected reward at each time ahead. It is 0 once a run has ended."""
        return self._answer(states, self._question(states, times, "rate"))

    def total(self, states: Any, times: Any = None) -> Floats:
        """The expected total up to each time, with payoffs and with no discount."""
        return self._answer(states, self._question(states, times, "total"))

    def interval(
        self, states: Any, times: Any = None, level: float = 0.95, *, of: str = "total"
    ) -> tuple[Floats, Floats]:
        """Limits for the expected "total" or "rate". Single outcomes vary far more."""
        return self._limits(states, self._question(states, times, of), level)

    def gradient(self, states: Any, times: Any = None, *, of: str = "total") -> Floats:
        """(n, k, d): the slope of the "total" or the "rate" of the reading alone."""
        view = self._question(states, times, of)(self.value)
        matrix, features = self.value.read(states), view.curves.features
        coefficients = view.curves.coefficients[:, view.output] @ view.weights.T
        return self.value.by_tile(
            lambda tile: np.stack(
                [features.slope(tile, each.copy()) for each in coefficients.T], 1
            ),
            matrix,
        )

    def _question(self, states: Any, times: Any, of: str) -> Callable[[ValueModel], "_Expected"]:
        if of not in _OUTPUTS:
            raise LogError(f"of must be 'total' or 'rate', not {of!r}")
        asked = np.array([self.within]) if times is None else self.spans(times, states)
        if asked.max() > self.within * (1 + 1e-9):
            unit = f" {self.time_unit}" if self.time_unit else ""
            raise LogError(
                f"this forecast reaches {self.within:.6g}{unit} ahead, and {asked.max():.6g}{unit} "
                "is past that: ask for less, or fit again with a longer within (--within)"
            )
        earnings = self.earnings
        return lambda model: _Expected(
            model, asked, _OUTPUTS[of], earnings.widened() if model.filter else earnings
        )


@dataclass(frozen=True)
class _Expected(Heights):
    output: int
    earnings: Earnings

    @cached_property
    def weights(self) -> Floats:
        return interpolation(self.curves.times, self.times, 4)

    @cached_property
    def certain(self) -> tuple[Floats, Floats]:
        low, high = self.earnings.widened().limits(self.times)
        return low[self.output, :, None], high[self.output, :, None]

    @cached_property
    def deviations(self) -> Floats:
        return np.asarray(self.weights @ self.curves.deviations[:, self.output])

    def heights(self, states: Floats, inputs: Floats) -> tuple[Floats, Floats]:
        knots, coefficients = self.curves.times, self.curves.coefficients[:, self.output]
        lowest, highest = (each[TOTAL, -1] for each in self.earnings.widened().limits(knots))
        if self.output == TOTAL and (sign := 1 if lowest >= 0 else -1 if highest <= 0 else 0):
            at_knots = self.curves.features.combine(inputs, coefficients)
            raw = at_knots @ self.weights.T
            # Rewards of one sign make a total that only grows.
            ordered = np.sort(np.maximum(sign * at_knots, 0), axis=1)
            after = np.searchsorted(knots, self.times).clip(1, len(knots) - 1)
            heights = sign * np.clip(
                ordered @ self.weights.T, ordered[:, after - 1], ordered[:, after]
            )
        else:
            raw = heights = self.curves.features.combine(inputs, coefficients @ self.weights.T)
        low, high = self.earnings.limits(self.times, states)
        return np.clip(heights, low[:, self.output], high[:, self.output]), raw
