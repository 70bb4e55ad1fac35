"""The commands, as a user runs them."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tempdiff as td
from tempdiff.cli import main

DATA = Path(__file__).parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public logs are absent")
FIT = ["fit", "log.csv", "--time", "t", "--state", "x", "--reward", "x", "--horizon", "2"]


@pytest.fixture(autouse=True)
def _beside_a_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=200)
    status = np.where(x > 0, "open", "shut")
    pd.DataFrame({"t": range(200), "x": x, "status": status}).to_csv("log.csv", index=False)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return run


@pytest.fixture
def predict(run):
    def predict(text, *options, state="x"):
        run(*FIT, "--state", state, "--method", "ctlstd", "-o", "model.tdv")
        Path("new.csv").write_text(text)
        printed = run("predict", "model.tdv", "new.csv", *options)
        return list(csv.DictReader(io.StringIO(printed.out))), printed.err

    return predict


def python(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_predict_gives_the_saved_models_values_row_for_row(predict):
    rows, notes = predict("t,x\n0,1\n\n  \n1,NA\n2,-1\n,\n", "--keep", "t")
    assert [row["t"] for row in rows] == ["0", "1", "2", ""]
    assert [row["value"] for row in rows[1::2]] == ["", ""]
    assert [float(row["value"]) for row in rows[::2]] == pytest.approx(
        td.load("model.tdv")([1, -1])
    )
    assert "2 rows have no value: the state is missing" in notes


@pytest.mark.parametrize("blank", ["", '""'])
def test_a_blank_line_is_a_row_in_a_file_of_one_column(predict, blank):
    rows, _ = predict(f"x\n1\n{blank}\n2\n")
    assert [bool(row["value"]) for row in rows] == [True, False, True]


def test_an_unseen_category_is_empty_and_counted(predict):
    rows, notes = predict("status\nopen\nin review\nshut\n", state="status")
    assert [bool(row["value"]) for row in rows] == [True, False, True]
    assert "1 row has no value: a category of status" in notes


def test_kept_text_stays_text_in_a_spreadsheet(predict):
    rows, _ = predict('x,=note\n1,=1+1\n1,@a\n1,-3.5\n1,007\n1,"a,b"\n', "--keep", "=note")
    assert [row["'=note"] for row in rows] == ["'=1+1", "'@a", "-3.5", "007", "a,b"]


def test_a_file_of_no_rows_gives_no_rows(predict):
    assert predict("t,x\n") == ([], "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*FIT, "--state", "y"], "no column 'y'"),
        ([*FIT, "--horizon", "2h"], "--time-unit"),
        ([*FIT, "--reward", "sum(x)"], "aggregates"),
        ([*FIT, "-o", "log.csv"], "overwritten"),
        (["fit", "absent.csv", *FIT[2:]], "absent.csv"),
        (FIT[:-2], "--horizon"),
        (["predict", "log.csv", "log.csv"], "log.csv"),
        (["predict", "absent.tdv", "log.csv"], "absent.tdv"),
    ],
)
def test_an_error_is_one_line(capsys, arguments, cause):
    assert main(arguments) != 0
    printed = capsys.readouterr()
    (line,) = printed.err.splitlines()
    assert cause in line
    assert printed.out == ""


def test_help_imports_neither_numpy_nor_numba():
    printed = python(
        "import sys; from tempdiff.cli import main, tempdiff\n"
        "for command in ['', *tempdiff.commands]: main([*command.split(), '--help'])\n"
        "print({'numpy', 'numba'} & set(sys.modules))"
    )
    assert printed.splitlines()[-1] == "set()"


def test_a_second_process_compiles_nothing(run):
    commands = [[*FIT, "-o", "model.tdv"], ["predict", "model.tdv", "log.csv"], ["demo"]]
    for command in commands:
        run(*command)
    printed = python(
        "from numba.core import event; from tempdiff.cli import main\n"
        "with event.install_recorder('numba:compile') as compiled:\n"
        f"    statuses = [main(command) for command in {commands}]\n"
        "print(statuses, len(compiled.buffer))"
    )
    assert printed.splitlines()[-1] == "[0, 0, 0] 0"
    assert Path("tempdiff-demo.png").read_bytes().startswith(b"\x89PNG")


@needs_data
@pytest.mark.parametrize("method", ["ctlstd", "ctlspe", "cttd"])
def test_vix_is_pulled_towards_its_mean(run, method):
    vix = DATA / "vix-daily.csv"
    job = ["--time", "DATE", "--state", "CLOSE", "--reward", "CLOSE", "--horizon", "30d"]
    run("fit", vix, *job, "--method", method, "-o", "vix.tdv")
    rows = pd.read_csv(io.StringIO(run("predict", "vix.tdv", vix, "--keep", "CLOSE").out))
    forecast = rows.groupby("CLOSE")["value"].first() / (30 * 86400)
    assert forecast.is_monotonic_increasing
    low, high = rows["CLOSE"].min(), rows["CLOSE"].max()
    assert low < forecast[low] < rows["CLOSE"].mean() < forecast[high] < high


def cleaned(name):
    """The public log as pandas reads it, when told about all of its oddities."""
    path = DATA / name
    if name == "AirQualityUCI.csv":
        frame = pd.read_csv(path, sep=";", decimal=",", na_values=[-200])
        when = pd.to_datetime(frame["Date"] + frame["Time"], format="%d/%m/%Y%H.%M.%S")
        frame = frame.assign(Date=when.dt.date, Time=when.dt.time)
        return frame[["Date", "Time", "C6H6(GT)", "T"]].dropna()
    if name == "train_FD001.txt":
        return pd.read_csv(path, sep=r"\s+", names=[f"c{k}" for k in range(1, 27)])
    if name == "COLVAR":
        return pd.read_csv(path, sep=r"\s+", comment="#", header=None, usecols=[0, 1, 2]).set_axis(
            ["time", "p.x", "p.y"], axis=1
        )
    return pd.read_csv(path, sep=";" if name.startswith("skab") else ",")


SENSORS = ",".join(f"c{k}" for k in range(6, 27))
JOBS = [
    ("vix-daily.csv", "--time DATE --state CLOSE --reward CLOSE --horizon 30d"),
    (
        "vix-daily.csv",
        "--time DATE --state CLOSE --terminal (CLOSE>=30)or(CLOSE<=15) --payoff CLOSE>=30 "
        "--horizon inf",
    ),
    (
        "skab_anomaly-free.csv",
        "--time datetime --state Temperature --reward Temperature --horizon 60s",
    ),
    (
        "AirQualityUCI.csv",
        "--time Date,Time --state C6H6(GT),T --reward C6H6(GT) --horizon 12h --missing=-200",
    ),
    (
        "train_FD001.txt",
        f"--time c2 --episode c1 --state {SENSORS} --reward 1 --terminal last --horizon inf",
    ),
    (
        "COLVAR",
        "--time time --state p.x,p.y --terminal (p.y>1.2)or((p.y<0.25)and(p.x>0.3)) "
        "--payoff p.y>1.2 --horizon inf",
    ),
]


@needs_data
@pytest.mark.parametrize(("name", "job"), JOBS, ids=[name for name, _ in JOBS])
def test_an_untouched_file_matches_its_cleaned_copy(run, name, job):
    cleaned(name).to_csv("clean.csv", index=False)
    untouched, clean = (
        json.loads(run("fit", path, *job.split(), "--method", "ctlstd", "--json").out)
        for path in (DATA / name, "clean.csv")
    )
    assert untouched["steps"] == clean["steps"]
    assert untouched["value"] == pytest.approx(clean["value"], rel=1e-6)


@needs_data
def test_the_long_run_average_of_benzene():
    columns = (["Date", "Time"], ["C6H6(GT)", "T"], "C6H6(GT)")
    frame = cleaned("AirQualityUCI.csv")
    frame.to_csv("clean.csv", index=False)
    untouched, clean = (
        td.CTLSTD(td.Polynomial(1), average=True)
        .fit(td.read_log(path, *columns, missing=-200))
        .mean
        for path in (DATA / "AirQualityUCI.csv", "clean.csv")
    )
    assert untouched == pytest.approx(clean)
    # Readings a day apart are close to independent.
    benzene = frame["C6H6(GT)"]
    assert abs(untouched - benzene.mean()) < benzene.std() / np.sqrt(len(benzene) / 24)


@needs_data
def test_the_heater_log_is_read_as_numpy_reads_it():
    path, state = DATA / "tclab_data.txt", ["Temperature 1 (degC)", "Temperature 2 (degC)"]
    expected = np.loadtxt(path, delimiter=",", skiprows=1)[:, 3:5]
    np.testing.assert_array_equal(td.read_log(path, "Time (sec)", state, 1).state, expected)


@pytest.mark.parametrize(("source", "target"), [("o[1].csv", "o[1].csv"), ("o*.csv", "link.csv")])
def test_an_input_is_known_under_any_name(source, target, capsys):
    log = Path("log.csv").rename("o[1].csv")
    Path("link.csv").hardlink_to(log)
    before = log.read_bytes()
    assert main(["fit", source, *FIT[2:], "-o", target]) != 0
    assert "would be overwritten" in capsys.readouterr().err
    assert Path(target).read_bytes() == before


def test_year_first(run):
    Path("log.csv").write_text("t,x\n" + "".join(f"24/01/{k:02},{k % 5}\n" for k in range(1, 29)))
    run(*FIT, "--year-first", "--time-unit", "d", "--method", "ctlstd", "-o", "model.tdv")
    assert td.load("model.tdv").facts.duration == 27
