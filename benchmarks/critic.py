"""A critic's update and one current value, beside the same step in plain NumPy, on 64 Gaussians."""

import math

import numpy as np
from timing import best_seconds

import tempdiff as td
from tempdiff import systems

ROWS, PERIOD, RATE, WIDTH, GAIN = 100_000, 0.01, 0.5, 1.0, 0.01


def race(states):
    centers = np.random.default_rng(0).normal(size=(64, states.shape[1]))
    basis = td.Gaussian(centers, WIDTH).fit(states)
    times, rewards = (PERIOD * np.arange(ROWS)).tolist(), np.sum(states**2, axis=1).tolist()
    rows = list(zip(times, states, rewards, strict=True))

    def ours():
        critic = td.Critic(basis, discount_rate=RATE)
        for t, x, r in rows:
            critic.update(t, x, r)
            critic(x)

    def plain_numpy():
        """It computes φ once for each row, and checks nothing."""
        c, before, last_time, last_reward = np.zeros(64), np.zeros(64), 0.0, 0.0
        for t, x, r in rows:
            phi, gap = np.exp(-0.5 / WIDTH**2 * ((x - centers) ** 2).sum(axis=1)), t - last_time
            delta = last_reward * gap + math.exp(-RATE * gap) * (phi @ c) - before @ c
            c += GAIN * delta * before
            phi @ c
            before, last_time, last_reward = phi, t, r

    def tuned_numpy():
        """The same, with the distances expanded into one product, and the quicker `dot`."""
        scale = 0.5 / WIDTH**2
        slopes, offsets = 2 * scale * centers, scale * np.sum(centers**2, axis=1)
        c, before, last_time, last_reward = np.zeros(64), np.zeros(64), 0.0, 0.0
        for t, x, r in rows:
            phi, gap = np.exp(slopes.dot(x) - offsets - scale * x.dot(x)), t - last_time
            delta = last_reward * gap + math.exp(-RATE * gap) * phi.dot(c) - before.dot(c)
            c += GAIN * delta * before
            phi.dot(c)
            before, last_time, last_reward = phi, t, r

    return [1e6 * best_seconds(each, 5) / ROWS for each in (ours, plain_numpy, tuned_numpy)]


def main():
    print("| Columns | Ours, µs | Plain NumPy | Ratio | Tuned NumPy | Ratio |\n" + "|---" * 6 + "|")
    for name in ("ou", "linear"):
        states = systems.CATALOGUE[name]().simulate(ROWS * PERIOD, PERIOD).state[:ROWS]
        ours, *theirs = race(states)
        cells = " | ".join(f"{each:.2f} | {each / ours:.2f}" for each in theirs)
        print(f"| {states.shape[1]} | {ours:.2f} | {cells} |")


if __name__ == "__main__":
    main()
