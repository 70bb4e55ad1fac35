"""Logs that would give a wrong answer if read naively, and their innocent look-alikes."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import tempdiff as td
from tempdiff.logs import chunks
from tempdiff.logs.tables import windows

LINE = td.Polynomial(1)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def wander(rng, *shape, memory=0.9):
    """Series of unit variance, down the first axis."""
    return lfilter([math.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=shape), axis=0)


def average(log, **options):
    return td.average_reward(log, basis=LINE, **options).mean


def log_with_gaps(gaps, reward):
    return td.Log(np.append(0, np.cumsum(gaps[:-1])), reward, reward)


@pytest.mark.parametrize(("cycles", "on", "jitter"), [(300, 65, 0), (300, 65, 200), (2, 4000, 0)])
def test_silence_while_idle(rng, cycles, on, jitter):
    running = np.tile(np.arange(on + 1) < on, cycles)
    gaps = np.where(running, 1, 8.6 * on + rng.uniform(-jitter, jitter, len(running)))
    log = log_with_gaps(gaps, running * rng.normal(10, 0.3, len(running)))
    with pytest.raises(td.LogError, match="reward_held"):
        average(log)
    assert_allclose(
        average(log, reward_held=True), log.reward[:-1] @ gaps[:-1] / log.time[-1], 0.02
    )


def test_idle_spells_with_a_heartbeat(rng):
    running = np.tile(np.arange(75) < 65, 100)
    with pytest.raises(td.LogError, match="reward_held"):
        average(log_with_gaps(np.where(running, 1, 56), running * rng.normal(10, 0.3, 7500)))


def test_a_market_that_closes_on_its_busiest_minute(rng):
    minute = np.tile(np.arange(78), 60)
    volume = rng.normal(1, 0.1, len(minute)) + 5 * (minute == 77)
    mean = average(log_with_gaps(np.where(minute == 77, 211, 1), volume))
    assert abs(mean - 1) < 0.05


@pytest.mark.parametrize("nights", [1, 3, 200])
def test_nights_that_begin_at_any_reading_are_outages(rng, nights):
    gaps = np.ones(20_000)
    gaps[len(gaps) // (nights + 1) :: len(gaps) // (nights + 1)] = 40_000 / nights
    summary = td.fit(log_with_gaps(gaps, wander(rng, len(gaps))), 10, basis=LINE).summary()
    share = 100 * gaps[:-1][gaps[:-1] > 1].sum() / gaps[:-1].sum()
    assert f"{share:.1f}% of the elapsed time was cut; the longest gap kept is 1 time" in summary
    assert f"Outages take {share:.1f}% of the log's time" in summary


def switch(rng, marker):
    """Spells of 0 and 100, with four outages of three days that begin at 100."""
    gaps, power = rng.exponential(600, 800), (100 * (np.arange(800) % 2)).astype(object)
    power[100::200], gaps[100::200] = marker, 3 * 86400
    seen = power != marker
    truth = power[:-1][seen[:-1]] @ gaps[:-1][seen[:-1]] / gaps[:-1][seen[:-1]].sum()
    return pd.DataFrame({"t": np.append(0, gaps.cumsum()[:-1]), "power": power}), truth


@pytest.mark.parametrize(
    ("marker", "missing"), [("", None), ("Unavailable", "unavailable"), (-1, [-1, "off"])]
)
def test_no_reading_is_held_across_a_marked_outage(rng, tmp_path, marker, missing):
    frame, truth = switch(rng, marker)
    frame.to_csv(tmp_path / "log.csv", index=False)
    log = td.read_log(tmp_path / "log.csv", "t", "power", "power", missing=missing)
    result = td.average_reward(log)
    assert abs(result.mean - truth) < 0.5
    assert result.relative_value.facts.outages == 4
    assert_allclose(result.relative_value.facts.gaps.time_cut, 12 * 86400)


def test_a_word_for_missing_is_unknown_to_an_expression(rng):
    frame, truth = switch(rng, -1)
    frame["s"], frame["x"] = frame.power.map({0: "off", 100: "on", -1: "Bad"}), np.arange(800) % 2
    log = td.read_log(frame, "t", "x", "100 * (s = 'on')::INT", None, "s < 'a'", missing="bad")
    assert not log.terminal.any()
    assert abs(td.average_reward(log).mean - truth) < 0.5


def test_a_short_lapse_in_regular_held_rows_is_bridged():
    x = np.where(np.isin(np.arange(100), [5, *range(40, 60)]), np.nan, -np.arange(100))
    log = td.read_log({"t": np.arange(100), "x": x}, "t", "x", "x", reward_held=True)
    assert (log.time[log.closing].tolist(), log.state[log.closing].tolist()) == ([40], [[-39]])


def read_readings(values, role="state", **options):
    frame = {"t": np.arange(len(values)), "x": values, "y": np.arange(len(values)) % 3}
    roles = {"state": "y", "reward": 1} | {role: "x"}
    return td.read_log(frame, "t", **roles, **options)


@pytest.mark.parametrize("role", ["state", "reward"])
@pytest.mark.parametrize(
    ("code", "rows"),
    [
        *((code, 50) for code in (-999.9, -99.99, -200, 99, 6999, -999.25, 8888, 6553.5)),
        *((code, 1) for code in (-9999, 999.9, -32768, 2147483647, 9.96921e36)),
    ],
)
def test_a_code_is_known_by_its_digits_and_its_gap(rng, role, code, rows):
    x = rng.normal(20, 2, 2000)
    x[100 : 100 + rows] = code
    with pytest.raises(td.LogError, match=r"row 101 .*--missing=") as refusal:
        read_readings(x, role)
    advised = str(refusal.value).split("--missing=")[1].split(")")[0]
    assert len(read_readings(x, role, missing=advised.split(","))) == 2000 - rows


def test_every_code_of_a_column_is_named_at_once(rng):
    x = np.append(rng.normal(20, 2, 2000), [-9999, -999.9, -999.9, 9999]).astype(np.float32)
    with pytest.raises(td.LogError, match=r"--missing=unavailable,-9999,-999\.9,9999"):
        read_readings(x, missing="unavailable")


def test_a_code_among_flags_whole_degrees_or_dry_days(rng):
    rain = rng.exponential(2, 500) * (rng.random(500) < 0.2)
    for body, code, role in [(np.arange(99) % 2, -9999, "state"), (rain, -9999, "reward")]:
        with pytest.raises(td.LogError, match="missing"):
            read_readings(np.append(body, code), role)
    with pytest.raises(td.LogError, match="--missing=-200,65535"):
        read_readings(np.append(rng.integers(18, 25, 500), [-200, 65535]), missing=-200)


def innocent_columns():
    rng = np.random.default_rng(0)
    near_20, rare = rng.normal(20, 2, 2000), rng.random(2000) < 0.03
    amounts = rng.uniform(1, 50, 2000)
    return {
        "spikes": ("state", np.append(near_20, [-812.4, 5031.7])),
        "a lone round spike": ("state", np.append(near_20, [-200, 1000])),
        "a heavy tail": ("state", np.append(np.round(rng.pareto(1, 300)).clip(0, 700), [999] * 2)),
        "saturation": ("state", np.round(rng.normal(900, 80, 2000)).clip(0, 999)),
        "counts": ("state", rng.binomial(20, 0.5, 2000) - 15.0),
        "flags": ("state", np.where(rare, 999.0, 0)),
        "prices": ("state", np.append(rng.integers(5, 60, 2000) - 0.01, 999.99)),
        "huge numbers": ("state", 1e22 * rng.pareto(1, 2000)),
        "a rare penalty": ("reward", np.where(rare, -999.0, 0)),
        "a rare penalty among others": ("reward", np.where(rare, -100, amounts)),
        "rare payoffs": ("payoff", np.append(rare * amounts, [-1000, -1000, 9999])),
    }


@pytest.mark.parametrize("name", innocent_columns())
def test_real_extremes_are_not_codes(name):
    role, values = innocent_columns()[name]
    assert len(read_readings(values, role)) == len(values)


@pytest.mark.parametrize("arrangement", ["in order", "shuffled", "with lost rows"])
def test_a_forgotten_episode(rng, arrangement):
    x, time = wander(rng, 2000, 5), np.arange(2000).repeat(5)
    x = (rng.permuted(x, axis=1) if arrangement == "shuffled" else x).ravel()
    kept = rng.random(len(x)) > 0.3 * (arrangement == "with lost rows")
    with pytest.raises(td.LogError, match="--episode"):
        td.fit(td.Log(time[kept], x[kept], x[kept]), 20)


def test_long_form_is_refused_with_the_way_to_read_it(rng):
    frame = {"t": np.arange(2000) // 2, "tag": np.tile(["flow", "temp"], 1000)}
    frame["value"] = rng.normal([20, 60], 1, (1000, 2)).ravel()
    with pytest.raises(td.LogError, match="pivot"):
        average(td.read_log(frame, "t", "value", "value"))
    mean = average(td.read_log(frame, "t", "flow", "flow", pivot=("tag", "value")))
    assert abs(mean - 20) < 3 / math.sqrt(1000)


@pytest.mark.parametrize("kind", ["smooth", "white", "a switch", "old and new values"])
def test_coarse_stamps_are_one_series(rng, kind):
    time, x = np.arange(6000) // 5, wander(rng, 6000, memory=0.9 * (kind == "smooth"))
    if kind == "a switch":
        time, x = rng.exponential(0.5, 6000).cumsum().round(), np.arange(6000) % 2
    if kind == "old and new values":
        time, x = np.arange(6000) // 2, x[np.arange(1, 6001) // 2]
    summary = td.fit(td.Log(time, x, x), 5, basis=LINE, reward_held=True).summary()
    repeats = 100 * np.mean(np.diff(time, prepend=-1) == 0)
    assert f"{round(repeats, 1):g}% of the rows repeat a stamp" in summary


def countdowns(rng, runs=60):
    left = np.concatenate([np.arange(n, -1, -1) for n in rng.integers(20, 40, runs)])
    time = np.datetime64("2024-03-01T00:00") + np.arange(len(left))
    return time, left


@pytest.mark.parametrize("runs", [1, 60])
@pytest.mark.parametrize("method", ["auto", "ctlstd"])
def test_a_clock_that_was_not_yet_set(rng, method, runs):
    time, left = countdowns(rng)
    time[np.flatnonzero(np.roll(left == 0, 1))[:runs]] = np.datetime64("1970-01-01")
    log = td.Log(time, left, 1, terminal=left == 0, time_unit="min")
    assert_allclose(td.fit(log, math.inf, method=method)([15, 30]), [15, 30], rtol=0.01)


@pytest.mark.parametrize(("seconds", "calendar"), [(600, False), (86400 * 20, True)])
def test_a_clock_that_was_not_yet_set_in_an_event_log(rng, seconds, calendar):
    time = (1.7e9 + rng.exponential(seconds, 200).cumsum()).astype(np.int64) * (np.arange(200) > 0)
    log = td.Log(time.astype("datetime64[s]") if calendar else time, *[np.arange(200) % 2] * 2)
    with pytest.raises(td.LogError, match=r"row 1: .*max_gap"):
        average(log)


def test_heavy_tailed_waits_between_events_are_kept(rng):
    log = log_with_gaps(rng.pareto(0.9, 2000), np.arange(2000) % 2)
    assert td.fit(log, 10, basis=LINE).facts.outages == 0


@pytest.mark.parametrize("gaps", [[400_000], [3000], [50_000, 9000]])
@pytest.mark.parametrize("method", ["auto", "ctlstd"])
def test_an_outage_is_not_counted_as_life(rng, gaps, method):
    time, left = countdowns(rng, 1000)
    for k, gap in enumerate(gaps):
        time[np.flatnonzero(left == 10)[-9 - k] :] += gap
    log = td.Log(time, left, 1, terminal=left == 0, time_unit="min")
    assert_allclose(td.fit(log, math.inf, method=method)([15, 30]), [15, 30], rtol=0.01)


def test_many_gaps_that_dwarf_a_life_are_refused(rng):
    time, left = countdowns(rng, 200)
    time += 1000 * np.cumsum((left == 10) & (rng.random(len(left)) < 0.3))
    log = td.Log(time, left, 1, terminal=left == 0, time_unit="min")
    with pytest.raises(td.LogError, match="max_gap"):
        td.fit(log, math.inf)
    assert_allclose(td.fit(log, math.inf, max_gap=10)([15]), 15, rtol=0.01)


@pytest.mark.parametrize(("steps", "prize"), [((-0.1, -0.01, -0.03), 100), ((-1, -10), 10)])
def test_a_prize_that_few_runs_win(rng, steps, prize):
    left = countdowns(rng)[1]
    won = (left == 0) & (rng.random(len(left)) < 0.2)
    reward = np.where(won, prize, rng.choice(steps, len(left)))
    with pytest.raises(td.LogError, match="payoff"):
        td.fit(td.Log(np.arange(len(left)), left, reward, terminal=left == 0), 50)


def test_short_runs_that_end_at_random_are_not_a_table_of_units(rng):
    time, ends = rng.exponential(size=3000).cumsum(), rng.random(3000) < 0.3
    life = td.fit(td.Log(time, wander(rng, 3000), 1, terminal=ends), math.inf, basis=LINE)([0])
    assert abs(life - 1 / 0.3) < 3 / 0.3 / math.sqrt(600)


def test_weekends_and_late_endings_are_life(rng):
    time = np.arange(2000) + 48 * (np.arange(2000) // 120)
    log = td.Log(time, wander(rng, 2000), 1, terminal=np.arange(2000) % 97 == 96)
    assert td.fit(log, math.inf, basis=LINE).facts.outages == 0
    time = np.tile([*range(50), 2000], 2)
    log = td.Log(time, np.ones(102), 1, np.arange(102) // 51, time == 2000)
    assert_allclose(td.fit(log, math.inf, basis=td.Polynomial(0))([1]), 2000)


@pytest.mark.parametrize("method", ["auto", "ctlstd"])
@pytest.mark.parametrize(("each", "spread", "last"), [(0, 0, 1), (-1, 0, 20), (0, 1, -100)])
def test_a_reward_on_the_terminal_row_is_not_lost(rng, method, each, spread, last):
    left = countdowns(rng)[1]
    reward = np.where(left == 0, last, rng.normal(each, spread, len(left)))
    rows = (np.arange(len(left)), left, reward, None, left == 0)
    with pytest.raises(td.LogError, match="payoff"):
        td.fit(td.Log(*rows), 50, method=method)
    paid = td.fit(td.Log(*rows[:2], 0, *rows[3:], payoff=reward * (left == 0)), 50, method=method)
    assert_allclose(paid([10]), last * math.exp(-10 / 50), rtol=0.02)


@pytest.mark.parametrize("last", [0, 1, np.nan])
def test_a_filler_on_the_terminal_row_is_no_payoff(rng, last):
    left = countdowns(rng)[1]
    log = td.Log(np.arange(len(left)), left, np.where(left == 0, last, 1), terminal=left == 0)
    assert_allclose(td.fit(log, math.inf, basis=LINE)([15]), 15)


@pytest.mark.parametrize("quiet", ["", "0"])
def test_an_event_or_a_text_id_in_only_one_file(tmp_path, quiet):
    (tmp_path / "1.csv").write_text(f"id,t,x,ev\n7,0,1,{quiet}\n7,1,2,{quiet}\n")
    (tmp_path / "2.csv").write_text(f"id,t,x,ev\n7,2,3,failed\nB9,0,1,{quiet}\nB9,1,1,{quiet}\n")
    log = td.read_log(tmp_path / "*.csv", "t", "x", 1, "id", "ev='failed'")
    assert log.terminal.tolist() == [0, 0, 1, 0, 0]
    assert log.episode_labels[log.episode].tolist() == ["7", "7", "7", "B9", "B9"]


def test_a_category_that_one_file_never_fills(tmp_path):
    (tmp_path / "1.csv").write_text("t,mode\n0,\n1,\n")
    (tmp_path / "2.csv").write_text("t,mode\n2,on\n3,off\n")
    log = td.read_log(tmp_path / "*.csv", "t", "mode", 1)
    assert (log.columns.categories, log.time.tolist()) == ({"mode": ("off", "on")}, [2, 3])


def test_an_event_or_a_text_id_in_only_one_chunk(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "LONG_LOG_NUMBERS", 1000)
    monkeypatch.setattr(windows, "_WINDOW_CELLS", 1)
    frame = pd.DataFrame({"id": "7", "t": np.arange(4000), "x": wander(rng, 4000), "ev": ""})
    frame.loc[2500, "ev"], frame.loc[3900:, "id"] = "failed", "B9"
    frame.to_parquet(tmp_path / "log.parquet")
    options = {"reward": "x", "episode": "id", "terminal": "ev='failed'"}
    scanned = td.scan_log(tmp_path / "log.parquet", "t", "x", **options)
    assert not isinstance(scanned, td.Log)
    facts = td.fit(scanned, 10, basis=LINE).facts
    assert (facts.endings, facts.steps) == (1, 3997)


def test_the_summary_says_what_terminal_last_assumes(rng):
    time, left = countdowns(rng)
    frame = {"t": time.astype(np.int64), "x": left, "id": np.cumsum(np.roll(left == 0, 1))}
    for terminal, says in (("last", True), ("x = 0", False)):
        value = td.fit(td.read_log(frame, "t", "x", 1, "id", terminal), math.inf, basis=LINE)
        assert ("assumes that the run goes on" in value.summary()) == says
