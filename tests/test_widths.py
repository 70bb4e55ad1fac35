"""A few directions among many columns. benchmarks/widths.py runs these logs at full size."""

import numpy as np
import pytest
from kinds import Answers, wide

import tempdiff as td
from tempdiff.bases import Sample
from tempdiff.cluster import Workers
from tempdiff.logs.chunks import Chunks
from tempdiff.selection import control_variate
from tempdiff.selection.cross_validation import CrossValidation
from tempdiff.selection.dictionary import build_dictionary
from tempdiff.selection.ridges import ridges
from tempdiff.steps import Feed, Target, Timescales


def directions(log, rate=0.5):
    """Their coordinates at the log's rows."""
    source, target, sample = Chunks.of(log), Target(rate), Sample.of(log)
    steps, timescales = Feed.open(source, target).collect(), Timescales.of(source.sample, rate)
    validation = CrossValidation.of(steps, sample, timescales, target, Workers(1))
    found = ridges(validation, sample.numeric, build_dictionary(sample, sample.numeric, None))
    return sample.standardise(log.state) @ found.axes


def test_lumps_show_their_direction_and_intervals_allow_for_its_error():
    case = wide.lumps_case(2, 40, 30_000)
    value = td.fit(case.log, case.horizon, threads=1)
    answers = Answers.of(value, case.states, case.truth)
    assert answers.error < 0.6 * case.truth.std()  # the columns alone are no better than the mean
    assert answers.coverage > 0.8  # 73% if the direction is taken to be exact
    assert not value.facts.unused_columns


def test_a_direction_that_only_drives_the_rewarded_one_is_found():
    log = wide.driven_case(0, 14, 15_000).log
    rewarded, driver = directions(log).T
    assert abs(np.corrcoef(rewarded, log.reward)[0, 1]) == pytest.approx(1)
    assert np.corrcoef(np.exp(-4 * driver[:-10] ** 2), log.reward[10:])[0, 1] > 0.5


def test_sensor_noise_is_no_driver():
    rng = np.random.default_rng(0)
    level = wide.unit_columns(rng, 8000, 1, 0.01)
    readings = level + rng.normal(size=(8000, 8)) * np.geomspace(0.2, 1, 8)
    log = td.Log(0.01 * np.arange(8000), readings, np.sin(2 * readings[:, 4:].mean(axis=1)))
    assert all(np.var(np.diff(each)) < 1 for each in directions(log).T)


def test_a_reward_that_a_plane_explains_as_well_has_no_directions():
    x = wide.unit_columns(np.random.default_rng(0), 6000, 9, 0.05)
    assert not directions(td.Log(0.05 * np.arange(6000), x[:, 1:], x[:, :4].sum(axis=1))).size


def test_past_the_limit_on_columns_the_drift_is_that_of_the_directions(monkeypatch):
    monkeypatch.setattr(control_variate, "MOST_DRIFT_COLUMNS", 0)
    case = wide.product_case(0, 5, 5000)
    value = td.fit(case.log, case.horizon, threads=1)
    assert value.validation.trust_in_drift > 0.5
