"""Each column's share of the skill, by how much shuffling it spoils held-out forecasts."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..arrays import Floats

_ALIKE = 0.95  # the correlation from which two columns count as copies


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
        # A fit may lean on the small difference of two copies, which shuffling one blows up.
        # So copies get what they are worth together, divided as their own harms are.
        for names in _copies(states, used):
            together = max(loss([k for name in names for k in used[name]]) - least, 0.0)
            apart = sum(harms[name] for name in names) or 1.0
            harms |= {name: together * harms[name] / apart for name in names}
    total = sum(harms.values()) or 1.0
    shares = {name: harms.get(name, 0.0) / total for name in groups}
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def _copies(states: Floats, groups: dict[str, list[int]]) -> list[list[str]]:
    """The sets of two or more groups that are linked by columns that are all but the same."""
    centred = states - states.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    members = np.array([np.isin(np.arange(states.shape[1]), each) for each in groups.values()])
    linked = members @ (np.abs(centred.T @ centred) > _ALIKE) @ members.T
    labels, names = np.arange(len(groups)), np.array(list(groups))
    for one, other in np.argwhere(np.triu(linked, 1)):
        labels[labels == labels[other]] = labels[one]
    return [names[labels == k].tolist() for k in np.flatnonzero(np.bincount(labels) > 1)]
