"""Streams and online learners lose nothing to a wrong stamp, another input or an odd start."""

import shutil
from itertools import pairwise

import numpy as np
import pytest
import released
from numpy.testing import assert_allclose
from oracle import GRID, LEARNERS, ou_rows, ou_value, part, update_with
from test_stream import OPTIONS, coefficients, lines, run, start, text  # noqa: F401

import tempdiff as td
from tempdiff.cli import main
from tempdiff.stream import Progress, Request, Stream

# ruff: noqa: F811

BASIS = td.Polynomial(1) + td.Gaussian(4)
FOUR = [name for name in LEARNERS if name != "plain"]


def stamped(rows, stamps):
    """The lines, with the times of some replaced."""
    return [f"{stamps[k]},{r.partition(',')[2]}" if k in stamps else r for k, r in enumerate(rows)]


@pytest.mark.parametrize(("row", "stamp"), [(101, 1e9), (101, 20), (2, 1e9), (32, 1e9)])
def test_a_stamp_far_ahead_loses_only_its_row(run, row, stamp):
    rows = lines(5000)
    run(rows[:row] + rows[row + 1 :])
    expected = coefficients()
    status, _, err = run(stamped(rows, {row: stamp}))
    assert (status, coefficients(), td.load("m.tdv").facts.rows) == (0, expected, 4999)
    assert err.startswith(f"line {row + 1} skipped: time jumps ahead")


@pytest.mark.parametrize("wrong", [[1], [1, 2, 3], range(101, 111)])
def test_a_clock_that_was_wrong_for_a_while_comes_back(run, wrong):
    _, _, err = run(stamped(lines(500), {k: 1e9 + k / 8 for k in wrong}))
    facts = td.load("m.tdv").facts
    assert (facts.rows, facts.runs) == (500, 2)
    assert facts.duration < 500 / 8
    assert "the clock has come back" in err


@pytest.mark.parametrize("first", [101, 500])
def test_a_real_jump_is_accepted(run, first):
    rows = stamped(lines(500), {k: 1e6 + k / 8 for k in range(first, 501)})
    assert run(rows, "--checkpoint", "c")[2].startswith("warning: Outages take over 99.9%")
    expected = td.CTLSPE(td.Polynomial(2), horizon=2).partial_fit(
        td.read_log("input", "t", "x", "r")
    )
    assert coefficients() == coefficients("c") == expected.value.coefficients.tolist()


@pytest.mark.parametrize("again", [1, 90, 102])
@pytest.mark.parametrize("stop", [102, 150])
def test_stopping_at_a_wrong_stamp_changes_nothing(run, stop, again):
    rows = stamped(lines(300), {101: 1e9})
    run(rows)
    expected = coefficients()
    run(rows[:stop], "--checkpoint", "c")
    run([rows[0], *rows[again:]], "--checkpoint", "c")
    assert coefficients() == expected


def test_grouping_changes_nothing_among_jumps():
    generator, rows, results = np.random.default_rng(0), ["t,x,r,id"], []
    for k, time in enumerate(np.cumsum(generator.pareto(1, 300))):
        rows.append(f"{1e9 if k % 41 == 40 else time},{generator.normal()},{k % 5},{k % 3}")
    rows = text(rows).splitlines()
    for size in (len(rows), 7, 1):
        request, said = Request(("t",), ("x",), "r", "id"), []
        progress = Progress.start(request, td.CTTD(td.Polynomial(1), horizon=9, reward_held=True))
        stream = Stream(request, progress, [], said.append)
        out = b"".join(stream.feed(rows[k : k + size]) for k in range(0, len(rows), size))
        stream.close(ended=True)
        results.append((out, sorted(said), progress.model().coefficients.tolist(), progress.rows))
    assert results[0] == results[1] == results[2]
    assert progress.rows == 300 - 7


def test_a_released_checkpoint_recovers_from_a_wrong_stamp(run):
    shutil.copy(released.SAVED / "wrong_stamp.v1.ckpt", "c")  # 1e9 at row 101 of 200
    header, *rows = lines(500)
    assert run([header, *rows[200:]], "--checkpoint", "c")[0] == 0
    assert td.load("c").facts.rows == 101 + 300


@pytest.mark.parametrize("shared", [1, 2990])
def test_other_shorter_input_is_refused(run, tmp_path, shared):
    rows = lines(8000)
    run(rows[:5001], "--checkpoint", "c")
    before = (tmp_path / "c").read_bytes()
    status, _, err = run([*rows[: 1 + shared], *rows[5000 + shared :]], "--checkpoint", "c")
    assert (status, (tmp_path / "c").read_bytes()) == (1, before)
    assert ("lines differ" if shared == 1 else "ends after 3,001 of its 5,000") in err


def test_a_second_stream_on_one_checkpoint_is_refused(run):
    with start("--checkpoint", "c") as first:
        first.stdin.write(text(lines(20)))
        first.stdin.flush()
        first.stdout.readline()
        status, _, err = run(lines(50), "--checkpoint", "./c")
        first.communicate()
    assert (status, td.load("c").facts.rows) == (1, 20)
    assert "another stream is using" in err
    assert run(lines(50), "--checkpoint", "c")[0] == 0


def after_rest(idle, busy, jitter=0.0, level=0.0, **options):
    rows = ou_rows(idle + busy, **options)
    rows["state"][:idle] = level + jitter * rows["state"][:idle]
    rows["reward"] = rows["state"][:, 0] ** 2
    return rows


@pytest.mark.parametrize("name", FOUR)
@pytest.mark.parametrize(("idle", "jitter"), [(17_000, 0), (17_000, 0.01), (32_700, 0)])
def test_an_idle_start_is_outweighed(name, idle, jitter):
    log = td.Log(**after_rest(idle, 200_000, jitter))
    value = LEARNERS[name](BASIS, horizon=2).partial_fit(log).value
    assert value([1.5]) == pytest.approx(2.5, abs=0.08)  # the standard error is 0.025


def test_an_idle_start_in_a_stream_that_is_resumed(run):
    rows = after_rest(17_000, 60_000)
    table = zip(rows["time"].tolist(), rows["state"][:, 0].tolist(), strict=True)
    written = ["t,x,r", *(f"{t},{x},{x * x}" for t, x in table)]
    for stop in (20_000, 34_000, None):
        run(written[:stop], "--checkpoint", "c", "--basis", "gaussian:8")
    whole = td.CTLSPE(td.Gaussian(8), horizon=2).partial_fit(td.Log(**rows)).value
    assert coefficients() == whole.coefficients.tolist()
    assert whole([1.5]) == pytest.approx(2.5, abs=0.15)


@pytest.mark.parametrize("name", FOUR)
def test_a_rest_keeps_its_share_of_the_average(name):
    log = td.Log(**after_rest(17_000, 100_000))
    learner = LEARNERS[name](BASIS, average=True).partial_fit(log)
    assert learner.mean == pytest.approx(log.reward.mean(), abs=0.03)


def test_a_rest_in_a_state_of_its_own_keeps_its_value():
    log = td.Log(**after_rest(17_000, 50_000, level=-4.5))
    value = td.CTLSPE(td.Gaussian(12), horizon=2).partial_fit(log).value
    assert value([-4.5]) == pytest.approx(2 * 4.5**2, rel=0.15)


def test_many_rare_flags_are_typical():
    flags = np.random.default_rng(0).random((40_000, 40)) < 0.0005
    log = td.Log(np.arange(40_000.0), flags.astype(float), flags.sum(axis=1))
    learner = td.CTLSTD(td.Polynomial(1), horizon=2)
    first = learner.partial_fit(td.Log(log.time[:17_000], log.state[:17_000], 0.0)).value.features
    later = td.Log(log.time[17_000:], log.state[17_000:], log.reward[17_000:])
    assert learner.partial_fit(later).value.features is first


@pytest.mark.parametrize("name", FOUR)
def test_noise_and_outages_that_a_rest_hid_are_found(name):
    rows = after_rest(17_000, 200_000, gap=0.005)
    rows["reward"] = rows["state"][:, 0].copy()
    rows["state"][17_000:, 0] += 0.1 * np.random.default_rng(1).normal(size=200_000)
    rows["time"][100_000:] += 1e5
    value = LEARNERS[name](BASIS, horizon=2).partial_fit(td.Log(**rows)).value
    assert (value.facts.instrument.memory > 0, value.facts.outages) == (True, 1)
    assert np.diff(value([-1.5, 1.5])) / 2 == pytest.approx(0.99, abs=0.15)


@pytest.mark.parametrize("name", FOUR)
def test_a_late_category_gets_values_and_the_others_keep_theirs(name):
    rows = ou_rows(160_000)
    mode = np.repeat(["old", "new"], 80_000).astype("U4")
    mode[1000:1004] = "rare"
    x, reward = rows["state"][:, 0], rows["reward"] + 3 * (mode == "new")
    log = td.Log(rows["time"], {"x": x, "mode": mode}, reward)
    value = LEARNERS[name](BASIS, horizon=2).partial_fit(log).value
    for label, extra in (("old", 0), ("new", 6)):
        found = value({"x": GRID[:, 0], "mode": [label] * 7})
        assert_allclose(found, ou_value(GRID, 0.5) + extra, atol=0.15 if "ls" in name else 0.4)
    assert np.isfinite(value({"x": [0.0], "mode": ["rare"]}))


def test_a_stream_values_a_late_category(run):
    labels = ["on", "off"] * 9000 + ["idle"] * 4000
    _, out, _ = run(["t,x,r", *(f"{k},{x},{len(x)}" for k, x in enumerate(labels))])
    assert float(out[-1][1]) == pytest.approx(2 * 4, rel=1e-3)


def test_a_late_category_after_fit():
    time = np.arange(2000.0)
    learner = td.CTLSTD(BASIS, horizon=2).fit(td.Log(time, {"mode": ["a"] * 2000}, 1.0))
    learner.partial_fit(td.Log(2000 + time, {"mode": ["b"] * 2000}, 3.0))
    assert_allclose(learner.value({"mode": ["a", "b"]}), [2, 6], atol=0.02)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("options", [{}, {"trace": 0.5, "half_life": 900.0, "initial": 1.0}])
def test_chunks_rows_and_threads_agree_after_an_idle_start(name, options):
    rows = after_rest(17_000, 20_000, 0.01, runs=3, ending=0.001)
    make = LEARNERS[name]
    whole, chunked, single = (make(BASIS, horizon=2, threads=k, **options) for k in (1, 2, 2))
    whole.partial_fit(td.Log(**rows))
    for first, stop in pairwise([0, 9000, 17_001, 17_500, 33_000, 37_000]):
        assert chunked.partial_fit(part(rows, first, stop)).value.facts.rows == stop
    for learner in (chunked, update_with(single, rows)):
        assert_allclose(learner.value(GRID), whole.value(GRID), rtol=1e-8)


@pytest.mark.parametrize("method", ["ctlspe", "cttd"])
def test_early_values_are_within_what_the_rewards_allow(run, method):
    for seed in range(3):
        x = ou_rows(120, seed=seed)["state"][:, 0]
        mode = np.arange(120) // 31 % 2
        cost = 1200 + 100 * x + 150 * mode
        rows = (f"{k / 10},{x[k]},{'ab'[mode[k]]},{cost[k]}" for k in range(120))
        options = ["--state", "x,m", "--method", method, "--basis", "polynomial:1+gaussian:4"]
        _, out, _ = run(["t,x,m,r", *rows], *options)
        values = np.array([float(value) for _, value in out[1:] if value]) / 2
        assert len(values) > 70
        assert cost.min() - 1e-6 <= values.min() <= values.max() <= cost.max() + 1e-6


def test_stream_and_predict_show_warnings(run, capfd):
    _, _, err = run(lines(40))
    assert err.startswith("warning: The log covers only 2.4 horizons")
    assert main(["predict", "m.tdv", "input"]) == 0
    assert capfd.readouterr().err == err


def test_a_stream_that_never_ends_warns_once(run, monkeypatch):
    monkeypatch.setattr("tempdiff.stream.following._REVIEW_SECONDS", 0)
    _, _, err = run(lines(9000), "--horizon", "1e4")
    assert err.count("warning: The log covers only") == 1


@pytest.mark.parametrize("rows", [800, 20_000])
def test_a_marked_outage_gives_the_result_of_the_file(run, rows):
    gaps = np.random.default_rng(0).exponential(1, rows)
    readings = (np.arange(rows) % 2).astype(str)
    readings[100::199], gaps[100::199] = "Bad", 400
    body = [f"{t},{x},{x}" for t, x in zip(gaps.cumsum() - gaps, readings, strict=True)]
    assert run(["t,x,r", *body], "--missing", "bad")[0] == 0
    streamed = td.load("m.tdv")
    log = td.read_log("input", "t", "x", "r", missing="bad")
    expected = td.CTLSPE(td.Polynomial(2), horizon=2).partial_fit(log).value
    assert streamed.facts.outages == expected.facts.outages == len(gaps[100:-1:199])
    assert_allclose(streamed([0, 1]), expected([0, 1]), rtol=1e-9)


@pytest.mark.parametrize("weekend", [0, 3 * 86400])
@pytest.mark.parametrize("errors", [(1e9, 2.1e9), (3600, 3600)])
def test_wrong_stamps_after_another_jump_lose_no_later_row(run, weekend, errors):
    stamps = {k: k / 8 + weekend for k in range(100, 501)}
    stamps |= {300 + k: stamps[300 + k] + error for k, error in enumerate(errors)}
    run(stamped(lines(500), stamps))
    assert td.load("m.tdv").facts.rows >= 498


def test_a_resumed_input_that_lies_wholly_before_the_checkpoint_is_an_error(run):
    run(stamped(lines(200), {k: 1000 + k / 8 for k in range(1, 201)}), "--checkpoint", "c")
    status, _, err = run(lines(100), "--checkpoint", "c")
    assert (status, "come before the checkpoint's first" in err) == (1, True)


def test_a_later_header_that_lacks_a_needed_column_is_reported(run):
    assert "a later header has no x" in run([*lines(500), "t,x2,r", "99,1,1"])[2]


def test_a_word_for_missing_is_unknown_to_an_expression(run):
    body = [f"{k},{k % 7},1,{'Bad' if k % 9 == 0 else 'ok'}" for k in range(100)]
    assert run(["t,x,r,s", *body], "--missing", "bad", "--terminal", "s != 'ok'")[0] == 0
    assert td.load("m.tdv").facts.endings == 0
