"""What was really earned after each step's start."""

import math

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..compiled import compiled
from .records import Steps

_UNSEEN = math.exp(-5)


def realised_returns(steps: Steps) -> tuple[Ints, Floats]:
    """The steps whose run ends, or goes on for five more horizons, and their returns."""
    slots = np.unique(steps.episode, return_inverse=True)[1]
    returns, unseen = _backwards(steps.reward, steps.decay, steps.fresh, slots)
    complete = np.flatnonzero(unseen < _UNSEEN)
    # What is unseen is taken at the usual level, or an offset in the reward would show as noise.
    level = steps.reward.sum() / max(np.sum(1 - steps.decay), 1e-300)
    return complete, returns[complete] + level * unseen[complete]


@compiled
def _backwards(reward: Floats, decay: Floats, fresh: Bools, slots: Ints) -> tuple[Floats, Floats]:
    returns, unseen = np.empty(len(reward)), np.empty(len(reward))
    following = np.full(len(reward), -1)
    for step in range(len(reward) - 1, -1, -1):
        later = following[slots[step]]
        returns[step] = reward[step] + (decay[step] * returns[later] if later >= 0 else 0.0)
        unseen[step] = decay[step] * (unseen[later] if later >= 0 else 1.0)
        following[slots[step]] = -1 if fresh[step] else step
    return returns, unseen
