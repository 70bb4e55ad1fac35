"""The automatic fit beside four peers, on problems whose answers are known.

Error is RMS error over the spread of the truth, pooled over seeds. Width is the 95% interval's
mean half-width over that error. A summary row sets our geometric mean against that of the best
single peer and, in brackets, against that of each problem's own best peer, picked in hindsight.

`--problems kinds` has no peers. It runs the logs of kinds/, whose intervals are hard to get right.
"""

import argparse
import json
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import problems
from kinds import Answers, censoring, control, misfit, rare, shocks, slow
from peers import PEERS
from threadpoolctl import threadpool_limits

import tempdiff as td

KINDS = {
    name: kind
    for module in (censoring, rare, slow, shocks, misfit, control)
    for name, kind in module.KINDS.items()
}


def measure(make, seed, peers):
    """Our error, coverage and half-width, and the errors of these peers."""
    case = make(seed)
    value = td.fit(case.log, case.horizon, threads=1)
    lower, upper = value.interval(case.states)
    covered = np.mean((lower <= case.truth) & (case.truth <= upper))
    ours = case.error(value(case.states)), covered, np.mean(upper - lower) / 2 / case.truth.std()
    with threadpool_limits(1):
        fits = {name: PEERS[name](case.log, case.horizon, case.events) for name in peers}
        return ours, {name: case.error(fit(case.states)) for name, fit in fits.items()}


def show(title, rows):
    """Each row has a problem's errors, ours first, and then our coverage and width."""
    errors, covered, width = map(np.array, zip(*rows, strict=True))
    means, ratio = np.exp(np.log(errors).mean(axis=0)), ""
    if len(means) > 1:
        ratio = f"{means[0] / means[1:].min():.2f}"
        if len(rows) > 1:
            ratio += f" ({means[0] / np.exp(np.log(errors[:, 1:].min(axis=1)).mean()):.2f})"
    cells = [*(f"{e:.3f}" for e in means), ratio, f"{covered.mean():.0%}", f"{width.mean():.1f}"]
    print("|", " | ".join([title, *cells]), "|", flush=True)


def answers_of(name, seed):
    with threadpool_limits(1):
        return KINDS[name](seed)


def show_kinds(seeds, processes):
    """Error is in the answer's own unit here, beside the RMS size of the truth."""
    print("| Kind | Truth | Error | Coverage | Width |\n|---|---|---|---|---|")
    with Pool(processes) as pool:
        for name in KINDS:
            answers = Answers.joined(pool.map(partial(answers_of, name), seeds))
            size, width = np.sqrt(np.mean(answers.truth**2)), answers.width
            cells = [f"{size:.3g}", f"{answers.error:.2g}", f"{answers.coverage:.0%}"]
            cells.append(f"{width:.1f}" if width < np.inf else "no upper end")
            print("|", " | ".join([name, *cells]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", choices=["report", "development", "kinds"], default="report")
    parser.add_argument("--seeds", type=int, nargs=2, default=[5000, 5020], metavar=("FROM", "TO"))
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    parser.add_argument(
        "--cache",
        type=Path,
        help="a JSON file that keeps the peers' errors; delete it if a peer or a problem changes",
    )
    arguments = parser.parse_args()
    peers, seeds = [] if arguments.no_peers else list(PEERS), range(*arguments.seeds)
    if arguments.problems == "kinds":
        show_kinds(seeds, arguments.processes)
        return
    path = arguments.cache
    cache = json.loads(path.read_text()) if path and path.exists() else {}
    print("|", " | ".join(["Problem", "tempdiff", *peers, "Over the best | Coverage | Width |"]))
    print("|---" * (len(peers) + 5) + "|")

    rows = []
    with Pool(arguments.processes) as pool:
        for problem, make in getattr(problems, arguments.problems.upper()).items():
            known = {s: cache.setdefault(f"{arguments.problems}/{problem}/{s}", {}) for s in seeds}
            jobs = [(make, s, [name for name in peers if name not in known[s]]) for s in seeds]
            found = []
            for seed, (ours, theirs) in zip(seeds, pool.starmap(measure, jobs), strict=True):
                known[seed] |= theirs
                found.append([*ours, *(known[seed][name] for name in peers)])
            if path:
                path.write_text(json.dumps(cache, indent=1))
            error, covered, width, *others = np.transpose(found)
            errors = np.sqrt(np.mean(np.square([error, *others]), axis=1))
            rows.append((errors, covered.mean(), width.mean() / errors[0]))
            show(problem, rows[-1:])
    classic, others = rows[: problems.CLASSIC], rows[problems.CLASSIC :]
    show(f"Geometric mean, first {len(classic)}", classic)
    show(f"Geometric mean, last {len(others)}", others)
    show("Geometric mean, all", rows)


if __name__ == "__main__":
    main()
