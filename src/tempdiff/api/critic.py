"""For people who bring their own loop or their own network."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..learners.critic import OnlineCritic
from ..logs.categories import code_of
from ..logs.chunks import Chunks
from ..logs.columns import Columns
from ..logs.complete import for_control
from ..logs.log import Log
from ..logs.times import Duration
from ..steps import Feed, Target, choose_interpolation
from .results import ValueFunction


class Critic(OnlineCritic):
    __doc__ = OnlineCritic.__doc__

    @property
    def value(self) -> ValueFunction:
        """The current V, which later rows do not change. It takes milliseconds."""
        return ValueFunction.around(self.model)


@dataclass(frozen=True)
class Transitions:
    """A row for each step, such that V(state) = E[reward + decay × V(next_state)].

    A category is its position in `columns.categories` or `columns.action_categories`.
    """

    state: Floats
    next_state: Floats  # it repeats `state` where the run ends
    decay: Floats  # e^{−duration / horizon}, or 0 where the run ends
    reward: Floats  # the discounted reward and payoffs on the way
    duration: Floats
    ended: Bools
    run: Ints
    action: Floats  # at the start; it has no columns if the log has none
    columns: Columns

    def __len__(self) -> int:
        return len(self.reward)


def transitions(
    log: Log | Chunks,
    horizon: Duration | None = None,
    *,
    discount_rate: float | None = None,
    step: Duration | None = None,
) -> Transitions:
    """The steps that every learner here is trained on. `step` joins rows into longer ones.

    With held actions the reward is held too, since the next row's belongs to the next action.
    """
    source = for_control(log)
    sample = source.sample.log
    sample.require_reward()
    target = Target.parse(sample.timebase, horizon, discount_rate)
    interpolation = choose_interpolation(sample, target.discount_rate)
    if sample.action is not None and sample.action_held:
        interpolation = replace(interpolation, held=True)
    length = sample.timebase.span(step or 0.0, "step")
    feed = Feed.open(source, target, length, interpolation=interpolation, with_actions=True)
    steps, columns = feed.collect(), feed.columns
    states = (
        _numbered(x, columns.state, columns.categories) for x in (steps.state, steps.next_state)
    )
    action = _numbered(steps.action, columns.action, columns.action_categories)
    per_step = (steps.decay, steps.reward, steps.duration, steps.ended, steps.episode)
    return Transitions(next(states), next(states), *per_step, action, columns)


def _numbered(
    table: Floats, names: tuple[str, ...], categories: dict[str, tuple[str, ...]]
) -> Floats:
    for name, labels in categories.items():
        codes, column = np.array([code_of(label) for label in labels]), names.index(name)
        order = np.argsort(codes)
        table[:, column] = order[np.searchsorted(codes, table[:, column], sorter=order)]
    return table
