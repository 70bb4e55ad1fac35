import math

import numpy as np
import pandas as pd
import problems
import pytest

import tempdiff as td
from tempdiff import systems
from tempdiff.bases import Indicator, Sample
from tempdiff.cluster import Workers
from tempdiff.estimation import FoldedSteps, recursion
from tempdiff.logs import chunks
from tempdiff.selection.curves import surprises
from tempdiff.steps import Feed, Target
from tempdiff.steps.paths import Paths
from tempdiff.steps.returns import Returns

OU = systems.OrnsteinUhlenbeck().simulate(1500, period=0.1, seed=3)
X, TIMES = np.array([[0.0], [1.0], [2.0]]), np.array([0.1, 0.25, 1.0, 4.0])


@pytest.fixture(scope="module")
def ahead():
    return td.forecast(OU, 8.0)


def standard_errors_off(model, states, times, truth, of="total"):
    lower, upper = model.interval(states, times, of=of)
    return np.abs(getattr(model, of)(states, times) - truth) / ((upper - lower) / 4)


def paths_of(log, held):
    steps = Feed.open(chunks.Chunks.of(log.changed(reward_held=held)), Target(0.0)).collect()
    return Paths.of(steps, Returns.of(steps).run, held)


@pytest.mark.parametrize("seed", range(3))
def test_what_followed_each_row_is_what_a_slow_walk_finds(seed):
    rng = np.random.default_rng(seed)
    time, run, ends = rng.exponential(1, 90).cumsum(), rng.integers(0, 3, 90), rng.random(90) < 0.06
    log = td.Log(time, time, rng.normal(size=90), run, ends, rng.integers(0, 2, 90), max_gap=99)
    paths, times = paths_of(log, held=True), np.array([0.0, 0.3, 2.0, 9.0, 40.0])
    found = paths.earnings(paths.jumps(np.arange(len(paths.order)), math.inf), times, 1e-9)
    for start, shown in zip(paths.steps.first_row, found, strict=True):
        later = start + np.flatnonzero(run[start:] == run[start])
        later = later[: 1 + np.argmax(np.append(ends[later], True))]
        for t, (rate, total) in zip(time[start] + times, shown.T, strict=True):
            spans = np.diff(np.minimum(time[later], t))
            assert total == pytest.approx(
                spans @ log.reward[later[:-1]] + log.payoff[later[1:]] @ (time[later[1:]] <= t)
            )
            latest = later[time[later] <= t][-1]
            assert rate == pytest.approx(log.reward[latest] * (latest != later[-1]), abs=1e-9)


def test_totals_between_rows_are_exact_for_a_parabola():
    time = np.arange(12.0)
    paths, times = paths_of(td.Log(time, time, time**2), held=False), np.array([0.3, 1.0, 2.8])
    rates, totals = paths.earnings(paths.jumps(np.array([2]), 3.0), times, 1.0)[0]
    np.testing.assert_allclose(rates, (2 + times) ** 2)
    np.testing.assert_allclose(totals, ((2 + times) ** 3 - 8) / 3)


def flow_on_a_chain(length):
    """Many short runs of a chain, and its curves by the recursion without each fold."""
    rng = np.random.default_rng(0)
    moves = rng.choice([0, 1, 2], (60, 30), p=[0.7, 0.2, 0.1])
    state = (np.arange(60)[:, None] + moves.cumsum(axis=1)).ravel() % 24
    log = td.Log(np.tile(np.arange(30.0), 60), state, state // 6, np.arange(60).repeat(30))
    paths, times, features = paths_of(log, True), np.arange(25.0), Indicator().place(Sample.of(log))
    jumping = recursion.Jumping(features, paths, lambda *x: paths.earnings(*x, 1.0), times, length)
    folded = FoldedSteps.cut(paths.steps, 1.0)
    sums = recursion.Recursion.of(jumping, folded, Workers(1))
    curves = sums.solver(np.append(0, np.full(features.size - 1, 1e-9)))(sums.outcomes)
    return folded, np.einsum("sn,fnok->fosk", features(np.arange(24.0)[:, None]), curves)


def test_the_recursion_gives_the_powers_of_the_counted_chain():
    folded, curves = flow_on_a_chain(1.0)
    for fit, kept in ((-1, folded.fold >= 0), (2, folded.fold != 2)):
        moves, steps = np.zeros((24, 24)), folded.steps
        pairs = (each[kept, 0].astype(int) for each in (steps.state, steps.next_state))
        np.add.at(moves, tuple(pairs), 1)
        rates = problems.flowing((moves / moves.sum(1, keepdims=True)).dot, np.arange(24) // 6, 25)
        np.testing.assert_allclose(curves[fit], [rates, rates.cumsum(axis=1) - rates], atol=1e-6)


def test_a_few_shapes_serve_for_the_curves_from_cut_runs(monkeypatch):
    _, whole = flow_on_a_chain(24.0)
    monkeypatch.setattr(recursion, "_MANY_NUMBERS", 0)
    _, few = flow_on_a_chain(24.0)
    noise = np.sqrt(np.sum((whole[:-1] - whole[-1]) ** 2, axis=0)).mean()
    assert 0 < np.abs(few[-1] - whole[-1]).mean() < 0.2 * noise


def test_rates_and_totals_match_the_closed_form(ahead):
    fading = np.exp(-2 * TIMES)
    assert standard_errors_off(ahead, X, TIMES, 1 + (X**2 - 1) * fading, "rate").max() < 3
    assert standard_errors_off(ahead, X, TIMES, TIMES + (X**2 - 1) * (1 - fading) / 2).max() < 3
    lower, upper = ahead.interval([0.0], 1.0)
    assert upper - lower < 0.1
    np.testing.assert_allclose(ahead.rate(X, 0), X**2, atol=1e-3)
    assert not ahead.total(X, 0).any()


def test_the_discounted_forecast_is_the_value(ahead):
    times = np.linspace(0, 8, 401)
    integral = np.trapezoid(ahead.rate(X, times) * np.exp(-times), times)
    lower, upper = td.fit(OU, 1.0).interval(X)
    assert np.all((lower < integral) & (integral < upper))


@pytest.mark.parametrize("of", ["rate", "total"])
def test_gradients_are_the_slopes_even_far_outside_the_data(ahead, of):
    states, curve = np.array([[0.7], [-1.5], [30.0]]), getattr(ahead, of)
    slopes = (curve(states + 1e-5, TIMES[:3]) - curve(states - 1e-5, TIMES[:3])) / 2e-5
    found = ahead.gradient(states, TIMES[:3], of=of)
    assert found.shape == (3, 3, 1)
    np.testing.assert_allclose(found[:2, :, 0], slopes[:2], rtol=1e-4)
    line = td.forecast(td.Log(OU.time[:3000], OU.state[:3000], OU.state[:3000, 0]), 1.0)
    assert line.gradient([30.0], 0.5, of="rate") == pytest.approx(math.exp(-0.5), abs=0.1)


def test_a_new_level_and_unit_of_time_change_nothing_else(ahead):
    moved = td.forecast(td.Log(60 * OU.time, OU.state, OU.reward + 1e5), 480.0)
    totals = moved.total(X, 60 * TIMES) / 60 - 1e5 * TIMES
    np.testing.assert_allclose(totals, ahead.total(X, TIMES), atol=5e-3)


def test_a_long_window_still_shows_the_first_moments():
    long = td.forecast(OU, 100.0)
    np.testing.assert_allclose(long.rate([2.0], [0.3]), 1 + 3 * math.exp(-0.6), atol=0.15)


def test_a_window_within_one_gap_follows_the_reward():
    assert td.forecast(OU, 0.001).total([2.0]) == pytest.approx(0.004, rel=0.01)


@pytest.mark.parametrize(
    ("name", "limit"), [("sensor noise", 0.2), ("hidden", 0.15), ("queue", 0.06), ("hitting", 0.1)]
)
def test_other_kinds_of_log_match_their_exact_totals(name, limit):
    """The limits are about twice the usual error."""
    case = problems.DEVELOPMENT[name](7)
    times = problems.times_for(case)
    found = td.forecast(case.log, times[-1], history=False).total(case.states, times)
    truth = case.ahead(times)[1]
    assert np.mean((found - truth) ** 2) < limit**2 * truth.var(axis=0).mean()
    if name == "hitting":
        assert found.min() >= 0
        assert found.max() <= 1
        assert np.diff(found).min() >= 0


def test_a_call_is_priced_as_well_as_its_paths_show_the_drift():
    at_the_money, _, floor = np.mean([problems.european_call(seed) for seed in (0, 1)], axis=0)
    assert at_the_money < floor + 0.002**2


def test_a_simple_drift_cancels_noise(monkeypatch):
    path = systems.LinearDiffusion(-np.eye(4), 2**0.5).simulate(600, 0.1, seed=0)
    log, squares = td.Log(path.time, path.state, np.sum(path.state**2, 1)), np.sum(path.state**2, 1)

    def error():
        totals = td.forecast(log, 1.0, history=False).total(log.state)[:, 0]
        return np.std(totals - squares * (1 - math.exp(-2)) / 2)

    with_drift = error()
    monkeypatch.setattr(surprises, "may_have_a_drift", lambda _: False)
    assert with_drift < 0.9 * error()


def test_runs_that_march_out_of_the_data_do_not_blow_the_curves_up():
    rng = np.random.default_rng(0)
    x = 0.3 * rng.normal(size=(60, 1, 2)) + rng.normal(0.15, 0.1, (60, 6, 2)).cumsum(axis=1)
    x = x.reshape(-1, 2)
    log = td.Log(np.tile(np.arange(6.0), 60), x, np.sin(2 * x[:, 0]), np.arange(60).repeat(6))
    assert np.median(np.abs(td.forecast(log, 60, history=False).gradient(x, of="rate"))) < 2


def test_intervals_allow_for_a_trend():
    log = td.Log(OU.time, OU.state, OU.reward + OU.time / 500)
    assert td.forecast(log, 2, history=False).interval([1.0])[1] > 2 * (1 + 3)


def test_intervals_allow_for_the_quadrature_of_coarse_rows():
    time = np.tile(np.arange(8.0), 100)
    x = np.linspace(0.5, 2, 100).repeat(8) * np.exp(-time / 3)
    log = td.Log(time, x, x**3 + x, np.arange(100).repeat(8))
    lower, upper = td.forecast(log, 4, history=False).interval([1.0], 2)
    assert upper - 0.1 < lower < 4 - math.exp(-2) - 3 * math.exp(-2 / 3) < upper


def test_an_event_that_was_never_seen_is_not_impossible():
    never = td.forecast(td.Log(OU.time[:2000], OU.state[:2000], np.zeros(2000)), 2.0)
    assert 0 < never.interval([0.0])[1] < 2


def hourly(rows):
    """A reward with a shape over the week that no few harmonics hold, and its mean at each hour."""
    rng, hours = np.random.default_rng(1), np.arange(rows)
    usual = 10 + 3 * np.sin(hours * np.pi / 12) + rng.normal(size=168)[hours % 168]
    reward, stamps = (
        usual + 0.3 * rng.normal(size=rows),
        pd.date_range("2026-01-05", None, rows, "h"),
    )
    return usual, lambda stop: td.Log(stamps[:stop], reward[:stop], reward[:stop], time_unit="h")


def test_the_clock_gives_each_hour_ahead_its_own_forecast():
    usual, log = hourly(4000)
    model, later = td.forecast(log(3000), "12h"), np.arange(3000, 3980)
    rates = model.rate(log(4000), ["1h", "5h", "12h"])
    errors = rates[later] - usual[later[:, None] + [1, 5, 12]]
    assert np.sqrt(np.mean(errors**2, axis=0)).max() < 0.3  # the hour of the day alone leaves 1
    np.testing.assert_allclose(model.rate(log(3500), ["1h", "5h", "12h"]), rates[:3500])
    np.testing.assert_allclose(model.total(log(3500))[:, 0], model.value(log(3500)))
    totals = np.trapezoid(usual[later[:, None] + np.arange(13)])
    lower, upper = (each[later, 0] for each in model.interval(log(4000)))
    assert np.sqrt(np.mean((model.total(log(4000))[later, 0] - totals) ** 2)) < 1.2
    assert np.mean((lower < totals) & (totals < upper)) > 0.7


def test_a_cycle_that_cancels_over_the_window_is_still_followed():
    hours = np.arange(3000)
    usual = 10 + 5 * np.sin(hours * np.pi / 12)
    reward = usual + np.random.default_rng(0).normal(size=3000)
    log = td.Log(hours, reward, reward, time_unit="h")
    rates = td.forecast(log, "7d").rate(log, ["0h", "7h", "151h"])[1000:2800]
    np.testing.assert_array_equal(rates[:, 0], reward[1000:2800])
    assert np.std(rates[:, 1:] - usual[hours[1000:2800, None] + [7, 151]]) < 0.4


def test_a_payoff_at_a_set_age_comes_neither_early_nor_in_excess():
    age = np.tile(np.arange(11.0), 60)
    log = td.Log(age, age, -1, np.arange(60).repeat(11), age == 10, 100)
    totals = td.forecast(log, 12, history=False).total([0.0], [5, 9, 10, 10.5])
    np.testing.assert_allclose(totals, [[-5, -9, 90, 90]], atol=0.05)


def test_a_cut_span_does_not_start_afresh():
    rng, times = np.random.default_rng(0), np.array([5.0, 10, 15])
    lives, cut = 10 * rng.weibull(4, 3000), rng.uniform(0, 30, 3000)
    units = {"days": np.minimum(lives, cut), "died": lives < cut, "x": np.ones(3000)}
    log = td.read_log(units, None, "x", payoff="died", terminal="died", until="days")
    chance = td.forecast(log, 15, history=False)
    assert standard_errors_off(chance, [1], times, -np.expm1(-((times / 10) ** 4))).max() < 3


def test_a_log_on_disk_gives_the_same_curves(ahead, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_ROWS", 4000)
    pieces = td.forecast(chunks.Chunks.cut(OU), 8.0)
    assert standard_errors_off(ahead, X, TIMES, pieces.total(X, TIMES)).max() < 0.5


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda f: f.total(X, 9.0), "reaches 8 ahead"),
        (lambda f: f.total(X, -1), "must be positive"),
        (lambda f: f.total(X, []), "one or more times"),
        (lambda f: f.total(X, "2h"), "bare numbers"),
        (lambda f: f.interval(X, 1, of="mean"), "'total' or 'rate'"),
        (lambda f: f.total(np.broadcast_to(0.0, 10**9), [1, 2]), "too many"),
        (lambda f: f.total({"x": np.broadcast_to(0.0, 10**9)}, 1), "too many"),
        (lambda f: f.total(X, range(10**12)), "too many"),
        (lambda f: td.forecast(OU, math.inf), "within must be positive and finite"),
        (lambda f: td.forecast(OU, 2000), "covers only 1500"),
        (lambda f: td.forecast(OU, 1, trace=2), "forecast has no trace"),
        (lambda f: td.forecast(td.Log(range(5), range(5), range(5)), 1), "needs 10 steps"),
    ],
)
def test_what_cannot_be_answered_is_refused_with_the_reason(ahead, ask, message):
    with pytest.raises(td.LogError, match=message):
        ask(ahead)
