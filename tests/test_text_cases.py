"""Untidy text gives the right rows, from a file and from a pipe."""

import gzip
import tempfile

import pytest
import test_dialect

import tempdiff as td
from tempdiff.logs.tables import open_tables
from tempdiff.stream import Progress, Request, Stream, resume

from_file, from_pipe = test_dialect.from_file, test_dialect.from_pipe


def rows(first, stop):
    return [[k, k % 7 + 0.5, k % 5 + 20] for k in range(first, stop)]


def section(first, stop, names="t x r", separator=",", mark="", end="\n", header=True):
    """Any column but t, x and r holds 9."""
    named = [dict(zip("txr", row, strict=True)) for row in rows(first, stop)]
    cells = [[str(row.get(name.lower(), 9)) for name in names.split()] for row in named]
    lines = [mark + separator.join(names.split())] * header + list(map(separator.join, cells))
    return "".join(line + end for line in lines)


PLAIN, BODY = section(0, 50), section(0, 50, header=False)
SPACED = section(0, 50, separator=" ", header=False)
MORE = section(50, 60, header=False)
XVG = """# Created by gmx energy
@    title "Energies, 2 of them"
@    xaxis  label "Time (ps)"
@TYPE xy
@ view 0.15, 0.15, 0.75, 0.85
@ legend 0.78, 0.8
@ legend length 2
@ s0 legend "Potential"
"""

ABOVE = {
    "monitor": '#{"t_start": 1.5, "env_id": "Pendulum-v1"}\n' + PLAIN,
    "monitor as Python writes it": '#{"a": 1, "b": "c"}\n' + section(0, 50, end="\r\n"),
    **{
        f"line ends {above!r} and {below!r}": f"Pump{above}{above}" + section(0, 50, end=below)
        for above in ("\n", "\r\n", "\r")
        for below in ("\n", "\r\n", "\r")
    },
    "an open quote": '"Pump 4\n' + PLAIN,
    "an open quote in a later cell": 'Pump, "4\n' + PLAIN,
    "text after a quote": '"Pump" 4\n' + PLAIN,
    "a separator for Excel": "sep=;\n" + section(0, 50, separator=";"),
    "a doubled return": section(0, 50, end="\r\r\n"),
    "units": "t,x,r\ns,m3/h,l/100km\n" + BODY,
    "units of one column": "t,x,r\n,°C,\n" + BODY,
    "units of the reward": "t,x,r\n,,kW\n" + BODY,
    "a Markdown fence": f"```csv\n{PLAIN}```\n",
    "a logger's two rows of units": '"TOA5","a"\n"t","x","r"\n"TS","V",""\n"","Avg","Smp"\n' + BODY,
    "a rule and units": "t x r\n(s) (m / s) (kW)\n-----------\n" + SPACED,
    "plot commands": "# t x r\n" + XVG + SPACED + "&\n",
    "a quote in a comment": PLAIN.replace("\n7,", '\n# pipe,"5\n7,'),
    "many commas in a comment": PLAIN.replace("\n7,", "\n# a,b,c,,d\n7,"),
    "trailing empty cells": PLAIN.replace("\n7,", ',,"", ,\n7,'),
    "a comment that names columns": "t x r\n" + SPACED.replace("\n7 ", "\n# t and x are reset\n7 "),
}


@pytest.mark.parametrize("text", ABOVE.values(), ids=ABOVE)
def test_lines_that_are_no_rows(text, from_file, from_pipe):
    assert from_file(text) == rows(0, 50)
    assert from_pipe(text) == (rows(0, 50), [])


@pytest.mark.parametrize(
    "text", [XVG + SPACED + "&\n", "sep=;\n" + BODY.replace(",", ";"), '#{"a": "b"}\n' + BODY]
)
def test_lines_above_rows_with_no_header(text, from_file, from_pipe):
    assert from_file(text, "c1", "c2", "c3") == rows(0, 50)
    assert from_pipe(text, "c1", "c2", "c3") == (rows(0, 50), [])


def test_a_legend_is_no_header(from_file):
    with pytest.raises(td.LogError, match="its columns are 'c1', 'c2', 'c3'"):
        from_file(XVG + SPACED, "c1", "Potential", 1)


@pytest.mark.parametrize("first", ["s,0.5,kW", "0,m,kW", "31Jan2024,m,kW"])
def test_a_row_with_a_reading_is_never_taken_for_units(first, from_file, from_pipe):
    text = f"t,x,r\n{first}\n" + BODY
    with pytest.raises(td.LogError, match="row 1 "):
        from_file(text)
    found, (said,) = from_pipe(text)
    assert (found, said[:14]) == (rows(0, 50), "line 2 skipped")


def test_a_row_of_labels_is_not_units_where_labels_are_all_that_is_read(tmp_path):
    (path := tmp_path / "log.csv").write_text("t,mode\nstart,on\n1,off\n2,on\n")
    found = [table.head[0] for table in open_tables(path, ["mode"], None)]
    assert found == [["start", "on"]]


def test_labels_are_neither_comments_nor_headers(from_file, from_pipe):
    labels = ["@ann", "t", "&", "r"] * 10
    text = "x,t,r\n" + "".join(f"{label},{k},1\n" for k, label in enumerate(labels))
    assert [row[0] for row in from_file(text)] == list(range(40))
    assert from_pipe(text) == (from_file(text), [])


@pytest.mark.parametrize("count", [3, 9000])
@pytest.mark.parametrize("row", ["1,2,3,,9", "1,2,3, ,,,9,", '1,"2,5",3,"",9'])
def test_a_cell_beyond_an_empty_one_is_still_extra(row, count, from_file, from_pipe):
    text = section(0, count) + row + "\n"
    with pytest.raises(td.LogError, match=f"row {count + 1} .* 3 cells"):
        from_file(text)
    said = f"line {count + 2} skipped: it does not have the 3 cells that the header has"
    assert from_pipe(text) == (rows(0, count), [said])


@pytest.mark.parametrize("ends", [("\r\n", "\r"), ("\r\n", "\n"), ("\n", "\r\n"), ("\r", "\n")])
def test_line_ends_that_change_far_down(ends, from_file, from_pipe):
    text = section(0, 9000, end=ends[0]) + section(9000, 9009, end=ends[1], header=False)
    assert from_file(text) == from_pipe(text)[0] == rows(0, 9009)


FIELDS = {"separator": " ", "mark": "#! FIELDS "}
STYLES = {
    "fields": (FIELDS, FIELDS),
    "plain": ({}, {}),
    "spaces": ({"separator": " "}, {"separator": " "}),
    "commented": ({"mark": "# "}, {"mark": "# "}),
    "commented, then plain": ({"mark": "# "}, {}),
    "with a mark and CRLF": ({}, {"mark": "\ufeff", "end": "\r\n"}),
}


def changing(cut, names, styles):
    first, second = styles
    return (
        section(0, cut, "t x r q", **first)
        + section(cut, cut + 40, names, **second)
        + section(cut + 40, cut + 45, "t x r q", **first)
    )


ORDERS = [(5, "t x r q"), (5, "r q x t"), (5, "X T R"), (5, "t a r x q b"), (9000, "t r x q")]
CHANGES = pytest.mark.parametrize(
    "text",
    [
        pytest.param(changing(cut, names, styles), id=f"{style}: {names} at {cut}")
        for style, styles in STYLES.items()
        for cut, names in ORDERS
    ],
)


def all_rows(text):
    return rows(0, text.count("\n") - 3)


@CHANGES
def test_a_later_header_is_followed(text, from_file, from_pipe):
    assert from_file(text) == all_rows(text)
    assert from_pipe(text) == (all_rows(text), [])


def test_rows_that_lack_a_dropped_column_are_counted(tmp_path, from_pipe):
    path = tmp_path / "COLVAR.gz"
    path.write_bytes(gzip.compress(changing(5, "x t", STYLES["fields"]).encode()))
    log = td.read_log(path, "t", "x", "r")
    assert log.time.tolist() == [*range(5), *range(45, 50)]
    assert log.provenance.left_out == {"no r": 40}
    lines = gzip.decompress(path.read_bytes())
    assert from_pipe(lines)[0] == rows(0, 5) + rows(45, 50)


def test_a_header_that_renames_the_time_swaps_no_column(from_pipe):
    assert from_pipe(PLAIN + "time,r,x\n50,20,1\n")[0] == rows(0, 50)


@pytest.mark.parametrize("first", ["t,r,x", "Channels,t,x"])
def test_the_last_header_above_the_rows_counts(first, from_file, from_pipe):
    text = f"{first}\n{PLAIN}"
    assert from_file(text) == from_pipe(text)[0] == rows(0, 50)


def test_a_table_with_another_separator_is_no_title(from_file):
    with pytest.raises(td.LogError, match="different separator"):
        from_file("t;x;r\n-2;1;1\n-1;1;1\n" + PLAIN)


JOINED = "".join(f'"Pump 4\n\nt,x,r\ns,m,kW\n{body}' for body in (BODY, MORE))
UNCLEAR = "t x r\n" + SPACED + "# t and x\n50 1 1\n"


def test_joined_files_may_repeat_titles_and_units(from_file, from_pipe):
    assert from_pipe(JOINED) == (rows(0, 60), [])
    assert from_file(JOINED) == rows(0, 60)


def test_joined_files_from_r(from_file):
    parts = (enumerate(rows(k, k + 3), 1) for k in (0, 3))
    lines = ("".join(f'"{n}" {t} {x} {r}\n' for n, (t, x, r) in part) for part in parts)
    assert from_file("".join('"t" "x" "r"\n' + part for part in lines)) == rows(0, 6)


def test_a_comment_that_could_be_a_header_is_refused(from_file, from_pipe):
    for read in (from_file, from_pipe):
        with pytest.raises(td.LogError, match=r"'# t and x' could be a new header.*FIELDS"):
            read(UNCLEAR)


def test_a_pipe_skips_a_row_cut_short_under_a_later_header(from_pipe):
    found, (said,) = from_pipe(PLAIN + "t,r,x,q\n50,20,1.\n")
    assert (found, said[:15]) == (rows(0, 50), "line 53 skipped")


def test_lines_within_a_quoted_cell_are_its_own(from_file):
    notes = "".join(f'{t},{x},{r},"a\nr,t,x\n# b"\n' for t, x, r in rows(1, 9000))
    assert from_file("t,x,r,note\n0,0.5,20,a\n# c\n" + notes) == rows(0, 9000)


def test_an_open_quote_under_a_later_header_is_refused(from_file):
    with pytest.raises(td.LogError, match=r"row 51 .* open quote"):
        from_file(section(0, 50, "q t x r") + 't,x,r,q\n50,1,1,"a\n51,1,1,b\n')


def test_names_that_differ_only_in_case_may_swap(from_file):
    assert from_file("t,x,X\n0,1,2\nt,X,x\n1,4,3\n", reward="X") == [[0, 1, 2], [1, 3, 4]]


@pytest.mark.parametrize("text", ["t\n0\nt\n1\n", "#! FIELDS t x\n0 5\n#! FIELDS y t\n5 1\n"])
def test_a_header_that_shares_one_name(text, from_file):
    assert from_file(text, state="t", reward=1) == [[0, 0, 1], [1, 1, 1]]


def test_no_copy_of_the_rows_is_left(tmp_path, monkeypatch, from_file):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    assert from_file(JOINED) == rows(0, 60)
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("readings", [("1", "2"), ("on", "off")])
def test_words_for_a_missing_reading(readings, from_file, from_pipe):
    cells = [" Unavailable", "BAD ", *readings] * 12
    text = "t,x,r\n" + "".join(f"{k},{x},{'bad' if k == 2 else 1}\n" for k, x in enumerate(cells))
    found, said = from_pipe(text, missing=("unavailable", " Bad", -9.0))
    assert ([row[0] for row in found], said) == ([k for k in range(3, 48) if k % 4 > 1], [])
    assert len({row[1] for row in found}) == 2


@pytest.mark.parametrize(
    ("time_format", "stamps", "seconds"),
    [
        ("%j/%Y", ["366/2024", "1/2025"], 86400),
        ("%d/%m/%Y %H:%M", ["01/02/2024 23:30", "02/02/2024 00:00"], 1800),
        ("%d%m%y", ["10224", "100224"], 9 * 86400),
        ("%d %b", ["28 Feb", "01 Mar"], 86400),
    ],
)
def test_a_time_format(time_format, stamps, seconds, from_pipe):
    text = "t,x,r\n" + "".join(f"{stamp},1,1\n" for stamp in [*stamps, "99"])
    found, (said,) = from_pipe(text, time_format=time_format)
    assert [row[0] for row in found] == [0, seconds]
    assert said == f"line 4 skipped: t is '99', which does not suit --time-format {time_format!r}"


@pytest.mark.parametrize("time_format", [None, "%d/%d", "%Q"])
def test_an_unreadable_stamp_names_the_option(time_format, from_pipe):
    found, (said,) = from_pipe("t,x,r\n366/2024,1,1\n", time_format=time_format)
    assert (found, "--time-format" in said) == ([], True)


def learned(request, checkpoint, *inputs):
    """The model after each input in turn, each resumed from the last one's checkpoint."""
    for text in inputs:
        progress = Progress.start(request, td.CTLSPE(td.Polynomial(1), horizon=2))
        progress = resume(checkpoint, progress) if checkpoint.exists() else progress
        stream = Stream(request, progress, [], lambda _: None)
        stream.feed(text.encode().splitlines())
        stream.save(checkpoint)
        stream.close(ended=True)
    return progress.rows, progress.model().coefficients.tolist()


@pytest.mark.parametrize("stop", [10, 45])
def test_words_and_a_time_format_survive_a_checkpoint(stop, tmp_path):
    lines = ["t,x,r\n", *(f"{t + 1}/2024,{x if t % 6 else 'Off'},{r}\n" for t, x, r in rows(0, 60))]
    request = Request(("t",), ("x",), "r", missing=("off",), time_unit="d", time_format="%j/%Y")
    whole = learned(request, tmp_path / "whole", "".join(lines))
    assert whole[0] == 50
    for k, rest in enumerate([lines, lines[stop:]]):
        found = learned(request, tmp_path / str(k), "".join(lines[:stop]), "".join(rest))
        assert found == (50, pytest.approx(whole[1]))


@pytest.mark.parametrize(("cut", "stop"), [(5, 3), (5, 20), (5, 40), (40, 60)])
def test_a_checkpoint_remembers_a_later_header(cut, stop, tmp_path):
    request, text = Request(("t",), ("x",), "r"), changing(cut, "r q x t", STYLES["fields"])
    count, coefficients = learned(request, tmp_path / "whole", section(0, cut + 45))
    lines = text.splitlines(keepends=True)
    for k, rest in enumerate([lines, lines[stop:]]):
        found = learned(request, tmp_path / str(k), "".join(lines[:stop]), "".join(rest))
        assert found == (count, pytest.approx(coefficients))


def test_a_pipe_in_another_encoding_names_the_way_out(from_pipe):
    text = section(0, 50, "t x r T°")
    assert from_pipe(text.encode("cp1252")) == (rows(0, 50), [])
    for role in ("state", "reward"):
        with pytest.raises(td.LogError, match=r"header is not UTF-8 .* iconv -f CP1252"):
            from_pipe(text.encode("cp1252"), **{role: "T°"})
    for encoding in ("utf-16-le", "utf-16-be"):
        with pytest.raises(td.LogError, match=r"not UTF-8 .* iconv -f UTF-16"):
            from_pipe(f"\ufeff{text}".encode(encoding))
