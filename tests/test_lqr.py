"""`lqr` against SciPy's Riccati solution for the plant that made the log."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import expm

import tempdiff as td

bench = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/control_linear.py"))
)
A, B = np.array([[0.0, 1.0], [1.0, 0.2]]), bench.PUSH


def exact_log(gaps, offset=0.0, a=A, **options):
    """An unstable plant without noise, under a stabilising gain and random held inputs."""
    dither = np.random.default_rng(0).standard_normal(len(gaps))
    generator = np.block([[a, B], [np.zeros((1, 3))]])
    moves = {gap: expm(gap * generator) for gap in set(gaps)}
    rows, x = [], np.ones(2)
    for gap, extra in zip(gaps, dither, strict=True):
        rows.append([*x, extra - x @ [2, 1.5]])
        x = (moves[gap] @ rows[-1])[:2]
    rows = np.array(rows) + offset
    return td.Log(np.cumsum(gaps) - gaps, rows[:, :2], action=rows[:, 2], **options)


@pytest.mark.parametrize("jitter", [0, 9e-4])
def test_diesel_engine(jitter):
    time = np.arange(10_001) * 1e-3 + np.random.default_rng(0).uniform(0, jitter, 10_001)
    gain = td.lqr(bench.diesel_log(0, time), bench.DIESEL_Q, np.eye(2)).gain
    best = bench.optimal_gain(bench.DIESEL_A, bench.DIESEL_B, bench.DIESEL_Q)
    assert bench.relative_error(gain, best) < 1e-6


@pytest.mark.parametrize("hold", [1, 2])
def test_held_actions_are_exact_at_a_coarse_period(hold):
    gain = td.lqr(bench.phibe_log(0, hold), 1, 1, discount_rate=1).gain
    assert gain.item() == pytest.approx(np.sqrt(10) - 3, abs=1e-10)


def test_irregular_times_about_an_operating_point():
    result = td.lqr(
        exact_log(np.random.default_rng(1).exponential(0.1, 500).round(2), offset=300), 1, 1
    )
    np.testing.assert_allclose(np.hstack([result.A, result.B]), np.hstack([A, B]), atol=1e-6)


def test_the_answer_solves_the_riccati_equation():
    q, r, cross, rate = np.diag([2.0, 1.0]), 0.5, np.array([[0.3], [0.1]]), 0.4
    result = td.lqr(exact_log(np.full(200, 0.1)), q, r, cross, discount_rate=rate)
    k, s, poles = result
    np.testing.assert_allclose(k, (B.T @ s + cross.T) / r)
    np.testing.assert_allclose(A.T @ s + s @ A - rate * s + q, r * k.T @ k, atol=1e-8)
    np.testing.assert_allclose(np.poly(poles), np.poly(A - B @ k))
    assert poles.real.max() < rate / 2
    np.testing.assert_allclose(result([[1, 2]]), [-k @ [1, 2]])


def test_outages_and_terminal_rows_are_not_steps():
    log = exact_log(np.full(300, 0.1))
    kept = np.r_[:100, 150:300]
    state, terminal = log.state[kept], kept == 200
    state[terminal] = np.nan
    cut = td.Log(log.time[kept], state, terminal=terminal, action=log.action[kept])
    np.testing.assert_allclose(td.lqr(cut, 1, 1).gain, bench.optimal_gain(A, B, np.eye(2)))


@pytest.mark.parametrize("name", bench.PLANTS)
def test_noisy_plants_match_least_squares_and_the_truth(name):
    a, logged, _ = bench.PLANTS[name]
    log = bench.noisy_log(a, logged, seed=0, rows=30_000)
    result = td.lqr(log, 1, 1)
    errors = np.linalg.norm(result.deviations, axis=-1)
    assert np.all(np.abs(result.gain - bench.optimal_gain(a, B, np.eye(2))) < 4 * errors)
    assert np.all(np.abs(result.gain - bench.least_squares_gain(log)) < 0.2 * errors)
    assert np.all(errors < 0.1)
    assert not result.sensor_noise


@pytest.mark.parametrize("feedback", [[0.0, 0.0], [1.0, 1.0]], ids=str)
def test_noisy_sensors(feedback):
    a = bench.PLANTS["oscillator"][0]
    log = bench.sensed_log(a, [feedback], seed=0, rows=30_000)
    result, best = td.lqr(log, 1, 1), bench.optimal_gain(a, B, np.eye(2))
    errors = np.linalg.norm(result.deviations, axis=-1)
    assert result.sensor_noise
    assert np.all(np.abs(result.gain - best) < 4 * errors)
    assert np.any(np.abs(bench.least_squares_gain(log) - best) > 8 * errors)


def test_a_nonlinear_plant_gets_a_warning():
    u, x = np.random.default_rng(0).uniform(-8, 8, 200).repeat(10), np.zeros(2000)
    for row in range(1, len(x)):
        x[row] = x[row - 1] + 0.05 * (u[row - 1] - x[row - 1] ** 3)
    with pytest.warns(UserWarning, match="not linear"):
        td.lqr(td.Log(0.05 * np.arange(len(x)), x, action=u), 1, 1)


def test_smooth_actions_under_noise():
    """Quadrature windows reach into the future, and would bias A if z did too."""
    fine, random = 0.005, np.random.default_rng(0)
    time = fine * np.arange(4000)
    action = np.sin(time[:, None] * random.uniform(1, 5, 200) + random.uniform(0, 7, 200))
    state = random.standard_normal(action.shape) * np.sqrt(fine)
    for row in range(1, len(time)):
        state[row] += state[row - 1] + fine * (action[row - 1 : row + 1].mean(0) - state[row - 1])
    run = np.tile(np.arange(200), 200)
    x, u = state[::20].ravel(), action[::20].ravel()
    log = td.Log(time[::20].repeat(200), x, episode=run, action=u, action_held=False)
    result = td.lqr(log, 1, 1)
    error = np.linalg.norm(result.deviations)
    assert abs(result.gain.item() - (np.sqrt(2) - 1)) < 4 * error < 0.06


def test_unequal_runs_with_actions():
    result = td.lqr(bench.unequal_runs(0), 1, 1, discount_rate=1)
    error = np.linalg.norm(result.deviations)
    assert abs(result.gain.item() - (np.sqrt(5) - 1) / 2) < 4 * error < 0.06
    with pytest.raises(td.LogError, match="u1 is set by the state"):
        td.lqr(bench.unequal_runs(0, runs=20, exploration=0), 1, 1, discount_rate=1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"Q": np.eye(3)}, r"Q must have shape \(2, 2\) for this log, not \(3, 3\)"),
        ({"Q": [[1, 1], [0, 1]]}, "Q must be symmetric"),
        ({"Q": -1}, "Q must be positive semidefinite"),
        ({"R": 0}, "R must be positive definite"),
        ({"R": np.nan}, "R must hold finite"),
        ({"discount_rate": -1}, "discount_rate must be"),
        ({"log": td.Log([0, 1], [0, 1], 1)}, "no actions"),
        ({"log": td.Log([0, 1], [0, 1], action=["on", "off"])}, "u1 holds text"),
    ],
)
def test_bad_arguments(arguments, complaint):
    with pytest.raises(td.LogError, match=complaint):
        td.lqr(**{"log": exact_log(np.full(50, 0.1)), "Q": 1, "R": 1} | arguments)


def test_a_copied_state_is_named():
    log = exact_log(np.full(200, 0.1))
    with pytest.raises(td.LogError, match="x1 and x3 always move together"):
        td.lqr(td.Log(log.time, log.state[:, [0, 1, 0]], action=log.action), 1, 1)


def test_an_unstable_mode_out_of_reach_is_refused():
    with pytest.raises(td.LogError, match="out of the inputs' reach"):
        td.lqr(exact_log(np.full(200, 0.1), a=np.diag([0.1, -1.0])), 1, 1)
