"""With no discount, a state that never ends has no value, and makes A singular."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import LogError
from ..steps import Feed
from .moments import Moments

_HORIZON_IN_LOGS = 1e5
CHANCE_NOTICED = 1e-4  # an ordinary state's lifetime is at most the log's, a tenth of this


@dataclass(frozen=True)
class Trapped:
    coefficients: Floats  # of V, which is right wherever the run is sure to end
    chance: Floats  # the coefficients of the chance of never ending


def require_endings(feed: Feed) -> None:
    if feed.target.endless and not feed.survey.endings:
        raise LogError(
            "the horizon is endless, but no run ends: mark the rows where runs end with "
            "terminal (--terminal), or use average_reward (tempdiff average)"
        )


def find_trap(moments: Moments) -> Trapped | None:
    """Discount over a horizon far longer than the log, and see whose lifetime fills it.

    That needs G, whose null directions are left out here rather than penalised.
    """
    scale = np.sqrt(np.diag(moments.gram))
    scale[scale < 1e-8 * scale[0]] = np.inf
    variances, axes = np.linalg.eigh(moments.gram / np.outer(scale, scale))
    kept = variances > 1e-8
    whitening = axes[:, kept] / np.sqrt(variances[kept]) / scale[:, None]
    rate = 1 / (_HORIZON_IN_LOGS * moments.duration)
    matrix = rate * np.eye(kept.sum()) - whitening.T @ moments.a @ whitening
    targets = whitening.T @ np.column_stack([moments.b, rate * moments.gram[0]])
    value, chance = np.linalg.solve(matrix, targets).T
    if chance @ chance < CHANCE_NOTICED**2 * moments.duration:
        return None
    return Trapped(whitening @ value, whitening @ chance)
