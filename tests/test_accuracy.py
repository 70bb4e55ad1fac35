"""At their defaults, the online learners are nearly as accurate as their own equilibrium."""

from functools import cache

import numpy as np
import pytest

import tempdiff as td
from tempdiff import systems

SEEDS, DURATION, PERIOD, HORIZON = range(10), 2000, 0.05, 2.0
BASES = {"ou": td.Polynomial(2), "linear": td.Polynomial(2), "double-well": td.Gaussian(8)}
# Each is (origin, unit) of time and then of the state. A unit of time becomes an hour.
UNITS = {"natural": (0, 1, 0, 1), "unix-seconds": (1.7e9, 3600, 50_000, 1000)}


@cache
def problem(name):
    system = systems.CATALOGUE[name]()
    logs = [system.simulate(DURATION, PERIOD, seed=seed) for seed in SEEDS]
    states = system.simulate(PERIOD, PERIOD, runs=2000, seed=len(SEEDS)).state[::2]
    return logs, states, system.value(states, 1 / HORIZON)


@cache
def error(learner, name, units):
    """The RMS error over seeds and the invariant measure, as a share of the spread of V*."""
    logs, states, exact = problem(name)
    epoch, tick, shift, scale = UNITS[units]
    misses = []
    for log in logs:
        converted = td.Log(epoch + tick * log.time, shift + scale * log.state, log.reward)
        value = learner(BASES[name], horizon=tick * HORIZON).fit(converted).value
        misses.append(value(shift + scale * states) / tick - exact)
    return np.sqrt(np.mean(np.square(misses))) / exact.std()


@pytest.mark.parametrize("units", UNITS)
@pytest.mark.parametrize("name", BASES)
class TestAtDefaults:
    def test_ctlstd_finds_the_value(self, name, units):
        assert error(td.CTLSTD, name, units) < 0.25

    @pytest.mark.parametrize(("learner", "allowed"), [(td.CTLSPE, 1.2), (td.CTTD, 2.0)])
    def test_online_learners_come_close_to_ctlstd(self, name, units, learner, allowed):
        assert error(learner, name, units) <= allowed * error(td.CTLSTD, name, units)
