"""Logs whose V a basis cannot hold, or whose columns are many and mostly useless."""

from functools import partial

import numpy as np
import problems
from problems import above_one, square

import tempdiff as td

from . import Answers, fit
from .wide import QUERIES, unit_columns, wells_case


def answers(case, **options):
    value = fit(case.log, case.horizon, threads=1, **options)
    return Answers.of(value, case.states[:QUERIES], case.truth[:QUERIES])


def wide_case(seed, columns=1000, useful=0, rows=4000):
    """The reward is an unlogged path, plus x² of the last column and x of the middle one."""
    rng = np.random.default_rng(seed)
    paths, states = unit_columns(rng, rows, columns + 1, 0.05), rng.normal(size=(QUERIES, columns))
    x, square, line = paths[:, 1:], useful > 0, useful > 1
    reward = paths[:, 0] + square * x[:, -1] ** 2 + line * x[:, columns // 2]
    truth = square * (1.6 + 0.4 * states[:, -1] ** 2) + line * states[:, columns // 2] / 1.5
    return problems.Case(td.Log(0.05 * np.arange(rows), x, reward), 2, states, truth)


def first_column_case(seed, reward, rows, columns=1, gap=0.05):
    """Only the first column pays. `reward` is as in `problems`."""
    rng = np.random.default_rng(seed)
    x, states = unit_columns(rng, rows, columns, gap), rng.normal(size=(QUERIES, columns))
    kept = ((np.arange(1000) + 0.5) / 1000) ** 2  # e^−t, at even steps of the discount e^−t/2
    truth = 2 * reward(states[:, :1] * kept, 1 - kept**2).mean(axis=1)
    return problems.Case(td.Log(gap * np.arange(rows), x, reward(x[:, 0], 0.0)), 2, states, truth)


def sensor_case(seed, noise, rows, held=1, clean_rows=0):
    """r = x, read with noise after some rows, and afresh every `held` rows."""
    rng = np.random.default_rng(seed)
    x, states = unit_columns(rng, rows, 1, 0.01)[:, 0], rng.normal(size=(QUERIES, 1))
    readings = x + noise * rng.normal(size=rows) * (np.arange(rows) >= clean_rows)
    log = td.Log(0.01 * np.arange(rows), readings[::held].repeat(held), x)
    slope = np.exp(-0.01 * np.arange(held)).mean() / (1 + noise**2) / 1.5
    return problems.Case(log, 2, states, slope * states[:, 0])


def crossed_case(seed, rows=60_000):
    """r = sin 2x sin 2y of two of eight columns, which no one of them shows alone."""
    rng = np.random.default_rng(seed)
    x, states = unit_columns(rng, rows, 8, 0.05), rng.normal(size=(QUERIES, 8))
    kept = ((np.arange(1000) + 0.5) / 1000) ** 2
    waves = np.sin(2 * states[:, 3, None] * kept) * np.sin(2 * states[:, 6, None] * kept)
    log = td.Log(0.05 * np.arange(rows), x, np.sin(2 * x[:, 3]) * np.sin(2 * x[:, 6]))
    return problems.Case(log, 2, states, 2 * np.mean(waves * np.exp(-4 * (1 - kept**2)), axis=1))


def kind(make, **options):
    return lambda seed: answers(make(seed), **options)


KINDS = {
    "rotated wells": kind(wells_case),
    "skewed columns": kind(problems.REPORT["warped"]),
    "1,000 useless columns": kind(wide_case),
    "2 useful columns of 300": kind(partial(wide_case, columns=300, useful=2)),
    "a product of waves in 8 columns": kind(crossed_case),
    "learner, two columns": kind(
        partial(first_column_case, reward=square, rows=100_000, columns=2), method="ctlstd"
    ),
    "learner, 20 columns": kind(
        partial(first_column_case, reward=square, rows=50_000, columns=20), method="ctlstd"
    ),
    "learner, a threshold on a long log": kind(
        partial(first_column_case, reward=above_one, rows=1_000_000), method="ctlstd"
    ),
    "learner, too small a basis": kind(
        partial(first_column_case, reward=square, rows=20_000), basis=td.Polynomial(1)
    ),
    "learner, a held sensor": kind(
        partial(sensor_case, noise=0.5, rows=100_000, held=20), basis=td.Polynomial(1)
    ),
    "learner, noise that starts late": kind(
        partial(sensor_case, noise=0.2, rows=400_000, clean_rows=200_000), method="ctlstd"
    ),
}
