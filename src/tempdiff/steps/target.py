"""What is predicted."""

import math
from dataclasses import dataclass

from ..errors import LogError
from ..logs.times import Duration, Timebase, rate_of_discount


@dataclass(frozen=True)
class Target:
    """A discounted total, the total until a run ends, or a long-run `average`.

    For an average, ρ takes the constant's place among the coefficients, and V is a relative
    value, whose level is a convention.

    A forecast's V is the plain total `within` a time. Its features and its instrument are chosen
    for the discounted total with that time as the horizon.
    """

    discount_rate: float
    average: bool = False
    within: float = 0.0

    @classmethod
    def parse(
        cls,
        timebase: Timebase,
        horizon: Duration | None,
        discount_rate: float | None,
        average: bool = False,
    ) -> "Target":
        if not average:
            return cls(rate_of_discount(timebase, horizon, discount_rate))
        if horizon is not None or discount_rate is not None:
            raise LogError("a long-run average has no horizon or discount_rate: leave them out")
        return cls(0.0, average=True)

    @property
    def horizon(self) -> float:
        return 1 / self.discount_rate if self.discount_rate else math.inf

    @property
    def step_discount(self) -> float:
        """The rate at which steps are discounted as they are made."""
        return 0.0 if self.within else self.discount_rate

    @property
    def endless(self) -> bool:
        """Nothing is discounted, and only terminal rows keep V finite."""
        return self.discount_rate == 0 and not self.average
