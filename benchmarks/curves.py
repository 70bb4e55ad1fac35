"""`forecast` beside tuned ridge and LightGBM, on the problems whose answers are known.

Each is asked for the rate and the total at four times, up to two horizons. Error is RMS error over
the spread of the truth among states, pooled over times and seeds.
"""

import argparse
import json
import time
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import problems
from peers import FOLDS, MOST_ROWS, PENALTIES, WIDTHS, kernel_features

import tempdiff as td


def realised(log, times, events):
    """Some rows of one run or of runs that follow one another, and their rates and totals."""
    t, r, gaps = log.time, log.reward * ~log.terminal, np.diff(log.time)
    flat = events | log.terminal[1:]
    flowed = np.append(0, (gaps * np.where(flat, r[:-1], (r[:-1] + r[1:]) / 2)).cumsum())
    rows = np.flatnonzero(~log.terminal & (t < t[-1] - times[-1]))
    rows = rows[:: -(-len(rows) // MOST_ROWS)]
    ends = np.append(t[log.terminal], np.inf)
    until = np.minimum(t[rows, None] + times, ends[np.searchsorted(ends, t[rows])][:, None])
    last = np.searchsorted(t, until + 1e-9) - 1
    paid = log.payoff.cumsum()
    totals = np.interp(until, t, flowed) - flowed[rows, None] + paid[last] - paid[rows, None]
    return rows, np.hstack([r[last] if events else np.interp(until, t, r), totals])


def ridge(log, rows, outcomes, states):
    """With a width and a penalty for each outcome."""
    fold, best = rows * FOLDS // len(log), np.full(outcomes.shape[1], np.inf)
    forecasts = np.zeros((len(states), len(best)))
    for width in WIDTHS:
        features = kernel_features(log, width)
        phi, asked = features.transform(log.state[rows]), features.transform(states)
        parts = [(phi[fold == k], outcomes[fold == k]) for k in range(FOLDS)]
        grams, sums = (np.array([x.T @ (x, y)[j] for x, y in parts]) for j in (0, 1))
        unit = np.diag(np.arange(phi.shape[1]) > 0) * np.diag(grams.sum(axis=0)).mean()
        for penalty in PENALTIES:
            whole = grams.sum(axis=0) + penalty * unit
            fits = np.linalg.solve(whole - grams, sums.sum(axis=0) - sums)
            losses = np.sum(fits * (grams @ fits - 2 * sums), axis=(0, 1))
            better, best = losses < best, np.minimum(losses, best)
            forecasts[:, better] = (asked @ np.linalg.solve(whole, sums.sum(axis=0)))[:, better]
    return forecasts


def boosted(log, rows, outcomes, states):
    """The leaves and the rounds are chosen on alternate fifths of the log."""
    odd, forecasts = rows * FOLDS // len(log) % 2 == 1, []
    for y in outcomes.T:
        data, tries = lightgbm.Dataset(log.state[rows], y), []
        folds = [(np.flatnonzero(k), np.flatnonzero(~k)) for k in (odd, ~odd)]
        for leaves in (4, 16):
            settings = {"num_leaves": leaves, "min_data_in_leaf": 50, "verbose": -1, "metric": "l2"}
            stop = [lightgbm.early_stopping(10, verbose=False)]
            losses = lightgbm.cv(settings, data, 200, folds, callbacks=stop)["valid l2-mean"]
            tries.append((losses[-1], len(losses), settings))
        _, rounds, settings = min(tries, key=lambda each: each[:2])
        forecasts.append(lightgbm.train(settings, data, rounds).predict(states))
    return np.transpose(forecasts)


PEERS = {"ridge": ridge, "LightGBM": boosted}


def squared_errors(forecasts, truth):
    """Of rates and of totals. A log of payoffs alone has no rates to score."""
    spreads = truth.var(axis=1).mean(axis=1)
    return (
        np.mean((forecasts - truth) ** 2, axis=(1, 2)) / np.where(spreads, spreads, np.nan)
    ).tolist()


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def measure(case, peers, known):
    """Our errors, coverages and time over `fit`'s. `known` keeps the peers' errors."""
    times = problems.times_for(case)
    truth = case.ahead(times)
    ahead, seconds = timed(partial(td.forecast, case.log, times[-1]))
    ours = np.array([ahead.rate(case.states, times), ahead.total(case.states, times)])
    limits = np.array([ahead.interval(case.states, times, of=of) for of in ("rate", "total")])
    covered = np.mean((limits[:, 0] - 1e-6 <= truth) & (truth <= limits[:, 1] + 1e-6), axis=(1, 2))
    for name in set(peers) - set(known):
        forecasts = PEERS[name](case.log, *realised(case.log, times, case.events), case.states)
        known[name] = squared_errors(np.array(np.hsplit(forecasts, 2)), truth)
    slower = seconds / timed(partial(td.fit, case.log, case.horizon))[1]
    return [squared_errors(ours, truth), *(known[name] for name in peers)], covered, slower


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", choices=["report", "development", "call"], default="report")
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 10], metavar=("FROM", "TO"))
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' errors")
    arguments = parser.parse_args()
    seeds, cache, peers = range(*arguments.seeds), arguments.cache, arguments.peers
    if arguments.problems == "call":
        errors = np.sqrt(np.mean([problems.european_call(seed) for seed in seeds], axis=0))
        print("| At the money | From 0.8 to 1.2 | The drift alone, at the money |\n|---|---|---|")
        print("|", " | ".join(f"{e:.4f}" for e in errors), "|")
        return

    known, rows = json.loads(cache.read_text()) if cache and cache.exists() else {}, []
    methods = ["tempdiff", *peers]
    print("| Problem |", " | ".join(f"{name}: rate, total" for name in methods), end=" ")
    print(
        "| Over the best peer | Coverage | Time over fit's |\n" + "|---" * (4 + len(methods)) + "|"
    )

    def show(name, errors, covered, slower):
        ratios = errors[0] / errors[1:].min(axis=0, initial=np.inf)
        pairs = [*(f"{a:.3f}, {b:.3f}" for a, b in errors), "{:.2f}, {:.2f}".format(*ratios)]
        cells = [name, *pairs, "{:.0%}, {:.0%}".format(*covered), f"{slower:.1f}"]
        print("|", " | ".join(cells), "|", flush=True)

    for name, make in getattr(problems, arguments.problems.upper()).items():
        keys = {seed: f"{arguments.problems} {name} {seed}" for seed in seeds}
        runs = [measure(make(k), peers, known.setdefault(key, {})) for k, key in keys.items()]
        errors, covered, slower = map(np.array, zip(*runs, strict=True))
        rows.append((np.sqrt(errors.mean(axis=0)), covered.mean(axis=0), np.median(slower)))
        show(name, *rows[-1])
        if cache:
            cache.write_text(json.dumps(known))
    errors, covered, slower = map(np.array, zip(*rows, strict=True))
    show("**All**", np.exp(np.nanmean(np.log(errors), axis=0)), covered.mean(axis=0), slower.mean())


if __name__ == "__main__":
    main()
