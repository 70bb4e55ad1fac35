"""Choosing the instrument: the least noisy one that the others do not contradict.

One step is right if the state is complete, and a lag if it is only read with white noise.
Whole returns are right if the runs are long enough to show them.
"""

from ..estimation import PLAIN, Estimate, Instrument, choose
from ..estimation.echo import Surprises, can_echo, smooth_features
from ..steps.buffer import BLOCK_ROWS
from .fold_sums import FoldSums
from .tuning import LAG_MARGIN


def choose_instrument(sums: FoldSums) -> Instrument:
    holds = _one_step_holds(sums) and not _a_column_is_noisy(sums)
    return PLAIN if holds else lag_or_returns(sums, LAG_MARGIN)


def _a_column_is_noisy(sums: FoldSums) -> bool:
    """The bias in one minor column is lost among the errors of V as a whole."""
    steps, sample = sums.validation.folded.thinned(BLOCK_ROWS).steps, sums.validation.sample
    return can_echo(steps) and all(
        Surprises.of_columns(steps, sample.numeric, drift(steps.state)).show_noise
        for drift in (smooth_features(sample), sums.dictionary.features)
    )


def _one_step_holds(sums: FoldSums) -> bool:
    """Whether no other instrument moves V beyond chance, and by enough to matter.

    What a flexible one-step fit leaves over is not for want of features. Asking only for a simple
    correction to it keeps the noise of so many features out of the test.
    """
    validation = sums.validation
    leftover = sums.solver.beyond(sums.reference(sums.solver, PLAIN))
    for candidate in map(sums.polynomial, (1, 2)):
        plain = sums.solver.solve(PLAIN, candidate)
        negligible, own = _negligible(sums, plain), leftover.solve(PLAIN, candidate)
        for z in (validation.lag, *validation.traces, validation.returns):
            if leftover.solve(z, candidate).differs_from(own, sums.metric, negligible):
                return False
    return True


def lag_or_returns(sums: FoldSums, margin: float, variance_ratio: float = 1.0) -> Instrument:
    """The lag, unless it is contradicted, or its variance is this multiple of the returns'."""
    lag, returns = sums.validation.lag, sums.validation.returns
    fits = {z: sums.solver.solve(z, sums.polynomial(2)) for z in (lag, returns)}
    if sums.validation.runs_are_short:
        return lag
    if fits[lag].variance(sums.metric) >= variance_ratio * fits[returns].variance(sums.metric):
        return returns
    negligible = _negligible(sums, fits[lag])
    return choose(
        list(fits), lambda a, b: fits[a].differs_from(fits[b], sums.metric, negligible, margin)
    )


def _negligible(sums: FoldSums, fit: Estimate) -> float:
    """A bias that is small beside the fit's own noise is not worth a noisier instrument."""
    return fit.variance(sums.metric) / 2 + sums.share_of_spread(fit)
