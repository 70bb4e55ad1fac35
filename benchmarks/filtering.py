"""The learned state beside the Kalman filter's, on noisy and partial readings.

The truth is the exact value given the past readings, on a fresh log. Error is RMS error over the
truth's spread, pooled over seeds. "Kalman" is the automatic fit, handed the exact filter's state.
The last two columns score against the value of the true state, and let ours read past rewards.
"""

import argparse
import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import problems
from problems import line, spring, square
from scipy.linalg import expm

import tempdiff as td
from tempdiff import systems

FRESH_ROWS, SKIPPED_HORIZONS = 30_000, 5


@dataclass
class Case:
    """The logs to learn from and to score on, as read and as the best filter has them."""

    horizon: float
    logs: tuple[td.Log, td.Log]
    handed: tuple[td.Log, td.Log]
    scored: np.ndarray
    truth: np.ndarray
    of_true_state: np.ndarray


def kalman(path, readings, drift, covariance, reader, noise):
    """The mean and the covariance of the state at each row, given its run's readings so far."""
    means, spreads = np.empty(path.state.shape), np.empty((len(path), *covariance.shape))
    values, vectors = np.linalg.eig(drift)
    gaps = np.diff(path.time, prepend=0)
    flows = ((vectors * np.exp(abs(gaps)[:, None, None] * values)) @ np.linalg.inv(vectors)).real
    begins = np.diff(path.episode, prepend=-1) != 0
    mean, spread, gain, settled = 0 * drift[0], covariance, None, False
    for row, flow in enumerate(flows):
        flow = 0 * flow if begins[row] else flow
        if begins[row] or not settled or abs(gaps[row] - gaps[row - 1]) > 1e-9:
            prior = covariance + flow @ (spread - covariance) @ flow.T
            surprise = reader @ prior @ reader.T + noise**2 * np.eye(len(reader))
            gain = prior @ reader.T @ np.linalg.inv(surprise)
            before, spread = spread, prior - gain @ reader @ prior
            settled = not begins[row] and abs(spread - before).max() < 1e-12
        mean = flow @ mean
        mean = mean + gain @ (readings[row] - reader @ mean)
        means[row], spreads[row] = mean, spread
    return means, spreads


def gaussian_value(means, spreads, drift, covariance, rewards, horizon):
    total = np.zeros(len(means))
    for node, weight in zip(*np.polynomial.legendre.leggauss(60), strict=True):
        root = (node + 1) / 2
        t = 16 * horizon * root**2
        for a, f in rewards:
            slope = a @ expm(drift * t)
            variance = np.maximum(a @ covariance @ a + (spreads - covariance) @ slope @ slope, 0)
            total += (
                weight * 16 * horizon * root * math.exp(-t / horizon) * f(means @ slope, variance)
            )
    return total


def linear(drift, rewards, horizon, duration, period, seed, *, seen=None, noise=0.0, **sampling):
    """As `problems.linear`. `seen` may also be the matrix that gives the readings."""
    drift = np.atleast_2d(drift).astype(float)
    system = systems.LinearDiffusion(drift, sampling.pop("shaking", math.sqrt(2)))
    size, covariance, rng = len(drift), system.covariance, np.random.default_rng([seed, 1])
    rewards = [(np.pad(np.atleast_1d(a), (0, size - np.size(a))), f) for a, f in rewards]
    reader = np.atleast_2d(seen) if np.ndim(seen) else np.eye(size)[:seen]
    length = duration if "runs" in sampling else FRESH_ROWS * period
    logs, handed = [], []
    for span, own_seed in ((duration, seed), (length, seed + 10**6)):
        path = system.simulate(span, period, seed=own_seed, **sampling)
        readings = path.state @ reader.T + noise * rng.normal(size=(len(path), len(reader)))
        reward = sum(f(path.state @ a, 0.0) for a, f in rewards)
        means, spreads = kalman(path, readings, drift, covariance, reader, noise)
        logs.append(td.Log(path.time, readings, reward, path.episode, reward_held=False))
        handed.append(td.Log(path.time, means, reward, path.episode, reward_held=False))
    scored = np.flatnonzero(path.time >= SKIPPED_HORIZONS * horizon * ("runs" not in sampling))[::7]
    value = partial(
        gaussian_value, drift=drift, covariance=covariance, rewards=rewards, horizon=horizon
    )
    truths = value(means[scored], spreads[scored]), value(path.state[scored], 0 * covariance)
    return Case(horizon, tuple(logs), tuple(handed), scored, *truths)


def misread(make, drift, shaking, noise, seed):
    """A nonlinear problem in one column. Its best filter is on a grid, and hands on its mean."""
    case, other = make(seed), make(seed + 10**6)
    rng, order = np.random.default_rng([seed, 1]), np.argsort(case.states[:, 0])
    value = partial(np.interp, xp=case.states[order, 0], fp=case.truth[order])
    grid, period = np.linspace(-4, 4, 241), case.log.time[1]
    ahead = grid + drift(grid) * period / 10
    moves = np.exp(-((grid - ahead[:, None]) ** 2) / (2 * shaking**2 * period / 10)) + 1e-300
    moves = np.linalg.matrix_power(moves / moves.sum(axis=1, keepdims=True), 10)
    alive = case.log.state[~case.log.terminal]
    inside = (alive.min() <= grid) & (grid <= alive.max())
    logs, handed = [], []
    for log in (case.log, other.log):
        readings = rng.normal(log.state, noise)
        chances = inside * np.exp(-((readings - grid) ** 2) / (2 * noise**2)) + 1e-200
        for row, chance in enumerate(chances):
            if row and not log.terminal[row - 1]:
                chance *= chances[row - 1] @ moves
            elif row:  # a run begins by coming back in
                chance *= ~inside * np.exp(-(grid**2) / 2) @ moves
            chance /= chance.sum()
        logs.append(log.changed(state=readings))
        handed.append(log.changed(state=chances @ grid[:, None]))
    scored = np.flatnonzero(~log.terminal)[200::17]
    truths = chances[scored] @ value(grid), value(log.state[scored, 0])
    return Case(case.horizon, tuple(logs), tuple(handed), scored, *truths)


def partly_seen(size, seen, seed):
    """Another drift for each seed. What is hidden often moves the readings only a little."""
    rewards = [([1, 0, 1], square), (1, line)]
    return linear(problems.tangle(size, 1000 + seed), rewards, 1, 4000, 0.05, seed, seen=seen)


def like(problem):
    return partial(linear, *problem.args, **problem.keywords)


BOWL = [(1, square), (1, line)]
LAGS = np.diag([-0.5, -4, -4.1, -4.2]) + np.diag([4, 4.1, 4.2], -1)
SETS = {
    name: {kind: like(each[kind]) for kind in ("sensor noise", "hidden")}
    for name, each in (("development", problems.DEVELOPMENT), ("report", problems.REPORT))
}
SETS["further"] = {
    "irregular, noisy": partial(linear, -1, BOWL, 2, 2000, 0.05, noise=0.5, irregular=True),
    "irregular, hidden": partial(
        linear, spring(1, 0.5), BOWL, 2, 4000, 0.1, seen=1, irregular=True
    ),
    "delayed reading": partial(
        linear,
        LAGS,
        BOWL,
        2,
        3000,
        0.05,
        seen=[0, 0, 0, 1],
        noise=0.05,
        shaking=np.diag([1, 0.02, 0.02, 0.02]),
    ),
    "coloured noise": partial(linear, np.diag([-0.5, -5]), BOWL, 2, 3000, 0.05, seen=[1, 1]),
    "noisy and hidden": partial(linear, spring(2, 0.5), BOWL, 2, 3000, 0.05, seen=1, noise=0.4),
    "3-d, noisy": partial(
        linear, problems.tangle(3, 11), problems.squares(3), 1, 3000, 0.05, noise=0.3
    ),
    "3-d, 2 seen": partial(partly_seen, 3, 2),
    "4-d, 2 seen": partial(partly_seen, 4, 2),
    "30 sensors": partial(
        linear,
        spring(1, 1),
        BOWL,
        1,
        2000,
        0.05,
        seen=np.random.default_rng(0).normal(size=(30, 2)),
        noise=2.0,
    ),
    "short runs, noisy": partial(linear, -1, BOWL, 2, 2, 0.05, noise=0.5, runs=1000),
    "short runs, hidden": partial(linear, spring(1, 0.5), BOWL, 2, 4, 0.1, seen=1, runs=1000),
    "double well": partial(
        misread,
        problems.DEVELOPMENT["double well"],
        lambda x: x - x**3,
        systems.DoubleWell().noise,
        0.3,
    ),
    "exit time": partial(misread, problems.DEVELOPMENT["exit time"], np.negative, 2**0.5, 0.3),
}


def without_rewards(log):
    return td.Log(log.time, log.state, 0.0, log.episode, log.terminal)


def measure(case):
    """Four squared errors, and our coverage."""

    def error(model, log, truth):
        return np.mean((model(log)[case.scored] - truth) ** 2) / truth.var()

    (log, fresh), (handed, fresh_handed) = case.logs, case.handed
    theirs = td.fit(handed, case.horizon, history=False, threads=1)
    ours = td.fit(log, case.horizon, threads=1)
    lower, upper = (each[case.scored] for each in ours.interval(without_rewards(fresh)))
    return (
        error(theirs, fresh_handed, case.truth),
        error(ours, without_rewards(fresh), case.truth),
        error(theirs, fresh_handed, case.of_true_state),
        error(ours, fresh, case.of_true_state),
        np.mean((lower <= case.truth) & (case.truth <= upper)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", choices=SETS, default="report")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100)
    options = parser.parse_args()
    print("| Problem | Kalman | Ours | Ratio | Coverage | Kalman | Ours |")
    print("|---" * 7 + "|")
    for name, make in SETS[options.problems].items():
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        results = np.array([measure(make(seed)) for seed in seeds])
        theirs, ours, *of_true_state = np.sqrt(results[:, :4].mean(axis=0))
        print(
            f"| {name} | {theirs:.3f} | {ours:.3f} | {ours / theirs:.2f} "
            f"| {results[:, 4].mean():.0%} "
            f"| {of_true_state[0]:.3f} | {of_true_state[1]:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
