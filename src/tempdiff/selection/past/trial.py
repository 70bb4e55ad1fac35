"""All that can be made of a log's past before the value of the reading alone is known."""

from dataclasses import dataclass, field
from functools import cached_property

from ...steps import Feed
from ..cross_validation import CrossValidation
from .cases import Cases
from .forecaster import Forecaster, fit_forecaster
from .layout import Runs, cycles_of, plan
from .periods import Cycle


@dataclass(frozen=True)
class Trial:
    """Each part is made when it is first asked for."""

    feed: Feed
    validation: CrossValidation
    reward_column: int | None  # among the readings
    _forecasters: dict[bool, Forecaster | None] = field(default_factory=dict)

    @cached_property
    def cases(self) -> Cases:
        return Cases.of(self.feed, self.validation)

    @cached_property
    def runs(self) -> Runs:
        return Runs.of(self.feed, self.validation)

    @cached_property
    def cycles(self) -> list[Cycle]:
        return cycles_of(self.feed, self.validation, self.runs)

    @cached_property
    def is_paid(self) -> bool:
        """Whether payoffs come while runs go on."""
        log = self.feed.opened_on().sample.log
        return bool(log.payoff[~log.terminal].any())

    @property
    def cycles_within(self) -> list[float]:
        """The periods that a forecast's curve must follow, even where its last total does not."""
        if not self.validation.target.within:
            return []
        return [cycle.period for cycle in self.cycles if cycle.is_clear]

    def forecaster(self, earnings: bool) -> Forecaster | None:
        """None if there is nothing to filter, or no return to fit."""
        if self.validation.target.average:
            return None
        if earnings not in self._forecasters:
            feed, validation = self.feed, self.validation
            layout = plan(feed, validation, self.runs, self.cycles, self.reward_column, earnings)
            self._forecasters[earnings] = (
                fit_forecaster(self.cases, layout, validation) if layout.filter.parts else None
            )
        return self._forecasters[earnings]
