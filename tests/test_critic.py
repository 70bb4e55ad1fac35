"""For people who bring their own loop or network."""

import copy
import math
import pickle

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import GRID, ou_log, ou_rows, ou_value

import tempdiff as td

BASIS = td.Polynomial(2).fit(np.linspace(-2, 2, 50))


def taught(log, basis=BASIS, **options):
    critic = td.Critic(basis, horizon=2, **options)
    for row in zip(log.time.tolist(), log.state, log.reward.tolist(), strict=True):
        critic.update(*row)
    return critic


def test_delta_is_the_increment_under_the_current_value():
    log, critic = ou_log(300, ending=0.03), td.Critic(BASIS, horizon=2)
    steps = {step.first + 1: step for step in oracle.steps(log, 0.5, held=True)}
    for row in range(len(log)):
        step, x, expected = steps.get(row), log.state[row], 0.0
        if step:
            expected = step.reward + step.decay * critic(x) - critic(log.state[row - 1])
        ending = {"terminal": log.terminal[row], "payoff": log.payoff[row]}
        assert critic.update(log.time[row], x, log.reward[row], **ending) == pytest.approx(expected)
        assert critic(x) == pytest.approx(critic(x.tolist())) == critic(x + 1e-12)


@pytest.mark.parametrize("recipe", [td.Polynomial(2), td.Gaussian(64), td.Spline(6)], ids=repr)
def test_it_finds_the_value(recipe):
    logs = [ou_log(40_000, gap=0.02, seed=seed) for seed in range(6)]
    errors = [taught(log, recipe.fit(log)).value(GRID) - ou_value(GRID, 0.5) for log in logs]
    standard_error = np.std(errors, axis=0, ddof=1) / math.sqrt(len(errors))
    assert np.all(np.abs(np.mean(errors, axis=0)) < 4 * standard_error)
    assert standard_error.max() < 0.08


def test_a_basis_too_large_for_a_full_preconditioner():
    log = ou_log(40_000)
    basis = td.Gaussian(np.linspace(-4, 4, 600), 0.5).fit(log)
    assert_allclose(taught(log, basis).value(GRID), ou_value(GRID, 0.5), atol=0.3)


def test_it_takes_a_trace_if_the_sensor_is_noisy():
    rows = ou_rows(200_000, gap=0.01)
    readings = rows["state"] + 0.2 * np.random.default_rng(1).normal(size=(200_000, 1))
    log = td.Log(rows["time"], readings, rows["state"][:, 0])
    chosen, none = (np.ptp(taught(log, trace=each).value([-0.5, 0.5])) for each in (None, 0))
    assert chosen == pytest.approx(1 / 1.04 / 1.5, rel=0.2)
    assert none < 0.3


def test_its_value_is_a_snapshot_that_saves_and_disturbs_nothing(tmp_path):
    log = ou_log(20_000)
    critic, undisturbed = td.Critic(BASIS, horizon=2), taught(log)
    for row in range(len(log)):
        critic.update(log.time[row], log.state[row], log.reward[row])
        if row in (1, 7, 8, 100, 16_383, 17_000):
            snapshot, then = critic.value, [critic(x) for x in GRID]
            assert snapshot.facts.rows == row + 1
    assert_allclose(snapshot(GRID), then)
    critic.value.save(tmp_path / "model")
    assert_array_equal(td.load(tmp_path / "model")(GRID), undisturbed.value(GRID))
    assert_allclose(critic.gradient(1.0), critic.value.gradient([1.0])[0])


def path(rows, seed=0):
    """Rows 0.05 apart of dx = −x dt + √2 dW from 0. For r = x² and a horizon of 2, V(1) is 2."""
    kept, states = math.exp(-0.05), [0.0]
    for shock in np.random.default_rng(seed).normal(size=rows - 1):
        states.append(kept * states[-1] + math.sqrt(1 - kept**2) * shock)
    return np.array(states)


def values_along(critic, states, noise=0.0):
    """V(1) after each row."""
    rewards = states**2 + noise * np.random.default_rng(5).normal(size=len(states))
    for row, (x, r) in enumerate(zip(states.tolist(), rewards.tolist(), strict=True)):
        critic.update(0.05 * row, x, r)
        yield critic(1.0)


STARTS = {
    "still": np.zeros(1100),
    "idling": 0.01 * np.random.default_rng(1).normal(size=1100),
    "narrow": 0.5 + 0.05 * path(1100, seed=1),
    "paused": np.append(path(100, seed=1), np.zeros(1000)),
}


@pytest.mark.parametrize("noise", [0, 3])  # a noisy reward hides the first motion from δ
@pytest.mark.parametrize("recipe", [td.Polynomial(2), td.Gaussian(16)], ids=repr)
@pytest.mark.parametrize("start", STARTS)
def test_it_survives_a_quiet_spell(start, recipe, noise):
    critic = td.Critic(recipe.fit(path(2000, seed=2)), horizon=2)
    values = list(values_along(critic, np.append(STARTS[start], path(3000)), noise))[1100:]
    assert np.abs(values).max() < 5
    assert values[-1] == pytest.approx(2, abs=1)


def test_it_survives_a_jump_in_scale():
    states = np.append(path(1100, seed=1), 30 * path(3000))
    values = list(values_along(td.Critic(BASIS, horizon=2), states))
    assert np.abs(values).max() < 2 * 1440  # V(1) is now 0.4 + 1.6 × 30²


def test_a_runaway_is_an_error_from_then_on():
    """Each run is one step of an expanding flow, on which CT-TD is unstable."""
    critic, values = td.Critic(td.Polynomial(1).fit(path(100)), horizon=2, learning_rate=10), []

    def expand():
        for x in np.random.default_rng(0).normal(size=10_000):
            critic.reset()
            critic.update(0.0, x, x)
            critic.update(1.0, 10 * x, x)
            values.append(critic(1.0))

    for call in (
        expand,
        expand,
        lambda: critic(1),
        lambda: critic.gradient(1),
        lambda: critic.value,
    ):
        with pytest.raises(td.DivergenceError, match="learning_rate"):
            call()
    assert np.abs(values).max() < 1e4


@pytest.mark.parametrize("recipe", [td.Polynomial(2), td.Gaussian(8)], ids=repr)
@pytest.mark.parametrize("rows", [0, 1000])
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))]
)
def test_a_copy_goes_on_as_the_original_does_and_apart_from_it(clone, rows, recipe):
    states = path(3000).tolist()

    def fed(critic, span):
        return [(critic.update(0.05 * k, states[k], states[k] ** 2), critic(1.0)) for k in span]

    original, untouched = (td.Critic(recipe.fit(states), horizon=2, trace=0.3) for _ in range(2))
    fed(original, range(rows))
    twin, rest = clone(original), range(rows, 3000)
    assert fed(twin, rest) == fed(original, rest) == fed(untouched, range(3000))[rows:]
    assert_array_equal(twin.value(GRID), untouched.value(GRID))


def test_categories_are_refused_and_their_positions_work():
    modes = np.repeat(np.tile(["on", "off"], 50), 20)
    log = td.Log(0.1 * np.arange(2000), {"x": path(2000), "mode": modes}, 1.0 * (modes == "on"))
    for recipe in (td.Polynomial(1), td.Indicator(columns="mode"), td.Gaussian(300)):
        with pytest.raises(td.LogError, match=r"categories.*Indicator"):
            td.Critic(recipe.fit(log), horizon=1)
    states = td.transitions(log, 1).state
    basis = (td.Polynomial(2, columns=0) * td.Indicator(columns=1)).fit(states)
    critic = td.Critic(basis, horizon=1)
    for row, x in enumerate(states):
        critic.update(0.1 * row, x, x[1])
    assert critic([0, 1]) - critic([0, 0]) == pytest.approx(0.5, abs=0.2)


def test_an_actor_finds_the_best_gain():
    """dx = u dt + dW with cost x² + u². Holding u for 0.02 lowers the best gain by 0.01."""
    gains = []
    for seed in range(4):
        critic, gain, x, score, history = td.Critic(BASIS, horizon=1.0), 1.5, 0.0, 0.0, []
        for k, (dither, shock) in enumerate(
            np.random.default_rng(seed).normal(size=(400_000, 2)).tolist()
        ):
            u = dither - gain * x
            gain -= 0.004 * critic.update(0.02 * k, x, x**2 + u**2) * score
            x, score = x + 0.02 * u + 0.02**0.5 * shock, -dither * x
            history.append(gain)
        gains.append(np.mean(history[100_000:]))
    print(gains)
    assert_allclose(gains, 0.618, atol=0.06)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((0.5, [0.0, 0.0], 1.0), "row 3: time goes back; call reset"),
        ((2.0, [0.0, math.nan], 1.0), "row 3: x2 is nan"),
        ((2.0, [0.0, 0.0], math.inf), "row 3: reward is inf"),
        ((2.0, 0.0, 1.0), "one state of 2 numbers"),
        ((2.0, [0.0], 1.0), "one state of 2 numbers"),
        (("noon", [0.0, 0.0], 1.0), "must be numbers"),
    ],
)
def test_a_bad_row_is_refused_and_leaves_no_mark(row, message):
    critics = [td.Critic(td.Polynomial(1).fit(np.eye(2)), horizon=2) for _ in range(2)]
    for critic in critics:
        critic.update(0.0, [1.0, 0.0], 1.0)
        critic.update(1.0, [0.0, 1.0], 2.0)
    with pytest.raises(td.LogError, match=message):
        critics[0].update(*row)
    assert critics[0]([0.0, 0.0]) == critics[1]([0.0, 0.0])
    assert critics[0].update(3.0, [1.0, 1.0], 0.0) == critics[1].update(3.0, [1.0, 1.0], 0.0) != 0
    critics[0].reset()
    assert critics[0].update(0.0, [1.0, 1.0], 0.0) == 0


def test_an_unplaced_basis_is_refused():
    with pytest.raises(td.LogError, match=r"basis\.fit"):
        td.Critic(td.Polynomial(2), horizon=1)


@pytest.mark.parametrize("step", [None, 0.35])
def test_transitions_are_the_oracles_steps(step):
    log = ou_log(500, runs=3, ending=0.03)
    first, last, duration, decay, reward, _ = np.transpose(oracle.steps(log, 0.5, length=step or 0))
    steps = td.transitions(log, horizon=2, step=step)
    assert_array_equal(steps.state, log.state[first.astype(int)])
    assert_array_equal(steps.next_state, log.state[last.astype(int)])
    assert_allclose([steps.duration, steps.decay, steps.reward], [duration, decay, reward])
    assert_array_equal(steps.ended, decay == 0)


def test_transitions_number_categories_and_hold_the_reward_of_an_action():
    modes, valves = ["on", "off", "on", "idle"], ["shut", "open", "open", "shut"]
    steps = td.transitions(td.Log([0, 1, 2, 3], modes, [1, 5, 9, 2], action=valves), math.inf)
    assert steps.columns.categories == {"x1": ("idle", "off", "on")}
    assert np.hstack([steps.state, steps.next_state, steps.action]).tolist() == [
        [2, 1, 1],
        [1, 2, 0],
        [2, 0, 0],
    ]
    assert steps.reward.tolist() == [1, 5, 9]


def test_a_long_gap_is_not_an_ending():
    log = td.Log([0, 1, 5000, 5001], [0, 1, 2, 3], 1.0)
    assert not td.transitions(log, 1).ended.any()
    assert td.fit(log, 1).facts.endings == 0
