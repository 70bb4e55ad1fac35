"""The jobs of jobs.py, beside what one would do with pandas and LightGBM.

The best alternative is picked in hindsight for each job. Times run from the file to the model.
"""

import argparse
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from jobs import (
    DEVELOPMENT,
    REPORT,
    TO_BEAT,
    as_log,
    duration,
    realised,
    scorer,
    seconds,
    tidy,
    window_means,
)
from sklearn.linear_model import Ridge

import tempdiff as td

DAY = 86400.0
MEMORIES = 2.0 ** np.arange(-4, 8)  # in horizons


def running_mean(frame, memory):
    halflife = pd.Timedelta(seconds=memory * np.log(2))
    return frame.iloc[:, 1].ewm(halflife=halflife, times=frame.iloc[:, 0]).mean().to_numpy()


def hand_made(frame, horizon):
    """Lags, rolling means and the calendar."""
    stamps, series = frame.iloc[:, 0], frame.set_index(frame.columns[0])
    t, reward = seconds(stamps), frame.iloc[:, 1].to_numpy()
    parts = [series, *(series.shift(lag).bfill() for lag in (1, 2, 3, 6, 12))]
    parts += [series.rolling(pd.Timedelta(seconds=k * horizon)).mean() for k in (0.5, 2, 8, 32)]
    columns = [part.to_numpy() for part in parts]
    for period in (DAY, 7 * DAY, 364 * DAY):
        if np.median(np.diff(t)) < period < t[-1] / 3:
            phase = t / period % 1
            columns += [
                np.interp(t - period + ahead, t, reward) for ahead in _ahead(period, horizon)
            ]
            columns += [
                phase,
                *(f(2 * np.pi * k * phase) for f in (np.sin, np.cos) for k in (1, 2, 3)),
            ]
    return np.column_stack(columns)


def _ahead(period, horizon):
    return [0.0, horizon] if horizon < period else [0.0]


def boosted(features, outcomes):
    """LightGBM, stopped early on the last fifth of its rows."""
    cut = len(outcomes) * 4 // 5
    settings = {"learning_rate": 0.05, "num_leaves": 31, "verbose": -1}
    stop = [lightgbm.early_stopping(30, verbose=False)]
    early = lightgbm.Dataset(features[:cut], outcomes[:cut])
    late = lightgbm.Dataset(features[cut:], outcomes[cut:])
    return lightgbm.train(settings, early, 1000, [late], callbacks=stop)


def refitted(features, outcomes):
    rounds = boosted(features, outcomes).best_iteration
    settings = {"learning_rate": 0.05, "num_leaves": 31, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(features, outcomes), rounds)


def alternatives(frame, horizon, train, outcome):
    """Forecasts for every row, by name."""
    t = seconds(frame.iloc[:, 0])
    known = np.flatnonzero(t[:train] < t[train - 1] - (3 if outcome is realised else 1) * horizon)
    outcomes, features = outcome(frame[:train], horizon)[known], hand_made(frame, horizon)
    means = [running_mean(frame, k * horizon) for k in MEMORIES]
    mean = min(means, key=lambda each: np.mean((each[known] - outcomes) ** 2))
    scaled = (features - features[known].mean(axis=0)) / (features[known].std(axis=0) + 1e-12)
    ridges = {
        f"ridge {alpha:g}": Ridge(alpha).fit(scaled[known], outcomes).predict(scaled)
        for alpha in (1.0, 100.0)
    }
    changes = refitted(features[known], outcomes - mean[known]).predict(features)
    return ridges | {
        "current reward": frame.iloc[:, 1].to_numpy(),
        "running mean": mean,
        "LightGBM": refitted(features[known], outcomes).predict(features),
        "LightGBM on changes": mean + changes,
    }


def ours(path, stamp, state, horizon, outcome):
    verb = td.fit if outcome is realised else td.forecast
    return verb(td.read_log(path, stamp, state, state[0]), horizon)


def theirs(path, stamp, state, horizon, outcome):
    frame, horizon = tidy(path, stamp, state), duration(horizon)
    return boosted(hand_made(frame, horizon), outcome(frame, horizon))


def timed(method, *arguments):
    start = time.perf_counter()
    return method(*arguments), time.perf_counter() - start


def run(jobs, data, folder, outcome):
    ratios, times = [], []
    for name, (file, stamp, state, *horizons) in jobs.items():
        frame = tidy(data / file, stamp, state)
        train, path = int(0.7 * len(frame)), folder / f"{name}.csv"
        frame[:train].to_csv(path, index=False)
        whole = as_log(frame)
        for horizon, to_beat in zip(horizons, TO_BEAT[name], strict=True):
            job, span = (path, stamp, state, horizon, outcome), duration(horizon)
            (value, own), (_, other) = (
                min((timed(method, *job) for _ in range(2)), key=lambda run: run[1])
                for method in (ours, theirs)
            )
            error = scorer(frame, span, train, outcome)
            errors = {
                k: error(each) for k, each in alternatives(frame, span, train, outcome).items()
            }
            if outcome is realised:
                errors["another tuning"] = to_beat
            best, found = min(errors, key=errors.get), error(value(whole).ravel() / span)
            ratios.append(found / errors[best])
            times.append((own, other))
            print(
                f"| {name} | {horizon} | {found:.4g} | {errors[best]:.4g} ({best}) "
                f"| {ratios[-1]:.2f} | {own:.2f} | {other:.2f} |",
                flush=True,
            )
    own, other = np.sum(times, axis=0)
    print(
        f"| **All** | | | | **{np.exp(np.mean(np.log(ratios))):.2f}** | {own:.1f} | {other:.1f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with the public logs")
    parser.add_argument("--jobs", choices=["development", "report", "all"], default="all")
    parser.add_argument("--window", action="store_true", help="plain means, by `forecast`")
    arguments = parser.parse_args()
    outcome = window_means if arguments.window else realised
    print("| Log | Horizon | tempdiff | Best alternative | Ratio | Seconds | LightGBM's |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name, jobs in (("development", DEVELOPMENT), ("report", REPORT)):
            if arguments.jobs in (name, "all"):
                run(jobs, arguments.data, Path(folder), outcome)


if __name__ == "__main__":
    main()
