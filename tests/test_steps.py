import math

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad

import tempdiff as td
from tempdiff.steps import Interpolation, Rows, Stepper, choose_interpolation
from tempdiff.steps.kernels import discount_moments

SAMPLED, HELD = Interpolation(held=False), Interpolation(held=True)


def steps_of(log, rate, reading, length=0.0):
    return Stepper(rate, reading, length).feed(Rows.of(log), patience=0)


def table(steps):
    """Each step's two states, then Δ, β and R."""
    ends = steps.states[steps.start], steps.states[steps.start + 1]
    return np.column_stack([*ends, steps.duration, steps.decay, steps.reward])


def awkward_log(rows=300):
    """Three runs with repeated times, outages, endings and payoffs. The state is the row."""
    rng = np.random.default_rng(1)
    time = np.cumsum(rng.exponential(0.1, rows) * rng.choice([0, 1, 30], rows, p=[0.1, 0.87, 0.03]))
    episode, terminal = rng.integers(3, size=rows), rng.random(rows) < 0.05
    return td.Log(time, np.arange(rows), rng.normal(size=rows), episode, terminal, rng.random(rows))


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize("length", [0.0, 0.8])
@pytest.mark.parametrize(("rate", "max_gap"), [(0.0, math.inf), (0.7, 2.0)])
def test_steps_match_the_oracle_in_any_chunks(held, length, rate, max_gap):
    log, reading = awkward_log(), Interpolation(held, max_gap)
    expected = np.array(oracle.steps(log, rate, held, max_gap, length))[:, :5]
    assert_allclose(table(steps_of(log, rate, reading, length)), expected, atol=1e-9)
    for size in (1, 7):
        stepper, rows = Stepper(rate, reading, length), Rows.of(log)
        pieces = [stepper.feed(rows[k : k + size]) for k in range(0, len(rows), size)]
        found = np.vstack([*map(table, pieces), table(stepper.feed(rows[:0], patience=0))])
        assert_allclose(found[found[:, 0].argsort()], expected, atol=1e-9)


@pytest.mark.parametrize("spacing", ["regular", "poisson"])
def test_the_quadrature_is_third_order(spacing):
    rate, gaps, errors = 0.5, 0.2 / 2 ** np.arange(5), []
    for gap in gaps:
        rows, rng = int(200 / gap), np.random.default_rng(0)
        time = np.cumsum(np.full(rows, gap) if spacing == "regular" else rng.exponential(gap, rows))
        exact = (np.exp(1j * time[:-1]) * np.expm1((1j - rate) * np.diff(time)) / (1j - rate)).real
        found = steps_of(td.Log(time, time, np.cos(time)), rate, SAMPLED).reward
        errors.append(np.abs(found - exact).sum())
    order = np.polyfit(np.log(gaps), np.log(errors), 1)[0]
    print(f"order on {spacing} times: {order:.3f}")
    assert order >= 2.7


@pytest.mark.parametrize("a", [0, 1e-300, 1e-12, 1e-6, 1e-3, 0.124, 0.126, 1, 30, 800])
def test_the_weights_are_accurate_however_short_the_step(a):
    exact = [quad(lambda u, k=k: u**k * math.exp(-a * u), 0, 1, epsabs=0)[0] for k in range(3)]
    assert_allclose(discount_moments(float(a)), [math.exp(-a), *exact], rtol=1e-11)


def test_a_step_length_that_is_a_multiple_of_the_gap_survives_rounding():
    steps = steps_of(oracle.ou_log(1003), 0.5, SAMPLED, length=0.5)
    assert_allclose(steps.duration, [0.5] * 200 + [0.2])


def test_a_terminal_row_pays_and_starts_nothing():
    log = td.Log([0, 2, 5, 6], [0, 1, 2, 3], [3, 99, 1, 1], terminal=[0, 1, 0, 0], payoff=7)
    assert_array_equal(table(steps_of(log, 0.0, SAMPLED)), [[0, 0, 2, 0, 13], [2, 3, 1, 1, 1]])


@pytest.mark.parametrize(
    ("settings", "outages"),
    [
        ({}, 1),
        ({"max_gap": 100}, 0),
        ({"max_gap": 5}, 2),
        ({"reward_held": True}, 0),
        ({"reward": 1.0}, 0),
    ],
)
def test_outages_cut_a_sampled_run(settings, outages):
    time = np.cumsum([1] * 20 + [10] + [1] * 20 + [11] + [1] * 20)
    log = td.Log(time, time, **{"reward": np.sin(time)} | settings)
    facts = td.CTLSTD(td.Polynomial(1), horizon=5).fit(log).value.facts
    assert (facts.outages, facts.steps) == (outages, len(log) - 1 - outages)


def test_events_are_told_from_samples():
    rng = np.random.default_rng(0)
    gaps, kicks = rng.exponential(size=5000), rng.choice([-1.0, 1.0], 5000)

    def held(time, state, **settings):
        return choose_interpolation(td.Log(time, state, state, **settings), 0.5).held

    jumps, diffusion = kicks.cumsum(), (kicks * np.sqrt(gaps)).cumsum()
    assert held(gaps.cumsum(), jumps)
    assert not held(gaps.cumsum(), diffusion)
    assert not held(np.arange(5000), jumps)
    assert not held(gaps.cumsum(), jumps, reward_held=False)
    assert held(gaps.cumsum(), diffusion, reward_held=True)
    unclear = (-1.0) ** np.arange(5000) * np.where(gaps < np.quantile(gaps, 0.1), 0.7, 1.0)
    with pytest.raises(td.LogError, match="reward_held=True"):
        held(gaps.cumsum(), unclear)


def test_a_log_in_which_no_time_passes_is_refused():
    with pytest.raises(td.LogError, match="no time passes"):
        choose_interpolation(td.Log([0, 1, 2], [1, 2, 3], 1.0, episode=[1, 2, 3]), 0.5)
