"""Which columns, and which directions among them, deserve curved features."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..bases import Features, Sample
from .blend import blend_candidates
from .cross_validation import CrossValidation
from .dictionary import IN_SPAN, MOST_CROSSED, Bending, Ridges, build_dictionary
from .fold_sums import FoldSums
from .instrument import choose_instrument
from .ridges import WORTHWHILE, ridges
from .screening import screen
from .tuning import LEAST_BENDING, STEADY_SLOPE

MOST_COLUMNS = 256
_FEW_COLUMNS = 3  # kernels can afford to vary along all of so few
_PILOT_STEPS, _REWARDS_INSPECTED = 25_000, 2000


def numeric_columns(validation: CrossValidation) -> list[int]:
    """The columns of numbers that vary. If they are many, only those that matter."""
    columns = validation.sample.numeric
    return columns if len(columns) <= MOST_CROSSED else screen(validation, columns)[:MOST_COLUMNS]


def bending(validation: CrossValidation, numeric: list[int], filtered: bool) -> Bending:
    """How the gradient of a pilot V varies, and the directions that it missed."""
    sample = validation.sample
    metric, none = 1e-9 * np.eye(sample.dimension), Ridges.none(sample.dimension)
    if len(sample.numeric) < 2:
        return Bending(metric, none)
    dictionary = build_dictionary(sample, numeric, None)
    # Kernels span a few columns anyway, and a filter's columns are chosen to matter as they are.
    search = len(sample.numeric) > _FEW_COLUMNS and not filtered
    if len(numeric) > 1:
        pilot = FoldSums(
            dictionary, replace(validation, folded=validation.folded.thinned(_PILOT_STEPS))
        )
        metric += _varying_slopes(pilot)
        if len(numeric) <= _FEW_COLUMNS:
            metric += LEAST_BENDING * np.linalg.norm(metric, 2) * np.eye(sample.dimension)
        search = search or _unexplained_reward(pilot) > 2 * WORTHWHILE
    found = ridges(validation, numeric, dictionary) if search else none
    return Bending(metric + found.axes @ found.axes.T / (np.sum(found.axes**2) or 1.0), found)


def direction_bias(
    sample: Sample, found: Ridges | None, features: Features, value: Floats
) -> list[Floats]:
    """Every fold's fit shares the directions, so their errors are a bias term on the constant."""
    if found is None or not found.axes.size:
        return []
    states = sample.standardise(sample.subset)
    along = states @ found.axes
    moves = states.T @ along @ np.linalg.pinv(along.T @ along, IN_SPAN)
    slopes = features.slope(sample.subset[::8].copy(), value) * sample.scale @ moves
    return [np.linalg.norm(slopes * found.errors) / np.sqrt(len(slopes)) * np.eye(1, len(value))[0]]


def _varying_slopes(pilot: FoldSums) -> Floats:
    """The mean outer product of V's gradient, with a trace of 1, or 0 if V is flat."""
    value = blend_candidates(pilot, choose_instrument(pilot), pilot.solver).estimate.value
    sample, features = pilot.validation.sample, pilot.dictionary.features
    states = sample.subset[::4].copy()
    slopes = features.slope(states, value) * sample.scale
    mean = slopes.mean(axis=0)
    outer = slopes.T @ slopes / len(slopes) - STEADY_SLOPE * np.outer(mean, mean)
    varies = np.trace(outer) > 1e-14 * np.mean(features.combine(states, value) ** 2)
    return np.asarray(outer / (np.trace(outer) if varies else np.inf))


def _unexplained_reward(pilot: FoldSums) -> float:
    """The share of the reward's variance that the pilot's features cannot hold."""
    steps = pilot.validation.steps
    rows = steps.first_row[pilot.validation.folded.sample(_REWARDS_INSPECTED)]
    rates = steps.rows.reward[rows]
    fitted = pilot.dictionary.features.combine(steps.rows.state[rows], pilot.solver.reward[-1])
    return float(np.var(rates - fitted) / rates.var()) if np.ptp(rates) else 0.0
