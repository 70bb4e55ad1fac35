"""Logs from Gymnasium, and policies in it."""

import gymnasium
import numpy as np
import pytest

import tempdiff as td
from tempdiff import gym


def test_a_truncated_episode_ends_in_an_ordinary_row():
    log = gym.collect(gymnasium.make("Pendulum-v1"), 450)
    assert np.bincount(log.episode).tolist() == [201, 201, 51]
    assert not log.terminal.any()
    assert log.reward_held
    assert log.time[:201] == pytest.approx(0.05 * np.arange(201))


def test_a_row_holds_the_action_and_the_reward_rate_of_the_step_that_leaves_it():
    log = gym.collect(gymnasium.make("Pendulum-v1"), 200)
    (cos, sin, speed), torque = log.state[:-1].T, log.action[:-1, 0]
    cost = np.arctan2(sin, cos) ** 2 + 0.1 * speed**2 + 0.001 * torque**2
    assert log.reward[:-1] == pytest.approx(-cost / 0.05, rel=1e-5)
    following = np.clip(speed + 0.05 * (15 * sin + 3 * torque), -8, 8)
    assert log.state[1:, 2] == pytest.approx(following, abs=1e-5)


def test_a_terminated_episode_ends_in_a_terminal_row():
    env = gymnasium.make("CartPole-v1")
    log = gym.collect(env, 300, dt=0.02, seed=3)
    last = log.episode_ends()[1][:-1]
    assert np.array_equal(np.flatnonzero(log.terminal[:-1]), last)
    assert (np.abs(log.state[last, 2]) > np.radians(12)).all()
    assert gym.run(env, None, len(last), seed=3) == pytest.approx(log.time[last] / 0.02)


def test_a_given_policy_acts():
    log = gym.collect(gymnasium.make("CartPole-v1"), 30, lambda x: x[:, 3:] > 0, dt=1)
    assert np.array_equal(log.action[:-1, 0], log.state[:-1, 3] > 0)


def test_an_environment_with_no_dt_needs_one():
    with pytest.raises(td.LogError, match="give dt"):
        gym.collect(gymnasium.make("CartPole-v1"), 10)


def test_the_pendulum_swings_up():
    env = gymnasium.make("Pendulum-v1")
    policy = td.improve(gym.collect(env, 50_000), 2.0, goal="max", bounds=(-2, 2))
    assert policy.gain.interval()[0] > 0
    assert gym.run(env, policy, 40, seed=1000).mean() >= -170
