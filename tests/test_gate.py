"""Each sign that the past may help, on a log that shows no other."""

import math
from dataclasses import replace

import numpy as np
import pytest

import tempdiff as td
from tempdiff import systems
from tempdiff.cluster import Workers
from tempdiff.logs.chunks import Chunks
from tempdiff.model.bounds import UNBOUNDED
from tempdiff.selection.automatic import _read
from tempdiff.selection.gate import past_may_help
from tempdiff.selection.select import fold_sums, select
from tempdiff.steps import Target

PATH, OTHER = (systems.OrnsteinUhlenbeck().simulate(1000, 0.1, seed=seed) for seed in (0, 1))
TIME, X, U = PATH.time, PATH.state[:, 0], OTHER.state[:, 0]


def may_help(log, target=None, told=False):
    """Unless `told`, without what the fit itself has found."""
    feed, validation = _read(Chunks.of(log), target or Target(1.0), Workers(1), math.inf, None)
    sums = fold_sums(feed, validation)
    model = select(feed, sums, UNBOUNDED)
    if not told:
        model = replace(model, validation=None)
    return past_may_help(sums, model)


@pytest.mark.parametrize(
    "log",
    [
        td.Log(TIME, X, 1.0 * (X > 1)),
        td.Log(TIME, X, 1.0),
        systems.OrnsteinUhlenbeck().simulate(5000, 0.5),
        systems.Queue().simulate(15_000),
    ],
    ids=["threshold", "constant", "coarse", "events"],
)
def test_a_complete_state_shows_no_sign(log):
    assert not may_help(log, told=True)


def test_nor_does_it_for_an_average():
    assert not may_help(PATH, Target(0.0, average=True), told=True)


def test_a_clear_sign_of_something_slight_is_ignored():
    time = TIME[:1000]
    circle = np.column_stack([np.cos(time), np.sin(time)])
    assert not may_help(td.Log(time, circle, circle[:, 0] + 1e-3 * X[:1000]))


def test_slight_sensor_noise_is_known_from_the_fit():
    assert may_help(td.Log(TIME, np.random.default_rng(2).normal(X, 0.2), X), told=True)


def test_a_hidden_variable_foretells_the_errors():
    path = systems.LinearDiffusion(np.array([[-0.3, 1], [-1, -0.5]]), 1.0).simulate(1000, 0.1)
    assert may_help(td.Log(path.time, path.state[:, 0], path.state[:, 0]))


def test_a_weak_driver_of_the_reward_shows_in_the_reward():
    assert may_help(td.Log(TIME, X, X + 0.1 * U))


def test_a_weak_cycle_shows_in_the_periodogram():
    reading = X + 0.2 * np.sin(2.5 * TIME)
    assert may_help(td.Log(TIME, reading, reading))


def test_a_random_walk_wanders():
    walk = np.random.default_rng(0).normal(size=2000).cumsum()
    assert may_help(td.Log(TIME[:2000], walk, walk))


def test_ageing_units_show_their_age():
    lives = 2 + (40 * np.random.default_rng(0).weibull(3, 200)).astype(int)
    age = np.concatenate([np.arange(life) for life in lives])
    log = td.Log(TIME[: len(age)], X[: len(age)], 1.0, terminal=age == lives.repeat(lives) - 1)
    assert may_help(log, Target(0.0))


def test_customers_show_their_own_rates():
    rng = np.random.default_rng(0)
    rows = 2 + rng.poisson(rng.gamma(1, 10, 300))
    time = np.concatenate([[0, *np.sort(rng.random(count - 2)), 1] for count in rows])
    customer, bought = np.arange(300).repeat(rows), 1.0 * (time % 1 > 0)
    log = td.Log(time, np.ones(len(time)), 0.0, customer, payoff=bought, reward_held=True)
    assert may_help(log, Target(5.0))
