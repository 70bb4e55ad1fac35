import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import GRID, ou_log
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

import tempdiff as td

RANDOM = np.random.default_rng(0)
STATES, LANDMARKS = RANDOM.normal(size=(50, 2)), RANDOM.normal(size=(5, 2))


def cauchy(left, right):
    return 1 / (1 + cdist(left, right, "sqeuclidean"))


@pytest.mark.parametrize(("name", "order"), [("matern12", 0.5), ("matern32", 1.5), ("matern", 2.5)])
def test_matern_matches_its_bessel_form(name, order):
    s = np.sqrt(2 * order) * cdist(STATES, LANDMARKS) / 0.7
    features = td.Kernel(name, LANDMARKS, 0.7).fit(STATES).features(STATES)
    assert_allclose(features[:, 1:], 2 ** (1 - order) / gamma(order) * s**order * kv(order, s))


@pytest.mark.parametrize("kernel", ["gaussian", "matern12", "matern32", "matern", cauchy])
def test_gradients_match_differences(kernel):
    features = td.Kernel(kernel, LANDMARKS).fit(STATES).features
    for column, nudge in enumerate(1e-6 * np.eye(2)):
        slope = (features(STATES + nudge) - features(STATES - nudge)) / 2e-6
        assert_allclose(features.gradient(STATES)[:, :, column], slope, atol=1e-7)


@pytest.mark.parametrize("kernel", ["matern", cauchy])
def test_a_kernel_needs_no_scaling_and_survives_saving(kernel, tmp_path):
    log, basis = ou_log(5000), td.Kernel(kernel, 8)
    value = td.CTLSTD(basis, horizon=2).fit(log).value
    scaled = td.Log(log.time, 1000 * log.state + 5e4, log.reward)
    td.CTLSTD(basis, horizon=2).fit(scaled).value.save(tmp_path / "model")
    assert_allclose(td.load(tmp_path / "model", basis)(1000 * GRID + 5e4), value(GRID), rtol=1e-6)


def test_bad_kernels_are_explained():
    with pytest.raises(td.LogError, match="one of gaussian"):
        td.Kernel("cubic")
    with pytest.raises(td.LogError, match="shape"):
        td.CTLSTD(td.Kernel(lambda a, b: a), horizon=2).fit(ou_log(100))
