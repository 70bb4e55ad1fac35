"""The learned state against the Kalman filter's, and against states that are known."""

import math
from dataclasses import replace

import filtering
import numpy as np
import pandas as pd
import pytest
from problems import line, linear, spring, square, tangle

import tempdiff as td
from tempdiff import systems
from tempdiff.cluster import Workers
from tempdiff.logs.chunks import Chunks
from tempdiff.model.bounds import UNBOUNDED
from tempdiff.selection.automatic import _read
from tempdiff.selection.latent import allowing_for_filter, learn_state
from tempdiff.selection.own_earnings import reward_has_news
from tempdiff.selection.select import fold_sums, select
from tempdiff.steps import Rows, Target

PATH = systems.OrnsteinUhlenbeck().simulate(1000, 0.05)
TIME, X = PATH.time, PATH.state[:, 0]
NOISE = np.random.default_rng(1).normal(size=(len(X), 30))
Y = X + 0.5 * NOISE[:, 0]
BEST = 0.36  # the Kalman filter of Y is off by 0.33


def read(log, target=None, filter=None):
    return _read(Chunks.of(log), target or Target(1.0), Workers(1), math.inf, filter)


def learn(log, earnings=False, target=None):
    return learn_state(*read(log, target), earnings)


def states(filter, log):
    return filter.over(log, log.timebase).state


def missed(state, truth):
    """The RMS error of the best linear guess from the state."""
    design = np.column_stack([np.ones(len(state)), state])
    return np.std(truth - design @ np.linalg.lstsq(design, truth)[0])


def beside_kalman(drift, duration, period, noise=0.0, seed=0, **sampling):
    """A log of the first column, and the Kalman filter's mean of the last."""
    system = systems.LinearDiffusion(np.array(drift), math.sqrt(2))
    path = system.simulate(duration, period, seed=seed, **sampling)
    readings = np.random.default_rng(1).normal(path.state[:, :1], noise)
    reader = np.eye(len(drift))[:1]
    means, _ = filtering.kalman(path, readings, np.array(drift), system.covariance, reader, noise)
    log = td.Log(path.time, readings, readings[:, 0] ** 2, path.episode, reward_held=False)
    return log, means[:, -1]


@pytest.fixture(scope="module")
def hidden():
    log, best = beside_kalman(spring(1, 0.5), 2000, 0.1)
    return log, best, learn(log)


@pytest.mark.parametrize("target", [Target(1.0), Target(0.0, average=True)])
def test_a_noisy_reading_becomes_the_kalman_mean(target):
    log, best = beside_kalman([[-1.0]], 500, 0.05, noise=0.5)
    state = states(learn(log, target=target), log)
    assert state.shape[1] == 1
    assert missed(state, best) < 0.02


def test_an_exact_reading_is_kept_and_its_driver_is_added(hidden):
    log, best, filter = hidden
    state = states(filter, log)
    assert state.shape[1] == 2
    assert np.array_equal(state[:, 0], log.state[:, 0])
    assert missed(state, best) < 0.05 * best.std()


@pytest.mark.parametrize(
    ("duration", "sampling", "limit"), [(1000, {"irregular": True}, 0.18), (4, {"runs": 400}, 0.12)]
)
def test_a_driver_is_found_on_uneven_rows_and_short_runs(duration, sampling, limit):
    log, best = beside_kalman(spring(1, 0.5), duration, 0.1, **sampling)
    state = states(learn(log), log)
    assert np.array_equal(state[:, 0], log.state[:, 0])
    assert missed(state, best) < limit * best.std()


def test_short_runs_get_the_kalman_filters_memory():
    """Its rate is where the reading's spectrum has its zero."""
    path = systems.LinearDiffusion(spring(1, 0.5), 1.0).simulate(4, 0.1, runs=2500)
    log = td.Log(path.time, path.state[:, 0], path.state[:, 0], path.episode)
    assert learn(log).parts[1].memories == pytest.approx([1 / math.hypot(1, 0.5)], rel=0.15)


def test_noise_and_a_driver_get_one_memory_each():
    log, best = beside_kalman(spring(2, 0.5), 1000, 0.05, noise=0.4)
    filter = learn(log)
    assert sum(len(part.memories) for part in filter.parts[1:-1]) == 2
    assert missed(states(filter, log), best) < 0.05 * best.std()


def test_a_slow_and_unrelated_part_of_the_reward_does_not_hide_the_driver():
    log, best = beside_kalman(spring(1, 0.5), 600, 0.1)
    slow = systems.OrnsteinUhlenbeck().simulate(200, 0.01, seed=6).state[: len(log), 0]
    log = log.changed(reward=slow.copy())
    assert missed(states(learn(log), log), best) < 0.2 * best.std()


def test_a_filter_learned_on_one_run_serves_young_ones(hidden):
    young, best = beside_kalman(spring(1, 0.5), 2, 0.1, runs=100)
    assert missed(states(hidden[2], young), best) < 0.25 * best.std()


def test_heavy_noise_is_averaged_from_a_runs_first_rows():
    filter = learn(td.Log(TIME, X + 2 * NOISE[:, 0], X))
    young, best = beside_kalman([[-1.0]], 0.5, 0.05, noise=2.0, runs=200)
    assert missed(states(filter, young), best) < 0.2 * best.std()


@pytest.mark.parametrize("system", [systems.OrnsteinUhlenbeck(), systems.DoubleWell()])
def test_a_complete_state_needs_no_filter(system):
    assert learn(system.simulate(2000, 0.1), earnings=True) is None


def test_a_past_that_only_the_reward_answers_to_is_kept():
    late = pd.Series(X).ewm(alpha=0.05).mean().to_numpy()
    for reward in (late, late * X):
        log = td.Log(TIME, X, reward)
        assert missed(states(learn(log), log), late) < 0.2 * missed(X, late)


def test_a_driver_that_hardly_moves_the_readings_is_found():
    log = linear(tangle(3, 1004), [([1, 0, 1], square), (1, line)], 1, 4000, 0.05, 4, seen=2).log
    assert len(learn(log).columns.state) == 3


@pytest.mark.parametrize(
    ("reward", "is_read"),
    [(X**2 + X, True), (Y**2, False), (1.0 * (Y > 1), False), (Y + NOISE[:, 1], False)],
)
def test_the_reward_is_read_only_if_allowed_and_of_use(reward, is_read):
    log = td.Log(TIME, Y, reward)
    assert learn(log, earnings=True).reads_earnings is is_read
    assert not learn(log).reads_earnings


def test_a_function_of_several_readings_is_no_news():
    x = NOISE[:2000, :8]
    for columns, reward in ((2, np.cos(2 * x[:, 0]) * x[:, 1]), (8, np.tanh(3 * x.mean(axis=1)))):
        _, validation = read(td.Log(TIME[:2000], x[:, :columns], reward))
        assert not reward_has_news(validation, validation.sample.numeric)


def test_categories_and_clocks_pass_through_and_copies_are_dropped():
    shift = np.where(TIME // 30 % 2, "day", "night")
    frame = pd.DataFrame({"t": TIME, "y": Y, "shift": shift, "copy": 2 * Y, "fixed": 3.0, "r": X})
    log = td.read_log(frame.assign(age=TIME), "t", ["y", "shift", "copy", "fixed", "age"], "r")
    filter = learn(log)
    assert filter.columns.state == ("shift", "age", "direction 1")
    assert list(filter.columns.categories) == ["shift"]
    assert np.array_equal(states(filter, log)[:, :2], log.state[:, [1, 4]])


def test_many_sensors_of_one_thing_are_all_used():
    log = td.Log(TIME, X[:, None] + 0.5 * math.sqrt(30) * NOISE, X)
    state = states(learn(log), log)
    assert state.shape[1] == 1
    assert missed(state, X) < BEST


def test_a_freak_reading_does_not_linger():
    log = td.Log(TIME, np.where(np.arange(len(X)) % 4000 == 99, 1e6, Y), X)
    assert missed(states(learn(log), log), X) < BEST


def test_the_readings_of_terminal_rows_are_not_learned_from():
    ends = np.arange(len(X)) % 200 == 199
    log = td.Log(TIME, np.where(ends, 4.0, Y), 1.0, terminal=ends)
    assert missed(states(learn(log, target=Target(0.0)), log)[~ends], X[~ends]) < BEST


def test_a_log_with_no_past_to_speak_of_gets_no_filter():
    assert learn(td.Log(TIME[:100], Y[:100], X[:100])) is None
    assert learn(td.Log(TIME, Y, X, np.arange(len(X)) // 2)) is None


def test_blocks_give_the_whole_logs_state_and_no_row_reads_a_later_one():
    log, _ = beside_kalman(spring(1, 0.5), 40, 0.1, noise=0.3, irregular=True, runs=20)
    filter, rows = learn(log), Rows.of(log)
    rows, runs = rows[np.argsort(rows.time, kind="stable")], {}
    blocks = [filter.apply(rows[k : k + 333], runs, 0.0).state for k in range(0, len(rows), 333)]
    np.testing.assert_allclose(np.vstack(blocks), filter.apply(rows, {}, 0.0).state, atol=1e-12)


def test_the_fit_takes_one_step_allows_for_the_filter_and_is_saved(tmp_path):
    log = td.Log(TIME, Y, X**2)
    filter = learn(log)
    feed, validation = read(log, filter=filter)
    model = select(feed, fold_sums(feed, validation), UNBOUNDED)
    assert not model.validation.state_looks_incomplete
    wider = allowing_for_filter(model)
    assert (np.subtract(*wider.interval(log)) < np.subtract(*model.interval(log))).all()
    assert allowing_for_filter(plain := replace(model, filter=None)) is plain
    td.ValueFunction.around(wider).save(tmp_path / "model")
    assert np.array_equal(td.load(tmp_path / "model")(log), model(log))
