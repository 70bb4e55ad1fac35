"""Policies, against Riccati solutions, simulation and a published benchmark."""

import io
import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import solve_continuous_are

import tempdiff as td
from tempdiff.cli import main
from tempdiff.model.actions import Box

GRID = np.linspace(-1, 1, 21)[:, None]


def integrator_log(behaviour, seed=0, runs=200, rows=100, dt=0.05, noise=1.0, width=1):
    """dx = u dt + noise dW, with cost |x|² + |u|², exact for held actions."""
    rng = np.random.default_rng(seed)
    x, states, actions = rng.normal(size=(runs, width)), [], []
    for _ in range(rows):
        states.append(x)
        actions.append(behaviour(x, rng))
        x = x + actions[-1] * dt + noise * dt**0.5 * rng.normal(size=x.shape)
    x, u = np.concatenate(states), np.concatenate(actions)
    time, run = dt * np.arange(rows).repeat(runs), np.tile(np.arange(runs), rows)
    return td.Log(time, x, (x**2 + u**2).sum(axis=1), run, action=u)


def exploring(x, rng):
    return -x + rng.normal(size=x.shape)


def gain_of(policy):
    return -np.linalg.lstsq(GRID, policy(GRID))[0].item()


@pytest.fixture(scope="module")
def log():
    return integrator_log(exploring)


@pytest.fixture(scope="module")
def policy(log):
    return td.improve(log, 1.0, goal="min")


@pytest.fixture(scope="module")
def heater():
    """A room that costs its distance from 1, and a heater that is off, low or high."""
    rng, power = np.random.default_rng(0), {"off": 0.0, "low": 1.0, "high": 2.0}
    modes, temperature = rng.choice(list(power), 4000), [0.0]
    for mode in modes[:-1]:
        temperature.append(power[mode] + (temperature[-1] - power[mode]) * np.exp(-0.3))
    frame = pd.DataFrame({"t": 0.3 * np.arange(4000), "temp": temperature, "mode": modes})
    return frame.assign(cost=(frame.temp - 1) ** 2)


def read_heater(frame):
    return td.read_log(frame, time="t", state="temp", reward="cost", action="mode")


def test_noisy_integrator_nears_the_riccati_gain():
    gains = [
        gain_of(td.improve(integrator_log(exploring, seed), 1.0, goal="min")) for seed in range(8)
    ]
    # Holding each action for 0.05 lowers the best gain by about 0.02.
    assert abs(np.mean(gains) - 0.618) < 0.025 + 3 * np.std(gains, ddof=1) / 8**0.5
    assert np.std(gains) < 0.1


def test_the_interval_covers_the_simulated_gain():
    def cost(act, starts):
        rng, x, total = np.random.default_rng(99), starts, 0.0
        for k in range(140):
            u = act(x, np.random.default_rng(k))
            total += np.exp(-0.05 * (k + 0.5)) * 0.05 * np.mean((x + 0.025 * u) ** 2 + 0.025 + u**2)
            x = x + 0.05 * u + 0.05**0.5 * rng.normal(size=x.shape)
        return total

    covered = 0
    for seed in range(10):
        log = integrator_log(exploring, seed, runs=100)
        policy = td.improve(log, 1.0, goal="min", basis=td.Polynomial(2))
        starts = log.state[::3]
        truth = cost(exploring, starts) - cost(lambda x, _, policy=policy: policy(x), starts)
        low, high = policy.gain.interval()
        covered += low < truth < high
        assert low > 0
    assert covered >= 8


@pytest.mark.parametrize("seed", [1, 22, 47])
def test_a_noisy_second_opinion_does_not_blow_the_interval_up(seed):
    log = integrator_log(exploring, seed, runs=100)  # kernels alone put the gain 0.5 to 1.4 lower
    assert np.ptp(td.improve(log, 1.0, goal="min", basis=td.Polynomial(2)).gain.interval()) < 0.7


def test_two_inputs_match_the_riccati_solution():
    log = integrator_log(exploring, runs=500, rows=5, dt=0.002, noise=0.0, width=2)
    u = log.action
    coupling = np.array([[1.0, 0.5], [0.5, 2.0]])
    cost = (log.state**2).sum(axis=1) + np.einsum("ni,ij,nj->n", u, coupling, u)
    log = td.Log(log.time, log.state, cost, log.episode, action=u)
    policy = td.improve(log, 1.0, goal="min", bounds=(-5, 5), basis=td.Polynomial(2))
    riccati = solve_continuous_are(-0.5 * np.eye(2), np.eye(2), np.eye(2), coupling)
    assert policy(np.eye(2)) == pytest.approx(-np.linalg.solve(coupling, riccati).T, abs=0.005)
    assert policy.value(np.eye(2)) == pytest.approx(np.diag(riccati), rel=0.005)


def test_wallace_and_si():
    benchmark = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/control_nonlinear.py"))
    log = benchmark["wallace_si_log"](seed=0)
    policy = td.improve(log, discount_rate=0, goal="min")
    x = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    a, b = x.T
    value, action = a**2 / 2 + b**2 + b**4, -np.sin(a) * (b + 2 * b**3)
    assert len(log) <= 100_000
    assert np.linalg.norm(policy.value(x) - value) < 0.01 * np.linalg.norm(value)
    assert np.linalg.norm(policy(x)[:, 0] - action) < 0.01 * np.linalg.norm(action)
    # Under V*, an action u loses (u − u*)² a second on the best one.
    a, b = log.state.T
    low, high = policy.gain.interval()
    assert 0 < low < np.mean((log.action[:, 0] + np.sin(a) * (b + 2 * b**3)) ** 2) < high


def test_a_basis_that_misjudges_the_gain_widens_the_interval(log):
    """Straight lines cannot hold a quadratic cost, and the jackknife alone cannot know."""
    poor, good = (td.improve(log, 1.0, goal="min", basis=td.Polynomial(d)).gain for d in (1, 2))
    assert poor.disagreement > 3 * good.disagreement
    assert np.ptp(poor.interval()) > 2 * poor.disagreement


def test_few_endings_leave_the_gain_open(log, tmp_path):
    ends = (log.episode == 0) & (log.time == log.time.max())
    idle = np.random.default_rng(1).normal(size=len(log))
    rare = td.Log(log.time, log.state, 1.0, log.episode, ends, action=idle)
    td.improve(rare, 1.0, goal="min").save(tmp_path / "rare.tdv")
    policy = td.load(tmp_path / "rare.tdv")
    assert "not ruled out: the log has only 1 ending" in policy.summary()
    assert policy.gain.interval() == (-np.inf, np.inf)


def test_least_time_to_an_end():
    """At a speed of at most 2, reaching 1 from x takes (1 − x) / 2, and half a step more."""
    rng, rows = np.random.default_rng(0), []
    for run in range(300):
        x, t = rng.uniform(-0.2, 1), 0.0
        while x < 1:
            rows.append((t, x, run, False, speed := rng.choice([0.5, 2.0])))
            x, t = x + 0.02 * speed, t + 0.02
        rows.append((t, x, run, True, np.nan))
    time, x, run, terminal, speed = map(np.array, zip(*rows, strict=True))
    policy = td.improve(td.Log(time, x, 1.0, run, terminal, action=speed), np.inf, goal="min")
    starts = np.array([0.1, 0.4, 0.7])
    assert policy(starts).tolist() == [[2.0]] * 3
    assert policy.value(starts) == pytest.approx((1 - starts) / 2 + 0.01, abs=0.01)


def test_a_box_finds_what_a_search_does():
    rng = np.random.default_rng(0)
    box = Box(np.array([-1.0]), np.array([3.0]), np.array([0.5]), np.array([2.0]))
    gains = rng.normal(size=(200, 3))
    searched = (gains @ box.terms(np.linspace(-1, 3, 2001)[:, None]).T).max(axis=1)
    assert (gains * box.terms(box.best(gains))).sum(axis=1) == pytest.approx(searched, abs=1e-5)


def test_a_reward_is_a_negative_cost(log, policy):
    negated = td.Log(log.time, log.state, -log.reward, log.episode, action=log.action)
    mirror = td.improve(negated, 1.0, goal="max")
    assert mirror(GRID) == pytest.approx(policy(GRID))
    assert mirror.value(GRID) == pytest.approx(-policy.value(GRID))
    assert mirror.gain.estimate == pytest.approx(policy.gain.estimate)
    assert policy.summary().startswith("On held-out steps, the policy lowers")


def test_bounds_hold(log):
    actions = td.improve(log, 1.0, goal="min", bounds=(-0.2, 0.3))(2 * GRID)
    assert (actions.min(), actions.max()) == pytest.approx((-0.2, 0.3))


def test_no_gain_is_said_first(log):
    idle = np.random.default_rng(1).normal(size=len(log))
    log = td.Log(log.time, log.state, log.state[:, 0] ** 2, log.episode, action=idle)
    assert td.improve(log, 1.0, goal="min").summary().startswith("No gain")


def test_states_and_actions_outside_the_data_are_flagged(policy):
    assert policy.extrapolated([0.0, 0.5, 30.0]).tolist() == [False, False, True]
    timid = integrator_log(lambda x, rng: -3 * x + 0.3 * rng.normal(size=x.shape), noise=0.5)
    bold = td.improve(timid, 1.0, goal="min", basis=td.Polynomial(2))
    assert bold.extrapolated([0.0, 0.8]).tolist() == [False, True]
    assert not bold.value.extrapolated([0.8]).any()


def test_text_actions(heater):
    log = read_heater(heater)
    assert td.improve(log, 2.0, goal="min")([0.4, 1.0, 1.6]).tolist() == [
        ["high"],
        ["low"],
        ["off"],
    ]
    limited = td.improve(log, 2.0, goal="min", choices=["off", "low"])
    assert limited([0.4, 1.6]).tolist() == [["low"], ["off"]]
    for wrong in ({"choices": ["boost"]}, {"bounds": (0, 1)}):
        with pytest.raises(td.LogError, match=next(iter(wrong))):
            td.improve(log, 2.0, goal="min", **wrong)


def test_a_policy_saves_and_loads(policy, tmp_path):
    policy.save(tmp_path / "policy.tdv")
    loaded = td.load(tmp_path / "policy.tdv")
    assert np.array_equal(loaded(GRID), policy(GRID))
    assert np.array_equal(loaded.value(GRID), policy.value(GRID))
    assert loaded.summary() == policy.summary()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"goal": "best"}, "goal must be"),
        ({"bounds": (1, -1)}, "bounds must be"),
        ({"bounds": ([0, 0], [1, 1])}, "bounds must be"),
        ({"bounds": 2}, "bounds must be"),
        ({"choices": [0, 1]}, "different actions"),
    ],
)
def test_bad_settings(log, settings, message):
    with pytest.raises(td.LogError, match=message):
        td.improve(log, 1.0, **{"goal": "min"} | settings)


def test_logs_that_cannot_support_a_policy(log):
    two_levels = integrator_log(lambda x, rng: rng.choice([-1.0, 1.0], x.shape), runs=10)
    for poor, message in [
        (integrator_log(lambda x, _: -x, runs=10), "too little exploration"),
        (integrator_log(exploring, runs=1), "record more"),
        (two_levels, "two levels"),
        (td.Log(log.time, log.state, log.reward, log.episode), "no actions"),
        (td.Log(log.time, log.state, episode=log.episode, action=log.action), "nothing to improve"),
    ]:
        with pytest.raises(td.LogError, match=message):
            td.improve(poor, 1.0, goal="min", bounds=(-1, 1))


def test_commands(heater, tmp_path, capfd):
    source, model, new = (str(tmp_path / name) for name in ("log.csv", "p.tdv", "new.csv"))
    heater.to_csv(source, index=False)
    command = f"improve {source} --time t --state temp --action mode --reward cost --horizon 2"
    assert main(command.split()) == 2
    assert "--goal" in capfd.readouterr().err
    assert main(f"{command} --goal min -o {model} --json".split()) == 0
    record = json.loads(capfd.readouterr().out)
    assert 0 < record["lower"] < record["gain"] < record["upper"]
    Path(new).write_text("id,temp\n1,0.4\n2,\n3,1.6\n4,50\n")
    assert main(["predict", model, new]) == 0
    table = pd.read_csv(io.StringIO(capfd.readouterr().out))
    assert list(table) == ["mode", "value", "extrapolated", "action_extrapolated"]
    assert table["mode"].fillna("").tolist()[:3] == ["high", "", "off"]
    assert table.extrapolated.dropna().tolist() == [False, False, True]


def test_bounds_on_the_command_line(log, tmp_path, capfd):
    columns = {"t": log.time, "run": log.episode, "x": log.state[:, 0], "u": log.action[:, 0]}
    pd.DataFrame(columns).to_csv(tmp_path / "log.csv", index=False)
    command = f"improve {tmp_path / 'log.csv'} --time t --episode run --state x --action u "
    command += "--reward x*x+u*u --horizon 1 --goal min --bounds"
    assert main([*command.split(), "-0.5:2"]) == 0
    assert "u from -0.5 to 2" in capfd.readouterr().out
    assert main([*command.split(), "1,2"]) == 2
