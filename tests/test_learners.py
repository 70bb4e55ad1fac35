import math

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from oracle import GRID, ou_log, ou_rows, ou_value
from scipy.linalg import expm

import tempdiff as td
from tempdiff.learners.ctlspe import follow_flow
from tempdiff.steps.buffer import BLOCK_ROWS

QUADRATIC = td.Polynomial(2)


@pytest.mark.parametrize("shape", [{}, {"runs": 3, "ending": 0.03}], ids=str)
@pytest.mark.parametrize(
    "options", [{}, {"trace": 0.7}, {"step": 0.25}, {"half_life": 9, "trace": 0.7}], ids=str
)
def test_ctlstd_matches_the_oracle(shape, options):
    if "half_life" in options:  # the oracle's clock is the time column, which endings pause
        shape = shape | {"ending": 0}
    log = ou_log(500, **shape)
    value = td.CTLSTD(QUADRATIC, horizon=2, penalty=0, **options).fit(log).value
    assert_allclose(value.coefficients, oracle.ctlstd(log, value.features, 0.5, **options), 1e-8)


@pytest.mark.parametrize("options", [{"horizon": 2, "half_life": 500}, {"average": True}], ids=str)
@pytest.mark.parametrize("kind", [td.CTLSTD, td.CTLSPE])
def test_sparse_sums_match_dense_ones(kind, options):
    log, basis = ou_log(20_000), td.Spline(5)
    splines = basis.fit(log).features
    dense = kind(lambda x: splines(x)[:, 2:], **options).fit(log).value
    assert_allclose(kind(basis, **options).fit(log).value(GRID), dense(GRID), atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"trace": 0.3}, {"step": 0.25}], ids=str)
def test_plain_cttd_is_the_literal_recursion(options):
    def gain(time):
        return 0.05 / (1 + time / 10)

    log = ou_log(500, runs=3, ending=0.03)
    value = td.CTTD(QUADRATIC, horizon=2, plain=True, learning_rate=gain, **options).fit(log).value
    expected = oracle.plain_cttd(log, value.features, 0.5, gain, **options)
    assert_allclose(value.coefficients, expected, rtol=1e-9)


def test_the_flow_matches_the_matrix_exponential():
    a, gram = np.array([[-1, 0.5], [-0.3, -2]]), np.array([[2, 0.4], [0.4, 1]])
    target, offset = np.array([1.0, -2.0]), np.array([3.0, 1.0])
    found = follow_flow(a, -a @ target, gram, target + offset, 1.0)
    # 32 implicit steps err by at most about 1/100 of the offset.
    assert_allclose(found, target + expm(np.linalg.solve(gram, a)) @ offset, atol=0.03)
    assert_allclose(follow_flow(-a, a @ target, gram, target + offset, 1.0), target)


@pytest.mark.parametrize("horizons", [0.5, 2])
def test_ctlspe_follows_the_papers_flow(horizons):
    log, rate = ou_log(2000), horizons / 200
    value = td.CTLSPE(QUADRATIC, discount_rate=rate, initial=5000).fit(log).value
    expected = oracle.ctlspe(log, value.features, rate, np.array([5000.0, 0, 0]))
    assert_allclose(value(GRID), value.features(GRID) @ expected, rtol=0.02)


@pytest.mark.parametrize("kind", [td.CTLSTD, td.CTLSPE, td.CTTD])
def test_value_and_average_are_right_within_three_standard_errors(kind):
    found = []
    for seed in range(16):
        log = ou_log(20_000, seed=seed)
        value, average = kind(QUADRATIC, horizon=2).fit(log), kind(QUADRATIC, average=True).fit(log)
        found.append([*value.value(GRID[3:]), average.mean, *average.value(GRID[3:])])
    exact = [*ou_value(GRID[3:], 0.5), 1, *(GRID[3:, 0] ** 2 - 1) / 2]
    standard_error = np.std(found, axis=0, ddof=1) / 4
    assert np.all(np.abs(np.mean(found, axis=0) - exact) < 3 * standard_error)
    assert standard_error.max() < 0.05


def test_an_endless_horizon_gives_the_time_left():
    left = np.tile([3, 2, 1, 0], 5)
    log = td.Log(np.arange(20), left, 1.0, terminal=left == 0, payoff=10)
    value = td.CTLSTD(td.Indicator(), horizon=math.inf).fit(log).value
    assert_allclose(value([1, 2, 3]), [11, 12, 13], rtol=1e-6)
    logarithm = td.CTLSTD(lambda x: np.log(x) ** [1, 2], horizon=math.inf).fit(log).value
    assert_allclose(logarithm([1, 2, 3]), [11, 12, 13], rtol=1e-6)  # never asked for log 0
    with pytest.raises(td.LogError, match="no run ends"):
        td.CTLSTD(QUADRATIC, horizon=math.inf).fit(ou_log(100))


@pytest.mark.parametrize(
    ("initial", "expected"),
    [(4, 4), (lambda x: 1 - x**2, 1 - GRID[:, 0] ** 2), ([7, 0, 0], 7), ([0, 0], 0)],
)
def test_learning_starts_from_initial(initial, expected):
    learner = td.CTTD(QUADRATIC, horizon=2, plain=True, learning_rate=1e-12, initial=initial)
    assert_allclose(learner.fit(ou_log(200)).value(GRID), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (td.CTLSTD, {"penalty": 1e9}),
        (td.CTLSPE, {"penalty": 1e9}),
        (td.CTTD, {"learning_rate": 1e-9}),
    ],
)
def test_a_timid_learner_keeps_the_shape_of_initial(kind, options):
    value = kind(QUADRATIC, horizon=2, initial=lambda x: 5 * x, **options).fit(ou_log(500)).value
    assert_allclose(value.gradient(GRID), 5, rtol=1e-5)


@pytest.mark.parametrize("rows", [500, BLOCK_ROWS])
def test_divergence_is_an_error_and_stays_one(rows):
    learner = td.CTTD(td.Polynomial(4), horizon=2, plain=True, learning_rate=50)
    with pytest.raises(td.DivergenceError, match="learning_rate"):
        learner.fit(td.Log(**ou_rows(rows), reward_held=True))
    with pytest.raises(td.DivergenceError):
        learner.value(GRID)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (td.CTLSTD, {"penalty": -1}, "penalty"),
        (td.CTLSTD, {"threads": 0}, "threads"),
        (td.CTLSTD, {"average": True}, "no horizon"),
        (td.CTLSTD, {"trace": -1}, "trace"),
        (td.CTLSTD, {"step": "1h"}, "step.*time_unit"),
        (td.CTLSPE, {"initial": [1, 2, 3, 4]}, "3 finite coefficients"),
        (td.CTLSPE, {"initial": lambda x: x[:2]}, "one finite value"),
        (td.CTTD, {"learning_rate": 0}, "learning_rate"),
    ],
)
def test_bad_options_are_named(kind, options, message):
    with pytest.raises(td.LogError, match=message):
        kind(QUADRATIC, horizon=2, **options).fit(ou_log(100))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((3.0, 1.0, 1.0), "row 101: time goes back"),
        ((20.0, math.nan, 1.0), "row 101: x1 is nan"),
        ((20.0, 1.0, math.inf), "row 101: reward is inf"),
        ((20.0, [1.0, 2.0], 1.0), "columns .*x2"),
        (("2024-01-01", 1.0, 1.0), "one kind"),
    ],
)
def test_a_bad_row_is_refused_and_leaves_no_mark(row, message):
    learner = td.CTLSTD(QUADRATIC, horizon=2).fit(ou_log(100))
    with pytest.raises(td.LogError, match=message):
        learner.update(*row, episode=0)
    learner.update(10.0, 1.0, 1.0, episode=0)
    assert (learner.value.facts.rows, learner.value.facts.steps) == (101, 100)


@pytest.mark.parametrize(("dtype", "unit"), [(np.int64, "ns"), ("M8[ns]", None), ("M8[ns]", "h")])
def test_streams_of_unix_nanoseconds_and_calendar_stamps(dtype, unit):
    rows = ou_rows(300)
    expected = td.CTLSTD(QUADRATIC, horizon=2).fit(td.Log(**rows)).value(GRID)
    rows["time"] = (1_700_000_000 * 10**9 + 100 * np.arange(300)).astype(dtype)
    learner = oracle.update_with(td.CTLSTD(QUADRATIC, horizon="2us", time_unit=unit), rows)
    microsecond = {"ns": 1e3, None: 1e-6, "h": 1e-6 / 3600}[unit]
    assert_allclose(learner.value(GRID), expected * microsecond, rtol=1e-8)


def test_a_whole_learning_rate_is_that_number():
    log = ou_log(2000)
    whole, real = (
        td.CTTD(QUADRATIC, horizon=2, learning_rate=rate).fit(log).value for rate in (1, 1.0)
    )
    assert_allclose(whole(GRID), real(GRID))
