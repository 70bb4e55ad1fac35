"""Nightly refits on NASA's C-MAPSS FD001, with each engine cut at an age from 30 to 260 cycles.

Each night adds one cycle. The figures are RMS errors at the test engines' last rows.
"""

import argparse
import math
from pathlib import Path

import numpy as np

import tempdiff as td

COLUMNS = [1, *(4 + k for k in (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21))]


def last_rows(table):
    return np.append(table[1:, 0] != table[:-1, 0], True)


def errors(folder, seed, nights):
    """For each night, over all the engines and over those within 30 cycles of failure."""
    names = ("train_FD001.txt", "test_FD001.txt.gz", "RUL_FD001.txt")
    train, test, left = (np.loadtxt(folder / name) for name in names)
    unit, cycle = train[:, 0].astype(int), train[:, 1]
    ages = np.random.default_rng(seed).integers(30, 261, unit.max() + 1)
    for night in nights:
        seen = cycle <= ages[unit] + night
        log = td.Log(cycle[seen], train[seen][:, COLUMNS], 1.0, unit[seen], last_rows(train)[seen])
        squares = (
            td.fit(log, math.inf, history=False)(test[last_rows(test)][:, COLUMNS]) - left
        ) ** 2
        yield math.sqrt(squares.mean()), math.sqrt(squares[left <= 30].mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, nargs=2, default=[5000, 5010], metavar=("FROM", "TO"))
    arguments = parser.parse_args()
    found = np.array([list(errors(arguments.data, s, range(7))) for s in range(*arguments.seeds)])
    print("| Engines | Median | Worst night | Largest change in a night |\n|---|---|---|---|")
    for name, each in zip(["All", "Within 30 cycles"], found.transpose(2, 0, 1), strict=True):
        change = np.abs(np.diff(each)).max()
        print(f"| {name} | {np.median(each):.1f} | {each.max():.1f} | {change:.1f} |")


if __name__ == "__main__":
    main()
