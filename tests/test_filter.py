"""The filter's parts, trees and cycles, against slow and obvious versions."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pasts import wobble

import tempdiff as td
from tempdiff.logs.times import Timebase
from tempdiff.selection.past.boosting import Problem, boost
from tempdiff.selection.past.periods import find_cycles
from tempdiff.steps import Filter
from tempdiff.steps.past.age import Age
from tempdiff.steps.past.cycles import Phase, Profile
from tempdiff.steps.past.events import Rates
from tempdiff.steps.past.means import RunningMeans

RNG = np.random.default_rng(0)
TIME, X, RUN = RNG.exponential(size=200).cumsum(), RNG.normal(size=200), RNG.integers(3, size=200)
LOG = td.Log(TIME, X, X, RUN)


def added(log, *parts):
    filter = Filter.of(log.columns)
    for part in parts:
        filter = filter.adding(part)
    return filter.over(log, log.timebase).state[:, -len(parts[-1].outputs) :]


def so_far(row):
    own = np.flatnonzero(RUN[: row + 1] == RUN[row])
    return TIME[own], X[own]


def test_a_running_mean_weighs_each_row_of_its_run_by_age():
    expected = [np.average(x, weights=np.exp((t - t[-1]) / 4)) for t, x in map(so_far, range(200))]
    assert_allclose(added(LOG, RunningMeans((0,), (4.0,)))[:, 0], expected)


def test_a_running_mean_of_held_readings_weighs_their_time():
    expected = [
        np.average(x[:-1], weights=np.diff(np.exp((t - t[-1]) / 4))) if len(t) > 1 else x[0]
        for t, x in map(so_far, range(200))
    ]
    assert_allclose(added(LOG, RunningMeans((0,), (4.0,), held=True))[:, 0], expected)


def test_age_counts_from_the_first_row_or_from_birth_and_youth_is_remembered():
    expected = [
        (min(t[-1] - t[0], 150), np.average(x, weights=np.exp((t[0] - t) / 9)))
        for t, x in map(so_far, range(200))
    ]
    assert_allclose(added(LOG, Age((0,), None, 9.0, 150.0))[:, [0, 2]], expected)
    assert_allclose(added(LOG, Age((), -5.0, 9.0, 1e9))[:, 0], TIME + 5)


def test_a_profile_gives_the_discounted_mean_ahead_of_a_wave():
    time, turn = np.arange(2400), 2j * np.pi / 48
    wave = np.exp(turn * time)
    log = td.Log(time, np.column_stack([5 + wave.real, np.full(2400, 5.0)]), 0.0)
    ahead, surprise = added(log, Profile((0, 1), 48.0, 48, 0.5, (3.0,), 7.0))[48:].T
    # The trapezoid rule errs by about (1 / 7² + turn²) / 12.
    assert_allclose(ahead, 5 + (wave / (1 - 7 * turn)).real[48:], atol=0.005)
    assert_allclose(surprise, 0, atol=1e-12)


def test_a_phase_is_that_of_the_calendar_whatever_the_log_starts_at():
    stamps = np.datetime64("2024-03-05T06:00") + np.arange(0, 600, 90).astype("timedelta64[m]")
    phase, cosine, _ = added(td.Log(stamps, X[:7], 0.0), Phase(86400.0, 1)).T
    assert_allclose(phase, (6 + 1.5 * np.arange(7)) / 24, atol=1e-6)
    assert_allclose(cosine, np.cos(2 * np.pi * phase))


def test_rates_ignore_rows_without_a_payoff_and_tend_to_the_true_pace():
    time = np.arange(0, 4000, 0.25)
    paid = 3.0 * (np.arange(len(time)) % 2 == 0)  # 6 for each unit of time
    whole, events = (
        added(td.Log(time[::k], time[::k], payoff=paid[::k]), Rates((2,), 50.0, 2.0))
        for k in (1, 2)
    )
    assert_allclose(whole[::2], events, atol=1e-9)
    assert math.exp(events[-1, 0]) == pytest.approx(6 * 50, rel=0.02)


@pytest.mark.parametrize("in_ratio", [False, True])
def test_trees_find_an_interaction_and_are_saved_as_they_were_grown(in_ratio):
    rng = np.random.default_rng(1)
    inputs, group, ones = rng.normal(size=(4000, 3)), np.arange(4000) % 2, np.ones(4000)
    truth = np.sign(inputs[:, 0]) * np.tanh(inputs[:, 1]) + 0.3 * inputs[:, 0]
    noise = rng.gamma(9, 1 / 9, 4000)
    outcomes = np.exp(truth) * noise if in_ratio else truth + noise - 1
    forests, held_out = boost(
        Problem(inputs, outcomes, ones, ones, in_ratio),
        group,
        [0 * ones] * 2,
        [inputs[:, 0]] * 2,
        1,
    )
    assert np.std(held_out - truth) < 0.3 * truth.std()
    for k, forest in enumerate(forests):
        assert_allclose(forest(inputs[group == k].T.copy()), held_out[group == k], atol=1e-12)


def periods(signal):
    cycles = find_cycles(np.arange(len(signal), dtype=float), signal, 1.0, Timebase())
    return [cycle.period for cycle in cycles]


@pytest.mark.parametrize("seed", range(8))
def test_noise_a_walk_and_a_wobble_have_no_cycle(seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=3000)
    assert periods(noise) == periods(noise.cumsum()) == periods(wobble(rng, 3000, 30)) == []


def test_unix_seconds_get_the_calendar_unseen():
    time, noise = 1.7e9 + 3600 * np.arange(400.0), np.random.default_rng(0).normal(size=400)
    assert find_cycles(time, noise, 3600.0, Timebase()) == [
        (86400, False, True),
        (604800, False, True),
    ]


def test_cycles_are_found_in_bare_numbers():
    time, noise = np.arange(5000), wobble(np.random.default_rng(0), 5000, 5)
    assert periods(noise + np.sin(2 * np.pi * time / 37.3)) == [pytest.approx(37.3, abs=0.02)]
    assert periods(noise + 6 * (time % 12 == 0)) == [12]  # and not its equal harmonics
    assert periods(noise / 3 + 8 * (time % 60 == 7)) == [60]
    swelling = np.sin(2 * np.pi * time / 10) * (2 + 2 * np.sin(2 * np.pi * time / 1100))
    assert periods(noise + swelling) == [10]  # and not its side peaks
    assert periods(noise + np.sin(2 * np.pi * time / 24)) == [24, 168]  # hours, so try a week
