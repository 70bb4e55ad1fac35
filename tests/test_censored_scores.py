"""Scores on cut runs, against the whole lives of the same units."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import tempdiff as td
from tempdiff.estimation import FoldedSteps
from tempdiff.steps.returns import Returns

SEEDS = range(6)


def assert_centred(errors):
    assert abs(np.mean(errors)) < 4 * np.std(errors, ddof=1) / math.sqrt(len(errors))


def two_stages(seed, watched=8, units=1500):
    """The log, and the state and the true remaining life at the start of each of its steps."""
    first, second = np.random.default_rng(seed).exponential(2, (2, units))
    life = np.ceil(first + second)
    unit, year = np.nonzero(np.arange(watched + 1) <= life[:, None])
    stage, ends = 1.0 * (year >= first[unit]), year == life[unit]
    starts = ~ends & (year < watched)
    return td.Log(year, stage, 1, unit, ends), stage[starts], (life[unit] - year)[starts]


def short_runs(seed, runs=1000, rows=5):
    """Runs of an Ornstein-Uhlenbeck process that show an eighth of their returns."""
    kept = math.exp(-0.05)
    shocks = np.random.default_rng(seed).normal(size=(runs, rows))
    shocks[:, 1:] *= math.sqrt(1 - kept**2)
    x = lfilter([1], [1, -kept], shocks).ravel()
    return td.Log(np.tile(0.05 * np.arange(rows), runs), x, x, np.arange(runs).repeat(rows))


@pytest.mark.parametrize("watched", [8, 2])
def test_held_out_skill_is_that_on_whole_lives(watched):
    gaps, misses = [], []
    for seed in SEEDS:
        log, stage, life = two_stages(seed, watched)
        value = td.fit(log, math.inf)
        true_skill = 1 - np.mean((value(stage) - life) ** 2) / life.var()
        gaps.append(value.validation.skill.against_mean - true_skill)
        misses += [(a - b) / error for a, b, error in value.validation.calibration]
        assert "does not beat" not in value.summary()
        assert ("of the returns was seen" in value.summary()) == (watched == 2)
    assert_centred(gaps)
    assert np.abs(misses).max() < 3


@pytest.mark.parametrize("factor", [0.2, 1, 5])
def test_a_wrong_value_cannot_confirm_itself(factor):
    value = td.fit(two_stages(99)[0], math.inf, basis=td.Polynomial(1))
    value, ratios = replace(value, coefficients=factor * value.coefficients), []
    for seed in SEEDS:
        log, stage, life = two_stages(seed, watched=2)
        ratios.append(value.skill(log).mean_squared_error / np.mean((value(stage) - life) ** 2))
    assert_centred(np.log(ratios))
    assert np.std(np.log(ratios)) < 0.2


def test_short_runs_are_scored_on_what_they_show():
    # With r = x and γ = 1, V = x / 2 has variance 1/4, and the return has variance 1/2.
    values = [td.fit(short_runs(seed), 1) for seed in SEEDS]
    assert_centred([value.validation.skill.against_mean - 0.5 for value in values])
    seen = np.mean(1 - np.exp(-0.05 * np.arange(1, 5)))
    assert values[0].validation.skill.share_seen == pytest.approx(seen)
    assert "only 12% of the returns was seen" in values[0].summary()


def test_a_tail_does_not_favour_the_model_over_the_current_reward():
    # V = 0 and "the reward stays as it is", which is x, are equally far from x / 2.
    value = td.fit(short_runs(99), 1, basis=td.Polynomial(1))
    blind = replace(value, coefficients=0 * value.coefficients)
    assert_centred([blind.skill(short_runs(seed)).against_current_reward for seed in SEEDS])


def test_a_group_that_never_ends_does_not_swamp_the_score():
    def fleet(ends):
        rows = pd.DataFrame({"kind": ["a"] * 60 + ["b"] * 10, "ends": ends, "lasts": 1.0})
        return td.read_log(rows, None, "kind", 1, terminal="ends", until="lasts")

    value = td.fit(fleet([1] * 62 + [0] * 8), math.inf, basis=td.Indicator())
    # Ten units of time without an ending suggest a life of about ten.
    assert value.skill(fleet([1] * 60 + [0] * 10)).mean_squared_error < 10**2


def test_a_table_sorted_by_life_does_not_drift():
    random = np.random.default_rng(0)
    life, watched = random.exponential(10, 600), random.uniform(0, 25, 600)
    rows = pd.DataFrame({"lasts": np.minimum(life, watched), "ends": life < watched})
    rows = rows.assign(x=random.integers(2, size=600)).sort_values("lasts")
    value = td.fit(td.read_log(rows, None, "x", 1, terminal="ends", until="lasts"), math.inf)
    assert value.validation.skill
    assert "drift" not in value.summary().lower().replace("polynomial drift", "")


def test_returns_run_on_across_the_folds_of_a_fleet():
    x = np.random.default_rng(0).normal(size=3 * 400)
    log = td.Log(np.tile(np.arange(400), 3), x, x, np.arange(3).repeat(400), reward_held=True)
    folded = FoldedSteps.cut(td.fit(log, 2, basis=td.Polynomial(0)).steps(log), memory=2)
    assert folded.steps.fresh.sum() > 3
    returns = Returns.of(folded.steps)
    backwards = x.reshape(3, 400)[:, -2::-1]
    exact = lfilter([2 * -math.expm1(-0.5)], [1, -math.exp(-0.5)], backwards)[:, ::-1]
    np.testing.assert_allclose(returns.seen[np.argsort(returns.rows)], exact.ravel(), atol=1e-12)
