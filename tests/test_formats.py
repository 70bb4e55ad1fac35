"""Encodings, file formats, frames, time formats and expressions."""

import bz2
import gc
import gzip
import json
import lzma
import pickle
import re
import subprocess
import sys
import tempfile
import zipfile
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io

import tempdiff as td
from tempdiff.logs.columns import Columns
from tempdiff.logs.read_states import read_states
from tempdiff.logs.tables import fields, open_tables, windows
from tempdiff.logs.tables.names import named_columns


def written(folder, content, name="log.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def stamps(source, time_format, columns=(0,), timezone=None):
    for table in open_tables(source, ["t"], None):
        field = fields.time_field(table, columns, None, timezone, time_format)
        found = fields.fetch(table, {"t": field})["t"]
    return np.datetime_as_string(found, "ms").tolist()


def test_a_column_that_is_mostly_a_word_holds_numbers(tmp_path):
    path = written(tmp_path, "t,x\n" + "0, Unavailable\n" * 1200 + "1,2.5\n")
    for table in open_tables(path, ["x"], None):
        assert table.without_words([], [1]) is table
        cleared = table.without_words(["unavailable"], [0, 1])
        for each in (cleared, cleared.presumed_clean([0, 1])):
            x = fields.fetch(each, {"x": fields.value_field(each, 1)})["x"]
            np.testing.assert_array_equal(x, [np.nan] * 1200 + [2.5])


def test_predict_leaves_out_words_but_carries_them_through():
    frame = {"x": ["1", "off"], "k": pd.Categorical(["off", "a"]), "Temp, F": [3, 4]}
    columns = Columns(("x", "k"), categories={"k": ("a",)}, missing=("OFF",))
    (rows,) = read_states(pd.DataFrame(frame), columns, keep=["x", "Temp", "F"])
    assert rows.unusable == {"the state is missing": 2}
    assert {k: list(v) for k, v in rows.kept} == {"x": ["1", "off"], "Temp, F": ["3", "4"]}


@pytest.mark.parametrize(
    ("time_format", "cell", "stamp"),
    [
        ("%j/%Y", "032/2024", "2024-02-01T00:00:00.000"),
        ("%d%m%y", "010224", "2024-02-01T00:00:00.000"),
        ("%d%m%y", "10224", "2024-02-01T00:00:00.000"),
        ("%Y-W%W-%w", "2024-W05-4", "2024-02-01T00:00:00.000"),
        ("%G-W%V-%u", "2025-W01-1", "2024-12-30T00:00:00.000"),
        ("%Y.%m", "2024.10", "2024-10-01T00:00:00.000"),
        ("%Hh%M:%S.%f", "09h30:01.5", "1970-01-01T09:30:01.500"),
        ("%Y %d %m %H%z", "2024 01 02 03+01:00", "2024-02-01T02:00:00.000"),
    ],
)
def test_a_time_format_reads_what_cannot_be_guessed(tmp_path, time_format, cell, stamp):
    assert stamps(written(tmp_path, f"t,x\n{cell},1\n,2\n"), time_format) == [stamp, "NaT"]


def test_a_time_format_reads_numbers_in_a_frame():
    assert stamps({"t": [10224]}, "%d%m%y") == ["2024-02-01T00:00:00.000"]
    assert stamps({"t": [10224, np.nan]}, "%d%m%y") == ["2024-02-01T00:00:00.000", "NaT"]
    parts = {"t": [2024], "day": [32], "clock": [130]}
    assert stamps(parts, "%Y %j %H%M", [0, 1, 2]) == ["2024-02-01T01:30:00.000"]


@pytest.mark.parametrize("time_format", ["%Q", "dd/mm", "", "%Y %Z", "%Y%", "%d/%m/%Y", None])
def test_a_bad_or_absent_time_format_is_named(time_format):
    with pytest.raises(td.LogError, match=r"time_format \(--time-format\)"):
        stamps({"t": ["day 32 of 2024"]}, time_format)


def test_names_with_commas_are_rejoined():
    names = ["Temp", "F", "Temp, F", "a,b", "a,b,c", "flow"]
    assert named_columns(["temp", "F", "flow"], names) == ["Temp, F", "flow"]
    assert named_columns(["a", "b", "c", "a", "b", "F"], names) == ["a,b,c", "a,b", "F"]
    assert named_columns(["F", "Temp", "Temp, F"], names) == ["F", "Temp", "Temp, F"]
    with pytest.raises(td.LogError, match="double quotes"):
        named_columns(["a", "b"], ["a,b", "a, b"])


def workbook(folder, name="log.xlsx", **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(folder / name)
    return folder / name


def with_sheet_xml(folder, rows):
    """A workbook that no spreadsheet would write."""
    with zipfile.ZipFile(workbook(folder, "seed.xlsx")) as seed:
        parts = {name: seed.read(name).decode() for name in seed.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet] = re.sub(
        "<sheetData.*?(/>|</sheetData>)", f"<sheetData>{rows}</sheetData>", parts[sheet]
    )
    parts[sheet] = parts[sheet].replace("A1:A1", "A1:XFD1048576")
    with zipfile.ZipFile(folder / "log.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        for name, xml in parts.items():
            book.writestr(name, xml)
    return folder / "log.xlsx"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-32", "utf-8"])
@pytest.mark.parametrize(("name", "pack"), [("log.csv", bytes), ("LOG.CSV.GZ", gzip.compress)])
def test_encodings(tmp_path, scratch, encoding, name, pack):
    text = "\ufeff" * encoding.endswith("be") + "t;°C;k\r\n0;1,5;é\r\n1;2,5;€\r\n"
    log = td.read_log(written(tmp_path, pack(text.encode(encoding)), name), "t", ["°C", "k"], 1)
    assert log.state[:, 0].tolist() == [1.5, 2.5]
    assert log.columns.categories == {"k": ("é", "€")}
    assert list(scratch.iterdir()) == []


def test_an_encoding_that_shows_only_far_down(tmp_path, monkeypatch):
    text = "t,k\n" + "".join(f"{t},dry\n" for t in range(30_000)) + "30000,hot °\n"
    log = td.read_log(written(tmp_path, text.encode("cp1252")), "t", "k", 1)
    assert (len(log), log.columns.categories) == (30_001, {"k": ("dry", "hot °")})
    monkeypatch.setattr(windows, "_SMALL_TEXT_BYTES", 0)  # as a huge file is read
    (rows,) = read_states(tmp_path / "log.csv", log.columns, keep=["k"])
    assert rows.kept[0][1][-2:].tolist() == ["dry", "hot °"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n".encode("utf-16"), "log.csv is empty"),
        ("t,x\n0,1\n1,2,°\n".encode("cp1252"), "row 2 of .*log.csv"),
        ("t,x\n0,1\n".encode("utf-16") + b"1", "log.csv is not UTF-8, UTF-16"),
        (bytes(range(256)), "log.csv is not text"),
    ],
)
def test_faults_in_other_encodings_name_the_users_file(tmp_path, scratch, content, message):
    with pytest.raises(td.LogError, match=message) as refusal:
        td.read_log(written(tmp_path, content), "t", "x", 1)
    assert str(scratch) not in str(refusal.value)
    del refusal  # its traceback holds the open table
    gc.collect()
    assert list(scratch.iterdir()) == []


def test_a_workbook_reads_as_its_text_would(tmp_path, scratch):
    rows = [
        ["Pump 4; hall B, west"],
        [],
        [None, "Date", "Time", "Flow\n(l/s)", "On"],
        [None, date(2024, 1, 2), time(23), 1.234, True, None, "a note"],
        [],
        [None, date(2024, 1, 3), time(0), "#N/A", True],
        [None, date(2024, 1, 3), time(1, 30), 1 / 4, False],
        [""],
    ]
    path = workbook(tmp_path, "LOG.XLSX", Notes=[["Date"], ["Time"]], Data=rows)
    log = td.read_log(path, ["Date", "Time"], "Flow (l/s)", "On", time_unit="h")
    assert (log.time.tolist(), log.reward.tolist()) == ([0, 2.5], [1, 0])
    assert log.state[:, 0].tolist() == [1.234, 0.25]
    assert log.provenance.left_out == {"empty row": 1, "no Flow (l/s)": 1}
    assert list(scratch.iterdir()) == []


def test_sheets_with_the_same_columns_are_joined(tmp_path):
    first = [["t", "x"], [timedelta(hours=23), "1,5"], [timedelta(hours=25), "2,5"]]
    path = workbook(tmp_path, Jan=first, Feb=[["x", "t"], [1.234, timedelta(hours=50)]])
    log = td.read_log(path, "t", "x", 1, time_unit="h", max_gap=np.inf)
    assert (log.time.tolist(), log.state[:, 0].tolist()) == ([0, 2, 27], [1.5, 2.5, 1.234])


def test_the_size_that_a_sheet_claims_is_ignored(tmp_path):
    rows = "".join(f"<row><c><v>{t}</v></c><c><v>7</v></c></row>" for t in range(2))
    assert td.read_log(with_sheet_xml(tmp_path, rows), "c1", "c2", "c2").reward.tolist() == [7, 7]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ('<row r="1"><c r="XFD1"><v>1</v></c></row>', "10,000 columns"),
        ('<row r="1"><c r="ZZ1"><v>1</v></c></row><row r="1048576"/>', "unpacks to more"),
        ("<row/>" * 2_000_000, "unpacks to more"),
        ("<row>", "cannot be read as a workbook"),
        ("", "log.xlsx is empty"),
    ],
    ids=["wide", "sparse", "packed", "damaged", "empty"],
)
def test_workbooks_that_are_refused(tmp_path, rows, message):
    with pytest.raises(td.LogError, match=message):
        td.read_log(with_sheet_xml(tmp_path, rows), "t", "x", 1)


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("log.JSONL", str.encode),
        ("service.log", str.encode),
        ("log.ndjson.gz", lambda text: gzip.compress(text.encode("utf-16"))),
    ],
)
def test_json_lines(tmp_path, name, encode):
    rows = [{"t": 10**18 + t, "p": {"x": t, "X": [0]}} for t in range(3000)]
    rows += [{"p": {"x": "2.5"}, "t": 10**18 + 3000, "a/b": True}, {"t": 10**18 + 3001, "p": None}]
    path = written(tmp_path, encode("\r\n".join(map(json.dumps, rows)) + "\r\n\r\n"), name)
    log = td.read_log(path, "t", "p.x", 'coalesce("a/b", 0)')
    assert log.time.tolist() == list(range(3001))
    assert (log.state[-2:, 0].tolist(), log.reward[-2:].tolist()) == ([2999, 2.5], [0, 1])
    assert log.provenance.left_out == {"no p.x": 1}


def test_a_json_number_has_a_decimal_point_whatever_its_text_has(tmp_path):
    path = written(tmp_path, '{"t": 0, "x": "1,5"}\n{"t": 1, "x": 1.234}', "log.jsonl")
    assert td.read_log(path, "t", "x", 1).state[:, 0].tolist() == [1.5, 1.234]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"t": 0}\n{"t": ', "row 2 of .* not a JSON object"),
        ('[{"t": 0}]', "row 1 of .* one whole object on each line"),
        ("\n", "is empty"),
        ("\n".join(f'{{"k{k}": 0}}' for k in range(3000)), "2,000 keys"),
        ('{"t": "' + "0" * 3_000_000 + '"}\n', "longer than the limit"),
        ('{"t":' * 200_000 + "0" + "}" * 200_000, "nested"),
        ('{"' + "k" * 1000 + '": {"t": 0}}', "key longer"),
    ],
    ids=["cut", "array", "empty", "keys", "long", "deep", "name"],
)
def test_json_that_is_refused(tmp_path, text, message):
    with pytest.raises(td.LogError, match=message):
        td.read_log(written(tmp_path, text, "log.json"), "t", "x", 1)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda file: pickle.dump({}, file), "a pickle"),
        (lambda file: np.save(file, [1]), "a NumPy array"),
        (lambda file: np.savez(file, [1]), "a NumPy archive"),
        (lambda file: scipy.io.savemat(file, {"t": 1}), "a MATLAB file"),
        (lambda file: pl.DataFrame({"t": [1]}).write_ipc(file), "a Feather"),
        (lambda file: zipfile.ZipFile(file, "w").close(), "a zip archive"),
        (lambda file: file.write(bz2.compress(b"t")), "packed with bzip2"),
        (lambda file: file.write(lzma.compress(b"t")), "packed with xz"),
        (lambda file: file.write(gzip.compress(b"t")), "packed with gzip"),
        (lambda file: file.write(b"\x89HDF\r\n\x1a\n"), "an HDF5 file"),
        (lambda file: file.write(b"SQLite format 3\0"), "an SQLite database"),
        (lambda file: file.write(b"%PDF-1.7\n"), "a PDF"),
    ],
)
def test_other_formats_are_named(tmp_path, write, name):
    with (tmp_path / "log.csv").open("wb") as file:
        write(file)
    with pytest.raises(td.LogError, match=f"log.csv is {name}"):
        td.read_log(tmp_path / "log.csv", "t", "x", 1)


@pytest.mark.parametrize("name", ["PAR1", "PK", "ORC", "BZh", "CDF", "ARROW1"])
def test_a_column_may_be_named_like_a_signature(tmp_path, name):
    assert len(td.read_log(written(tmp_path, f"{name}\tt\n5\t0\n6\t1\n"), "t", name, 1)) == 2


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
    assert (log.time.tolist(), log.state[:, 0].tolist()) == ([0, 4], [1, 5])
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


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("r // 2", [-2, 0, 1, 1]),
        ("r % 2", [1, 1, 0, 1]),
        ("r//-2 * -2 + MOD(r, -2) + r%-2 - r%-2", [-3, 1, 2, 3]),
        ("2^-r", [8, 0.5, 0.25, 0.125]),
        ("r!=-3", [0, 1, 1, 1]),
        ("r - -1 + ('--' = '/*')::INT", [-2, 2, 3, 4]),
        ("greatest(r, 0)", [0, 1, 2, 3]),
        ("LEAST(2.5, greatest(-r^2, r), 9)", [-3, 1, 2, 2.5]),
        ("greatest(r > 2, r < 0)", [1, 0, 0, 1]),
        ("least(" * 30 + "r" + ", 2)" * 30, [-3, 1, 2, 2]),
        ("greatest(coalesce(r, 7), 0)", [0, 1, 2, 3, 7]),
    ],
)
def test_arithmetic_is_as_in_python_and_a_blank_stays_blank(reward, expected):
    frame = {"t": range(5), "r": [-3, 1, 2, 3, np.nan]}
    assert td.read_log(frame, "t", "t", reward).reward.tolist() == expected


@pytest.mark.parametrize(
    ("reward", "message"), [("r--1", "comment"), ("r /* 2 */", "comment"), ("log(r)", "ln")]
)
def test_expressions_that_would_mislead_are_refused(reward, message):
    with pytest.raises(td.LogError, match=message):
        td.read_log({"t": [0, 1], "r": [1, 2]}, "t", "t", reward)


@pytest.mark.parametrize(
    ("plain", "late"),
    [
        ("00:00:00", "02:00:00+01:00"),
        ("00:00:00.000000", "02:00:00+01:00"),
        ("00:00:00.000000", "00:00:00.000-01"),
        ("00:00:00", "00:00-01"),
    ],
)
@pytest.mark.parametrize(("timezone", "hours"), [(None, 1), ("Asia/Tokyo", 10)])
def test_an_offset_far_down_is_honoured(tmp_path, plain, late, timezone, hours):
    path = written(tmp_path, "t,x\n" + f"2024-01-01 {plain},1\n" * 1100 + f"2024-01-01 {late},1\n")
    *_, first, last = np.array(stamps(path, None, timezone=timezone), "M8[ms]")
    assert np.all(last - first == np.timedelta64(hours, "h"))


def test_a_workbook_with_an_endless_row_is_refused_before_it_is_parsed(tmp_path):
    with zipfile.ZipFile(tmp_path / "log.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", "<row>" + "<c/>" * 600_000)
    with pytest.raises(td.LogError, match="a row past the limit"):
        td.read_log(tmp_path / "log.xlsx", "t", "x", 1)
