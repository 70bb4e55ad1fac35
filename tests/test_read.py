"""Files and frames, saved in the ways that people save them, give the log that they hold."""

import gzip
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tempdiff as td

CLEAN = "t,x,r\n0,1.5,1200.5\n0.5,-2.25,3\n2,4,5\n"
BODY = CLEAN.partition("\n")[2]
LONG = "".join(f"{k},{k % 7},{k % 5}\n" for k in range(1500))  # longer than the head


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, time="t", state="x", reward=1, **options):
    Path("log.csv").write_bytes(text.encode())
    return td.read_log("log.csv", time, state, reward, **options)


def stamps(*times):
    return "t,x\n" + "".join(f'"{time}",{k}\n' for k, time in enumerate(times))


def assert_clean(log):
    assert log.time.tolist() == [0, 0.5, 2]
    assert log.state[:, 0].tolist() == [1.5, -2.25, 4]
    assert log.reward.tolist() == [1200.5, 3, 5]


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": " " + CLEAN.replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "capitals": "T , X , R\n" + BODY,
    "title": "Pump 4\n\n\n" + CLEAN,
    "title with CRLF and a mark": ("\ufeffPump 4\n\n\n" + CLEAN).replace("\n", "\r\n"),
    "mark before blank lines": "\ufeff\n\n" + CLEAN,
    "title of two lines in one cell": '"Pump 4\nhall B",,\n' + CLEAN,
    "inches in the title": '5" pipe\n' + CLEAN,
    "blank lines": CLEAN.replace("\n", "\n\n  \n"),
    "empty rows and columns": CLEAN.replace("\n", ",,\n") + ",,,,\n",
    "commented header": "# Pump 4\n# t,x,r\n" + BODY,
    "comments between rows": CLEAN.replace("\n2", "\n# a\n% b\n// c\n#1,1,1\n2"),
    "header repeated at a restart": "#! FIELDS t x r\n0 1.5 1200.5\n.5 -2.25 3\n"
    "#! FIELDS t x r\n2 4 5\n",
    "write.csv": '"","t","x","r"\n"1",0,1.5,1200.5\n"2",0.5,-2.25,3\n"3",2,4,5\n',
    "write.table": '"t" "x" "r"\n"1" 0 1.5 1200.5\n"2" 0.5 -2.25 3\n"3" 2 4 5\n',
    "newest first": "t,x,r\n2,4,5\n0.5,-2.25,3\n0,1.5,1200.5\n",
    "line break in a cell": 't,x,r,note\n0,1.5,1200.5,"a\nb"\n0.5,-2.25,3\n2,4,5,c\n',
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_ways_of_saving(text):
    assert_clean(read(text, reward="r"))


def test_no_header():
    assert_clean(read(BODY, "c1", "c2", "c3"))


def test_gzip_parquet_and_globs():
    Path("log.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    pd.read_csv("log.csv.gz").to_parquet("log.parquet")
    for number, line in zip((2, 9, 10), BODY.splitlines(), strict=True):
        Path(f"part{number}.csv").write_text(f"t,x,r\n{line}\n")
    for source in ("log.csv.gz", "log.parquet", "part*.csv"):
        assert_clean(td.read_log(source, "t", "x", "r"))


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, lambda frame: frame.set_index("t"), pl.from_pandas, pa.table]
)
def test_frames(convert):
    time = pd.Timestamp("2024-03-31 01:00", tz="Europe/Rome") + pd.to_timedelta([0, 0.5, 2], "h")
    frame = pd.DataFrame({"t": time, "x": [1.5, -2.25, 4], "r": [1200.5, 3, 5]})
    assert_clean(td.read_log(convert(frame), "t", "x", "r", time_unit="h"))


def test_names_that_differ_only_in_case():
    frame = pd.DataFrame({"t": [0, 1], "X": [5, 6], "x": [1, 2]})
    frame.to_parquet("log.parquet")
    for source in (frame, "log.parquet"):
        assert td.read_log(source, "t", ["x", "X"], 1).state.tolist() == [[1, 5], [2, 6]]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S,123", "%Y-%m-%d %H:%M:%S +0100", "%Y%m%d%H%M"),
        *("%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H:%M:%S", "%b %d, %Y %H:%M"),
        *("%d-%b-%y %H:%M", "%a %b %d %H:%M:%S %Y", "%Y-%m-%d_%H-%M-%S"),
    ],
)
def test_date_spellings(spelling):
    times = (datetime(2024, 1, 12, 18) + timedelta(hours=hours) for hours in (0, 9, 18))
    log = read(stamps(*(time.strftime(spelling) for time in times)), time_unit="h")
    assert log.time.tolist() == [0, 9, 18]


def test_day_and_month_are_never_guessed():
    text = stamps("01/02/2024", "01/03/2024")
    with pytest.raises(td.LogError, match="day_first"):
        read(text)
    assert read(text, day_first=True, time_unit="d").time[1] == 29
    assert read(text, day_first=False, time_unit="d").time[1] == 1


def test_date_and_time_in_two_columns():
    log = read("d;h;x\n30/03/2004;23.00.00;1\n31/03/2004;01.00.00;2\n", ["d", "h"], time_unit="h")
    assert log.time.tolist() == [0, 2]


def test_offsets_and_nanoseconds():
    log = read(stamps("2024-03-31T01:00:00+01:00", "2024-03-31T03:00:00.000000007+02:00"))
    assert log.time[1] == pytest.approx(3600 + 7e-9, abs=1e-11)
    assert read(stamps(17 * 10**17, 17 * 10**17 + 1)).time.tolist() == [0, 1]


@pytest.mark.parametrize("order", [1, -1])
def test_the_repeated_hour(order):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"][::order]
    text = stamps(*(f"2024-10-27 {clock}" for clock in clocks))
    assert read(text, timezone="Europe/Rome", time_unit="h").time.tolist() == [
        0,
        0.5,
        1,
        1.5,
        2,
        2.5,
    ]


def test_repeated_stamps_keep_their_order():
    assert read(stamps(0, 1, 1, 2)).state[:, 0].tolist() == [0, 1, 2, 3]


def test_a_restart():
    text = stamps(0, 1, 2, 3, 2, 3, 4)
    with pytest.raises(td.LogError, match=r"row 5 .*--restarts split"):
        read(text)
    assert read(text, restarts="split").episode.tolist() == [0, 0, 0, 0, 1, 1, 1]


def test_words_for_nothing_are_counted():
    cells = ["1", "NA", "N/A", "null", "?", ".", "-", "", "2"]
    log = read("t,x\n" + "".join(f"{k},{cell}\n" for k, cell in enumerate(cells)))
    assert log.time.tolist() == [0, 8]
    assert log.provenance.left_out == {"no x": 7}


def test_a_code_for_missing_values():
    text = "t,x\n" + "".join(f"{k},{-200 if k % 10 == 3 else k}\n" for k in range(50))
    with pytest.raises(td.LogError, match="--missing=-200"):
        read(text)
    assert read(text, missing=-200).provenance.left_out == {"no x": 5}
    assert len(read(text, missing=[])) == 50


@pytest.mark.parametrize("text", ['t,x\n0,"1,234"\n1,"2,345"\n', "t;x\n0;1.234\n1;2.345\n"])
def test_an_unclear_mark_needs_the_option(text):
    with pytest.raises(td.LogError, match="--decimal"):
        read(text)
    assert {read(text, decimal=mark).state[0, 0] for mark in ".,"} == {1.234, 1234}


def test_untidiness_far_down_a_clean_file():
    log = read(f"t,x,r\n{LONG}# paused\n1500,NA,1\n1501,9\n")
    assert (len(log), log.state[-1, 0], log.provenance.left_out) == (1501, 9, {"no x": 1})


def test_text_that_first_appears_far_down():
    log = read(f"t,x,r,event\n{LONG}1500,1,1,failed\n", terminal="event = 'failed'")
    assert np.flatnonzero(log.terminal).tolist() == [1500]


def test_episodes_keep_their_spelling():
    log = read("t,x,run\n0,1,1.1\n0,2,1.10\n1,3,1.1\n1,4,1.10\n", episode="run", terminal="last")
    assert log.episode.tolist() == [0, 1, 0, 1]
    assert log.terminal.tolist() == [False, False, True, True]


FAULTS = {
    "is empty": "",
    "no usable rows": "t,x\n",
    "no column 'x'": "t,y\n0,1\n",
    "2 columns called 'x'": "t,x,x\n0,1,2\n",
    "row 1501 .* 'about 3'": f"t,x,r\n{LONG}1500,about 3,1\n",
    "row 1501 .* 3 cells": f"t,x,r\n{LONG}1500,3,1,5\n",
    "row 2 .* open quote": 't,x,note\n0,1,a\n1,2,"b\n2,3,c\n3,4,d\n',
    "row 3 .* 'Total'": stamps("2024-01-01", "2024-01-02", "Total"),
    "both 'Open' and 'open'": "t,x\n0,open\n1,Open\n",
}


@pytest.mark.parametrize(("message", "text"), FAULTS.items(), ids=FAULTS)
def test_faults_are_named(message, text):
    with pytest.raises(td.LogError, match=message):
        read(text)


@pytest.mark.parametrize("source", [np.zeros((3, 2)), [[0, 1], [1, 2]]])
def test_arrays_are_sent_to_log(source):
    with pytest.raises(td.LogError, match="use Log"):
        td.read_log(source, "t", "x", 1)


SENSORS = "t,x,p.x,flow (l/s),status\n0,1,5,2,open\n1,2,6,3,shut\n"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("flow (l/s)", [2, 3]),
        ('p.x * X + "flow (l/s)"', [7, 15]),
        ("status = 'shut'", [0, 1]),
        ("CASE WHEN x > 1 THEN 1 / x ELSE -x END", [-1, 0.5]),
    ],
)
def test_expressions(expression, expected):
    assert read(SENSORS, reward=expression).reward.tolist() == expected


@pytest.mark.parametrize(
    "expression",
    [
        *("(SELECT 1)", "read_text('log.csv')", "x FROM 'log.csv'", "sum(x)", "lag(x) OVER ()"),
        *("unnest([1, 2])", "1; SELECT 2", "x + y"),
    ],
)
def test_an_expression_sees_only_its_row(expression):
    with pytest.raises(td.LogError, match=r"^reward "):
        read(SENSORS, reward=expression)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        *[("-x^2", -9), ("ln(exp(-x**2))", -9), ("-2^x", -8), ("-(x + 1)^2", -16)],
        *[("1 + 2 * -x^2", -17), ("-(x^2)^2", -81), ("-abs(x)^2 / 2", -4.5), ("-0.5^2 * x", -0.75)],
        *[("(-x)^2", 9), ("(-2)^2 * x", 12), ("1 - x^2", -8), ("pow(-x, 2)", 9), ("-(-x)^2", -9)],
        *[("(-x^2)^2", 81), ("((-x))^2", 9), ("(-x^2)", -9), ("-(2)^2 * x", -12)],
    ],
)
def test_a_power_comes_before_a_minus(expression, expected):
    assert read("t,x\n0,3\n", reward=expression).reward[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        *[("f IS NOT NULL", [0, 1]), ("upper(f) IS NULL", [1, 0]), ("y IS NULL", [1, 0])],
        *[("ifnull(f, 'ok') = 'ok'", [1, 0]), ("f = 'worn'", [0, 1]), ("f = ''", [1, 0])],
    ],
)
def test_empty_text_is_null_and_can_still_be_compared(expression, expected):
    assert read("t,x,f,y\n0,1,,\n1,2,worn,3\n", reward=expression).reward.tolist() == expected


@pytest.mark.parametrize("expression", ["-x^2^2", "2 ** -x ** 2", "+-x^2"])
def test_a_chain_of_powers_needs_brackets(expression):
    with pytest.raises(td.LogError, match="add brackets"):
        read(CLEAN, reward=expression)


def test_max_suggests_greatest():
    with pytest.raises(td.LogError, match="greatest"):
        read(CLEAN, reward="max(x,0)")


@pytest.mark.parametrize("timezone", [None, "Europe/Rome"])
def test_an_expression_sees_the_local_time(timezone):
    text = stamps("30/01/2024 07:00", "30/01/2024 19:30")
    assert read(text, reward="hour(t)", timezone=timezone).reward.tolist() == [7, 19]
    assert read(CLEAN, reward="2 * t").reward.tolist() == [0, 1, 4]


MISREADINGS = {
    "5 cells": "# step t x wind speed\n0 0.0 5 30\n1 0.5 6 31\n",
    "3 cells": "t,x,r\n0,10,20,30\n5,11,21,31\n17,12,22,32\n",
    "'0%'.* remove the unit": "t,x\n" + "".join(f"{k},{10 * k}%\n" for k in range(11)),
    "row 1 .* such as BST": stamps("2024-06-01 12:00:00 BST", "2024-06-01 13:00:00 BST"),
    "row 1501 .* such as BST": stamps(
        *["2024-03-31 00:30:00 GMT"] * 1500, "2024-03-31 02:30:00 BST"
    ),
    "the day or the year comes first": stamps("24/01/05", "24/01/06", "24/01/07"),
    "the day or the month or the year": stamps("11.01.05", "11.01.06"),
    "cross midnight": stamps("23:58", "23:59", "00:00", "00:01"),
}


@pytest.mark.parametrize(("message", "text"), MISREADINGS.items(), ids=MISREADINGS)
def test_what_could_be_misread_is_refused(message, text):
    with pytest.raises(td.LogError, match=message):
        read(text)


def test_unquoted_row_names_count_from_one():
    assert_clean(read("t x r\n1 0 1.5 1200.5\n2 0.5 -2.25 3\n3 2 4 5\n", reward="r"))


@pytest.mark.parametrize(
    ("times", "options", "seconds"),
    [
        (("24/01/05", "24/01/06"), {"year_first": True}, 86400),
        (("24/01/05", "24/01/06"), {"day_first": True}, 365 * 86400),
        (("202312", "202401"), {}, 31 * 86400),
        (("0 days 00:00:00", "1 days 00:00:01.500000"), {}, 86401.5),
        (("00:58.5", "61:00"), {}, 3601.5),
        (("00:58", "01:00"), {}, 120),
        (("2024-06-01 12:00:00 UTC", "2024-06-01 12:00:05 GMT"), {}, 5),
    ],
)
def test_the_gap_between_two_stamps(times, options, seconds):
    assert read(stamps(*times), **options).time.tolist() == [0, seconds]


def test_last_rows_of_several_files():
    for unit in (1, 2):
        Path(f"unit{unit}.csv").write_text(stamps(10 * unit, 10 * unit + 1))
    for restarts in ("error", "split"):
        with pytest.raises(td.LogError, match="--episode filename"):
            td.read_log("unit*.csv", "t", "x", 1, terminal="last", restarts=restarts)
    log = td.read_log("unit*.csv", "t", "x", 1, "filename", "last")
    assert (log.episode.tolist(), log.terminal.tolist()) == ([0, 0, 1, 1], [0, 1, 0, 1])


def test_an_integer_may_be_a_label_or_a_constant():
    frame = pd.DataFrame([[0, 5, 7], [1, 6, 8]])
    with pytest.raises(td.LogError, match="reward='2' for the column"):
        td.read_log(frame, 0, 1, 2)
    assert td.read_log(frame, 0, 1, "2").reward.tolist() == [7, 8]
    assert td.read_log(frame, 0, 1, 2.0).reward.tolist() == [2, 2]


def test_a_log_shares_no_memory_with_its_source():
    arrays = {name: np.arange(3.0) for name in "txr"}
    logs = [td.read_log(arrays, "t", "x", "r"), td.Log(*arrays.values())]
    for values in arrays.values():
        values[:] = -1
    for log in logs:
        assert log.time.tolist() == log.state[:, 0].tolist() == log.reward.tolist() == [0, 1, 2]
