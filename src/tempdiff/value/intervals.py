"""From a standard error to an interval."""

import math

from ..errors import LogError


def standard_errors(level: float, folds: int) -> float:
    """How many of them a two-sided interval reaches, when they come from this many folds."""
    from scipy.special import stdtrit  # slow to import, and only needed here

    if not 0 < level < 1:
        raise LogError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return float(stdtrit(folds - 1, (1 + level) / 2)) if folds > 1 else math.inf
