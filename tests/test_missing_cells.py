"""Rows with some blank readings, against the closed forms of a linear Gaussian system."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

import tempdiff as td
from tempdiff.cli import main
from tempdiff.logs import chunks, scan
from tempdiff.logs.categories import code_of
from tempdiff.logs.complete import for_control
from tempdiff.logs.tables import windows
from tempdiff.steps import Feed, Filter, Rows, Target
from tempdiff.steps.buffer import BLOCK_ROWS
from tempdiff.steps.filling import fit_filler
from tempdiff.steps.past.means import RunningMeans
from tempdiff.stream import Progress, Request, Stream, resume

NAN, GAP, QUADRATIC = np.nan, 0.1, td.Polynomial(2)
# x = MIX y, where each y is an Ornstein-Uhlenbeck process of unit variance. The reward is |x|².
RATES, MIX = np.array([1, 0.5, 2]), np.array([[1, 0.5, 0], [0.3, 1, 0.5], [0.5, 0, 1]])
SUMS = MIX.T @ MIX / (1 + RATES[:, None] + RATES)
CURVATURE, LEVEL = np.linalg.solve(MIX.T, SUMS) @ np.linalg.inv(MIX), np.trace(MIX.T @ MIX - SUMS)


def wander(rows, rates, seed=0):
    kept = np.exp(-GAP * np.array(rates))
    noise = np.random.default_rng(seed).normal(size=(len(kept), rows))
    paths = [lfilter([np.sqrt(1 - a * a)], [1, -a], z) for a, z in zip(kept, noise, strict=True)]
    return np.column_stack(paths)


def blanked(x, share):
    blank = np.random.default_rng(1).random(x.shape) < share
    return np.where(blank & ~blank.all(axis=1, keepdims=True), NAN, x)


def log_of(x, reward=1.0, **options):
    return td.Log(GAP * np.arange(len(x)), x, reward, **options)


def system(rows, share, seed=0):
    x = wander(rows, RATES, seed) @ MIX.T
    return log_of(blanked(x, share), (x**2).sum(axis=1))


def filled(log):
    return fit_filler(log).over(Rows.of(log)).states


def error(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def given(row, mean=0 * RATES, covariance=MIX @ MIX.T):
    """The mean of x, and that of V for a horizon of 1, given the row's readings."""
    read = ~np.isnan(row)
    gain = covariance[:, read] @ np.linalg.inv(covariance[read][:, read])
    x, left = mean + gain @ (row - mean)[read], covariance - gain @ covariance[read]
    return x, x @ CURVATURE @ x + np.trace(CURVATURE @ left) + LEVEL


def after(earlier, gap):
    kept = np.exp(-RATES * gap)
    return MIX @ (kept * np.linalg.solve(MIX, earlier)), MIX * (1 - kept**2) @ MIX.T


@pytest.fixture(scope="module")
def value():
    return td.fit(system(60_000, 0.1), 1, basis=QUADRATIC)


@pytest.mark.parametrize("share", [0, 0.1])
def test_the_interval_covers_the_expected_return_given_what_was_read(share):
    states = blanked(wander(300, [99] * 3, seed=9) @ MIX.T, 0.5)
    states = states[np.isnan(states).any(axis=1)]
    truth, covered = np.array([given(row)[1] for row in states]), []
    for seed in range(4):
        value = td.fit(system(15_000, share, seed), 1, basis=QUADRATIC)
        lower, upper = value.interval(states)
        covered.append(np.mean((lower < truth) & (truth < upper)))
        assert error(value(states), truth) < 0.2 < 0.35 < error(value(value.read(states)), truth)
        assert np.mean(upper - lower) < 0.7
    assert np.mean(covered) > 0.88


@pytest.mark.parametrize("gap", [0.02, 0.3, 50])
def test_the_row_before_counts_for_less_after_a_longer_gap(value, gap):
    rows = np.array([[2, 1, -1], [NAN, 1.2, -0.8]])
    x, expected = given(rows[1], *after(rows[0], gap))
    log = td.Log([0, gap], rows, 0)
    assert_allclose(value.read(log)[1], x, atol=0.06)
    assert value(log)[1] == pytest.approx(expected, abs=0.12)
    for apart in ({"episode": [0, 1]}, {"terminal": [1, 0]}):
        assert value(td.Log([0, gap], rows, 0, **apart))[1] == pytest.approx(value(rows)[1])


def test_a_sensor_that_has_long_been_dead_is_as_uncertain_as_one_never_read(value):
    rows = np.tile([NAN, 0.0, 0.0], (200, 1))
    rows[0, 0] = 0
    assert value(log_of(rows))[-1] == pytest.approx(given(rows[-1])[1], abs=0.1)


def test_a_later_row_changes_nothing_and_any_chunks_fill_alike(value):
    log = system(300, 0.3)
    log = td.Log(log.time, log.state, 1, np.arange(300) % 3)
    rows, runs = Rows.of(log), {}
    parts = [value.filler.apply(rows[k : k + 7], runs).state for k in range(0, 300, 7)]
    assert_array_equal(np.vstack(parts), value.read(log))
    assert_allclose(value(chunks.part_of(log, slice(100))), value(log)[:100], rtol=1e-12)
    assert np.isnan(log.state).any()


@pytest.mark.parametrize("first_blank", [0, BLOCK_ROWS])
def test_a_whole_log_its_chunks_and_its_rows_give_one_model(first_blank):
    log = system(BLOCK_ROWS + 500, 0)
    x = np.vstack([log.state[:first_blank], blanked(log.state[first_blank:], 0.1)])
    x[first_blank] = [NAN, *log.state[first_blank, 1:]]
    log = log_of(x, log.reward)
    whole, parts, rows = (td.CTLSTD(QUADRATIC.fit(log), horizon=1, trace=0) for _ in range(3))
    whole.fit(log)
    for first in range(0, len(log), 5000):
        parts.partial_fit(chunks.part_of(log, slice(first, first + 5000)))
    for row in zip(log.time.tolist(), x, log.reward.tolist(), strict=True):
        rows.update(*row)
    for learner in (parts, rows):
        assert_allclose(learner.value.coefficients, whole.value.coefficients, rtol=1e-9)
        assert learner.value.facts.filled_cells == np.isnan(x).sum()
    ahead = rows.session.feed.ahead().state
    assert_allclose(ahead, rows.value.read(log)[BLOCK_ROWS:], rtol=1e-12)


def test_every_verb_learns_from_all_the_rows(tmp_path):
    log, clean = system(4000, 0.2), system(4000, 0)
    value = td.fit(log, 1)
    assert error(value(clean), td.fit(clean, 1)(clean)) < 0.15
    assert f"{np.isnan(log.state).sum():,} blank cells" in value.summary()
    assert (value.facts.rows, value.facts.left_out) == (4000, {})
    assert value.score(log) == pytest.approx(value.score(clean), abs=0.03)
    assert td.average_reward(log, basis=QUADRATIC).mean == pytest.approx(log.reward.mean(), 0.01)
    assert np.isfinite(td.transitions(log, 1).state).all()
    value.save(tmp_path / "model")
    assert_array_equal(td.load(tmp_path / "model").interval(log), value.interval(log))


def test_a_log_on_disk_is_filled_across_its_chunks(tmp_path, monkeypatch):
    log = system(3000, 0.2)
    frame = pd.DataFrame(log.state, columns=[*"xyz"]).assign(t=log.time, r=log.reward, k="a")
    frame.loc[1000:1999, "k"] = None
    frame.to_parquet(tmp_path / "log.parquet")
    monkeypatch.setattr(scan, "is_long", lambda *_: True)
    monkeypatch.setattr(windows, "_WINDOW_CELLS", 1)
    source = td.scan_log(tmp_path / "log.parquet", "t", [*"xyzk"], reward="r")
    assert len(list(source)) == 3
    value = td.fit(source, 1, basis=td.Polynomial(2, columns=[0, 1, 2]))
    assert value.facts.filled_cells == np.isnan(log.state).sum() + 1000
    assert error(value(frame), td.fit(log, 1, basis=QUADRATIC)(log.state)) < 0.02


def test_a_filter_sees_the_same_filled_rows_in_training_and_after(value):
    log = system(500, 0.2)
    history = Filter.of(log.columns).adding(RunningMeans((0,), (1.0,)))
    feed = Feed.open(chunks.Chunks.of(log), Target(1.0), filter=history)
    reader = replace(value.reader, fitted=feed.filler)
    assert_array_equal(feed.collect().rows.state, reader.filtered(log, history).states)
    assert np.isfinite(list(reader.filtered(log, history).draws())).all()


def test_columns_that_move_together_are_filled_to_within_their_noise():
    generator = np.random.default_rng(0)
    regimes = 1000 * generator.normal(size=(4, 70))[generator.integers(4, size=1500)]
    x = regimes + generator.normal(size=regimes.shape)
    blank = np.isnan((log := log_of(blanked(x, 0.2))).state)
    assert error(filled(log)[blank], x[blank]) < 2


def test_a_column_finds_its_twin_among_many():
    x = np.tile(wander(600, [99] * 40), 2) + 0.01 * wander(600, [99] * 80, seed=1)
    filler, rows = fit_filler(log_of(x)), np.where(np.arange(80) == 0, NAN, x)
    assert error(filler.alone(rows).states[:, 0], x[:, 0]) < 0.05


def test_few_rows_do_not_make_columns_look_related():
    x = wander(230, [99] * 30)
    rows = np.where(np.arange(30) == 0, NAN, x[30:])
    assert fit_filler(log_of(x[:30])).alone(rows).states[:, 0].std() < 0.7


def test_sensors_that_take_turns_keep_their_own_past():
    x = wander(2000, [0.1, 0.1])
    log = log_of(np.where(np.arange(2000)[:, None] % 2 == [0, 1], x, NAN))
    assert error(filled(log), x) < 0.15


def test_the_interval_allows_for_a_relation_that_is_not_linear():
    y, noise = wander(8000, [5, 5]).T
    x = np.column_stack([y, y**2 + 0.1 * noise])
    value = td.fit(log_of(x, x[:, 1]), 0.02, basis=td.Polynomial(1), trace=0)
    lower, upper = value.interval(np.where([0, 1], NAN, x[:200]))
    assert np.mean((lower < value(x[:200])) & (value(x[:200]) < upper)) > 0.85


def test_labels_and_counts_are_filled_with_values_that_occur():
    y = wander(3000, [0.05, 0.05])
    mode, count = np.where(y[:, 0] > 0, "on", "off").astype(object), np.round(2 * y[:, 1]) / 10
    load = 5.0 * (mode == "on") + wander(3000, [99], seed=2)[:, 0]
    frame = pd.DataFrame({"load": load, "mode": mode, "count": count})
    frame.loc[5::7, "mode"], frame.loc[3::5, "count"] = None, NAN
    value = td.fit(log := log_of(frame, load), 1, basis=td.Polynomial(1))
    states = value.read(log)
    assert np.mean(states[5::7, 1] == list(map(code_of, mode[5::7]))) > 0.97
    assert set(states[:, 2]) <= set(count)
    assert value.read([[NAN, "on", 0]])[0, 0] == pytest.approx(5, abs=0.3)
    on, off, either = value([[2.5, label, 0] for label in ("on", "off", pd.NA)])
    assert 0.2 < (either - off) / (on - off) < 0.8
    with pytest.raises(td.LogError, match="not seen"):
        value([[NAN, "idle", 0]])


def test_a_column_may_be_blank_before_it_shows_that_it_holds_text():
    learner = td.CTLSTD(td.Polynomial(1), horizon=1)
    for t, label in enumerate([None, "a", None, "b", "a", "b"]):
        learner.update(float(t), {"x": t % 3, "k": label}, 1.0)
    assert learner.value.columns.categories == {"k": ("a", "b")}


def test_a_learner_fills_by_what_followed_an_idle_start():
    x = np.vstack([np.zeros((BLOCK_ROWS, 2)), 50 + wander(BLOCK_ROWS, [1]) * [1, 1]])
    learner = td.CTLSTD(td.Polynomial(1), horizon=1, trace=0).partial_fit(log_of(x, x[:, 0]))
    assert learner.value.read([[NAN, 51]])[0, 0] == pytest.approx(51, abs=0.01)


def test_only_the_readings_can_put_a_row_outside_the_data(value):
    assert value.extrapolated([[NAN, 0.5, NAN], [NAN, 9, NAN]]).tolist() == [False, True]


def test_what_cannot_be_filled_is_named():
    with pytest.raises(td.LogError, match="row 2: x1 is nan"):
        log_of([[1, NAN], [NAN, NAN]])
    with pytest.raises(td.LogError, match="x2 has no reading"):
        td.fit(log_of(wander(50, [1, 1]) * [1, NAN]), 1)
    critic = td.Critic(QUADRATIC.fit(wander(50, [1, 1])), horizon=1)
    with pytest.raises(td.LogError, match="x2 is nan"):
        critic.update(0.0, [1, NAN], 0.0)


def test_a_file_keeps_each_row_with_a_reward_and_a_reading_unless_it_has_actions():
    frame = {"t": range(5), "x": [1, -200, -200, 4, 5], "k": ["a", "b", "", "", "a"]}
    frame |= {"r": [1, 1, 1, 1, NAN], "u": [0, 1, 1, 1, 1]}
    log = td.read_log(frame, "t", ["x", "k"], "r", missing=-200)
    assert (log.time.tolist(), log.provenance.left_out) == ([0, 1, 3], {"no x": 1, "no r": 1})
    assert len(td.read_log(frame, "t", ["x", "k"], "r", action="u", missing=-200)) == 1


def test_control_leaves_out_a_row_with_a_blank_and_does_not_cross_a_lost_action():
    x = [[0, 0], [1, NAN], [2, 2], [3, NAN], [4, 4], [5, 5]]
    log = log_of(x, action=[0, 0, 0, 1, 1, 1])
    assert td.transitions(log, 1).state[:, 0].tolist() == [0, 4]
    assert for_control(log).sample.log.provenance.left_out == {"no x2": 2}


@pytest.mark.parametrize("name", ["automatic", "every_basis"])
def test_a_model_of_format_1_values_a_row_with_a_blank(name):
    value = td.load(Path(__file__).parent / "saved" / f"{name}.v1.tdv")
    states = np.array([value.support.low + value.support.high] * 2) / 2
    states[0, -1] = states[1, 0] = NAN
    assert np.isfinite(value.reader.alone(states).states).all()


def csv_of(log):
    frame = pd.DataFrame(log.state, columns=[*"xyz"])
    return frame.assign(t=log.time, r=log.reward, run=np.arange(len(log)) % 2)


def test_predict_uses_the_past_if_the_file_has_times(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    frame = csv_of(system(400, 0.2))
    frame.loc[9, [*"xyz"]] = NAN
    log = td.read_log(frame, "t", [*"xyz"], "r", "run")
    (value := td.fit(log, 1, basis=QUADRATIC)).save("model")
    for rows, states in ((frame, log), (frame[::-1], log), (frame[[*"xyz"]], log.state)):
        rows.to_csv("new.csv", index=False)
        assert main(["predict", "model", "new.csv"]) == 0
        out, notes = capfd.readouterr()
        answers = pd.read_csv(io.StringIO(out)).set_index(rows.index).sort_index()
        assert answers.loc[9].isna().all()
        assert "1 row has no value" in notes
        assert_allclose(
            answers.drop(9).to_numpy(float).T[:3], [value(states), *value.interval(states)]
        )


def test_a_stream_values_and_learns_alike_across_a_checkpoint(tmp_path):
    log, request = system(150, 0.2), Request(("t",), tuple("xyz"), "r", "run")
    lines = csv_of(log).to_csv(index=False).encode().splitlines()

    def fresh():
        return Progress.start(request, td.CTLSTD(td.Polynomial(1), horizon=1, trace=0))

    whole, first = (Stream(request, fresh(), [], print) for _ in range(2))
    answers = whole.feed(lines).splitlines()
    stop = 100 + int(np.isnan(log.state[99:]).any(axis=1).argmax())  # just before a blank
    early = first.feed(lines[:stop]).splitlines()
    first.save(tmp_path / "checkpoint")
    second = Stream(request, resume(tmp_path / "checkpoint", fresh()), [], print)
    assert early + second.feed(lines).splitlines()[1:] == answers
    assert not any(line.endswith(b",") for line in answers[33:])
    assert second.progress.model().facts.filled_cells == np.isnan(log.state).sum()
