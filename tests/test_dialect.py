"""A table gives the same rows from a file, a pipe, a frame and Parquet, or a clear refusal."""

import io
import math
from itertools import product

import duckdb
import numpy as np
import pandas as pd
import pytest

import tempdiff as td
from tempdiff.logs.tables.dialect import Numerals
from tempdiff.stream import Progress, Request, Stream
from tempdiff.stream.following import arrivals

COUNT = 48  # more than a pipe holds back
READINGS = np.random.default_rng(0).uniform(1000, 3000, COUNT).round(2)
MONTHS = np.datetime64("2021-11") + np.arange(COUNT)
DAYS = np.datetime64("2024-01-20") + np.arange(COUNT)


def table(separator=",", header="t x r", times=None, states=None, end="\n", marks=",."):
    """`marks` are the thousands mark, which is used only in `states`, and the decimal mark."""
    times = [k / 4 for k in range(COUNT)] if times is None else times
    states = READINGS if states is None else states
    rows = [(t, x, k % 3 + 0.5) for k, (t, x) in enumerate(zip(times, states, strict=True))]
    cells = [[str(cell).translate(str.maketrans(",.", marks)) for cell in row] for row in rows]
    quoted = [[f'"{cell}"' if separator in cell else cell for cell in row] for row in cells]
    return "".join(separator.join(row) + end for row in [header.split(), *quoted] if row)


def compact(dates, suffix=""):
    return [str(date).replace("-", "") + suffix for date in dates]


def encoded(text):
    return text if isinstance(text, bytes) else text.encode()


@pytest.fixture
def from_file(tmp_path):
    def read(text, time="t", state="x", reward="r", **options):
        (tmp_path / "log.csv").write_bytes(encoded(text))
        return contents([td.read_log(tmp_path / "log.csv", time, state, reward, **options)])

    return read


@pytest.fixture
def from_pipe(monkeypatch):
    """Gives the rows that reach the learner, and the reports of skipped lines."""

    def read(text, time="t", state="x", reward="r", **options):
        request, logs, said = Request((time,), (state,), reward, **options), [], []
        monkeypatch.setattr(td.CTLSPE, "partial_fit", lambda _, log: logs.append(log))
        progress = Progress.start(request, td.CTLSPE(td.Polynomial(1), horizon=2))
        stream = Stream(request, progress, [], said.append)
        for lines, _ in arrivals(io.BytesIO(encoded(text)).read):
            stream.feed(lines)
        stream.close(ended=True)
        return contents(logs), [message for message in said if "skipped" in message]

    return read


def contents(logs):
    return [row for g in logs for row in np.column_stack([g.time, g.state, g.reward]).tolist()]


GROUPED = [f"{x:,.2f}" for x in READINGS]
ALIKE = {
    **{f"separator {mark!r}": table(mark) for mark in (",", ";", "\t", "|", "  ")},
    **{f"decimal commas, {mark!r}": table(mark, marks=".,") for mark in (",", ";", "\t", "|", " ")},
    **{f"line end {end!r}": table(end=end) for end in ("\r", "\r\n")},
    **{
        f"thousands {marks}": table(";", states=GROUPED, marks=marks)
        for marks in (".,", " ,", "'.")
    },
    "quoted thousands": table(states=GROUPED),
    "thousands that another column explains": table(
        ";", states=[f"{x:,.0f}" for x in READINGS], marks=".,"
    ),
    "months": table(times=compact(MONTHS)),
    "days": table(times=compact(DAYS)),
    "hours": table(times=compact(DAYS, "13")),
    "seconds": table(times=compact(DAYS, "134501")),
    "a count that starts like a month": table(times=range(202401, 202401 + COUNT)),
    "nanoseconds": table(times=range(17 * 10**17, 17 * 10**17 + COUNT)),
    "ISO dates": table(times=DAYS),
    "labels": table(states=["NA", "on", "off", "none"] * 12),
    "a label after numbers": table(states=["1", "on", "off", "idle"] * 12),
    "words for nothing": table(states=["NA", 1, "", 2, "#N/A", 3] * 8),
    "a state that starts late": table(states=[""] * 40 + ["on", "off"] * 4),
    "a late fraction": "t;x;r\n" + "".join(f"{k};{k};1{',5' * (k > 40)}\n" for k in range(COUNT)),
    "titles": "Pump 4; hall B\n\nx against t\n" + table(),
    "a mark and capitals": "\ufeff" + table(header="T X R"),
    "comments": "# t and x\n" + table().replace("\n2.0,", "\n# a\n% b\n// c\n#2,1,1\n \n,,\n2.0,"),
    "a commented header": "# " + table(),
    "named fields": "#! FIELDS " + table(" "),
    "row names": "t x r\n" + "".join(f'"{k + 1}" {k} {k % 5} 1\n' for k in range(COUNT)),
    "a commented row": "n,t,x,r\n"
    + "".join(f"{'#' * (k % 9 == 0)}{k},{k},1,1\n" for k in range(48)),
}


@pytest.mark.parametrize("text", ALIKE.values(), ids=ALIKE)
def test_a_pipe_reads_what_a_file_does(text, from_file, from_pipe):
    assert from_pipe(text) == (from_file(text), [])


# Each spelling of a time, and whether a pipe reads it without being given the format.
STAMPS = {None: True, "%Y-%m-%dT%H:%M:%S": True, "%Y-%m-%d %H:%M:%S%z": True, "%Y%m%d%H%M": True}
STAMPS |= dict.fromkeys(["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%b %d, %Y %H:%M"], False)
WAYS = [",;\t| ", ".,", STAMPS, ["utf-8", "utf-8-sig", "cp1252", "utf-16"], ["\n", "\r\n", "\r"]]


def every_pair(ways):
    """Combinations among which any two choices meet."""
    combinations, met = list(product(*ways)), set()
    for k in np.random.default_rng(0).permutation(len(combinations)):
        pairs = set(product(enumerate(combinations[k]), repeat=2))
        if not pairs <= met:
            met |= pairs
            yield combinations[k]


@pytest.mark.parametrize(("separator", "decimal", "stamp", "encoding", "end"), [*every_pair(WAYS)])
def test_one_result_from_every_source(
    separator, decimal, stamp, encoding, end, from_file, from_pipe, tmp_path
):
    rng, names = np.random.default_rng(1), ("t", "T (°C)", "r")
    seconds = 60.0 * np.append(0, rng.integers(1, 900, COUNT - 1).cumsum())
    expected = np.column_stack([seconds, READINGS, rng.normal(size=COUNT).round(4)]).tolist()
    frame = pd.DataFrame(expected, columns=names)
    if stamp:
        frame["t"] = pd.Timestamp("2024-01-10", tz="Europe/Rome") + pd.to_timedelta(seconds, "s")
    text = frame.to_csv(
        sep=separator, decimal=decimal, date_format=stamp, lineterminator=end, index=False
    )
    frame.to_parquet(tmp_path / "log.parquet")
    for source in (frame, tmp_path / "log.parquet"):
        assert contents([td.read_log(source, *names)]) == expected
    assert from_file(text.encode(encoding), *names) == expected

    if encoding.startswith("utf-8"):
        text = text.encode(encoding)
    else:
        with pytest.raises(td.LogError, match=f"iconv -f {encoding.upper()} "):
            from_pipe(text.encode(encoding), *names)
    if not STAMPS[stamp]:
        rows, said = from_pipe(text, *names)
        assert (rows, ["--time-format" in message for message in said]) == ([], [True] * COUNT)
    assert from_pipe(text, *names, time_format=None if STAMPS[stamp] else stamp) == (expected, [])


@pytest.mark.parametrize("separator", list(",;\t| "))
@pytest.mark.parametrize("title", ["", "Pump\n"])
def test_no_header(separator, title, from_file, from_pipe):
    text = title + table(separator, header="", marks=",." if separator in ", " else ".,")
    assert from_pipe(text, "c1", "c2", "c3") == (from_file(table()), [])
    assert from_file(text, "c1", "c2", "c3") == from_file(table())


def test_a_point_groups_thousands_beside_a_decimal_comma(from_file, from_pipe):
    text = "t;x;r\n0;1.234;0,5\n"
    assert from_pipe(text)[0] == from_file(text) == [[0, 1234, 0.5]]


@pytest.mark.parametrize(
    "text", ['t,x,r\n0,"1,234",1\n', "t;x;r\n0;1.234;1\n", "t;x;r\n1.234;0;1\n"]
)
def test_an_unclear_mark_needs_the_option(text, from_file, from_pipe):
    with pytest.raises(td.LogError, match="--decimal"):
        from_file(text)
    rows, (said,) = from_pipe(text)
    assert rows == []
    assert "--decimal" in said
    for mark in ".,":
        assert from_pipe(text, decimal=mark) == (from_file(text, decimal=mark), [])


def test_a_mark_that_only_later_rows_explain(from_file, from_pipe):
    text = "t;x;r\n" + "".join(f"{k};1.234;1\n" for k in range(40)) + "40;1.234,5;1\n"
    rows, said = from_pipe(text)
    assert (rows, len(said)) == ([], 41)
    assert all("--decimal" in message for message in said)
    assert from_pipe(text, decimal=",") == (from_file(text), [])


def test_a_time_is_never_a_code_for_a_missing_value(from_file, from_pipe):
    options = {"reward": "r + t", "missing": (1.0,)}
    rows = from_file(table(), **options)
    assert len(rows) == COUNT
    assert from_pipe(table(), **options) == (rows, [])


@pytest.mark.parametrize("row", [0, 40])
def test_two_spellings_of_a_label(row, from_file, from_pipe):
    states = ["idle", "on"] * 24
    states[row] = "IDLE"
    with pytest.raises(td.LogError, match="both 'IDLE' and 'idle'"):
        from_file(table(states=states))
    rows, (said,) = from_pipe(table(states=states))
    assert len(rows) == COUNT - 1
    assert said.startswith(f"line {row + 2} skipped: x has both 'idle' and 'IDLE'")


@pytest.mark.parametrize(
    "numerals", [Numerals("."), Numerals(","), Numerals(None), Numerals(None, either_mark=True)]
)
def test_python_and_sql_read_a_cell_alike(numerals):
    wholes = ["", "0", "1", "12", "1.234", "1,234", "1 234", "1'234", "1.234.567", "12,34", "1_0"]
    endings = ["", ".", ".5", ",5", ".567", ",567", "e3", ",5E-2", "%"]
    cells = [*map("".join, product(["", "-", "+", "−"], wholes, endings)), "NA", "True", "inf", "x"]

    def number(cell):
        try:
            return numerals.number(cell)
        except ValueError:
            return None

    query = f"SELECT cell, {numerals.sql('cell')} FROM unnest(?) AS cells(cell)"
    for cell, expected in duckdb.execute(query, [cells]).fetchall():
        found = number(cell)
        assert found == expected or (math.isnan(found or 0) and math.isnan(expected or 0)), cell
