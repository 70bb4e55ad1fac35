"""A user's basis among the automatic fit's candidates."""

import numpy as np
import pytest
from kinds.wide import unit_columns
from numpy.testing import assert_array_equal

import tempdiff as td

X, STATES = np.split(unit_columns(np.random.default_rng(0), 8400, 3, 0.05), [8000])
TIME, KEPT = 0.05 * np.arange(len(X)), ((np.arange(20) + 0.5) / 20) ** 2
LOG = td.Log(TIME, X, np.sin(2 * X).prod(axis=1))


def shape(x):
    """V at a horizon of 2: E sin 2x(t) = sin(2kx) exp(−2(1 − k²)), where k = e^−t."""
    return 2 * np.mean(np.sin(2 * x[..., None] * KEPT).prod(axis=1) * np.exp(6 * KEPT**2 - 6), 1)


def error(value):
    return np.sqrt(np.mean((value(STATES) - shape(STATES)) ** 2))


def test_a_good_one_wins_and_a_bad_one_costs_nothing(tmp_path):
    bases = (None, shape, lambda x: 1e6 * np.cos(9 * x))
    without, good, bad = (td.fit(LOG, 2, method="auto", basis=basis) for basis in bases)
    assert good.validation.shares["your basis"] > 0.5
    assert error(good) < 0.6 * error(without)
    assert error(bad) < 1.05 * error(without)

    good.save(tmp_path / "model")
    assert_array_equal(td.load(tmp_path / "model", basis=shape)(STATES), good(STATES))
    with pytest.raises(td.LogError, match="pass the same basis"):
        td.load(tmp_path / "model")


def test_alone_it_still_means_ctlstd():
    assert td.fit(LOG, 2, basis=shape).facts.method == "CT-LSTD"
    assert td.average_reward(LOG, basis=shape).relative_value.facts.method == "CT-LSTD"


def test_it_need_be_finite_only_at_the_states_of_the_log():
    def root(x):
        return np.where(x >= 0, np.sqrt(np.abs(x)), np.nan)

    level = np.maximum(X[:, 0], 0)
    value = td.fit(td.Log(TIME, level, level), average=True, method="auto", basis=root)
    assert value.facts.method == "automatic"


def test_one_that_is_too_large_is_refused():
    with pytest.raises(td.LogError, match="smaller basis, or method='ctlstd'"):
        td.fit(LOG, 2, method="auto", basis=td.Polynomial(12))
