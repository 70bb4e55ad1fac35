import json
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import GRID, ou_log, ou_value
from test_bases import BASES, STATES

import tempdiff as td

FRAME = pd.DataFrame(STATES, columns=["x1", "x2"])
LOG = td.Log(np.arange(len(STATES)).astype("M8[h]"), FRAME, STATES[:, 0] ** 2, time_unit="min")


def fitted(basis):
    return td.CTLSTD(basis, horizon="2h").fit(LOG).value


@pytest.fixture
def saved(tmp_path):
    fitted(td.Spline(3)).save(tmp_path / "model.tdv")
    return tmp_path / "model.tdv"


def test_errors_at_the_true_value_have_mean_zero_and_ignore_the_past():
    log = ou_log(200_000, gap=0.05)
    value = td.CTLSTD(td.Polynomial(2), horizon=2).fit(ou_log(500, seed=1)).value
    exact = np.linalg.lstsq(value.features(GRID), ou_value(GRID, 0.5))[0]

    def standard_scores(coefficients):
        errors = replace(value, coefficients=coefficients).differential_errors(log)
        x = log.state[:-1, 0]
        # A step's reward reads one row past its end, so the past ends two steps back.
        past = [np.ones(len(x) - 2), x[2:], x[2:] ** 2 - 1, x[:-2] ** 2 - 1, errors[:-2]]
        blocks = [[b.mean() for b in np.array_split(errors[2:] * z, 100)] for z in past]
        return np.abs(np.mean(blocks, axis=1)) / (np.std(blocks, axis=1, ddof=1) / 10)

    assert standard_scores(exact).max() < 3
    assert standard_scores(1.2 * exact).max() > 3


def test_frames_are_read_by_name_and_many_states_in_tiles():
    value = fitted(td.Polynomial(3))
    assert_array_equal(value(FRAME.assign(note="a")[["note", "x2", "x1"]]), value(STATES))
    many = np.tile(STATES, (300, 1))
    assert_allclose(value(many), np.tile(value(STATES), 300))
    slopes = [(value(many + h) - value(many - h)) / 2e-5 for h in 1e-5 * np.eye(2)]
    assert_allclose(value.gradient(many), np.transpose(slopes), atol=1e-6)


@pytest.mark.parametrize(
    ("states", "message"),
    [
        (FRAME[["x1"]], "no column 'x2'"),
        ([[1, 2, 3]], r"\(n, 2\)"),
        ([[0, np.inf]], "row 1: x2"),
        ([[0, np.nan], [np.nan, np.nan]], "row 2: x1"),
    ],
)
def test_bad_states_are_named(states, message):
    with pytest.raises(td.LogError, match=message):
        fitted(td.Polynomial(1))(states)


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_every_basis_survives_a_file(basis, tmp_path):
    value = fitted(basis)
    value.save(tmp_path / "model.tdv")
    loaded = td.load(tmp_path / "model.tdv")
    assert_array_equal(loaded(FRAME), value(FRAME))
    assert_array_equal(loaded.gradient(FRAME), value.gradient(FRAME))
    assert_array_equal(loaded.differential_errors(LOG), value.differential_errors(LOG))
    assert (loaded.horizon, loaded.time_unit) == (pytest.approx(120), "min")
    assert (loaded.columns, loaded.facts) == (value.columns, value.facts)


def test_a_users_function_is_passed_again(tmp_path):
    basis, path = td.Function(np.sin) + td.Function(np.tanh, columns=1), tmp_path / "model.tdv"
    fitted(basis).save(path)
    assert_array_equal(td.load(path, basis=basis)(STATES), fitted(basis)(STATES))
    with pytest.raises(td.LogError, match="basis="):
        td.load(path)
    fitted(np.sin).save(path)
    with pytest.raises(td.LogError, match="fitted with"):
        td.load(path, basis=lambda x: x[:, 0])(STATES)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"time,x\n0,1\n",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b'"min"', b'"day"'),
    ],
)
def test_a_damaged_file_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(td.LogError, match=r"model\.tdv is damaged"):
        td.load(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "version 99.*upgrade"),
        ({"model": {"kind": "Unknown", "fields": {}}}, "damaged"),
        ({"model": 3}, "does not hold a value function"),
    ],
)
def test_a_newer_or_foreign_file_is_refused(saved, change, message):
    with zipfile.ZipFile(saved) as archive:
        header = json.loads(archive.read("model.json"))
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("model.json", json.dumps(header | change))
    with pytest.raises(td.LogError, match=message):
        td.load(saved)


def test_a_failed_save_leaves_the_old_file_alone(saved, monkeypatch):
    def full_disk(*arguments, **options):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "save", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.tdv"):
        fitted(td.Polynomial(1)).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
