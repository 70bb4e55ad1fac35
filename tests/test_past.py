"""The default fit's use of the past and the clock, against values that are known exactly."""

import math
import tracemalloc
from functools import cache
from pathlib import Path

import forecasts
import jobs
import numpy as np
import pandas as pd
import pasts
import pytest
from fleet_in_service import last_rows
from numpy.testing import assert_allclose, assert_array_equal
from oracle import ou_log

import tempdiff as td

DATA = Path(__file__).parents[2] / "shared/data"


def rms(errors):
    return math.sqrt(np.nanmean(np.square(errors)))


@cache
def fitted(make):
    case = make(0)
    return td.fit(case.log, case.horizon, threads=1), make(10**6)


def rows_of(log, which, **changes):
    names = ("time", "state", "reward", "episode", "terminal", "payoff", "closing")
    columns = {name: getattr(log, name)[which] for name in names}
    return td.Log(**columns | changes, reward_held=log.reward_held)


def worn(seed, dated=False, units=60):
    """Wear shows in six noisy sensors, which four regimes move a hundred times as much."""
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    lives = rng.integers(60, 140, units)
    age, unit = np.concatenate(list(map(np.arange, lives + 1))), np.arange(units).repeat(lives + 1)
    wear = (age / lives[unit]) ** 2
    state = 100 * fixed.normal(size=(4, 6))[rng.integers(4, size=len(age))]
    state += np.outer(wear, [3, -3, 2, -2, 3, 0]) + rng.normal(size=state.shape)
    time = age + dated * rng.integers(0, 1000, units)[unit]
    left = np.where(age < lives[unit], lives[unit] - age, np.nan)
    return pasts.Case(td.Log(time, state, 1.0, unit, age == lives[unit]), math.inf, left)


def worn_and_dated(seed):
    return worn(seed, dated=True)


# Each limit is about twice the mean error over ten other seeds.
@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (pasts.seasonal, 0.2),
        (pasts.with_gaps, 0.22),
        (pasts.scaled_cycle, 0.13),
        (pasts.drifting, 0.04),
        (pasts.ageing, 0.25),
        (pasts.in_service, 0.35),
        (pasts.customers, 0.25),
    ],
)
def test_the_value_given_the_past_is_right_and_its_interval_covers(make, limit):
    value, (log, _, truth) = fitted(make)
    (lower, upper), scored = value.interval(log), ~np.isnan(truth)
    assert rms(value(log) - truth) < limit * np.nanstd(truth) < rms(value(log.state) - truth) / 2
    assert np.mean(((lower <= truth) & (truth <= upper))[scored]) > 0.8
    assert np.median((upper - lower)[scored]) < 5 * limit * np.nanstd(truth)


def test_wear_is_seen_through_operating_regimes():
    value, (log, _, left) = fitted(worn)
    near = left <= 15
    assert rms((value(log) - left)[near]) < 6
    assert rms(value(log) - left) < 0.8 * rms(value(log.state) - left)


@pytest.mark.parametrize("make", [pasts.seasonal, pasts.customers, worn])
def test_a_later_row_never_changes_an_earlier_value(make):
    value, (log, *_) = fitted(make)
    cut, rng = len(log) // 3, np.random.default_rng(0)
    junk = rng.normal(size=len(log)) * (np.arange(len(log)) >= cut)
    changes = {"state": log.state + junk[:, None], "reward": log.reward + junk}
    changed = rows_of(log, slice(None), **changes, payoff=log.payoff * (1 + junk**2))
    for other in (changed, rows_of(log, slice(cut))):
        assert_allclose(value(other)[:cut], value(log)[:cut], rtol=1e-9)
        assert_allclose(value.interval(other)[1][:cut], value.interval(log)[1][:cut], rtol=1e-9)
    assert not np.allclose(value(changed), value(log))


@pytest.mark.parametrize("make", [pasts.seasonal, pasts.drifting, worn, worn_and_dated])
@pytest.mark.parametrize("count", [1, 7, 30])
def test_a_few_rows_of_past_are_no_worse_than_none(make, count):
    value, (log, _, truth) = fitted(make)
    rows = np.arange(len(log))
    episode = log.episode * len(log) + rows // count
    short = rows_of(log, slice(None), episode=episode)
    last = (rows % count == count - 1) & (log.episode == np.roll(log.episode, count - 1))
    ours, alone = ((each - truth)[last] ** 2 for each in (value(short), value(log.state)))
    gains = (alone - ours)[~np.isnan(ours)]
    assert gains.mean() >= -2 * gains.std() / math.sqrt(len(gains))


@pytest.mark.parametrize("seed", [1, 2])
def test_one_row_of_a_worn_unit_is_worth_its_reading(seed):
    log, *_ = worn_and_dated(seed)
    alone = rows_of(log, slice(None), episode=np.arange(len(log)))
    value = td.fit(log, math.inf)
    assert_array_equal(value(alone), value(log.state))


def test_the_interval_of_a_row_with_little_past_allows_for_that():
    value, (log, _, _) = fitted(pasts.seasonal)
    alone = rows_of(log, slice(None), episode=np.arange(len(log)))
    assert np.median(np.ptp(value.interval(alone), axis=0)) > 1.5 * np.median(
        np.ptp(value.interval(log), axis=0)
    )


def test_states_get_the_value_of_the_reading_alone():
    value, (log, horizon, _) = fitted(pasts.seasonal)
    plain = td.fit(pasts.seasonal(0).log, horizon, history=False, threads=1)
    assert_array_equal(value(log.state), plain(log))
    assert_array_equal(value.interval(log.state), plain.interval(log))
    skill = plain.validation.skill.against_mean
    assert value.validation.alone.against_mean == pytest.approx(skill, abs=0.02)
    assert value.validation.skill.against_mean > skill + 0.1
    assert value.score(log) == pytest.approx(value.validation.skill.against_mean, abs=0.05)


def test_a_log_on_another_kind_of_clock_gets_the_reading_alone():
    value, (log, _, _) = fitted(pasts.seasonal)
    stamps = np.datetime64("2024-01-01") + np.arange(len(log))
    assert_array_equal(value(td.Log(stamps, log.state, log.reward)), value(log.state))


def test_a_complete_state_gets_no_past():
    assert td.fit(ou_log(20_000), 2.0).pasts == ()


def test_a_reward_that_is_no_reading_is_used_where_it_is_given():
    def hidden(seed):
        log, horizon, truth = pasts.seasonal(seed)
        return pasts.Case(td.Log(log.time, log.state[:, 1], log.reward), horizon, truth)

    value, (log, _, truth) = fitted(hidden)
    unknown = value(td.Log(log.time, log.state, 0.0))
    assert rms(value(log) - truth) < 0.2 * np.nanstd(truth)
    # The clock alone leaves the wobble's part of V, whose spread is 1 / (1/6 + 1/8).
    assert rms(unknown - truth) == pytest.approx(24 / 7, rel=0.15)


@pytest.mark.parametrize("make", [pasts.seasonal, pasts.customers, worn])
def test_a_saved_model_gives_the_same_values(make, tmp_path):
    value, (log, *_) = fitted(make)
    value.save(tmp_path / "model")
    loaded, head = td.load(tmp_path / "model"), rows_of(log, slice(1500))
    assert_array_equal(loaded(head), value(head))
    assert_array_equal(loaded.interval(head), value.interval(head))
    assert loaded.importance() == value.importance()


def test_importance_goes_to_the_reading_and_the_clock_and_not_to_noise():
    shares = fitted(pasts.seasonal)[0].importance()
    assert shares["x2"] < 0.01 < 0.05 < min(shares["x1"], shares["time"])
    assert fitted(worn)[0].importance()["x6"] < 0.02


def test_a_level_that_was_never_seen_is_followed():
    rng, time = np.random.default_rng(0), np.arange(6000)
    reward = (
        np.sin(2 * np.pi * time / 24) + 0.5 * pasts.wobble(rng, 6000, 30) + 20.0 * (time > 5000)
    )
    value = td.fit(td.Log(time[:4000], reward[:4000], reward[:4000]), 12.0)
    assert np.mean(value(td.Log(time, reward, reward))[5700:]) / 12 == pytest.approx(20, abs=1.5)


def test_a_later_log_need_not_learn_the_cycle_afresh():
    def spiky(rows, seed):
        time = np.arange(10, rows + 10)
        reward = 8.0 * (time % 60 == 0) + np.random.default_rng(seed).normal(0, 0.3, rows)
        return td.Log(time, reward, reward)

    value, later = td.fit(spiky(6000, 0), 2.0), spiky(6000, 1)
    first, settled = (value(later)[rows].mean() for rows in (49, slice(2989, None, 60)))
    assert first == pytest.approx(settled, rel=0.25)


def test_a_few_refunds_leave_a_customers_value_much_as_it_was():
    log, horizon, truth = pasts.customers(0)
    signs = np.where(np.arange(len(log)) % 50 == 7, -1, 1)
    refunded = rows_of(log, slice(None), reward=None, payoff=log.payoff * signs)
    assert rms(td.fit(refunded, horizon)(refunded) - 0.96 * truth) < 0.3 * np.nanstd(truth)


def test_a_past_that_is_forced_on_a_complete_state_does_little_harm():
    log = ou_log(4000)
    value = td.fit(log, 2.0, history=True)
    assert value.history is not None
    assert rms(value(log) - value(log.state)) < 0.15 * value(log.state).std()


def test_many_sensors_of_one_wear_are_averaged():
    def sensors(seed):
        log, horizon, left = worn(seed, units=25)
        wear = (log.time / (log.time + np.nan_to_num(left))) ** 2
        state = wear[:, None] + np.random.default_rng(seed).normal(size=(len(log), 50))
        return pasts.Case(rows_of(log, slice(None), state=state), horizon, left)

    value, (log, _, left) = fitted(sensors)
    assert rms(value(log) - left) < 0.85 * rms(value(log.state) - left)


def test_noise_claims_no_skill_from_the_past():
    def skill(seed):
        rng, time = np.random.default_rng(seed), np.arange(3000)
        log = td.Log(
            time % 200, rng.normal(size=3000), None, time // 200, None, rng.poisson(0.01, 3000)
        )
        return td.fit(log, 10.0, history=True).validation.skill.against_mean

    assert np.mean(list(map(skill, range(5)))) < 0.005


def test_a_single_payoff_is_no_obstacle():
    rng = np.random.default_rng(0)
    log = td.Log(np.arange(1500), rng.normal(size=1500), payoff=1.0 * (np.arange(1500) == 1363))
    assert np.all(td.fit(log, 10.0, history=True)(log) < 1)


def test_units_that_are_one_span_each_are_seen_to_age():
    rng = np.random.default_rng(0)
    lives, watched = 50 * rng.weibull(3, 1500), rng.uniform(10, 70, 1500)
    table = {
        "x": rng.normal(size=1500),
        "days": np.minimum(lives, watched),
        "died": lives < watched,
    }
    log = td.read_log(pd.DataFrame(table), None, "x", 1, terminal="died", until="days")
    errors = td.fit(log, math.inf)(log) - pasts.life_left(log.time)
    assert rms(errors[~log.terminal]) < 4  # the reading alone is off by 30


def test_a_later_batch_on_a_clock_that_ran_on_is_not_taken_for_old():
    value, (log, _, left) = fitted(worn)
    later = rows_of(log, slice(None), time=log.time + 365)
    assert rms(value(later) - left) < rms(value(log.state) - left)
    either = rows_of(log, slice(None), time=log.time + 60)  # old, or a replacement
    assert rms(value(either) - left) < 1.15 * rms(value(log.state) - left)


@pytest.mark.parametrize("make", [pasts.seasonal, worn])
def test_a_glitch_is_soon_forgotten(make):
    value, (log, _, truth) = fitted(make)
    state, rows = log.state.copy(), slice(1010, 1200)
    state[1000, 0] = 1e6
    reward = state[:, 0] if make is pasts.seasonal else 1.0
    changes = value(rows_of(log, slice(None), state=state, reward=reward)) - value(log)
    assert rms(changes[rows]) < 0.2 * np.nanstd(truth)


def test_an_estimated_period_does_not_slip():
    early, (log, horizon, truth) = (
        pasts.seasonal(k, rows, 100.4) for k, rows in enumerate([1500, 20_000])
    )
    value = td.fit(early.log, horizon)
    assert rms((value(log) - truth)[-3000:]) < 0.3 * np.nanstd(truth)


def test_many_short_runs_take_no_more_memory_than_one():
    value, (log, *_) = fitted(pasts.seasonal)
    peaks = []
    for episode in (0, np.arange(len(log)) % 3000):
        tracemalloc.start()
        value(rows_of(log, slice(None), episode=episode))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 3 * peaks[0]


def test_items_with_rare_demand_get_their_own_rates():
    rng, item = np.random.default_rng(1), np.arange(200).repeat(300)
    rate = rng.beta(1, 50, 200)[item]
    demand = (rng.random(len(item)) < rate) * rng.exponential(5, len(item))
    log = td.Log(np.tile(np.arange(300), 200), demand, demand, item)
    assert np.corrcoef(td.fit(log, 14.0)(log), rate)[0, 1] > 0.4


@pytest.mark.parametrize(("kind", "seed"), [("level shifts", 1), ("season", 1)])
def test_a_drifting_log_beats_its_running_mean(kind, seed):
    log, horizon = forecasts.drifting(kind, seed)
    frame = pd.DataFrame({"t": pd.to_datetime(log.time, unit="s"), "r": log.reward})
    error = jobs.scorer(frame, horizon, 7000)
    ours = td.fit(rows_of(log, slice(7000)), horizon)(log) / horizon
    assert error(ours) < 0.8 * error(frame.r.ewm(span=horizon).mean().to_numpy())


def test_a_half_life_forgets_an_old_cycle():
    time, rng = np.arange(8000), np.random.default_rng(0)
    wave = np.exp(2j * np.pi * time / 24) * np.where(time < 6000, 1, -1)
    log = td.Log(time, rng.normal(size=8000), wave.real + 0.3 * rng.normal(size=8000))
    truth, clock = (wave / (1 / 4 - 2j * np.pi / 24)).real, td.Log(time, log.state, 0.0)
    errors = [rms((td.fit(log, 4.0, half_life=h)(clock) - truth)[7000:]) for h in (None, 300.0)]
    assert errors[1] < 0.2 * truth.std() < errors[0] / 3


def test_a_relative_value_knows_the_clock():
    log, _, _ = pasts.seasonal(0)
    turns = 2j * np.pi / 37.3 * np.array([1, 3])
    waves = np.exp(np.outer(log.time, turns)) * [2, 0.7j]
    truth = (-waves / turns).real.sum(axis=1) + 8 * (log.reward - waves.real.sum(axis=1))
    relative = td.average_reward(log).relative_value
    assert (
        np.std(relative(log) - truth) < 0.25 * truth.std() < np.std(relative(log.state) - truth) / 2
    )


@pytest.mark.skipif(not DATA.exists(), reason="the public logs are not here")
def test_twenty_real_forecasts_beat_the_best_ordinary_ones():
    ratios = []
    for name, (file, stamp, state, *horizons) in (jobs.DEVELOPMENT | jobs.REPORT).items():
        frame = jobs.tidy(DATA / file, stamp, state)
        train = int(0.7 * len(frame))
        for horizon, best in zip(map(jobs.duration, horizons), jobs.TO_BEAT[name], strict=True):
            value = td.fit(jobs.as_log(frame[:train]), f"{horizon}s", threads=1)
            error = jobs.scorer(frame, horizon, train)(value(jobs.as_log(frame)) / horizon)
            ratios.append(error / best)
    assert np.exp(np.mean(np.log(ratios))) < 0.9
    assert max(ratios) < 1.25
    assert np.mean(ratios[8:10]) < 0.75  # influenza, whose calm weeks must count for more


@pytest.mark.skipif(not DATA.exists(), reason="the public logs are not here")
@pytest.mark.parametrize(
    ("until", "day", "horizon", "theirs"),
    [("1997-09-30", 272, 90, 33.2), ("1997-06-30", 180, 60, 25.7)],
)
def test_customers_later_spend_is_no_worse_than_bg_nbd_gives(until, day, horizon, theirs):
    path, state = DATA / "CDNOW_master.txt.gz", "number_of_cds"
    roles = {"episode": "customer_id", "payoff": "dollar_value", "time_unit": "d"}
    whole = td.read_log(path, "date", state, **roles)
    log = td.read_log(path, "date", state, **roles, observed_until=until)
    later = whole.payoff * (whole.time > day) * np.exp((day - whole.time) / horizon)
    realised = np.bincount(whole.episode, later)[log.episode[log.closing]]
    values = td.fit(log, horizon)(log)[log.closing]
    assert values.mean() == pytest.approx(realised.mean(), rel=0.25)
    assert rms(values - realised) < 0.99 * theirs


@pytest.mark.skipif(not DATA.exists(), reason="the public logs are not here")
def test_engines_lives_are_no_worse_than_lightgbm_gives():
    test, left = (np.loadtxt(DATA / name) for name in ("test_FD001.txt.gz", "RUL_FD001.txt"))
    state = [f"c{k}" for k in range(2, 27)]
    value = td.fit(td.read_log(DATA / "train_FD001.txt", "c2", state, 1, "c1", "last"), math.inf)
    errors = value(td.Log(test[:, 1], test[:, 1:], 1.0, test[:, 0]))[last_rows(test)] - left
    assert rms(errors) < 19.8
    assert rms(errors[left <= 30]) < 4.0
