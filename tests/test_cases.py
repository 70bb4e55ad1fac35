"""Small logs of kinds that are easy to get wrong, with their exact answers."""

import json
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import GRID, ou_log, ou_rows

import tempdiff as td
from tempdiff.cli import main
from tempdiff.report.summary import summarise


def runs_of(*runs, repeats=1, **options):
    """Each run is a list of (time, state, reward), and a state of None ends it."""
    rows = [(*row, episode) for episode, run in enumerate(runs * repeats) for row in run]
    time, state, reward, episode = zip(*rows, strict=True)
    terminal = [each is None for each in state]
    filler = next(each for each in state if each is not None)
    state = [filler if each is None else each for each in state]
    return td.Log(time, state, reward, episode, terminal, **options)


@pytest.fixture(params=["exact", "default"])
def learn(request):
    """CT-LSTD on the runs as they are, and the default fit on many copies of them."""

    def learn(runs, horizon, **options):
        if request.param == "exact":
            return td.CTLSTD(td.Indicator(), horizon=horizon).fit(runs_of(*runs, **options)).value
        return td.fit(runs_of(*runs, repeats=200, **options), horizon)

    return learn


def test_time_stamps_count(learn):
    value = learn([[(0, "A", 1), (5, "B", 2), (15, None, 0)]], 5 / math.log(2), reward_held=True)
    assert_allclose(value(["A", "B"]), [9.0168, 10.8202], atol=1e-4)


def test_a_cut_off_is_not_an_ending(learn):
    assert_allclose(learn([[(0, 0, 1), (2, 0, 1)]], 10)([0]), 10)
    assert_allclose(learn([[(0, 0, 1), (2, None, 1)]], 10)([0]), 1.8127, atol=1e-4)


def test_survivors_count(learn):
    runs = [[(0, 0, 1), (life, None, 1)] for life in (10, 20, 30)] + [[(0, 0, 1), (40, 0, 1)]]
    assert_allclose(learn(runs, math.inf)([0]), 100 / 3)


def test_an_endless_horizon_needs_endings(learn):
    with pytest.raises(td.LogError, match=r"terminal.*average_reward"):
        learn([[(0, 0, 1), (1, 1, 1), (2, 0, 1)]], math.inf)


@pytest.mark.parametrize("labels", [("A", "B"), (0, 1)])
def test_a_state_that_never_ends_has_no_value(learn, labels):
    ends, stays = labels
    value = learn([[(0, ends, 1), (1, None, 1)], [(t, stays, 1) for t in range(4)]], math.inf)
    assert_allclose(value(labels), [1, np.nan], rtol=1e-4)
    assert "never seen to end" in value.summary()


def test_a_state_that_may_be_trapped_has_a_chance_but_no_time():
    log = runs_of([(0, "A", 1), (1, None, 1)], [(0, "A", 1), (1, "B", 1), (2, "B", 1)], repeats=50)
    assert np.isnan(td.fit(log, math.inf)(["A", "B"])).all()
    log = runs_of([(0, "A", 0), (1, None, 0)], [(0, "A", 0), (1, "B", 0), (2, "B", 0)], payoff=1)
    assert_allclose(td.fit(log, math.inf)(["A", "B"]), [0.5, np.nan], rtol=1e-4)
    with pytest.raises(td.LogError, match="never seen to end"):
        td.fit(log, math.inf, method="cttd")


def test_a_one_row_run_is_reported_and_changes_nothing():
    rows = ou_rows(3000)
    odd = {"time": 0, "state": [50.0], "reward": 9, "episode": 1, "terminal": False, "payoff": 0}
    value = td.fit(td.Log(**{key: np.concatenate([rows[key], [odd[key]]]) for key in rows}), 2)
    assert_allclose(value(GRID), td.fit(td.Log(**rows), 2)(GRID))
    assert value.facts.left_out == {"alone in its run": 1}


def test_useless_columns_are_named_and_change_nothing():
    log = ou_log(3000)
    x = log.state[:, 0]
    padded = td.Log(log.time, {"x": x, "fixed": np.full_like(x, 14.62), "twin": x}, log.reward)
    value = td.fit(padded, 2)
    assert_allclose(value(np.column_stack([GRID, [14.62] * 7, GRID])), td.fit(log, 2)(GRID))
    assert value.facts.unused_columns == {"fixed": "constant", "twin": "a copy of x"}


def test_no_reward_is_invented_across_an_outage():
    rows = ou_rows(3000)
    rows["time"][1500:] += 100
    value = td.fit(td.Log(**rows), 2, method="ctlstd")
    rows["episode"] = np.arange(3000) >= 1500
    assert_allclose(value(GRID), td.fit(td.Log(**rows), 2, method="ctlstd")(GRID))
    assert "1 gap" in summarise(value).details["Outages"]
    assert td.fit(td.Log(rows["time"], rows["state"], rows["reward"]), 2).facts.outages == 1


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(text, line):
        (tmp_path / "log.csv").write_text(text)
        status = main(line.split())
        return status, *capsys.readouterr()

    return command


def test_units_are_the_same_by_every_route(command):
    text = "t,x\n0,3\n0.2,2\n0.4,1\n0.6,0\n"
    fit = "fit log.csv --time t --state x --reward 1 --terminal x=0 --horizon inf -o model"
    assert command(text, fit)[0] == 0
    predicted = command(text, "predict model log.csv")[1].splitlines()[1].split(",")[0]
    direct = td.fit(td.read_log("log.csv", "t", "x", 1, terminal="x = 0"), math.inf)
    assert_allclose([float(predicted), *td.load("model")([3]), *direct([3])], 0.6, rtol=1e-6)


def test_a_restart_is_never_sorted_silently(command):
    fit = "fit log.csv --time t --state x --reward x --horizon 1 --json"
    lines = [f"{t},{x}" for x, t in enumerate([0, 1, 2, 3, 2, 3, 4])]
    status, _, error = command("\n".join(["t,x", *lines]), fit)
    assert (status, "row 5" in error, "--restarts split" in error) == (1, True, True)
    assert (
        json.loads(command("\n".join(["t,x", *lines]), f"{fit} --restarts split")[1])["runs"] == 2
    )
    forwards, backwards = (command("\n".join(["t,x", *lines[:4][::k]]), fit) for k in (1, -1))
    assert forwards == backwards


def test_a_missing_value_code_stops_the_fit_until_it_is_declared(command):
    readings = 10 + ou_rows(500)["state"][:, 0]
    readings[::25] = -200
    text = "\n".join(["t,x", *(f"{t},{x}" for t, x in enumerate(readings))])
    fit = "fit log.csv --time t --state x --reward x --horizon 10 --json"
    status, _, error = command(text, fit)
    assert (status, "--missing=-200" in error) == (1, True)
    assert json.loads(command(text, f"{fit} --missing=-200")[1])["left_out"] == {"no x": 20}


def test_a_category_that_is_reached_but_never_left_gets_no_value(learn):
    done, held = [(0, "open", 1), (1, "work", 1), (3, None, 1)], [(0, "open", 1), (1, "hold", 1)]
    value = learn([done, held], math.inf)
    assert "No run goes on from hold" in value.summary()
    with pytest.raises(td.LogError, match="hold"):
        value(["hold"])
