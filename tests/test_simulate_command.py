import io
import shlex
import subprocess
import sys

import numpy as np
import pytest

import tempdiff as td
from tempdiff import cli
from tempdiff.cli.simulate import simulate
from tempdiff.systems import CATALOGUE


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(cli.tempdiff.commands, "simulate", simulate)

    def run(line):
        return cli.main(shlex.split(line)), *capsys.readouterr()

    return run


def table(text):
    return np.genfromtxt(io.StringIO(text), delimiter=",", names=True)


@pytest.mark.parametrize("name", CATALOGUE)
def test_the_csv_is_the_library_log_to_the_last_bit(run, name):
    status, out, _ = run(f"simulate {name} --duration 5 --seed 3")
    rows, system = table(out), CATALOGUE[name]()
    log = system.simulate(5, seed=3)
    assert status == 0
    assert rows.dtype.names == ("time", *system.names, "reward")
    assert np.array_equal(rows.tolist(), np.column_stack([log.time, log.state, log.reward]))
    assert name in simulate.help


def test_every_option_reaches_the_simulator(run):
    line = "simulate ou --duration 4 --period 0.5 --runs 3 --seed 7 --irregular --sensor-noise 0.2"
    rows = table(run(line)[1])
    log = CATALOGUE["ou"]().simulate(4, 0.5, runs=3, seed=7, irregular=True, sensor_noise=0.2)
    assert rows["run"].tolist() == [0] * 9 + [1] * 9 + [2] * 9
    assert np.array_equal(rows["time"], log.time)
    assert np.array_equal(rows["x"], log.state[:, 0])


@pytest.mark.parametrize(
    "arguments", ["ou", "ou --irregular --runs 2", "queue", "queue --irregular", "pendulum"]
)
def test_the_suggested_fit_runs_and_sees_no_outage(run, arguments):
    status, out, err = run(f"simulate {arguments} --duration 200 -o '-my log.csv'")
    assert (status, out) == (0, "")
    fit = err.splitlines()[-1].removeprefix("tempdiff ")
    assert run(f"{fit} --method ctlstd -o model.tdv")[0] == 0
    facts = td.load("model.tdv").facts
    assert f"Wrote {facts.rows:,} rows" in err
    assert facts.outages == 0
    assert facts.duration == pytest.approx(200 * facts.runs)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("ou --duration 1e15", "rows"),
        ("ou --duration inf", "rows"),
        ("ou --period 1e-320", "rows"),
        ("ou --runs 1000000", "rows"),
        ("queue --duration 1e12", "rows"),
        ("double-well --duration 1e12 --period 1e11", "units of time"),
        (f"ou --runs {10**400}", "--runs"),
        ("ou --duration nan", "duration"),
        ("ou --period nan", "period"),
        ("ou --period 0", "--period"),
        ("ou --duration 1 --period 2", "shorter than period"),
        ("ou --sensor-noise -1", "--sensor-noise"),
        ("ou --seed -1", "--seed"),
        ("ou -o nowhere/log.csv", "folder"),
        ("lorenz", "double-well"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_requests_get_one_line_and_no_file(run, tmp_path, arguments, complaint):
    status, out, err = run(f"simulate -o log.csv {arguments}")
    assert status != 0
    assert complaint in err
    assert (out, err.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])


def test_the_command_loads_without_the_library():
    code = "import sys, tempdiff.cli.simulate; print({'numba', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
