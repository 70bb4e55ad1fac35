"""Intervals allow for shocks that runs share and for drift, and only where the log shows them."""

from functools import partial

import numpy as np
import pytest
from kinds import Answers, shocks

import tempdiff as td
from tempdiff.estimation import FoldedSteps, ValueEquation
from tempdiff.estimation.drift import drift_bias
from tempdiff.steps import Interpolation, Rows, Stepper

KINDS = {name: kind for name, kind in shocks.KINDS.items() if "500" not in name} | {
    "a given basis": partial(shocks.fleet, basis=td.Polynomial(2), units=20)
}


def folded(log, horizon):
    steps = Stepper(1 / horizon, Interpolation(held=True)).feed(Rows.of(log), patience=0)
    return FoldedSteps.cut(steps, horizon)


@pytest.mark.parametrize("name", KINDS)
def test_intervals_cover_and_are_not_idly_wide(name):
    seeds = 30 if "average" in name else 6  # an average gives only one answer for each seed
    answers = Answers.pooled(KINDS[name], range(seeds))
    assert answers.coverage >= 0.85 - np.sqrt(0.85 * 0.15 / seeds)  # one standard error
    assert answers.width < 4


@pytest.mark.parametrize("share", [0.0, 0.1])
def test_only_runs_that_share_shocks_are_held_out_by_time(share):
    logs = (shocks.fleet_log(seed, share, units=200, span=3) for seed in range(10))
    assert {folded(log, 1).folds_are_chronological for log in logs} == {share > 0}


@pytest.mark.parametrize("effect", [np.square, lambda age: 20.0 * (age > 1.5)])
def test_runs_that_age_alike_share_no_shocks(effect):
    log = shocks.fleet_log(0, share=0.0, units=2000, span=3, gap=0.1)
    aged = td.Log(log.time, log.state, log.reward + 10 * effect(log.time), log.episode)
    assert not folded(aged, 1).folds_are_chronological


def test_a_fleet_that_shares_shocks_has_seen_only_its_span():
    assert td.fit(shocks.fleet_log(0, span=5), 1).horizons_seen == pytest.approx(5, rel=0.05)


def test_stationary_logs_seldom_widen():
    widened = 0
    for seed in range(40):
        log = shocks.drifting_log(seed, "stationary", rows=4000)[0]
        value = td.fit(log, shocks.HORIZON, basis=td.Polynomial(1))
        equation = ValueEquation(value.features)
        widened += bool(drift_bias(folded(log, shocks.HORIZON), equation, value.coefficients))
    assert widened <= 2
