"""How far the value at the log's end may be from the one that fits the log as a whole.

The errors δ are averaged over stretches of the clock. On a stationary log, those levels are white
noise. A trend, a random walk and level shifts all add power to their slowest cosines, falling as
1/k². If that power is beyond chance, it also tells how much of the latest level is real.
"""

import math

import numpy as np

from ..arrays import Floats, Ints
from ..steps import Steps
from .accumulator import add_errors_to_come
from .equation import ValueEquation
from .folds import FoldedSteps

_FEWEST_STRETCHES, _MOST_STRETCHES, _FEWEST_STEPS = 16, 64, 4
# Errors that linger for these shares of the log, or for these memories, are not yet drift.
_LINGERING, _LINGERING_REWARD, _LINGERING_MEMORIES = 1 / 80, 1 / 26, 1.5
_EVIDENCE = 5.0  # twice the log of the likelihood ratio, which chance passes once in a hundred
_SIGNIFICANT = 2.0  # standard errors
_NEGLIGIBLE = 1e-3  # of V's spread


def drift_bias(
    folded: FoldedSteps, equation: ValueEquation, solution: Floats
) -> tuple[Floats, ...]:
    """Bias terms for a `solution` of the equation, or none if the log seems stationary."""
    folded = folded.remembered
    steps, stretch = folded.steps, _stretches(folded)
    if stretch is None:
        return ()
    level, shape = np.eye(1, len(solution))[0], solution.copy()
    if equation.average:
        shape[0] = 0.0
    now, changes = equation.changes(steps, shape)
    errors = steps.reward + changes - equation.average * solution[0] * steps.duration
    slope = 0.0 if equation.average else _local_slope(steps, stretch // 2, now, errors)
    exposure = steps.duration if equation.average else 1 - steps.decay
    if not exposure.any():
        return ()

    rates = np.bincount(stretch, errors + slope * changes) / np.bincount(stretch, steps.duration)
    levels = rates * steps.duration.sum() / exposure.sum()
    if np.ptp(levels) <= _NEGLIGIBLE * now.std() + 1e-9 * abs(solution[0]):
        return ()
    # A drifting reward makes the memory look long, and only a horizon keeps that in check.
    memory = _LINGERING_MEMORIES * folded.memory / np.ptp(steps.rows.time[steps.first_row])
    latest = _latest_level(
        levels, _LINGERING_REWARD if equation.average else max(memory, _LINGERING)
    )
    return (latest[0] * level + slope * shape, latest[1] * level) if latest else ()


def _stretches(folded: FoldedSteps) -> Ints | None:
    """Each step's stretch of the clock, unless the log is too short or the clock is an age."""
    steps = folded.steps
    time = steps.rows.time[steps.first_row]
    count = min(_MOST_STRETCHES, len(time) // _FEWEST_STEPS)
    if count < _FEWEST_STRETCHES:
        return None
    edges = np.unique(
        np.quantile(time[steps.duration > 0], np.arange(count) / count, method="lower")
    )
    stretch = np.searchsorted(edges[1:], time, "right")
    start_together = np.mean(stretch[steps.fresh] == 0) > 0.5
    if len(edges) < _FEWEST_STRETCHES or (start_together and not folded.folds_are_chronological):
        return None
    return stretch


def _local_slope(steps: Steps, stretch: Ints, values: Floats, errors: Floats) -> float:
    """The share by which V's differences between states are too small at any one time.

    If the state carries the drift, V absorbs it, and then takes every passing swing for a lasting
    one. Swings are measured from the stretch before, so as not to look ahead.
    """
    fading = np.append(~steps.fresh[1:], False) * steps.decay
    ahead = add_errors_to_come(errors[:, None], fading[:, None], np.zeros((1, 1))).ravel()
    usual = np.bincount(stretch, values) / np.bincount(stretch)
    swings = (values - usual[stretch - 1]) * (stretch > 0)
    size = float(swings @ swings) + 1e-300
    slope = float(swings @ ahead) / size
    error = np.linalg.norm(np.bincount(stretch, swings * (ahead - slope * swings))) / size
    return slope if abs(slope) > _SIGNIFICANT * error else 0.0


def _latest_level(levels: Floats, lingering: float) -> tuple[float, float] | None:
    """The next stretch's level and its standard error, for a random walk in lingering noise."""
    count = len(levels)
    angles = math.pi * np.arange(1, count) / count
    cosines = math.sqrt(2 / count) * np.cos(np.outer(angles, np.arange(count) + 0.5))
    amplitudes = cosines @ levels
    # Spectra are (walks, noises, cosines), up to a scale. The first walk is none at all.
    paces = np.append(0.0, np.geomspace(1e-4, 1e2, 30))
    walks = paces[:, None, None] / (2 - 2 * np.cos(angles))
    kept = np.linspace(0, math.exp(-1 / (lingering * count)), 6)[:, None]
    spectra = walks + 1 / (1 + kept**2 - 2 * kept * np.cos(angles))
    scales = np.mean(amplitudes**2 / spectra, axis=2)
    deviance = (count - 1) * np.log(scales) + np.log(spectra).sum(axis=2)
    if deviance[0].min() - deviance.min() < _EVIDENCE:
        return None
    walk, noise = np.unravel_index(np.argmin(deviance), deviance.shape)
    real, last = walks[walk, 0] / spectra[walk, noise], cosines[:, -1]
    variance = scales[walk, noise] * ((real * spectra[0, noise]) @ last**2 + paces[walk])
    return float(levels.mean() + real * amplitudes @ last), math.sqrt(variance)
