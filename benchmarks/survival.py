"""`td.survival` beside four peers, on runs that wear out and on NASA's C-MAPSS FD001.

On the simulated problems, error is the RMS error of the chance of still running, pooled over
seeds. Each problem's best peer is picked in hindsight. Coverage is that of the 95% intervals,
where the truth lies between 0.02 and 0.98. Seconds are those of a fit. The untuned forest's are
for 100 trees on the first seed, scaled up from `--trees` of them.

On C-MAPSS, tempdiff gets the columns as they are, and the peers get the features of fleets.py.
"""

import argparse
import json
import math
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import wear
from fleet_in_service import last_rows
from fleets import hand_made
from survival_peers import PEERS, boosted, landmarks, untuned_forest

import tempdiff as td

SEEDS = {"development": (0, 3), "report": (100, 103)}
SPLITS = {"71-100": (71, 100), "1-30": (1, 30), "36-65": (36, 65)}  # the units to test on
CYCLES, SOON, LEVELS = np.arange(1.0, 301), 30, np.array([0.1, 0.5, 0.9])
SCORES = {
    "Integrated Brier": ".4f",
    f"Brier at {SOON}": ".4f",
    "Pinball": ".2f",
    "In the 80% range": ".1%",
}


class Cache:
    """The peers' results by key, written out as each one is found."""

    def __init__(self, path):
        self.path, self.known = path, json.loads(path.read_text()) if path and path.exists() else {}

    def get(self, key, find):
        if key not in self.known:
            self.known[key] = find()
            if self.path:
                self.path.write_text(json.dumps(self.known, indent=1))
        return self.known[key]


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def show_head(*cells):
    print()
    show(*cells)
    print("|---" * len(cells) + "|")


def timed(function, *arguments, **settings):
    start = perf_counter()
    return function(*arguments, **settings), perf_counter() - start


def rms(errors):
    return np.sqrt(np.mean(np.square(errors), axis=0))


def geometric_mean(values):
    return np.exp(np.log(values).mean(axis=0))


def measure(case):
    """Our error, that of the causes' chances, our coverage, our seconds and those of `td.fit`."""
    life, seconds = timed(td.survival, case.log, history=False)
    _, plain = timed(td.fit, case.log, math.inf, history=False)
    asked = case.states, case.times
    causes = [case.error(life.ended(*asked, cause=cause), cause) for cause in case.ended]
    lower, upper = life.interval(*asked)
    inside = (lower <= case.truth) & (case.truth <= upper)
    covered = inside[(case.truth > 0.02) & (case.truth < 0.98)].mean()
    return case.error(life(*asked)), rms(causes) if causes else math.nan, covered, seconds, plain


def peer_error(peer, case):
    return case.error(peer(case.log)(case.states, case.times))


def simulated(problems, seeds, peers, cache, trees):
    def show_errors(title, errors, ratio, causes, covered):
        figures = [f"{error:.3f}" for error in errors]
        causes = "" if math.isnan(causes) else f"{causes:.3f}"
        show(title, *figures, f"{ratio:.2f}" if peers else "", causes, f"{covered:.0%}")

    makers, rows, times = getattr(wear, problems.upper()), [], {}
    measure(makers["clean"](seeds[0]))  # so that no compiling is timed
    show_head("Problem", "tempdiff", *peers, "Over the best", "Error by cause", "Coverage")
    for problem, make in makers.items():
        found = []
        for seed in seeds:
            case, key = make(seed), f"{problems}/{problem}/{seed}"
            theirs = [
                cache.get(f"{key}/{name}", partial(peer_error, PEERS[name], case)) for name in peers
            ]
            found.append([*measure(case), *theirs])
        error, causes, covered, seconds, plain, *others = np.transpose(found)
        errors = [rms(each) for each in (error, *others)]
        rows.append((errors, errors[0] / min(errors[1:], default=math.nan), covered.mean()))
        show_errors(problem, *rows[-1][:2], rms(causes), covered.mean())
        times[problem] = [np.median(seconds), np.median(plain)]
        if peers and trees:
            times[problem].append(timed(untuned_forest, make(seeds[0]).log, trees)[1] * 100 / trees)
    errors, ratios, covered = zip(*rows, strict=True)
    show_errors(
        "Geometric mean", *map(geometric_mean, (errors, ratios)), math.nan, np.mean(covered)
    )

    show_head("Seconds", "td.survival", "td.fit", *(["untuned forest"] if peers and trees else []))
    for problem, seconds in times.items():
        show(problem, *(f"{each:.2f}" for each in seconds))


def brier(curves, left, times):
    return np.mean((curves - (left[:, None] > times)) ** 2, axis=0)


def curve_scores(curves, left):
    each = brier(curves, left, CYCLES)
    return [each.mean(), each[SOON - 1]]


def quantile_scores(quantiles, left):
    over = left[:, None] - quantiles
    inside = (over[:, 0] >= 0) & (over[:, -1] <= 0)
    return [np.maximum(LEVELS * over, (LEVELS - 1) * over).mean(), inside.mean()]


def curve_peer(peer, log, states, left):
    """A quantile is the first cycle by which the curve has fallen that far."""
    curves = peer(log)(states, np.arange(1.0, 2 * len(CYCLES)))
    quantiles = 1 + np.sum(curves[..., None] > 1 - LEVELS, axis=1)
    return curve_scores(curves[:, : len(CYCLES)], left) + quantile_scores(quantiles, left)


def classifier(log, states, left):
    rows = landmarks(log)
    model = boosted(rows.state, rows.left > SOON, rows.run, objective="binary")
    return [None, *brier(model.predict(states)[:, None], left, SOON), None, None]


def quantile_loss(log, states, left):
    rows = landmarks(log)
    fit = partial(boosted, rows.state, rows.left, rows.run, objective="quantile")
    quantiles = np.column_stack([fit(alpha=level).predict(states) for level in LEVELS])
    return [None, None, *quantile_scores(np.sort(quantiles), left)]


# The last two take no account of censoring, of which these engines have none.
ENGINE_PEERS = {name: partial(curve_peer, peer) for name, peer in PEERS.items()} | {
    "LightGBM classifier": classifier,
    "LightGBM quantiles": quantile_loss,
}


def engines(folder, splits, peers, cache):
    table = np.loadtxt(folder / "train_FD001.txt")
    unit, cycle, last = table[:, 0].astype(int), table[:, 1], last_rows(table)
    left = cycle[last][unit - 1] - cycle
    show_head("Units tested", "Method", *SCORES)
    for split in splits:
        test = (SPLITS[split][0] <= unit) & (unit <= SPLITS[split][1])
        train = ~test
        life = td.survival(td.Log(cycle[train], table[train, 1:], 1.0, unit[train], last[train]))
        unseen = td.Log(cycle[test], table[test, 1:], 1.0, unit[test])  # with no sign of the ends
        scores = curve_scores(life(unseen, CYCLES), left[test])
        found = {"tempdiff": scores + quantile_scores(life.quantile(unseen, LEVELS), left[test])}
        features = hand_made(table, table[train])
        log = td.Log(cycle[train], features[train], 1.0, unit[train], last[train])
        for name in peers:
            find = partial(ENGINE_PEERS[name], log, features[test], left[test])
            found[name] = cache.get(f"FD001/{split}/{name}", find)
        for name, scores in found.items():
            cells = zip(scores, SCORES.values(), strict=True)
            show(split, name, *("" if x is None else format(x, form) for x, form in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", choices=[*SEEDS, "none"], default="report")
    parser.add_argument(
        "--seeds",
        type=int,
        nargs=2,
        metavar=("FROM", "TO"),
        help="by default 0 3 for development, and 100 103 for the report",
    )
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument(
        "--cache",
        type=Path,
        help="a JSON file that keeps the peers' scores; delete it if a peer or a problem changes",
    )
    parser.add_argument(
        "--trees", type=int, default=5, help="how many of the untuned forest's trees to time, or 0"
    )
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="the folder with C-MAPSS")
    parser.add_argument("--splits", nargs="+", choices=SPLITS, default=["71-100"])
    arguments = parser.parse_args()
    cache, alone = Cache(arguments.cache), arguments.no_peers
    if arguments.problems != "none":
        seeds = range(*(arguments.seeds or SEEDS[arguments.problems]))
        simulated(arguments.problems, seeds, [] if alone else list(PEERS), cache, arguments.trees)
    if arguments.data:
        engines(arguments.data, arguments.splits, [] if alone else list(ENGINE_PEERS), cache)


if __name__ == "__main__":
    main()
