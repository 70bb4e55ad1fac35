"""Integrating along steps a rate that is not in the log, such as an advantage."""

import numpy as np

from ..arrays import Floats, Ints
from .kernels import discount_moments_of
from .records import Steps


def along_steps(steps: Steps, discount_rate: float, degree: int) -> tuple[Ints, Floats]:
    """Rows and weights, each (degree + 1, steps), for ∫e^{−γs} f ds: held, straight or curved.

    The parabola also runs through the next row, as the stepper's does for the reward. The first
    row stands in for a terminal one.
    """
    gap, rows = steps.duration, steps.rows
    m0, m1, m2 = gap * discount_moments_of(discount_rate * gap)
    last = np.where(steps.ended, steps.first_row, steps.last_row)
    if degree < 2:
        nodes, weights = [steps.first_row, last], [m0 - degree * m1, m1]
        return np.array(nodes[: degree + 1]), np.array(weights[: degree + 1])
    beyond = rows.time[steps.next_row] - rows.time[steps.last_row]
    curved = (gap > 0) & (2 * beyond >= gap) & ~rows.terminal[steps.next_row]
    beyond = np.where(curved, beyond, 1.0)
    bulge = curved * (m2 - m1) * gap / (beyond * (gap + beyond))
    weights = [m0 - m1 + bulge * beyond, m1 - bulge * (gap + beyond), bulge * gap]
    return np.array([steps.first_row, last, np.where(curved, steps.next_row, last)]), np.array(
        weights
    )


def across_windows(times: Floats) -> Floats:
    """For each row of times, the weights that integrate polynomials exactly across it."""
    length = times[:, -1:] - times[:, :1]
    degrees = np.arange(times.shape[1])[:, None]
    nodes = ((times - times[:, :1]) / length)[:, None, :]
    return np.asarray(np.linalg.solve(nodes**degrees, 1 / (degrees + 1.0))[..., 0] * length)
