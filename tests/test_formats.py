"""Encodings, workbooks, JSON Lines, and formats that are not read."""

import bz2
import gc
import gzip
import json
import lzma
import pickle
import re
import tempfile
import zipfile
from datetime import date, time, timedelta

import numpy as np
import openpyxl
import polars as pl
import pytest
import scipy.io

import tempdiff as td
from tempdiff.logs.read_states import read_states
from tempdiff.logs.tables import windows


def written(folder, content, name="log.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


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


def test_a_workbook_with_an_endless_row_is_refused_before_it_is_parsed(tmp_path):
    with zipfile.ZipFile(tmp_path / "log.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/worksheets/sheet1.xml", "<row>" + "<c/>" * 600_000)
    with pytest.raises(td.LogError, match="a row past the limit"):
        td.read_log(tmp_path / "log.xlsx", "t", "x", 1)
