"""The automatic fit beside four peers, on problems whose answers are known.

Error is RMS error over the spread of the truth, pooled over seeds. Width is the 95% interval's
mean half-width over that error.
"""

import argparse
from multiprocessing import Pool

import numpy as np
import problems
from peers import PEERS
from threadpoolctl import threadpool_limits

import tempdiff as td


def measure(job):
    case, with_peers = job[0](job[1]), job[2]
    value = td.fit(case.log, case.horizon, threads=1)
    lower, upper = value.interval(case.states)
    covered = np.mean((lower <= case.truth) & (case.truth <= upper))
    fits = [value]
    with threadpool_limits(1):
        fits += [fit(case.log, case.horizon, case.events) for fit in PEERS.values() if with_peers]
        errors = [case.error(fit(case.states)) for fit in fits]
    return covered, np.mean(upper - lower) / 2 / case.truth.std(), *errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", choices=["report", "development"], default="report")
    parser.add_argument("--seeds", type=int, nargs=2, default=[5000, 5020], metavar=("FROM", "TO"))
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    names = ["tempdiff"] if arguments.no_peers else ["tempdiff", *PEERS]
    print("|", " | ".join(["Problem", *names, "Over the best", "Coverage", "Width"]), "|")
    print("|---" * (len(names) + 4) + "|")

    def show(problem, errors, covered, width):
        ratio = errors[0] / min(errors[1:], default=np.nan)
        cells = [*(f"{e:.3f}" for e in errors), f"{ratio:.2f}", f"{covered:.0%}", f"{width:.1f}"]
        print("|", " | ".join([problem, *cells]), "|", flush=True)

    rows = []
    with Pool() as pool:
        for problem, make in getattr(problems, arguments.problems.upper()).items():
            jobs = [(make, seed, not arguments.no_peers) for seed in range(*arguments.seeds)]
            found = np.array(pool.map(measure, jobs))
            errors = np.sqrt(np.mean(found[:, 2:] ** 2, axis=0))
            rows.append((errors, found[:, 0].mean(), found[:, 1].mean() / errors[0]))
            show(problem, *rows[-1])
    errors, covered, width = zip(*rows, strict=True)
    show(
        "Geometric mean", np.exp(np.mean(np.log(errors), axis=0)), np.mean(covered), np.mean(width)
    )


if __name__ == "__main__":
    main()
