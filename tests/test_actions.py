"""Actions in logs, and the refusal of logs that do not explore."""

from pathlib import Path

import numpy as np
import pytest

import tempdiff as td
from tempdiff.control.exploration import require_exploration

TCLAB = Path(__file__).parents[2] / "shared/data/tclab_data.txt"
RANDOM = np.random.default_rng(0)
STATES, NOISE = RANDOM.standard_normal((2, 4000, 2))


def log_with(action, state=STATES):
    return td.Log(np.arange(len(state)), state, action=action)


def test_actions_become_a_named_matrix():
    log = td.Log([0, 1, 2], [3, 4, 5], 1, action=[7, 8, 9])
    assert log.action.tolist() == [[7], [8], [9]]
    assert (log.columns.action, log.action_held) == (("u1",), True)
    assert td.Log([0, 1], [3, 4], 1).action is None


def test_only_a_terminal_row_may_lack_its_action():
    log = td.Log([0, 1, 2], [3, 4, 5], 1, terminal=[0, 0, 1], action=[7, 8, np.nan])
    assert set(log.action.ravel()) == {7, 8}
    with pytest.raises(td.LogError, match="row 2: valve is nan"):
        td.Log([0, 1, 2], [3, 4, 5], 1, action={"valve": [7, np.nan, 9]})
    with pytest.raises(td.LogError, match=r"action must have shape \(3, m\)"):
        td.Log([0, 1, 2], [3, 4, 5], 1, action=[7, 8])


def test_files_give_numeric_and_text_actions(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("t,x,flow,pump\n0,1,0.5,on\n1,2,,off\n2,3,0.7,off\n3,4,0.1,on\n4,5,,\n")
    log = td.read_log(path, "t", "x", 1, terminal="last", action=["flow", "pump"])
    assert log.action[:3, 0].tolist() == [0.5, 0.7, 0.1]
    assert log.action[0, 1] == log.action[2, 1] != log.action[1, 1]
    assert log.columns.action_categories == {"pump": ("off", "on")}
    assert (len(log), log.provenance.left_out) == (4, {"no flow": 1})
    assert np.diff(log.episode).astype(bool).tolist() == [True, False, False]
    with pytest.raises(td.LogError, match="repeats a column"):
        td.read_log(path, "t", "x", action="x")


def test_a_run_is_cut_only_where_a_lost_row_changed_the_action():
    table = {"t": np.arange(6), "x": [1, np.nan, 3, np.nan, 5, 6], "u": [1, 1, 2, 3, 4, 5]}
    log = td.read_log(table, "t", "x", 1, action="u")
    assert np.diff(log.episode).astype(bool).tolist() == [False, True, False]
    assert not np.ptp(td.read_log(table, "t", "x", 1, action="u", action_held=False).episode)


def test_fit_ignores_actions_but_needs_a_reward():
    time, labels = np.arange(4000), np.where(NOISE[:, 0] > 0, "on", "off")
    plain, acted = (
        td.fit(td.Log(time, STATES, STATES[:, 0], action=action), 5.0, method="ctlstd")
        for action in (None, labels)
    )
    np.testing.assert_array_equal(plain(STATES), acted(STATES))
    with pytest.raises(td.LogError, match="nothing to value"):
        td.fit(log_with(labels), 5.0)


@pytest.mark.parametrize(
    ("action", "complaint"),
    [
        (np.column_stack([NOISE[:, 0], np.full(4000, 3.0)]), ": u2 never changes"),
        (NOISE[:8, 0].repeat(500), "u1 changes level only 7 times"),
        (NOISE[:8, 0].repeat(500) + 1e-3 * NOISE[:, 1], "u1 changes level only"),
        (np.linspace(0, 1, 4000), "u1 changes level only"),
        ((STATES @ [1, 2]).round(3), "u1 is set by the state"),
        (np.clip(STATES @ [1, 2], -1, 1), "u1 is set by the state"),
        (STATES[::10, 0].repeat(10), "u1 is set by the state"),
        (np.where(STATES[:, 0] > 0, "on", "off"), "u1 is set by the state"),
        (NOISE[:, :1] * [1, -2], "u1 moves together with u2"),
    ],
    ids=["constant", "steps", "jitter", "ramp", "linear", "saturated", "slow", "relay", "together"],
)
def test_refusals_name_the_input_and_the_reason(action, complaint):
    with pytest.raises(td.LogError, match=complaint):
        require_exploration(log_with(action), 6)


def test_the_changes_needed_grow_with_the_unknowns():
    log = log_with(0.05 * NOISE - STATES)
    require_exploration(log, 100)
    with pytest.raises(td.LogError, match="at least 6,000 changes"):
        require_exploration(log, 4000)


@pytest.mark.skipif(not TCLAB.exists(), reason="the data are absent")
def test_three_steps_of_each_heater_are_too_few():
    temperatures = ["Temperature 1 (degC)", "Temperature 2 (degC)"]
    heaters = ["Heater 1 (%)", "Heater 2 (%)"]
    log = td.read_log(TCLAB, "Time (sec)", temperatures, temperatures[0], action=heaters)
    both = "Heater 1 .* only 3 times.*Heater 2 .* only 3 times"
    with pytest.raises(td.LogError, match=both):
        td.lqr(log, 1, 1)
    with pytest.raises(td.LogError, match=both):
        td.evaluate(log, lambda x: 60 - x, horizon=60.0)
