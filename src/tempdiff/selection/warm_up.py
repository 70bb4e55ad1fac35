"""The instrument for a basis that is given, from the first rows of a log.

The basis's own errors clear most clean logs at little cost. An echo in them may only be the
basis's misfit, so it must still be there with richer features.
"""

import numpy as np

from ..bases import Features, Sample
from ..cluster import Workers
from ..estimation import PLAIN, Accumulator, Instrument, ValueEquation, equilibrium
from ..estimation.echo import Echo, echo
from ..logs.chunks import Chunks
from ..logs.log import Log
from ..steps import Feed, Rows, Stepper, Steps, Target, Timescales
from .cross_validation import CrossValidation
from .dictionary import build_dictionary
from .directions import MOST_COLUMNS
from .fold_sums import FoldSums
from .instrument import lag_or_returns

_FEWEST_STEPS, _FEWEST_ENDINGS = 200, 40
_MOST_FEATURES = 300  # past this many, the basis's own errors are not cheap
_SPANS = (1, 8, 64)  # steps
_LAG_MARGIN, _LAG_VARIANCE = 3.0, 2.0  # generous, since a lag gains as the log goes on


def instrument_from(log: Log, features: Features, feed: Feed) -> Instrument:
    """For steps like those that the `feed` makes."""
    target, interpolation, step = feed.target, feed.stepper.interpolation, feed.stepper.length
    if target.endless and np.count_nonzero(log.terminal) < _FEWEST_ENDINGS:
        target = Target(0.0, average=True)  # which has nearly the same errors, and needs no ending

    def steps_of(length: float) -> Steps:
        stepper = Stepper(target.discount_rate, interpolation, length)
        return stepper.feed(Rows.of(log), patience=0).by_run()

    steps = steps_of(step)
    if np.count_nonzero(~steps.fresh & (steps.duration > 0)) < _FEWEST_STEPS:
        return PLAIN
    if features.size <= _MOST_FEATURES and not _heard(echoes(steps, features, target)):
        return PLAIN
    sample = Sample.of(log)
    dictionary = build_dictionary(sample, sample.numeric[:MOST_COLUMNS], None)
    if not _heard(found := echoes(steps, dictionary.features, target)):
        return PLAIN

    timescales = Timescales.of(Chunks.whole(log).sample, target.discount_rate)
    joined = steps_of(timescales.step) if timescales.step > step else steps
    validation = CrossValidation.of(joined, sample, timescales, target, Workers(threads=1))
    chosen = lag_or_returns(FoldSums(dictionary, validation), _LAG_MARGIN, _LAG_VARIANCE)
    return max(chosen, found[0].lag(steps), key=lambda z: z.memory)


def echoes(steps: Steps, features: Features, target: Target) -> list[Echo]:
    """Of a plain fit's errors, over one step and then over longer spans."""
    equation = ValueEquation(features, target.average)
    terms = equation.terms(steps)
    moments = Accumulator(equation).sum(steps, terms, 0.0, 0)
    solution = equilibrium(*moments.penalised(features.magnitudes, 1e-6))
    varying = np.append(0.0, solution[1:])
    changes, errors = (terms.differences @ np.column_stack([[*varying, 0], [*solution, 1]])).T
    values = terms.features @ varying
    changes += (1 - steps.decay) * values.mean()
    return [echo(steps, values[:, None], changes[:, None], errors[:, None], n) for n in _SPANS]


def _heard(found: list[Echo]) -> bool:
    return found[0].is_sensor_noise or any(each.is_hidden_state for each in found)
