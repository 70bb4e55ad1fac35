"""A narrow and nearly complete state, learned from the past of noisy or partial readings."""

import math
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, sample_indices
from ..estimation.echo import regress
from ..model import ValueModel
from ..steps import Feed, Filter
from ..steps.past.fences import Fences
from ..steps.past.lags import Lags
from ..steps.past.means import RunningMeans
from ..steps.past.mixtures import Mixtures
from .cross_validation import CrossValidation
from .dictionary import MOST_CROSSED, build_dictionary
from .directions import numeric_columns
from .memories import Memories, choose_memories
from .own_earnings import reward_foretells, reward_has_news
from .series import ROWS_FITTED, Series, standard
from .subspace import find_subspace

_FEWEST_PAIRS, _ROWS, _MOST_READINGS = 200, (100_000, 200_000), 500_000
_LONGEST = 4.0  # of the time for which errors stay alike


class _Inputs(NamedTuple):
    """The columns of a filter's table whose past is read, and those that are only passed on."""

    filter: Filter
    columns: list[int]
    table: Floats  # of the `columns`
    passed: set[int]


def learn_state(feed: Feed, validation: CrossValidation, earnings: bool) -> Filter | None:
    """None if the past adds nothing. With `earnings`, it reads the reward too, if that helps."""
    numeric = numeric_columns(validation)
    affordable = int(np.clip(2 * len(validation.steps), *_ROWS))  # beside the fit's own time
    width = 1 + min(len(numeric), MOST_CROSSED)
    rows = Series.of(feed, validation, min(affordable, _MOST_READINGS // width))
    if len(rows.gaps) < _FEWEST_PAIRS or not rows.gaps.any():
        return None
    inputs = _narrowed(_readings(feed, validation, numeric, rows), rows)

    # With curved features of the present, the past cannot help by standing in for a curved drift.
    present = build_dictionary(validation.sample, numeric, None).features(rows.table[:, :-1].copy())
    rewards, reward, clues = rows.table[:, -1:], inputs.filter.reward, rows.table[:, :0]
    if _surprising(rows, [reward]) and reward_has_news(validation, numeric):
        both = np.hstack([inputs.table, rewards])
        if earnings and reward_foretells(rows.holding(standard(both)), present):
            inputs = inputs._replace(columns=[*inputs.columns, reward], table=both)
            present = np.hstack([present, standard(rewards)])
        else:
            clues = _clues(rewards, present, inputs.table)
    if not inputs.columns:
        return None

    longest = _LONGEST * validation.folded.memory
    memories = choose_memories(rows.holding(standard(inputs.table)), present, clues, longest)
    if not any(memories) and reward not in inputs.columns:
        return None
    limits = np.array([inputs.table.min(axis=0), inputs.table.max(axis=0)])
    fences = Fences(tuple(inputs.columns), limits, give=True)  # for glitches in later logs
    filter, columns = _fenced(inputs.filter, inputs.columns, fences)
    inputs = inputs._replace(filter=filter, columns=columns)
    return _filter(inputs, memories, *find_subspace(rows.holding(inputs.table), memories, clues))


def allowing_for_filter(model: ValueModel) -> ValueModel:
    """With wider intervals, since the jackknife takes the filter as given.

    A weight on a running mean is learned from about duration / memory independent returns.
    """
    if model.filter is None or model.deviations is None:
        return model
    smoothing = (part for part in model.filter.parts if isinstance(part, RunningMeans | Lags))
    share = sum(len(part.columns) * sum(part.memories) for part in smoothing) / model.facts.duration
    skill = model.validation.skill if model.validation else None
    noise = skill.mean_squared_error if skill else np.var(model.facts.spread)
    term = math.sqrt(share * noise) * np.eye(len(model.deviations), 1)
    return replace(model, deviations=np.hstack([model.deviations, term]))


def _readings(feed: Feed, validation: CrossValidation, numeric: list[int], rows: Series) -> _Inputs:
    filter, columns = Filter.of(feed.columns), _surprising(rows, numeric)
    table, passed = rows.table[:, columns], {*validation.sample.labelled, *numeric} - {*columns}
    box = np.array(validation.box)
    cut = np.array([box[0] > feed.survey.low, box[1] < feed.survey.high])
    if wild := [k for k in columns if cut[:, k].any()]:
        limits = np.where(cut, box, [[-np.inf], [np.inf]])
        filter, columns = _fenced(filter, columns, Fences(tuple(wild), limits.take(wild, axis=1)))
    return _Inputs(filter, columns, table, passed)


def _fenced(filter: Filter, columns: list[int], fences: Fences) -> tuple[Filter, list[int]]:
    tamed = {k: len(filter.names) + place for place, k in enumerate(fences.columns)}
    return filter.adding(fences), [tamed.get(k, k) for k in columns]


def _surprising(series: Series, columns: list[int]) -> list[int]:
    """Those that are neither clocks nor fixed within each run."""
    table = series.table[:, columns]
    moves, gaps = np.diff(table, axis=0)[series.goes_on[:-1]], series.gaps[:, None]
    left = np.abs(moves - gaps * (moves.sum(axis=0) / gaps.sum())).max(axis=0)
    moved = left > 1e-12 * np.abs(table).max(axis=0)
    return [columns[k] for k in np.flatnonzero(moved)]


def _narrowed(inputs: _Inputs, rows: Series) -> _Inputs:
    """Many readings give way to the mixtures that last from one row to the next."""
    filter, columns, table, passed = inputs
    if len(columns) <= MOST_CROSSED:
        return inputs
    exact, weights = find_subspace(rows.holding(table), Memories(), table[:, :0])
    first = len(filter.names)
    if weights.size:
        filter = filter.adding(Mixtures(tuple(columns), weights))
    columns = [*range(first, len(filter.names)), *(columns[k] for k in exact)]
    table = np.hstack([table @ weights, table[:, exact]])[:, :MOST_CROSSED]
    return _Inputs(filter, columns[:MOST_CROSSED], table, passed | {*columns[MOST_CROSSED:]})


def _clues(rewards: Floats, present: Floats, readings: Floats) -> Floats:
    """What the present leaves of the reward, alone and times each reading.

    A hidden variable that hardly moves the readings may yet move the reward, or its slope.
    """
    some, rewards = sample_indices(len(rewards), ROWS_FITTED), standard(rewards)
    left = rewards - present @ regress(present[some], rewards[some])
    return standard(np.hstack([left, left * standard(readings)]))


def _filter(
    inputs: _Inputs, memories: Memories, exact: list[int], readout: Floats
) -> Filter | None:
    filter, columns, table, passed = inputs
    passed = passed | {columns[k] for k in exact}
    if not readout.size:
        return replace(filter, kept=tuple(sorted(passed))) if filter.reward in passed else None
    first = len(filter.names)
    filter = reduce(Filter.adding, memories.parts(columns), filter)
    bank = [*columns, *range(first, len(filter.names))]
    filter = reduce(Filter.adding, memories.youth(bank, table.mean(axis=0)), filter)
    kept = (*sorted(passed), *columns, *range(first, len(filter.names)))
    return replace(filter, kept=kept, readout=readout)
