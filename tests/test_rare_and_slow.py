"""Rare events and slow processes. Each is simulated in benchmarks/kinds, with its exact answer."""

import math
from functools import partial

import numpy as np
import pytest
from kinds import Answers, rare, slow
from scipy.signal import lfilter

import tempdiff as td
from tempdiff.bases import Polynomial, Sample
from tempdiff.bases.links import Linked
from tempdiff.estimation import Estimate, FoldedSteps
from tempdiff.estimation.chain import Chain
from tempdiff.logs.chunks import Chunks
from tempdiff.steps import Feed, Target


def test_a_rare_target_is_neither_shrunk_nor_certain():
    answers = Answers.pooled(rare.walks, range(40))
    at_six = answers.estimate[2::3]
    assert at_six.mean() == pytest.approx(0.082, abs=2 * at_six.std() / math.sqrt(40))
    assert answers.coverage > 0.85
    assert answers.width < 4
    assert (answers.estimate == 0).any()
    assert (answers.upper > 0).all()


def test_an_event_never_seen_is_likelier_where_few_runs_went():
    answers = rare.walks(2)
    assert not answers.estimate.any()
    # None of 300 runs from 2 arrived. The exact binomial limit is 1 − 0.025^(1/300).
    assert answers.upper[0] == pytest.approx(1 - 0.025 ** (1 / 300), rel=0.05)
    assert answers.upper[0] < answers.upper[1] < answers.upper[2] < 1


@pytest.mark.parametrize(("elsewhere", "at_the_top"), [(0, -1000), (1, 0)])
def test_a_rare_cost_or_a_near_certainty_mirrors_a_rare_chance(elsewhere, at_the_top):
    log, states = rare.walk_log(0), [2.0, 6.0]
    payoff = log.terminal * (elsewhere + (at_the_top - elsewhere) * log.payoff)
    mirrored = td.fit(log.changed(payoff=payoff), math.inf)
    chance = td.fit(log, math.inf)
    for ask in (lambda value: value(states), lambda value: np.sum(value.interval(states), 0) / 2):
        expected = elsewhere + (at_the_top - elsewhere) * ask(chance)
        np.testing.assert_allclose(ask(mirrored), expected, rtol=0.05)


def test_the_limit_on_an_event_never_seen_follows_the_level():
    value = td.fit(rare.walk_log(2), math.inf)
    for level in (0.5, 0.999):
        exact = 1 - ((1 - level) / 2) ** (1 / 300)
        assert value.interval([2.0], level)[1] == pytest.approx(exact, rel=0.05)


def test_an_event_that_always_happened_is_not_certain():
    run, row = np.indices((100, 3)).reshape(2, -1)
    log = td.Log(row, row, episode=run, terminal=row == 2, payoff=1.0 * (row == 2))
    lower, upper = td.fit(log, math.inf).interval([0.0])
    assert (lower, upper) == pytest.approx((0.025 ** (1 / 100), 1), abs=0.002)


def test_a_reward_never_earned_has_an_upper_limit():
    log = td.Log(np.arange(2000), np.random.default_rng(0).integers(2, size=2000), 0.0)
    lower, upper = td.fit(log, 10.0).interval([0.0])
    assert lower == 0 < upper < 1


def test_rare_events_that_the_state_does_not_foretell_stay_pooled():
    answers = Answers.pooled(partial(rare.mishaps, rows=10_000, rate=0.01, horizon=0.5), range(4))
    assert np.std(answers.estimate.reshape(4, -1), axis=1).mean() < 0.15 * answers.truth[0]


def test_small_chances_are_right_in_ratio_when_events_are_many():
    answers = rare.uphill(2, runs=2000, pull=0.3, top=15.0)
    assert answers.truth.min() < 2e-4
    assert np.abs(np.log(answers.estimate / answers.truth)).max() < np.log(2)


@pytest.mark.parametrize("label", [float, str])
def test_a_regime_seen_once_keeps_its_own_value(label):
    time = 0.1 * np.arange(8000)
    faulty = (time >= 300) & (time < 305)
    frame = {"t": time, "x": np.sin(time), "fault": (1 * faulty).astype(label), "r": 20.0 * faulty}
    value = td.fit(td.read_log(frame, "t", ["x", "fault"], "r"), 10.0)
    asked = {"x": [0.0], "fault": np.array([1]).astype(label)}
    lower, upper = value.interval(asked)
    assert value(asked) == pytest.approx(20 / (1 / 10 + 1 / 5), rel=0.3)
    # One spell of 5 cannot rule out a mean length of 100, at which V is 182.
    assert lower < 20
    assert upper > 180


@pytest.mark.parametrize("noise", [0.0, 0.14])
def test_two_short_spells_do_not_rule_out_longer_ones(noise):
    rng, time = np.random.default_rng(0), 0.1 * np.arange(10_000)
    faulty = (np.abs(time - 300) < 1) | (np.abs(time - 700) < 1)
    value = td.fit(td.Log(time, rng.normal(faulty, noise), 20.0 * faulty), 10.0)
    assert value([1.0]) > 10
    assert value.interval([1.0])[1] > 20 / (1 / 10 + 1 / 5)  # as with a mean length of 5


def test_rare_regimes_are_covered():
    assert Answers.pooled(partial(rare.faults, rows=10_000), range(5)).coverage >= 0.9


def test_short_runs_give_the_equilibrium_share():
    answers = Answers.pooled(slow.two_wells, range(2, 5))
    assert answers.estimate.mean() == pytest.approx(0.5, abs=3 * 0.08 / math.sqrt(3))


@pytest.mark.parametrize("flaw", [{"noise": 0.05}, {"idle": 2}])
def test_the_equilibrium_share_is_covered_despite_flaws_in_the_state(flaw):
    assert slow.two_wells(2, **flaw).coverage == 1


def test_wells_that_no_run_leaves_have_no_known_shares():
    rng = np.random.default_rng(0)
    side = np.where(rng.random((2000, 1)) < 0.75, 1, -1)
    paths = (side + rng.normal(0, 0.05, (2000, 6)))[..., None]
    lower, upper = td.average_reward(slow.short_runs(paths, 0.1, paths[..., 0] > 0)).interval()
    assert lower < 0.1
    assert upper > 0.9


def test_the_mueller_brown_problem():
    """Errors in the logarithms of the time and the share have a standard deviation of 0.3."""
    time, share, committor = (f(2) for f in (slow.passage, slow.share, slow.committor))
    assert time.truth == pytest.approx(198, rel=0.01)
    for answers in (time, share):
        assert abs(np.log(answers.estimate / answers.truth)) < 2 * 0.3
        assert answers.coverage == 1
    small = (committor.truth > 1e-4) & (committor.truth < 1e-2)
    assert committor.estimate.min() > 0
    assert committor.error < 0.013
    assert np.mean(np.abs(np.log(committor.estimate / committor.truth))[small] < np.log(3)) > 0.8


def test_a_slow_process_with_rewards_of_both_signs():
    answers = slow.slow_value(2)
    assert answers.error < 0.3 * answers.truth.std()
    assert answers.coverage > 0.85


@pytest.mark.parametrize("fault", ["noise", "a hidden speed"])
def test_the_chain_is_not_trusted_with_an_incomplete_state(fault):
    rng = np.random.default_rng(0)
    x = lfilter([0.3], [1, -0.95], rng.normal(size=(4000, 60)))
    x = lfilter([0.2], [1, -0.8], x) if fault != "noise" else x + rng.normal(0, 0.1, x.shape)
    value = td.fit(slow.short_runs(x[:, -6:, None], 0.05, x[:, -6:]), 2.0)
    assert "a Markov chain on cells" not in value.validation.shares


def test_a_quick_process_in_very_many_short_runs_keeps_its_polynomial():
    shocks = np.random.default_rng(0).normal(size=(60_000, 4)) * [1, *[0.0975**0.5] * 3]
    x = lfilter([1], [1, -0.95], shocks)
    value = td.fit(slow.short_runs(x[..., None], 0.05, x**2), 2.0)
    assert "a Markov chain on cells" not in value.validation.shares


def test_the_chain_solves_its_own_counts():
    rng = np.random.default_rng(0)
    paths = rng.choice(3, (20_000, 2), p=[0.6, 0.3, 0.1])
    paths[:, 1] = np.where(rng.random(20_000) < 0.7, paths[:, 0], rng.integers(3, size=20_000))
    log = slow.short_runs(paths[..., None] * 1.0, 1.0, paths[:, :1] ** 2)
    counts = np.histogram2d(*paths.T, bins=3)[0]
    moves, rewards = counts / counts.sum(axis=1, keepdims=True), np.array([0, 1, 4])

    def chain(target):
        folded = FoldedSteps.cut(Feed.open(Chunks.of(log), target).collect(), 1.0)
        chain = Chain.of(folded, folded.steps.states, np.arange(3.0)[:, None])
        return chain, chain.folds.total

    decay = math.exp(-0.5)
    values = np.linalg.solve(np.eye(3) - decay * moves, rewards * (1 - decay) / 0.5)
    np.testing.assert_allclose(Chain.values(*chain(Target(0.5))), values, rtol=1e-3)
    average = np.linalg.matrix_power(moves, 200)[0] @ rewards
    assert Chain.average(*chain(Target(0.0, average=True))) == pytest.approx(average, rel=1e-3)


@pytest.mark.parametrize("turning", [0.0, 0.1])
def test_balance_is_used_only_where_nothing_flows_in_circles(turning):
    rng, shares = np.random.default_rng(0), np.array([0.5, 0.3, 0.15, 0.05])
    start = rng.integers(4, size=20_000)
    end = np.where(rng.random(20_000) < turning, (start + 1) % 4, rng.choice(4, 20_000, p=shares))
    log = slow.short_runs(np.column_stack([start, end])[..., None] * 1.0, 1.0, 1.0)
    folded = FoldedSteps.cut(Feed.open(Chunks.of(log), Target(0.0, average=True)).collect(), 1.0)
    chain = Chain.of(folded, folded.steps.states, np.arange(4.0)[:, None])
    assert chain.is_reversible(chain.folds.total) == (not turning)
    if not turning:
        found = chain.balanced_weights(chain.folds.total) * np.bincount(start)
        np.testing.assert_allclose(found / found.sum(), shares, atol=3 * 0.5 / math.sqrt(20_000))


def test_linked_features_have_the_slopes_of_their_values():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(50, 2))
    inner = Polynomial(2).place(Sample(states, ("x", "y")))
    linked = Linked(inner, *rng.normal(size=(2, inner.size, 3)), ceiling=2.0)
    coefficients = rng.normal(size=linked.size)
    rises = [linked(states + h) - linked(states - h) for h in 1e-6 * np.eye(2)]
    gradient = np.stack(rises, axis=2) / 2e-6
    np.testing.assert_allclose(linked.gradient(states), gradient, atol=1e-6)
    np.testing.assert_allclose(
        linked.slope(states, coefficients), coefficients @ gradient, atol=1e-5
    )


def test_evidence_rises_without_a_jump():
    noise = np.append(np.random.default_rng(0).normal(size=20), 0)[:, None]
    error = Estimate(noise).standard_error
    evidence = [Estimate(noise + t * error).evidence() for t in np.arange(0, 5, 0.01)]
    assert evidence[250] == 0
    assert evidence[400] == 1
    assert np.diff(evidence).min() >= 0
    assert np.diff(evidence).max() < 0.02
