"""Each column's share of the held-out skill."""

from pathlib import Path

import numpy as np
import pytest
from kinds.wide import unit_columns

import tempdiff as td
from tempdiff.selection.importance import importances

X = unit_columns(np.random.default_rng(0), 6000, 3, 0.2)
TIME = 0.2 * np.arange(len(X))


def test_shares_follow_the_variance_that_each_column_gives_v_and_are_saved(tmp_path):
    value = td.fit(td.Log(TIME, X, X[:, 1] + 2 * X[:, 2]), 0.5)
    shares, (noise, weak, strong) = value.importance(), value.columns.state
    assert list(shares) == [strong, weak, noise]
    assert list(shares.values()) == pytest.approx([0.8, 0.2, 0], abs=0.05)
    assert 0 <= shares[noise] < 0.01
    assert sum(shares.values()) == pytest.approx(1)
    value.save(tmp_path / "model")
    assert list(td.load(tmp_path / "model").importance().items()) == list(shares.items())


def test_copies_that_cancel_share_what_they_are_worth_together():
    x = np.column_stack([X[:, 0], X[:, 0] + 1e-3 * X[:, 1], X[:, 2]])
    groups = {"a": [0], "copy": [1], "b": [2], "unused": []}
    shares = importances(x, x[:, 0] + x[:, 2], lambda x: x @ [51, -50, 1], groups)
    assert shares == pytest.approx({"a": 0.25, "copy": 0.25, "b": 0.5, "unused": 0}, abs=0.05)


def test_readings_of_one_thing_are_worth_as_much_as_the_thing():
    readings = X[:, :1] + 0.5 * np.random.default_rng(1).normal(size=(len(X), 8))
    x, weights = np.column_stack([X[:, 1], readings]), np.append(1, np.full(8, 1 / 8))
    groups = {str(k): [k] for k in range(9)}
    shares = importances(x, X[:, 0] + X[:, 1], lambda x: x @ weights, groups)
    assert shares["0"] == pytest.approx(0.5, abs=0.07)  # 0.87 if each is only shuffled alone


def test_one_column_has_all_of_the_skill_or_there_is_none():
    assert [*td.fit(td.Log(TIME, X[:, 0], X[:, 0]), 0.5).importance().values()] == [1]
    unrelated = td.Log(TIME, X[:, :2], X[:, 2])
    assert td.fit(unrelated, 0.5, history=False).importance() == {"x1": 0, "x2": 0}
    assert td.fit(unrelated, 0.5).importance()["reward"] > 0.98  # whose own past foretells it
    assert importances(X, X[:, 0], lambda x: -x[:, 0], {"a": [0], "b": [1, 2]}) == {"a": 0, "b": 0}


def test_models_without_it_name_the_way_out():
    log, short = (td.Log(TIME[:n], X[:n, 0], X[:n, 0]) for n in (500, 30))
    old = Path(__file__).parent / "saved" / "automatic.v1.tdv"
    for value, way_out in [
        (td.fit(log, 1, method="ctlstd"), "method='auto'"),
        (td.fit(short, 1), "fuller log"),
        (td.average_reward(log).relative_value, "with a horizon"),
        (td.load(old), "fit again"),
    ]:
        with pytest.raises(td.LogError, match=way_out):
            value.importance()
