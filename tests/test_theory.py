from functools import cache

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm

import tempdiff as td
from tempdiff import systems
from tempdiff.theory import ProjectedFlow

RATE = 0.5
TIMES = np.append(0, np.geomspace(1e-3, 1000, 25))
GAPLESS = ["ode", "pendulum"]
WITH_GAP = [name for name in systems.CATALOGUE if name not in GAPLESS]
X = np.linspace(-2, 2, 9)


@cache
def system_named(name):
    return systems.CATALOGUE[name]()


def random_flow(name, seed, average=False):
    """A few waves of random direction and phase, from a random start, at a random discount."""
    system, random = system_named(name), np.random.default_rng(seed)
    points, weights = system.quadrature()
    spread = np.sqrt(weights @ (points - weights @ points) ** 2)
    count = random.integers(2, 6)
    slopes = random.normal(0, 0.7, (system.dimension, count)) / spread[:, None]
    phases = random.uniform(0, 2 * np.pi, count)
    return ProjectedFlow(
        system,
        lambda states: np.sin(states @ slopes + phases),
        discount_rate=None if average else random.uniform(0.1, 2),
        average=average,
        initial=random.normal(0, 5, count + 1),
    )


def distance(system, first, second):
    points, weights = system.quadrature()
    return np.sqrt(weights @ (first(points) - second(points)) ** 2)


def check_both_bounds(flow):
    error, a, b = flow.error(TIMES), flow.bound_a(TIMES), flow.bound_b(TIMES)
    assert np.all(error <= np.minimum(a, b) * (1 + 1e-8))
    assert flow.least_error <= flow.equilibrium_error <= flow.equilibrium_bound
    assert b[0] == pytest.approx(error[0])
    assert flow.bound_b(1e-7) < flow.bound_a(1e-7)
    assert a[-1] == pytest.approx(error[-1])
    assert a[-1] < b[-1] == pytest.approx(flow.equilibrium_bound)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", systems.CATALOGUE)
def test_error_is_beneath_both_bounds_with_b_tighter_early_and_a_late(name, seed):
    check_both_bounds(random_flow(name, seed))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", WITH_GAP)
def test_ergodic_bounds_hold_with_the_spectral_gap(name, seed):
    flow = random_flow(name, seed, average=True)
    assert flow.rate == flow.system.spectral_gap
    check_both_bounds(flow)


@pytest.mark.parametrize("name", GAPLESS)
@pytest.mark.parametrize("bound", ["bound_a", "bound_b", "invariant_span_bound"])
def test_ergodic_bounds_are_refused_without_a_gap(name, bound):
    flow = ProjectedFlow(system_named(name), td.Polynomial(1), average=True)
    with pytest.raises(td.LogError, match="gap is zero"):
        getattr(flow, bound)(TIMES)


def test_without_a_gap_the_flow_circles_its_equilibrium():
    flow = ProjectedFlow(system_named("ode"), td.Polynomial(2), average=True)
    gaps = [
        distance(flow.system, lambda x, t=t: flow.value(x, t), flow.equilibrium) for t in (0, 7, 50)
    ]
    assert gaps[0] > 0.1
    assert gaps == pytest.approx([gaps[0]] * 3)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("name", ["ou", "linear", "jumps"])
def test_error_is_beneath_the_invariant_span_bound(name, degree, average):
    system, basis = system_named(name), td.Polynomial(degree)
    slopes = np.random.default_rng(degree).normal(0, 3, system.dimension)
    rate = None if average else RATE
    flow = ProjectedFlow(
        system, basis, discount_rate=rate, average=average, initial=lambda x: np.sin(x) @ slopes
    )
    bound = flow.invariant_span_bound(TIMES)
    assert np.all(flow.error(TIMES) <= bound + 1e-8)
    assert bound == pytest.approx(flow.bound_b(TIMES), abs=1e-6)


@pytest.mark.parametrize("name", ["ode", "double-well", "pendulum", "queue"])
def test_invariant_span_bound_is_refused_where_the_generator_leaves_the_span(name):
    flow = ProjectedFlow(system_named(name), td.Polynomial(2), discount_rate=RATE)
    with pytest.raises(td.LogError, match="into itself"):
        flow.invariant_span_bound(TIMES)


def test_closed_forms_on_hermite_polynomials():
    """1, x and x² − 1 have squared norms 1, 1 and 2, and 𝒜 scales them by 0, −1 and −2."""
    system, t = system_named("ou"), TIMES
    flow = ProjectedFlow(system, td.Polynomial(1), discount_rate=RATE, initial=lambda x: 3 * x)
    level, slope, unseen = np.exp(-RATE * t) / RATE, 3 * np.exp(-(RATE + 1) * t), 2**0.5 / 2.5
    error, decay = np.sqrt(level**2 + slope**2 + unseen**2), np.exp(-RATE * t)
    assert flow.error(t) == pytest.approx(error)
    assert flow.value(X, t[12]) == pytest.approx(1 / RATE - level[12] + slope[12] * X)
    assert flow.bound_a(t) == pytest.approx(decay * 13**0.5 + unseen)
    assert flow.bound_b(t) == pytest.approx(decay * error[0] + (1 - decay) * 2**0.5 / RATE)
    assert flow.kernel(X, X[:4]) == pytest.approx(1 + np.outer(X, X[:4]))
    assert flow.project(lambda x: x**3 + x**2, X) == pytest.approx(3 * X + 1)


def test_ergodic_bound_is_attained_on_the_slowest_mode():
    flow = ProjectedFlow(
        systems.OrnsteinUhlenbeck(rate=0.3),
        td.Polynomial(2),
        average=True,
        initial=lambda x: x**2 / 0.6 + x + 9,
    )
    for curve in (flow.error, flow.bound_a, flow.bound_b, flow.invariant_span_bound):
        assert curve(TIMES) == pytest.approx(np.exp(-0.3 * TIMES), abs=1e-7)


def test_flow_and_bound_b_match_plain_matrices_on_an_irreversible_chain():
    random = np.random.default_rng(0)
    chain = systems.MarkovChain(random.exponential(size=(6, 6)) ** 2, random.normal(size=6))
    phi, mu = np.vander(np.arange(6.0), 3), chain.probabilities
    projection = phi @ np.linalg.solve(phi.T * mu @ phi, phi.T * mu)
    operator = chain.rates - RATE * np.eye(6)
    rest = phi @ np.linalg.solve(phi.T * mu @ operator @ phi, -phi.T * mu @ chain.rewards)

    def value(t):
        return rest + expm(t * projection @ operator) @ (2 - rest)

    def residual(t):
        return np.sqrt(mu @ ((projection - np.eye(6)) @ (operator @ value(t) + chain.rewards)) ** 2)

    flow = ProjectedFlow(chain, td.Polynomial(2), discount_rate=RATE, initial=2)
    integral = quad(lambda s: np.exp(-RATE * (1.5 - s)) * residual(s), 0, 1.5)[0]
    assert flow.value(chain.states, 1.5) == pytest.approx(value(1.5))
    assert flow.equilibrium(chain.states) == pytest.approx(rest)
    assert flow.bound_b(1.5) == pytest.approx(np.exp(-RATE * 1.5) * flow.error(0) + integral)


def test_dependent_features_change_nothing():
    """On the circle, ten cubic monomials span the seven waves up to the third harmonic."""

    def waves(states):
        angles = np.arctan2(states[:, 1:], states[:, :1]) * [1, 2, 3]
        return np.hstack([np.cos(angles), np.sin(angles)])

    system = system_named("ode")
    states = system.state(X)
    singular, regular = (
        ProjectedFlow(system, basis, discount_rate=RATE) for basis in (td.Polynomial(3), waves)
    )
    assert singular.kernel(states, states) == pytest.approx(regular.kernel(states, states))
    assert singular.bound_b(TIMES) == pytest.approx(regular.bound_b(TIMES))


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize(("name", "basis"), [("ou", td.Polynomial(2)), ("queue", td.Indicator())])
def test_the_nominal_system_is_the_flow_when_projection_loses_nothing(name, basis, average):
    rate, states = None if average else RATE, [0.0, 1.0, 2.0]
    flow = ProjectedFlow(
        system_named(name), basis, discount_rate=rate, average=average, initial=lambda x: 2 * x
    )
    value, standard_error = flow.nominal(states, 0.7, runs=4000)
    assert np.all(np.abs(value - flow.value(states, 0.7)) < 4 * standard_error)
    assert np.all(20 * standard_error < np.abs(value - flow.exact(states)).max())
    assert flow.nominal(states, 0).value == pytest.approx(flow.value(states, 0))
    assert flow.equilibrium_error < 1e-8


@pytest.mark.parametrize(
    ("basis", "options", "complaint"),
    [
        (td.Polynomial(1), {}, "discount_rate"),
        (td.Polynomial(1), {"discount_rate": 1, "average": True}, "leave it out"),
        (td.Polynomial(0), {"average": True}, "only constants"),
        (td.Polynomial(1), {"discount_rate": 1, "initial": [1, 2, 3]}, "2 coefficients"),
        (td.Polynomial(1), {"discount_rate": 1, "initial": lambda x: x[:2]}, "one value for each"),
        (td.Indicator(4), {"discount_rate": 1}, "too rough"),
    ],
)
def test_bad_arguments_are_explained(basis, options, complaint):
    with pytest.raises(td.LogError, match=complaint):
        ProjectedFlow(system_named("ou"), basis, **options)


def test_time_cannot_run_backwards():
    with pytest.raises(td.LogError, match="at least 0"):
        random_flow("ou", 0).error([1, -1])


def mean_and_standard_error(samples):
    return np.mean(samples, axis=0), np.std(samples, axis=0, ddof=1) / np.sqrt(len(samples))


@pytest.mark.parametrize(
    ("name", "basis", "start"),
    [
        ("ou", lambda x: np.exp(-(x**2) / 2), None),
        ("ou", lambda x: np.exp(-(x**2) / 2), 8.0),
        ("double-well", td.Polynomial(2), None),
        ("double-well", td.Polynomial(2), 4.0),
    ],
)
def test_learners_approach_the_equilibrium_as_the_period_shrinks(name, basis, start):
    """Neither basis holds V*, so the equilibrium is a different target from V* and from ΠV*."""
    system = system_named(name)
    flow = ProjectedFlow(system, basis, discount_rate=RATE)

    def misses(period, seed):
        log = system.simulate(10_000, period, seed=seed, start=start)
        values = [kind(basis, discount_rate=RATE).fit(log).value for kind in (td.CTLSPE, td.CTTD)]
        return [distance(system, value, flow.equilibrium) for value in values]

    by_seed = [[misses(period, seed) for period in (1, 0.25, 0.025)] for seed in range(6)]
    change, standard_error = mean_and_standard_error(np.diff(by_seed, axis=1))
    assert np.all(change < -3 * standard_error)
    finest, standard_error = mean_and_standard_error(np.array(by_seed)[:, -1])
    to_projection = np.sqrt(flow.equilibrium_error**2 - flow.least_error**2)
    assert np.all(finest + 3 * standard_error < to_projection)


@pytest.mark.parametrize("start", [None, 8.0])
@pytest.mark.parametrize("kind", [td.CTLSPE, td.CTTD])
def test_learners_reach_the_equilibrium_on_an_event_log(kind, start):
    queue = systems.Queue(capacity=8)
    equilibrium = ProjectedFlow(queue, td.Indicator(), discount_rate=RATE).equilibrium(queue.states)
    logs = (queue.simulate(20_000, seed=seed, start=start) for seed in range(16))
    mean, standard_error = mean_and_standard_error(
        [kind(td.Indicator(), discount_rate=RATE).fit(log).value(queue.states) for log in logs]
    )
    assert np.all(np.abs(mean - equilibrium) < 4 * standard_error)
    assert np.all(standard_error < 0.01 * equilibrium)


@pytest.mark.parametrize("turns", [10, 20, 40])
def test_ctlspe_follows_the_flow_from_its_initial_value(turns):
    """Whole turns of the circle sample μ exactly, and a slow discount outlasts the first few."""
    system, basis = system_named("ode"), td.Polynomial(1)
    options = {"discount_rate": 0.02, "initial": lambda x: 3 * x[:, 0] + 5}
    duration = turns * 2 * np.pi / np.sqrt(system.speed**2 - 1)
    flow = ProjectedFlow(system, basis, **options)
    learned = td.CTLSPE(basis, **options).fit(system.simulate(duration, 0.01)).value
    miss = distance(system, learned, lambda x: flow.value(x, duration))
    assert miss < 0.15 * distance(system, flow.equilibrium, lambda x: flow.value(x, duration))


def test_a_horizon_is_the_inverse_of_the_discount_rate():
    ou = system_named("ou")
    flow = ProjectedFlow(ou, td.Polynomial(2), horizon=1 / RATE)
    assert flow.equilibrium(X) == pytest.approx(ou.value(X, RATE))
    with pytest.raises(td.LogError, match="either horizon or discount_rate"):
        ProjectedFlow(ou, td.Polynomial(2), horizon=2, discount_rate=RATE)
