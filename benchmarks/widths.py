"""The automatic fit as the columns grow in number, on the logs of kinds/wide.py.

A cell has the RMS error over the spread of the truth, the 95% interval's coverage, and the fit's
CPU seconds on one thread. The fit was designed on `DEVELOPMENT`, and only run on `REPORT`.
"""

import argparse
import time

import numpy as np
from kinds import Answers, wide

import tempdiff as td

KINDS = wide.DEVELOPMENT | wide.REPORT


def measure(make, width, seeds):
    parts, seconds = [], []
    for seed in seeds:
        case, start = make(seed, width), time.process_time()
        value = td.fit(case.log, case.horizon, threads=1)
        seconds.append(time.process_time() - start)
        parts.append(Answers.of(value, case.states, case.truth))
    answers = Answers.joined(parts)
    error = answers.error / answers.truth.std()
    return f"{error:.2f}, {answers.coverage:.0%}, {np.mean(seconds):.0f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--widths", type=int, nargs="+", default=[6, 12, 13, 20, 47, 49, 100, 250])
    parser.add_argument("--seeds", type=int, nargs=2, default=[5000, 5002], metavar=("FROM", "TO"))
    arguments = parser.parse_args()
    print("| Columns |", " | ".join(map(str, arguments.widths)), "|")
    print("|---" * (len(arguments.widths) + 1) + "|")
    for name in arguments.kinds:
        cells = [measure(KINDS[name], width, range(*arguments.seeds)) for width in arguments.widths]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
