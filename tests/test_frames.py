"""Nothing is lost from frames and Parquet."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tempdiff as td
from tempdiff.logs.columns import Columns
from tempdiff.logs.read_states import read_states
from tempdiff.logs.tables import windows


def test_a_folder_adds_a_column_but_replaces_none(tmp_path):
    (folder := tmp_path / "x=7" / "site=a%20b" / "r=2.5").mkdir(parents=True)
    pd.DataFrame({"t": [0, 1], "x": [1, 2]}).to_parquet(folder / "part-0")
    log = td.read_log(folder / "part-0", "t", ["x", "site"], "r")
    assert (log.state[:, 0].tolist(), log.reward.tolist()) == ([1, 2], [2.5, 2.5])
    assert log.columns.categories == {"site": ("a b",)}


def test_no_column_shadows_one_of_ours(tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "_WINDOW_CELLS", 1)
    names = ["file_row_number", "position", "ragged", "filename", "c1", "c0", "ns0", "cells"]
    frame = pd.DataFrame({name: np.arange(2500.0) * k + 9000 for k, name in enumerate(names)})
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    for source in (tmp_path / "log.parquet", tmp_path / "log.jsonl", frame, pl.from_pandas(frame)):
        parts = [rows.states for rows in read_states(source, Columns(tuple(names)))]
        np.testing.assert_array_equal(np.concatenate(parts), frame)


def in_every_form(frame, folder):
    frame.to_parquet(folder / "pandas.parquet")
    pl.from_pandas(frame).write_parquet(folder / "polars.parquet")
    backed = pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype)
    frames = [frame, dict(frame.items()), backed, pl.from_pandas(frame), pa.table(frame)]
    return [*frames, folder / "pandas.parquet", folder / "polars.parquet"]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_durations_keep_their_unit(tmp_path, unit):
    frame = pd.DataFrame(
        {"k": pd.Categorical([*"aba"]), "t": np.array([1, "NaT", 4], f"m8[{unit}]")}
    )
    for source in in_every_form(frame, tmp_path):
        assert td.read_log(source, "t", "k", 1, time_unit=unit).time == pytest.approx([0, 3])


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_stamps_keep_their_nanoseconds_and_their_zone(tmp_path, zone):
    t = pd.to_datetime([10**18 + 1, 10**18 + 4]).tz_localize(zone)
    origin = td.Log(t.tz_localize("Europe/Rome") if zone is None else t, [1, 2], 1).timebase.origin
    for source in in_every_form(pd.DataFrame({"t": t, "x": [1, 2]}), tmp_path):
        log = td.read_log(source, "t", "x", 1, time_unit="ns", timezone="Europe/Rome")
        assert (log.time[1], log.timebase.origin) == (pytest.approx(3), origin)


def test_codes_in_single_precision(tmp_path):
    frame = pd.DataFrame({"t": [0, 1, 2], "x": np.float32([1, -999.9, 2])})
    for source in in_every_form(frame, tmp_path):
        assert td.read_log(source, "t", "x", 1, missing=[-999.9]).state[:, 0].tolist() == [1, 2]


@pytest.mark.parametrize(
    "odd", [[0.4, 2.6], [Decimal("0.4"), "2.6"], [np.float64(0.4), 2.6, True, pd.NA]]
)
def test_every_object_counts(odd):
    x = np.array([0] * 2501 + odd + [0] * 2500, dtype=object)
    frame = {"t": np.arange(len(x)), "x": x}
    for source in (frame, pd.DataFrame(frame)):
        assert td.read_log(source, "t", "x", 1).state[2501:2503, 0].tolist() == [0.4, 2.6]


def test_stamps_that_are_objects_keep_their_nanoseconds():
    frame = {"t": list(pd.to_datetime([1, None, 4], utc=True)), "x": [1, 2, 3]}
    assert td.read_log(frame, "t", "x", 1, time_unit="ns").time == pytest.approx([0, 3])


def test_a_duration_too_long_for_nanoseconds_is_refused():
    with pytest.raises(td.LogError, match="292 years"):
        td.read_log({"t": np.array([0, 150_000], "m8[D]"), "x": [1, 2]}, "t", "x", 1)


def test_masked_cells_are_missing():
    def masked(values, row):
        return np.ma.array(values, mask=np.arange(5) == row)

    t = masked(np.arange(5).astype("M8[D]"), 1)
    frame = {"t": t, "x": masked([1, 2, 3, 4, 5], 2), "k": masked([*"aaaba"], 3)}
    log = td.read_log(frame, "t", ["x", "k"], 1, time_unit="d")
    assert log.time.tolist() == [0, 2, 3, 4]
    assert np.argwhere(np.isnan(log.state)).tolist() == [[1, 0], [2, 1]]
    with pytest.raises(td.LogError, match="row 2"):
        td.Log(t, np.arange(5), 1)


def test_unusual_pandas_columns():
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "band": pd.cut([0.2, np.nan, 1.2], [0, 0.5, 1.5]),
            "z": [1j, 2, 3],
            "sparse": pd.arrays.SparseArray([0, 0, 4.5]),
            "id": pd.array([10**18, None, 10**18 + 1], "Int64"),
            "things": [{}, np.ones(2), len],
        }
    )
    log = td.read_log(frame, "month", "band", "sparse", time_unit="d")
    assert (log.time.tolist(), log.reward.tolist()) == ([0, 60], [0, 4.5])
    assert log.columns.categories == {"band": ("(0.0, 0.5]", "(0.5, 1.5]")}
    assert td.read_log(frame, "id", "sparse", 1).time.tolist() == [0, 1]
    with pytest.raises(td.LogError, match="reward 'z'"):
        td.read_log(frame, "month", "sparse", "z")


def test_polars_needs_neither_pyarrow_nor_pandas():
    script = """
import sys
sys.modules.update(pyarrow=None, pandas=None)
import polars as pl, tempdiff as td
frame = pl.DataFrame({"t": pl.Series([0, 2000], dtype=pl.Duration("ms")), "k": ["a", "b"]})
frame = frame.with_columns(none=None, nones=[None], long=pl.lit(1, pl.Int128))
print(td.read_log(frame.lazy(), "t", "k", "k = 'a'").time.tolist())
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "[0.0, 2.0]\n", ran.stderr
