"""`predict`, `score` and the summaries, with a model that uses the past."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import tempdiff as td
from tempdiff.cli import main
from tempdiff.logs import chunks
from tempdiff.logs.tables import windows
from tempdiff.report.summary import record

ROLES = {"time": "t", "state": ["x", "kind"], "reward": "2 * r", "episode": "run"}
LIMITED = ["value", "lower", "upper"]


def noisy(rows, seed=0):
    """Two interleaved runs. The reading and the reward each show a hidden level through noise."""
    random = np.random.default_rng(seed)
    level = lfilter([0.3], [1, 0, -0.95], random.normal(size=rows))
    x, r = level + random.normal(size=(2, rows)) * [[1], [0.3]]
    kind, place = random.choice(["a", "b", "1"], rows), np.arange(rows)
    return pd.DataFrame({"t": place // 2, "run": place % 2, "x": x, "kind": kind, "r": r})


def shop(seed=0, customers=150):
    """Customers who each buy at a pace of their own."""
    random = np.random.default_rng(seed)
    who = np.arange(customers).repeat(1 + random.poisson(8 * random.gamma(0.7, size=customers)))
    day = random.uniform(0, 100, len(who)) * (np.diff(who, prepend=-1) == 0)
    frame = pd.DataFrame({"id": who, "day": day, "size": random.normal(size=len(who)), "paid": 5})
    return frame.sort_values(["day", "id"], ignore_index=True)


def sales(frame, **options):
    return td.read_log(frame, "day", "size", episode="id", payoff="paid", **options)


@pytest.fixture(scope="module")
def value():
    value = td.fit(td.read_log(noisy(3000), **ROLES), 5)
    assert [past.history.reads_earnings for past in value.pasts] == [True, False]
    return value


@pytest.fixture(scope="module")
def spend():
    value = td.fit(sales(shop(), observed_until=100), 20)
    assert value.pasts[0].history.reads_earnings
    return value


@pytest.fixture
def frame():
    return noisy(60, seed=1)


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(verb, model, frame, *options, status=0):
        model.save("model")
        for k, part in enumerate(frame if isinstance(frame, list) else [frame]):
            part.to_csv(f"new{k}.csv", index=False)
        source = "new*.csv" if isinstance(frame, list) else "new0.csv"
        assert main([verb, "model", source, *options]) == status
        return capfd.readouterr()

    return run


@pytest.fixture
def predict(run):
    def predict(model, frame, *options):
        out, notes = run("predict", model, frame, *options)
        return pd.read_csv(io.StringIO(out))[LIMITED].to_numpy(), notes

    return predict


def answers(value, states):
    return np.array([value(states), *value.interval(states)]).T


def on(value, frame, **changes):
    return answers(value, td.read_log(frame, **ROLES | changes))


def with_settings(value, **ordering):
    return replace(
        value, columns=replace(value.columns, ordering=value.columns.ordering | ordering)
    )


@pytest.mark.parametrize("order", ["as it came", "newest first", "shuffled"])
def test_rows_get_the_values_of_the_log_in_the_files_order(value, frame, predict, order):
    frame.loc[[7, 30], "x"] = np.nan
    rows = {"as it came": frame, "newest first": frame[::-1]}.get(order)
    rows = frame.sample(frac=1, random_state=0) if rows is None else rows
    found, notes = predict(value, rows)
    ordered = rows.sort_values("t", kind="stable") if order == "shuffled" else frame
    assert_allclose(found, pd.DataFrame(on(value, ordered), ordered.index).loc[rows.index])
    assert ("in order of time" in notes) == (order == "shuffled")
    assert not np.allclose(found[:, 0], value(rows))


def test_runs_go_on_across_files_and_windows(value, predict, monkeypatch):
    monkeypatch.setattr(windows, "_SMALL_TEXT_BYTES", 0)
    monkeypatch.setattr(windows, "_WINDOW_CELLS", 0)
    frame = noisy(1200, seed=1)
    assert_allclose(predict(value, [frame[:1100], frame[1100:]])[0], on(value, frame))


def test_time_that_starts_again_starts_a_run(value, frame, predict):
    one = frame[frame.run == 0]
    twice, expected = pd.concat([one, one]), np.tile(on(value, one), (2, 1))
    found, notes = predict(with_settings(value, episode=None), twice)
    assert_allclose(found, expected)
    assert "a new run starts" in notes
    remembered = td.read_log(twice, **ROLES, restarts="split").columns.ordering
    assert_allclose(predict(with_settings(value, **remembered), twice)[0], expected)


@pytest.mark.parametrize("lack", ["t", "run", "numbers"])
def test_a_file_without_times_or_runs_gets_the_reading_alone(value, frame, predict, lack):
    dated = frame.assign(t=pd.to_datetime(frame.t, unit="D"))
    found, notes = predict(value, dated if lack == "numbers" else frame.drop(columns=lack))
    assert_allclose(found, answers(value, frame))
    assert re.search(f"reading alone.*{lack}", notes)


def test_the_past_can_be_declined_and_is_for_a_very_long_file(value, frame, predict, monkeypatch):
    assert_allclose(predict(value, frame, "--no-history")[0], answers(value, frame))
    monkeypatch.setattr(chunks, "LONG_LOG_NUMBERS", 100)
    found, notes = predict(value, frame)
    assert_allclose(found, answers(value, frame))
    assert "give --history" in notes
    assert_allclose(predict(value, frame, "--history")[0], on(value, frame))


@pytest.mark.parametrize("reward", [None, np.nan, "unknown"])
def test_without_the_reward_the_others_past_is_used(value, frame, predict, reward):
    rows = frame.drop(columns="r") if reward is None else frame.assign(r=reward)
    found, notes = predict(value, rows)
    assert_allclose(found, on(value, frame, reward=0))
    assert "without 2 * r, values are those of the other columns' past" in notes


def test_a_row_with_a_blank_reward_has_a_value_and_spoils_no_other(value, frame, predict):
    blank = [20, 22, 59]
    frame.loc[blank, "r"] = np.nan
    found, notes = predict(value, frame)
    assert_allclose(np.delete(found, blank, axis=0), on(value, frame))
    unrewarded = on(value, frame, reward=0)
    gains = (found - unrewarded)[:, 0]
    assert_allclose(gains[blank], gains[[18, 18, 57]] * np.exp(-np.array([1, 2, 1]) / 5))
    assert (found[blank, 1] <= unrewarded[blank, 1] + 1e-9).all()
    assert "blank on 3 of the rows" in notes
    assert_allclose(predict(value, frame.fillna(np.inf), "--last")[0], found[-2:])


def test_odd_rows_keep_their_places(value, frame, predict):
    frame.loc[5, "t"], frame.loc[10, "kind"], frame.loc[15, ["x", "kind"]] = np.nan, "new", np.nan
    absurd = frame.assign(x=frame.x.fillna(np.inf))
    found, notes = predict(value, frame)
    assert_array_equal(predict(value, absurd)[0], found)
    assert np.isnan(found[[10, 15]]).all()
    assert_allclose(found[[5]], answers(value, frame[5:6]))
    assert_allclose(np.delete(found, [5, 10, 15], 0), np.delete(on(value, frame), 9, 0))
    assert "1 row has the value of the reading alone" in notes
    assert "1 row has no value: a category of kind" in notes


def test_a_header_may_be_in_another_case(value, frame, predict):
    assert_allclose(predict(value, frame.rename(columns=str.upper))[0], on(value, frame))


def test_one_row_whose_label_looks_like_a_number(value, frame, predict):
    frame.loc[0, "kind"] = "1"
    assert_allclose(predict(value, frame[:1])[0], on(value, frame)[:1])


def test_last_leaves_out_the_runs_that_ended(value, frame, predict):
    frame["end"] = frame.index.isin([30, 59])
    found = predict(with_settings(value, terminal="end"), frame, "--last")[0]
    assert_allclose(found, on(value, frame, terminal="end")[[58]])
    found = predict(with_settings(value, terminal="last"), frame, "--last")[0]
    assert_allclose(found, on(value, frame)[-2:])


def test_spans_and_tags_are_read_as_in_the_fit(value, frame, predict):
    spans = frame.assign(stop=frame.t + 0.5)
    log, model = td.read_log(spans, **ROLES, until="stop"), with_settings(value, until="stop")
    assert_allclose(predict(model, spans, "--last")[0], answers(value, log)[[-3, -1]])
    spans.loc[59, "stop"] = np.nan
    assert_allclose(predict(model, spans)[0], answers(value, log)[~log.closing])
    long = frame.melt(["t", "run"]).sort_values(["t", "run"], kind="stable")
    found = predict(with_settings(value, pivot=("variable", "value")), long)[0]
    assert_allclose(found[2::3], on(value, frame))


def test_a_model_of_arrays_finds_columns_named_as_their_arguments(frame, predict):
    rows = noisy(1500)
    value = td.fit(td.Log(rows.t, rows[["x"]], rows.r, rows.run, time_unit="h"), "5h")
    named = frame.rename(columns={"t": "time", "r": "reward", "run": "episode"})
    log = td.Log(frame.t, frame[["x"]], frame.r, frame.run)
    assert value.past_for(log)
    assert_allclose(predict(value, named)[0], answers(value, log))
    assert "no column 'episode'" in predict(value, named.drop(columns="episode"))[1]


def test_last_values_customers_when_watching_stopped(spend, run, predict):
    frame = shop(seed=1, customers=20)
    log = sales(frame, observed_until=80)
    out = run("predict", spend, frame, "--last", "--observed-until", "80", "--keep", "id").out
    found = pd.read_csv(io.StringIO(out))
    assert_array_equal(found.id, log.episode_labels[log.episode[log.closing]])
    assert_allclose(found[LIMITED], answers(spend, log)[log.closing])
    assert "give --observed-until" in run("predict", spend, frame, "--last", status=1).err
    assert_allclose(predict(spend, frame)[0], answers(spend, sales(frame)))
    assert "without paid" in predict(spend, frame.drop(columns="paid"))[1]


@pytest.mark.parametrize("reward", [0, "1 + 1", "r"])
def test_a_constant_is_not_read_as_the_past_of_a_reward(value, tmp_path, monkeypatch, reward):
    monkeypatch.setattr(chunks, "LONG_LOG_NUMBERS", 100)
    noisy(400).to_parquet(path := tmp_path / "log.parquet")
    roles = ROLES | {"reward": reward}
    scanned = td.scan_log(path, **roles)
    for log in (td.read_log(path, **roles), scanned.sample.log, *scanned):
        assert value.past_for(log) is value.pasts[reward != "r"]


def test_score_uses_the_past_and_says_when_it_cannot(value, run):
    frame = noisy(600, seed=2)
    skill = value.score(td.read_log(frame, **ROLES))
    assert skill > replace(value, pasts=()).score(td.read_log(frame, **ROLES)) + 0.1
    renamed = frame.rename(columns={"x": "y"})
    (found,) = json.loads(run("score", value, renamed, "--state", "y,kind", "--json").out)["models"]
    assert found["uses_past"]
    assert found["skill"] == pytest.approx(skill)
    assert "not at its best" in run("score", value, frame, "--reward", "1").out


def test_summaries_tell_the_past_from_the_reading_alone(value, spend, tmp_path):
    summary, facts = value.summary(), record(value)
    assert re.search(r"V uses the past: running means of .*, over", summary)
    assert f"reading alone it is {100 * value.validation.alone.against_mean:.0f}%" in summary
    assert "Importance: " in summary
    assert facts["history"] == sorted(facts["history"]) != []
    assert facts["past"]["earnings_read"] == ["2 * r"]
    assert facts["value_of_reading_alone"]["median"] == value.facts.spread[1]
    assert "Tables:</b> the reading alone" in value._repr_html_()
    assert "reading alone" in value.plot().get_suptitle()
    assert "how often and how much each run has lately paid" in spend.summary()

    alone = replace(value, pasts=())
    assert record(alone)["history"] is record(alone)["past"] is None
    assert "Past: not used" in alone.summary()
    unsurveyed = replace(value, pasts=(replace(value.pasts[0], facts=value.facts),))
    assert "For the reading alone, without the past, V / horizon is" in unsurveyed.summary()

    spend.report(tmp_path / "page.html", sales(shop(), observed_until=100))
    page = Path(tmp_path / "page.html").read_text("utf-8")
    assert "in-sample, with the past" in page
    assert "along the state, for the reading alone" in page
