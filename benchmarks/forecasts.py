"""Held-out forecasts on logs that drift: simulated ones, and public ones if you have them.

Each method learns from the first 70% of the rows. The figure is the mean squared error of
V / horizon against realised returns on the rest, or of V where the horizon is endless.
"""

import argparse
import math
from pathlib import Path

import numpy as np
import peers
from scipy.signal import lfilter

import tempdiff as td

SENSORS = [f"c{5 + k}" for k in (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)]


def public(folder):
    def read(name, *columns, **options):
        return td.read_log(folder / name, *columns, **options)

    benzene = "C6H6(GT)"
    engines = {"episode": "c1", "terminal": "last"}
    return {
        "VIX": (read("vix-daily.csv", "DATE", "CLOSE", "CLOSE"), 30 * 86400),
        "SKAB": (read("skab_anomaly-free.csv", "datetime", "Temperature", "Temperature"), 60),
        "air quality": (
            read("AirQualityUCI.csv", ["Date", "Time"], [benzene, "T"], benzene, missing=-200),
            12 * 3600,
        ),
        "C-MAPSS": (read("train_FD001.txt", "c2", SENSORS, 1, **engines), math.inf),
    }


def drifting(kind, seed, rows=10_000):
    """A reading that is its own reward: a level that moves, a quick wobble, and noise."""
    rng, time = np.random.default_rng(seed), np.arange(rows)
    wobble, other = lfilter([0.3], [1, -0.95], rng.normal(size=(2, rows)))
    level = {
        "trend": 6 * time / rows,
        "random walk": 0.05 * rng.normal(size=rows).cumsum(),
        "level shifts": np.cumsum(2 * rng.normal(size=rows) * (rng.random(rows) < 8 / rows)),
        "season": 3 * np.sin(2 * np.pi * (time / rows + rng.random())),
    }[kind]
    reading = level + wobble + 0.2 * rng.normal(size=rows)
    return td.Log(time, np.column_stack([reading, other]), reading), 20


def split(log):
    """By rows or, with many runs, by runs."""
    runs = log.episode.max() + 1
    early = log.episode < 0.7 * runs if runs > 1 else np.arange(len(log)) < 0.7 * len(log)
    columns = (log.time, log.state, log.reward, log.episode, log.terminal)
    return [td.Log(*(column[part] for column in columns)) for part in (early, ~early)]


def errors(log, horizon):
    train, test = split(log)
    rows, returns = peers.realised_returns(test, horizon)
    value = td.fit(train, horizon)
    forecasts = {
        "alone": value(test.state)[rows],
        "with the past": value(test)[rows],
        "linear regression": peers.line_on_returns(train, horizon)(test.state[rows]),
        **{name: fit(train, horizon)(test.state[rows]) for name, fit in peers.PEERS.items()},
    }
    if horizon < math.inf:
        forecasts["current reward"] = horizon * test.reward[rows]
    scale = horizon if horizon < math.inf else 1
    return {name: np.mean(((each - returns) / scale) ** 2) for name, each in forecasts.items()}


def show(name, found):
    ours, smoothed = found.pop("alone"), found.pop("with the past")
    best = min(found, key=found.get)
    print(
        f"| {name} | {ours:.4g} | {smoothed:.4g} | {found[best]:.4g} ({best}) "
        f"| {ours / found[best]:.2f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder with the public logs")
    parser.add_argument("--seeds", type=int, default=10)
    arguments = parser.parse_args()
    print("| Log | Reading alone | With the past | Best alternative | Ratio |\n" + "|---" * 5 + "|")
    for name, job in (public(arguments.data) if arguments.data else {}).items():
        show(name, errors(*job))
    for kind in ("trend", "random walk", "level shifts", "season") * bool(arguments.seeds):
        found = [errors(*drifting(kind, seed)) for seed in range(arguments.seeds)]
        show(kind, {name: np.exp(np.mean([np.log(f[name]) for f in found])) for name in found[0]})


if __name__ == "__main__":
    main()
