"""Quantiles of the return: against simulated ones and peers, and their coverage on public logs.

The error is the RMS distance from the true 0.1, 0.5 and 0.9 quantiles given the reading, in the
returns' RMS conditional standard deviation. Coverage is that of the range from 0.1 to 0.9.
"""

import argparse
import math
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import jobs
import numpy as np
import quantile_problems
from joblib import Memory
from peers import realised_returns
from quantile_peers import PEERS

import tempdiff as td
from tempdiff.selection import automatic
from tempdiff.selection.past import choice

LEVELS, PEER_ROWS = (0.1, 0.5, 0.9), 15_000
FIRST_SEED = 10  # earlier ones were looked at


def process_of(group, name):
    return getattr(quantile_problems, group.upper())[name]


def futures(group, name):
    return process_of(group, name).futures()


def peer_answers(group, name, seed, states):
    """They cannot use cut runs, and so get as many rows of runs that are watched to the end."""
    process = replace(process_of(group, name), watched=10**9)
    log = process.log(seed)
    rows, returns = realised_returns(log, process.horizon, process.events)
    stride = -(-len(rows) // PEER_ROWS)
    seen = log.state[rows[::stride]], returns[::stride]
    return {peer: fit(*seen, LEVELS)(states) for peer, fit in PEERS.items()}


def error(answers, returns):
    """The product of the misses against two halves of the futures is free of their noise."""
    one, other = (answers - np.quantile(returns[:, k::2], LEVELS, axis=1).T for k in (0, 1))
    return math.sqrt(np.mean(one * other) / returns.var(axis=1).mean())


def coverage(answers, returns):
    return np.mean((answers[:, :1] <= returns) & (returns <= answers[:, -1:]))


def timed_fit(log, horizon):
    """A warm fit on one thread, with the processor time of the rest and of the quantiles."""
    spent = []

    def timed(function):
        def call(*arguments, **options):
            start, result = time.process_time(), function(*arguments, **options)
            spent.append(time.process_time() - start)
            return result

        return call

    td.fit(log, horizon, threads=1)
    with (
        patch.object(automatic, "with_spread", timed(automatic.with_spread)),
        patch.object(choice, "spread_of_past", timed(choice.spread_of_past)),
    ):
        value = timed(td.fit)(log, horizon, threads=1)
    *own, whole = spent
    return value, np.array([whole - sum(own), sum(own)])


def show_time(times):
    rest, own = np.transpose(times)
    print(f"{own.sum() / rest.sum():.1%} more time to fit, and {max(own / rest):.1%} at most\n")


def simulated(group, seeds, remember):
    print(f"| {group.title()} | tempdiff | {' | '.join(PEERS)} | Coverage |\n" + "|---" * 6 + "|")
    table, times = [], []
    for name, process in getattr(quantile_problems, group.upper()).items():
        (states, returns), found = remember(futures)(group, name), []
        for seed in range(FIRST_SEED, FIRST_SEED + seeds):
            value, spent = timed_fit(process.log(seed), process.horizon)
            ours = value.quantile(states, LEVELS)
            times.append(spent)
            theirs = remember(peer_answers)(group, name, seed, states).values()
            found.append([*(error(x, returns) for x in (ours, *theirs)), coverage(ours, returns)])
        table.append(np.mean(found, axis=0))
        show(name, table[-1])
    overall = np.exp(np.log(table).mean(axis=0))
    show("**Geometric mean**", overall)
    print(f"\n{overall[0] / overall[1:-1].min():.2f} of the best peer's error")
    show_time(times)


def show(name, figures):
    errors = " | ".join(f"{each:.3f}" for each in figures[:-1])
    print(f"| {name} | {errors} | {figures[-1]:.1%} |", flush=True)


def public(group, data):
    print(f"| {group.title()} | Horizon | Below | Inside | Above |\n" + "|---" * 5 + "|")
    times = []
    for name, (file, stamp, state, *horizons) in getattr(jobs, group.upper()).items():
        frame = jobs.tidy(data / file, stamp, state)
        train, clock = int(0.7 * len(frame)), jobs.seconds(frame[stamp])
        for horizon in horizons:
            value, spent = timed_fit(jobs.as_log(frame[:train]), horizon)
            span = jobs.duration(horizon)
            times.append(spent)
            scored = (np.arange(len(clock)) >= train) & (clock < clock[-1] - 5 * span)
            low, high = value.quantile(jobs.as_log(frame), [0.1, 0.9])[scored].T / span
            outcomes = jobs.realised(frame, span)[scored]
            below, above = np.mean(outcomes < low), np.mean(outcomes > high)
            shares = f"{below:.0%} | {1 - below - above:.1%} | {above:.0%}"
            print(f"| {name} | {horizon} | {shares} |", flush=True)
    print()
    show_time(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with the public logs")
    parser.add_argument("--group", choices=["development", "report"], nargs="+")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument(
        "--cache", help="a folder in which to keep the truth and the peers' answers"
    )
    arguments = parser.parse_args()
    for group in arguments.group or ("development", "report"):
        if arguments.seeds:
            simulated(group, arguments.seeds, Memory(arguments.cache, verbose=0).cache)
        if arguments.data:
            public(group, arguments.data)


if __name__ == "__main__":
    main()
