"""The instrument for a basis that is given, from the first rows of a log.

The basis's own errors clear most clean logs at little cost. An echo in them may only be the
basis's misfit, so it must still be there with richer features.
"""

import math
from typing import NamedTuple

import numpy as np

from ..bases import Features, Sample
from ..cluster import Workers
from ..estimation import PLAIN, Instrument, ValueEquation
from ..estimation.echo import Surprises, can_echo, smooth_features
from ..logs.chunks import Chunks
from ..logs.log import Log
from ..steps import Feed, Rows, Stepper, Steps, Target, Timescales
from .cross_validation import CrossValidation
from .dictionary import Dictionary, build_dictionary
from .directions import MOST_COLUMNS
from .fold_sums import FoldSums
from .instrument import lag_or_returns

_FEWEST_ENDINGS = 40
_MOST_FEATURES = 300  # past this many, the basis's own errors are not cheap
_LAG_MARGIN, _LAG_VARIANCE = 3.0, 2.0  # generous, since a lag gains as the log goes on


def instrument_from(log: Log, features: Features, feed: Feed) -> Instrument:
    """For steps like those that the `feed` makes."""
    target, interpolation, step = feed.target, feed.stepper.interpolation, feed.stepper.length
    if target.endless and np.count_nonzero(log.terminal) < _FEWEST_ENDINGS:
        target = Target(0.0, average=True)  # which has nearly the same errors, and needs no ending

    def steps_of(length: float) -> Steps:
        stepper = Stepper(target.discount_rate, interpolation, length)
        return stepper.feed(Rows.of(log), patience=0).by_run()

    steps, sample = steps_of(step), Sample.of(log)
    found = Diagnosis.of(steps, sample, ValueEquation(features, target.average))
    if found.is_clean:
        return PLAIN

    timescales = Timescales.of(Chunks.whole(log).sample, target.discount_rate)
    joined = steps_of(timescales.step) if timescales.step > step else steps
    validation = CrossValidation.of(joined, sample, timescales, target, Workers(threads=1))
    if found.noise_lasts and not validation.runs_are_short:
        return validation.returns
    chosen = lag_or_returns(FoldSums(_rich(sample), validation), _LAG_MARGIN, _LAG_VARIANCE)
    return max(chosen, found.lag, key=lambda z: z.memory)


def steps_like(feed: Feed, log: Log) -> Steps:
    """The steps that the feed would make of this log alone."""
    stepper = Stepper(feed.target.discount_rate, feed.stepper.interpolation, feed.stepper.length)
    return stepper.feed(Rows.of(log), patience=0)


class Diagnosis(NamedTuple):
    lag: Instrument = PLAIN  # for noise in the latest reading, if there is any
    noise_lasts: bool = False
    state_is_hidden: bool = False

    @property
    def is_clean(self) -> bool:
        return self == Diagnosis()

    @property
    def against_noise(self) -> Instrument:
        return Instrument(math.inf) if self.noise_lasts else self.lag

    @classmethod
    def of(cls, steps: Steps, sample: Sample, equation: ValueEquation) -> "Diagnosis":
        def hear(of_value: Features, of_drift: Features) -> Diagnosis:
            value = Surprises.of_value(steps, ValueEquation(of_value, equation.average))
            columns = Surprises.of_columns(steps, numeric, of_drift(steps.state))
            lags = (each.lag for each in (value, columns) if each.show_noise)
            lag = max(lags, key=lambda z: z.memory, default=PLAIN)
            return cls(lag, columns.show_lasting_noise, value.show_hidden_state)

        if not can_echo(steps):
            return cls()
        own, numeric = equation.features, sample.numeric[:MOST_COLUMNS]
        if own.size <= _MOST_FEATURES and hear(own, smooth_features(sample)).is_clean:
            return cls()
        rich = _rich(sample).features
        return hear(rich, rich)


def _rich(sample: Sample) -> Dictionary:
    return build_dictionary(sample, sample.numeric[:MOST_COLUMNS], None)
