"""CT-TD, the paper's Algorithm 2: dc = α_t φ_t δ_t."""

from dataclasses import dataclass

from ..arrays import Floats
from ..compiled import compiled
from .stochastic import Batch, Stochastic, StochasticLearner


@dataclass
class TemporalDifferential(Stochastic):
    def descend(self, batch: Batch, level: Floats, shares: Floats) -> None:
        _descend(
            batch.directions,
            batch.terms.differences,
            level,
            batch.gains,
            shares,
            self.coefficients,
            self.weighted_sum,
            averaged=not self.plain,
        )


@compiled
def _descend(
    directions: Floats,
    differences: Floats,
    level: Floats,
    gains: Floats,
    shares: Floats,
    coefficients: Floats,
    weighted_sum: Floats,
    averaged: bool,
) -> None:
    size = len(coefficients)
    for step in range(len(gains)):
        difference, direction, share = differences[step], directions[step], shares[step]
        constant = difference[0]
        error = difference[size] - constant * level[size]
        for k in range(size):
            error += (difference[k] - constant * level[k]) * coefficients[k]
        move = gains[step] * error
        if not averaged:
            for k in range(size):
                coefficients[k] += move * direction[k]
            continue
        for k in range(size):
            coefficients[k] += move * direction[k]
            weighted_sum[k] += share * coefficients[k]


@dataclass(eq=False)
class CTTD(StochasticLearner):
    """Continuous-time temporal-differential learning. `StochasticLearner` lists its arguments."""

    method = "CT-TD"
    kind = TemporalDifferential
