"""Every verb is right when the state is read with white noise, and says what it did."""

import math
import subprocess
import sys
from functools import cache

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import LEARNERS, ou_rows, steered_log, update_with
from scipy.signal import lfilter

import tempdiff as td
from tempdiff import gym, systems
from tempdiff.bases.general import General
from tempdiff.estimation.echo import Surprises
from tempdiff.steps import Interpolation, Rows, Stepper

ENDS = np.array([-1.5, 1.5])


def noisy_rows(seed, noise=0.1, rows=200_000, gap=0.005, **shape):
    clean = ou_rows(rows, gap, seed=seed, **shape)
    errors = noise * np.random.default_rng([seed, 1]).normal(size=(rows, 1))
    return clean | {"state": clean["state"] + errors, "reward": clean["state"][:, 0]}


@cache
def noisy_log(seed):
    return td.Log(**noisy_rows(seed))


def assert_unbiased(found, truth, largest_error):
    standard_error = np.std(found, axis=0, ddof=1) / math.sqrt(len(found))
    assert np.all(np.abs(np.mean(found, axis=0) - truth) < 3.5 * standard_error)
    assert np.max(standard_error) < largest_error


@pytest.mark.parametrize("name", ["ctlstd", "ctlspe", "cttd", "ctgtd"])
def test_learners_find_the_return_given_the_reading(name):
    """E[x | reading] is the reading / 1.01, and V(x) = x / 1.5."""
    learner, truth = LEARNERS[name](td.Polynomial(1), horizon=2), ENDS / 1.01 / 1.5
    values = [learner.fit(noisy_log(seed)).value for seed in range(20)]
    found = np.array([value(ENDS) for value in values])
    if name == "ctgtd":  # at this length it overshoots by 3% on clean logs too, so take that out
        clean = (td.Log(**noisy_rows(seed, noise=0.0)) for seed in range(20))
        found -= np.mean([learner.fit(log).value(ENDS) for log in clean], axis=0) - ENDS / 1.5
    assert_unbiased(found, truth, 0.025)
    assert all("one step" not in value.summary() for value in values)
    if values[0].deviations is not None:
        lower, upper = np.stack([value.interval(ENDS) for value in values], axis=1)
        assert np.mean((lower < truth) & (truth < upper)) >= 0.85


def test_heavy_noise_and_a_curved_value():
    """Given the reading y, x is Gaussian with mean 0.8y and variance 0.2."""
    found = []
    for seed in range(16):
        rows = noisy_rows(seed, 0.5, 100_000, 0.02)
        log = td.Log(**rows | {"reward": rows["reward"] ** 2})
        found.append(td.fit(log, 2, basis=td.Polynomial(2) + td.Gaussian(8))([0.0, 1.5]))
    assert_unbiased(found, 2 + (np.array([0, 1.2]) ** 2 + 0.2 - 1) / 2.5, 0.03)


def test_the_papers_algorithms_are_one_option_away():
    """Noise adds σ²/Δ = 2 to the rate at which the reading seems to fade."""
    for learner in (
        td.CTLSPE(td.Polynomial(1), horizon=2, trace=0),
        td.CTTD(td.Polynomial(1), horizon=2, plain=True, learning_rate=1e-3),
    ):
        value = learner.fit(noisy_log(0)).value
        assert np.ptp(value(ENDS)) == pytest.approx(3 / 3.5, rel=0.2)
        assert "Instrument: one step, with no trace" in value.summary()


@pytest.mark.parametrize("name", ["ctlstd", "ctlspe", "cttd", "ctgtd"])
def test_the_choice_does_not_depend_on_how_rows_arrive_or_on_threads(name):
    rows = noisy_rows(0, 0.3, 36_000, 0.05, runs=5, ending=0.002)
    basis = td.Polynomial(2).fit(rows["state"])
    one, two = (
        LEARNERS[name](basis, horizon=2, threads=k).fit(td.Log(**rows)).value for k in (1, 2)
    )
    singly = update_with(LEARNERS[name](basis, horizon=2), rows).value
    assert one.facts.instrument.memory > 0
    assert_array_equal(one.coefficients, two.coefficients)
    assert_allclose(singly.coefficients, one.coefficients, rtol=1e-8)


@pytest.mark.parametrize("basis", [None, td.Polynomial(1)], ids=["automatic", "online"])
def test_short_runs_are_too_short_for_returns_and_get_a_lag(basis):
    log = td.Log(**noisy_rows(0, 0.3, 150_000, 0.05, runs=15_000))
    slope = np.ptp(td.fit(log, 2, basis=basis)(ENDS)) / 3
    assert slope == pytest.approx(1 / 1.09 / 1.5, rel=0.1)  # a plain z gives under half of that


@pytest.mark.parametrize("learner", [td.CTTD, td.CTGTD])
def test_small_steps_settle_while_the_state_spreads_from_a_common_start(learner):
    rng, kept = np.random.default_rng(0), math.exp(-0.01)
    shocks = rng.normal(0, math.sqrt(1 - kept**2), (50, 2000))
    x, (tick, run) = lfilter([0, 1], [1, -kept], shocks, axis=0).ravel(), np.indices(shocks.shape)
    log = td.Log(0.01 * tick.ravel(), x + rng.normal(0, 0.15, len(x)), x, run.ravel())
    exact = td.CTLSTD(td.Polynomial(1), horizon=2).fit(log).value.gradient([0.0])
    for learn in (learner.fit, learner.partial_fit):
        value = learn(learner(td.Polynomial(1), horizon=2), log).value
        assert value.gradient([0.0]) == pytest.approx(exact, rel=0.1)  # 30% low or more, if not


def independent_columns(seed, rows=100_000, gap=0.01):
    """The times, two unit Ornstein-Uhlenbeck paths, and white noise."""
    *shocks, errors = np.random.default_rng(seed).normal(size=(3, rows))
    kept = math.exp(-gap)
    return gap * np.arange(rows), *lfilter([math.sqrt(1 - kept**2)], [1, -kept], shocks), errors


def test_noise_is_found_in_a_column_that_it_has_all_but_removed_from_the_value():
    found = []
    for seed in range(10):
        time, a, b, errors = independent_columns(seed)
        log = td.Log(time, np.column_stack([a, b + 0.15 * errors]), a + 0.25 * b)
        found.append(td.fit(log, 2, basis=td.Polynomial(1)).gradient([[0, 0]])[0])
    assert_unbiased(found, np.array([1, 0.25 / (1 + 0.15**2)]) / 1.5, 0.01)


def test_the_automatic_fit_finds_it_where_the_errors_of_the_value_do_not():
    time, a, b, errors = independent_columns(7)
    value = td.fit(td.Log(time, np.column_stack([a, b + 0.15 * errors]), a + 0.25 * b), 2)
    assert abs(value.gradient([[0, 0]])[0, 1] - 0.163) < 3 * 0.012  # the spread over seeds


@pytest.mark.parametrize(("held", "noise"), [(2, 0.15), (10, 0.4)])
def test_a_slow_sensor_whose_reading_is_held(held, noise):
    found = []
    for seed in range(10):
        time, x, _, errors = independent_columns(seed)
        readings = (x + noise * errors)[::held].repeat(held)
        found.append(td.fit(td.Log(time, readings, x), 2, basis=td.Polynomial(1)).gradient([0.0]))
    staleness = np.mean(np.exp(-0.01 * np.arange(held)))
    assert_unbiased(found, staleness / (1 + noise**2) / 1.5, 0.012)


def test_an_angle_that_wraps_is_not_taken_for_noise():
    time, *paths, turns = independent_columns(0, 17_000, 0.05)
    paths += independent_columns(1, 17_000, 0.05)[1:3]
    angle = np.cumsum(0.065 + 0.2 * turns) % (2 * np.pi)
    log = td.Log(time, np.column_stack([*paths, angle]), paths[0])
    assert td.fit(log, 2, basis=td.Polynomial(1)).facts.instrument.memory == 0


def test_chance_in_one_of_many_clean_columns_is_not_taken_for_noise():
    """Of 20,000 columns, about five pass the limit that suits one."""
    steps = Stepper(0.5, Interpolation(held=True), 0.0).feed(Rows.of(td.Log(**ou_rows(400, 0.05))))
    moves = np.random.default_rng(0).normal(size=(20_000, len(steps)))
    assert not Surprises(steps, moves, moves, moves).show_noise


def test_a_hidden_variable_calls_for_returns():
    spring = np.array([[-0.3, 1], [-1, -0.5]])
    system, found = systems.LinearDiffusion(spring, [0, 1]), []
    for seed in range(8):
        path = system.simulate(3000, 0.05, seed=seed)
        value = td.fit(td.Log(path.time, path.state[:, 0], path.state[:, 0]), 2, method="ctlstd")
        found.append(np.ptp(value([-0.5, 0.5])))
    given_position = system.covariance[0] / system.covariance[0, 0]
    assert_unbiased(found, np.linalg.solve(0.5 * np.eye(2) - spring, given_position)[0], 0.02)


@pytest.mark.parametrize("name", systems.CATALOGUE)
@pytest.mark.parametrize("period", [0.01, 0.3])
def test_a_poor_basis_on_a_clean_log_is_not_taken_for_noise(name, period):
    log = systems.CATALOGUE[name]().simulate(17_000 * period, period)
    assert td.fit(log, 2, basis=td.Polynomial(1)).facts.instrument.memory == 0


def test_a_stream_chooses_too_and_resumes_bit_for_bit(tmp_path):
    log, options = noisy_log(0), "stream --time t --state x --reward r --horizon 2 --checkpoint"
    table = np.column_stack([log.time, log.state, log.reward]).tolist()
    lines = ["t,x,r", *(f"{t},{x},{r}" for t, x, r in table)]
    for stop in (40_000, None):
        command = [sys.executable, "-m", "tempdiff", *options.split(), tmp_path / "c"]
        subprocess.run(
            command, input="\n".join(lines[:stop]), text=True, capture_output=True, check=True
        )
    value = td.load(tmp_path / "c")
    whole = td.CTLSPE(General(), horizon=2).partial_fit(log).value
    lower, upper = value.interval([1.5])
    assert lower < 0.99 < upper < lower + 0.4
    assert_array_equal(value.coefficients, whole.coefficients)


def test_the_average_of_short_runs_from_a_far_start():
    found = []
    for seed in range(20):
        log = systems.OrnsteinUhlenbeck().simulate(1.95, 0.05, runs=1000, start=[3.0], seed=seed)
        readings = log.state + 0.3 * np.random.default_rng(seed).normal(size=log.state.shape)
        noisy = td.Log(log.time, readings, log.state[:, 0], log.episode)
        average = td.average_reward(noisy, method="ctlstd" if seed else "auto")
        found.append([average.mean, *average.interval()])
    means, lower, upper = np.transpose(found)
    assert_unbiased(means, 0.0, 0.025)
    assert np.mean((lower < 0) & (upper > 0)) >= 0.85


def simulated_cost(act, x, first_reading=None):
    """Of held actions, from true states x, with a horizon of 1 and readings with noise 0.2."""
    rng, total = np.random.default_rng(9), 0.0
    for k in range(140):
        errors, dither, shocks = rng.normal(size=(3, len(x)))
        u = act(x, x + 0.2 * errors if k or first_reading is None else first_reading, dither)
        total += np.exp(-0.05 * (k + 0.5)) * 0.05 * np.mean((x + 0.025 * u) ** 2 + 0.025 + u**2)
        x = x + 0.05 * u + 0.05**0.5 * shocks
    return total


@pytest.mark.parametrize("reads", [False, True], ids=["on the state", "on the readings"])
class TestWhereTheLoggedControllerActed:
    def test_evaluate(self, reads):
        share = 0.615 / (0.615 + 0.2**2)  # of the reading's variance that is the state's
        starts = share + 0.2 * share**0.5 * np.random.default_rng(0).normal(size=50_000)
        truth = simulated_cost(lambda _, y, __: -0.5 * y, starts, np.ones_like(starts))
        logs = (steered_log(40_000, 0.2, seed, reads=reads) for seed in range(20))
        values = [td.evaluate(log, lambda x: -0.5 * x, 1.0, basis=td.Polynomial(2)) for log in logs]
        lower, upper = np.hstack([value.interval([1.0]) for value in values])
        assert_unbiased([value([1.0]) for value in values], truth, 0.02)
        assert np.mean((lower < truth) & (truth < upper)) >= 0.85
        assert "sensors look noisy" in values[0].summary()

    def test_lqr(self, reads):
        results = [td.lqr(steered_log(40_000, 0.2, k, reads=reads), 1, 1) for k in range(10)]
        assert all(result.sensor_noise for result in results)
        assert_unbiased([[each.A.item(), each.B.item()] for each in results], [0, 1], 0.02)

    @pytest.mark.parametrize(("shape", "noise"), [("drifts", 0.2), ("waves", 0.2), ("steps", 0.1)])
    def test_a_dither_that_lingers_is_not_taken_for_feedback(self, reads, shape, noise):
        time, found = 0.05 * np.arange(40_000), []
        for seed in range(8):
            white, shocks, errors = np.random.default_rng(seed).normal(size=(3, len(time)))
            dither = {
                "drifts": lfilter([0.62], [1, -0.95], white),
                "waves": 1.4 * np.sin(np.outer(time + 9, [0.5, 1.3, 3.1, 7.0])).sum(axis=1),
                "steps": 2 * white[np.arange(len(time)) // 10],
            }[shape] - reads * noise * errors
            x = lfilter([0, 1], [1, -0.95], 0.05 * dither + 0.05**0.5 * shocks)
            log = td.Log(time, x + noise * errors, x**2, action=dither - x)
            found.append(td.lqr(log, 1, 1).B.item())
        assert_unbiased(found, 1.0, 0.006)

    def test_improve(self, reads):
        grid, actions, covered = np.linspace(-5, 5, 201), [], []
        starts = 0.615**0.5 * np.random.default_rng(0).normal(size=10_000)
        logged = simulated_cost(lambda x, y, dither: 2 * dither - (y if reads else x), starts)
        for seed in range(10):
            policy = td.improve(steered_log(40_000, 0.2, seed, reads=reads), 1.0, goal="min")
            table, (lower, upper) = policy(grid)[:, 0], policy.gain.interval()
            own = simulated_cost(lambda _, y, __, table=table: np.interp(y, grid, table), starts)
            actions.append(np.ptp(policy([-1.0, 1.0])) / 2)
            covered.append(lower < logged - own < upper)
        assert_unbiased(actions, 0.585, 0.025)  # the best gain for actions held for 0.05
        assert sum(covered) >= 9
        assert "sensors look noisy" in policy.summary()


def test_noise_does_not_spoil_a_policy_that_needs_narrow_kernels():
    env, noise = gymnasium.make("Pendulum-v1"), np.array([0.05, 0.05, 0.2])
    log, rng = gym.collect(env, 20_000), np.random.default_rng(0)
    readings = log.state + noise * rng.normal(size=log.state.shape)
    noisy = td.Log(log.time, readings, log.reward, log.episode, action=log.action, reward_held=True)
    policy = td.improve(noisy, 2.0, goal="max", bounds=(-2, 2))
    assert policy.value.facts.instrument.lagged
    assert gym.run(env, lambda x: policy(x + noise * rng.normal(size=3)), 10, seed=1).mean() > -200
