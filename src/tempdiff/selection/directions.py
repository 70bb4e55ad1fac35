"""Which columns, and which directions among them, deserve curved features."""

from dataclasses import replace

import numpy as np

from .blend import blend_candidates
from .cross_validation import CrossValidation
from .dictionary import MOST_CROSSED, Bending, build_dictionary
from .fold_sums import FoldSums
from .instrument import choose_instrument
from .ridges import ridges
from .screening import screen
from .tuning import LEAST_BENDING, STEADY_SLOPE

MOST_COLUMNS = 256
_FEW_COLUMNS = 3  # kernels can afford to vary along all of so few
_PILOT_STEPS, _REWARDS_INSPECTED = 25_000, 2000


def numeric_columns(validation: CrossValidation) -> list[int]:
    """The columns of numbers that vary. If they are many, only those that matter."""
    columns = validation.sample.numeric
    return columns if len(columns) <= MOST_CROSSED else screen(validation, columns)[:MOST_COLUMNS]


def bending(validation: CrossValidation, numeric: list[int]) -> Bending:
    """How the gradient of a pilot V varies, and the directions of the reward that it missed."""
    sample = validation.sample
    metric, axes = 1e-9 * np.eye(sample.dimension), np.zeros((sample.dimension, 0))
    if len(numeric) < 2:
        return Bending(metric, axes)
    thinned = replace(validation, folded=validation.folded.thinned(_PILOT_STEPS))
    pilot = FoldSums(build_dictionary(sample, numeric, None), thinned)
    value = blend_candidates(pilot, choose_instrument(pilot), pilot.solver).estimate.value
    features, states = pilot.dictionary.features, sample.subset[::4].copy()
    slopes = features.slope(states, value) * sample.scale
    mean = slopes.mean(axis=0)
    outer = slopes.T @ slopes / len(slopes) - STEADY_SLOPE * np.outer(mean, mean)
    if np.trace(outer) > 1e-14 * np.mean(features.combine(states, value) ** 2):
        metric += outer / np.trace(outer)
    if len(numeric) <= _FEW_COLUMNS:
        metric += LEAST_BENDING * np.linalg.norm(metric, 2) * np.eye(sample.dimension)
    axes = ridges(validation, numeric, _unexplained_reward(pilot))
    return Bending(metric + axes @ axes.T / (np.sum(axes**2) or 1.0), axes)


def _unexplained_reward(pilot: FoldSums) -> float:
    """The share of the reward's variance that the pilot's features cannot hold."""
    steps = pilot.validation.steps
    rows = steps.first_row[pilot.validation.folded.sample(_REWARDS_INSPECTED)]
    rates = steps.rows.reward[rows]
    fitted = pilot.dictionary.features.combine(steps.rows.state[rows], pilot.solver.reward[-1])
    return float(np.var(rates - fitted) / rates.var()) if np.ptp(rates) else 0.0
