"""Do runs that overlap on the clock share their shocks? Then they are not separate evidence.

Independent runs that all count time from 0 also move together, as they age or settle. But they do
so smoothly, or at a few ages, whereas shared shocks are rough and keep coming.
"""

import math

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..steps import Steps

_GROUPS = 32  # sums of independent runs are independent too, so many runs need no more work
_FEWEST_CELLS, _CELLS_IN_A_LIFE, _MOST_CELLS = 8, 32, 512
_MOST_COLUMNS, _STEPS_TO_FIT = 16, 4096
_MOST_LATTICES, _MOST_SITES = 3, 24
_SIGNIFICANT = 4.0  # standard errors
_LOUDEST = 8.0  # no one moment counts for more than this, in chi-squared
_ROUGH = 0.1  # the least share of the common movement that is not smooth


def shocks_are_shared(steps: Steps) -> bool:
    """Whether the runs' surprises agree at equal times, on any grid from fine to coarse."""
    time = steps.rows.time[steps.first_row]
    first, last = np.quantile(time[sample_indices(len(time), _STEPS_TO_FIT)], (0.005, 0.995))
    usual = float(steps.duration.mean())
    cells = min(round((last - first) / usual) + 1, _MOST_CELLS) if usual else 0
    # A life has stages, which look rough on a coarse grid, and it may end at set ages.
    is_an_age = bool(steps.ended.any() and np.mean(time[steps.fresh] <= first) > 0.5)
    fewest = _CELLS_IN_A_LIFE if is_an_age else _FEWEST_CELLS
    if cells < fewest:
        return False
    width, group = (last + usual - first) / cells, np.cumsum(steps.fresh) % _GROUPS
    surprises = _on_grid(
        _surprises(steps, with_fates=not is_an_age),
        (time - first) / width,
        steps.duration / width,
        group,
        cells,
    )
    while surprises.shape[-1] >= fewest:
        if _agree(surprises):
            return True
        surprises = surprises[..., :-1:2] + surprises[..., 1::2]
    return False


def _surprises(steps: Steps, with_fates: bool) -> Floats:
    """What a simple drift leaves of the change in each column, the reward, and the run's fate."""
    rows, ended = steps.rows, steps.ended
    columns = sample_indices(rows.state.shape[1], _MOST_COLUMNS)
    before, after = (
        np.vstack([rows.state[:, columns].T, rows.reward]).take(row, axis=1)
        for row in (steps.first_row, np.where(ended, steps.first_row, steps.last_row))
    )
    moves, fates = after - before, with_fates * np.vstack([ended, rows.payoff[steps.last_row]])
    # On a lattice, runs from one start are at odd and even sites together, which is no shock.
    levels = [
        np.unique(each[:: len(each) // _STEPS_TO_FIT + 1]) for each in before[:_MOST_LATTICES]
    ]
    sites = [
        x == at[:, None] for x, at in zip(before, levels, strict=False) if len(at) <= _MOST_SITES
    ]
    inputs = np.vstack([before, steps.action.T, *sites])
    inputs = inputs[np.ptp(inputs, axis=1) > 0]
    inputs = (inputs - inputs.mean(axis=1, keepdims=True)) / np.ptp(inputs, axis=1, keepdims=True)
    inputs = np.vstack([np.ones(len(steps)), inputs])

    def unexplained(changes: Floats, time: Floats) -> Floats:
        changes, accrued = changes[changes.any(axis=1)], inputs * time
        left = changes - np.linalg.lstsq(inputs @ accrued.T, inputs @ changes.T)[0].T @ accrued
        # A clock in the state leaves only rounding, which all the runs share.
        return np.asarray(left[np.abs(left).mean(axis=1) > 1e-4 * np.abs(changes).mean(axis=1)])

    return np.vstack(
        [unexplained(moves, steps.duration * ~ended), unexplained(fates, steps.duration)]
    )


def _on_grid(amounts: Floats, start: Floats, length: Floats, group: Ints, cells: int) -> Floats:
    """(quantities, groups, cells) totals, with each amount spread evenly over its step."""
    length = np.maximum(length, 1e-3)
    edges = np.clip([start, start + length], 0, cells)
    cell, part = np.divmod(edges, 1)
    slots = (group * (cells + 2) + np.array([cell, cell + 1], np.int64)).ravel()
    # A rate is switched on at a step's start, and off at its end.
    switches = np.array([1 - part, part]) * np.array([1 / length, -1 / length])
    size = _GROUPS * (cells + 2)
    rises = [np.bincount(slots, (switches * each).ravel(), size) for each in amounts]
    return np.reshape(rises, (-1, _GROUPS, cells + 2)).cumsum(axis=2)[..., :cells]


def _agree(surprises: Floats) -> bool:
    """Whether the square of the groups' sum is larger than the sum of their squares."""
    rough = np.diff(surprises, 2) / math.sqrt(6)
    squares = rough**2
    together, apart = rough.sum(axis=1) ** 2, squares.sum(axis=1)
    floor = 1e-6 * apart.mean(axis=1, keepdims=True) + 1e-150
    excess = np.minimum((together - apart) / (apart + floor), _LOUDEST).sum(axis=1)
    shares = squares / (apart + floor)[:, None]
    # Neighbouring second differences overlap, which doubles the variance of the sum.
    variance = 4 * np.sum(shares.sum(axis=1) ** 2 - np.sum(shares**2, axis=1), axis=1)
    limit = _SIGNIFICANT**2 + 2 * math.log(len(surprises) or 1)
    is_rough = together.sum(axis=1) > _ROUGH * np.sum(surprises.sum(axis=1) ** 2, axis=1)
    return bool(np.any(is_rough & (excess > np.sqrt(limit * (np.abs(variance) + 1)))))
