"""A cheap look for signs that the past or the clock could improve on the reading alone.

With a complete state, nothing that is known at a step's start foretells its δ. A lack of
features breaks that too, but slightly, so a sign must be both clear and large.
"""

import math

import numpy as np

from ..arrays import Floats
from ..estimation.echo import regress
from ..model import ValueModel
from ..steps import Steps
from ..steps.past.means import RunningMeans
from .cross_validation import CrossValidation
from .series import Series

_MOST_STEPS, _MOST_NUMBERS, _MOST_COLUMNS = 20_000, 100_000, 12
_SCORE = 3.3  # standard errors, for a single test
_MATERIAL = 0.003  # of V's variance
_WANDERING = 0.25  # of the reward's variance


def past_may_help(validation: CrossValidation, model: ValueModel) -> bool:
    """`model` is the fit to the reading alone. It errs towards True, which costs only time."""
    if (model.validation and model.validation.state_looks_incomplete) or _wanders(validation):
        return True
    columns = validation.sample.numeric[:_MOST_COLUMNS]
    steps = validation.folded.thinned(min(_MOST_STEPS, _MOST_NUMBERS // (3 + len(columns)))).steps
    values = model.at(steps.states)
    errors = steps.reward + steps.decay * values[steps.start + 1] - values[steps.start]
    values = values[steps.start]
    material = _MATERIAL * values.var() + 1e-12 * np.mean(values**2)
    readings = validation.sample.standardise(steps.state)[:, columns]
    memory = validation.folded.memory
    return _cycles(steps, errors, memory, material) or _foretold(
        steps, errors, np.column_stack([values, readings]), memory, material
    )


def _wanders(validation: CrossValidation) -> bool:
    """Whether the reward's level differs from fold to fold. δ hardly shows so slow a change."""
    steps, edges = validation.steps, validation.folded.edges
    rates = steps.rows.reward[steps.first_row]
    levels = np.add.reduceat(rates, edges[:-1]) / np.diff(edges)
    return bool(np.ptp(rates) and levels.var() > _WANDERING * rates.var())


def _cycles(steps: Steps, errors: Floats, memory: float, material: float) -> bool:
    """Whether the periodogram of δ has a peak."""
    time = steps.rows.time[steps.first_row]
    span, count = np.ptp(time), 2 ** len(steps).bit_length()
    if not span:
        return False
    bins = ((time - time.min()) / span * (count - 1)).astype(np.int64)
    power = np.abs(np.fft.rfft(np.bincount(bins, errors - errors.mean(), count))) ** 2
    frequency = 2 * math.pi * np.arange(len(power)) / span
    effect = 2 * power / steps.duration.sum() ** 2 / (frequency**2 + memory**-2)
    clear = power > (math.log(len(power)) + _SCORE**2 / 2) * (errors @ errors)
    return bool(np.any(clear & (effect > material)))


def _foretold(
    steps: Steps, errors: Floats, present: Floats, memory: float, material: float
) -> bool:
    """Score tests of δ against the run's age, the reward, and running means of those and δ."""
    time, run = steps.rows.time[steps.first_row], steps.fresh.cumsum()
    run -= run[0]
    age = time - time[np.searchsorted(run, run)]
    # R's curvature comes from a later row, so it is no part of the past.
    earlier = np.append(0.0, (errors - steps.curvature)[:-1]) * ~steps.fresh
    rates, usual = steps.rows.reward[steps.first_row], float(steps.duration.mean())
    table = np.column_stack([earlier, rates, present])
    memories = (memory / 4, memory, 16 * memory)
    past = Series(time, run, table, ~steps.fresh).past(
        [RunningMeans(tuple(range(table.shape[1])), memories)]
    )
    signs = np.column_stack([past[:, :2], past[:, table.shape[1] :], age])
    lasting = np.array([usual, memory, *np.repeat(memories, table.shape[1]), math.inf])

    design = np.column_stack([np.ones(len(time)), present, present[:, 1:] ** 2])
    sizes = np.einsum("nk,nk->k", signs, signs)
    signs -= design @ regress(design, signs)
    totals, signs = errors @ signs, np.square(signs, out=signs)
    left = signs.sum(axis=0)
    clear = totals**2 > (_SCORE**2 + 2 * math.log(len(totals))) * (errors**2 @ signs)
    steps_ahead = np.maximum(1 / (1 / lasting + 1 / memory) / usual, 1)
    large = (totals * steps_ahead) ** 2 > material * len(time) * left
    return bool(np.any(clear & large & (left > 1e-12 * sizes)))
