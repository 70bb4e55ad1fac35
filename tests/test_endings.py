"""Hitting probabilities and passage times, against closed forms and a Markov model."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import LEARNERS

import tempdiff as td

TOP, UP, PERIOD = 8, 0.55, 0.25
INSIDE = np.arange(1, TOP)
ODDS = (1 - UP) / UP
WINS = (1 - ODDS**INSIDE) / (1 - ODDS**TOP)
LASTS = PERIOD * (TOP * WINS - INSIDE) / (2 * UP - 1)


def gamblers(runs, seed, rows=12):
    """Random walks that end at 0 or TOP. Half of them are cut short first."""
    rng = np.random.default_rng(seed)
    moves = np.where(rng.random((runs, rows)) < UP, 1, -1)
    moves[:, 0] = rng.integers(1, TOP, runs)
    x = moves.cumsum(axis=1)
    ended = (x <= 0) | (x >= TOP)
    run, tick = np.nonzero(ended.cumsum(axis=1) - ended == 0)
    return PERIOD * tick, x[run, tick], run, ended[run, tick]


def questions(time, x, run, ended):
    chance = td.Log(time, x, episode=run, terminal=ended, payoff=x == TOP)
    return chance, td.Log(time, x, 1.0, run, ended)


@pytest.mark.parametrize("name", ["ctlstd", "ctlspe", "cttd", "ctgtd"])
def test_the_gamblers_ruin(name):
    learner, errors = LEARNERS[name](td.Indicator(), horizon=math.inf), []
    for seed in range(10):
        chance, time = (learner.fit(log).value(INSIDE) for log in questions(*gamblers(4000, seed)))
        errors.append(np.append(chance - WINS, time / LASTS - 1))
    standard_error = np.std(errors, axis=0, ddof=1) / math.sqrt(len(errors))
    assert np.all(np.abs(np.mean(errors, axis=0)) < 4 * standard_error)
    assert standard_error.max() < 0.03


def test_a_markov_model_of_the_same_runs_agrees():
    analysis = pytest.importorskip("deeptime.markov.tools.analysis")
    estimation = pytest.importorskip("deeptime.markov.tools.estimation")
    time, x, run, ended = gamblers(500, seed=0)
    paths = np.split(x, np.flatnonzero(np.diff(run)) + 1)
    counts = estimation.count_matrix(paths, 1).toarray()
    counts[[0, TOP], [1, TOP - 1]] = 1  # deeptime wants a way out of the ends, and ignores it
    model = estimation.transition_matrix(counts)
    learner = td.CTLSTD(td.Indicator(), horizon=math.inf)
    chance, passage = (learner.fit(log).value(INSIDE) for log in questions(time, x, run, ended))
    assert_allclose(chance, analysis.committor(model, [0], [TOP])[INSIDE], rtol=1e-7)
    assert_allclose(passage, analysis.mfpt(model, [0, TOP], tau=PERIOD)[INSIDE], rtol=1e-7)
