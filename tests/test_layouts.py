"""Spans, watched runs, tags and causes, in Python and on the command line."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tempdiff as td
from tempdiff.cli import main

CONSTANT = td.Polynomial(0)


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(frame, line):
        frame.to_csv("log.csv", index=False)
        status = main(line.split())
        return status, *capsys.readouterr()

    return command


def table(names, *rows):
    return pd.DataFrame(rows, columns=names.split())


def rows_of(log, *names):
    return list(zip(*(np.ravel(getattr(log, name)).tolist() for name in names), strict=True))


def spans(*rows, **options):
    frame = table("id start stop x died paid", *rows)
    return td.read_log(frame, "start", "x", 1, "id", "died", "paid", until="stop", **options)


def test_a_span_ends_and_pays_at_its_stop():
    log = spans((1, 0, 10, 5, 0, 3), (1, 10, 100, 6, 1, 4), (2, 0, 7, 8, 0, 2))
    assert rows_of(log, "time", "state", "terminal", "payoff", "closing") == [
        (0, 5, False, 0, False),
        (10, 6, False, 3, False),
        (100, 6, True, 4, True),
        (0, 8, False, 0, False),
        (7, 8, False, 2, True),
    ]


@pytest.mark.parametrize("method", ["auto", "ctlstd"])
def test_two_spans_make_one_life(command, method):
    rows = [(k, *span) for k in range(50) for span in ((0, 10, 0, 0), (10, 100, 1, 1))]
    line = "fit log.csv --time start --until stop --state x --reward 1 --episode id --terminal died"
    status, _, _ = command(
        table("id start stop x died", *rows), f"{line} --horizon inf --method {method} -o m.tdv"
    )
    assert status == 0
    assert_allclose(td.load("m.tdv")([0, 1]), [100, 90], rtol=1e-3)


def test_the_time_between_spans_is_not_life():
    log = spans((1, 0, 10, 0, 0, 0), (1, 50, 70, 0, 1, 0))
    value = td.fit(log, math.inf, basis=CONSTANT)
    assert_allclose(value([0]), 30)
    assert "57.1% of the elapsed time was cut" in value.summary()


def test_a_span_with_no_state_keeps_its_runs_last_and_its_ending():
    log = spans(
        (1, 0, 9, 4, 0, 0), (2, 0, 7, None, 0, 0), (1, 9, 30, None, 1, 0), (2, 7, 9, 5, 1, 0)
    )
    assert (log.provenance.left_out, log.state[:, 0].tolist()) == ({"no x": 1}, [4, 4, 4, 5, 5])
    assert_allclose(td.fit(log, math.inf, basis=CONSTANT)([4]), 16)


def test_an_open_span_does_not_stop_when_someone_else_joins():
    frame = table("joined quit x", (0, 10, 1), (3, 9999, 1), (5, 7, 1))
    options = {"terminal": "quit < 99", "until": "quit", "observed_until": 50, "missing": 9999}
    with pytest.raises(td.LogError, match=r"row 2 .*--episode"):
        td.read_log(frame, "joined", "x", 1, **options)
    log = td.read_log(frame, "joined", "x", 1, "index", **options)
    assert_allclose(td.fit(log, math.inf, basis=CONSTANT)([1]), 29.5)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([(1, 0, 10, 0, 0, 0), (1, 5, 20, 0, 1, 0)], "row 1 .*after the start of the run's next"),
        ([(1, 0, 10, 0, 0, 0), (2, 5, 4, 0, 1, 0)], "row 2 .*before the span's start"),
        ([(1, 0, 10, 0, 1, 0), (2, 5, None, 0, 0, 0)], "row 2 .*observed_until"),
        ([(1, 10 * k, 10 * k + 9, k, 0, 0) for k in range(9)], "inclusive"),
        ([(1, 0, "2024-01-01", 0, 1, 0)], "one kind"),
    ],
)
def test_spans_that_make_no_sense(rows, message):
    with pytest.raises(td.LogError, match=message):
        spans(*rows)


def test_subscriptions_with_no_end_date_were_still_going():
    frame = table(
        "id joined quit plan",
        (1, "2024-01-01", "2024-01-11", "a"),
        (2, "2024-01-11", None, "a"),
        (3, "2024-01-21", "2024-03-01", "a"),
        (4, "2024-02-21", None, "a"),
    )
    options = {"until": "quit", "observed_until": "2024-01-31", "time_unit": "d"}
    log = td.read_log(frame, "joined", "plan", 1, "id", "quit IS NOT NULL", **options)
    assert rows_of(log, "time", "terminal") == [(0, 0), (10, 1), (10, 0), (30, 0), (20, 0), (30, 0)]
    assert log.provenance.left_out == {"a time after observed_until": 1}


def lives(units=2000):
    rng = np.random.default_rng(0)
    kind = rng.choice(["a", "b"], units)
    life, watched = rng.exponential(np.where(kind == "a", 100, 300)), rng.uniform(0, 400, units)
    frame = pd.DataFrame({"days": np.minimum(life, watched), "died": life < watched, "kind": kind})
    return frame.assign(id=np.arange(units))


def test_one_row_for_each_unit(command):
    frame = lives()
    line = "fit log.csv --until days --state kind --reward 1 --terminal died --horizon inf -o m.tdv"
    assert command(frame, line)[0] == 0
    sums = frame.groupby("kind")[["days", "died"]].sum()
    exposure_per_death = (sums.days / sums.died).to_numpy()
    errors = exposure_per_death / np.sqrt(sums.died.to_numpy())
    assert (abs(td.load("m.tdv")(["a", "b"]) - exposure_per_death) < errors).all()
    assert len(command(frame, "predict m.tdv log.csv")[1].splitlines()) == 1 + len(frame)


@pytest.mark.parametrize(
    "arrangement", ["as it came", "sorted", "longest first", "with ids", "by kind"]
)
def test_a_table_of_units_is_refused_with_the_way_to_read_it(arrangement):
    frame, episode = lives(300), "id" if arrangement == "with ids" else None
    if arrangement in ("sorted", "longest first"):
        frame = frame.sort_values("days", ascending=arrangement == "sorted")
    if arrangement == "by kind":  # and most are still alive
        frame = frame.assign(died=frame.died & (frame.id % 3 == 0)).sort_values(["kind", "days"])
        episode = "kind"
    with pytest.raises(td.LogError, match="until='days'"):
        td.fit(td.read_log(frame, "days", "kind", 1, episode, "died"), math.inf)


def test_lives_as_durations_and_as_dates():
    frame = pd.DataFrame({"life": ["1 days 12:00:00", "06:00:00"], "end": "2024-01-01", "x": 1})
    log = td.read_log(frame, None, "x", 1, terminal="last", until="life", time_unit="h")
    assert log.time.tolist() == [0, 36, 0, 6]
    with pytest.raises(td.LogError, match="give time"):
        td.read_log(frame, None, "x", 1, until="end")
    with pytest.raises(td.LogError, match="--until"):
        td.read_log(frame, None, "x", 1)


def purchases(customers=3000):
    """Purchases of 10, at 0.01 a day from each customer's first, in a year."""
    rng = np.random.default_rng(0)
    days = np.cumsum(np.c_[np.zeros(customers), rng.exponential(100, (customers, 20))], axis=1)
    customer, number = np.nonzero(days < 365)
    dates = np.datetime64("2023-01-01") + days[customer, number].astype(int)
    return pd.DataFrame({"id": customer, "date": dates, "x": 1, "spend": 10, "end": "2023-12-31"})


@pytest.mark.parametrize("until", ["2023-12-31", "end", np.datetime64("2023-12-31"), "31/12/2023"])
def test_the_silence_after_the_last_purchase_counts(until):
    frame = purchases()
    log = td.read_log(frame, "date", "x", episode="id", payoff="spend", observed_until=until)
    error = 10 / math.sqrt(len(frame) - 3000)
    assert abs(td.fit(log, "100d", basis=CONSTANT)([1]) - 10) < 3 * error


def test_purchases_alone_are_refused_where_the_silence_matters(command):
    line = "fit log.csv --time date --state x --episode id --payoff spend --horizon 100d --json"
    assert "--observed-until" in command(purchases(300), line)[2]
    summary = json.loads(command(purchases(300), f"{line} --observed-until 2023-07-01")[1])
    late = np.count_nonzero(purchases(300).date > "2023-07-01")
    assert summary["left_out"] == {"a time after observed_until": late}
    assert command(purchases(300), f"{line} --observed-until date")[0] == 0
    assert "give a number, a time" in command(purchases(9), f"{line} --observed-until soon")[2]


def test_sign_ups_free_orders_and_a_few_known_limits_do_not_hide_the_silence():
    frame = purchases(300)
    frame["spend"] *= frame.id.duplicated() & (frame.index % 5 > 0)
    frame["end"] = frame.end.where(frame.id < 30)
    for limit in (None, "end"):
        log = td.read_log(frame, "date", "x", episode="id", payoff="spend", observed_until=limit)
        with pytest.raises(td.LogError, match="observed_until"):
            td.fit(log, "100d")


def test_steps_that_each_pay_are_not_purchases():
    rng = np.random.default_rng(0)
    time = [rng.uniform(0.5, 1.5, n).cumsum() for n in rng.integers(20, 45, 50)]
    run = np.repeat(np.arange(50), list(map(len, time)))
    log = td.Log(np.concatenate(time), 0 * run, episode=run, payoff=-np.ones(len(run)))
    assert_allclose(td.fit(log, 5, basis=CONSTANT)([0]), -4.5, atol=0.2)


def test_purchases_that_are_still_arriving_are_not_refused():
    log = td.read_log(purchases(300), "date", "x", episode="id", payoff="spend")
    assert td.CTLSTD(CONSTANT, horizon="100d").partial_fit(log).value.facts.rows == len(log)


def test_a_few_long_runs_of_payoffs_need_no_closing_row():
    time = np.random.default_rng(0).exponential(size=(4, 1000)).cumsum(axis=1).ravel()
    log = td.Log(time, np.ones(4000), episode=np.arange(4000) // 1000, payoff=np.ones(4000))
    assert abs(td.fit(log, 10, basis=CONSTANT)([1]) - 10) < 3 * 10 / math.sqrt(4000)


def test_runs_that_ended_or_have_no_limit_get_no_closing_row():
    frame = table(
        "id t end seen", (1, 0, 0, 9), (1, 2, 1, None), (2, 1, 0, None), (3, 1, 0, 5), (3, 6, 1, 5)
    )
    log = td.read_log(frame, "t", "id", 1, "id", "end", observed_until="seen")
    assert rows_of(log, "time", "closing") == [(0, 0), (2, 0), (1, 0), (1, 0), (5, 1)]


TAGS = table(
    "t tag value",
    *[(0, "flow", "1"), (1, "temp", "20"), (1, "mode", "on"), (3, "flow", "2"), (3, "other", "x")],
    *[(4, "sold", "5"), (6, "temp", "21"), (6, "flow", "3"), (7, "other", "y"), (8, "mode", "off")],
)


@pytest.mark.parametrize("order", ["by time", "by tag", "newest first"])
def test_each_tag_holds_its_last_reading(order):
    frame = {"by time": TAGS, "by tag": TAGS.sort_values("tag"), "newest first": TAGS[::-1]}[order]
    state = ["flow", "temp", "mode"]
    log = td.read_log(frame, "t", state, "flow * temp", payoff="sold", pivot=("tag", "value"))
    assert rows_of(log, "time", "reward", "payoff") == [
        (1, 20, 0),
        (3, 40, 0),
        (4, 40, 5),
        (6, 63, 0),
        (8, 63, 0),
    ]
    assert log.columns.categories == {"mode": ("off", "on")}
    assert log.reward_held


def test_long_form_gives_the_wide_result(command):
    rng = np.random.default_rng(0)
    wide = pd.DataFrame({"id": np.arange(600) % 2, "t": np.arange(600) // 2})
    wide = wide.assign(flow=rng.normal(20, 1, 600), temp=rng.normal(60, 1, 600))
    long = wide.melt(["id", "t"], var_name="tag").sort_values(["t", "id"], kind="stable")
    line = "fit log.csv --time t --episode id --state flow,temp --reward flow --horizon 5"
    line += " --basis polynomial:1 -o m.tdv"
    command(wide, line)
    expected = [row.split(",")[0] for row in command(wide, "predict m.tdv log.csv")[1].split()[1:]]
    assert command(long, f"{line} --pivot tag,value")[0] == 0
    for frame, repeats in ((wide, 1), (long, 2)):
        rows = command(frame, "predict m.tdv log.csv")[1].split()[1:]
        values = [float(row.split(",")[0]) for row in rows[repeats - 1 :: repeats]]
        assert_allclose(values, np.array(expected, float), rtol=1e-6)


def test_tags_are_not_held_from_one_run_into_another_nor_lost_at_one_stamp():
    rows = [(1, 0, "a", 1), (1, 0, "b", 2), (1, 0, "a", 3), (2, 0, "a", 4), (2, 1, "b", 5)]
    log = td.read_log(table("id t tag v", *rows), "t", ["a", "b"], 1, "id", pivot="tag,v")
    assert_array_equal(log.state, [[1, 2], [3, 2], [4, 5]])


def test_tags_hold_from_one_file_into_the_next(tmp_path):
    (tmp_path / "1.csv").write_text("t,tag,v\n0,a,1\n0,b,on\n")
    (tmp_path / "2.csv").write_text("t,tag,v\n1,a,2\n2,a,3\n")
    log = td.read_log(tmp_path / "*.csv", "t", ["a", "b"], "a", pivot="tag,v")
    assert (log.reward.tolist(), log.provenance.left_out) == ([1, 2, 3], {})


@pytest.mark.parametrize("unit", [None, "datetime64[s]"])
def test_a_tag_on_a_schedule_is_not_held_across_an_outage(unit):
    minutes = np.arange(400) + 20_000 * (np.arange(400) > 199)
    frame = pd.DataFrame({"t": (60 * minutes[:, None] + [0, 7]).ravel().astype(unit)})
    frame["tag"], frame["v"] = ["a", "b"] * 400, np.arange(800) // 2 % 100
    log = td.read_log(frame, "t", ["a", "b"], "a", pivot="tag,v")
    assert abs(td.average_reward(log, basis=CONSTANT).mean - 49.5) < 0.3


def test_tags_that_are_not_there():
    with pytest.raises(td.LogError, match="spell them alike"):
        td.read_log(TAGS.replace({"other": "Flow."}), "t", "flow", 1, pivot=("tag", "value"))
    log = td.read_log(TAGS.replace({"other": ""}), "t", "flow", 1, pivot=("tag", "value"))
    assert log.provenance.left_out == {"no tag": 2}
    with pytest.raises(td.LogError, match="did you mean 'flow'"):
        td.read_log(TAGS, "t", "flw", 1, pivot=("tag", "value"))
    with pytest.raises(td.LogError, match="name tags as columns"):
        td.read_log(TAGS, "t", "value", 1, pivot=("tag", "value"))
    with pytest.raises(td.LogError, match="the column of values"):
        td.read_log(TAGS, "t", "flow", 1, pivot="tag")


def test_a_cause_stands_where_its_run_ends(command):
    frame = table("days died mode x", (5, 1, "bearing", 0), (7, 0, "none", 1), (9, 1, None, 2))
    log = td.read_log(frame, None, "x", 1, terminal="died", until="days", cause="mode")
    assert log.cause.tolist() == ["", "bearing", "", "", "", ""]
    line = "fit log.csv --until days --state x --reward 1 --cause mode --horizon 5"
    assert "give terminal" in command(frame, line)[2]
    with pytest.raises(td.LogError, match="spell them alike"):
        td.Log([0, 1, 2], [0, 0, 0], 1, terminal=[0, 1, 1], cause=["", "Seal", "seal"])


def test_words_and_a_time_format_on_the_command_line(command):
    frame = table("t x", *((f"{k + 1:03}/2024", "Bad" if k == 7 else k % 5) for k in range(40)))
    line = "fit log.csv --time t --state x --reward x --horizon 2d --json"
    assert "--time-format" in command(frame, f"{line} --missing bad")[2]
    summary = json.loads(command(frame, f"{line} --missing=-999,bad --time-format %j/%Y")[1])
    assert (summary["left_out"], summary["duration"]) == ({"no x": 1}, 39 * 86400)


def test_a_name_with_a_comma_is_taken_whole(command):
    frame = pd.DataFrame({"t": range(40), "Temp, F": np.arange(40) % 7, "x": np.arange(40) % 3})
    frame.to_csv("log.csv", index=False)
    options = ["--time", "t", "--state", "Temp, F,x", "--reward", "Temp, F", "--horizon", "2"]
    assert main(["fit", "log.csv", *options, "-o", "m.tdv"]) == 0
    assert td.load("m.tdv").columns.state == ("Temp, F", "x")
