"""Each kind of work beside its fastest peer, from raw arrays to the first values, in float64.

A peer is timed at its best of a few chunk sizes. The gap is between the two answers, as a share
of their spread.
"""

import argparse
from functools import partial
from itertools import product

import jax_peers
import numpy as np
from deeptime.covariance import Covariance
from scipy.interpolate import NdBSpline
from scipy.sparse import diags_array
from scipy.sparse.linalg import spsolve
from sklearn.metrics.pairwise import rbf_kernel
from timing import best_seconds

import tempdiff as td
from tempdiff import systems

RATE, PERIOD, WIDTH, GAIN = 0.5, 0.01, 1.0, 0.002
CHUNKS = (1024, 4096, 16384)


def simulate(rows, period=PERIOD):
    log = systems.CATALOGUE["linear"]().simulate(rows * period, period)
    return log.time, log.state / log.state.std(axis=0), log.reward


def scattered(count):
    return np.random.default_rng(0).normal(size=(count, 4))


def ours(learner, basis, **options):
    def fit(time, state, reward, queries):
        log = td.Log(time, state, reward)
        return learner(basis, discount_rate=RATE, **options).fit(log).value(queries)

    return fit


def automatic(time, state, reward, queries):
    return np.mean(
        td.fit(td.Log(time, state, reward), discount_rate=RATE).interval(queries), axis=0
    )


def jax_lstd(features):
    return [jax_peers.lstd(features, RATE, chunk) for chunk in CHUNKS]


def sklearn_and_deeptime(centers, chunk, _time, state, reward, queries):
    def features(x):
        return np.column_stack([np.ones(len(x)), rbf_kernel(x, centers, gamma=0.5 / WIDTH**2)])

    estimator = Covariance(lagtime=1, compute_c0t=True, bessels_correction=False)
    for first in range(0, len(state) - 1, chunk):
        rows = slice(first, first + chunk + 1)
        block = np.column_stack([features(state[rows]), reward[rows]])
        estimator.partial_fit((block[:-1], block[1:]))
    model, decay = estimator.fetch_model(), np.exp(-RATE * PERIOD)
    a = (decay * model.cov_0t - model.cov_00)[:-1, :-1]
    b = PERIOD / 2 * (model.cov_00 + decay * model.cov_0t)[:-1, -1]
    return features(queries) @ np.linalg.solve(a, -b)


def scipy_splines(knots, chunk, time, state, reward, queries):
    padded, a, b = (np.pad(knots, 3, mode="edge"),) * 2, 0, 0

    def design(x):
        matrix = NdBSpline.design_matrix(x, padded, 3)
        matrix.resize(len(x), (len(knots) + 2) ** 2)
        return matrix

    for first in range(0, len(time) - 1, chunk):
        rows = slice(first, first + chunk + 1)
        phi, gap, r = design(state[rows]), np.diff(time[rows]), reward[rows]
        decay, before = np.exp(-RATE * gap), phi[:-1]
        a = a + before.T @ (diags_array(decay) @ phi[1:] - before)
        b = b + before.T @ (gap * (r[:-1] + decay * r[1:]) / 2)
    ridge = diags_array(np.full(len(b), 1e-10 * np.abs(a.diagonal()).max()))
    return design(queries) @ spsolve((a - ridge).tocsc(), -b)


def races(rows):
    """Each is a name, the data, our function, and the peer's function at each setting."""
    time, state, reward = data = simulate(rows)
    few, flat = [column[: rows // 4] for column in data], (time, state[:, :2].copy(), reward)
    grid = np.array(list(product(np.linspace(-2, 2, 4), repeat=4)))
    knots = np.linspace(-1.01, 1.01, 12) * np.abs(flat[1]).max()
    for name, centers, part in [
        ("64 Gaussians", scattered(64), data),
        ("256 Gaussians", scattered(256), few),
        ("256 Gaussians on a grid", grid, few),
    ]:
        basis, features = td.Gaussian(centers, WIDTH), jax_peers.gaussians(centers, WIDTH)
        yield f"CT-LSTD, {name}; JAX", part, ours(td.CTLSTD, basis), jax_lstd(features)
        if centers is not grid:
            flow, direct = ours(td.CTLSPE, basis), ours(td.CTLSTD, basis)
            yield f"CT-LSPE, {name}; our CT-LSTD", part, flow, [direct]
            plain = ours(td.CTTD, basis, plain=True, learning_rate=GAIN)
            scans = [jax_peers.td(features, RATE, GAIN, chunk) for chunk in (0, 1024, 8192)]
            yield f"Plain CT-TD, {name}; rlax", part, plain, scans
            yield f"Default CT-TD, {name}; rlax", part, ours(td.CTTD, basis), scans
    quartic = ours(td.CTLSTD, td.Polynomial(4))
    yield "CT-LSTD, 70 monomials; JAX", data, quartic, jax_lstd(jax_peers.monomials(4))
    sparse = [partial(scipy_splines, knots, chunk) for chunk in (16384, 131072)]
    yield "CT-LSTD, 196 tensor splines; SciPy", flat, ours(td.CTLSTD, td.Spline(knots)), sparse
    centers = scattered(64)
    bumps = ours(td.CTLSTD, td.Gaussian(centers, WIDTH))
    covariance = [partial(sklearn_and_deeptime, centers, chunk) for chunk in CHUNKS[1:]]
    yield "CT-LSTD, 64 Gaussians; scikit-learn and deeptime", data, bumps, covariance
    one_fit = jax_lstd(jax_peers.gaussians(centers, WIDTH))
    yield "`td.fit`, finely sampled; one JAX fit", simulate(4 * rows, 0.001), automatic, one_fit


def show(name, rows, our_seconds, peer_seconds, gap):
    cells = [f"{rows / seconds / 1e6:.2f}" for seconds in (our_seconds, peer_seconds)]
    print(f"| {name} | {rows:,} | {' | '.join(cells)} | {peer_seconds / our_seconds:.2f} | {gap} |")


def race_to_evaluate(rows):
    time, state, reward = simulate(rows)
    centers = scattered(64)
    value = td.fit(td.Log(time, state, reward), 2, basis=td.Gaussian(centers, WIDTH))
    level, weights = value.coefficients[0], value.coefficients[1:]

    def peer(chunk):
        parts = (state[first : first + chunk] for first in range(0, rows, chunk))
        kernels = (rbf_kernel(part, centers, gamma=0.5 / WIDTH**2) for part in parts)
        return level + np.concatenate([kernel @ weights for kernel in kernels])

    gap = np.std(peer(4096) - value(state)) / np.std(value(state))
    peer_seconds = min(best_seconds(partial(peer, chunk)) for chunk in CHUNKS)
    name = "Evaluating V, 64 Gaussians; scikit-learn"
    show(name, rows, best_seconds(lambda: value(state)), peer_seconds, f"{gap:.0e}")


def race_to_update(rows):
    from swifttd import SwiftTDNonSparse  # built from source, so not in the bench extra

    time, state, reward = simulate(rows)
    basis = td.Gaussian(scattered(64), WIDTH)
    table = list(zip(time.tolist(), state, reward.tolist(), strict=True))
    # The peer is handed its features ready-made, in the form that it reads fastest.
    features = basis.fit(state).features(state)[:, 1:].tolist()

    def online():
        learner = td.CTTD(basis, discount_rate=RATE)
        for t, x, r in table:
            learner.update(t, x, r)
        return learner.value

    def peer():
        learner = SwiftTDNonSparse(64, 0.0, 1e-3, 0.995, 1e-5, 0.1, 0.999, 1e-3, 1e-10)
        for phi, (_, _, r) in zip(features, table, strict=True):
            learner.step(phi, r)

    show(
        "`update` calls, 64 Gaussians; SwiftTD", rows, best_seconds(online), best_seconds(peer), ""
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--only", default="", help="run the races with this in their names")
    arguments = parser.parse_args()
    print("| Work; peer | Rows | Ours, million a second | Peer's | Ratio | Gap |")
    print("|---" * 6 + "|")
    for name, data, our_fit, peer_fits in races(arguments.rows):
        if arguments.only in name:
            inputs = (*data, data[1][:: len(data[1]) // 1000].copy())
            answer = our_fit(*inputs)
            gap = np.std(answer - peer_fits[0](*inputs)) / np.std(answer)
            peer_seconds = min(best_seconds(partial(fit, *inputs), 2) for fit in peer_fits)
            our_seconds = best_seconds(partial(our_fit, *inputs))
            show(name, len(data[0]), our_seconds, peer_seconds, f"{gap:.0e}")
    if arguments.only in "Evaluating":
        race_to_evaluate(arguments.rows // 2)
    if arguments.only in "update":
        race_to_update(arguments.rows // 10)


if __name__ == "__main__":
    main()
