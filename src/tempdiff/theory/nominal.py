"""The semigroup P_t f(x) = E_x f(x_t), which solves the nominal system."""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..systems.solved import StateFunction
from ..systems.system import System


class Estimate(NamedTuple):
    """A mean over simulated runs at each state, and its standard error."""

    value: Floats
    standard_error: Floats


def expected_after(
    system: System, function: StateFunction, states: Floats, time: float, runs: int, seed: int
) -> Estimate:
    if time == 0:
        return Estimate(function(states), np.zeros(len(states)))
    starts = np.repeat(states, runs, axis=0)
    log = system.simulate(time, time, seed=seed, runs=len(starts), start=starts)
    outcomes = function(log.state[1::2].copy()).reshape(len(states), runs)
    return Estimate(outcomes.mean(axis=1), outcomes.std(axis=1, ddof=1) / math.sqrt(runs))
