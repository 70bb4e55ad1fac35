"""The automatic fit with a half-life."""

import json
import math

import numpy as np
import pytest
from kinds import Answers
from kinds.wide import unit_columns
from numpy.testing import assert_allclose

import tempdiff as td
from tempdiff.cli import main
from tempdiff.estimation import FoldedSteps
from tempdiff.logs.chunks import Chunks
from tempdiff.steps import Feed, Target

ROWS, STATES = 6000, np.linspace(-1.5, 1.5, 7)
TIME = 0.2 * np.arange(ROWS)
LATE = np.arange(ROWS) >= ROWS // 2


def changing(seed, time=TIME, **more):
    """r = 3 − x and then x², where dx = −x dt + √2 dW."""
    x = unit_columns(np.random.default_rng(seed), ROWS, 1, 0.2)[:, 0]
    return td.Log(time, x, np.where(LATE, x**2, 3 - x), **more)


def late_share(half_life):
    return np.average(LATE, weights=0.5 ** ((TIME[-1] - TIME) / half_life))


def exact(half_life):
    """The equation is linear in r, so V is the weighted mean of the two rewards' values."""
    share = late_share(half_life)
    return share * (1 + (STATES**2 - 1) / 3) + (1 - share) * (3 - STATES / 2)


@pytest.mark.parametrize("half_life", [60, 600])
def test_v_and_the_average_weigh_the_two_halves_by_age(half_life):
    value = td.fit(changing(0), 1, half_life=half_life)
    assert value.facts.method == "automatic"
    assert_allclose(value(STATES), exact(half_life), atol=0.2)
    average = td.average_reward(changing(0), half_life=half_life)
    assert average.relative_value.validation.half_life == half_life
    assert average.mean == pytest.approx(3 - 2 * late_share(half_life), abs=0.2)


def test_scores_and_intervals_are_those_of_the_recent_past():
    values = [td.fit(changing(seed), 1, half_life=50) for seed in range(6)]
    answers = Answers.joined(Answers.of(value, STATES, exact(50)) for value in values)
    assert answers.coverage > 0.85
    assert answers.width < 4
    # V's variance is 2/9, and the return's is 2/3. All the log is worth 2 × 50 / ln 2 horizons.
    skills = [value.validation.skill for value in values]
    assert np.mean([skill.against_mean for skill in skills]) == pytest.approx(1 / 3, abs=0.1)
    assert values[0].horizons_seen == pytest.approx(100 / math.log(2), rel=0.02)


@pytest.mark.parametrize("run", [ROWS, 50])
def test_a_very_long_one_changes_nothing(run):
    log = changing(0, np.resize(TIME[:run], ROWS), episode=np.arange(ROWS) // run)
    plain, long = (td.fit(log, 1, half_life=each).interval(STATES) for each in (None, 1e15))
    assert_allclose(long, plain, rtol=1e-6)


def test_runs_that_follow_one_another_add_their_time_and_folds_weigh_the_same():
    log = changing(0, np.resize(TIME[:50], ROWS), episode=np.arange(ROWS) // 50)
    assert_allclose(td.fit(log, 1, half_life=60)(STATES), exact(60), atol=0.2)
    folded = FoldedSteps.cut(Feed.open(Chunks.of(log), Target(1.0)).collect(), 1.0, 600)
    totals = np.bincount(folded.fold, folded.weights)
    assert np.abs(totals - totals.mean()).max() < 50  # the weight of a run


def test_one_that_leaves_too_little_gets_a_plain_fit():
    assert "half-life" in td.fit(changing(0), 1, half_life=2).facts.unvalidated_because


def test_the_command_takes_it_with_a_unit(tmp_path, capsys):
    log, path = changing(0), tmp_path / "log.csv"
    table = np.column_stack([log.time, log.state, log.reward])
    np.savetxt(path, table, delimiter=",", header="t,x,r", comments="")
    options = "--time t --state x --reward r --horizon 1s --time-unit s --half-life 1min --json"
    assert not main(["fit", str(path), *options.split()])
    record = json.loads(capsys.readouterr().out)
    assert (record["method"], record["validation"]["half_life"]) == ("automatic", 60)
