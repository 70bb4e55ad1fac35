"""`evaluate` against Lyapunov solutions, and other values that are known exactly."""

import math

import numpy as np
import pytest
from scipy.linalg import expm
from test_lqr import bench

import tempdiff as td

A, LOGGED, OTHERS = bench.PLANTS["unstable"]
POLICY = bench.linear_policy(OTHERS[0])


@pytest.fixture(scope="module")
def log():
    return bench.noisy_log(A, LOGGED, seed=0, rows=40_000)


def standard_errors(value, states):
    return np.linalg.norm(value.features(states) @ value.deviations, axis=1)


def short_runs(drift, cost, actions, period=0.02):
    """Two-row runs of dx = drift(x, u)dt from all over [−1, 1], by small midpoint steps."""
    u = np.asarray(actions)
    x = start = np.random.default_rng(1).uniform(-1, 1, len(u))
    for _ in range(10):
        x = x + period / 10 * drift(x + period / 20 * drift(x, u), u)
    state, action = np.column_stack([start, x]).ravel(), u.repeat(2)
    time, run = np.tile([0, period], len(u)), np.arange(len(u)).repeat(2)
    return td.Log(time, state, cost(state, action), run, action=action)


@pytest.mark.parametrize("gain", OTHERS, ids=str)
def test_other_gains_on_a_noisy_unstable_plant(log, gain):
    value = td.evaluate(log, bench.linear_policy(gain), discount_rate=bench.RATE)
    states = log.state[::400].copy()
    truth, errors = bench.lyapunov_value(A, gain, states), standard_errors(value, states)
    assert np.all(np.abs(value(states) - truth) < 4 * errors)
    assert np.linalg.norm(errors) < 0.06 * np.linalg.norm(truth)


def test_the_result_is_an_ordinary_value_function(log, tmp_path):
    value = td.evaluate(log, POLICY, 2.0, basis=td.Polynomial(2) + td.Gaussian(3))
    value.save(tmp_path / "value.td")
    loaded = td.load(tmp_path / "value.td")
    np.testing.assert_array_equal(loaded.interval(log.state[:9]), value.interval(log.state[:9]))
    assert "Gaussian" in loaded.summary()
    assert loaded.extrapolated([[0, 0], [50, 0]]).tolist() == [False, True]


def test_a_zero_rate_learns_the_average_cost(log):
    value = td.evaluate(log, POLICY, math.inf, basis=td.Polynomial(2))
    matrix, states = bench.lyapunov_matrix(A, OTHERS[0], 0), log.state[1::400].copy()
    truth = np.sum(states @ matrix * states, axis=1)
    assert np.all(np.abs(value(states) - truth) < 4 * standard_errors(value, states))
    # ρ = σ² tr P, so it is as uncertain as V along the axes.
    error = bench.NOISE**2 * standard_errors(value, np.eye(2)).sum()
    assert abs(value.mean - bench.NOISE**2 * np.trace(matrix)) < 4 * error
    with pytest.raises(td.LogError, match="goes on earning"):
        td.evaluate(log, POLICY, math.inf, basis=td.Polynomial(2), equilibrium=[0, 0])


def test_a_nonlinear_plant_needs_no_basis():
    """Under u = −x, V = x² + x⁴ gives −V′ẋ = (2x + 4x³)(x + x³), which is this cost."""
    log = short_runs(
        lambda x, u: u - x**3,
        lambda x, u: u**2 + x**2 + 6 * x**4 + 4 * x**6,
        np.random.default_rng(0).uniform(-2, 2, 2000),
    )
    value, grid = td.evaluate(log, lambda x: -x, discount_rate=0), np.linspace(-1, 1, 21)
    np.testing.assert_allclose(value(grid), grid**2 + grid**4, atol=0.01)
    assert abs(value.mean) < 0.01


@pytest.mark.parametrize("rate", [0, 0.5])
def test_smoothly_varying_actions(rate):
    log, a, b, q = bench.diesel_log(0), bench.DIESEL_A, bench.DIESEL_B, bench.DIESEL_Q
    gain, states = bench.optimal_gain(a, b, q), log.state[::50]
    truth = np.sum(states @ bench.lyapunov_matrix(a, gain, rate, b, q) * states, axis=1)
    origin = None if rate else np.zeros(6)
    value = td.evaluate(log, bench.linear_policy(gain), discount_rate=rate, equilibrium=origin)
    lower, upper = value.interval(states)
    assert np.all((lower < truth) & (truth < upper))
    assert bench.relative_error(value(states), truth) < 0.01


def test_text_states_and_actions_on_a_chain():
    """A machine wears at rate 1. It mends at rate 3 under repair, and otherwise at 0.2."""
    random, rows, period = np.random.default_rng(0), 20_000, 0.25
    repairs, worn = random.random(rows) < 0.5, np.zeros(rows, int)
    moves = [expm(period * np.array([[-1, 1], [rate, -rate]])) for rate in (0.2, 3)]
    for row, draw in enumerate(random.random(rows - 1)):
        worn[row + 1] = draw < moves[int(repairs[row])][worn[row], 1]
    state, action = np.where(worn, "worn", "sound"), np.where(repairs, "repair", "wait")
    cost = worn + 0.5 * repairs
    log = td.Log(period * np.arange(rows), state, cost, action=action, reward_held=True)
    value = td.evaluate(log, lambda x: np.where(x == "worn", "repair", "wait"), horizon=2.0)
    decay, chosen = math.exp(-period / 2), np.array([moves[0][0], moves[1][1]])
    truth = np.linalg.solve(np.eye(2) - decay * chosen, 2 * (1 - decay) * np.array([0, 1.5]))
    states = value.read(["sound", "worn"])
    errors = standard_errors(value, states)
    assert np.all(np.abs(value.at(states) - truth) < 4 * errors)
    assert errors.max() < 0.05


def test_time_to_a_terminal_row_at_another_speed():
    speeds = np.random.default_rng(0).choice([0.5, 1.0, 2.0], (40, 30))
    left = np.cumsum(speeds[:, ::-1], axis=1)[:, ::-1].ravel() * 0.1
    time, run = np.tile(0.1 * np.arange(30), 40), np.arange(40).repeat(30)
    ends = np.tile(np.arange(30) == 29, 40)
    left = left - left[ends].repeat(30)
    log = td.Log(time, left, 1, run, ends, action=speeds.ravel())
    value = td.evaluate(log, lambda x: np.full(len(x), 2.0), math.inf)
    assert value.mean is None
    np.testing.assert_allclose(value([1, 2]), [0.5, 1], atol=0.05)


@pytest.mark.parametrize("rate", [0, 0.5])
def test_a_destabilising_policy_has_no_value(log, rate):
    with pytest.raises(td.LogError, match="no finite value"):
        td.evaluate(log, bench.linear_policy([[0, 0]]), discount_rate=rate)


def test_two_levels_cannot_value_what_lies_between():
    levels = np.random.default_rng(0).choice([-1.0, 1.0], 500)
    log = short_runs(lambda x, u: u - x, lambda x, u: x**2 + u**2, levels)
    with pytest.raises(td.LogError, match="sets u1 in a way that was never tried"):
        td.evaluate(log, lambda x: -x, 1.0)


@pytest.mark.parametrize(
    "policy", [lambda x: x, lambda x: x[:5, 0], lambda x: np.full(len(x), np.nan), np.eye(2)]
)
def test_bad_policies(log, policy):
    with pytest.raises(td.LogError, match="policy must"):
        td.evaluate(log, policy, 2.0)
