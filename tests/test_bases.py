import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline

import tempdiff as td
from tempdiff.bases.gaussian import _halve_in_place

STATES = np.random.default_rng(0).normal(size=(400, 2))
X, Y = STATES.T
BASES = [
    td.Polynomial(0),
    td.Polynomial(3),
    td.Gaussian(9),
    td.Gaussian(5, 0.7, columns=1),
    td.Spline(4),
    td.Fourier(3),
    td.Indicator(bins=3),
    td.Spline(5, columns=0) + td.Spline(3, columns="x2"),
    td.Spline(4, columns=1) * td.Polynomial(2, columns=0),
    (td.Fourier(1, columns=0) + td.Gaussian(3)) * td.Indicator(bins=2, columns=1),
]
OWN = [td.Function(np.sin), td.Function(np.sin, lambda x: np.cos(x)[:, None] * np.eye(2))]


def placed(basis, states=STATES):
    return basis.fit(states).features


@pytest.mark.parametrize("basis", BASES + OWN, ids=repr)
def test_gradients_match_finite_differences_inside_and_outside_the_data(basis):
    features, states = placed(basis), 2.1 * STATES[:60]
    slopes = [(features(states + h) - features(states - h)) / 2e-6 for h in 1e-6 * np.eye(2)]
    assert_allclose(features.gradient(states), np.stack(slopes, axis=-1), atol=1e-6)


@pytest.mark.parametrize("basis", BASES + OWN, ids=repr)
def test_sparse_and_dense_agree(basis):
    features = placed(basis)
    dense, (columns, values) = features(STATES), features.entries(STATES)
    scattered = np.zeros((len(STATES), features.size))
    np.add.at(scattered, (np.arange(len(STATES))[:, None], columns), values)
    assert_allclose(scattered, dense, atol=1e-14)
    assert_array_equal(dense[:, 0], 1)
    coefficients = np.cos(np.arange(features.size))
    assert_allclose(features.combine(STATES, coefficients), dense @ coefficients, atol=1e-12)
    assert features(STATES[:0]).shape == (0, features.size)


@pytest.mark.parametrize("basis", BASES, ids=repr)
def test_the_state_never_needs_scaling(basis):
    moved = STATES * [1e3, 1e-4] + [1e6, -3]
    assert_allclose(placed(basis, moved)(moved), placed(basis)(STATES), atol=1e-8)


@pytest.mark.parametrize(
    ("basis", "functions"),
    [
        (td.Polynomial(2), [X, Y, X * X, X * Y, Y * Y]),
        (td.Polynomial(2, columns=0) + td.Polynomial(1, columns=1), [X, X * X, Y]),
        (td.Polynomial(1, columns=0) * td.Polynomial(1, columns=1), [X, Y, X * Y]),
        (td.Gaussian([[1, 2]], [1, 3]), [np.exp(-((X - 1) ** 2) / 2 - (Y - 2) ** 2 / 18)]),
        (td.Fourier(1, [np.pi, 2 * np.pi]), [np.cos(2 * X), np.sin(2 * X), np.cos(Y), np.sin(Y)]),
        (td.Function(np.tanh, columns=1), [np.tanh(Y)]),
    ],
)
def test_a_basis_spans_what_it_says(basis, functions):
    features, expected = placed(basis)(STATES), np.column_stack([np.ones(len(X)), *functions])
    assert features.shape == expected.shape
    assert_allclose(features @ np.linalg.lstsq(features, expected)[0], expected, atol=1e-11)


def test_splines_match_scipy_and_go_on_straight():
    knots = np.array([-4, -1, 0.5, 4])
    features = placed(td.Spline(knots))
    x, y = (BSpline.design_matrix(v, np.pad(knots, 3, "edge"), 3).toarray() for v in (X, Y))
    expected = np.einsum("ni,nj->nij", x, y).reshape(len(X), -1)
    assert_allclose(features(STATES)[:, 1:], expected, atol=1e-13)
    beyond = features(np.array([[4.0, 0], [14, 0], [24, 0]]))
    assert_allclose(np.diff(beyond, 2, axis=0), 0, atol=1e-12)


def test_an_indicator_has_one_feature_for_each_state_it_saw():
    features = placed(td.Indicator(), np.array([[1, 0], [0, 5], [1, 0], [0, 2]]))
    found = features(np.array([[0.0, 2], [0, 5], [1, 0], [1, 5]]))
    assert_array_equal(found[:, 1:], np.eye(4, 3))


def test_the_fast_exponential_is_accurate_and_stops_short_of_subnormals():
    exponents = np.append(np.linspace(0, 300, 60_001), [5e-324, 1e-17, 301, 1e300, np.inf])
    found = exponents.copy()
    _halve_in_place(found, np.empty(len(found), np.int64))
    assert_allclose(found, np.exp2(-np.minimum(exponents, 300)), rtol=2e-15)
    assert_allclose(placed(td.Gaussian(3))(np.array([[1e200, -1e200]])), [[1, 0, 0, 0]], atol=1e-80)


def test_constant_and_copied_columns_are_left_out():
    assert placed(td.Polynomial(2), np.column_stack([X, 0 * X + 7, 32 - 1.8 * X])).size == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: td.Polynomial(-1), "degree"),
        (lambda: td.Polynomial(1.5), "degree"),
        (lambda: td.Polynomial(100), "limit"),
        (lambda: td.Polynomial(columns="speed"), "'speed'"),
        (lambda: td.Polynomial(columns=2), "column 2"),
        (lambda: td.Gaussian(0), "centers"),
        (lambda: td.Gaussian(5000), "limit"),
        (lambda: td.Gaussian([[1, 2, 3]]), r"shape \(m, 2\)"),
        (lambda: td.Gaussian(3, -1), "width"),
        (lambda: td.Gaussian(3, "wide"), "width"),
        (lambda: td.Spline(1), "knots"),
        (lambda: td.Spline([2, 1]), "increasing"),
        (lambda: td.Spline(100), "limit"),
        (lambda: td.Fourier(0), "order"),
        (lambda: td.Fourier(100), "limit"),
        (lambda: td.Fourier(2, [1, 2, 3]), "period"),
        (lambda: td.Indicator(bins=1), "bins"),
        (lambda: td.Indicator().fit(np.arange(5000)), "limit"),
        (lambda: td.Spline(8) * td.Spline(8), "limit"),
        (lambda: td.Function(lambda x: x[:1]), "shape"),
        (lambda: td.Function(lambda x: x * np.nan), "not finite"),
        (lambda: td.Polynomial().fit(X), "fitted to 1 columns"),
    ],
)
def test_bad_bases_are_explained(make, message):
    with pytest.raises(td.LogError, match=message):
        placed(make())
