"""The linear V: a blend for each instrument that has a share, and a mix of those."""

from contextlib import suppress
from typing import NamedTuple

from ..errors import UndefinedBasisError
from ..estimation import PLAIN, Instrument
from ..estimation.estimate import ramp
from .blend import Blend, blend_candidates, mix, with_control_variate
from .completion import with_completed_returns
from .cross_validation import CrossValidation
from .dictionary import count_states
from .fold_sums import FoldSums
from .instrument import weigh_instruments
from .tuning import CENSORED, FEW_STATES, MOST_DRIFT_COLUMNS, OUTLIVED, RUNAWAY, SURE


class Linear(NamedTuple):
    blend: Blend
    sums: FoldSums  # those of the largest share,
    instrument: Instrument  # and what judged its candidates
    state_looks_complete: bool


def fit_linear(sums: FoldSums) -> Linear:
    validation = sums.validation
    shares = weigh_instruments(sums)
    parts = [(share, sums, z) for z, share in shares.items()]
    censored = validation.share_unseen > CENSORED and not validation.target.average
    if (
        censored
        and not all(_is_sure(sums, z) for z in shares)
        and (completed := with_completed_returns(sums))
    ):
        kept = [(share * (1 - _runs_away(sums, z, completed)), sums, z) for share, _, z in parts]
        rest = sum(before[0] - after[0] for before, after in zip(parts, kept, strict=True))
        parts = [*kept, (rest, completed, validation.returns)]
    blend = mix([(share, _blend(own, z)) for share, own, z in parts if share])
    _, sums, instrument = max(parts, key=lambda part: part[0])
    return Linear(blend, sums, instrument, shares.get(PLAIN, 0.0) > 0.5)


def _blend(sums: FoldSums, instrument: Instrument) -> Blend:
    blend = blend_candidates(sums, instrument, sums.solver)
    if instrument == PLAIN and may_have_a_drift(sums):
        with suppress(UndefinedBasisError):  # it needs slopes a little way off the log's states
            return with_control_variate(sums, blend)
    return blend


def may_have_a_drift(sums: FoldSums) -> bool:
    """Whether a control variate is worth trying."""
    sample, dictionary = sums.validation.sample, sums.dictionary
    smooth = not (sample.categorical or dictionary.is_skewed) and count_states(sample) > FEW_STATES
    return smooth and (sample.dimension <= MOST_DRIFT_COLUMNS or dictionary.span.size > 0)


def _is_outlived(validation: CrossValidation) -> bool:
    """Then "every run ends at the greatest age seen" solves the equation, and steadily."""
    frontier = validation.frontier
    return bool(frontier and frontier.from_new > OUTLIVED and validation.steps.ended.any())


def _is_sure(sums: FoldSums, instrument: Instrument) -> bool:
    """Whether completed returns could add too little to be worth their time."""
    fit = sums.reference(sums.solver, instrument)
    steady = fit.variance(sums.metric) < sums.share_of_spread(fit, SURE**2)
    return steady and not _is_outlived(sums.validation)


def _runs_away(sums: FoldSums, instrument: Instrument, completed: FoldSums) -> float:
    """From 0 to 1: how unsteady a fit is, beside the error of one to completed returns."""
    if _is_outlived(sums.validation):
        return 1.0
    own = sums.reference(sums.solver, instrument)
    steady = completed.solver.solve(sums.validation.returns, sums.flexible())
    gap = own - steady
    bias = min(gap.excess(sums.metric, 1.0) * gap.size(sums.metric), steady.size(sums.metric))
    error = steady.variance(sums.metric) + bias
    return ramp(own.variance(sums.metric), RUNAWAY[0] * error, RUNAWAY[1] * error)
