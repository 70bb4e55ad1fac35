"""Policies from logs: Wallace and Si's benchmark, and four Gymnasium environments.

    python benchmarks/control_nonlinear.py [--seeds 3] [--only Pendulum-v1] [--save-log FILE.npz]

`--save-log` writes the pendulum's log for the peer in control_d3rlpy.py.
"""

import argparse
import time

import gymnasium
import numpy as np

import tempdiff as td
from tempdiff import gym

# Each horizon is in the environment's time, or in steps where dt is 1.
ENVIRONMENTS = {
    "Pendulum-v1": {"dt": 0.05, "horizon": 2.0, "bounds": (-2, 2)},
    "CartPole-v1": {"dt": 0.02, "horizon": 2.0, "bounds": None},
    "Acrobot-v1": {"dt": 0.2, "horizon": 20.0, "bounds": None},
    "MountainCarContinuous-v0": {"dt": 1.0, "horizon": 100.0, "bounds": (-1, 1)},
}
STEPS, EPISODES = 50_000, 100


def wallace_si_log(seed, runs=20_000, rows=5, dt=0.001):
    """Short runs from a square around the one that is scored, under random held inputs."""

    def drift(x, u):
        a, b = x.T
        push = b * (1 + 2 * b**2) * np.sin(a) ** 2 / 2 + np.sin(a) * u
        return np.column_stack([-a + b + 2 * b**3, -(a + b) / 2 + push])

    rng = np.random.default_rng(seed)
    actions = rng.uniform(-5, 5, (rows, runs))
    states = [rng.uniform(-1.25, 1.25, (runs, 2))]
    for u in actions[:-1]:
        x = states[-1]
        k1 = drift(x, u)
        k2 = drift(x + dt / 2 * k1, u)
        k3 = drift(x + dt / 2 * k2, u)
        states.append(x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + drift(x + dt * k3, u)))
    x, u = np.concatenate(states), actions.ravel()
    cost = x[:, 0] ** 2 + x[:, 1] ** 2 + 2 * x[:, 1] ** 4 + u**2
    times, episodes = dt * np.arange(rows).repeat(runs), np.tile(np.arange(runs), rows)
    return td.Log(times, x, cost, episodes, action=u)


def wallace_si(seed):
    log = wallace_si_log(seed)
    a, b = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-1, 1, 41)] * 2))
    grid = np.column_stack([a, b])
    exact = a**2 / 2 + b**2 + b**4, -np.sin(a) * (b + 2 * b**3)
    for basis in (None, td.Polynomial(6)):
        policy, cost = timed(log, discount_rate=0, goal="min", basis=basis)
        found = policy.value(grid), policy(grid)[:, 0]
        value, action = (
            np.linalg.norm(ours - truth) / np.linalg.norm(truth)
            for ours, truth in zip(found, exact, strict=True)
        )
        print(
            f"Wallace-Si seed {seed}, {basis or 'default basis'}: value {value:.2%}, "
            f"policy {action:.2%}, {cost}"
        )


def environment(name, seed):
    env, settings = gymnasium.make(name), dict(ENVIRONMENTS[name])
    log = gym.collect(env, STEPS, dt=settings.pop("dt"), seed=seed)
    policy, cost = timed(log, goal="max", **settings)
    returns = gym.run(env, policy, EPISODES, seed=1000 + seed)
    random = gym.run(env, None, EPISODES, seed=1000 + seed)
    if name == "Pendulum-v1":
        cost += f", simulated gain {simulated_gain(log, policy, settings['horizon'])}"
    print(
        f"{name} seed {seed}: return {returns.mean():.1f} ± {returns.std() / EPISODES**0.5:.1f} "
        f"(worst {returns.min():.0f}, random {random.mean():.1f}), "
        f"{log.terminal.sum()} endings in the log, {cost}"
    )


def simulated_gain(log, policy, horizon, dt=0.05):
    """On the pendulum, from logged states: the policy's discounted return less a random one's."""
    envs = gymnasium.make_vec("Pendulum-v1", 1000, "sync")
    starts = log.state[np.random.default_rng(0).choice(len(log), envs.num_envs)]
    decay, worths = np.exp(-dt / horizon), []
    envs.action_space.seed(0)
    for act in (policy, lambda _: envs.action_space.sample()):
        envs.reset(seed=0)
        for env, (cosine, sine, speed) in zip(envs.envs, starts, strict=True):
            env.unwrapped.state = np.array([np.arctan2(sine, cosine), speed])
        states, total = starts, 0.0
        for step in range(200):
            states, rewards, *_ = envs.step(act(states))
            total += decay**step * rewards
        worths.append(total * (1 - decay) * horizon / dt)
    gains = worths[0] - worths[1]
    return f"{gains.mean():.0f} ± {gains.std() / len(gains) ** 0.5:.0f}"


def timed(log, **settings):
    wall, cpu = time.perf_counter(), time.process_time()
    policy = td.improve(log, **settings)
    low, high = policy.gain.interval()
    return policy, (
        f"{policy.value.facts.basis}, gain {policy.gain.estimate:.3g} "
        f"({low:.3g} to {high:.3g}), settled {policy.settled}, "
        f"{time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=["Wallace-Si", *ENVIRONMENTS])
    parser.add_argument("--save-log")
    options = parser.parse_args()
    if options.save_log:
        log = gym.collect(gymnasium.make("Pendulum-v1"), STEPS, seed=0)
        rewards = log.reward * ENVIRONMENTS["Pendulum-v1"]["dt"]
        np.savez(
            options.save_log, state=log.state, action=log.action, reward=rewards, run=log.episode
        )
        return
    for name in [options.only] if options.only else ["Wallace-Si", *ENVIRONMENTS]:
        for seed in range(options.seeds):
            wallace_si(seed) if name == "Wallace-Si" else environment(name, seed)


if __name__ == "__main__":
    main()
