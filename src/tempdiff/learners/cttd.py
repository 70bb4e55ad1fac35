"""CT-TD, the paper's Algorithm 2. The recursion comes first, and then what we add to it."""

import math
from dataclasses import dataclass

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
    for step in range(len(alphas)):
        d_phi, minus_level = differences[step], level[size]
        for k in range(size):
            minus_level += level[k] * c[k]
        ct_td(c, alphas[step], directions[step], d_phi, d_phi[size] - d_phi[0] * minus_level)
        for k in range(size):
            weighted_sum[k] += shares[step] * c[k]


# A critic's numbers are in one array, since each argument of a kernel costs time.
RATE, MEMORY, GAIN, COUNT, RUN, VALUE, _LAST_TIME, _LAST_REWARD, _OPEN_RUN, SCALARS = range(10)


@compiled
def critic_step(
    t: float,
    r: float,
    terminal: bool,
    payoff: float,
    state: Floats,
    features: Floats,
    vectors: Floats,
    precision: Floats,
    rows: Floats,
    scalars: Floats,
) -> float:
    """Note a row and learn from the step to it. A bad row gives NaN, and changes nothing."""
    phi, c, before = features[0], vectors[0], vectors[1]
    z, d_phi, direction = vectors[2], vectors[3], vectors[4]
    goes_on, gap = scalars[_OPEN_RUN] == scalars[RUN] + 1, t - scalars[_LAST_TIME]
    size = abs(t) + abs(payoff) + (0.0 if terminal else abs(r))
    for k in range(0 if terminal else state.shape[1]):
        size += abs(state[0, k])
    if not size <= 1e60 or (goes_on and gap < 0):
        return math.nan
    row = rows[int(scalars[COUNT])]
    row[0], row[1], row[2], row[3], row[4] = t, r, terminal, payoff, scalars[RUN]
    for k in range(state.shape[1]):
        row[5 + k] = state[0, k]
    scalars[COUNT] += 1

    delta = fading = 0.0
    if goes_on:
        rate, spread = scalars[RATE], 0.0
        decay, held = math.exp(-rate * gap), -math.expm1(-rate * gap) / rate if rate else gap
        R, beta = held * scalars[_LAST_REWARD] + decay * payoff, 0.0 if terminal else decay
        for i in range(len(c)):
            d_phi[i], direction[i] = beta * phi[i] - before[i], precision[0, i] * z[i]
            if len(precision) > 1:
                total = 0.0
                for k in range(len(c)):
                    total += precision[i, k] * z[k]
                direction[i] = total
            spread += z[i] * direction[i]
        alpha = scalars[GAIN] / z[0]  # a trace is scaled back to the size of one step's features
        delta = ct_td(c, alpha / (1 + alpha * spread), direction, d_phi, R)
        fading = beta * math.exp(-gap / scalars[MEMORY]) if scalars[MEMORY] else 0.0
    value = 0.0
    for k in range(len(c)):
        before[k], z[k] = phi[k], fading * z[k] + phi[k]
        value += phi[k] * c[k]
    scalars[VALUE], scalars[_LAST_TIME], scalars[_LAST_REWARD] = value, t, r
    scalars[_OPEN_RUN] = 0.0 if terminal else scalars[RUN] + 1
    return delta


@dataclass
class TemporalDifferential(Stochastic):
    def descend(self, batch: Batch, level: Floats, shares: Floats) -> None:
        steps = (self.coefficients, batch.gains, batch.directions, batch.terms.differences)
        if self.plain:
            plain_steps(*steps)
        else:
            averaged_steps(*steps, level, shares, self.weighted_sum)
