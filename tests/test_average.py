"""The ergodic cost: ρ, its interval, and the relative value."""

import json

import numpy as np
import pytest
from oracle import GRID, LEARNERS

import tempdiff as td
from tempdiff import systems
from tempdiff.cli import main

OU = systems.OrnsteinUhlenbeck()


@pytest.mark.parametrize("name", ["ctlstd", "ctlspe", "cttd", "ctgtd"])
def test_each_learner_finds_the_mean_and_the_relative_value(name):
    errors = []
    for seed in range(8):
        learner = LEARNERS[name](td.Polynomial(2), average=True)
        learner.partial_fit(OU.simulate(4000, 0.1, seed=seed))
        errors.append([learner.mean - 1, *(learner.value(GRID) - (GRID[:, 0] ** 2 - 1) / 2)])
    standard_error = np.std(errors, axis=0, ddof=1) / np.sqrt(len(errors))
    assert np.all(np.abs(np.mean(errors, axis=0)) < 4 * standard_error)
    assert standard_error.max() < 0.03  # against a relative value that spans 1.1


@pytest.mark.parametrize(
    ("system", "duration", "period"),
    [(OU, 500, 0.02), (OU, 500, 1.0), (systems.Queue(), 10_000, None)],
    ids=["fine", "coarse", "queue"],
)
def test_intervals_cover(system, duration, period):
    covered = []
    for seed in range(200):
        # The method learns only the relative value: the mean and its interval are the same.
        log = system.simulate(duration, period, seed=seed)
        lower, upper = td.average_reward(log, method="ctlstd").interval()
        covered.append(lower <= system.average_reward <= upper)
    print(f"coverage {np.mean(covered):.3f}")
    assert 0.90 <= np.mean(covered) <= 0.99


def test_it_is_an_average_over_time_and_not_over_rows():
    state = np.arange(201) % 2
    time = np.append(0, np.where(state[:-1], 9.0, 1.0).cumsum())
    average = td.average_reward(td.Log(time, state, state, reward_held=True))
    assert average.mean == pytest.approx(0.9)


def test_short_runs_from_a_far_start_are_corrected():
    log = OU.simulate(2, 0.05, runs=4000, start=[3.0])
    average = td.average_reward(log, basis=td.Polynomial(2))
    assert log.reward.mean() > 2.5
    assert abs(average.mean - 1) < 3 * average.standard_error < 0.3


def test_one_step_gives_a_mean_and_an_endless_interval():
    average = td.average_reward(td.Log([0, 1], [0, 1], [2, 2]))
    assert (average.mean, average.interval()) == (pytest.approx(2), (-np.inf, np.inf))


def test_the_command_agrees_with_the_library(tmp_path, capsys):
    log, path = OU.simulate(200, 0.1), tmp_path / "log.csv"
    rows = np.column_stack([log.time, log.state])
    np.savetxt(path, rows, delimiter=",", header="t,x", comments="")
    arguments = ["average", str(path), "--time", "t", "--state", "x", "--reward", "x * x"]
    assert main([*arguments, "--json"]) == 0
    printed, average = json.loads(capsys.readouterr().out), td.average_reward(log)
    assert (printed["lower"], printed["upper"]) == pytest.approx(average.interval())
    assert main(arguments) == 0
    assert f"average of x * x is {average.mean:.4g}" in capsys.readouterr().out


def test_forgetting_applies_to_the_mean():
    log = OU.simulate(2000, 0.1)
    stepped = td.Log(log.time, log.state, np.where(log.time < 1000, 1.0, 11.0))
    assert td.average_reward(stepped, half_life=20).mean == pytest.approx(11)
