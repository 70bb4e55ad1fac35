"""A log with actions, as every control function reads it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats, sample_indices
from ..bases import Basis, Features, Sample
from ..errors import LogError
from ..estimation import PLAIN, Estimate, FoldedSteps, Instrument, all_steps
from ..estimation.misfit import clear_part
from ..logs.chunks import Chunks
from ..model import Facts, ValueModel
from ..steps import Feed, Interpolation, Steps, Target, Timescales, choose_interpolation
from .joint import ActionTerms
from .sensors import Sensors

_STEPS_INSPECTED = 8192
_MOST_HIDDEN = 0.5
_LONG_LAG = 0.3  # of the state's memory
_SLOW_MARGIN = 4.0  # standard deviations
_SLOW_FACTOR = 3.0  # a long trace holds recent readings too, and may show only a fifth of a bias


@dataclass(frozen=True)
class Experience:
    feed: Feed
    interpolation: Interpolation  # the log's own; the feed may hold the reward all the same
    sample: Sample
    folded: FoldedSteps  # all the steps, unless the log is long
    sensors: Sensors | None  # if enough steps follow another to judge them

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
        return cls(feed, interpolation, sample, folded, Sensors.of(folded, sample, terms))

    @cached_property
    def noise(self) -> Sensors | None:
        """The sensors, if they are noisy."""
        return self.sensors if self.sensors and self.sensors.are_noisy else None

    def require_whole_state(self) -> None:
        if self.sensors and self.sensors.hidden_share > _MOST_HIDDEN:
            raise LogError(
                "the state seems to hide a variable, so the log cannot show what other actions "
                "would do: earlier rows foretell its moves where the state and the action do not; "
                "add the missing column to the state, such as a velocity or the previous reading"
            )

    def doubts(
        self,
        answer: Floats,
        scale: Floats | float,
        uncorrected: Callable[[], Floats],
        linear: bool = False,
    ) -> list[Floats]:
        """Bias terms: a share of the correction for noise, or of `scale` for a hidden variable."""
        if self.noise:
            with suppress(LogError):  # noise may leave the plain sums with no solution
                return [self.noise.doubtful_share(linear) * (answer - uncorrected())]
        share = self.sensors.hidden_share if self.sensors else 0.0
        return [np.full(answer.shape, share * scale)] if share else []

    def slow_bias(self, own: Estimate, under: Callable[[Instrument], Estimate]) -> Floats:
        """A bias term for slow noise or a slow hidden variable, which few steps do not show.

        With a whole state and white noise at most, every lag gives the same answer.
        """
        with suppress(LogError):  # so long a lag does not determine it
            if self.sensors:
                memory = max(_LONG_LAG * self.folded.memory, 4 * self.instrument.memory)
                gap = under(Instrument(memory, lagged=True)) - own
                return _SLOW_FACTOR * clear_part(gap, _SLOW_MARGIN)
        return np.zeros_like(own.value)

    @cached_property
    def instrument(self) -> Instrument:
        """Noise that lasts is in the latest few readings, so the trace must reach past them."""
        if not self.noise:
            return PLAIN
        lag, lasts = self.noise.surprises.lag, self.noise.noise_lasts
        return replace(lag, memory=max(lag.memory, lasts * self.folded.memory))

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
