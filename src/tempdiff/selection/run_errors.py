"""What V may miss about runs, from something that the state omits.

It may grow with a run's age or last for all of it, and a cut run's tail takes in neither. Or it
may change from early runs to late ones.
"""

import numpy as np

from ..arrays import Bools, Floats
from ..estimation import Estimate, ValueEquation
from .cross_validation import CrossValidation
from .tuning import AGEING_MARGINS, COHORT_MARGIN

_GROUPS = 20
_APART = 0.3  # of V's spread: runs that start more alike say little of lasting differences


class RunErrors:
    """δ at each step, tested against what is known of its run. Results are bias terms."""

    def __init__(self, validation: CrossValidation, equation: ValueEquation, value: Floats) -> None:
        steps = validation.steps
        _, first, run = np.unique(validation.watched.run, return_index=True, return_inverse=True)
        values, changes = equation.changes(steps, value)
        time = steps.rows.time[steps.first_row]
        self.validation, self.group, self.errors = validation, run % _GROUPS, steps.reward + changes
        self.born, self.age, self.at_first = (
            time[first][run],
            time - time[first][run],
            values[first][run],
        )
        self.horizon = float(steps.duration.sum() / np.sum(1 - steps.decay))
        self.level, self.spread = float(values.mean()), float(values.std())
        in_ratio = validation.floor and validation.floor.level == 0 != self.level
        constant = np.eye(len(value))[0]
        self.unit = value / abs(self.level) if in_ratio else constant
        self.centred = value - self.level * constant

    def beyond_the_cut(self) -> list[Floats]:
        """For a change with age, and for a lasting difference between runs."""
        validation, duration = self.validation, self.validation.steps.duration
        half = float(np.average(self.age + duration / 2, weights=duration))
        margin, terms = float(np.clip(self.horizon / half, *AGEING_MARGINS)), []
        if not validation.frontier:
            # The unseen part lies this far beyond the typical row. Half is a standard error.
            change = self._slope(self.age, margin) * (half + self.horizon) / 2
            terms.append(min(change, abs(self.level) + self.spread) * self.unit)
        if (apart := self.at_first.std()) > _APART * self.spread + 1e-6 * abs(self.level):
            lasting = self._slope(self.at_first, margin, self.age > half / 2) * apart / self.spread
            terms.append(min(lasting, 1.0) * self.centred)
        return [validation.share_unseen * term for term in terms if term.any()]

    def between_cohorts(self) -> list[Floats]:
        """For a trend in the runs' first times, up to the latest of them."""
        ahead = self.born.max() - np.average(self.born, weights=self.validation.weights)
        change = self._slope(self.born, COHORT_MARGIN) * ahead / 2
        return [change * self.unit] if change else []

    def _slope(self, z: Floats, margin: float, counted: Bools | bool = True) -> float:
        """V's error for each unit of z, were it to last, as far as chance does not explain it."""
        weights = counted * self.validation.weights
        exposure = weights * self.validation.steps.duration / self.horizon
        if self.group.max() + 1 < _GROUPS or not (exposure.any() and np.ptp(z)):
            return 0.0
        z = z - z @ exposure / exposure.sum()
        slope = Estimate.of_ratio(weights * z * self.errors, z * z * exposure, self.group)
        return abs(float(slope.value[0])) * slope.evidence(margin=margin)
