"""A log with actions, as every control function reads it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..arrays import Floats, sample_indices
from ..bases import Basis, Features, Sample
from ..estimation import PLAIN, Estimate, FoldedSteps, Instrument, all_steps
from ..logs.chunks import Chunks
from ..model import Facts, ValueModel
from ..steps import Feed, Interpolation, Steps, Target, Timescales, choose_interpolation
from .joint import ActionTerms
from .sensors import Sensors

_STEPS_INSPECTED = 8192


@dataclass(frozen=True)
class Experience:
    feed: Feed
    interpolation: Interpolation  # the log's own; the feed may hold the reward all the same
    sample: Sample
    folded: FoldedSteps  # all the steps, unless the log is long
    noise: Sensors | None  # if they are noisy

    @classmethod
    def of(
        cls,
        source: Chunks,
        target: Target,
        sample: Sample,
        terms: ActionTerms,
        holds_reward: bool = True,
        interpolation: Interpolation | None = None,
    ) -> "Experience":
        """Where actions are held, the next row's reward is not this step's to interpolate."""
        interpolation = interpolation or choose_interpolation(
            source.sample.log, target.discount_rate
        )
        fed = replace(interpolation, held=interpolation.held or holds_reward)
        feed = Feed.open(source, target, interpolation=fed, with_actions=True)
        memory = Timescales.of(source.sample, target.discount_rate).memory
        folded = FoldedSteps.cut(feed.sample(), memory)
        return cls(feed, interpolation, sample, folded, Sensors.if_noisy(folded, sample, terms))

    @property
    def instrument(self) -> Instrument:
        return self.noise.surprises.lag if self.noise else PLAIN

    @cached_property
    def some(self) -> Steps:
        """A few steps from all through the log."""
        return self.folded.steps.take(sample_indices(len(self.folded.steps), _STEPS_INSPECTED))

    def all_steps(self) -> Iterable[Steps]:
        return all_steps(self.feed, self.folded)

    def model(
        self,
        features: Features,
        estimate: Estimate,
        method: str,
        recipe: Basis,
        zero: Floats | None,
        **options: Any,
    ) -> ValueModel:
        """See `ValueModel.of`. The feed must have been through all the steps."""
        facts = Facts.of(self.feed, method, repr(recipe), self.instrument, self.sample.unused)
        model = ValueModel.of(self.feed, features, estimate, facts, zero, **options)
        return replace(model, interpolation=self.interpolation)
