"""Ordinary telemetry that is easy to misread."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import GRID, ou_log, ou_rows, ou_value

import tempdiff as td

QUADRATIC = td.Polynomial(2)


def test_a_machine_that_idles_is_not_taken_for_one_with_outages():
    phase = np.arange(3000) % 3
    gaps = np.where(phase == 2, np.random.default_rng(0).exponential(20, 3000), 1.0)
    with pytest.raises(td.LogError, match="reward_held"):
        td.fit(td.Log(np.append(0, gaps.cumsum()[:-1]), phase, phase < 2), 10)


@pytest.mark.parametrize("call", ["fit", "partial_fit"])
def test_slower_sampling_is_not_a_string_of_outages(call):
    fast, slow = ou_rows(30_000, gap=0.001), ou_rows(20_000, gap=0.05, seed=1)
    time = np.append(fast["time"], 31 + slow["time"])
    log = td.Log(time, *(np.concatenate([fast[key], slow[key]]) for key in ("state", "reward")))
    facts = getattr(td.CTLSTD(QUADRATIC, horizon=2), call)(log).value.facts
    assert facts.outages <= 3
    assert facts.duration > 1029


def quiet_start():
    x = np.append(0.01 * ou_rows(17_000, seed=5)["state"], ou_rows(80_000)["state"])
    return td.Log(0.1 * np.arange(len(x)), x, x**2)


@pytest.mark.parametrize("basis", [QUADRATIC, td.Polynomial(1) + td.Gaussian(4)])
def test_a_quiet_start_is_not_divergence(basis):
    online, exact = (
        learner(basis, horizon=2).fit(quiet_start()).value for learner in (td.CTTD, td.CTLSTD)
    )
    assert_allclose(online(GRID[[0, -1]]), exact(GRID[[0, -1]]), rtol=0.15)


def test_the_level_does_not_lag_at_a_horizon_longer_than_the_log():
    log = ou_log(20_000)
    flow, exact = (each(QUADRATIC, horizon=1e4).fit(log).value for each in (td.CTLSPE, td.CTLSTD))
    assert_allclose(flow(GRID), exact(GRID), rtol=1e-5)
    assert_allclose(exact(GRID), ou_value(GRID, 1e-4), rtol=0.1)


def test_names_are_followed_in_rows_and_placed_bases():
    rows = ou_rows(2000)
    frame = pd.DataFrame({"a": rows["state"][:, 0], "b": ou_rows(2000, seed=1)["state"][:, 0]})
    log, basis = td.Log(rows["time"], frame, rows["reward"]), td.Polynomial(2, columns="a")
    value = td.CTLSTD(basis, horizon=2).fit(log).value
    assert_allclose(value(pd.Series({"b": 0.0, "a": 2.0})), value([[2.0, 0.0]]))
    swapped = td.CTLSTD(basis.fit(frame[["b", "a"]]), horizon=2)
    assert_allclose(swapped.fit(log).value(frame), value(frame))
    online = td.CTLSTD(basis, horizon=2)
    for k, row in frame[:200].iterrows():
        online.update(log.time[k], row[::-1] if k % 2 else row, log.reward[k])
    head = td.Log(log.time[:200], frame[:200], log.reward[:200])
    assert_allclose(online.value(frame), td.CTLSTD(basis, horizon=2).fit(head).value(frame))


def test_a_learners_settings_apply_to_whole_logs_too():
    learner = td.CTLSTD(QUADRATIC, horizon="2s", time_unit="s", reward_held=True, max_gap=5)
    value = learner.fit(ou_log(100)).value
    assert (value.horizon, value.interpolation.held, value.interpolation.max_gap) == (2, True, 5)


def test_another_function_is_refused_on_loading(tmp_path):
    td.CTLSTD(lambda x: x**2, horizon=2).fit(ou_log(100)).value.save(tmp_path / "model")
    with pytest.raises(td.LogError, match="same one"):
        td.load(tmp_path / "model", basis=lambda x: x**3)


@pytest.mark.parametrize("cell", [{"terminal": np.nan}, {"episode": np.nan}])
def test_update_refuses_what_log_refuses(cell):
    learner = td.CTLSTD(QUADRATIC, horizon=2)
    learner.update(0.0, 1.0, 1.0)
    with pytest.raises(td.LogError, match="row 2"):
        learner.update(1.0, 1.0, 1.0, **cell)
