"""Files, pipes, signals, consoles and caches, as users' systems have them."""

import errno
import glob
import io
import json
import os
import runpy
import signal
import stat
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import matplotlib as mpl
import numpy as np
import pytest
from oracle import LEARNERS, ou_log, ou_rows, steered_log
from test_stream import OPTIONS, lines, run, text  # noqa: F401

import tempdiff as td
from tempdiff.cli import main

# ruff: noqa: F811

TEMPDIFF = [sys.executable, "-m", "tempdiff"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files or signals")


@pytest.fixture
def value(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_bytes(text(lines(9000)))
    value = td.fit(td.read_log("log.csv", "t", "x", "r"), 2, basis=td.Polynomial(2))
    value.save("m.tdv")
    return value


MODELS = {
    **{
        name: lambda log, make=make: make(td.Gaussian(4), horizon="2s").partial_fit(log).value
        for name, make in LEARNERS.items()
    },
    "automatic": lambda log: td.fit(log, "2s"),
    "history": lambda log: td.fit(log, "2s", history=True),
    "average": lambda log: td.average_reward(log).relative_value,
    "own": lambda log: td.fit(log, "2s", basis=td.Function(np.cos) + td.Kernel("matern", 3)),
    "policy": lambda log: td.improve(log, "2s", goal="min"),
    "evaluated": lambda log: td.evaluate(log, lambda x: -0.5 * x, "2s"),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_holds_no_times_ids_or_rewards_of_rows(name, tmp_path):
    count = 2000 if name in ("policy", "evaluated", "history") else 30
    source = steered_log(count)
    stamps = 1_709_251_200_123_000_000 + 50_000_000 * np.arange(count)
    ids = np.repeat(["patient-A", "patient-B"], count // 2)
    log = td.Log(stamps.astype("M8[ns]"), source.state, source.reward, ids, action=source.action)
    MODELS[name](log).save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        header, numbers = archive.read("model.json").decode(), []
        json.loads(header, parse_float=numbers.append, parse_int=numbers.append)
        for member in archive.namelist()[1:]:
            numbers += np.load(io.BytesIO(archive.read(member))).ravel().tolist()
    numbers = np.array(numbers, dtype=float)
    assert "patient" not in header
    assert not np.isin(source.reward, numbers).any()
    assert not any(np.any(np.abs(numbers * unit / stamps[0] - 1) < 1e-3) for unit in (1, 1e9))


@posix
def test_a_checkpoint_is_private(run):
    for count in (20, 30):
        run(lines(count), "--checkpoint", "c")
        assert stat.S_IMODE(Path("c").stat().st_mode) == 0o600
        Path("c").chmod(0o644)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_over_a_file_keeps_its_mode_and_links_to_it(value, mode):
    Path("m.tdv").chmod(mode)
    Path("link").symlink_to("m.tdv")
    value.save("link")
    assert (stat.S_IMODE(Path("m.tdv").stat().st_mode), Path("link").is_symlink()) == (mode, True)


@posix
def test_saving_writes_through_a_fifo(value):
    os.mkfifo("fifo")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("fifo").read_bytes)
        value.save("fifo")
    assert (received.result(), Path("fifo").is_fifo()) == (Path("m.tdv").read_bytes(), True)


@posix
def test_saving_writes_through_standard_output(value, capfdbinary):
    os.write(1, b"before")
    value.save("/dev/stdout")
    assert capfdbinary.readouterr().out == b"before" + Path("m.tdv").read_bytes()


@pytest.mark.parametrize("damage", ["empty", "cut", "cut data", "unwritable"])
def test_a_damaged_cache_is_compiled_again(tmp_path, damage):
    script = tmp_path / "kernel.py"
    script.write_text("from tempdiff.compiled import compiled\n@compiled\ndef f(x): return x + 1\n")

    def hits():
        kernel = runpy.run_path(str(script), run_name="__main__")["f"]
        assert kernel(1) == 2
        return sum(kernel.stats.cache_hits.values())

    assert hits() == 0
    (file,) = Path(runpy.run_path(str(script))["f"].stats.cache_path).glob(
        "kernel.*.nbc" if damage == "cut data" else "kernel.*.nbi"
    )
    file.write_bytes(file.read_bytes()[: 0 if damage == "empty" else 60])
    if damage == "unwritable":  # which a folder in its place is even for root
        file.unlink()
        file.mkdir()
    assert (hits(), hits()) == (0, damage != "unwritable")


@posix
@pytest.mark.parametrize("sign", ["SIGINT", "SIGTERM"])
def test_an_interruption_leaves_no_traceback_and_no_copy(value, tmp_path, sign):
    Path("large.csv").write_bytes(b"t,x,r\n" + b"1,0.123456789,2\n" * 2_000_000)
    (scratch := tmp_path / "scratch").mkdir()
    script = (
        "import signal, sys, tempdiff.cli, tempdiff.logs.tables.windows as w;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "w._SMALL_TEXT_BYTES = 0; sys.exit(tempdiff.cli.main())"
    )
    command = [sys.executable, "-c", script, "predict", "m.tdv", "large.csv"]
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(scratch)}, **PIPES) as process:
        while process.poll() is None and not list(scratch.glob("*/*")):
            time.sleep(0.005)
        process.send_signal(signal.Signals[sign])
        err = process.communicate()[1].strip()
    assert (process.returncode, err) == (128 + signal.Signals[sign], b"")
    assert list(scratch.iterdir()) == []


def test_predict_into_a_closed_pipe_ends_quietly(value):
    with subprocess.Popen([*TEMPDIFF, "predict", "m.tdv", "log.csv"], **PIPES) as process:
        assert process.stdout.readline().startswith(b"value")
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


class ClosedOnWindows(io.FileIO):
    def write(self, data):
        raise OSError(errno.EINVAL, "Invalid argument")


@pytest.mark.parametrize("closed", ["stdout", "stderr"])
def test_a_closed_pipe_as_windows_reports_it(value, run, monkeypatch, closed):
    with ClosedOnWindows("sink", "w") as sink, monkeypatch.context() as patch:
        patch.setattr(sys, closed, io.TextIOWrapper(sink, "utf-8", write_through=True))
        assert main(["predict", "m.tdv", "log.csv"]) == 0
        assert run([*lines(20), "junk"], "--checkpoint", "c")[0] == 0
    assert td.load("c").facts.rows == 20


def test_a_console_that_lacks_a_character(tmp_path, monkeypatch):
    rows = ["t,x,r", *(f"{k},{'開閉'[k % 3 > 0]},{k % 3}" for k in range(200))]
    (tmp_path / "log.csv").write_bytes(text(rows))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(console := io.BytesIO(), "cp1252"))
    assert main(["fit", str(tmp_path / "log.csv"), *OPTIONS]) == 0
    assert rb"\u958b" in console.getvalue()


def test_windows_leaves_globs_to_the_reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header, *rows = lines(200)
    Path("part2.csv").write_bytes(text([header, *rows[:100]]))
    Path("part10.csv").write_bytes(text([header, *rows[100:]]))
    monkeypatch.setattr("click.core.os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr("glob.glob", lambda *a, found=glob.glob, **k: sorted(found(*a, **k)))
    monkeypatch.setattr(sys, "argv", ["tempdiff", "fit", "part*.csv", *OPTIONS, "-o", "m.tdv"])
    assert main() == 0
    assert td.load("m.tdv").facts.steps == 199


def test_the_report_ignores_matplotlib_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ou_rows(1000)
    log = td.Log(
        rows["time"], np.hstack([rows["state"], ou_log(1000, seed=1).state]), rows["reward"]
    )
    value = td.fit(log, 2, basis=td.Polynomial(2))
    value.report("plain.html", log)
    with mpl.rc_context({"text.usetex": True, "svg.image_inline": False, "font.size": 40}):
        value.report("styled.html", log)
        assert mpl.rcParams["text.usetex"]
    assert Path("styled.html").read_bytes() == Path("plain.html").read_bytes()
    assert len(list(tmp_path.iterdir())) == 2
