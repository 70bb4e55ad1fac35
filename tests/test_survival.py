import math

import numpy as np
import pandas as pd
import pytest
import wear
from scipy.special import gamma
from scipy.stats import norm

import tempdiff as td
from tempdiff.estimation.hazard import Hazard, Lives
from tempdiff.logs import chunks

TIMES = np.array([2.0, 5, 10, 15])


@pytest.fixture(scope="module")
def fleet():
    case = wear.DEVELOPMENT["competing causes"](11)
    return case, td.survival(case.log)


def table(life, cut, state, cause=None):
    """One row a unit."""
    columns = {"days": np.minimum(life, cut), "died": life <= cut, "x": state, "why": cause}
    roles = {"terminal": "died", "until": "days", "cause": None if cause is None else "why"}
    return td.read_log(pd.DataFrame(columns), None, ["x"], 1, **roles)


def assert_within_errors(life, states, times, truth, widest, cause=None):
    """Within 3 standard errors, which are small enough to mean something."""
    lower, upper = life.interval(states, times, 0.997, cause=cause)
    assert np.all((lower <= truth) & (truth <= upper))
    assert np.max(upper - lower) < widest


def test_the_hazard_recovers_weibull_lives_of_any_scale():
    rng = np.random.default_rng(0)
    scale, cut = np.exp(rng.normal(size=8000)), rng.exponential(3, 8000)
    life = scale * rng.weibull(2, 8000)
    lives = Lives(scale, np.minimum(life, cut), life < cut, np.ones(8000), np.arange(8000) // 800)
    scales, times = np.array([0.5, 1.0, 2.0]), np.array([0.3, 0.6, 1.0])
    fits = Hazard.of(lives).cumulative(scales, times)
    errors = np.sqrt(np.sum((fits[:-1] - fits[-1]) ** 2, axis=0))
    assert np.all(np.abs(fits[-1] - (times / scales[:, None]) ** 2) < 3.5 * errors)
    assert np.all(errors < 0.15 * fits[-1])


def test_curves_and_causes_match_a_grid_solver(fleet):
    case, life = fleet
    assert life.causes == ("bearing", "seal")
    assert case.error(life(case.states, case.times)) < 0.05  # the best peer's is about 0.06
    for cause in life.causes:
        assert case.error(life.ended(case.states, case.times, cause.upper()), cause) < 0.06
    lower, upper = life.interval(case.states, case.times)
    assert np.mean((lower <= case.truth) & (case.truth <= upper)) > 0.85
    assert np.mean(upper - lower) < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_curves_never_rise_and_causes_add_up_at_any_state(fleet, seed):
    _, life = fleet
    rng = np.random.default_rng(seed)
    states, times = rng.normal(0.4, 3.0**seed / 3, (200, 2)), np.sort(rng.exponential(150, 40))
    states[::9, 0] = np.nan
    curves, causes = life(states, times), [life.ended(states, times, k) for k in life.causes]
    assert np.all((curves >= 0) & (curves <= 1))
    assert np.diff(curves).max() <= 1e-12
    assert np.diff(causes).min() >= -1e-12
    np.testing.assert_allclose(curves + sum(causes), 1)
    np.testing.assert_array_equal(life(states, 0), 1)
    lower, upper = life.interval(states, times)
    assert np.all((lower <= curves + 1e-12) & (curves <= upper + 1e-12))


def test_quantiles_invert_the_curve(fleet):
    case, life = fleet
    levels = [0.9, 0.1, 0.5]
    for state, lives in zip(case.states[:5], life.quantile(case.states[:5], levels), strict=True):
        np.testing.assert_allclose(life.ended([state], lives)[0], levels, atol=1e-3)


def test_the_area_under_the_curve_is_the_mean_life(fleet):
    case, life = fleet
    times = np.linspace(0, 600, 1201)
    area = np.trapezoid(life(case.states, times), times)
    lower, upper = td.fit(case.log, math.inf).interval(case.states)
    assert np.mean((lower <= area) & (area <= upper)) > 0.9


def test_the_interval_opens_beyond_the_longest_life_seen():
    case = wear.DEVELOPMENT["short windows, clean"](11)
    life = td.survival(case.log, history=False)
    assert case.error(life(case.states, case.times)) < 0.06  # by joining runs; peers get 0.2
    (lower,), (upper,) = life.interval([0.2], [30, 60])
    assert lower[0] > 0.8
    assert lower[1] == 0
    assert upper[1] > 0.9


@pytest.mark.parametrize(
    ("name", "limit"), [("short windows, noisy", 0.055), ("hidden rate", 0.05)]
)
def test_an_incomplete_state_is_smoothed_or_else_not_trusted(name, limit):
    """The hazard alone errs by 0.09 on the first, and the recursion by as much on the second."""
    case = wear.DEVELOPMENT[name](1)
    assert case.error(td.survival(case.log, history=False)(case.states, case.times)) < limit


def test_a_state_that_is_incomplete_but_not_noisy_gets_the_hazard():
    case = wear.REPORT["hidden rate"](310)  # where the gap between the two is within chance
    assert case.error(td.survival(case.log, history=False)(case.states, case.times)) < 0.07


def test_groups_with_the_same_mean_lives_keep_their_own_shapes():
    rng = np.random.default_rng(0)
    size, group = rng.uniform(-1, 1, 4000), rng.integers(0, 2, 4000)
    shape = 1 + 4 * group
    scale = 10 * np.exp(0.2 * size) / gamma(1 + 1 / shape)
    lives, cut = scale * rng.weibull(shape), rng.uniform(0, 60, 4000)
    units = {"days": np.minimum(lives, cut), "died": lives < cut, "size": size, "group": group}
    log = td.read_log(units, None, ["size", "group"], terminal="died", until="days")
    found = td.survival(log, history=False)(np.column_stack([size, group]), TIMES)
    truth = np.exp(-((TIMES / scale[:, None]) ** shape[:, None]))
    assert np.sqrt(np.mean((found - truth) ** 2)) < 0.05  # V alone leaves 0.11


def test_causes_of_units_with_one_row_follow_their_hazards():
    rng, states = np.random.default_rng(1), np.array([[-1.0], [1.0]])
    x = rng.normal(size=1500)
    first, second = rng.exponential(20 * np.exp(x)), rng.exponential(20, 1500)
    why = np.where(first < second, "rust", "")
    life = td.survival(table(np.minimum(first, second), rng.uniform(0, 40, 1500), x, why))
    rate = (np.exp(-states) + 1) / 20
    assert life.causes == ("rust", "unknown")
    truth = (1 - 1 / (20 * rate)) * -np.expm1(-rate * TIMES)
    assert_within_errors(life, states, TIMES, truth, 0.45, "rust")


def test_a_long_tail_of_lives_leaves_the_short_ones_sharp():
    rng, times = np.random.default_rng(2), np.array([0.05, 0.3, 1, 5])
    life = td.survival(table(np.exp(2 * rng.normal(size=800)), 1e9, np.ones(800)), history=False)
    assert_within_errors(life, [1.0], times, norm.sf(np.log(times) / 2), 0.2)


def test_a_kind_that_never_failed_is_safe_only_as_far_as_its_numbers_show():
    rng, kind = np.random.default_rng(3), np.arange(400) % 2
    lives = np.where(kind, 1e9, 10 * rng.weibull(2, 400))
    life = td.survival(table(lives, rng.uniform(5, 40, 400), kind), history=False)
    assert_within_errors(life, [0], TIMES, np.exp(-((TIMES / 10) ** 2)), 0.3)
    assert life.interval([1], 5)[0] == pytest.approx(1 - 3.7 / 200, abs=0.005)
    assert life.quantile([1], 0.5) == math.inf


def test_fixed_lives_end_on_time():
    age = np.tile(np.arange(31.0), 40)
    life = td.survival(td.Log(age, age, episode=np.arange(40).repeat(31), terminal=age == 30))
    np.testing.assert_allclose(life([10.0], [19, 20]), [[1, 0]], atol=0.01)


@pytest.mark.parametrize(("watch", "errors"), [(3, [5, 25, 44, 11]), (30, [5, 15, 20, 10])])
def test_units_that_entered_late_add_up_to_a_whole_life(watch, errors):
    """The standard errors are in thousandths."""
    rng = np.random.default_rng(4)
    entry, lives = rng.uniform(0, 14, 4000), 10 * rng.weibull(3, 4000)
    stop = entry + watch * (1 if watch == 3 else rng.uniform(0.1, 1, 4000))
    spans = pd.DataFrame({"age": entry, "stop": np.minimum(lives, stop), "died": lives < stop})
    spans = spans[lives > entry].reset_index()
    log = td.read_log(spans, "age", ["age"], 1, "index", "died", until="stop")
    np.testing.assert_allclose(log.state[log.closing, 0], spans.stop)
    found = td.survival(log, history=False)([0.5], TIMES)[0]
    assert np.all(np.abs(found - np.exp(-(((0.5 + TIMES) / 10) ** 3))) < 3e-3 * np.array(errors))


def test_a_single_failure_still_gives_a_curve():
    life = td.survival(table(np.r_[3, np.full(99, 1e9)], np.linspace(5, 25, 100), np.arange(100)))
    assert_within_errors(life, [50], [5.0], 0.99, 0.12)


def test_the_past_sharpens_curves_when_each_unit_wears_at_its_own_rate():
    case, other = (wear.DEVELOPMENT["hidden rate"](seed) for seed in (5, 6))
    life, log = td.survival(case.log), other.log
    last = np.flatnonzero(np.diff(log.episode, append=-1))[log.episode]
    left, known = log.time[last] - log.time, ~log.terminal
    known &= log.terminal[last] | (left > 40)
    scores = [np.mean((life(x, 40)[:, 0] - (left > 40))[known] ** 2) for x in (log, log.state)]
    assert scores[0] < 0.9 * scores[1]


def test_a_log_on_disk_gives_the_same_causes(fleet, monkeypatch):
    case, life = fleet
    monkeypatch.setattr(chunks, "_CHUNK_ROWS", 3000)
    found = (
        each.ended(case.states, case.times, "seal")
        for each in (life, td.survival(chunks.Chunks.cut(case.log), history=False))
    )
    assert np.abs(np.subtract(*found)).mean() < 0.01


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda life: life.ended([[0, 0]], 1, "belt"), "its causes are bearing, seal"),
        (lambda life: life.quantile([[0, 0]], [10, 90]), "between 0 and 1"),
        (lambda life: life([[0, 0]], math.inf), "must be finite"),
        (lambda life: td.survival(td.Log(range(9), range(9), 1)), "no run ends"),
        (lambda life: td.fit(td.Log([0, 1], [0, 1], terminal=[0, 1]), 1), "nothing to value"),
        (lambda life: td.survival(table(*np.ones((3, 40)), range(40))), "over 32 causes"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_the_reason(fleet, ask, message):
    with pytest.raises(td.LogError, match=message):
        ask(fleet[1])


def test_units_that_aged_before_their_cut_are_not_taken_for_new():
    """That made mean lives a quarter too long."""
    case = wear.table(wear.proportional, 200, 0, units=2000)
    scale, shape = wear.proportional(*case.states.T)
    truth, value = scale * math.gamma(1 + 1 / shape), td.fit(case.log, math.inf, history=False)
    lower, upper = value.interval(case.states)
    assert np.mean((lower < truth) & (truth < upper)) > 0.8
    assert np.median((upper - lower) / truth) < 0.2
    late = value.quantile(case.states, 0.9)[:, 0] / (scale * math.log(10) ** (1 / shape))
    assert np.median(late) == pytest.approx(1, abs=0.06)


def test_lives_in_whole_days_give_the_chance_of_outlasting_each():
    days, times = np.ceil(6 * np.random.default_rng(0).weibull(2, 3000)), np.arange(1.0, 9)
    life = td.survival(table(days, 1e9, np.ones(3000)), history=False)
    assert_within_errors(life, [1], times, np.exp(-((times / 6) ** 2)), 0.08)


def test_a_term_that_many_lives_share_is_a_drop_at_that_time():
    rng = np.random.default_rng(0)
    lives = 12 + rng.exponential(12, 1000) * (rng.random(1000) < 0.4)
    life, times = td.survival(table(lives, 1e9, np.ones(1000)), history=False), [6, 11.9, 12, 24]
    np.testing.assert_allclose(life([1], times)[0], (lives[:, None] > times).mean(0), atol=0.01)


def test_short_lives_keep_their_curves_beside_far_longer_ones():
    rng, states, times = np.random.default_rng(0), np.array([[0], [1], [2]]), np.array([0.1, 0.5])
    x = rng.normal(size=4000)
    life = td.survival(table(rng.exponential(10 * np.exp(-2 * x)), 30, x), history=False)
    assert_within_errors(life, states, times, np.exp(-times * np.exp(2 * states) / 10), 0.3)


def test_causes_that_act_at_different_times_are_told_apart():
    rng = np.random.default_rng(0)
    early = rng.random(2000) < 0.3
    lives = np.where(early, rng.exponential(2, 2000), rng.normal(50, 5, 2000))
    life = td.survival(table(lives, 1e9, np.ones(2000), 2.0 - early), history=False)
    assert life.ended([1], 10, cause=1) == pytest.approx(0.3, abs=0.03)
    assert life.ended([1], 10, cause=2) < 0.02


def test_an_unusual_unit_gets_the_doubt_about_its_mean_life():
    life = td.survival(wear.table(wear.proportional, 200, 0).log, history=False)
    lower, upper = life.interval([[0, 0, 3, 0], [0, 0, 0, 0]], 60)
    assert upper[0] - lower[0] > 1.5 * (upper[1] - lower[1])
