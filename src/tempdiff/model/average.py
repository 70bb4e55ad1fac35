"""A long-run average reward."""

import math
from dataclasses import dataclass
from typing import Generic, TypeVar

from ..estimation.estimate import standard_errors
from .value import ValueModel

Value = TypeVar("Value", bound=ValueModel)


@dataclass(frozen=True)
class Average(Generic[Value]):
    """`relative_value(x)` is how much more than the mean is earned, in all, starting from x."""

    mean: float
    standard_error: float
    folds: int
    relative_value: Value

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        reach = standard_errors(level, self.folds)
        half_width = reach * self.standard_error if self.folds > 1 else math.inf
        return self.mean - half_width, self.mean + half_width

    def __repr__(self) -> str:
        lower, upper = self.interval()
        return f"Average(mean {self.mean:.6g}, 95% interval {lower:.6g} to {upper:.6g})"
