"""Off the invariant measure, CT-TD can diverge and CT-GTD cannot."""

import numpy as np
import pytest

import tempdiff as td


def two_row_runs(first, second, reward):
    runs = len(first)
    states = np.column_stack([first, second]).ravel()
    return td.Log(np.tile([0.0, 1.0], runs), states, reward(states), np.repeat(np.arange(runs), 2))


def star_features(states):
    """Baird's star: six outer states and a hub, with eight weights."""
    table = np.column_stack([2 * np.eye(7), np.ones(7)])
    table[6, 6:] = 1, 2
    return table[states[:, 0].astype(int)]


def on_the_star(learner, runs):
    starts = np.random.default_rng(0).integers(7, size=runs)
    options = {"plain": True, "learning_rate": 0.08, "initial": [1, 1, 1, 1, 1, 1, 10, 1]}
    learner = learner(star_features, discount_rate=-np.log(0.99), **options)
    return learner.fit(two_row_runs(starts, np.full_like(starts, 6), np.zeros_like))


def test_plain_td_diverges_on_bairds_star():
    with pytest.raises(td.DivergenceError):
        on_the_star(td.CTTD, 10_000)


def test_gradient_td_converges_on_bairds_star():
    # The level's error shrinks at only (1 − 0.99)² / 7 of the others' pace, hence the length.
    values = on_the_star(td.CTGTD, 2_000_000).value(np.arange(7))
    print(values)
    assert np.abs(values).max() < 0.01 * 12  # V* is 0, and the hub starts at 12


def test_only_gradient_td_survives_an_expanding_flow():
    starts = np.random.default_rng(0).normal(size=50_000)
    log = two_row_runs(starts, np.e * starts, lambda x: x)
    exact = td.CTLSTD(td.Polynomial(1), discount_rate=0.5).fit(log).value([-1.0, 1.0])
    gradient = td.CTGTD(td.Polynomial(1), discount_rate=0.5).fit(log).value([-1.0, 1.0])
    assert gradient == pytest.approx(exact, rel=0.05)
    with pytest.raises(td.DivergenceError, match="CTGTD"):
        td.CTTD(td.Polynomial(1), discount_rate=0.5).fit(log)


def wearing_out(seed):
    """150 runs drift from 5 to 0 at unit speed, so the time left at x is x."""
    random, runs = np.random.default_rng(seed), []
    for run in range(150):
        wear = 5 - np.cumsum(0.01 + 0.03 * random.normal(size=1500))
        rows = np.arange(np.argmax(wear <= 0) + 1)
        runs.append([0.01 * rows, wear[rows], rows * 0 + 1, rows * 0 + run, rows == rows[-1]])
    return td.Log(*map(np.concatenate, zip(*runs, strict=True)))


@pytest.mark.parametrize("horizon", [np.inf, 5])
@pytest.mark.parametrize("seed", range(3))
def test_gradient_td_survives_runs_that_end_far_from_their_start(seed, horizon):
    log, states = wearing_out(seed), [1.0, 2.5, 4.0]
    exact, gradient = (
        learner(td.Polynomial(3), horizon=horizon).fit(log).value(states)
        for learner in (td.CTLSTD, td.CTGTD)
    )
    assert gradient == pytest.approx(exact, abs=0.3)
