"""The long-run average reward, with an interval that respects autocorrelation."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ..arrays import Floats
from ..bases import Basis, Sample
from ..bases.combine import Constant
from ..estimation import (
    Estimate,
    FoldedSteps,
    Folds,
    Moments,
    ValueEquation,
    accumulate,
    all_steps,
    equilibrium,
)
from ..estimation.chain import Chain
from ..estimation.drift import drift_bias
from ..estimation.echo import STEPS_INSPECTED
from ..estimation.estimate import effective_folds
from ..logs.chunks import Chunks
from ..model.average import Average, Value
from ..steps import Feed, Steps, Target, Timescales
from .cells import chains_for, share_for_chain
from .fleet import by_time_if_shocks_are_shared
from .warm_up import Diagnosis

_MANY_RUNS, _SHORT_RUN = 10, 200
_MARGIN = 4.0


def estimate_mean(
    source: Chunks, relative_value: Value, basis: Basis, half_life: float
) -> Average[Value]:
    """ΣR / ΣΔ, unless many runs start so far from typical that the relative value must correct it.

    Averages over stretches of the log understate the error if the state remembers across them.
    The corrected average does not, so long as the basis holds the slow modes. The larger of
    their two errors is used.
    """
    if half_life < math.inf:
        source = by_time_if_shocks_are_shared(source)
    target, sample = Target(0.0, average=True), Sample.of(source.sample.log)
    features = basis.place(sample)
    timescales = Timescales.of(source.sample, 0.0)
    feed = Feed.open(source, target, timescales.step, interpolation=relative_value.interpolation)
    # The clock of a long log's sample skips what lies between its stretches.
    of_sample = half_life if source.sample.is_whole else math.inf
    folded = FoldedSteps.cut(feed.sample(), timescales.memory, of_sample)
    equation = ValueEquation(features, average=True)
    instrument = Diagnosis.of(folded.thinned(STEPS_INSPECTED).steps, sample, equation).lag
    folds = accumulate(equation, all_steps(feed, folded), instrument, half_life)

    def plain_and_corrected(moments: Moments) -> Floats:
        earned = (moments.one_step if instrument.lagged else moments.system)[0, -1]
        corrected = equilibrium(*moments.penalised(features.magnitudes))[0]
        return np.array([earned / moments.duration, corrected])

    both = folds.coarsened(folded.memory).solve(plain_and_corrected)
    plain, corrected = (Estimate(column[:, None]) for column in both.fits.T)
    mean = plain
    if relative_value.facts.runs >= _MANY_RUNS:
        if half_life == math.inf and (chain := _by_chain(folded, sample, relative_value)):
            if instrument.lagged:
                chain = _without_noise(chain, plain, folded.steps, relative_value)
            corrected = _towards(chain, corrected)
        share = max(_untypical_starts(folds), (corrected - plain).evidence(margin=_MARGIN))
        mean = Estimate(plain.fits[-1:] + share * (corrected.value - plain.value))
    error = max(plain.standard_error.item(), corrected.standard_error.item())
    drift = drift_bias(folded, ValueEquation(Constant(sample.dimension), True), mean.value)
    level, error = mean.value.item(), float(np.linalg.norm(np.append(error, drift)))
    few = effective_folds(both.deviations[:1], both.folds) if both.folds else 0
    return Average(level, error, int(np.ceil(few).max()), replace(relative_value, mean=level))


def _untypical_starts(folds: Folds) -> float:
    """The evidence that runs do not stop where others start: Σ (φ' − φ) is not zero."""

    def net_change(moments: Moments) -> Floats:
        return (moments.one_step if moments.one_step.ndim else moments.system)[0, 1:-1]

    change = folds.solve(net_change)
    return change.evidence(np.diag(1 / np.maximum(change.standard_error, 1e-100) ** 2))


def _by_chain(folded: FoldedSteps, sample: Sample, value: Value) -> Estimate | None:
    """Where runs are too short to cross between regions, only a chain can weigh those."""
    steps = folded.steps
    runs = np.count_nonzero(steps.fresh)
    if runs * _SHORT_RUN < len(steps):
        return None
    chains = chains_for(folded, sample, value.features, value.coefficients)
    if chains is None:
        return None
    fine, total = chains.fine, chains.fine.folds.total
    if fine.relaxation_time(total) < steps.duration.sum() / runs:
        return None
    mean = chains.solve(partial(Chain.average, balanced=fine.is_reversible(total)))
    return mean.allowing_for(np.array([fine.spread_of_averages(total)]))


def _without_noise(chain: Estimate, plain: Estimate, steps: Steps, value: Value) -> Estimate:
    """Sensor noise pulls a chain towards the plain average, by its share of the squared moves."""
    moves = ValueEquation(value.features).changes(steps, value.coefficients)[1]
    taken_back = np.mean((moves[1:] * moves[:-1])[~steps.fresh[1:]]) / np.mean(moves**2)
    share = float(np.clip(-2 * taken_back, 0, 0.95))
    rates = steps.rows.reward
    freed = chain.map(lambda fits: (fits - share * plain.value) / (1 - share))
    freed = replace(
        freed, fits=freed.fits + np.clip(freed.value, rates.min(), rates.max()) - freed.value
    )
    return freed.allowing_for((freed.value - chain.value) / 2)


def _towards(chain: Estimate, other: Estimate) -> Estimate:
    """The chain's error stands even where the two agree, since a basis can miss a slow mode."""
    share = share_for_chain(replace(chain, fits=chain.fits - other.value), 0.0)
    shift = (1 - share) * (other.value - chain.value)
    return replace(chain, fits=chain.fits + shift).allowing_for(shift)
