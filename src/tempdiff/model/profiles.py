"""The mean of V over the rows that have each reading of a column."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints
from ..logs.categories import code_of
from .support import Profile
from .value import ValueModel

_MOST_COLUMNS, _MOST_CATEGORIES, _MOST_STOPS = 12, 12, 21
_FEWEST_ROWS = 5  # at a stop that stands for a range of readings


def profiles_of(value: ValueModel, columns: int = _MOST_COLUMNS) -> tuple[Profile, ...]:
    """Along the first columns of the state."""
    states = value.support.sample
    if states is None:
        paths = enumerate(value.support.paths[:columns])
        return value.support.profiles[:columns] or tuple(_along(value, p, k) for k, p in paths)
    if states.shape[1] == 1:  # V is the same on all the rows with a reading
        stops = _codes(value, 0) or _groups(value, states[:, 0], 0)[0]
        return (_along(value, np.array(stops)[:, None], 0),)
    answers = _answers(value, states)
    # Where the sample is not all the rows, its means have an error of their own.
    unsampled = max(1 - len(states) / value.facts.steps, 0.0)
    return tuple(
        _means(answers, *_groups(value, readings, k), unsampled)
        for k, readings in enumerate(states.T[:columns])
    )


def without_sample(value: ValueModel) -> ValueModel:
    """The model as it is saved."""
    return replace(value, support=replace(value.support, sample=None, profiles=profiles_of(value)))


def _answers(value: ValueModel, states: Floats) -> Floats:
    """A row of values and, if the model has intervals, rows of their lower and upper limits."""
    limits = () if value.deviations is None else value.interval_at(states)
    return np.array([value.at(states), *limits])


def _codes(value: ValueModel, column: int) -> list[float]:
    return list(map(code_of, value.columns.categories.get(value.columns.state[column], ())))


def _along(value: ValueModel, path: Floats, column: int) -> Profile:
    distinct = np.unique(path[:, column], return_index=True)[1]
    path = path[:_MOST_CATEGORIES] if _codes(value, column) else path[distinct]
    values, *band = _answers(value, path)
    return Profile(path[:, column].copy(), values, np.array(band) if band else None)


def _groups(value: ValueModel, readings: Floats, column: int) -> tuple[Floats, list[Ints]]:
    """Some stops along a column, and the rows at each. Equal readings are never parted."""
    distinct, places, counts = np.unique(readings, return_inverse=True, return_counts=True)
    if codes := _codes(value, column):
        commonest = set(distinct[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]].tolist())
        distinct = np.array([code for code in codes if code in commonest])
    if codes or len(distinct) <= min(_MOST_STOPS, max(len(readings) // _FEWEST_ROWS, 2)):
        return distinct, [np.flatnonzero(readings == stop) for stop in distinct]
    # The first and the last stop take half as many rows as the others, and so lie further out.
    ranks = (counts.cumsum() - counts / 2) / len(readings)
    gaps = np.clip(len(readings) // (2 * _FEWEST_ROWS), 1, _MOST_STOPS - 1)
    group = (gaps * ranks).round()[places]
    members = [np.flatnonzero(group == each) for each in np.unique(group)]
    return np.array([readings[rows].mean() for rows in members]), members


def _means(answers: Floats, stops: Floats, members: list[Ints], unsampled: float) -> Profile:
    """The mean of the rows' limits is a limit for their mean, however their errors are related."""
    means, errors = np.full((len(answers), len(stops)), np.nan), np.zeros(len(stops))
    for k, rows in enumerate(members):
        if len(valued := rows[~np.isnan(answers[0, rows])]):
            means[:, k] = answers[:, valued].mean(axis=1)
            errors[k] = answers[0, valued].std() * np.sqrt(unsampled / len(valued))
    values, limits = means[0], means[1:]
    if not len(limits):
        return Profile(stops, values, None)
    band = values + [[-1], [1]] * np.hypot(limits - values, 2 * errors)
    least, most = np.fmin.reduce(answers[1]), np.fmax.reduce(answers[2])
    return Profile(stops, values, np.clip(band, least, most))
