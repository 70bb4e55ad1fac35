"""Quantiles of the return, against closed forms and against what fresh runs really earned."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from released import SAVED
from scipy.signal import lfilter
from scipy.stats import gamma, norm

import tempdiff as td
from tempdiff.logs import chunks
from tempdiff.selection import aim
from tempdiff.selection.select import select
from tempdiff.selection.spread.residuals import Residuals
from tempdiff.steps.returns import Returns

ALONE = {"history": False, "threads": 1}
LEVELS, KEPT, HORIZON = np.array([0.1, 0.5, 0.9]), 0.8, 4
DECAY = math.exp(-1 / HORIZON)
LATE = HORIZON * (HORIZON * (1 - DECAY) - DECAY)  # the weight of a step's last reward
EARLY = HORIZON * (1 - DECAY) - LATE
SLOPE = (EARLY + LATE * KEPT) / (1 - DECAY * KEPT)  # of V, where r = x and E x' = KEPT x
GAIN = (LATE + DECAY * SLOPE) / math.sqrt(1 - DECAY**2)  # the return's σ for each of the shocks'


def wandering(shocks, kept=KEPT):
    return lfilter([1], [1, -kept], shocks)


def plain_log(rows, seed, **options):
    x = wandering(np.random.default_rng(seed).normal(size=rows))
    return td.Log(np.arange(rows), x, x, **options)


def returns_of(reward):
    """Along straight lines between rows. The last 40 are cut short."""
    earned = np.append(EARLY * reward[:-1] + LATE * reward[1:], 0)
    return lfilter([1], [1, -DECAY], earned[::-1])[::-1]


def coverage(ranges, returns):
    return np.mean((ranges[:, 0] <= returns) & (returns <= ranges[:, -1]))


def assert_gaussian(value, states, x, noise=1.0, tolerance=0.15):
    expected = SLOPE * np.array(x)[:, None] + GAIN * noise * norm.ppf(LEVELS)
    assert_allclose(value.quantile(states, LEVELS), expected, atol=tolerance * GAIN * noise)


@cache
def plain_value():
    return td.fit(plain_log(12_000, 0), HORIZON, **ALONE)


def test_a_linear_process_has_gaussian_quantiles():
    assert_gaussian(plain_value(), [-2, 0, 2], [-2, 0, 2])


def test_runs_that_are_cut_within_a_horizon_do_not_narrow_the_range():
    log = plain_log(12_000, 1, episode=np.arange(12_000) // 4)
    assert_gaussian(td.fit(log, HORIZON, **ALONE), [-1, 1], [-1, 1], tolerance=0.2)


@pytest.mark.parametrize("noise", [0, 1])
def test_realised_variances_have_the_right_mean_and_less_noise_than_squared_errors(noise):
    log = plain_log(20_000, 19)
    steps = plain_value().steps(log)
    values = SLOPE * (log.reward + noise * np.random.default_rng(20).normal(size=len(log)))
    returns = Returns.of(replace(steps, reward=steps.reward - steps.curvature))
    forecasts = values[returns.rows], values[returns.cut]
    residuals = Residuals(steps.rows, returns, 0 * returns.rows, *forecasts, 1 / HORIZON)
    variances = residuals.variances(is_complete=not noise)
    assert variances.mean() == pytest.approx(GAIN**2 + (noise * SLOPE) ** 2, rel=0.06)
    assert variances.std() < 0.7 * np.std(residuals.errors**2)


def test_a_log_on_disk_gives_them_too(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "LONG_LOG_NUMBERS", 20_000)
    monkeypatch.setattr(chunks, "_STRETCH_ROWS", 500)
    monkeypatch.setattr(chunks, "_MOST_STRETCHES", 8)
    source = chunks.Chunks.cut(plain_log(20_000, 2))
    assert_gaussian(td.fit(source, HORIZON, **ALONE), [-1, 1], [-1, 1])
    assert not source.sample.is_whole


def test_a_half_life_forgets_a_calmer_time():
    x = wandering(np.random.default_rng(3).normal(size=16_000) * np.repeat([0.2, 1], 8000))
    value = td.fit(td.Log(np.arange(16_000), x, x), HORIZON, half_life=1200, **ALONE)
    assert_gaussian(value, [0], [0], tolerance=0.2)


def test_the_range_follows_a_category_that_the_mean_does_not():
    noise = np.repeat([1.0, 3.0] * 15, 500)
    x = wandering(np.random.default_rng(4).normal(size=len(noise)) * noise)
    frame = pd.DataFrame({"x": x, "sea": np.where(noise > 1, "rough", "calm")})
    value = td.fit(td.Log(np.arange(len(x)), frame, x, np.arange(len(x)) // 500), HORIZON, **ALONE)
    for sea, size in (("calm", 1), ("rough", 3)):
        assert_gaussian(value, pd.DataFrame({"x": [0.0], "sea": [sea]}), [0], size, 0.2)


def test_the_range_finds_its_column_among_many():
    rng, noise = np.random.default_rng(5), np.repeat([1.0, 3.0] * 8, 400)
    x = wandering(rng.normal(size=len(noise)) * noise)
    states = np.column_stack([x, rng.normal(size=(len(x), 18)), noise])
    value = td.fit(td.Log(np.arange(len(x)), states, x), HORIZON, **ALONE)
    for size in (1, 3):
        assert_gaussian(value, [[0] * 19 + [size]], [0], size, 0.3)


def test_a_skewed_return_has_its_simulated_quantiles():
    rng, starts = np.random.default_rng(15), np.array([0.0, 1.5, 3.5])
    paths = starts[:, None, None] * KEPT ** np.arange(30) + np.pad(
        wandering(rng.normal(size=(10_000, 29))), ((0, 0), (1, 0))
    )
    returns = (EARLY * paths[..., :-1] ** 2 + LATE * paths[..., 1:] ** 2) @ DECAY ** np.arange(29)
    misses = []
    for seed in range(2):
        log = plain_log(6000, seed)
        value = td.fit(td.Log(log.time, log.state, log.reward**2), HORIZON, **ALONE)
        misses.append(value.quantile(starts, LEVELS) - np.quantile(returns, LEVELS, axis=1).T)
    assert np.sqrt(np.mean(np.square(misses / returns.std(axis=1)[:, None]))) < 0.1


def test_one_huge_excursion_does_not_blow_up_the_range_elsewhere():
    shocks, widths = np.random.default_rng(21).normal(size=6000), []
    for shocks[3000] in (0, 16):
        x = wandering(shocks)
        value = td.fit(td.Log(np.arange(6000), x, np.exp(x / 2)), HORIZON, **ALONE)
        widths.append(np.diff(value.quantile(np.linspace(-3, 3, 13), [0.1, 0.9])))
    assert (widths[1] / widths[0]).max() < 2.5


def test_the_range_is_placed_by_the_returns_where_they_contradict_the_mean(monkeypatch):
    def too_high(*arguments):
        model = select(*arguments)
        return replace(model, coefficients=model.coefficients + np.eye(model.features.size)[0])

    monkeypatch.setattr(aim, "select", too_high)
    assert_gaussian(td.fit(plain_log(12_000, 0), HORIZON, **ALONE), [0], [0])


def test_the_range_finds_a_noisy_patch_of_the_plane():
    rng = np.random.default_rng(16)
    places = rng.uniform(-1, 1, (1500, 2)).repeat(6, axis=0)
    noise = 1 + 2 * (np.hypot(*(places - 0.4).T) < 0.5) + 2 * (np.hypot(*(places + 0.6).T) < 0.4)
    step = np.arange(9000) % 6
    log = td.Log(step, places, 0, np.arange(9000) // 6, step == 5, noise * rng.normal(size=9000))
    found = td.fit(log, math.inf, **ALONE).quantile(places[::6], 0.9)[:, 0]
    assert np.corrcoef(found, noise[::6])[0, 1] > 0.6


def test_the_range_grows_with_a_price_that_leaves_the_data():
    time = np.arange(4500)
    x = np.exp(np.random.default_rng(17).normal(0.0015, 0.02, len(time)).cumsum())
    value = td.fit(td.Log(time[:3000], x[:3000], x[:3000]), HORIZON)
    assert x[4000:].min() > 3 * x[:3000].max()
    low, high = value.quantile(td.Log(time, x, x), [0.1, 0.9]).T
    width = np.ptp(np.quantile(returns_of(x)[:-40] / x[:-40], [0.1, 0.9]))
    assert 0.6 < np.median(((high - low) / x)[4000:]) / width < 1.6
    assert value.quantile([1.2 * x[:3000].max()], 0.99) > 1.2 * HORIZON * x[:3000].max()


def test_censored_lives_have_their_gamma_quantiles():
    """An event log of stages that each last an exponential time. Most runs are cut."""
    rng, rows = np.random.default_rng(6), []
    for run in range(2500):
        left, time, watch = rng.integers(1, 7), 0.0, rng.uniform(0, 2)
        while left and time < watch:
            rows.append((time, left, run, False))
            time, before, left = time + rng.exponential(), left, left - 1
        rows.append((time, 0, run, True) if time < watch else (watch, before, run, False))
    time, left, run, ended = np.array(rows).T
    assert ended.sum() < 500
    log = td.Log(time, left, 1, run, ended > 0, reward_held=True)
    found = td.fit(log, math.inf, **ALONE).quantile([1, 3, 5], LEVELS)
    stages = np.array([[1], [3], [5]])
    assert np.abs((found - gamma.ppf(LEVELS, stages)) / np.sqrt(stages)).max() < 0.2
    assert found.min() >= 0


def test_lives_far_longer_than_any_watch_have_their_quantiles():
    """Each row ends its run with a chance of 1 in 30, and no run is watched for more than 10."""
    ended = np.random.default_rng(18).random(15_000) < 1 / 30
    run = (np.append(False, ended[:-1]) | (np.arange(15_000) % 11 == 0)).cumsum()
    value = td.fit(td.Log(np.arange(15_000), run % 2, 1, run, ended), math.inf, **ALONE)
    found = value.quantile([0], LEVELS)[0] / value([0])
    assert_allclose(found, -np.log1p(-LEVELS), atol=0.12)


def ruin(prizes, runs=600):
    """A fair walk until 0 or 10, which pays a prize at 10."""
    rng, rows = np.random.default_rng(7), []
    for run in range(runs):
        path = rng.integers(1, 10) + np.append(0, rng.choice([-1, 1], 400).cumsum())
        path = path[: np.argmax(path % 10 == 0) + 1]
        paid = (path == 10) * rng.choice(prizes)
        rows.append(np.array([np.arange(len(path)), path, 0 * path + run, paid]))
    time, x, run, paid = np.hstack(rows)
    return td.fit(td.Log(time, x, 0, run, x % 10 == 0, paid), math.inf, **ALONE)


def test_a_chance_gives_zero_or_one():
    found = ruin([1]).quantile([2, 5, 8], [0.05, 0.35, 0.65, 0.95])
    assert_array_equal(found, [[0, 0, 0, 1], [0, 0, 1, 1], [0, 1, 1, 1]])


def test_a_few_outcomes_give_only_themselves():
    assert_array_equal(ruin([1, 5]).quantile([6], [0.2, 0.55, 0.9]), [[0, 1, 5]])


def test_spend_is_exactly_zero_as_often_as_it_was():
    value = ruin(gamma.ppf(np.arange(0.5, 500) / 500, 4), runs=1500)
    found = value.quantile([3, 7], [0.2, 0.6, 0.9])
    assert_array_equal(found == 0, [[True, True, False], [True, False, False]])
    assert_allclose(found[:, 2], gamma.ppf([1 - 1 / 3, 1 - 1 / 7], 4), rtol=0.15)


def test_a_blank_widens_the_range_to_that_of_the_mixture():
    rng = np.random.default_rng(8)
    x, other = wandering(rng.normal(size=(2, 12_000)))
    value = td.fit(td.Log(np.arange(12_000), np.column_stack([x, other]), x), HORIZON, **ALONE)
    levels, spread = [1e-9, 0.1, 0.9], math.hypot(GAIN, SLOPE / math.sqrt(1 - KEPT**2))
    found = value.quantile([[np.nan, 0.0], [0.0, np.nan]], levels)
    assert_allclose(found[:, 1:], np.outer([spread, GAIN], norm.ppf(levels[1:])), rtol=0.1)
    assert found[0, 0] < -4 * spread


@cache
def with_past(kind):
    """A value, a fresh log and its returns. A cycle needs the wide past, and noise the narrow."""

    def log(seed, rows):
        rng, time = np.random.default_rng(seed), np.arange(rows)
        if kind == "wide":
            x = wandering(rng.normal(size=rows)) + 8 * np.sin(2 * np.pi * time / 24)
            x += wandering(rng.normal(size=rows), 0.995) / 2
            return td.Log(time, np.column_stack([x, rng.normal(size=rows)]), x)
        x = wandering(wandering(rng.normal(size=rows), 0.9), 0.7)
        return td.Log(time, np.column_stack([x, rng.normal(size=rows)]), x)

    fresh = log(10, 5000)
    return td.fit(log(9, 4000), HORIZON, threads=1), fresh, returns_of(fresh.reward)


@pytest.mark.parametrize("kind", ["wide", "narrow"])
def test_the_past_narrows_the_range_and_it_still_holds(kind):
    value, fresh, returns = with_past(kind)
    assert (type(value.pasts[0].features).__name__ == "Forecasts") == (kind == "wide")
    ranges = [value.quantile(each, [0.1, 0.9]) for each in (fresh, fresh.state)]
    assert np.ptp(ranges[0], axis=1).mean() < 0.9 * np.ptp(ranges[1], axis=1).mean()
    assert_allclose([coverage(each, returns) for each in ranges], 0.8, atol=0.07)


@pytest.mark.parametrize("rows", [2, 11, 50])
def test_the_range_holds_with_few_rows_of_past(rows):
    value, fresh, returns = with_past("wide")
    pieces = td.Log(fresh.time, fresh.state, fresh.reward, np.arange(len(fresh)) // rows)
    assert coverage(value.quantile(pieces, [0.1, 0.9]), returns) == pytest.approx(0.8, abs=0.07)


def test_the_range_holds_at_blanks_in_a_log():
    value, fresh, returns = with_past("narrow")
    states, blank = fresh.state.copy(), np.arange(len(fresh)) % 20 >= 16
    states[blank, 0] = np.nan
    ranges = value.quantile(td.Log(fresh.time, states, 0), [0.1, 0.9])
    assert coverage(ranges[blank], returns[blank]) == pytest.approx(0.8, abs=0.08)


def test_no_later_row_is_read():
    value, fresh, _ = with_past("wide")
    early = td.Log(fresh.time[:500], fresh.state[:500], fresh.reward[:500])
    assert_allclose(value.quantile(early, LEVELS), value.quantile(fresh, LEVELS)[:500], atol=1e-9)


def test_they_never_cross_or_leave_the_bounds_even_far_from_the_data():
    x = plain_log(4000, 11).state[:, 0]
    value = td.fit(td.Log(np.arange(4000), x, x > 1), HORIZON)
    states, levels = [-1e6, *np.linspace(-9, 9, 40), 1e6], norm.cdf(np.linspace(-6, 6, 41))
    found = np.hstack([value.quantile(states, level) for level in levels])
    assert np.diff(found).min() >= -1e-12
    assert (found.min(), found.max()) == (0, HORIZON)


def test_tiny_logs_give_ranges_that_mostly_hold():
    fresh, shares = plain_log(2000, 12), []
    for seed in range(8):
        value = td.fit(plain_log(30, seed), HORIZON)
        assert value.facts.unvalidated_because
        shares.append(coverage(value.quantile(fresh, [0.1, 0.9]), returns_of(fresh.reward)))
    assert 0.62 < np.mean(shares) < 0.9


def test_a_sure_return_has_no_range_and_a_state_with_no_value_has_none():
    log = plain_log(300, 13)
    assert_allclose(td.fit(td.Log(log.time, log.state, 2.0), 5).quantile([0], LEVELS), 10)
    time, states = [0, 1, 2, 0, 1, 2, 3], [0, 1, 2, 5, 5, 5, 5]
    value = td.fit(td.Log(time, states, 1, np.arange(7) > 2, np.arange(7) == 2), math.inf)
    assert np.isnan(value([5]))
    assert_array_equal(np.isnan(value.quantile(states, 0.5)[:, 0]), np.isnan(value(states)))


def test_levels_come_in_any_order_or_alone():
    value, states = plain_value(), [0.0, 1.0]
    found = value.quantile(states, [0.1, 0.5, 0.9])
    assert_array_equal(value.quantile(states, (0.9, 0.1, 0.9)), found[:, [2, 0, 2]])
    assert_array_equal(value.quantile(states, 0.5), found[:, [1]])


@pytest.mark.parametrize("levels", [0, 1, [10, 90], [0.5, math.nan], [], [[0.5]], "median", None])
def test_bad_levels_are_refused(levels):
    with pytest.raises(td.LogError, match="strictly between 0 and 1"):
        plain_value().quantile([0.0], levels)


def test_models_that_have_none_say_what_to_do():
    log = plain_log(300, 14)
    for value, cure in [
        (td.fit(log, average=True), "with a horizon"),
        (td.fit(log, HORIZON, method="ctlstd"), "method='auto'"),
        (td.load(SAVED / "automatic.v1.tdv"), "fit it again"),
    ]:
        with pytest.raises(td.LogError, match=cure):
            value.quantile(np.zeros((1, len(value.columns.state))), 0.5)


@pytest.mark.parametrize("kind", ["wide", "narrow"])
def test_they_are_saved(kind, tmp_path):
    value, fresh, _ = with_past(kind)
    value.save(tmp_path / "model")
    loaded = td.load(tmp_path / "model")
    for states in (fresh, fresh.state):
        assert_array_equal(loaded.quantile(states, LEVELS), value.quantile(states, LEVELS))
