"""The automatic fit beside deeptime's Markov models of 200 cells, on the Müller-Brown potential.

The peer gets two more cells, for the start's disc and the goal's, and the better of its reversible
and plain estimators for each question, picked in hindsight. Errors of the passage time and the
equilibrium share are RMS errors of their logarithms.
"""

import argparse

import numpy as np
from deeptime.clustering import KMeans
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.msm import MaximumLikelihoodMSM
from kinds import slow

CELLS = 200
QUESTIONS = [
    "Passage time, error in ratio",
    "Equilibrium share, error in ratio",
    "Committor, RMS error",
    "Committors of 1e-4 to 1e-2 that are off by over 3 times",
]


def markov_model(seed, reversible):
    """Its passage time, share and committors."""
    paths = slow.paths(seed)
    points = paths.reshape(-1, 2)
    clusters = KMeans(CELLS, fixed_seed=seed + 1, n_jobs=1).fit_fetch(points[::5])

    def cells(points):
        discs = [slow.near(points, slow.START), slow.near(points, slow.GOAL)]
        return np.select(discs, [CELLS, CELLS + 1], clusters.transform(points)).astype(np.int32)

    visits = cells(points)
    counts = TransitionCountEstimator(1, "sliding").fit_fetch(list(visits.reshape(len(paths), -1)))
    model = MaximumLikelihoodMSM(reversible=reversible).fit_fetch(counts.submodel_largest())
    kept = model.count_model.state_symbols
    start, goal = np.searchsorted(kept, [[CELLS], [CELLS + 1]])
    on_right = np.bincount(visits, ~slow.on_the_left(points))[kept] / np.bincount(visits)[kept]
    committors = np.zeros(CELLS + 2)
    committors[kept] = model.committor_forward(start, goal)
    return (
        slow.PERIOD * model.mfpt(start, goal),
        model.stationary_distribution @ on_right,
        committors[cells(slow.committor_states())],
    )


def ours(seed):
    time, share, committors = (f(seed).estimate for f in (slow.passage, slow.share, slow.committor))
    return time.item(), share.item(), committors


def errors(answers):
    times, shares, committors = map(np.array, zip(*answers, strict=True))
    exact = slow.exact("committor")(slow.committor_states())
    ratios = (committors / exact)[:, (exact > 1e-4) & (exact < 1e-2)]
    misses = (
        np.log(times / slow.exact("time")(slow.START)),
        np.log(shares / slow.exact_share()),
        committors - exact,
    )
    return [
        *(np.sqrt(np.mean(each**2)) for each in misses),
        np.mean((ratios < 1 / 3) | (ratios > 3)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=[5000, 5012], metavar=("FROM", "TO"))
    seeds = range(*parser.parse_args().seeds)
    theirs = [errors([markov_model(s, reversible) for s in seeds]) for reversible in (True, False)]
    print("| Question | tempdiff | Markov model |\n|---|---|---|")
    for question, *row in zip(QUESTIONS, errors(map(ours, seeds)), np.min(theirs, 0), strict=True):
        print(f"| {question} |", " | ".join(f"{each:.2g}" for each in row), "|")


if __name__ == "__main__":
    main()
