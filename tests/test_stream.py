import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import tempdiff as td
from tempdiff.cli import main
from tempdiff.logs.tables.engine import MAX_LINE_BYTES
from tempdiff.stream import Progress, Request, Stream
from tempdiff.stream.following import arrivals

OPTIONS = ["--time", "t", "--state", "x", "--reward", "r", "--horizon", "2"]
OPTIONS += ["--basis", "polynomial:2"]
COMMAND = [sys.executable, "-m", "tempdiff", "stream", *OPTIONS]


def columns(rows):
    noise = np.random.default_rng(0).normal(size=rows + 39)
    x = np.convolve(noise, 0.3 * 0.9 ** np.arange(40), "valid")
    return np.arange(rows) / 8, x, x**2


def lines(rows):
    table = zip(*(column.tolist() for column in columns(rows)), strict=True)
    return ["t,x,r", *(f"{t},{x},{r}" for t, x, r in table)]


def text(rows):
    return "".join(f"{line}\n" for line in rows).encode(errors="surrogateescape")


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Gives the status, the rows written and stderr. The model is saved as m.tdv."""
    monkeypatch.chdir(tmp_path)

    def run(rows, *options):
        (tmp_path / "input").write_bytes(rows if isinstance(rows, bytes) else text(rows))
        with (tmp_path / "input").open() as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            status = main(["stream", *OPTIONS, "-o", "m.tdv", *options])
        out, err = capfd.readouterr()
        return status, [line.split(",") for line in out.splitlines()], err

    return run


def coefficients(path="m.tdv"):
    return td.load(path).coefficients.tolist()


@pytest.mark.parametrize(("method", "kind"), [("ctlspe", td.CTLSPE), ("cttd", td.CTTD)])
def test_a_resumed_stream_is_the_learner_fed_the_whole_log(run, method, kind):
    rows, options = lines(36_000), ["--method", method, "--trace", "1", "--checkpoint", "c"]
    for stop in (10, 17_000, None):
        status, _, err = run(rows[:stop], *options)
    assert (status, err) == (0, "resumed: skipped 16,999 rows that were already read\n")
    whole = kind(td.Polynomial(2), horizon=2, trace=1).partial_fit(td.Log(*columns(36_000)))
    assert coefficients() == coefficients("c") == whole.value.coefficients.tolist()


def test_a_row_is_valued_by_earlier_rows_only(run):
    _, out, _ = run(lines(41))
    t, x, r = columns(41)
    assert out[0] == ["t", "value"]
    assert [row[1] for row in out[1:33]] == [""] * 32
    for first, stop in ((32, 36), (36, 40)):
        past = td.CTLSPE(td.Polynomial(2), horizon=2)
        past.partial_fit(td.Log(t[:first], x[:first], r[:first]))
        values = [float(row[1]) for row in out[1 + first : 1 + stop]]
        assert values == pytest.approx(past.value(x[first:stop]), rel=1e-9)


def machines(rows):
    """Runs that interleave and end, with ISO times, categories, gaps and junk."""
    rng, start = np.random.default_rng(1), np.datetime64("2024-03-01T00:00:00.000")
    made = ["Plant 4", "id;t;x;mode;event", "-;UTC;bar;-;-"]
    for k in range(rows):
        x = "NA" if k % 50 == 0 else f"{rng.normal():.4f}".replace(".", ",")
        mode, event = rng.choice(["on", "off"]), "failed" if k > 9 and rng.random() < 0.1 else ""
        made += [f"m{k % 3};{start + 1100 * k}Z;{x};{mode};{event}"] + ["junk"] * (k % 99 == 0)
    return made


def test_how_the_lines_are_grouped_changes_nothing():
    request = Request(("t",), ("x", "mode"), "1", "id", "event = 'failed'", "2")
    rows, results = text(machines(150)).splitlines(), []
    for size in (len(rows), 7, 2):
        progress, said = Progress.start(request, td.CTLSPE(td.Polynomial(1), horizon="1min")), []
        stream = Stream(request, progress, [], said.append)
        out = b"".join(stream.feed(rows[k : k + size]) for k in range(0, len(rows), size))
        model = progress.model()
        results.append((out, sorted(said), model.coefficients.tolist(), model.facts))
    assert results[0] == results[1] == results[2]
    assert model.facts.left_out["a bad line"] == 2


def test_a_stream_reads_what_the_file_reader_reads(run, tmp_path):
    rows = [row for row in machines(400) if row != "junk" and "UTC" not in row]
    options = ["--state", "x,mode", "--reward", "1", "--episode", "id", "--horizon", "inf"]
    assert run(rows, *options, "--terminal", "event = 'failed'")[0] == 0
    log = td.read_log(tmp_path / "input", "t", ["x", "mode"], 1, "id", "event = 'failed'")
    expected = td.CTLSPE(td.Polynomial(2), horizon=np.inf).partial_fit(log).value
    assert td.load("m.tdv")(log) == pytest.approx(expected(log), rel=1e-6)


def test_bad_lines_are_reported_and_leave_no_mark(run):
    rows = lines(60)
    _, clean, _ = run(rows)
    expected = coefficients()
    bad = ["junk", "0,1,1", "5,oops,1", "5,\udcff,1", "9" * (MAX_LINE_BYTES + 5), "soon,1,1"]
    status, out, err = run([*rows[:41], *bad, "5,1e200,1", "", "# note", "t,x,r", *rows[41:]])
    assert (status, out, coefficients()) == (0, clean, expected)
    causes = ["3 cells", "goes back", "'oops'", "UTF-8", "limit", "'soon'", "limit"]
    *skipped, warning = err.splitlines()
    assert warning.startswith("warning: The log covers only")
    for number, (line, cause) in enumerate(zip(skipped, causes, strict=True), 42):
        assert line.startswith(f"line {number} skipped")
        assert cause in line


def test_an_expression_that_fails_on_one_row_skips_that_row(run):
    status, _, err = run(["t,x,r", "0,1,1", "1,2,-1", "2,1,3", "3,2,2"], "--reward", "r::UTINYINT")
    assert (status, td.load("m.tdv").facts.rows) == (0, 3)
    assert err.startswith("line 3 skipped")


@pytest.mark.parametrize("separator", [";", "\t", "  ", "|"])
def test_separators_and_no_header(run, separator):
    run(lines(20))
    expected, rows = coefficients(), [line.replace(",", separator) + "\r" for line in lines(20)]
    assert run(["\ufeff# " + rows[0].upper(), *rows[1:]])[0] == 0
    assert coefficients() == expected
    assert run(rows[1:], "--time", "c1", "--state", "c2", "--reward", "c3")[0] == 0
    assert coefficients() == expected


def test_missing_states_have_no_value_and_kept_text_is_inert(run):
    rows = [f"{line},ok" for line in lines(35)] + ["5,?,1,=A1", "6,-999,1,-2", "7,1,,@x"]
    _, out, _ = run(rows, "--keep", "ok", "--missing=-999")
    assert out[-3:-1] == [["5", "", "'=A1"], ["6", "", "-2"]]
    assert out[-1][1] != ""
    assert td.load("m.tdv").facts.left_out == {"no r": 1, "no x": 2}


@pytest.mark.parametrize("header", [["t,x,r"], []])
def test_another_input_is_resumed_by_time(run, header):
    rows = lines(30)
    rows.insert(21, rows[20].split(",")[0] + ",0.5,0.25")  # the cut falls between equal times
    run(rows)
    expected = coefficients()
    run(rows[:21], "--checkpoint", "c")
    _, out, err = run([*header, *rows[15:]], "--checkpoint", "c")
    assert "skipped 6 rows" in err
    assert (len(out), coefficients()) == (12, expected)


def test_a_refusal_overwrites_nothing(run, tmp_path):
    rows, checkpoint = lines(20), tmp_path / "c"
    run(rows, "--checkpoint", "c")
    sound, model = checkpoint.read_bytes(), (tmp_path / "m.tdv").read_bytes()
    for saved, given, options, cause in [
        (sound, rows, ["--horizon", "3"], "--horizon 2, and now it is 3"),
        (sound, rows, ["--basis", "polynomial:3"], "--basis"),
        (sound, [*rows[:5], *lines(30)[6:]], [], "lines differ"),
        (sound[:-200], rows, [], "damaged"),
        (model, rows, [], "not a checkpoint"),
    ]:
        checkpoint.write_bytes(saved)
        status, _, err = run(given, "--checkpoint", "c", *options)
        assert status == 1
        assert cause in err
        assert (checkpoint.read_bytes(), (tmp_path / "m.tdv").read_bytes()) == (saved, model)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([], [], "empty"),
        (["t,x,r"], [], "no usable rows"),
        (lines(3), ["--state", "xx"], "did you mean 'x'"),
        (lines(3), ["--terminal", "last"], "cannot know"),
        (lines(3), ["--reward", "nosuch(x)"], "nosuch"),
    ],
)
def test_mistakes_are_named(run, rows, options, cause):
    status, _, err = run(rows, *options)
    assert status == 1
    assert cause in err


def start(*options, **pipes):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | pipes
    return subprocess.Popen([*COMMAND, *options], **pipes)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_kills_and_signals_lose_nothing(run, tmp_path):
    rows = lines(1500)
    run(rows)
    expected = coefficients()
    for stop, sign, every in [(400, "KILL", "0"), (900, "KILL", "0"), (1000, "TERM", "999")]:
        with start("--checkpoint", "c", "--checkpoint-every", every) as process:
            for part in (rows[: stop - 1], rows[stop - 1 : stop]):
                process.stdin.write(text(part))
                process.stdin.flush()
                # The value comes while the input is still open.
                stamp = part[-1].split(",")[0].encode() + b","
                assert any(line.startswith(stamp) for line in process.stdout)
            time.sleep(0.005)
            process.send_signal(signal.Signals[f"SIG{sign}"])
            status = process.wait()
    assert status == 128 + signal.SIGTERM
    assert "skipped 999 rows" in run(rows, "--checkpoint", "c")[2]
    assert coefficients() == expected
    assert list(tmp_path.glob(".*.part")) == []


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    with start("--checkpoint", str(tmp_path / "c")) as process:
        process.stdout.close()
        process.stdin.write(text(lines(20)))
        process.stdin.flush()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert td.load(tmp_path / "c").facts.rows == 20


@pytest.mark.parametrize("option", ["-o", "--checkpoint"])
def test_the_input_is_never_overwritten(run, tmp_path, option):
    status, _, err = run(lines(20), option, "input")
    assert status != 0
    assert "would be overwritten" in err
    assert (tmp_path / "input").read_bytes() == text(lines(20))


@pytest.mark.parametrize("junk", ["0,ERR,1", "0,1,ERR", "0,ERR,ERR"])
@pytest.mark.parametrize("reward", ["r", "-r^2 + t"])
def test_junk_in_the_first_row_is_skipped(junk, reward):
    def outcome(rows, size):
        request, said = Request(("t",), ("x",), reward), []
        progress = Progress.start(request, td.CTLSPE(td.Polynomial(1), horizon=2))
        stream, rows = Stream(request, progress, [], said.append), text(rows).splitlines()
        out = b"".join(stream.feed(rows[k : k + size]) for k in range(0, len(rows), size))
        return out.splitlines()[-40:], progress.model().coefficients.tolist(), said

    header, *rows = lines(40)
    whole, singly = (outcome([header, junk, *rows], size) for size in (99, 1))
    assert whole == singly
    assert whole[:2] == outcome([header, *rows], 99)[:2]
    (said,) = whole[2]
    assert said.startswith("line 2 skipped")
    assert "'ERR'" in said


def test_stopping_among_the_first_rows_decides_nothing(run):
    header, *rows = lines(40)
    run([header, *rows])
    expected, rows = coefficients(), [header, "0,ERR,1", "0,ERR,1", *rows]
    run(rows[:3], "--checkpoint", "c")
    assert "line 3 skipped" in run(rows, "--checkpoint", "c")[2]
    assert coefficients() == expected


def test_a_held_row_that_was_cut_short_is_read_again(run):
    run(lines(40))
    expected = coefficients()
    run(text(lines(10))[:-12], "--checkpoint", "c")
    run(lines(40), "--checkpoint", "c")
    assert coefficients() == expected


def test_a_shorter_replay_loses_no_held_rows(run):
    run(lines(25), "--checkpoint", "c")
    expected = coefficients()
    assert "ends after 15 of its 25 lines" in run(lines(15), "--checkpoint", "c")[2]
    assert coefficients() == coefficients("c") == expected


def test_a_lone_row_is_answered_at_once_and_learned_at_the_end():
    request = Request(("t",), ("x",), "r")
    progress = Progress.start(request, td.CTLSPE(td.Polynomial(1), horizon=2))
    stream = Stream(request, progress, [], pytest.fail)
    assert stream.feed([b"t,x,r", b"0,1,1"]) == b"t,value\n0,\n"
    assert (stream.feed([b"1,2,1"]), progress.rows) == (b"1,\n", 0)
    stream.close(ended=True)
    assert progress.rows == 2


def test_a_word_in_most_of_the_first_rows_is_still_junk(run):
    header, *rows = lines(40)
    _, _, err = run([header, *["0,ERR,1"] * 30, *rows])
    assert (err.count("'ERR'"), td.load("m.tdv").facts.rows) == (30, 40)


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
def test_a_line_ends_wherever_the_reads_do(end):
    data = end.join([b"a", b"", b"b", b""])
    for cut in range(1, len(data)):
        reads = iter([data[:cut], data[cut:], b""])

        def read(_size, reads=reads):
            time.sleep(0.01)
            return next(reads)

        found = [line for batch, _ in arrivals(read) for line in batch]
        assert found == [line + end.strip(b"\n") for line in (b"a", b"", b"b")]


def test_an_expression_sees_the_time(run):
    rows = ["t,x", *(f"2024-01-01T07:{k:02}:00,{k % 3}" for k in range(40))]
    assert run(rows, "--reward", "7", "--horizon", "1h")[0] == 0
    expected = coefficients()
    assert run(rows, "--reward", "hour(t)", "--horizon", "1h")[0] == 0
    assert coefficients() == expected
