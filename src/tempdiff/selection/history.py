"""Which smoothed copies of the readings help to forecast returns."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints
from ..steps import Feed, Filter
from ..steps.past.means import RunningMeans
from .cross_validation import CrossValidation

_MEMORIES_TRIED = 8
_MOST_COPIES = 24
_WORTHWHILE = 0.99


def choose_history(validation: CrossValidation, feed: Feed, numeric: list[int]) -> Filter | None:
    """Add up to two memories, one at a time, while they cut a simple regression's held-out loss."""
    rows, returns, folds = validation.known_returns
    if len(np.unique(folds)) < 3 or not numeric:
        return None
    states, smoothed = validation.steps.rows.state[rows], tuple(sorted(numeric[:_MOST_COPIES]))
    gap = feed.survey.duration / feed.buffer.received
    memories = np.geomspace(gap, max(3 * validation.folded.memory, 30 * gap), _MEMORIES_TRIED)

    def running_means(memory: float) -> Floats:
        filtered = replace(
            feed, filter=Filter.of(feed.columns).adding(RunningMeans(smoothed, (memory,)))
        )
        return np.asarray(filtered.collect().rows.state[rows, states.shape[1] :])

    copies = {memory: running_means(memory) for memory in memories.tolist()}

    def loss(chosen: list[float]) -> float:
        inputs = np.hstack([states[:, smoothed], *map(copies.__getitem__, chosen)])
        return _held_out_loss(inputs, returns, folds)

    chosen: list[float] = []
    for _ in range(min(2, _MOST_COPIES // len(smoothed))):
        best = min((m for m in copies if m not in chosen), key=lambda m: loss([*chosen, m]))
        if loss([*chosen, best]) > _WORTHWHILE * loss(chosen):
            break
        chosen.append(best)
    return (
        Filter.of(feed.columns).adding(RunningMeans(smoothed, tuple(sorted(chosen))))
        if chosen
        else None
    )


def _held_out_loss(inputs: Floats, returns: Floats, folds: Ints) -> float:
    """The better of a linear regression's and, for few inputs, a quadratic one's."""
    spread = inputs.std(axis=0)
    inputs = (inputs - inputs.mean(axis=0)) / np.where(spread > 0, spread, 1.0)
    left, right = np.triu_indices(inputs.shape[1] if inputs.shape[1] <= 9 else 0)
    table = np.column_stack(
        [returns - returns.mean(), np.ones(len(inputs)), inputs, inputs[:, left] * inputs[:, right]]
    )
    sums = np.array([table[folds == fold].T @ table[folds == fold] for fold in np.unique(folds)])
    rest, losses = sums.sum(axis=0) - sums, []
    for size in {2 + inputs.shape[1], table.shape[1]}:
        gram = rest[:, 1:size, 1:size] + 1e-5 * len(table) * np.eye(size - 1)
        weights = np.insert(-np.linalg.solve(gram, rest[:, 1:size, :1])[..., 0], 0, 1.0, axis=1)
        losses.append(float(np.einsum("ki,kij,kj->", weights, sums[:, :size, :size], weights)))
    return min(losses)
