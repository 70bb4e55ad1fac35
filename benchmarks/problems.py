"""Problems whose answers are known. The truth is the expected return, given the reading.

The automatic fit was designed and tuned on `DEVELOPMENT`. `REPORT` has other systems, rewards and
horizons. It later showed up three faults (in the placing of kernels, the test for a hidden state
and heavy tails), so its figures come from seeds that had not been seen by then.

The fit's control variate assumes a polynomial drift, which most of the `CLASSIC` problems have.
Each set therefore ends with six that have none. They were fixed before any method was run on them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import accumulate

import numba
import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline, RegularGridInterpolator
from scipy.linalg import block_diag, expm
from scipy.sparse.linalg import splu, spsolve
from scipy.stats import norm

import tempdiff as td
from tempdiff import systems

QUERIES = 4000
CLASSIC = 16  # how many problems of each set come before those with no polynomial drift
EULER_STEP = 0.002


@dataclass
class Case:
    log: td.Log
    horizon: float
    states: np.ndarray  # from another run
    truth: np.ndarray
    events: bool = False
    ahead: Callable | None = None  # from some times to the true rates and totals, (2, n, k)

    def error(self, values):
        """RMS error, over the spread of the truth."""
        return math.sqrt(np.mean((values - self.truth) ** 2) / self.truth.var())


def integrated(rates):
    """A case's `ahead`, from its rates on an even grid of times."""

    def ahead(times):
        grid = np.linspace(0, max(times), 201)
        curve = CubicSpline(grid, rates(grid), axis=1)
        return np.array([curve(times), curve.antiderivative()(times)])

    return ahead


def flowing(flow, start, count):
    """A column for each of the first powers of a matrix, times a vector."""
    return np.transpose(list(accumulate(range(count - 1), lambda v, _: flow(v), initial=start)))


def times_for(case):
    """At which curves are scored. On a regular log they fall on rows, which suits the peers."""
    times, gaps = (
        np.array([0.1, 0.25, 0.5, 1.0]) * (2 * case.horizon if case.horizon < math.inf else 2),
        np.diff(case.log.time),
    )
    return np.ceil(times / gaps[0] - 1e-6) * gaps[0] if np.ptp(gaps) < 1e-6 else times


def european_call(seed):
    """RMS errors of Black and Scholes' prices, at the money and for spots from 0.8 to 1.2."""
    rng, rate, sigma, times = np.random.default_rng(seed), 0.05, 0.3, np.arange(101) / 100
    shocks = rng.normal(size=(2000, 100))
    moves = (rate - sigma**2 / 2) / 100 + sigma / 10 * shocks
    spot = np.exp(np.pad(moves.cumsum(axis=1), ((0, 0), (1, 0)))).ravel()
    log = td.Log(np.tile(times, 2000), spot, np.maximum(spot - 1, 0), np.arange(2000).repeat(101))
    spots, times = np.linspace(0.8, 1.2, 9)[:, None], times[10::10]
    prices = np.exp(-rate * times) * td.forecast(log, 1.0).rate(spots, times)
    d = (np.log(spots) + (rate + sigma**2 / 2) * times) / (sigma * np.sqrt(times))
    hedge, normal = spots * norm.cdf(d), norm.cdf(d - sigma * np.sqrt(times))
    errors = prices - hedge + np.exp(-rate * times) * normal
    # What the paths' own mean drift would do, were all else known.
    floor = (moves.sum(axis=1).mean() - rate + sigma**2 / 2) * times * hedge
    return np.mean(errors[4] ** 2), np.mean(errors**2), np.mean(floor[4] ** 2)


# Rewards of u = a·x, each as its mean when u is Gaussian with mean m and variance v.
def line(m, v):
    return m


def square(m, v):
    return m**2 + v


def wave(m, v):
    return np.cos(m) * np.exp(-v / 2)


def growth(m, v):
    return np.exp(m + v / 2)


def above_one(m, v):
    return norm.cdf((m - 1) / np.sqrt(v + 1e-12))


def ramp(m, v):
    return norm.cdf(m / np.sqrt(v + 1))


def linear(drift, rewards, horizon, duration, period, seed, *, seen=None, noise=0.0, **sampling):
    """dx = Ax dt + √2 dW, with a sum of rewards (a, f), read on some columns and with noise."""
    drift = np.atleast_2d(drift).astype(float)
    system, rng = systems.LinearDiffusion(drift, math.sqrt(2)), np.random.default_rng([seed, 1])
    size, covariance = len(drift), system.covariance
    rewards = [(np.pad(np.atleast_1d(a), (0, size - np.size(a))), f) for a, f in rewards]
    reader = np.eye(size)[:seen]

    def read(x):
        return x @ reader.T + noise * rng.normal(size=(len(x), len(reader)))

    path = system.simulate(duration, period, seed=seed, **sampling)
    reward = sum(f(path.state @ a, 0.0) for a, f in rewards)
    states = read(rng.multivariate_normal(np.zeros(size), covariance, QUERIES))
    of_reading = reader @ covariance @ reader.T + noise**2 * np.eye(len(reader))
    regression = covariance @ reader.T @ np.linalg.inv(of_reading)

    def expected(t):
        slopes = [(a, f, a @ expm(drift * t) @ regression) for a, f in rewards]
        return sum(
            f(states @ slope, max(a @ covariance @ a - slope @ of_reading @ slope, 0.0))
            for a, f, slope in slopes
        )

    truth = np.zeros(QUERIES)
    for node, weight in zip(*np.polynomial.legendre.leggauss(120), strict=True):
        root = (node + 1) / 2  # t = 16 horizons × root², which crowds the nodes near 0
        t = 16 * horizon * root**2
        truth += weight * 16 * horizon * root * math.exp(-t / horizon) * expected(t)
    log = td.Log(path.time, read(path.state), reward, path.episode)
    ahead = integrated(lambda grid: np.transpose([expected(t) for t in grid]))
    return Case(log, horizon, states, truth, ahead=ahead)


def _rates(system, states, grid):
    """The reward carried by the generator, on functions that hold its images or nearly do."""
    if isinstance(system, systems.JumpDiffusion):
        points, modes = np.arange(3.0)[:, None], lambda x: x ** np.arange(3)
    elif isinstance(system, systems.Queue):
        points = system.quadrature().points
        modes = lambda x: 1.0 * (x == points.T)  # noqa: E731
    else:
        mesh = system._grid
        flow = expm(np.linalg.solve(mesh.at_nodes, system._grid_generator()) * grid[1])
        start = np.linalg.solve(mesh.at_nodes, system.reward(system._embed(mesh.nodes)))
        curves = flowing(flow.dot, start, len(grid))
        return np.transpose([system._evaluate(each, states) for each in curves.T])
    flow = expm(np.linalg.solve(modes(points), system.generator(modes, points)) * grid[1])
    start = np.linalg.solve(modes(points), system.reward(points))
    return modes(states) @ flowing(flow.dot, start, len(grid))


def solved(make, horizon, duration, period, seed):
    system = make()
    path = system.simulate(duration, period, seed=seed)
    states = system.simulate(1e-3, 1e-3, seed=seed + 10**6, runs=QUERIES).state[::2]
    log = td.Log(path.time, path.state, path.reward)
    truth, ahead = system.value(states, 1 / horizon), integrated(partial(_rates, system, states))
    return Case(log, horizon, states, truth, period is None, ahead)


def exits(low, high, question, duration, period, seed):
    """An Ornstein-Uhlenbeck process, as sampled, until it leaves an interval."""
    path, other = (
        systems.OrnsteinUhlenbeck().simulate(duration, period, seed=s) for s in (seed, seed + 10**6)
    )
    edges = np.linspace(low, high, 1201)
    grid, pull = (edges[1:] + edges[:-1]) / 2, math.exp(-period)
    below = norm.cdf(edges, pull * grid[:, None], math.sqrt(1 - pull**2))
    earned = np.full(len(grid), period) if question == "time" else 1 - below[:, -1]
    truth = np.linalg.solve(np.eye(len(grid)) - np.diff(below), earned)
    x, others = path.state[:, 0], other.state[:, 0]
    states = np.random.default_rng(seed).choice(others[(low < others) & (others < high)], QUERIES)
    asked = {"reward": 1.0} if question == "time" else {"payoff": x >= high}
    log = td.Log(path.time, x, terminal=(x <= low) | (x >= high), **asked)

    def ahead(times):
        rows = np.round(np.divide(times, period)).astype(int)
        going, paid = (flowing(np.diff(below).dot, x, rows.max() + 1) for x in (grid**0, earned))
        curves = going * (question == "time"), paid.cumsum(axis=1) - paid
        return np.array([CubicSpline(grid, each[:, rows])(states) for each in curves])

    return Case(log, math.inf, states[:, None], np.interp(states, grid, truth), ahead=ahead)


def warped(warp, make, seed):
    """Another problem, read through an invertible map, which leaves its truth as it was."""
    case = make(seed)
    log = td.Log(case.log.time, np.column_stack(warp(*case.log.state.T)), case.log.reward)
    return replace(case, log=log, states=np.column_stack(warp(*case.states.T)))


def gauges(x, y, z):
    return np.exp(0.6 * x), y + np.sin(1.5 * x), np.arcsinh(2 * z)


def bent_gauges(x, y):
    return np.sinh(x), np.tanh(0.5 * y + 0.3 * x)


def regimes(pulls, levels, leaving, horizon, duration, period, seed):
    """dx = pull (level − x)dt + dW with r = x², in two logged regimes that switch between rows.

    `leaving` is each one's chance of a switch at a row. V is a quadratic in each regime.
    """
    pulls, levels, leaving = map(np.array, (pulls, levels, leaving))
    kept = np.exp(-pulls * period)
    shift, variance = levels * (1 - kept), (1 - kept**2) / (2 * pulls)
    switch = np.eye(2) + leaving[:, None] * [[-1, 1], [1, -1]]
    # Row k of a generator gives the rate of change of E xᵏ, in terms of 1, x and x².
    generators = [
        np.array([[0, 0, 0], [pull * level, -pull, 0], [1, 2 * pull * level, -2 * pull]])
        - np.eye(3) / horizon
        for pull, level in zip(pulls, levels, strict=True)
    ]
    generator = block_diag(*generators).T
    flow = expm(generator * period)
    earned = np.linalg.solve(generator, flow - np.eye(6)) @ np.tile([0, 0, 1], 2)
    quadratics = np.linalg.solve(np.eye(6) - flow @ np.kron(switch, np.eye(3)), earned)

    rows, rng = round(duration / period), np.random.default_rng(seed)
    path, other = (_switching(kept, shift, variance, leaving, rows, rng) for _ in range(2))
    states = rng.choice(other, QUERIES)
    powers = states[:, :1] ** np.arange(3)
    truth = np.sum(quadratics.reshape(2, 3)[states[:, 1].astype(int)] * powers, axis=1)

    def rates(grid):
        row = expm((generator + np.eye(6) / horizon) * period) @ np.kron(switch, np.eye(3))
        count = round(grid[-1] / period) + 1
        curves = flowing(row.dot, np.tile([0.0, 0, 1], 2), count).reshape(2, 3, -1)
        at_rows = np.einsum("np,npk->nk", powers, curves[states[:, 1].astype(int)])
        return CubicSpline(period * np.arange(count), at_rows, axis=1)(grid)

    log = td.Log(period * np.arange(rows), path, path[:, 0] ** 2)
    return Case(log, horizon, states, truth, ahead=integrated(rates))


@numba.njit
def _switching(kept, shift, variance, leaving, rows, rng):
    path, x, regime = np.empty((rows, 2)), 0.0, 0
    for row in range(-1000, rows):
        x = kept[regime] * x + shift[regime] + math.sqrt(variance[regime]) * rng.normal()
        regime ^= rng.random() < leaving[regime]
        path[max(row, 0)] = x, float(regime)
    return path


def walled(motion, walls, horizon, duration, period, seed):
    """A diffusion in one or two columns, reflected at each one's walls, which may be out of reach.

    `motion(x, y)` gives the drift of each column, the noise of each, and the reward.
    """
    size, rng, compiled = len(walls), np.random.default_rng(seed), _compiled(motion)
    low, high = np.resize(np.array(walls, float), (2, 2)).T
    start = np.clip(0.0, low, high)
    path, other = (
        _euler(compiled, start, low, high, round((time + 50) / gap), gap, rng)[-round(time / gap) :]
        for time, gap in ((duration, period), (QUERIES, 1.0))
    )
    log = td.Log(period * np.arange(len(path)), path[:, :size], motion(*path.T)[2])
    states = other[:, :size]
    ahead = integrated(lambda grid: _grid_rates(motion, walls, grid[1], len(grid))(states))
    return Case(log, horizon, states, _grid_value(motion, walls, horizon)(states), ahead=ahead)


_compiled = cache(numba.njit)


@numba.njit
def _euler(motion, start, low, high, rows, period, rng):
    path, x, steps = np.empty((rows, 2)), start.copy(), round(period / EULER_STEP)
    for row in range(rows):
        for _ in range(steps):
            drift, noise, _ = motion(x[0], x[1])
            for k in range(len(drift)):
                x[k] += drift[k] * period / steps + noise[k] * rng.normal(
                    0, (period / steps) ** 0.5
                )
                x[k] = min(max(x[k], 2 * low[k] - x[k]), 2 * high[k] - x[k])
        path[row] = x
    return path


def _on_grid(motion, walls):
    """The cells' centres, the reward there, and −𝒜 by central differences."""
    cells = 4000 if len(walls) == 1 else 300
    axes = [low + (high - low) * (np.arange(cells) + 0.5) / cells for low, high in walls]
    nodes = np.meshgrid(*axes, indexing="ij")
    drift, noise, reward = motion(nodes[0].ravel(), nodes[-1].ravel())
    index = np.arange(len(reward)).reshape(nodes[0].shape)
    same = sparse.identity(index.size, format="csr")
    system = 0 * same
    for k, axis in enumerate(axes):
        width = axis[1] - axis[0]
        for side in (-1, 1):
            neighbour = index.take(np.arange(cells) + side, axis=k, mode="clip").ravel()
            rate = (noise[k] ** 2 / width + side * drift[k]) / (2 * width) * np.ones(index.size)
            system += sparse.diags(rate) @ (same - same[neighbour])
    return axes, reward, system


def _between_cells(axes, values):
    values = values.reshape(*map(len, axes), *values.shape[1:])
    return RegularGridInterpolator(axes, values, bounds_error=False, fill_value=None)


@cache
def _grid_value(motion, walls, horizon):
    axes, reward, system = _on_grid(motion, walls)
    return _between_cells(axes, spsolve(system + sparse.identity(len(reward)) / horizon, reward))


@lru_cache(1)
def _grid_rates(motion, walls, step, count):
    """By an implicit rule of second order that damps the stiffest modes."""
    axes, reward, system = _on_grid(motion, walls)
    share = 1 - math.sqrt(0.5)
    solve = splu((sparse.identity(len(reward)) + share * step * system).tocsc()).solve

    def flow(values):
        return solve(values + (1 / share - 1) * (solve(values) - values))

    return _between_cells(axes, flowing(flow, reward, count))


def sliding(x, _):
    return (-np.sign(x),), (1.2,), np.abs(x - 0.5)


def rubbing_spring(x, y):
    return (y - 0.3 * x, -x - 0.8 * np.sign(y)), (0.5, 1.2), x**2 + 0.5 * y**2


def washboard(x, _):
    return (-0.3 * x - 1.5 * np.sin(3 * x),), (1.0,), x + np.cos(x)


def egg_box(x, y):
    return (-0.4 * x - np.sin(2 * x + y), -0.4 * y - np.sin(2 * y)), (1.0, 1.0), x + np.sin(y)


def reservoir(x, _):
    return (-0.3,), (1.0,), (x - 1) ** 2


def two_tanks(x, y):
    return (0.6 - np.sqrt(x), np.sqrt(x) - 1.2 * np.sqrt(y)), (0.7, 0.5), x + y**2


def saturating(x, _):
    return (-1.5 * np.tanh(2 * x),), (1 + 0.4 * np.tanh(x),), np.log1p(x**2)


def limited_servo(x, y):
    return (-np.tanh(2 * (x - y)), -np.tanh(y)), (0.4 + 0.4 / (1 + y**2), 0.7), (x - y) ** 2 + x


def spring(frequency, damping):
    return np.array([[-0.3, frequency], [-frequency, -damping]])


def tangle(size, seed):
    """A stable drift in which every column drives every other."""
    rng = np.random.default_rng(seed)
    mixing, turning = rng.normal(size=(2, size, size)) / math.sqrt(size)
    return -0.5 * np.eye(size) - 0.5 * mixing @ mixing.T + 0.5 * (turning - turning.T)


def squares(size):
    return [(axis, square) for axis in np.eye(size)]


def with_idle_columns(drift, count):
    return block_diag(drift, -np.diag(np.geomspace(0.3, 3, count)))


DEVELOPMENT = {
    "fine": partial(linear, -1, [(1, square)], 1, 2000, 0.005),
    "coarse": partial(linear, -1, [(1, square)], 2, 20_000, 0.5),
    "irregular": partial(linear, spring(2, 1), squares(1), 2, 4000, 0.1, irregular=True),
    "sensor noise": partial(linear, -1, [(1, square), (1, line)], 2, 2000, 0.01, noise=0.3),
    "hidden": partial(linear, spring(1, 0.5), [(1, square), (1, line)], 2, 5000, 0.05, seen=1),
    "threshold": partial(linear, -0.5, [(1, above_one)], 1, 4000, 0.05),
    "3-d wave": partial(linear, tangle(3, 0), [([1, 1], wave), ([0, 0, 0.5], line)], 1, 4000, 0.04),
    "4-d": partial(linear, tangle(4, 1), squares(4), 2, 4000, 0.05),
    "10-d": partial(linear, tangle(10, 2), squares(10), 1, 4000, 0.05),
    "irrelevant": partial(linear, with_idle_columns(spring(1, 1), 6), [(2, ramp)], 1, 4000, 0.05),
    "double well": partial(solved, systems.DoubleWell, 2, 4000, 0.05),
    "pendulum": partial(solved, systems.Pendulum, 2, 4000, 0.05),
    "jumps": partial(solved, systems.JumpDiffusion, 1, 4000, 0.05),
    "queue": partial(solved, systems.Queue, 5, 30_000, None),
    "exit time": partial(exits, -1.5, 2, "time", 5000, 0.05),
    "hitting": partial(exits, -1, 1.5, "chance", 5000, 0.05),
    "warped": partial(
        warped, bent_gauges, partial(linear, spring(1, 1), [(1, square), (1, line)], 1, 4000, 0.05)
    ),
    "dry friction": partial(walled, sliding, ((-12, 12),), 2, 4000, 0.05),
    "periodic": partial(walled, egg_box, ((-8, 8), (-8, 8)), 2, 4000, 0.05),
    "regimes": partial(regimes, (0.5, 2), (1, -0.5), (0.01, 0.02), 2, 4000, 0.05),
    "walls": partial(walled, reservoir, ((0, 3),), 1, 3000, 0.05),
    "saturating": partial(walled, limited_servo, ((-7, 7), (-7, 7)), 1, 4000, 0.05),
}

REPORT = {
    "fine": partial(linear, spring(1.5, 0.8), [(1, line), ([0, 1], square)], 1, 1500, 0.004),
    "coarse": partial(linear, -0.7, [(1, square), (2, line)], 3, 20_000, 0.8),
    "irregular": partial(linear, -1.5, [(0.7, growth)], 1, 5000, 0.1, irregular=True),
    "sensor noise": partial(linear, spring(1, 1), squares(2), 1, 3000, 0.02, noise=0.2),
    "hidden": partial(
        linear, tangle(3, 3), [([1, 0, 1], square), (1, line)], 1, 5000, 0.05, seen=2
    ),
    "threshold": partial(linear, spring(1, 1), [([1, 0.5], above_one)], 2, 5000, 0.05),
    "2-d wave": partial(linear, tangle(2, 4), [(1.5, wave), ([0, 1], ramp)], 0.5, 2000, 0.02),
    "6-d": partial(linear, tangle(6, 5), [*squares(3), (np.ones(6), line)], 2, 3000, 0.05),
    "10-d": partial(linear, tangle(10, 6), [(np.ones(10) / 3, square), (1, line)], 1, 5000, 0.05),
    "irrelevant": partial(linear, with_idle_columns(-1, 7), [(1, square)], 2, 3000, 0.05),
    "double well": partial(solved, partial(systems.DoubleWell, 0.6), 5, 8000, 0.1),
    "pendulum": partial(solved, partial(systems.Pendulum, 0.8, 1.2), 1, 3000, 0.03),
    "jumps": partial(solved, partial(systems.JumpDiffusion, 0.7, 0.6, 0.5, 1.0), 2, 5000, 0.1),
    "queue": partial(solved, partial(systems.Queue, 0.8, 1.0, 30), 10, 40_000, None),
    "exit time": partial(exits, -2.5, 1.2, "time", 8000, 0.1),
    "hitting": partial(exits, -1.8, 0.8, "chance", 4000, 0.02),
    "warped": partial(
        warped, gauges, partial(linear, tangle(3, 7), [*squares(2), (1, line)], 1, 4000, 0.04)
    ),
    "dry friction": partial(walled, rubbing_spring, ((-6, 6), (-6, 6)), 2, 4000, 0.05),
    "periodic": partial(walled, washboard, ((-10, 10),), 3, 6000, 0.05),
    "regimes": partial(regimes, (1.5, 0.4), (-1, 0.5), (0.012, 0.006), 1, 3000, 0.04),
    "walls": partial(walled, two_tanks, ((0, 6), (0, 6)), 2, 4000, 0.04),
    "saturating": partial(walled, saturating, ((-10, 10),), 1, 3000, 0.03),
}
