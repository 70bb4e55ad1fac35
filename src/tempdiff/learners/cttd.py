"""CT-TD, the paper's Algorithm 2. The recursion comes first, and then what we add to it."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..compiled import compiled
from .stochastic import Batch, Stochastic


@compiled
def ct_td(c: Floats, alpha: float, phi: Floats, d_phi: Floats, R: float) -> float:
    """One step of dc = α φ δ, in place, which returns δ.

    δ = dV − γV dt + r dt. Over a step that is (βφ' − φ)ᵀc + R, and `d_phi` is βφ' − φ.
    """
    delta = R
    for k in range(len(c)):
        delta += d_phi[k] * c[k]
    for k in range(len(c)):
        c[k] += alpha * delta * phi[k]
    return delta


@compiled
def plain_steps(c: Floats, alphas: Floats, phis: Floats, differences: Floats) -> None:
    for step in range(len(alphas)):
        ct_td(c, alphas[step], phis[step], differences[step], differences[step, len(c)])


# What we add. `Stochastic` prepares the gains, and the preconditioned directions in place of φ.


@compiled
def averaged_steps(
    c: Floats,
    alphas: Floats,
    directions: Floats,
    differences: Floats,
    level: Floats,
    shares: Floats,
    weighted_sum: Floats,
) -> None:
    """The level of V is −`level`·(c, 1), and `shares` of each iterate go into the weighted sum."""
    size = len(c)
    minus_level = level[size] + np.sum(level[:size] * c)
    for step in range(len(alphas)):
        d_phi, share = differences[step], shares[step]
        ct_td(c, alphas[step], directions[step], d_phi, d_phi[size] - d_phi[0] * minus_level)
        minus_level = level[size]
        for k in range(size):
            minus_level += level[k] * c[k]
            weighted_sum[k] += share * c[k]


# Each array that a kernel takes costs time, so a critic's numbers are the rows of one.
SCALARS, STATE, PHI, C, _LAST_PHI, _Z, _D_PHI, _DIRECTION, PRECISION = range(9)
RATE, MEMORY, GAIN, COUNT, RUN, VALUE, _LAST_TIME, _LAST_REWARD, _OPEN_RUN = range(9)


@compiled
def critic_step(
    t: float, r: float, terminal: bool, payoff: float, size: int, work: Floats, rows: Floats
) -> float:
    """Note a row and learn from the step to it. A bad row gives NaN, and changes nothing."""
    scalars, phi, c, last_phi = work[SCALARS], work[PHI], work[C, :size], work[_LAST_PHI]
    z, d_phi, direction = work[_Z], work[_D_PHI], work[_DIRECTION]
    row, magnitude = rows[int(scalars[COUNT])], abs(r)
    row[0], row[1], row[2], row[3], row[4] = t, r, terminal, payoff, scalars[RUN]
    for k in range(len(row) - 5):
        row[5 + k] = work[STATE, k]
        magnitude += abs(row[5 + k])
    goes_on, gap = scalars[_OPEN_RUN] == scalars[RUN] + 1, t - scalars[_LAST_TIME]
    if not abs(t) + abs(payoff) + (0.0 if terminal else magnitude) <= 1e60 or (goes_on and gap < 0):
        return math.nan

    delta = fading = spread = value = 0.0
    if goes_on:
        lost = -math.expm1(-scalars[RATE] * gap)
        held = lost / scalars[RATE] if scalars[RATE] else gap
        R, beta = held * scalars[_LAST_REWARD] + (1 - lost) * payoff, 0.0 if terminal else 1 - lost
        for i in range(len(work) - PRECISION):  # a diagonal precision is one row
            total = 0.0
            for k in range(work.shape[1]):
                total += work[PRECISION + i, k] * z[k]
            direction[i] = total
        for k in range(size if len(work) == PRECISION + 1 else 0):
            direction[k] = work[PRECISION, k] * z[k]
        for k in range(size):
            d_phi[k] = beta * phi[k] - last_phi[k]
            spread += z[k] * direction[k]
        alpha = scalars[GAIN] / z[0]  # a trace is scaled back to the size of one step's features
        delta = ct_td(c, alpha / (1 + alpha * spread / z[0]), direction, d_phi, R)
        fading = beta * math.exp(-gap / scalars[MEMORY]) if scalars[MEMORY] else 0.0
    for k in range(size):
        last_phi[k], z[k] = phi[k], fading * z[k] + phi[k]
        value += phi[k] * c[k]
    scalars[VALUE], scalars[_LAST_TIME], scalars[_LAST_REWARD] = value, t, r
    scalars[_OPEN_RUN], scalars[COUNT] = 0.0 if terminal else scalars[RUN] + 1, scalars[COUNT] + 1
    return delta


@dataclass
class TemporalDifferential(Stochastic):
    def descend(self, batch: Batch, level: Floats, shares: Floats) -> None:
        steps = (self.coefficients, batch.gains, batch.directions, batch.terms.differences)
        if self.plain:
            plain_steps(*steps)
        else:
            averaged_steps(*steps, level, shares, self.weighted_sum)
