"""Which columns, and which directions among them, deserve curved features."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from .blend import blend_candidates
from .cross_validation import CrossValidation
from .dictionary import MOST_PILOT_CURVES, build_dictionary
from .fold_sums import FoldSums
from .instrument import choose_instrument
from .tuning import LEAST_BENDING, STEADY_SLOPE

MOST_COLUMNS = 256
_FEW_COLUMNS = 3  # kernels can afford to vary along all of so few
_PILOT_STEPS = 25_000


def numeric_columns(validation: CrossValidation) -> list[int]:
    """The columns of numbers that vary. If they are many, those most tied to returns come first."""
    sample, known = validation.sample, validation.known_returns
    columns = sample.numeric
    if len(columns) <= MOST_PILOT_CURVES:
        return columns
    rows, returns = known.rows, known.returns
    if len(rows) < len(columns):
        rows, returns = validation.steps.first_row, validation.steps.reward
    standard = sample.standardise(validation.steps.rows.state[rows])[:, columns]
    returns = returns - returns.mean()
    strength = (returns @ standard) ** 2 + (returns @ standard**2) ** 2 / 2
    return [columns[k] for k in np.argsort(-strength)[:MOST_COLUMNS]]


def bending(validation: CrossValidation, numeric: list[int]) -> Floats:
    """How the gradient of a pilot V varies, along each pair of columns."""
    sample = validation.sample
    metric = 1e-9 * np.eye(sample.dimension)
    if len(numeric) < 2:
        return metric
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
    return metric
