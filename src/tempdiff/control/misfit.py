"""How far two estimates of V at the same states are apart, beyond chance."""

import math

import numpy as np

from ..estimation import Estimate

_MARGIN = 3.0  # standard deviations: lower than for changing the basis, since it only widens


def steadied(gap: Estimate) -> Estimate:
    """A rich fit is wild at a few outlying states, which would drown what it shows elsewhere."""
    variances = np.sum(gap.deviations**2, axis=1) + 1e-300
    weights = np.minimum(np.quantile(variances, 0.75) / variances, 1) ** 0.5
    return gap.map(lambda fits: fits * weights)


def misfit(gap: Estimate) -> float:
    """The gap's RMS size less its noise's, or 0 if chance explains it."""
    steady = steadied(gap)
    if not steady.excess(None, _MARGIN):
        return 0.0
    return math.sqrt(steady.size() * steady.excess(None, 0.0) / len(gap.value))
