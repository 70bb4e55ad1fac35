"""Logs whose runs are cut. Each is simulated in benchmarks/kinds, with its exact answer."""

import math
from functools import partial
from pathlib import Path

import fleet_in_service
import numpy as np
import pytest
from kinds import Answers, censoring
from scipy.signal import lfilter
from scipy.stats import chi2

import tempdiff as td

DATA = Path(__file__).parents[2] / "shared/data"


@pytest.mark.skipif(not DATA.exists(), reason="the public logs are not here")
def test_a_fleet_in_service_is_right_every_night():
    overall, near_failure = np.transpose(list(fleet_in_service.errors(DATA, 7, (0, 1))))
    assert overall.max() < 30
    assert near_failure.max() < 12.4  # 11.6, and 13.1 if lives are not weighed in ratio


def test_one_more_night_hardly_moves_a_fleets_lives():
    tonight, tomorrow = (censoring.fleet(12, nights=nights) for nights in (0, 1))
    assert max(tonight.error, tomorrow.error) < 0.25 * tonight.truth.std()
    assert np.std(tomorrow.estimate - tonight.estimate) < 0.1 * tonight.truth.std()
    assert tonight.estimate.min() > 0
    assert tonight.coverage > 0.85
    assert tonight.width < 4


def test_a_small_cohort_is_as_accurate_as_a_straight_line():
    def straight(seed):
        log, states, truth = censoring.cohort_log(seed)
        return Answers.of(td.fit(log, math.inf, basis=td.Polynomial(1), trace=0), states, truth)

    ours, line = (
        Answers.pooled(kind, range(40, 52)) for kind in (censoring.small_cohort, straight)
    )
    assert ours.error < 1.25 * line.error
    assert ours.coverage > 0.85


def test_a_sorted_table_with_few_deaths_does_not_run_away():
    answers = Answers.pooled(partial(censoring.table_of_units, watch=4), range(4))
    assert answers.error < 0.7 * answers.truth.std()


@pytest.mark.parametrize("flagged", ["every last row", "censored ones"])
def test_a_flag_that_is_set_only_on_last_rows_gives_a_value(flagged):
    rng, zeros = np.random.default_rng(0), np.zeros(300)
    ended, spans = rng.random(300) > 1 / 3, rng.exponential(10, 300)
    flag = ~ended if flagged == "censored ones" else zeros + 1
    time, flag, ended = (np.column_stack([zeros, each]).ravel() for each in (spans, flag, ended))
    state = np.column_stack([rng.normal(size=300).repeat(2), flag])
    value = td.fit(td.Log(time, state, 1.0, np.arange(600) // 2, ended > 0), math.inf)
    mean = spans.sum() / ended.sum()
    assert value([[0.0, 0.0]]) == pytest.approx(mean, abs=3 * mean / math.sqrt(ended.sum()))


@pytest.mark.parametrize("watch", [35, 60])
def test_when_most_outlive_the_data_there_is_no_upper_limit(watch):
    answers = censoring.weibull(watch, seed=1)
    assert answers.coverage == 1
    assert np.isinf(answers.upper[:2]).all()
    assert answers.estimate[0] > 1.2 * watch  # since most were still running then


def test_when_few_outlive_the_data_the_interval_is_tight():
    answers = censoring.weibull(200, seed=7, units=150, staggered=True)
    assert np.all(answers.upper - answers.lower < 30)


def test_a_survivor_beyond_the_last_failure_does_not_live_for_ever():
    answers = Answers.pooled(partial(censoring.weibull, 150, units=100, staggered=True), range(8))
    assert answers.error < 10


def test_an_age_that_is_read_with_noise_is_outlived_too():
    rng = np.random.default_rng(0)
    lives = 100 * rng.weibull(3, 200)
    unit, row = censoring.ages_of(np.minimum(np.ceil(lives / 2), 30).astype(int) + 1)
    log = td.Log(2 * row, rng.normal(2 * row, 1.0), 1.0, unit, 2 * row >= lives[unit])
    assert td.fit(log, math.inf).interval([0.0])[1] == math.inf


@pytest.mark.parametrize("problem", ["decay", "fuel"])
def test_an_exact_law_stays_exact_in_cut_runs(problem):
    unit, row = censoring.ages_of(np.full(200, 21))
    start = np.random.default_rng(0).integers(5, 100, 200)[unit]
    if problem == "decay":
        x = start * np.exp(-0.05 * row)
        value, truth = td.fit(td.Log(0.05 * row, x, x, unit), 2.0), np.array([20, 50]) / 1.5
    else:
        x, seen = start - row, start >= row
        log = td.Log(row[seen], x[seen], 1.0, unit[seen], x[seen] == 0)
        value, truth = td.fit(log, math.inf), np.array([20, 50])
    np.testing.assert_allclose(value.interval([20.0, 50.0]), [truth, truth], rtol=2e-3)


def test_the_stages_of_a_life_are_not_shared_shocks():
    rng = np.random.default_rng(0)
    life = np.minimum(rng.integers(60, 140, 400), 120)
    unit, age = censoring.ages_of(life + 1)
    readings = np.exp((age - life[unit]) / 25)[:, None] + rng.normal(0, 0.05, (len(age), 2))
    value = td.fit(
        td.Log(age, np.column_stack([age, readings]), 1.0, unit, age == life[unit]), math.inf
    )
    assert value.facts.shared_memories is None
    assert np.ptp(value.interval([[0.0, 0.02, 0.02]])) < 8 * life.std() / math.sqrt(400)


def test_an_endless_upper_limit_is_explained_and_saved(tmp_path):
    unit, age = censoring.ages_of(np.minimum(np.random.default_rng(0).geometric(0.02, 200), 20) + 1)
    last = np.append(np.diff(unit) > 0, True)
    value = td.fit(td.Log(age, age, 1.0, unit, last & (age < 20)), math.inf)
    value.save(tmp_path / "life.tdv")
    loaded, ages = td.load(tmp_path / "life.tdv"), [0.0, 7.5, 25.0]
    assert "Most runs outlive the log" in loaded.summary()
    np.testing.assert_array_equal(loaded.interval(ages), value.interval(ages))
    np.testing.assert_array_equal(loaded(ages), value(ages))


def test_a_short_log_of_many_runs_allows_for_their_fading():
    fading, steady = (censoring.customers(rate, seed=0) for rate in (0.04, 0.0))
    assert fading.coverage == steady.coverage == 1
    assert np.all(steady.upper < 1.2 * steady.truth)


def test_a_short_log_of_many_runs_allows_for_their_lasting_differences():
    """Each run earns at a rate of its own, plus a wobble as large that fades by 0.8 a week."""
    rng = np.random.default_rng(0)
    unit, week = censoring.ages_of(np.full(2000, 11))
    shocks = rng.normal(size=(2000, 11)) * np.append(1, np.full(10, 0.6))
    reading = (rng.normal(size=(2000, 1)) + lfilter([1], [1, -0.8], shocks)).ravel()
    slope = (20 + 1 / (1 / 20 - math.log(0.8))) / 2
    answers = Answers.of(td.fit(td.Log(week, reading, reading, unit), 20.0), [2.0], [2 * slope])
    assert answers.coverage == 1


def test_few_failures_give_nearly_the_exact_lopsided_interval():
    lives = np.random.default_rng(0).exponential(1000, 250)
    unit, age = censoring.ages_of(np.minimum(np.ceil(lives), 40).astype(int) + 1)
    value = td.fit(td.Log(age, 0 * age, 1.0, unit, age >= lives[unit]), math.inf)
    exact = 2 * value.facts.duration / chi2.ppf([0.975, 0.025], 2 * value.facts.endings + 1)
    lower, upper = np.ravel(value.interval([0.0]))
    assert exact[0] / 2 < lower < 1.1 * exact[0]
    assert 0.9 * exact[1] < upper < 2 * exact[1]


@pytest.mark.parametrize("seed", [2, 3])
def test_few_failures_beside_a_column_that_never_moves(seed):
    rng = np.random.default_rng(seed)
    lives = rng.exponential(1000, 250)
    unit, age = censoring.ages_of(np.minimum(np.ceil(lives), 40).astype(int) + 1)
    log = td.Log(age, rng.normal(size=250)[unit], 1.0, unit, age >= lives[unit])
    value = td.fit(log, math.inf)
    pooled = value.facts.duration / value.facts.endings
    assert value([0.0, 1.0]) == pytest.approx(pooled, rel=0.5)
    assert Answers.of(value, [0.0, 1.0], [1000, 1000]).coverage == 1


def test_a_useless_column_mostly_leaves_a_life_constant():
    def shares(seed):
        rng = np.random.default_rng(seed)
        time = np.column_stack([np.zeros(400), rng.exponential(10, 400)]).ravel()
        ended = np.column_stack([np.zeros(400), rng.random(400) < 0.7]).ravel() > 0
        log = td.Log(time, rng.normal(size=400).repeat(2), 1.0, np.arange(800) // 2, ended)
        return td.fit(log, math.inf).validation.shares

    assert sum(shares(seed) == {"constant": 1.0} for seed in range(8)) >= 4


def wearing(seed, units, noise, change=0.0):
    """Units that enter service over 1,000 cycles, over which their lives `change` this much."""
    rng = np.random.default_rng(seed)
    born = rng.integers(1000, size=units)
    life = rng.integers(75, 150, units) + (change * born / 1000).astype(int)
    unit, age = censoring.ages_of(np.minimum(life, rng.integers(50, 200, units)) + 1)
    left = life[unit] - age
    readings = np.exp(-left / 25)[:, None] + noise * rng.normal(size=(len(age), 3))
    return born[unit], age, readings, unit, left


def test_a_fleet_with_no_age_among_its_columns_is_validated_and_covered():
    _, age, readings, unit, left = wearing(0, 60, noise=0.6)
    value = td.fit(td.Log(age, readings, 1.0, unit, left == 0), math.inf)
    assert value.facts.unvalidated_because is None
    healthy = np.abs(readings.mean(axis=1)) < 0.1
    assert Answers.of(value, np.zeros((1, 3)), [left[healthy].mean()]).coverage == 1


@pytest.mark.parametrize(("change", "widest"), [(0, 15), (-50, 70)])
def test_a_fleet_on_the_calendar_allows_for_its_latest_units(change, widest):
    lefts = np.arange(75, 150) + change - 10
    likelihood = np.exp(-3 * (np.exp(-lefts / 25) / 0.2) ** 2 / 2)  # of three readings of 0

    def answers(seed):
        born, age, readings, unit, left = wearing(seed, 100, 0.2, change)
        log = td.Log(born + age, np.column_stack([age, readings]), 1.0, unit, left == 0)
        return Answers.of(
            td.fit(log, math.inf), [[10, 0, 0, 0]], [np.average(lefts, weights=likelihood)]
        )

    pooled = Answers.pooled(answers, range(4))
    assert pooled.coverage >= 0.75
    assert np.mean(pooled.upper - pooled.lower) < 2 * widest


def test_the_mean_is_kept_when_nothing_beats_it():
    rng = np.random.default_rng(3)
    log = td.Log(np.arange(3000), rng.normal(size=(3000, 3)), payoff=rng.normal(size=3000))
    value = td.fit(log, 5.0)
    assert value.validation.shares == {"constant": 1.0}
    assert np.ptp(value(log.state)) < 1e-9


@pytest.mark.skipif(not DATA.exists(), reason="the public logs are not here")
def test_a_chain_is_refused_if_whole_lives_contradict_its_mean():
    table = np.loadtxt(DATA / "train_FD002.txt.gz")
    last = fleet_in_service.last_rows(table)
    log = td.Log(table[:, 1], table[:, 1:], 1.0, table[:, 0], last)
    lives = table[last, 1] - 1
    mean = td.fit(log, math.inf, history=False, threads=1)(table[~last, 1:]).mean()
    assert mean == pytest.approx(lives @ (lives + 1) / 2 / lives.sum(), rel=0.05)
