"""Time CT-LSTD beside scikit-learn's RBF kernel feeding deeptime's covariance estimator."""

import argparse

import numpy as np
from deeptime.covariance import Covariance
from sklearn.metrics.pairwise import rbf_kernel
from timing import best_seconds

import tempdiff as td
from tempdiff import systems

RATE, PERIOD, WIDTH = 0.5, 0.01, 1.5


def ours(time, state, reward, centers):
    learner = td.CTLSTD(td.Gaussian(centers, WIDTH), discount_rate=RATE)
    return learner.fit(td.Log(time, state, reward)).value(state[:1000])


def peer(state, reward, centers, chunk):
    def features(rows):
        bumps = rbf_kernel(state[rows], centers, gamma=0.5 / WIDTH**2)
        return np.column_stack([np.ones(len(bumps)), bumps, reward[rows]])

    estimator = Covariance(lagtime=1, compute_c0t=True, bessels_correction=False)
    for first in range(0, len(state) - 1, chunk):
        block = features(slice(first, first + chunk + 1))
        estimator.partial_fit((block[:-1], block[1:]))
    model, decay = estimator.fetch_model(), np.exp(-RATE * PERIOD)
    a = (decay * model.cov_0t - model.cov_00)[:-1, :-1]
    b = PERIOD / 2 * (model.cov_00 + decay * model.cov_0t)[:-1, -1]
    return features(slice(1000))[:, :-1] @ np.linalg.solve(a, -b)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    rows = parser.parse_args().rows
    log = systems.CATALOGUE["linear"]().simulate(rows * PERIOD, PERIOD)
    time, state, reward = log.time, log.state, log.reward
    centers = np.random.default_rng(0).normal(size=(64, state.shape[1]))

    answer = ours(time, state, reward, centers)
    gap = np.std(answer - peer(state, reward, centers, 8192)) / np.std(answer)
    our_seconds = best_seconds(lambda: ours(time, state, reward, centers))
    peer_seconds = min(
        best_seconds(lambda chunk=chunk: peer(state, reward, centers, chunk), repeats=1)
        for chunk in (1024, 4096, 16384)
    )
    print(f"CT-LSTD, 64 Gaussians, {rows:,} rows; the answers differ by {gap:.1e} of V's spread")
    print(f"  tempdiff                 {rows / our_seconds / 1e6:5.2f} million rows a second")
    print(f"  scikit-learn + deeptime  {rows / peer_seconds / 1e6:5.2f} million rows a second")
    print(f"  ratio                    {peer_seconds / our_seconds:5.2f}")


if __name__ == "__main__":
    main()
