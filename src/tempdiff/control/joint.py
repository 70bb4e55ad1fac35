"""Features of a state and an action together, and the reward regressed on them.

They are ordinary features of a state that has the action's terms ψ(u) appended, less the constant.
"""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases import Features
from ..bases.combine import Multiplied, OnColumns, SideBySide
from ..bases.polynomial import Monomials
from ..moments import Equation, Moments
from ..moments.moments import equilibrium
from ..steps import Steps

SLIGHT_PRIOR = 1e-4  # in steps: enough to settle features that repeat each other
_REWARD_STEPS_PER_FEATURE = 30
_MIN_REWARD_STEPS = 8192


def joint_features(state: Features, coupled: int, separate: int = 0) -> Features:
    """φ, then φ times each of the first `coupled` terms, then `separate` more terms alone."""
    width = state.dimension + coupled + separate

    def on(features: Features, first: int) -> Features:
        return OnColumns(features, tuple(range(first, first + features.dimension)), width)

    def linear(terms: int) -> Features:
        return Monomials(1, np.zeros(terms), np.ones(terms), np.ones(terms + 1))

    products = Multiplied(on(linear(coupled), state.dimension), on(state, 0))
    return SideBySide(products, on(linear(separate), width - separate)) if separate else products


def with_terms(steps: Steps, order: Ints, terms: Floats) -> Steps:
    """The steps in this order, from (x, ψ) to (x', ψ). `terms` has a row for each of `steps`."""
    steps = steps.take(order)
    ends = np.column_stack([steps.start, steps.start + 1]).ravel()
    states = np.hstack([steps.states[ends], terms[order.repeat(2)]])
    return replace(steps, states=states, start=2 * np.arange(len(steps)))


def with_moving_reward(joint: Features, steps: Steps, prior: float) -> Steps:
    """Steps that held their reward, with its change from (x, u) to (x', u) added.

    The next row's reward belongs to the next action, so the change comes from a regression.
    """
    timed = np.flatnonzero((steps.duration > 0) & (steps.decay > 0))
    if len(timed) == 0:
        return steps
    enough = max(_REWARD_STEPS_PER_FEATURE * joint.size, _MIN_REWARD_STEPS)
    some = steps.take(timed[sample_indices(len(timed), enough)])
    moments = Equation(joint).moments(some, None, with_gram=True)
    rate = regress(moments, moments.b, pull(joint, prior))
    change = np.concatenate(
        [np.diff(joint.combine(tile.states, rate))[tile.start] for tile in steps.tiles(512)]
    )
    return replace(steps, reward=steps.reward + steps.duration / 2 * change)


def pull(features: Features, prior: float) -> Floats:
    """A pull towards zero that is worth `prior` steps, on each coefficient but the constant's."""
    return np.append(0.0, prior * features.magnitudes[1:] ** 2)


def regress(moments: Moments, targets: Floats, pulls: Floats) -> Floats:
    """The rates, on as many leading features as there are `pulls`, whose sums are `targets`."""
    gram = moments.gram[: len(pulls), : len(pulls)]
    return equilibrium(gram + np.diag(pulls * moments.duration / moments.steps), -targets)
