"""Logs in chunks and on a cluster give the answer that they give in memory."""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import GRID, ou_rows, steered_log

import tempdiff as td
from tempdiff.cli import main
from tempdiff.logs import chunks
from tempdiff.logs.scan import scan_log
from tempdiff.logs.tables import windows

COLUMNS = {"time": "t", "state": "x", "reward": "x * x", "episode": "unit", "terminal": "end"}
OPTIONS = [word for name, column in COLUMNS.items() for word in (f"--{name}", column)]


@pytest.fixture
def frame():
    rows = ou_rows(120_000, gap=0.01, runs=3, ending=1e-4)
    x = rows["state"][:, 0].copy()
    x[[5, 50_000]] = np.nan
    return pd.DataFrame(
        {"t": rows["time"], "x": x, "unit": rows["episode"], "end": rows["terminal"]}
    )


@pytest.fixture
def small_memory(monkeypatch):
    monkeypatch.setattr(chunks, "LONG_LOG_NUMBERS", 100_000)
    monkeypatch.setattr(chunks, "_STRETCH_ROWS", 2000)
    monkeypatch.setattr(chunks, "_MOST_STRETCHES", 16)
    monkeypatch.setattr(windows, "_WINDOW_CELLS", 85_000)
    monkeypatch.setattr(windows, "_SMALL_TEXT_BYTES", 1000)


@pytest.mark.usefixtures("small_memory")
@pytest.mark.parametrize("method", ["auto", "ctlstd", "cttd"])
@pytest.mark.parametrize("name", ["log.parquet", "log.csv"])
def test_a_file_in_chunks_gives_the_answer_in_memory(frame, tmp_path, method, name):
    path = tmp_path / name
    frame.to_parquet(path) if name.endswith("parquet") else frame.to_csv(path, index=False)
    scanned = scan_log(path, **COLUMNS)
    assert len(list(scanned)) > 5
    found, expected = (
        td.fit(log, 1, method=method) for log in (scanned, td.read_log(path, **COLUMNS))
    )
    assert_allclose(found(GRID), expected(GRID), rtol=1e-7)
    assert found.facts.left_out == expected.facts.left_out == {"no x": 2}


def test_the_sample_changes_no_fixed_span_and_barely_moves_the_automatic_fit(frame):
    log = td.read_log(frame, **COLUMNS)
    exact = [td.fit(each, 1, basis=td.Polynomial(3)) for each in (log, chunks.Chunks.cut(log))]
    assert_allclose(exact[0](GRID), exact[1](GRID), rtol=1e-7)
    lower, upper = td.fit(log, 1).interval(GRID, level=0.5)
    value = td.fit(chunks.Chunks.cut(log), 1)(GRID)
    assert np.all((lower < value) & (value < upper))


@pytest.mark.usefixtures("small_memory")
def test_chunks_keep_their_row_numbers_and_may_be_empty(frame, tmp_path, capsys):
    path, model = str(tmp_path / "log.parquet"), str(tmp_path / "model")
    frame.loc[30_000:70_000, "x"] = np.nan
    frame.to_parquet(path)
    assert main(["fit", path, *OPTIONS, "--horizon", "1", "-o", model]) == 0
    capsys.readouterr()
    assert main(["predict", model, path]) == 0
    values = np.genfromtxt(capsys.readouterr().out.splitlines()[1:], delimiter=",", usecols=0)
    assert_array_equal(np.isnan(values), frame.x.isna())
    assert_allclose(values[frame.x.notna()], td.load(model)(frame.dropna()))
    frame.loc[99_999, "t"] = 0
    frame.to_parquet(path)
    assert main(["fit", path, *OPTIONS, "--horizon", "1"]) == 1
    assert "row 100000" in capsys.readouterr().err


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


@pytest.mark.parametrize("method", ["auto", "ctlspe"])
def test_a_cluster_agrees_on_runs_that_cross_files(client, frame, tmp_path, method):
    for k in range(3):
        frame[40_000 * k : 40_000 * (k + 1)].to_parquet(tmp_path / f"part{k}.parquet")
    arguments = ["fit", str(tmp_path / "*.parquet"), *OPTIONS, "--horizon", "1", "--method", method]
    address, model = client.scheduler.address, str(tmp_path / "model")
    before = sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
    assert main([*arguments, "--scheduler", address, "-o", model]) == 0
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > before
    expected = td.fit(td.read_log(frame, **COLUMNS), 1, method=method)
    assert_allclose(td.load(model)(GRID), expected(GRID), rtol=1e-9)


def test_a_worker_may_die_midway(client, frame, tmp_path):
    marker, parent = tmp_path / "killed", os.getpid()

    def deadly(states):
        if os.getpid() != parent and not marker.exists():
            marker.touch()
            os._exit(1)
        return np.hstack([states, states**2])

    log = td.read_log(frame, **COLUMNS)
    value = td.fit(log, 1, basis=deadly, scheduler=client)
    assert marker.exists()
    assert_array_equal(value.coefficients, td.fit(log, 1, basis=deadly).coefficients)


def test_a_sequential_learner_refuses_a_scheduler(frame):
    with pytest.raises(td.LogError, match="scheduler"):
        td.fit(td.read_log(frame, **COLUMNS), 1, method="cttd", scheduler="tcp://127.0.0.1:1")


@pytest.mark.usefixtures("small_memory")
def test_what_no_single_chunk_shows_is_still_noticed(frame, tmp_path):
    path = tmp_path / "log.parquet"
    frame.loc[100_000:, "x"] = np.nan
    frame.to_parquet(path)
    left_out = td.fit(scan_log(path, **COLUMNS), 1, method="ctlstd").facts.left_out
    assert left_out["no x"] == td.read_log(path, **COLUMNS).provenance.left_out["no x"]
    frame.loc[[100, 40_000, 80_000], "x"] = -9999
    frame.to_parquet(path)
    with pytest.raises(td.LogError, match="--missing=-9999"):
        scan_log(path, **COLUMNS)


def unrewarded(log):
    return td.Log(log.time, log.state, 0.0)


CONTROL = {
    "average_reward": lambda log: [td.average_reward(log).mean],
    "history": lambda log: td.fit(log, 1, history=True)(unrewarded(steered_log(50, 0.2, seed=1))),
    "evaluate": lambda log: td.evaluate(log, lambda x: -0.5 * x, 1.0)(GRID),
    "improve": lambda log: td.improve(log, 1.0, goal="min", basis=td.Polynomial(2))(GRID),
    "lqr": lambda log: td.lqr(log, 1, 1).gain,
    "transitions": lambda log: td.transitions(log, 1.0).reward,
}


@pytest.mark.parametrize("noise", [0.0, 0.2])
@pytest.mark.parametrize("verb", CONTROL)
def test_every_verb_takes_a_log_on_disk(verb, noise, tmp_path, request):
    log, path = steered_log(120_000, noise), tmp_path / "log.parquet"
    columns = {"t": log.time, "x1": log.state[:, 0], "r": log.reward, "u1": log.action[:, 0]}
    pd.DataFrame(columns).to_parquet(path)
    in_memory = CONTROL[verb](log)
    request.getfixturevalue("small_memory")
    scanned = scan_log(path, "t", "x1", reward="r", action="u1")
    assert len(list(scanned)) > 5
    # Choices come from a fifth of the rows, and the sums from all: far closer than a fifth gets.
    # These two also fit a model of the past, or of the noise, to that fifth.
    modelled = verb == "history" or (verb == "improve" and noise)
    tolerance = 0.1 if modelled else 0.03 if noise else 0.004
    assert_allclose(CONTROL[verb](scanned), in_memory, atol=tolerance)


def seasons(generator, rows):
    time = np.arange(rows)
    x = 2 * np.sin(time * np.pi / 12) + generator.normal(size=rows)
    return pd.DataFrame({"t": time, "x": x}), {"reward": "x"}, 6


def fleet(generator, rows):
    """A noisy sensor shows the wear of units, whose rows interleave."""
    lives = generator.integers(20, 60, rows // 40)
    unit, age = np.arange(len(lives)).repeat(lives), np.concatenate(list(map(np.arange, lives)))
    x = (age / lives[unit]) ** 2 + 0.3 * generator.normal(size=len(age))
    frame = pd.DataFrame({"t": age, "x": x, "unit": unit, "end": age == lives[unit] - 1})
    columns = {"reward": 1, "episode": "unit", "terminal": "end"}
    return frame.iloc[np.argsort(age + 5 * unit, kind="stable")], columns, np.inf


def customers(generator, rows):
    """Each buys at its own pace, which only its past shows."""
    counts = 2 + generator.poisson(generator.gamma(2, 15, rows // 32))
    time = np.concatenate([[0, *np.sort(generator.uniform(0, 300, n - 2)), 300] for n in counts])
    unit = np.arange(len(counts)).repeat(counts)
    frame = pd.DataFrame({"t": time, "x": unit % 3, "unit": unit, "paid": 1.0 * (time < 300)})
    return frame, {"payoff": "paid", "episode": "unit", "reward_held": True}, 30


@pytest.mark.parametrize("kind", [seasons, fleet, customers])
def test_the_past_helps_a_log_on_disk_as_much_as_one_in_memory(kind, tmp_path, monkeypatch):
    generator, path = np.random.default_rng(0), tmp_path / "log.parquet"
    frame, columns, horizon = kind(generator, 4000)
    later = td.read_log(kind(generator, 4000)[0], "t", "x", **columns)
    frame.to_parquet(path)
    in_memory = td.fit(td.read_log(frame, "t", "x", **columns), horizon)
    for name, limit in [("LONG_LOG_NUMBERS", 1000), ("_STRETCH_ROWS", 500), ("_MOST_STRETCHES", 4)]:
        monkeypatch.setattr(chunks, name, limit)
    monkeypatch.setattr(windows, "_WINDOW_CELLS", 2500)
    scanned = scan_log(path, "t", "x", **columns)
    assert len(list(scanned)) > 2
    assert len(scanned.sample.log) < 0.7 * len(frame)
    rows, returns, expected = in_memory.forecasts(later)
    found, alone = td.fit(scanned, horizon)(later)[rows], in_memory(later.state[rows])
    errors = np.mean((np.array([found, expected, alone]) - returns) ** 2, axis=1)
    assert errors[0] < min(1.1 * errors[1], 0.75 * errors[2])


@pytest.mark.usefixtures("small_memory")
def test_rows_lost_among_held_actions_are_not_stepped_over(tmp_path):
    log, path = steered_log(120_000), tmp_path / "log.parquet"
    frame = pd.DataFrame({"t": log.time, "x": log.state[:, 0], "u": log.action[:, 0]})
    frame.loc[[50_000, 90_000], "x"] = np.nan
    frame.to_parquet(path)
    assert len(td.transitions(scan_log(path, "t", "x", reward=1.0, action="u"), 1.0)) == 119_995
