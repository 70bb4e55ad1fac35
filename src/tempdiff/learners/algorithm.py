"""What every learning algorithm provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Self

from ..arrays import Floats
from ..cluster import Workers
from ..estimation import PLAIN, Estimate, Instrument, Moments, Traces, ValueEquation
from ..estimation.endless import Trapped
from ..steps import Steps, Target
from .handover import Handover


@dataclass
class Algorithm(ABC):
    """A learner's state. It holds numbers only, so that it can be copied and saved."""

    has_intervals: ClassVar[bool] = False
    # How many rows a silent run is given to complete its last step. See `Stepper.feed`.
    patience: ClassVar[int | None] = None

    target: Target
    equation: ValueEquation
    traces: Traces | None
    half_life: float
    initial: Floats | None

    @abstractmethod
    def learn(self, pieces: Iterable[Steps], workers: Workers) -> None:
        """Learn from consecutive pieces of the log."""

    @abstractmethod
    def inherit(self, old: Self, handover: Handover) -> None:
        """Before any step, take over what was learned on other features."""

    @abstractmethod
    def estimate(self, memory: float) -> Estimate:
        """c, with ρ in the constant's place for an average. Errors stay alike for `memory`."""

    @abstractmethod
    def trap(self) -> Trapped | None:
        """With an endless horizon, the states that were never seen to end, if there are any."""

    @abstractmethod
    def mean_features(self) -> Floats:
        """The average of φ over time. Only the long-run average asks for it."""

    @property
    def instrument(self) -> Instrument:
        return self.traces.instrument if self.traces else PLAIN

    @property
    def is_left_alone(self) -> bool:
        """Whether the caller wants to watch V on its way, however far off it is."""
        return self.initial is not None

    def given_reading(self, moments: Moments, solution: Floats) -> Floats:
        magnitudes = self.equation.features.magnitudes
        return moments.given_reading(solution, magnitudes, self.target.average)
