"""Each column's share of the skill, by how much shuffling it spoils held-out forecasts."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from ..arrays import Floats

_ALIKE = (0.95, 0.7)  # correlations: of near copies, and of several readings of one thing


def importances(
    states: Floats,
    outcomes: Floats,
    forecast: Callable[[Floats], Floats],
    groups: Mapping[str, Sequence[int]],
    skill: float | None = None,
) -> dict[str, float]:
    """Shares that add up to 1, the largest first, or all 0 if there is no skill.

    Args:
        states, outcomes: held-out rows, (n, d) and (n,).
        forecast: from such an array to (n,), each row by a fit that never saw that row.
        groups: the columns that are shuffled together under each name. One with none gets 0.
        skill: if it is known from more rows. By default it is measured on these.
    """
    order = np.random.default_rng(0).permutation(len(states))

    def loss(columns: Sequence[int]) -> float:
        shuffled = states.copy()
        shuffled[:, columns] = states[:, columns][order]
        return float(np.mean((forecast(shuffled) - outcomes) ** 2))

    used = {name: list(columns) for name, columns in groups.items() if len(columns)}
    harms = dict.fromkeys(used, 1.0)
    if not (loss([]) < outcomes.var() if skill is None else skill > 0):
        harms = {}
    elif len(used) > 1:
        least = loss([])
        harms = {name: max(loss(columns) - least, 0.0) for name, columns in used.items()}
        # Shuffling one of several like columns does too little if the fit averages them, and too
        # much if it takes their difference. So they divide what they are worth together.
        for names in dict.fromkeys(_alike(states, used)):
            together = max(loss([k for name in names for k in used[name]]) - least, 0.0)
            apart = sum(harms[name] for name in names) or 1.0
            harms |= {name: together * harms[name] / apart for name in names}
    total = sum(harms.values()) or 1.0
    shares = {name: harms.get(name, 0.0) / total for name in groups}
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _alike(states: Floats, groups: dict[str, list[int]]) -> Iterator[tuple[str, ...]]:
    """Sets of some of the groups that correlated columns link, the most closely linked first."""
    centred = states - states.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    members = np.array([np.isin(np.arange(states.shape[1]), each) for each in groups.values()])
    correlations = np.abs(centred.T @ centred)
    labels, names = np.arange(len(groups)), np.array(list(groups))
    for least in _ALIKE:
        for one, other in np.argwhere(np.triu(members @ (correlations > least) @ members.T, 1)):
            labels[labels == labels[other]] = labels[one]
        sizes = np.bincount(labels)
        for label in np.flatnonzero((sizes > 1) & (sizes < len(groups))):
            yield tuple(names[labels == label].tolist())
