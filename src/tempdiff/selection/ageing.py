"""What V's tail may miss, when runs are cut and something that the state omits lasts or grows.

A cut run is taken to go on like any other at its state. The later halves of the runs test that.
"""

import numpy as np

from ..arrays import Floats, sample_indices
from ..bases import Features
from ..estimation import Estimate
from .cross_validation import CrossValidation
from .tuning import AGEING_MARGINS, CENSORED

_GROUPS, _RUNS_INSPECTED = 20, 20_000


def ageing_bias(validation: CrossValidation, features: Features, value: Floats) -> list[Floats]:
    """Bias terms for a change with the run's age, and for a lasting difference between runs."""
    if validation.share_unseen <= CENSORED:
        return []
    steps, watched = validation.steps, validation.watched
    time, born = steps.rows.time, np.full(len(steps.rows), np.inf)
    np.minimum.at(born, watched.cut, time[watched.rows])
    age = time[watched.rows] - born[watched.cut]
    half = max(float(np.median(age)), 1e-300)
    # Each run's first step, and its first in the late half.
    first = np.full(len(born), -1)
    first[watched.cut[age == 0]] = np.flatnonzero(age == 0)
    late = np.flatnonzero(age >= half)
    late = late[np.unique(watched.cut[late], return_index=True)[1]]
    if len(late) < 2 * _GROUPS:
        return []
    runs = watched.take(late[sample_indices(len(late), _RUNS_INSPECTED)])
    rows = (
        watched.rows[first[runs.cut]],
        runs.rows,
        np.where(runs.unseen > 0, runs.cut, runs.rows),
    )
    early, middle, last = (features.combine(steps.rows.state[each], value) for each in rows)
    errors, seen = runs.seen + runs.unseen * last - middle, 1 - runs.unseen
    if np.count_nonzero(seen) < _GROUPS:
        return []

    # The late halves lead the typical row by less than the unseen part does.
    reach = steps.duration.sum() / np.sum(1 - steps.decay) / half
    margin = float(np.clip(reach, *AGEING_MARGINS))

    def significant(z: Floats) -> float:
        """The error of V for each unit of z, were it to last."""
        ratio = Estimate.of_ratio(z * errors, z * z * seen, np.arange(len(z)) % _GROUPS)
        return ratio.value.item() * ratio.evidence(margin=margin)

    constant, level, spread = np.eye(len(value))[0], float(middle.mean()), float(middle.std())
    change = abs(significant(np.ones(len(runs)))) * (1 + reach)
    change = min(change, abs(level) + spread)
    shape = value / level if validation.is_positive and level > 0 else constant
    lasting = significant(early - early.mean()) if early.std() > 1e-6 * abs(level) else 0.0
    terms = (change * shape, min(abs(lasting), 1.0) * (value - level * constant))
    return [validation.share_unseen * term for term in terms if term.any()]
