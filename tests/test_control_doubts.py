"""`evaluate` and `lqr` are right, wider or refuse when the basis or the readings fall short."""

from functools import partial

import numpy as np
import pytest
from kinds import Answers, control
from oracle import steered_log

import tempdiff as td
from tempdiff.control.experience import Experience
from tempdiff.control.sensors import Sensors

QUADRATIC = td.Polynomial(2)


def test_a_constant_fraction_in_mertons_problem():
    answers = Answers.pooled(partial(control.merton, paths=1500), range(2))
    assert answers.coverage >= 0.85
    assert answers.error < 0.02


@pytest.mark.parametrize(
    "kind", [partial(control.merton, paths=1000, basis=QUADRATIC), control.costly_effort]
)
def test_misfit_widens_the_interval(kind):
    answers = Answers.pooled(kind, range(2))
    assert answers.coverage >= 0.85
    assert answers.width < 4


@pytest.mark.parametrize("shape", [{"limit": 1.0, "gain": 4.0}, {"smooth": True}, {"kept": 0.5}])
def test_noise_that_the_plain_correction_leaves(shape):
    answers = control.noisy_sensor(0, QUADRATIC, rows=100_000, **shape)
    assert answers.coverage == 1
    assert answers.error < 0.1


def test_a_hidden_velocity_is_refused():
    log = control.pushed(0, rate=0, rows=5000)
    with pytest.raises(td.LogError, match="hide a variable"):
        td.evaluate(log, np.negative, 1.0)
    with pytest.raises(td.LogError, match="hide a variable"):
        td.lqr(log, 1, 1)


def gain_reach(log):
    return np.ptp(td.lqr(log, 1, 1, discount_rate=1.0).interval())


def value_reach(log):
    return np.ptp(td.evaluate(log, lambda x: -0.5 * x, 1.0, basis=QUADRATIC).interval([0.0]))


def improvement_reach(log):
    return np.ptp(td.improve(log, 1.0, goal="min", basis=QUADRATIC).gain.interval())


@pytest.mark.parametrize("reach", [gain_reach, value_reach, improvement_reach])
def test_a_small_hidden_variable_widens_the_interval(reach, monkeypatch):
    log = control.pushed(0, rate=5.0, rows=40_000)
    monkeypatch.setattr(Experience, "slow_bias", lambda _, own, __: 0 * own.value)  # it sees it too
    allowing = reach(log)
    monkeypatch.setattr(Sensors, "hidden_share", 0.0)
    assert allowing > 1.5 * reach(log)


@pytest.mark.parametrize("reach", [gain_reach, value_reach, improvement_reach])
def test_a_doubtful_correction_for_noise_widens_the_interval(reach, monkeypatch):
    log, _ = control.steered(0, kept=0.5)
    allowing = reach(log)
    monkeypatch.setattr(Sensors, "doubtful_share", lambda *_: 0.0)
    assert allowing > 1.05 * reach(log)


@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_a_long_lag_shows_a_slow_hidden_load(noise):
    log = control.pushed(0, rate=1.0, rows=100_000)
    readings = log.state + np.random.default_rng(1).normal(0, noise, log.state.shape)
    log = td.Log(log.time, readings, log.reward, action=log.action)
    lower, upper = td.lqr(log, 1, 1, discount_rate=1.0).interval()
    assert 0.15 < lower < (13**0.5 - 3) / 2 < upper  # the Riccati gain for A = −1 and B = 1


def test_a_clean_log_keeps_its_width():
    assert gain_reach(steered_log(40_000)) < 0.1  # the gain's s.d. is 0.017


def test_coarse_rows_widen_the_value():
    assert control.coarse_rows(0).coverage == 1


def test_coarse_rows_widen_the_gain_for_smooth_actions():
    """dx = (u − x)dt, in its steady response to two waves."""
    time, rates = 0.4 * np.arange(4000), np.array([0.7, 2.3])
    waves = np.exp(1j * np.outer(time, rates))
    x, u = (waves / (1 + 1j * rates)).imag.sum(axis=1), waves.imag.sum(axis=1)
    lower, upper = td.lqr(td.Log(time, x, 0, action=u, action_held=False), 1, 1).interval()
    assert 0.4 < lower < 2**0.5 - 1 < upper
