"""Each experiment, at a small size, shows what its title says."""

import csv
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from tempdiff import LogError, experiments
from tempdiff.cli.reproduce import reproduce
from tempdiff.experiments import discrete
from tempdiff.experiments.figures import draw
from tempdiff.experiments.results import Panel


@cache
def small(name):
    return experiments.run(name, seeds=3, scale=0.2)


def medians(panel):
    return {name: panel.band(name)[1] for name in panel.series}


@pytest.mark.parametrize("name", experiments.NAMES)
def test_every_series_is_finite_and_drawn(name):
    result = small(name)
    for axes, panel in zip(draw(result).axes, result.panels, strict=True):
        assert {line.get_label() for line in axes.lines} == set(panel.series)
        for line in axes.lines:
            assert np.isfinite(panel.series[line.get_label()]).all()
            assert np.array_equal(line.get_ydata(), medians(panel)[line.get_label()])
            low, high = axes.get_ylim()
            assert low <= min(line.get_ydata()) <= max(line.get_ydata()) <= high


@pytest.mark.parametrize(
    ("name", "index"), [("convergence", 0), ("convergence", 2), ("ergodic", 1)]
)
def test_errors_fall_as_the_log_grows(name, index):
    for errors in medians(small(name).panels[index]).values():
        assert errors[-1] < min(errors[0] / 3, 0.2)


def test_continuous_learners_do_not_mind_the_period():
    td, lspe = map(medians, small("sampling").panels)
    for errors in (td["CT-TD"], lspe["CT-LSPE"]):
        assert errors.max() < 2 * errors.min()


def test_retuning_never_loses_and_lets_discrete_lspe_keep_up():
    panels = small("sampling").panels
    for panel in panels:
        mean = {name: rows.mean(axis=0) for name, rows in panel.series.items()}
        once = np.minimum(mean["discrete, fixed step"], mean["discrete, falling step"])
        assert (mean["discrete, retuned"] <= once + 1e-12).all()
    lspe = medians(panels[1])
    assert lspe["discrete, retuned"][0] < 1.2 * lspe["CT-LSPE"][0]


def test_the_bounds_hold_and_cross():
    whole, early, rates = map(medians, small("bounds").panels)
    assert (whole["error"] <= np.minimum(whole["bound (a)"], whole["bound (b)"]) + 1e-9).all()
    assert early["bound (b)"][1] < early["bound (a)"][1]
    assert whole["bound (a)"][-1] < whole["bound (b)"][-1]
    assert (np.diff(list(rates.values()), axis=0) < 0).all()


def test_a_trace_helps_under_sensor_noise():
    noisy = medians(small("traces").panels[1])
    assert noisy["CT-LSPE"].min() < noisy["CT-LSPE with no trace"][0] / 2


def test_bias_is_ordered_at_the_longest_period():
    bias = medians(small("bias").panels[0])
    assert abs(bias["CT-LSTD"][-1]) < bias["second-order PhiBE"][-1] < bias["first-order PhiBE"][-1]


@pytest.mark.parametrize("least_squares", [False, True])
def test_discrete_baselines_follow_the_textbook_recursions(least_squares):
    random = np.random.default_rng(0)
    features, rewards, decay = random.normal(size=(60, 3)), random.normal(size=60), np.exp(-0.1)
    schedules = discrete.Schedules.grid(np.array([0.05, 0.2]), np.array([0.0, 0.1]))
    last, averaged = discrete.learn(features, rewards, 0.2, 0.5, schedules, least_squares)
    for index, (first, fall) in enumerate(zip(*schedules, strict=True)):
        c, iterates = np.zeros(3), []
        for k in range(59):
            now, later = features[: k + 1], features[1 : k + 2]
            errors = rewards[: k + 1] * (1 - decay) / 0.5 + (decay * later - now) @ c
            move = now[k] * errors[k]
            if least_squares:
                move = np.linalg.solve(np.eye(3) + now.T @ now, now.T @ errors)
            c = c + first / (1 + fall * k) * move
            iterates.append(c)
        assert np.allclose(last[index], c)
        assert np.allclose(averaged[index], np.average(iterates, axis=0, weights=range(1, 60)))


def test_a_band_runs_over_seeds():
    panel = Panel("", "", "", np.zeros(2), {"a": np.outer(np.arange(11), [1, -1])})
    assert np.allclose(panel.band("a"), [[1, -9], [5, -5], [9, -1]])


def test_reproduce_writes_a_figure_and_repeatable_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["traces", "--seeds", "3", "--scale", "0.2"]
    assert CliRunner().invoke(reproduce, arguments).exit_code == 0
    folder = tmp_path / "tempdiff-experiments"
    assert {path.name for path in folder.iterdir()} == {"traces.png", "results.csv"}
    assert imread(folder / "traces.png").std() > 0
    rows = list(csv.DictReader((folder / "results.csv").read_text("utf-8").splitlines()))
    written = [[float(row[column]) for column in ("p10", "median", "p90")] for row in rows]
    bands = [panel.band(name) for panel in small("traces").panels for name in panel.series]
    assert np.allclose(written, np.hstack(bands).T, rtol=1e-4)


def test_an_unknown_name_lists_the_choices():
    with pytest.raises(LogError, match="choose from convergence"):
        experiments.run("results")
    outcome = CliRunner().invoke(reproduce, ["nothing"])
    assert outcome.exit_code == 2
    assert "convergence" in outcome.output
