"""Forecasts and survival curves as users meet them: commands, files, scores and pages."""

import base64
import io
import json
import re
import shlex
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import tempdiff as td
from tempdiff.cli import main
from tempdiff.logs import chunks
from tempdiff.model import archive
from tempdiff.model.brier import Brier
from tempdiff.prediction import questions, stretches
from tempdiff.systems import wearing_fleet

SEAL = "<b>$seal$"
FLEET = {"time": "day", "state": ["vibration", "leak"], "episode": "unit", "terminal": "failed"}
LOAD = {"time": "t", "state": "x", "reward": "load"}


def run(line):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main(shlex.split(line))
    out.seek(0)
    return SimpleNamespace(status=status, out=out.read(), err=err.getvalue())


def predicted(line):
    result = run(f"predict {line}")
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out))


def limited(name):
    return [name, f"{name}_lower", f"{name}_upper"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A fleet's survival from the reading alone, and a forecast that uses the reward's past."""
    folder = tmp_path_factory.mktemp("curves")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        advice = run("simulate fleet --runs 60 --period 3 -o fleet.csv").err.splitlines()[-1]
        fleet = pd.read_csv("fleet.csv").replace({"part": {"seal": SEAL}})
        fleet.to_csv("fleet.csv", index=False)
        life = run(f"{advice.removeprefix('tempdiff')} --no-history -o life.tdv --report life.html")
        random = np.random.default_rng(0)
        level = 5 + lfilter([0.3], [1, -0.95], random.normal(size=1200))
        x, load = level + random.normal(size=(2, 1200)) * [[1], [0.2]]
        hours = pd.date_range("2024-01-01", periods=1200, freq="h")
        loads = pd.DataFrame({"t": hours, "x": x, "load": load})
        loads.to_csv("load.csv", index=False)
        ahead = run(
            "forecast load.csv --time t --state x --reward load --within 6h -o load.tdv --json "
            "--report load.html"
        )
        assert (life.status, ahead.status) == (0, 0), life.err + ahead.err
        td.fit(td.read_log(loads, **LOAD), "6h", basis=td.Polynomial(1)).save("value.tdv")
        yield SimpleNamespace(
            fleet=fleet,
            loads=loads,
            life=td.load("life.tdv"),
            ahead=td.load("load.tdv"),
            life_text=life.out,
            ahead_record=json.loads(ahead.out),
            page=lambda name: (folder / name).read_text("utf-8"),
        )


def test_summaries_open_with_the_answer_and_its_error(made):
    assert made.life_text.startswith("The mean time until a run ends (failed) is typically")
    assert re.search(r"error is [\d.]+ d, against [\d.]+ d for the mean", made.life_text)
    assert f"by {SEAL}" in made.life_text
    first, second, *_ = made.ahead.summary().splitlines()
    assert first.startswith("The expected average of load over the next 6 h is typically 4.")
    assert '"the reward stays as it is"' in second
    assert repr(made.ahead) == "Forecast(state ['x'], within 6 h, 1,200 rows)"
    assert repr(made.life).startswith("Survival(state ['vibration', 'leak'], causes [")


def test_the_record_has_the_models_own_units(made):
    record, skill = made.ahead_record, made.ahead.value.validation.skill
    assert (record["kind"], record["within"], record["total_unit"]) == (
        "forecast",
        21600,
        "load × s",
    )
    assert record["total"]["median"] == pytest.approx(21600 * record["average"]["median"])
    errors = record["rms_error"]
    assert 1 - (errors["model"] / errors["mean"]) ** 2 == pytest.approx(skill.against_mean)
    assert "horizon" not in record


def test_nothing_calls_a_window_a_horizon(made):
    value = made.ahead.value
    short = replace(made.ahead, value=replace(value, facts=replace(value.facts, duration=43200.0)))
    assert short.summary().startswith("The log covers only 2 windows, so the forecast is rough")
    pages = made.page("load.html"), made.page("life.html"), made.ahead._repr_html_()
    for text in (short.summary(), made.life_text, *pages):
        assert not re.search(r"horizon|discount|\bV\b", re.sub(r'src="[^"]*"', "", text))


def test_users_text_stays_text(made):
    page = made.page("life.html")
    drawings = "".join(base64.b64decode(x).decode() for x in re.findall('base64,([^"]*)', page))
    for text in (page, drawings, made.life._repr_html_()):
        assert "&lt;b&gt;$seal$" in text
        assert SEAL not in text
    assert "longest seen" in drawings
    assert "Kaplan-Meier" in page


def test_plots_have_a_panel_for_each_question(made):
    assert [axes.get_ylabel() for axes in made.life.plot().axes] == [
        "still running",
        *3 * ["ended by"],
    ]
    assert [len(axes.collections) for axes in made.ahead.plot().axes] == [3, 3]


@pytest.mark.parametrize("name", ["life", "ahead"])
@pytest.mark.parametrize("damage", [np.nan, 1e200, "kind"])
def test_damaged_curves_are_refused(made, tmp_path, name, damage):
    model, other = (made.life, made.ahead)[:: 1 if name == "life" else -1]
    curves = model.value.curves
    if damage == "kind":
        curves = other.value.curves
    else:
        curves = replace(curves, deviations=curves.deviations + damage)
    archive.write(tmp_path / "m", model=replace(model, value=replace(model.value, curves=curves)))
    with pytest.raises(td.LogError, match="damaged"):
        td.load(tmp_path / "m")


def test_a_log_with_no_reward_serves_only_survival(made, monkeypatch):
    monkeypatch.setattr(chunks, "LONG_LOG_NUMBERS", 100)
    scanned = td.scan_log("fleet.csv", **FLEET, cause="part")
    assert isinstance(scanned, chunks.Chunks)
    assert td.survival(scanned, history=False).causes == made.life.causes
    columns = "fleet.csv --time day --episode unit --state leak"
    for verb in ("fit --horizon 9", "forecast --within 9", "average"):
        assert "nothing to value" in run(f"{verb} {columns} --terminal failed").err
    assert "give --terminal" in run(f"survival {columns}").err


def test_predict_gives_the_forecast_of_the_log(made):
    ahead, log, times = made.ahead, td.read_log("load.csv", **LOAD), ["90min", "6h"]
    assert ahead.history.reads_earnings
    rows = predicted("load.tdv load.csv --within 90min,6h --level 0.8")
    expected = np.dstack([ahead.total(log, times), *ahead.interval(log, times, 0.8)])
    assert_allclose(rows[limited("total_90min") + limited("total_6h")], expected.reshape(-1, 6))
    assert_allclose(rows[["rate_90min", "rate_6h"]], ahead.rate(log, times))
    last = predicted("load.tdv load.csv --last")
    assert list(last) == [*limited("total_6h"), "rate_6h", "extrapolated"]
    assert_allclose(last.total_6h, rows.total_6h[-1:])
    alone = predicted("load.tdv load.csv --no-history")
    assert_allclose(alone.total_6h, ahead.total(log.state)[:, 0])


def test_the_latest_rows_may_lack_their_reward(made):
    made.loads.assign(load=made.loads.load[:-2]).to_csv("late.csv", index=False)
    whole, late = (predicted(f"load.tdv {name}") for name in ("load.csv", "late.csv"))
    assert_allclose(late.total_6h[:-2], whole.total_6h[:-2])
    assert_allclose(late.total_6h[-2:], whole.total_6h[-2:], rtol=0.2)
    assert ((late.total_6h_lower < late.total_6h) & (late.total_6h < late.total_6h_upper)).all()


def test_predict_gives_each_open_runs_chances(made):
    life, ends = made.life, made.fleet.groupby("unit").tail(1).query("not failed")
    rows = predicted("life.tdv fleet.csv --last --keep unit --within 30d --quantiles 0.9,0.1")
    assert rows.unit.tolist() == ends.unit.tolist()
    assert_allclose(rows.mean_life, life.value(ends))
    assert_allclose(
        rows[limited("running_30d")], np.hstack([life(ends, 30), *life.interval(ends, 30)])
    )
    assert_allclose(rows.running_30d + rows.ended_by_bearing_30d + rows[f"ended_by_{SEAL}_30d"], 1)
    assert_allclose(rows.filter(like="quantile"), life.quantile(ends, [0.1, 0.9]))
    usual = predicted("life.tdv fleet.csv --last")
    assert {"running_20d", "running_50d", "life_quantile_0.5"} < set(usual)
    made.fleet.query("failed").to_csv("ended.csv", index=False)
    none = predicted("life.tdv ended.csv --last")
    assert (len(none), list(none)) == (0, list(usual))


def test_blanks_and_stretches_change_nothing(made, monkeypatch):
    fleet = made.fleet[:150].copy()
    fleet.loc[3::7, "leak"] = fleet.loc[[10, 149], "vibration"] = np.nan
    fleet.loc[149, "leak"] = np.nan
    fleet.to_csv("blanks.csv", index=False)
    line = "life.tdv blanks.csv --keep day --within 10,30 --quantiles 0.2,0.5"
    whole = predicted(line)
    read = whole.dropna(subset="mean_life")
    assert sorted(set(whole.index) - set(read.index)) == [10, 149]
    assert_allclose(read.running_30, made.life(td.read_log("blanks.csv", **FLEET), 30)[:, 0])
    monkeypatch.setattr(stretches, "_ROWS_IN_A_STRETCH", 75)
    monkeypatch.setattr(questions, "_NUMBERS_AT_A_TIME", 75)
    pd.testing.assert_frame_equal(predicted(line), whole)


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ("value.tdv --within 1h", "`tempdiff forecast`"),
        ("load.tdv --quantiles 0.5", "`tempdiff fit`"),
        ("load.tdv --within 7h", "longer within"),
        ("load.tdv --within 3", "needs a unit"),
        ("life.tdv --within 1,,2", "6h,24h"),
        ("life.tdv --quantiles 0.5,1", "between 0 and 1"),
        ("life.tdv --quantiles nan", "between 0 and 1"),
        ("life.tdv --within " + ",".join(map(str, range(500))), "fewer times"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_questions_are_refused_before_the_file_is_opened(made, arguments, cure):
    result = run(f"predict {arguments} absent.csv")
    assert (bool(result.status), result.out) == (True, "")
    assert cure in result.err


def test_a_whole_file_of_too_many_answers_is_refused(made, monkeypatch):
    monkeypatch.setattr(stretches, "MOST_NUMBERS", 1000)
    assert "give --last" in run("predict load.tdv load.csv --history").err


def test_totals_are_scored_on_plain_windows(made):
    """The run ends, so every window is seen whole."""
    frame = made.loads[:300].assign(end=np.arange(300) == 299)
    frame.to_csv("ends.csv", index=False)
    load = frame.load.to_numpy()
    hourly = np.append((load[:-2] + load[1:-1]) / 2, load[-2])
    realised = np.array([hourly[k : k + 6].sum() / 6 for k in range(299)])
    log = td.read_log(frame, **LOAD, terminal="end", reward_held=True)
    held = np.array([load[k : min(k + 6, 299)].sum() / 6 for k in range(299)])
    forecast = made.ahead.total(log)[:-1, 0] / 21600
    error = made.ahead.skill(log).mean_squared_error / 21600**2
    assert error == pytest.approx(np.mean((forecast - held) ** 2), rel=1e-3)

    result = run("score load.tdv value.tdv ends.csv --terminal end --json")
    window, discounted = json.loads(result.out)["models"]
    # The score also allows for the bend between rows.
    for record, simple in ((window, forecast), (window["current_reward"], load[:-1])):
        assert record["rms_error"] == pytest.approx(np.mean((simple - realised) ** 2) ** 0.5, 0.02)
    assert window["target"]["within"] == discounted["target"]["horizon"]
    assert window["own_mean"] != discounted["own_mean"]


def slow_brier(fleet, chances, ahead):
    """The model's score and that of the best constant, a row at a time."""
    runs = fleet.groupby("unit").last()
    lengths = list(zip(runs.day, runs.failed, strict=True))

    def watched_until(age):
        chance = 1.0
        for cut in {day for day, failed in lengths if not failed and day < age}:
            at_risk = sum(day > cut or (day == cut and not failed) for day, failed in lengths)
            chance *= 1 - lengths.count((cut, False)) / at_risk
        return chance

    watched = {age: watched_until(age) for age in np.arange(0, 400, 0.5)}
    cases = []
    for row, chance in zip(fleet.itertuples(), chances, strict=True):
        last, failed = lengths[row.unit]
        then, so_far = row.day + ahead, watched[row.day + 0.5]
        if row.day == last or watched[then] < 0.1 * so_far:
            continue
        if failed and last <= then:
            cases.append((0, chance, so_far / watched[last]))
        elif last >= then:
            cases.append((1, chance, so_far / watched[then]))
    running, chance, weights = np.transpose(cases)
    share = np.average(running, weights=weights)
    return [np.average((each - running) ** 2, weights=weights) for each in (chance, share)]


def test_brier_scores_are_those_of_the_slow_way(made):
    (record,) = json.loads(run("score life.tdv fleet.csv --within 9,40d,90 --json").out)["models"]
    slow = [slow_brier(made.fleet, made.life(made.fleet, t)[:, 0], t) for t in (9, 40, 90)]
    assert_allclose([record["brier"], record["kaplan_meier"]["brier"]], np.transpose(slow))
    assert record["skill"] == pytest.approx(made.life.score(td.read_log("fleet.csv", **FLEET)))
    assert 0.3 < record["skill"] < 0.6
    assert "at 50d" in run("score life.tdv fleet.csv").out
    assert "times up to" in run("score life.tdv fleet.csv --within 1y").err
    assert "leave it out" in run("score load.tdv load.csv --within 1h").err


def test_cutting_runs_does_not_bias_the_brier_score(made):
    whole = wearing_fleet(1200, 6, runs=1500, seed=1)  # every run ends
    watch = np.random.default_rng(0).uniform(0, 300, 1500)
    cut = chunks.part_of(whole, np.flatnonzero(whole.time <= watch[whole.episode]))
    assert cut.terminal.sum() < 0.7 * whole.terminal.sum()
    # Old rows are fewer in the cut log, so the truth is that of its own rows.
    rows = cut.neighbours()[0]
    ends = whole.time[whole.terminal][cut.episode_labels[cut.episode[rows]]]
    truth = np.mean((made.life(cut.state[rows], 48)[:, 0] - (ends > cut.time[rows] + 48)) ** 2)
    assert Brier.of([made.life], [cut], np.array([48.0])).scores[0, 0] == pytest.approx(truth, 0.03)


def test_predict_gives_a_value_functions_quantiles(tmp_path):
    log = td.systems.OrnsteinUhlenbeck().simulate(300, 0.2, seed=0)
    value = td.fit(log, 1.0, history=False)
    value.save(tmp_path / "v.tdv")
    (tmp_path / "x.csv").write_text("x\n0\n1.5\n")
    table = predicted(f"{tmp_path}/v.tdv {tmp_path}/x.csv --quantiles 0.1,0.9")
    assert_allclose(table.filter(like="quantile"), value.quantile([0, 1.5], [0.1, 0.9]))


def test_a_blank_in_a_reward_that_is_the_only_reading_keeps_the_past(tmp_path):
    random = np.random.default_rng(0)
    load = lfilter([0.3], [1, -0.95], random.normal(size=1500)) + random.normal(size=1500)
    frame = pd.DataFrame({"t": np.arange(1500), "load": load})
    ahead = td.forecast(td.read_log(frame, "t", "load", "load"), 5)
    ahead.save(tmp_path / "f.tdv")
    frame.loc[700, "load"] = np.nan
    frame.to_csv(tmp_path / "load.csv", index=False)
    table = predicted(f"{tmp_path}/f.tdv {tmp_path}/load.csv --last")
    assert_allclose(table.total_5, ahead.total(td.read_log(frame, "t", "load", "load"))[-1])
