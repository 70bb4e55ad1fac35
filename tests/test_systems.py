"""Simulators, values, generators and measures are computed separately, so each checks the rest."""

import itertools
import math
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import solve_ivp
from scipy.linalg import eigh, expm

import tempdiff as td
from tempdiff import systems

every_system = pytest.mark.parametrize("name", systems.CATALOGUE)


@cache
def built(name):
    return systems.CATALOGUE[name]()


def assert_mean(samples, expected, standard_errors=4):
    error = np.abs(samples.mean(axis=0) - expected)
    assert np.all(error <= standard_errors * samples.std(axis=0) / math.sqrt(len(samples)) + 1e-9)


def last_states(log):
    return log.state[log.episode_ends()[1]]


def waves(states):
    frequencies = np.random.default_rng(0).normal(size=(states.shape[1], 4))
    return np.sin(states @ frequencies + np.arange(4))


@every_system
def test_values_solve_their_equations(name):
    system = built(name)
    x = system.simulate(20, seed=1).state
    value, reward = system.value(x, 0.5), system.reward(x)
    drift = system.generator(lambda states: system.value(states, 0.5), x)
    assert_allclose(drift - 0.5 * value, -reward, atol=2e-5)
    assert_allclose(
        system.generator(system.relative_value, x), system.average_reward - reward, atol=2e-5
    )
    points, weights = system.quadrature()
    assert weights @ system.relative_value(points) == pytest.approx(0, abs=1e-9)
    assert weights @ system.reward(points) == pytest.approx(system.average_reward)


@every_system
def test_the_measure_is_invariant_and_the_gap_bounds_the_generator(name):
    system = built(name)
    points, weights = system.quadrature()
    basis = td.Polynomial(2) if name == "linear" else td.Gaussian(6)
    features = basis.fit(system.simulate(200).state).features
    phi, moved = features(points)[:, 1:], system.generator(features, points)[:, 1:]
    assert_allclose(weights @ moved, 0, atol=1e-6)
    phi -= weights @ phi
    form = (weights * phi.T) @ (moved + system.spectral_gap * phi)
    assert np.linalg.eigvalsh(form + form.T).max() < 1e-6


@pytest.mark.parametrize("name", ["ou", "linear", "double-well", "jumps", "queue"])
def test_some_function_nearly_attains_the_gap(name):
    system = built(name)
    points, weights = system.quadrature()

    def powers(x):
        return np.hstack([(x / 4) ** k for k in range(1, 2 if name == "linear" else 8)])

    phi = powers(points) - weights @ powers(points)
    form = (weights * phi.T) @ system.generator(powers, points)
    least = eigh(-(form + form.T) / 2, (weights * phi.T) @ phi, eigvals_only=True)[0]
    assert 1 - 1e-6 < least / system.spectral_gap < 1.01


@every_system
@pytest.mark.parametrize("irregular", [False, True])
def test_runs_start_in_the_invariant_measure_and_stay_there(name, irregular):
    system = built(name)
    points, weights = system.quadrature()
    log = system.simulate(1.5, 0.5, runs=10_000, irregular=irregular)
    for rows in log.episode_ends():
        assert_mean(waves(log.state[rows]), weights @ waves(points))


@pytest.mark.parametrize("name", [name for name in systems.CATALOGUE if name != "ode"])
def test_simulated_returns_match_the_value(name):
    system, runs = built(name), 3000
    start = system.simulate(1, seed=3).state[0]
    log = system.simulate(2, 0.02, runs=runs, start=start)
    earned = np.trapezoid((np.exp(-0.5 * log.time) * log.reward).reshape(runs, -1), dx=0.02)
    assert_mean(earned + system.value(last_states(log), 0.5) / math.e, system.value(start, 0.5))


@pytest.mark.parametrize(
    ("system", "resolutions"),
    [
        (systems.DoubleWell, [80, 128, 256]),
        (systems.Pendulum, [12, 14, 16]),
        (systems.CircleFlow, [12, 20, 64]),
    ],
)
def test_grid_solvers_converge(system, resolutions):
    states = system().simulate(100).state
    coarse, finer, finest = (system(resolution=n).value(states, 0.5) for n in resolutions)
    assert np.abs(finer - finest).max() < min(np.abs(coarse - finest).max() / 5, 1e-5)


@pytest.mark.parametrize(
    ("system", "coarse"), [(systems.DoubleWell, 128), (systems.JumpDiffusion, 20)]
)
def test_spectral_gaps_converge(system, coarse):
    assert system(resolution=coarse).spectral_gap == pytest.approx(system().spectral_gap, rel=1e-6)


def test_ornstein_uhlenbeck_matches_the_integral_of_its_second_moment():
    # E x_t² = 1 + (x² − 1)e^{−2t}
    x = np.linspace(-3, 3, 7)
    assert_allclose(built("ou").value(x, 0.5), 2 + (x**2 - 1) / 2.5)
    assert_allclose(built("ou").relative_value(x), (x**2 - 1) / 2, atol=1e-12)


@pytest.mark.parametrize("gap", [1e-4, 0.7, 40.0])
def test_linear_steps_are_exact_with_a_defective_drift_and_singular_noise(gap):
    drift, start = np.array([[0.0, 1], [-1, -2]]), np.array([3.0, -1])
    system = systems.LinearDiffusion(
        drift, [[0], [1]], offset=[0, 2], quadratic=[[1, 2], [0, 3]], linear=[1, -1]
    )
    ends = last_states(system.simulate(gap, gap, runs=20_000, start=start))
    flow = expm(drift * gap)
    noise = ends - ([2, 0] + flow @ (start - [2, 0]))
    covariance = (np.eye(2) - flow @ flow.T) / 4
    white = noise @ np.linalg.inv(np.linalg.cholesky(covariance)).T
    assert_mean(white, 0)
    assert_mean(white[:, :, None] * white[:, None], np.eye(2))
    residual = system.generator(system.relative_value, ends[:9]) + system.reward(ends[:9])
    assert_allclose(residual, system.average_reward, rtol=1e-6)
    assert system.spectral_gap == pytest.approx(0, abs=1e-12)


def test_noiseless_paths_match_independent_solutions_at_irregular_times():
    drift = built("linear").drift
    log = systems.LinearDiffusion(drift, 0).simulate(5, 0.5, start=np.ones(4), irregular=True)
    assert_allclose(log.state, [expm(drift * t).sum(axis=1) for t in log.time], atol=1e-13)
    flow = built("ode")
    log = flow.simulate(20, 0.5, start=flow.state(2.0), irregular=True)
    path = solve_ivp(lambda t, a: 1.5 - np.sin(a), (0, 20), [2.0], t_eval=log.time, rtol=1e-11)
    assert_allclose(log.state, flow.state(path.y[0]), atol=1e-4)
    assert flow.average_reward == pytest.approx(2.5 - math.sqrt(1.25))


def test_a_queue_logs_its_events_and_the_end_of_the_run():
    queue = built("queue")
    log = queue.simulate(500)
    assert log.reward_held
    assert log.time[-1] == 500
    assert_array_equal(np.abs(np.diff(log.state[:, 0])), [1] * (len(log) - 2) + [0])
    geometric = 0.7 ** np.arange(21)
    assert_allclose(queue.probabilities, geometric / geometric.sum())
    ends = last_states(queue.simulate(3, runs=10_000, start=2))
    assert_mean(waves(ends), expm(3 * queue.rates)[2] @ waves(queue.states))


def test_a_chain_may_have_absorbing_states():
    chain = systems.MarkovChain([[0, 1, 3], [0, 0, 0], [0, 0, 0]], [0, 1, 0], [10, 20, 30])
    assert_allclose(chain.value([10, 20, 30], 1.0), [1 / 5, 1, 0])
    assert_mean(last_states(chain.simulate(50, runs=4000, start=10)) == 20, 1 / 4)
    with pytest.raises(td.LogError, match="give simulate a start"):
        chain.simulate(1)


@every_system
def test_seeds_starts_and_sensor_noise(name):
    system = built(name)
    clean = system.simulate(2, runs=1100, seed=5)
    noisy = system.simulate(2, runs=1100, seed=5, sensor_noise=0.1)
    assert clean.columns.state == system.names
    assert_array_equal(clean.reward, noisy.reward)
    assert_mean((noisy.state - clean.state) ** 2, 0.01)
    starts = last_states(clean)[:5]
    log = system.simulate(1, runs=5, start=starts)
    assert_allclose(log.state[log.episode_ends()[0]], starts, atol=1e-12)
    assert not np.array_equal(system.simulate(9, seed=1).state, system.simulate(9, seed=2).state)


def test_a_users_sde_with_matrix_noise_reaches_the_exact_covariance():
    noise = np.array([[1.0, 0, 0.5], [0.3, 0.6, 0]])
    sde = systems.SDE(
        lambda x: (x[1] - x[0], -2 * x[1]), lambda x: noise, 1, initial=[0, 0], burn_in=6, step=0.05
    )
    ends = last_states(sde.simulate(0.1, runs=20_000))
    exact = systems.LinearDiffusion([[-1, 1], [0, -2]], noise)
    assert_mean(ends[:, :, None] * ends[:, None], exact.covariance)


def test_a_users_sde_is_read_as_ito_and_its_jump_rate_may_depend_on_the_state():
    # The noise leaves the mean alone, and the jumps add 0.5 x: d E x = (−1 + 0.5) E x dt.
    sde = systems.SDE(
        lambda x: -x,
        lambda x: 0.4 * x,
        lambda x: x**2,
        initial=1.0,
        jump_rate=lambda x: 2 * x,
        jump=lambda x, random: random.exponential(0.25),
    )
    log = sde.simulate(1, 0.5, runs=20_000, start=1.0)
    assert_mean(last_states(log), math.exp(-0.5))
    assert_allclose(log.reward, log.state[:, 0] ** 2)
    with pytest.raises(td.LogError, match="no rate is negative"):
        sde.simulate(1, start=-1.0)


def test_heuns_scheme_has_order_two():
    exact = 1 / math.sqrt(1 + 3 * math.exp(-2))  # ẋ = x − x³ from 1/2, at time 1
    errors = [
        systems.DoubleWell(1e-15, step=step).simulate(1, 1, start=0.5).state[-1, 0] - exact
        for step in (0.04, 0.02, 0.01)
    ]
    for coarse, fine in itertools.pairwise(errors):
        assert math.log2(coarse / fine) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: built("ou").simulate(-1), "duration"),
        (lambda: built("ou").simulate(1, 2), "lower period"),
        (lambda: built("ou").simulate(1, runs=2.5), "runs"),
        (lambda: built("ou").simulate(1, runs=3, start=[0, 1]), "one for each"),
        (lambda: built("linear").simulate(1, start=[0, 1]), r"start: .*\(n, 4\)"),
        (lambda: built("ou").value([0], 0), "discount_rate"),
        (lambda: built("ode").simulate(1, start=[0, 0]), "cos² \\+ sin²"),
        (lambda: built("queue").value([0.5], 1), "not a state"),
        (lambda: built("double-well").value([99], 1), "outside"),
        (lambda: built("double-well").simulate(1, start=99), "shorten the system's step"),
        (lambda: systems.DoubleWell(resolution=16).value([0], 1), "raise resolution"),
        (lambda: systems.LinearDiffusion(0.1), "no invariant measure"),
        (lambda: systems.MarkovChain([[0, -1], [1, 0]], 1), r"rates\[0, 1\]"),
        (lambda: systems.SDE(lambda x: (x, x), 1, 1), "drift must give shape"),
        (lambda: systems.SDE(lambda x: x[2], 1, 1, initial=[0, 0]), "drift failed"),
        (lambda: systems.SDE(0, 1, 1, jump_rate=1), "both"),
        (lambda: systems.SDE(lambda x: len(built("ou").names), 1, 1).simulate(1), "cannot compile"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(td.LogError, match=message):
        mistake()


SECOND_PROCESS = """
import sys
from tempdiff import systems
assert len(systems.CATALOGUE) == 7 and not {"numba", "numpy", "scipy"} & set(sys.modules)
from numba.core.event import install_recorder
with install_recorder("numba:compile") as compilations:
    for make in systems.CATALOGUE.values():
        make().simulate(1), make().simulate(1, 0.1, runs=3, irregular=True)
assert not compilations.buffer
"""


def test_a_second_process_imports_lightly_and_compiles_nothing():
    for name in systems.CATALOGUE:
        built(name).simulate(1)
        built(name).simulate(1, 0.1)
    subprocess.run([sys.executable, "-c", SECOND_PROCESS], check=True)


@pytest.mark.parametrize("name", ["ou", "queue"])
@pytest.mark.parametrize("size", [(1e12, 0.01, 1), (1e12, None, 1), (1, None, 10**12)])
def test_a_simulation_too_large_for_memory_is_refused(name, size):
    duration, period, runs = size
    with pytest.raises(td.LogError, match="the limit"):
        systems.CATALOGUE[name]().simulate(duration, period, runs=runs)
