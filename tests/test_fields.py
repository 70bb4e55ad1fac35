"""Words for missing, time formats, names with commas, and expressions."""

import numpy as np
import pandas as pd
import pytest
from test_formats import written

import tempdiff as td
from tempdiff.logs.columns import Columns
from tempdiff.logs.read_states import read_states
from tempdiff.logs.tables import fields, open_tables
from tempdiff.logs.tables.names import named_columns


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
    assert rows.unusable == {}
    assert np.isnan(rows.states).tolist() == [[False, True], [True, False]]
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
