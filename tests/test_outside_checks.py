"""Problems and methods from other people's work."""

import numpy as np
import pytest

import tempdiff as td
from tempdiff.experiments import bias, phibe
from tempdiff.systems import LinearDiffusion

# In the style of Jia and Zhou (arXiv 2108.06655): dx = (1 − x)dt + 0.5dW and r = x²/2 + x.
# Matching powers of x in 𝒜V − 1.5V + r = 0 gives V = x²/7 + 18x/35 + 11/30.
RATE, PERIOD, COEFFICIENTS = 1.5, 0.02, np.array([1 / 7, 18 / 35, 11 / 30])


def standard_errors_from(truth, estimates):
    estimates = np.array(estimates)
    error = estimates.std(axis=0, ddof=1) / np.sqrt(len(estimates))
    return np.abs(estimates.mean(axis=0) - truth) / error, error


@pytest.fixture(scope="module")
def logs():
    system = LinearDiffusion(-1.0, 0.5, offset=1.0, quadratic=0.5, linear=1.0)
    return [system.simulate(4000, PERIOD, seed=seed) for seed in range(20)]


@pytest.mark.parametrize("kind", [td.CTLSTD, td.CTLSPE, td.CTTD])
def test_jia_and_zhous_check_is_met(kind, logs):
    x = np.array([0.0, 1.0, 2.0])
    values = [kind(td.Polynomial(2), discount_rate=RATE).fit(log).value(x) for log in logs]
    distance, error = standard_errors_from(COEFFICIENTS, [np.polyfit(x, v, 2) for v in values])
    assert distance.max() < 3
    assert (error < 0.03 * COEFFICIENTS).all()  # noise alone cannot pass the check


def test_minimising_the_squared_error_misses_it(logs):
    def minimiser(log):
        features, decay = np.vander(log.state[:, 0], 3), np.exp(-RATE * PERIOD)
        earned = (log.reward[:-1] + decay * log.reward[1:]) * PERIOD / 2
        return np.linalg.lstsq(features[:-1] - decay * features[1:], earned)[0]

    estimates = [minimiser(log) for log in logs]
    assert standard_errors_from(COEFFICIENTS, estimates)[0].min() > 30
    # It minimises quadratic variation instead, which flattens V.
    slope = np.polyval(np.polyder(np.mean(estimates, axis=0)), 1.0)
    assert abs(slope) < 0.2 * np.polyval(np.polyder(COEFFICIENTS), 1.0)


def test_error_on_phibes_problem_is_at_most_half_of_second_order_phibes():
    trials = [bias.problem_errors(0.1, seed, runs=100_000) for seed in range(10)]
    error = {name: np.sqrt(np.mean([trial[name] ** 2 for trial in trials])) for name in trials[0]}
    assert error["CT-LSTD"] <= error["second-order PhiBE"] / 2


def test_phibes_problem_has_the_value_that_it_claims():
    log = phibe.problem_log(100_000, 0.02, seed=0)
    x, reward, decay = log.state.reshape(-1, 3), log.reward.reshape(-1, 3), np.exp(-0.1 * 0.02)
    earned = 0.01 * (reward[:, 0] + decay * reward[:, 1])
    increments = earned + decay * np.cos(x[:, 1]) ** 3 - np.cos(x[:, 0]) ** 3
    tests = np.cos(x[:, :1] * np.arange(4))
    assert standard_errors_from(0, tests * increments[:, None])[0].max() < 3


@pytest.fixture(scope="module")
def percent_errors():
    trials = [bias.curvature_errors(0.25, seed, duration=100_000) for seed in range(12)]
    return {name: [trial[name] for trial in trials] for name in trials[0]}


def test_bias_on_ornstein_uhlenbeck_is_at_most_half_of_second_order_phibes(percent_errors):
    ours, theirs = percent_errors["CT-LSTD"], percent_errors["second-order PhiBE"]
    at_worst = abs(np.mean(ours)) + 3 * standard_errors_from(0, ours)[1]
    assert at_worst <= abs(np.mean(theirs)) / 2


@pytest.mark.parametrize(("order", "weights"), [("first", [1]), ("second", [2, -0.5])])
def test_the_phibe_baseline_has_its_closed_form_bias(order, weights, percent_errors):
    # E[x_t² | x] has e^{−2t} as its coefficient of x², and PhiBE differences that.
    generator = np.dot(weights, np.expm1(-2 * 0.25 * np.arange(1, len(weights) + 1))) / 0.25
    expected = 100 * ((0.5 + 2) / (0.5 - generator) - 1)
    assert standard_errors_from(expected, percent_errors[f"{order}-order PhiBE"])[0] < 3
