"""The expected reward at each time ahead, and the total up to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import LogError
from ..logs.round_times import short_name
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
    def of(cls, rows: Rows, pays_lumps: bool = False) -> "Earnings":
        """If nothing was ever earned, it is taken for the flag of an event that was never seen."""
        if not (rows.reward.any() or rows.payoff.any()):
            return cls(
                Bounds(0.0, float(not pays_lumps), None, 1.0, True), (0.0, float(pays_lumps))
            )
        rate = Bounds.of(replace(rows, payoff=np.zeros(len(rows))), 1.0)
        final, earlier = (rows.payoff[each] for each in (rows.terminal, ~rows.terminal))
        lumps = Bounds.between(np.zeros(1), final, earlier, 1.0)
        return cls(rate, (lumps.low, lumps.high))

    def widened(self) -> "Earnings":
        """A drifting reward may leave the range that it had."""
        return replace(self, rate=Bounds(*self.rate.certain(), exhaustive=True))

    def limits(self, times: Floats, states: Floats | None = None) -> tuple[Floats, Floats]:
        """The least and the most, as (outputs, times), or with a first axis over the `states`."""
        rate, limits = self.rate, []
        for seen, endless, lump in zip(
            (rate.low, rate.high), (-np.inf, np.inf), self.lumps, strict=True
        ):
            end = (
                np.array(seen)
                if states is None
                else rate.clip(np.full(len(states), endless), states)
            )
            rates = end[..., None].repeat(len(times), axis=-1)
            totals = np.where(times > 0, rates * np.maximum(times, 1e-300) + lump, 0.0)
            limits.append(np.stack([rates, totals], axis=-2))
        return limits[0], limits[1]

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
        question = self._question(states, times, "rate")
        rates, now = self._answer(states, question), question(self.value).times == 0
        if now.any() and (column := self.earnings.rate.reward_column) is not None:
            rates[:, now] = self.value.read(states)[:, [column]]  # which a past may smooth over
        return rates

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
            reach, far = (short_name(x, self.value.timebase) for x in (self.within, asked.max()))
            raise LogError(
                f"this forecast reaches {reach} ahead, and {far} "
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
        """A cubic would overshoot beside a payoff that comes at a set time."""
        is_lumpy = self.output == TOTAL and any(self.earnings.lumps)
        return interpolation(self.curves.times, self.times, 2 if is_lumpy else 4)

    @cached_property
    def certain(self) -> tuple[Floats, Floats]:
        low, high = self.earnings.widened().limits(self.times)
        return low[self.output, :, None], high[self.output, :, None]

    @cached_property
    def deviations(self) -> Floats:
        """The last is for the error between knots: what a parabola would make of them."""
        curves, rougher = self.curves, interpolation(self.curves.times, self.times, 3)
        between = curves.coefficients[:, self.output] @ (self.weights - rougher).T / 2
        return np.dstack([self.weights @ curves.deviations[:, self.output], between])

    @cached_property
    def _shares(self) -> Floats:
        """Of the last total, were it spread evenly over the window."""
        return (self.times if self.output == TOTAL else self.times**0) / self.model.horizon

    def unseen(self, matrix: Floats, level: float) -> Floats:
        return np.asarray(self.model.unseen(matrix, level)[:, None] * self._shares[:, None])

    def around(self, states: Floats, inputs: Floats, level: float) -> tuple[Floats, Floats]:
        """Where bounds have moved a height, the truth may lie at either place."""
        (heights, raw), widths = self.heights(states, inputs), self.widths(inputs, level)
        if inputs is not states:  # the curves read V, and are no surer than it is
            lower, upper = self.model.interval_at(states, level)
            widths = np.maximum(widths, np.outer(upper - lower, self._shares / 2))
        return np.minimum(heights, raw) - widths, np.maximum(heights, raw) + widths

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
