"""tempdiff score"""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import tempdiff as td
from tempdiff.cli import main

LINE = td.Polynomial(1)


def fleet(seed, units=40):
    """Units that all fail, with a gauge that reads their life left, and a useless column."""
    random = np.random.default_rng(seed)
    life = random.integers(10, 30, units)
    unit, age = np.nonzero(np.arange(30) <= life[:, None])
    left = life[unit] - age
    noise = random.normal(size=(2, len(age)))
    columns = {"unit": unit, "age": age, "left": left, "gauge": left + noise[0], "junk": noise[1]}
    return pd.DataFrame(columns).assign(failed=left == 0, kind=np.array([*"abc1"])[unit % 4])


def save(name, state="gauge", horizon=math.inf, basis=LINE, **roles):
    roles = {"reward": 1, "episode": "unit", "terminal": "failed"} | roles
    value = td.fit(td.read_log(fleet(0), "age", state, **roles), horizon, basis=basis)
    value.save(name)
    return value


@pytest.fixture(autouse=True)
def _beside_a_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fleet(1).to_csv("new.csv", index=False)


@pytest.fixture
def score(capsys):
    def score(*arguments):
        status = main(["score", *arguments, "--json"])
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return json.loads(printed.out)["models"]

    return score


def errors(forecast, outcome):
    misses = np.asarray(forecast - outcome)
    return pytest.approx({"rms_error": np.sqrt(np.mean(misses**2)), "bias": misses.mean()})


def own(record):
    return {name: record[name] for name in ("rms_error", "bias")}


def test_models_are_scored_on_the_same_rows(score, capsys):
    good, bad, rows = save("good.tdv"), save("bad.tdv", "junk"), fleet(1)
    rows.loc[rows.age == 0, "junk"] = np.nan
    rows.to_csv("new.csv", index=False)
    rows = rows[~rows.failed].dropna()
    for value, record in zip((good, bad), score("good.tdv", "bad.tdv", "new.csv"), strict=True):
        assert own(record) == errors(value(rows), rows.left)
        assert record["training_mean"] == errors(value.facts.level, rows.left)
        assert (record["rows"], record["left_out"]) == (len(rows), {"no junk": 40})
    assert main(["score", "good.tdv", "bad.tdv", "new.csv"]) == 0
    assert f"{record['rms_error']:.4g}" in capsys.readouterr().out


def test_errors_are_in_the_rewards_unit_and_the_file_is_read_as_the_first_was(score):
    x = lfilter([0.4], [1, -0.9], np.random.default_rng(0).normal(size=400))
    days = pd.date_range("2024-01-01", periods=400)
    rows = pd.DataFrame({"day": days.strftime("%j/%Y"), "x": x, "sold": np.arange(400) == 399})
    rows.to_csv("new.csv", index=False)
    log = td.read_log(
        "new.csv", "day", "x", "2 * x", terminal="sold", time_format="%j/%Y", reward_held=True
    )
    value = td.fit(log, "5d", basis=LINE)
    value.save("model.tdv")
    kept = math.exp(-1 / 5)
    ahead = lfilter([1 - kept], [1, -kept], 2 * x[-2::-1])[::-1]
    (record,) = score("model.tdv", "new.csv")
    assert own(record) == errors(value(x[:-1]) / value.horizon, ahead)
    assert record["current_reward"] == errors(2 * x[:-1], ahead)


def test_each_target_has_its_own_outcomes(score):
    save("life.tdv")
    sale, rows = save("sale.tdv", horizon=10, reward=None, payoff="7 * failed::INT"), fleet(1)
    rows = rows[~rows.failed]
    life, record = score("life.tdv", "sale.tdv", "new.csv")
    assert own(record) == errors(sale(rows), 7 * np.exp(-rows.left / 10))
    assert life == score("life.tdv", "new.csv")[0]


def test_options_say_what_a_model_of_arrays_cannot_know(score, capsys):
    old, rows = fleet(0), fleet(1).query("not failed")
    log = td.Log(old.age, old.gauge.to_numpy(), 1, old.unit, old.failed)
    value = td.fit(log, math.inf, basis=LINE)
    value.save("model.tdv")
    options = ["--time", "age", "--state", "gauge", "--reward", "1", "--episode", "unit"]
    assert main(["score", "model.tdv", "new.csv", *options]) == 1
    assert "give --terminal" in capsys.readouterr().err
    (record,) = score("model.tdv", "new.csv", *options, "--terminal", "failed")
    assert own(record) == errors(value(rows.gauge.to_numpy()), rows.left)


def test_new_categories_are_counted_and_labels_may_look_like_numbers(score):
    value, rows = save("model.tdv", ["gauge", "kind"]), fleet(1)
    known = rows.query("kind == '1' and not failed")
    rows.assign(kind=np.where(rows.kind == "1", 1, 2)).to_csv("new.csv", index=False)
    (record,) = score("model.tdv", "new.csv")
    assert own(record) == errors(value(known), known.left)
    assert sum(record["left_out"].values()) == (~rows.failed).sum() - len(known)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("model.tdv", "Missing argument"),
        ("new.csv model.tdv", "new.csv is damaged, or is not a tempdiff model"),
        ("model.tdv absent.csv", "absent.csv"),
        ("model.tdv new.csv --state gauge,junk", "a column for each"),
        ("model.tdv new.csv --state kind", "kind holds text"),
        ("model.tdv new.csv --state wear", "no column 'wear'"),
        ("model.tdv new.csv --terminal false", "0 of its runs end"),
        ("last.tdv new.csv", "still going"),
        ("average.tdv new.csv", "tempdiff average"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause, capsys):
    save("model.tdv")
    if "last" in arguments:
        save("last.tdv", terminal="last")
    if "average" in arguments:
        log = td.read_log("new.csv", "age", "junk", "junk", "unit")
        td.average_reward(log, basis=LINE).relative_value.save("average.tdv")
    assert main(["score", *arguments.split()]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
