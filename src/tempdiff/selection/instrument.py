"""Choosing the instrument: the least noisy one that the others do not contradict.

One step is right if the state is complete, and a lag if it is only read with white noise.
Whole returns are right if the runs are long enough to show them.
"""

from ..estimation import PLAIN, Estimate, Instrument
from ..estimation.echo import Surprises, can_echo, smooth_features
from ..estimation.estimate import ramp
from ..steps.buffer import BLOCK_ROWS
from .fold_sums import FoldSums
from .tuning import LAG_MARGIN


def weigh_instruments(sums: FoldSums) -> dict[Instrument, float]:
    """Shares that add up to 1. They are split only where the evidence is weak."""
    doubt = _against_one_step(sums)
    if doubt < 1 and a_column_is_noisy(sums):
        doubt = 1.0
    returns = _against_the_lag(sums, LAG_MARGIN) if doubt else 0.0
    shares = {
        PLAIN: 1 - doubt,
        sums.validation.lag: doubt * (1 - returns),
        sums.validation.returns: doubt * returns,
    }
    return {instrument: share for instrument, share in shares.items() if share}


def choose_instrument(sums: FoldSums) -> Instrument:
    shares = weigh_instruments(sums)
    return max(shares, key=shares.__getitem__)


def a_column_is_noisy(sums: FoldSums) -> bool:
    """The bias in one minor column is lost among the errors of V as a whole."""
    steps, sample = sums.validation.folded.thinned(BLOCK_ROWS).steps, sums.validation.sample
    return can_echo(steps) and all(
        Surprises.of_columns(steps, sample.numeric, drift(steps.state)).show_noise
        for drift in (smooth_features(sample), sums.dictionary.features)
    )


def _against_one_step(sums: FoldSums) -> float:
    """The evidence that another instrument moves V beyond chance, and by enough to matter.

    What a flexible one-step fit leaves over is not for want of features. Asking only for a simple
    correction to it keeps the noise of so many features out of the test.
    """
    validation, doubt = sums.validation, 0.0
    leftover = sums.solver.beyond(sums.reference(sums.solver, PLAIN))
    for candidate in map(sums.polynomial, (1, 2)):
        plain = sums.solver.solve(PLAIN, candidate)
        negligible, own = _negligible(sums, plain), leftover.solve(PLAIN, candidate)
        for z in (validation.lag, *validation.traces, validation.returns):
            gap = leftover.solve(z, candidate) - own
            if (doubt := max(doubt, gap.evidence(sums.metric, negligible))) == 1:
                return doubt
    return doubt


def lag_or_returns(sums: FoldSums, margin: float, variance_ratio: float) -> Instrument:
    doubt = _against_the_lag(sums, margin, variance_ratio)
    return sums.validation.returns if doubt > 0.5 else sums.validation.lag


def _against_the_lag(sums: FoldSums, margin: float, variance_ratio: float = 1.0) -> float:
    """Returns may contradict it, or its variance may be this multiple of theirs."""
    validation = sums.validation
    if validation.runs_are_short:
        return 0.0
    lag, returns = (
        sums.solver.solve(z, sums.polynomial(2)) for z in (validation.lag, validation.returns)
    )
    limit = variance_ratio * returns.variance(sums.metric)
    return max(
        ramp(lag.variance(sums.metric), 0.8 * limit, 1.2 * limit),
        (returns - lag).evidence(sums.metric, _negligible(sums, lag), margin),
    )


def _negligible(sums: FoldSums, fit: Estimate) -> float:
    """A bias that is small beside the fit's own noise is not worth a noisier instrument."""
    return fit.variance(sums.metric) / 2 + sums.share_of_spread(fit)
