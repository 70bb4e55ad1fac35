"""Which smoothed copies of the readings help to forecast returns."""

import numpy as np

from ..arrays import Floats, Ints
from ..logs.log import Log
from ..value.history import History
from .study import Study
from .sums import leaving_out

_MEMORIES_TRIED = 8
_MOST_COPIES = 24
_WORTHWHILE = 0.99


def choose_history(study: Study, log: Log, numeric: list[int]) -> History | None:
    """Add up to two memories, one at a time, while they cut a simple regression's held-out loss."""
    rows, returns, folds = vars(study.known_returns).values()
    states, columns = study.rows.state[rows], log.columns
    if len(np.unique(folds)) < 3 or not numeric:
        return None
    smoothed = tuple(sorted(numeric[:_MOST_COPIES]))
    gap = float(study.steps.duration.sum()) / len(study.rows)
    memories = np.geomspace(gap, max(3 * study.memories[-2], 30 * gap), _MEMORIES_TRIED).tolist()
    copies = {
        memory: History(columns, smoothed, (memory,)).states(study.rows)[rows, states.shape[1] :]
        for memory in memories
    }

    def loss(chosen: list[float]) -> float:
        return _held_out_loss(
            np.hstack([states[:, smoothed], *map(copies.__getitem__, chosen)]), returns, folds
        )

    chosen: list[float] = []
    for _ in range(min(2, _MOST_COPIES // len(smoothed))):
        best = min((m for m in memories if m not in chosen), key=lambda m: loss([*chosen, m]))
        if loss([*chosen, best]) > _WORTHWHILE * loss(chosen):
            break
        chosen.append(best)
    return History(columns, smoothed, tuple(sorted(chosen))) if chosen else None


def _held_out_loss(inputs: Floats, returns: Floats, folds: Ints) -> float:
    """The better of a linear regression's and, for few inputs, a quadratic one's."""
    spread = inputs.std(axis=0)
    inputs = (inputs - inputs.mean(axis=0)) / np.where(spread > 0, spread, 1.0)
    left, right = np.triu_indices(inputs.shape[1] if inputs.shape[1] <= 9 else 0)
    table = np.column_stack(
        [returns - returns.mean(), np.ones(len(inputs)), inputs, inputs[:, left] * inputs[:, right]]
    )
    sums = np.array([table[folds == fold].T @ table[folds == fold] for fold in np.unique(folds)])
    rest, losses = leaving_out(sums)[:-1], []
    for size in {2 + inputs.shape[1], table.shape[1]}:
        gram = rest[:, 1:size, 1:size] + 1e-5 * len(table) * np.eye(size - 1)
        weights = np.pad(
            -np.linalg.solve(gram, rest[:, 1:size, :1])[..., 0], ((0, 0), (1, 0)), constant_values=1
        )
        losses.append(float(np.einsum("ki,kij,kj->", weights, sums[:, :size, :size], weights)))
    return min(losses)
