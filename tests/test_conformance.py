"""What holds for every learner. To cover a new one, add it to `oracle.LEARNERS`."""

import pickle
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import GRID, LEARNERS, ou_log, ou_rows, ou_value, part, update_with

import tempdiff as td
from tempdiff.steps.buffer import BLOCK_ROWS

SHORT, LONG = 2000, 2 * BLOCK_ROWS + 1500
BASIS = td.Polynomial(1) + td.Gaussian(4)
# The learner's durations, and the shape of the log.
SCENARIOS = {
    "default": ({}, {}),
    "trace": ({"trace": 0.5}, {}),
    "step": ({"step": 0.3}, {}),
    "half_life": ({"half_life": 300.0}, {}),
    "interleaved": ({}, {"runs": 7}),
    "terminal": ({}, {"ending": 0.02}),
    "all": ({"trace": 0.5, "step": 0.3, "half_life": 300.0}, {"runs": 7, "ending": 0.02}),
}


@pytest.fixture(params=LEARNERS)
def make(request):
    return LEARNERS[request.param]


@pytest.fixture(params=SCENARIOS)
def scenario(request):
    return SCENARIOS[request.param]


def assert_same(value, expected):
    assert_allclose(value(GRID), expected(GRID), rtol=1e-8)
    assert (value.facts.rows, value.facts.runs, value.facts.steps) == (
        (expected.facts.rows, expected.facts.runs, expected.facts.steps)
    )


@pytest.mark.parametrize("length", [SHORT, LONG])
def test_whole_log_chunks_and_rows_agree(make, scenario, length):
    options, shape = scenario
    rows = ou_rows(length, **shape)
    basis = BASIS.fit(td.Log(**rows))
    whole, chunked, single = (make(basis, horizon=2, **options) for _ in range(3))
    whole.fit(td.Log(**rows))
    cuts = np.unique([0, 1, 2, *np.random.default_rng(0).integers(length, size=12), length])
    for first, stop in pairwise(cuts):
        chunked.partial_fit(part(rows, first, stop))
    assert_same(chunked.value, whole.value)
    assert_same(update_with(single, rows).value, whole.value)


def test_one_thread_and_two_agree(make, scenario):
    options, shape = scenario
    log = ou_log(LONG, **shape)
    one, two = (make(BASIS, horizon=2, threads=k, **options).fit(log).value for k in (1, 2))
    assert_array_equal(one.coefficients, two.coefficients)


def test_units_change_nothing(make, scenario):
    options, shape = scenario
    rows = ou_rows(LONG, **shape)
    expected = make(BASIS, horizon=2, **options).fit(td.Log(**rows)).value(GRID)
    rows["time"] = 1.7e9 + 3600 * rows["time"]
    rows["state"] = 1000 * rows["state"] - 5e4
    rows["reward"] *= 1e-6
    rows["payoff"] *= 3600e-6
    options = {name: 3600 * span for name, span in options.items()}
    value = make(BASIS, horizon=7200, **options).fit(td.Log(**rows)).value
    assert_allclose(value(1000 * GRID - 5e4) / 3600e-6, expected, rtol=1e-6)


def test_pickling_and_snapshots_do_not_disturb_a_stream(make, scenario):
    options, shape = scenario
    rows = ou_rows(LONG, **shape)
    learner = make(BASIS, horizon=2, **options)
    for first, stop in pairwise([0, SHORT, BLOCK_ROWS, BLOCK_ROWS + SHORT, LONG]):
        learner = pickle.loads(pickle.dumps(learner)).partial_fit(part(rows, first, stop))
        assert learner.value.facts.rows == stop
    undisturbed = make(BASIS, horizon=2, **options).partial_fit(td.Log(**rows))
    assert_same(learner.value, undisturbed.value)


def test_a_snapshot_does_not_change(make):
    rows = ou_rows(LONG)
    learner = make(BASIS, horizon=2).partial_fit(part(rows, 0, BLOCK_ROWS))
    snapshot, before = learner.value, learner.value(GRID)
    assert np.all(learner.partial_fit(part(rows, BLOCK_ROWS, LONG)).value(GRID) != before)
    assert_array_equal(snapshot(GRID), before)


def test_inputs_are_untouched(make, scenario):
    options, shape = scenario
    rows, initial = ou_rows(SHORT, **shape), np.ones(6)
    log = td.Log(**rows)
    before = pickle.dumps((rows, log, initial))
    make(BASIS, horizon=2, initial=initial, **options).fit(log).value(rows["state"])
    assert pickle.dumps((rows, log, initial)) == before


def test_memory_does_not_grow_with_the_rows(make, scenario):
    options, shape = scenario
    rows, learner, sizes = ou_rows(8 * BLOCK_ROWS, **shape), make(BASIS, horizon=2, **options), []
    for block in range(8):
        learner.partial_fit(part(rows, block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS))
        sizes.append(len(pickle.dumps(learner)))
    # A capped sample of states and capped lists of folds come to under 1.5 bytes for each row.
    assert max(sizes) < 12 * BLOCK_ROWS
    assert max(sizes[4:]) < 1.2 * max(sizes[:4])


def test_fit_starts_afresh(make):
    log, used = ou_log(SHORT), make(BASIS, horizon=2).fit(ou_log(LONG, seed=1))
    assert_same(used.fit(log).value, make(BASIS, horizon=2).fit(log).value)


@pytest.mark.parametrize("runs", [BLOCK_ROWS - 2, BLOCK_ROWS + 3000])
def test_the_warm_up_waits_for_steps_when_runs_are_many(make, runs):
    rows = ou_rows(3 * runs, runs=runs)
    whole, chunked, single = (make(BASIS, horizon=2) for _ in range(3))
    whole.partial_fit(td.Log(**rows))
    for first in range(0, 3 * runs, 7001):
        chunked.partial_fit(part(rows, first, first + 7001))
    assert whole.value.facts.steps == 2 * runs
    assert_same(chunked.value, whole.value)
    assert_same(update_with(single, rows).value, whole.value)


def test_terminal_rows_may_be_blank_one_at_a_time(make):
    rows = ou_rows(SHORT, ending=0.02)
    expected = make(BASIS, horizon=2).partial_fit(td.Log(**rows)).value
    rows["state"][rows["terminal"]] = rows["reward"][rows["terminal"]] = np.nan
    assert_same(update_with(make(BASIS, horizon=2), rows).value, expected)


def test_half_life_follows_a_change_of_regime(make):
    rows = ou_rows(80_000)
    rows["reward"][40_000:] *= -1
    log, exact = td.Log(**rows), -ou_value(GRID, 0.5)
    value = make(td.Polynomial(2), horizon=2, half_life=400).fit(log).value
    # Remembering both regimes gives V = 0, an error of 2. The level's standard error is near 0.1.
    assert np.abs(value(GRID) - exact).mean() < 0.4
