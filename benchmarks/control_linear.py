"""`lqr` and `evaluate` against Riccati and Lyapunov solutions."""

import numpy as np
from scipy.linalg import expm, logm, solve_continuous_are, solve_continuous_lyapunov
from scipy.signal import dlsim

import tempdiff as td

# The diesel engine of Jiang and Jiang's Robust Adaptive Dynamic Programming.
DIESEL_A = np.array(
    [
        [-0.4125, -0.0248, 0.0741, 0.0089, 0, 0],
        [101.5873, -7.2651, 2.7608, 2.8068, 0, 0],
        [0.0704, 0.0085, -0.0741, -0.0089, 0, 0.0200],
        [0.0878, 0.2672, 0, -0.3674, 0.0044, 0.3962],
        [-1.8414, 0.0990, 0, 0, -0.0343, -0.0330],
        [0, 0, 0, -359, 187.5364, -87.0316],
    ]
)
DIESEL_B = np.array(
    [[-0.0042, 0.0064], [-1.0360, 1.5849], [0.0042, 0], [0.1261, 0], [0, -0.0168], [0, 0]]
)
DIESEL_Q = np.diag([100.0, 0, 0, 0, 0, 100])

PUSH = np.array([[0.0], [1.0]])
# For each plant: A, the gain that wrote the log, and three others to evaluate.
PLANTS = {
    "oscillator": ([[0, 1], [-1, -0.5]], [[0, 0]], ([[0.4, 0.8]], [[1, 1.5]], [[0, 0.3]])),
    "unstable": ([[0, 1], [1, 0.2]], [[2, 1.5]], ([[2.4, 2.6]], [[3, 2]], [[1.8, 1.8]])),
}
PERIOD, NOISE, RATE = 0.05, 0.5, 0.5


def optimal_gain(a, b, q, rate=0.0):
    """With R = I."""
    a, b = np.atleast_2d(a), np.atleast_2d(b)
    shifted = a - rate / 2 * np.eye(len(a))
    return b.T @ solve_continuous_are(shifted, b, np.atleast_2d(q), np.eye(b.shape[1]))


def relative_error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def diesel_log(seed, time=None):
    """The exact response to 100 sines on each input: a forced part, and the modes' transient."""
    time = np.arange(10_001) * 1e-3 if time is None else time
    forced, action = np.zeros((len(time), 6)), np.zeros((len(time), 2))
    for k, frequencies in enumerate(np.random.default_rng(seed).uniform(-50, 50, (2, 100))):
        waves = np.exp(1j * np.outer(time, frequencies))
        response = [
            np.linalg.solve(1j * w * np.eye(6) - DIESEL_A, DIESEL_B[:, k]) for w in frequencies
        ]
        forced += (waves @ response).imag
        action[:, k] = waves.imag.sum(axis=1)
    rates, modes = np.linalg.eig(DIESEL_A)
    amounts = np.linalg.solve(modes, [20, 5, 10, 2, -1, -2] - forced[0])
    state = forced + ((np.exp(np.outer(time - time[0], rates)) * amounts) @ modes.T).real
    cost = np.sum(state @ DIESEL_Q * state, axis=1) + np.sum(action**2, axis=1)
    return td.Log(time, state, cost, action=action, action_held=False)


def phibe_log(seed, hold, runs=16, rows=7):
    """dx = (−x + u/2)dt, sampled every 0.1, with a new action every `hold` rows."""
    random = np.random.default_rng(seed)
    action = random.uniform(-1, 1, (runs, rows)).repeat(hold, axis=1)[:, :rows]
    state = random.uniform(-3, 3, (runs, rows))
    for row in range(1, rows):
        state[:, row] = np.exp(-0.1) * state[:, row - 1] - np.expm1(-0.1) * action[:, row - 1] / 2
    time, run = np.tile(0.1 * np.arange(rows), runs), np.arange(runs).repeat(rows)
    return td.Log(time, state.ravel(), episode=run, action=action.ravel())


def noisy_log(a, gain, seed, rows=200_000, b=PUSH, period=PERIOD, noise=NOISE, sensors=0.0):
    """Exact samples of dx = (Ax + Bu)dt + noise dW, with u = −Kx + N(0, 4) held for each row."""
    a, gain, random = np.array(a, float), np.array(gain, float), np.random.default_rng(seed)
    size, inputs = b.shape
    held = expm(period * np.block([[a, b], [np.zeros((inputs, size + inputs))]]))
    f, g = held[:size, :size], held[:size, size:]
    van_loan = expm(period * np.block([[-a, noise**2 * np.eye(size)], [0 * a, a.T]]))
    root = np.linalg.cholesky(f @ van_loan[:size, size:])
    dither = 2 * random.standard_normal((rows, inputs))
    kicks = dither @ g.T + random.standard_normal((rows, size)) @ root.T
    misread = sensors * random.standard_normal((rows, size))
    kicks -= misread @ (g @ gain).T
    identity = np.eye(size)
    state = dlsim((f - g @ gain, identity, identity, 0 * identity, 1), kicks)[1] + misread
    action = dither - state @ gain.T
    cost = np.sum(state**2, axis=1) + np.sum(action**2, axis=1)
    return td.Log(period * np.arange(rows), state, cost, action=action)


def sensed_log(a, gain, seed, rows=200_000):
    """The controller and the log both read the state with an error of s.d. 0.1."""
    return noisy_log(a, gain, seed, rows, sensors=0.1)


def least_squares_gain(log):
    """The peer: regress each state on the row before, take the logarithm, and solve Riccati."""
    fitted = np.linalg.lstsq(np.hstack([log.state, log.action])[:-1], log.state[1:])[0].T
    drift = logm(np.vstack([fitted, [0, 0, 1]])).real / PERIOD
    return optimal_gain(drift[:2, :2], drift[:2, 2:], np.eye(2))


def lyapunov_matrix(a, gain, rate, b=PUSH, q=((1, 0), (0, 1))):
    gain = np.array(gain, float)
    closed = np.array(a) - b @ gain - rate / 2 * np.eye(len(b))
    return solve_continuous_lyapunov(closed.T, -np.array(q) - gain.T @ gain)


def lyapunov_value(a, gain, states):
    matrix = lyapunov_matrix(a, gain, RATE)
    return np.sum(states @ matrix * states, axis=1) + NOISE**2 * np.trace(matrix) / RATE


def linear_policy(gain):
    return lambda states: -states @ np.transpose(gain)


def unequal_runs(seed, runs=400, exploration=2.0, period=0.05):
    """dx = u dt + dW with cost x² + u², under u = −x plus exploration, in runs of 2 to 999 rows."""
    random, longest = np.random.default_rng(seed), 1000
    state, action = random.standard_normal((2, runs, longest))
    for row in range(longest):
        action[:, row] = exploration * action[:, row] - state[:, row]
        if row + 1 < longest:
            kick = np.sqrt(period) * state[:, row + 1]
            state[:, row + 1] = state[:, row] + period * action[:, row] + kick
    run, row = np.nonzero(np.arange(longest) < random.integers(2, longest, (runs, 1)))
    x, u = state[run, row], action[run, row]
    return td.Log(period * row, x, x**2 + u**2, run, action=u)


def report_noisy(name, a, logged, others):
    best = optimal_gain(a, PUSH, np.eye(2))
    ours, peer, gain_covered, errors, covered = [], [], [], [], []
    for seed in range(10):
        log = noisy_log(a, logged, seed)
        result, states = td.lqr(log, 1, 1), log.state[::200]
        ours.append(relative_error(result.gain, best))
        peer.append(relative_error(least_squares_gain(log), best))
        lower, upper = result.interval()
        gain_covered.append((lower <= best) & (best <= upper))
        for gain in others:
            value = td.evaluate(log, linear_policy(gain), discount_rate=RATE)
            truth, (lower, upper) = lyapunov_value(a, gain, states), value.interval(states)
            errors.append(relative_error(value(states), truth))
            covered.append(np.mean((lower <= truth) & (truth <= upper)))
    ours, peer = np.sqrt(np.mean(np.square([ours, peer]), axis=1))
    print(f"{name}: RMS gain error {ours:.3%}, least squares {peer:.3%}, ratio {ours / peer:.3f}")
    print(f"  the gain's 95% intervals cover {np.mean(gain_covered):.0%}")
    sensed = (sensed_log(a, logged, seed) for seed in range(10))
    gains = [(td.lqr(log, 1, 1).gain, least_squares_gain(log)) for log in sensed]
    squares = [[relative_error(gain, best) ** 2 for gain in pair] for pair in gains]
    ours, peer = np.sqrt(np.mean(squares, axis=0))
    print(f"  with noisy sensors: RMS gain error {ours:.2%}, least squares {peer:.2%}")
    for k, gain in enumerate(others):
        rms, worst = np.sqrt(np.mean(np.square(errors[k::3]))), max(errors[k::3])
        print(
            f"  evaluate K = {gain[0]}: RMS error {rms:.1%}, worst {worst:.1%}, "
            f"coverage {np.mean(covered[k::3]):.0%}"
        )


def main():
    best = optimal_gain(DIESEL_A, DIESEL_B, DIESEL_Q)
    errors = [relative_error(td.lqr(diesel_log(s), DIESEL_Q, 1).gain, best) for s in range(10)]
    print(f"diesel engine: relative gain error {np.median(errors):.1e}, worst {max(errors):.1e}")
    log = diesel_log(0)
    states = log.state[::50]
    for rate in (0.0, 0.5):
        matrix = lyapunov_matrix(DIESEL_A, best, rate, DIESEL_B, DIESEL_Q)
        origin = None if rate else np.zeros(6)
        value = td.evaluate(log, linear_policy(best), discount_rate=rate, equilibrium=origin)
        error = relative_error(value(states), np.sum(states @ matrix * states, axis=1))
        print(f"  evaluate its optimal gain at rate {rate}: error {error:.1e}")
    best = optimal_gain(-1, 0.5, 1, rate=1)
    for hold in (1, 2):
        gains = [td.lqr(phibe_log(s, hold), 1, 1, discount_rate=1).gain for s in range(10)]
        print(f"Optimal-PhiBE, held {hold}: worst gain error {np.abs(gains - best).max():.1e}")
    gains = [td.lqr(unequal_runs(s), 1, 1, discount_rate=1).gain for s in range(10)]
    print(f"unequal runs: gain {np.mean(gains):.4f}, s.d. {np.std(gains, ddof=1):.4f} (0.6180)")
    for name, plant in PLANTS.items():
        report_noisy(name, *plant)


if __name__ == "__main__":
    main()
