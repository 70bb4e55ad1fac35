"""Choosing the z by which candidates are judged: the least noisy one that can be trusted.

One step is right if the state is complete, and a lag if it is only read with white noise.
Whole returns are always right.
"""

from .evidence import Evidence
from .solver import LAGGED, LONGER_LAGS, PLAIN, RETURNS, TRACES, Instrument

# In standard deviations. One step is tested many times over; a lag must earn its place.
_PLAIN_MARGIN, _LAG_MARGIN = 7.0, 1.5
_SURELY_DRIFTS = 2.8


def choose_judge(evidence: Evidence) -> Instrument:
    if evidence.wandering > _SURELY_DRIFTS:
        return RETURNS

    # What a flexible one-step fit leaves over is not for want of features. Asking only for a
    # simple correction to it keeps the noise of so many features out of the test.
    leftover = evidence.solver.beyond(evidence.reference(evidence.solver, PLAIN))
    for shape in map(evidence.polynomial, (1, 2)):
        plain = evidence.solver.solve(PLAIN, shape)
        uncorrected = plain - leftover.solve(PLAIN, shape)
        others = (LAGGED, *LONGER_LAGS, *TRACES, RETURNS)
        if any(
            evidence.differ(plain, uncorrected + leftover.solve(z, shape), _PLAIN_MARGIN)
            for z in others
        ):
            return _lag_or_returns(evidence)
    return PLAIN


def _lag_or_returns(evidence: Evidence) -> Instrument:
    lagged, *others = (
        evidence.solver.solve(z, evidence.polynomial(2)) for z in (LAGGED, *LONGER_LAGS, RETURNS)
    )
    steadier = evidence.variance(lagged) < evidence.variance(others[-1])
    doubted = any(evidence.differ(lagged, other, _LAG_MARGIN) for other in others)
    return LAGGED if steadier and not doubted else RETURNS
