"""What an experiment returns: numbers and their labels, from which tables and figures are made."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats


@dataclass(frozen=True)
class Panel:
    """Named series over one x. Each has a row for each seed, or one row if nothing is random.

    `reference` names the series, if any, that the others are to be read against.
    """

    title: str
    x_label: str
    y_label: str
    x: Floats
    series: dict[str, Floats]
    reference: str | None = None
    log_x: bool = True
    log_y: bool = True

    @property
    def seeds(self) -> int:
        return max(len(np.atleast_2d(rows)) for rows in self.series.values())

    def band(self, name: str) -> Floats:
        """The 10th percentile, the median and the 90th percentile over the seeds, as three rows."""
        return np.quantile(np.atleast_2d(self.series[name]), (0.1, 0.5, 0.9), axis=0)


@dataclass(frozen=True)
class Result:
    title: str
    setting: str
    panels: list[Panel]
