"""Gymnasium environments: collecting a log from one, and running a policy in one.

It needs the `gym` extra.
"""

import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Env, spaces

from .arrays import Floats
from .bases.basis import require_count
from .errors import LogError
from .logs.log import Log

Controller = Callable[[Floats], Any]


class _Move(NamedTuple):
    state: Floats
    action: Floats
    reward: float
    next_state: Floats
    terminated: bool


def collect(
    env: Env[Any, Any],
    steps: int,
    policy: Controller | None = None,
    *,
    dt: float | None = None,
    seed: int = 0,
) -> Log:
    """A log of this many steps under `policy`, or under random actions.

    A step's reward becomes the held rate reward / dt. Each episode's final observation is a row,
    which is terminal only if the episode terminated. By default `dt` is the environment's own.
    """
    require_count(steps, "steps", 1)
    dt = getattr(env.unwrapped, "dt", None) if dt is None else dt
    if dt is None or not 0 < dt < math.inf:
        raise LogError(f"give dt, the positive length of a step (dt=1 counts steps), not {dt}")
    rows = []
    for episode, moves in enumerate(_episodes(env, policy, seed)):
        for tick, move in zip(range(steps), moves, strict=False):
            rows.append((tick * dt, move.state, move.reward / dt, episode, False, move.action))
        # Nothing follows this row, so it repeats the last reward and action only to be complete.
        end = (tick + 1) * dt, move.next_state, move.reward / dt, episode, move.terminated
        rows.append((*end, move.action))
        steps -= tick + 1
        if steps == 0:
            break
    time, state, reward, run, terminal, action = map(np.array, zip(*rows, strict=True))
    return Log(time, state, reward, run, terminal, action=action, reward_held=True)


def run(
    env: Env[Any, Any], policy: Controller | None, episodes: int = 100, *, seed: int = 0
) -> Floats:
    """Each episode's plain sum of rewards under `policy`, or under random actions for None."""
    require_count(episodes, "episodes", 1)
    played = zip(range(episodes), _episodes(env, policy, seed), strict=False)
    return np.array([sum(move.reward for move in moves) for _, moves in played])


def _episodes(
    env: Env[Any, Any], policy: Controller | None, seed: int
) -> Iterator[Iterator[_Move]]:
    if not isinstance(env.action_space, spaces.Box | spaces.Discrete):
        raise LogError(f"actions must be a Box or Discrete, not {env.action_space}: wrap them")
    # The same seed for both would tie the first actions to the first state.
    env.action_space.seed(int(np.random.default_rng(seed).integers(2**32)))
    for episode in count():
        yield _moves(env, policy, env.reset(seed=None if episode else seed)[0])


def _moves(env: Env[Any, Any], policy: Controller | None, observation: Any) -> Iterator[_Move]:
    space, state = env.action_space, _state(env, observation)
    terminated = truncated = False
    while not (terminated or truncated):
        chosen = space.sample() if policy is None else policy(state[None])
        action = np.asarray(chosen, dtype=space.dtype).reshape(space.shape or ())
        observation, reward, terminated, truncated, _ = env.step(action[()])
        before, state = state, _state(env, observation)
        yield _Move(before, action.astype(np.float64).ravel(), float(reward), state, terminated)


def _state(env: Env[Any, Any], observation: Any) -> Floats:
    return np.array(spaces.flatten(env.observation_space, observation), dtype=np.float64)
