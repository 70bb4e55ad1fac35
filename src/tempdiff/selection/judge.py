"""Choosing the z by which candidates are judged: the least noisy one that can be trusted.

One step is right if the state is complete, and a lag if it is only read with white noise.
Whole returns are always right.
"""

from functools import cache

from ..arrays import Floats
from .evidence import USUAL_PENALTY, Evidence
from .solver import LAGGED, LONGER_LAGS, PLAIN, RETURNS, TRACES, Instrument

# In standard deviations. One step is tested many times over; a lag must earn its place.
_PLAIN_MARGIN, _LAG_MARGIN = 4.5, 1.5
_SURELY_DRIFTS = 2.3


def choose_judge(evidence: Evidence) -> Instrument:
    if evidence.wandering > _SURELY_DRIFTS:
        return RETURNS

    @cache
    def simple(z: Instrument, degree: int) -> Floats:
        return evidence.solver.solve(z, evidence.polynomial(degree))

    @cache
    def rich(z: Instrument) -> Floats:
        lightest = 0.0 if "table" in evidence.dictionary.groups else USUAL_PENALTY
        return evidence.reference(evidence.solver, z, lightest)

    def contradicts_plain(z: Instrument) -> bool:
        """Few features miss things, and rich ones have a bias of their own, so both must."""
        with_few = (evidence.differ(simple(PLAIN, n), simple(z, n), _PLAIN_MARGIN) for n in (1, 2))
        return any(with_few) and evidence.differ(rich(PLAIN), rich(z), _PLAIN_MARGIN)

    if not any(map(contradicts_plain, (LAGGED, *LONGER_LAGS, *TRACES, RETURNS))):
        return PLAIN
    lagged, others = simple(LAGGED, 2), [simple(z, 2) for z in (*LONGER_LAGS, RETURNS)]
    steadier = evidence.variance(lagged) < evidence.variance(others[-1])
    doubted = any(evidence.differ(lagged, other, _LAG_MARGIN) for other in others)
    return LAGGED if steadier and not doubted else RETURNS
