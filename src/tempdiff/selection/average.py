"""The long-run average reward, with an interval that respects autocorrelation."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..bases import Basis, Sample
from ..bases.combine import Constant
from ..estimation import (
    Estimate,
    FoldedSteps,
    Moments,
    ValueEquation,
    accumulate,
    all_steps,
    choose,
    equilibrium,
)
from ..estimation.drift import drift_bias
from ..estimation.echo import STEPS_INSPECTED
from ..logs.chunks import Chunks
from ..model.average import Average, Value
from ..steps import Feed, Target, Timescales
from .warm_up import Diagnosis

_MANY_RUNS = 10


def estimate_mean(
    source: Chunks, relative_value: Value, basis: Basis, half_life: float
) -> Average[Value]:
    """ΣR / ΣΔ, unless many runs start so far from typical that the relative value must correct it.

    Averages over stretches of the log understate the error if the state remembers across them.
    The corrected average does not, so long as the basis holds the slow modes. The larger of
    their two errors is used.
    """
    target, sample = Target(0.0, average=True), Sample.of(source.sample.log)
    features = basis.place(sample)
    timescales = Timescales.of(source.sample, 0.0)
    feed = Feed.open(source, target, timescales.step, interpolation=relative_value.interpolation)
    folded = FoldedSteps.cut(feed.sample(), timescales.memory)
    equation = ValueEquation(features, average=True)
    instrument = Diagnosis.of(folded.thinned(STEPS_INSPECTED).steps, sample, equation).lag
    folds = accumulate(equation, all_steps(feed, folded), instrument, half_life)

    def plain_and_corrected(moments: Moments) -> Floats:
        earned = (moments.one_step if instrument.lagged else moments.system)[0, -1]
        corrected = equilibrium(*moments.penalised(features.magnitudes))[0]
        return np.array([earned / moments.duration, corrected])

    both = folds.coarsened(folded.memory).solve(plain_and_corrected)
    candidates = [Estimate(column[:, None]) for column in both.fits.T]
    many = relative_value.facts.runs >= _MANY_RUNS
    mean = choose(candidates[: 1 + many], Estimate.differs_from).value.item()
    drift = drift_bias(folded, ValueEquation(Constant(sample.dimension), True), np.array([mean]))
    error = float(np.linalg.norm(np.append(both.standard_error.max(), drift)))
    return Average(mean, error, both.folds, replace(relative_value, mean=mean))
