"""The automatic fit, on problems whose answers are known and on awkward logs."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import GRID, ou_log, ou_rows, ou_value

import tempdiff as td
from tempdiff import systems
from tempdiff.cli import main


def rms(errors):
    return math.sqrt(np.mean(np.square(errors)))


def assert_unbiased(errors):
    standard_error = np.std(errors, axis=0, ddof=1) / math.sqrt(len(errors))
    assert np.all(np.abs(np.mean(errors, axis=0)) < 4 * standard_error)


def noisy_log(rows, noise, seed):
    clean = ou_rows(rows, gap=0.05, seed=seed)
    x = clean["state"][:, 0]
    reading = x + noise * np.random.default_rng([seed, 1]).normal(size=rows)
    return td.Log(clean["time"], reading, x)


def test_it_beats_ctlstd_on_the_exact_basis_and_its_intervals_cover():
    system, ours, theirs, covered = systems.CATALOGUE["linear"](), [], [], []
    states = system.simulate(200, 1.0, seed=99).state
    exact = system.value(states, 0.5)
    for seed in range(10):
        log = system.simulate(1000, 0.1, seed=seed)
        value = td.fit(log, 2)
        lower, upper = value.interval(states)
        ours.append(rms(value(states) - exact))
        theirs.append(rms(td.fit(log, 2, basis=td.Polynomial(2))(states) - exact))
        covered.append(np.mean((lower < exact) & (exact < upper)))
    gains = np.subtract(theirs, ours)
    assert gains.mean() > 2 * gains.std(ddof=1) / math.sqrt(len(gains))
    assert np.mean(covered) > 0.85


def test_a_drift_that_is_no_polynomial_is_not_trusted():
    log = systems.Queue().simulate(30_000)
    assert td.fit(log, 5).validation.trust_in_drift == 0


def test_under_sensor_noise_it_finds_the_return_given_the_reading():
    values = [td.fit(noisy_log(20_000, 0.5, seed), 1) for seed in range(10)]
    assert_unbiased([value(GRID) - GRID[:, 0] / (1 + 0.25) / 2 for value in values])
    assert all("V uses the past" in value.summary() for value in values)


def test_coarse_sampling_leaves_no_bias():
    errors = [
        td.fit(ou_log(20_000, gap=0.7, seed=k), 2)(GRID) - ou_value(GRID, 0.5) for k in range(10)
    ]
    assert_unbiased(errors)


def test_fixed_learners_have_intervals_that_cover():
    exact, covered = ou_value(GRID, 0.5), []
    for seed in range(100):
        value = td.CTLSTD(td.Polynomial(2), horizon=2).fit(ou_log(10_000, seed=seed)).value
        lower, upper = value.interval(GRID)
        covered.append(np.mean((lower < exact) & (exact < upper)))
    assert abs(np.mean(covered) - 0.95) < 3 * np.std(covered) / 10
    with pytest.raises(td.LogError, match="no intervals"):
        td.CTTD(td.Polynomial(2), horizon=2).fit(ou_log(100)).value.interval(GRID)


def test_it_is_deterministic_and_free_of_units():
    rows = ou_rows(8000)
    state = np.column_stack([rows["state"], ou_rows(8000, seed=1)["state"]])
    one, two = (td.fit(td.Log(rows["time"], state, rows["reward"]), 2, threads=k) for k in (1, 2))
    assert_array_equal(one.coefficients, two.coefficients)
    scaled = td.Log(1.7e9 + 60 * rows["time"], 1000 * state + 5e4, 1e-3 * rows["reward"])
    assert_allclose(td.fit(scaled, 120)(1000 * state[:50] + 5e4) / 0.06, one(state[:50]), rtol=2e-3)


def test_impossible_values_are_never_given():
    rows, far = ou_rows(5000), np.array([-100.0, -5, 0, 5, 100])
    x = rows["state"][:, 0]
    cost = td.fit(td.Log(rows["time"], x, np.maximum(x, 0)), 0.5)
    chance = td.fit(td.Log(rows["time"], x, terminal=abs(x) > 1.5, payoff=x > 1.5), math.inf)
    assert np.min([cost(far), *cost.interval(far)]) >= 0
    assert np.all(np.abs(np.array([chance(far), *chance.interval(far)]) - 0.5) <= 0.5)
    assert cost.extrapolated(far).tolist() == [True, True, False, True, True]


def test_states_off_the_data_are_flagged_even_within_each_columns_range():
    rows = ou_rows(5000)
    state = rows["state"] + [0, 0.1] * ou_rows(5000, seed=1)["state"]
    value = td.fit(td.Log(rows["time"], state, rows["reward"]), 2, method="ctlstd")
    assert value.extrapolated([[1, 1], [1, -1]]).tolist() == [False, True]
    assert value.extrapolated(state).mean() < 0.002


def test_a_short_log_says_so_first_and_has_wide_intervals():
    short, long = (td.fit(ou_log(rows), 2) for rows in (100, 10_000))
    assert short.summary().startswith("The log covers only")
    assert np.diff(short.interval([0.0]), axis=0) > 5 * np.diff(long.interval([0.0]), axis=0)


def test_a_state_that_says_nothing_is_reported_first():
    log = td.Log(
        np.arange(5000), np.random.default_rng(0).normal(size=5000), noisy_log(5000, 0, 1).reward
    )
    assert td.fit(log, 5, history=False).summary().startswith("On held-out rows, V does not beat")


def test_drift_is_reported():
    log = noisy_log(20_000, 0.0, 0)
    assert "drifts" not in td.fit(log, 1).summary()
    assert "higher" in td.fit(td.Log(log.time, log.state, log.reward + log.time / 500), 1).summary()


def test_score_is_the_share_of_the_returns_variance_that_v_explains():
    # With r = x and γ = 1, V = x / 2 has variance 1/4, and the return has variance 1/2.
    value = td.fit(noisy_log(40_000, 0.0, 0), 1)
    scores = [value.score(noisy_log(20_000, 0.0, seed)) for seed in range(1, 11)]
    assert_unbiased(np.subtract(scores, 0.5))


def test_history_sees_through_noise_by_every_route(tmp_path, capsys):
    train, test = noisy_log(20_000, 1.0, 0), noisy_log(20_000, 1.0, 1)
    value = td.fit(train, 1, history=True)
    assert value.score(test) > td.fit(train, 1, history=False).score(test) + 0.1
    head = td.Log(test.time[:99], test.state[:99], test.reward[:99])
    assert_allclose(value(head), value(test)[:99])  # nothing looks ahead

    path, model = str(tmp_path / "log.csv"), str(tmp_path / "model")
    table = np.column_stack([train.time, train.state, train.reward])
    np.savetxt(path, table[::-1], delimiter=",", header="t,x,r", comments="")
    columns = ["--time", "t", "--state", "x", "--reward", "r"]
    assert main(["fit", path, *columns, "--horizon", "1", "--history", "-o", model]) == 0
    capsys.readouterr()
    assert main(["predict", model, path]) == 0
    predicted = np.loadtxt(capsys.readouterr().out.splitlines()[1:], delimiter=",", usecols=0)
    assert_allclose(predicted[::-1], value(train), atol=1e-6)


def test_each_category_gets_its_own_curve():
    rows = ou_rows(40_000, runs=2)
    x, sign = rows["state"][:, 0], 2 * rows["episode"] - 1
    state = {"x": x, "mode": np.where(sign > 0, "up", "down")}
    value = td.fit(td.Log(rows["time"], state, sign * x, rows["episode"]), 1)
    lower, upper = value.interval({"x": [1.0, 1.0], "mode": ["up", "down"]}, level=0.999)
    assert np.all((lower < [0.5, -0.5]) & (upper > [0.5, -0.5]) & (upper - lower < 0.4))


def test_the_relative_value_is_chosen_too():
    system = systems.DoubleWell()
    logs = (system.simulate(3000, 0.1, seed=seed) for seed in range(10))
    assert_unbiased(
        [td.average_reward(log).relative_value(GRID) - system.relative_value(GRID) for log in logs]
    )


def test_gradient_and_saving(tmp_path):
    log = systems.CATALOGUE["linear"]().simulate(300, 0.1)
    td.fit(log, 2).save(tmp_path / "model")
    value, states = td.load(tmp_path / "model"), log.state[:20]
    for column, nudge in enumerate(1e-5 * np.eye(4)):
        slope = (value(states + nudge) - value(states - nudge)) / 2e-5
        assert_allclose(value.gradient(states)[:, column], slope, atol=1e-4)


def awkward_log(seed):
    rng = np.random.default_rng(seed)
    rows, width = int(rng.choice([3, 30, 70, 300, 3000])), int(rng.choice([1, 1, 2, 3, 7, 15]))
    makers = [
        lambda: rng.normal(size=rows).cumsum(),
        lambda: rng.normal(size=rows),
        lambda: rng.standard_cauchy(rows),
        lambda: rng.integers(3, size=rows).astype(float),
        lambda: (np.arange(rows) == rows // 2).astype(float),
        lambda: np.full(rows, 14.62),
        lambda: np.sin(np.arange(rows) / 5),
        lambda: np.arange(rows, dtype=float),
    ]
    state = {f"x{k}": makers[rng.integers(len(makers))]() for k in range(width)}
    reward = [state["x0"], makers[rng.integers(len(makers))](), 0.0][
        rng.choice(3, p=[0.45, 0.45, 0.1])
    ]
    if rng.random() < 0.2:
        state["label"] = rng.choice(list("abcd"), rows, p=[0.6, 0.3, 0.099, 0.001])
    episode = np.arange(rows) // rng.choice([2, 3, 20, rows, rows])
    terminal = rng.random(rows) < rng.choice([0, 0, 0.01, 0.3])
    log = td.Log(np.arange(rows), state, reward, episode, terminal)
    return (
        log,
        float(rng.choice([0.1, 5, 1e4, math.inf if terminal.any() else 50])),
        rng.random() < 0.2,
    )


@pytest.mark.parametrize("seed", range(60))
def test_awkward_logs_give_sane_values_or_a_clear_error(seed):
    log, horizon, history = awkward_log(seed)
    try:
        value = td.fit(log, horizon, history=history)
    except td.LogError as error:
        causes = ["no run ends", "no time passes"] + ["payoff"] * (not log.reward.any())
        assert any(cause in str(error) for cause in causes)  # noqa: PT017
        return
    values, (lower, upper) = value(log), value.interval(log)
    valued = ~np.isnan(values)
    assert valued.all() or value.never_ending is not None
    assert np.all((lower <= values)[valued] & (values <= upper)[valued])
    assert "nan" not in value.summary()
    assert math.isfinite(td.average_reward(log).mean)


def test_intervals_allow_for_shocks_that_a_fleet_shares():
    covered = []
    for seed in range(12):
        rows = ou_rows(20_000, runs=20, seed=seed)
        common = np.repeat(ou_rows(1000, seed=100 + seed)["state"], 20)
        x = 0.9 * common + 0.436 * rows["state"][:, 0]
        lower, upper = td.fit(td.Log(rows["time"], x, x, rows["episode"]), 1).interval([0.0])
        covered.append(lower[0] < 0 < upper[0])
    assert sum(covered) >= 10


def test_many_recurring_states_get_a_value_each():
    rng = np.random.default_rng(0)
    chain = systems.MarkovChain(rng.random((150, 150)) / 75, rng.normal(size=150))
    exact = chain.value(chain.states, 0.5)
    assert rms(td.fit(chain.simulate(20_000), 2)(chain.states) - exact) < 0.15 * exact.std()


def test_one_wild_reading_changes_little():
    rows = ou_rows(10_000)
    clean = td.fit(td.Log(**rows), 2)
    rows["state"][5000] = 30
    value, (lower, upper) = td.fit(td.Log(**rows), 2), clean.interval(GRID)
    assert np.all((lower < value(GRID)) & (value(GRID) < upper))
    assert value.extrapolated([15.0]).all()


def test_an_offset_in_the_reward_does_not_change_the_score():
    log = noisy_log(5000, 0.0, 0)
    logs = [td.Log(log.time, log.state, log.reward + offset) for offset in (0, 5000)]
    assert_allclose(*(td.fit(each, 1).score(each) for each in logs), atol=1e-3)


def test_a_trend_past_the_rewards_seen_stays_inside_the_interval():
    time = np.arange(101.0)
    lower, upper = td.fit(td.Log(time, time, time), 50).interval([90.0])
    assert lower < 5000 < 6990 < upper


def test_a_noiseless_flow_is_learned_closely_and_is_not_called_incomplete():
    system = systems.CircleFlow()
    log = system.simulate(200, 0.02)
    value, exact = td.fit(log, 2), system.value(log.state, 0.5)
    assert rms(value(log) - exact) < 2e-3 * exact.std()
    assert not value.validation.state_looks_incomplete


def test_predict_starts_running_means_afresh_after_a_terminal_row(tmp_path, capsys):
    source, path, model = noisy_log(10_000, 1.0, 0), str(tmp_path / "log.csv"), str(tmp_path / "m")
    table = np.column_stack(
        [source.time, source.state, source.reward, np.arange(10_000) % 500 == 499]
    )
    np.savetxt(path, table, delimiter=",", header="t,x,r,end", comments="")
    log = td.read_log(path, "t", "x", "r", terminal="end")
    value = td.fit(log, 1, history=True)
    value.save(model)
    assert value.history is not None
    assert main(["predict", model, path]) == 0
    predicted = np.loadtxt(capsys.readouterr().out.splitlines()[1:], delimiter=",", usecols=0)
    assert_allclose(predicted, value(log))
