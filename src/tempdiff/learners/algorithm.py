"""What every learning algorithm provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from ..arrays import Floats
from ..cluster import Workers
from ..moments import Equation, Traces
from ..moments.endless import Trapped
from ..steps import Steps


@dataclass
class Algorithm(ABC):
    """A learner's state. It holds numbers only, so that it can be copied and saved."""

    # How many rows a silent run is given to complete its last step. See `Stepper.feed`.
    patience: ClassVar[int | None] = None

    equation: Equation
    traces: Traces | None
    initial: Floats | None

    @abstractmethod
    def learn(self, pieces: Iterable[Steps], workers: Workers) -> None:
        """Learn from consecutive pieces of the log."""

    @abstractmethod
    def solution(self) -> Floats:
        """c, with ρ in the constant's place for a long-run average."""

    @abstractmethod
    def trap(self) -> Trapped | None:
        """With an endless horizon, the states that were never seen to end, if there are any."""

    def deviations(self) -> Floats | None:
        """The solution's uncertainty, as in `Folds.jackknife`, if the algorithm measures it."""
        return None

    @abstractmethod
    def mean_features(self) -> Floats:
        """The average of φ over time. Only the long-run average asks for it."""
