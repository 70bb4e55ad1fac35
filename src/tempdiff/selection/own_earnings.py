"""Whether the reward says anything that the readings do not."""

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases import Polynomial
from ..estimation.echo import regress
from .cross_validation import CrossValidation
from .dictionary import MOST_CROSSED
from .series import Series, beyond, is_gain, steadied

_ROWS = 600
_NEGLIGIBLE = 1e-4  # of the reward's variance
_ALIKE = 0.4  # of what a polynomial leaves


def reward_has_news(validation: CrossValidation, numeric: list[int]) -> bool:
    """What a polynomial leaves of a function of the readings is alike at like readings."""
    steps, sample = validation.steps, validation.sample
    rows = steps.first_row[sample_indices(len(steps), _ROWS)]
    states, rates = steps.rows.state[rows], steps.rows.reward[rows]
    columns = [*numeric[:MOST_CROSSED], *sample.labelled]
    if not columns:
        return bool(np.ptp(rates))
    features = Polynomial(2 if len(columns) ** 2 < len(rows) / 5 else 1, columns=columns)
    design = features.place(sample)(states)
    fitted = design @ regress(design, rates)
    left = rates - fitted
    if left.var() <= _NEGLIGIBLE * rates.var():
        return False
    neighbours = _nearest(sample.standardise(states)[:, columns])
    # Among many columns no row is near another, but the reward may follow a single index.
    differences = (left - left[neighbours], np.diff(left[np.argsort(fitted)]))
    return bool(min(np.mean(each**2) for each in differences) / 2 > _ALIKE * left.var())


def reward_foretells(series: Series, present: Floats) -> bool:
    """Whether the reward, the last column, says more of the next row than the `present` does."""
    products = series.products([present, series.table[:, -1:]], [series.table])
    products = beyond(products, present.shape[1])
    total = steadied(products.sum(axis=0))
    rest = total - products
    slopes = rest[:, 0, 1:] / rest[:, 0, :1]
    gains = slopes * (2 * products[:, 0, 1:] - slopes * products[:, 0, :1])
    return is_gain(gains @ (1 / np.diag(total)[1:]))


def _nearest(points: Floats) -> Ints:
    distances = np.sum(points**2, axis=1) - 2 * points @ points.T
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances.argmin(axis=1))
