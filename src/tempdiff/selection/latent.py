"""A narrow and nearly complete state, learned from the past of noisy or partial readings."""

from dataclasses import replace
from functools import reduce

import numpy as np

from ..arrays import Floats, sample_indices
from ..estimation.echo import regress
from ..steps import Feed, Filter
from ..steps.past.mixtures import Mixtures
from .cross_validation import CrossValidation
from .dictionary import MOST_CROSSED, build_dictionary
from .directions import numeric_columns
from .memories import Memories, choose_memories
from .own_earnings import reward_has_news
from .series import Series, beyond
from .subspace import Subspace, predictive_subspace

_FEWEST_PAIRS, _ROWS_PER_STEP, _MOST_ROWS, _MOST_READINGS = 200, 2, 200_000, 500_000
_YOUNG = 4.0  # of the longest memory
_ROWS_FITTED = 30_000
_LONGEST = 4.0  # of the time for which errors stay alike


def learn_state(feed: Feed, validation: CrossValidation, earnings: bool) -> Filter | None:
    """None if the past adds nothing. With `earnings`, it reads the reward too, if that helps."""
    sample, filter = validation.sample, Filter.of(feed.columns)
    numeric = numeric_columns(validation)
    most = _MOST_READINGS // (1 + min(len(numeric), MOST_CROSSED))
    rows = Series.of(
        feed, validation, min(most, _MOST_ROWS, _ROWS_PER_STEP * len(validation.steps))
    )
    if len(rows.gaps) < _FEWEST_PAIRS or not rows.gaps.any():
        return None
    columns = _surprising(rows, numeric)
    passed = {*sample.labelled, *numeric} - {*columns}
    table, rewards = rows.table[:, columns], rows.table[:, -1:]
    if len(columns) > MOST_CROSSED:
        mixed = _subspace(rows.holding(table), Memories(), table[:, :0])
        exact, weights = [columns[k] for k in mixed.exact], mixed.directions
        if weights.size:
            filter = filter.adding(Mixtures(tuple(columns), weights))
        columns = [*filter.kept[sample.dimension :], *exact]
        table = np.hstack([table @ weights, rows.table[:, exact]])[:, :MOST_CROSSED]
        columns, passed = columns[:MOST_CROSSED], passed | {*columns[MOST_CROSSED:]}

    # With curved features of the present, the past cannot help by standing in for a curved drift.
    present = build_dictionary(sample, numeric, None).features(rows.table[:, :-1].copy())
    clues = table[:, :0]
    if _surprising(rows, [filter.reward]) and reward_has_news(validation, numeric):
        if earnings:
            columns, table = [*columns, filter.reward], np.hstack([table, rewards])
            present = np.hstack([present, _standard(rewards)])
        else:
            clues = _clues(rewards, present, table)
    if not columns:
        return None
    longest = _LONGEST * validation.folded.memory
    memories = choose_memories(rows.holding(_standard(table)), present, clues, longest)
    if not any(memories) and filter.reward not in columns:
        return None

    places, readout = _subspace(rows.holding(table), memories, clues)
    passed |= {columns[k] for k in places}
    if not readout.size:
        return replace(filter, kept=tuple(sorted(passed))) if filter.reward in passed else None
    first = len(filter.names)
    filter = reduce(Filter.adding, memories.parts(columns), filter)
    bank = [*columns, *range(first, len(filter.names))]
    filter = reduce(Filter.adding, memories.youth(bank, table.mean(axis=0)), filter)
    kept = (*sorted(passed), *columns, *range(first, len(filter.names)))
    return replace(filter, kept=kept, readout=readout)


def _surprising(series: Series, columns: list[int]) -> list[int]:
    """Those that are neither clocks nor fixed within each run."""
    table = series.table[:, columns]
    moves, gaps = np.diff(table, axis=0)[series.goes_on[:-1]], series.gaps[:, None]
    left = np.abs(moves - gaps * (moves.sum(axis=0) / gaps.sum())).max(axis=0)
    moved = left > 1e-9 * np.abs(table).max(axis=0)
    return [columns[k] for k in np.flatnonzero(moved)]


def _clues(rewards: Floats, present: Floats, readings: Floats) -> Floats:
    """What the present leaves of the reward, alone and times each reading.

    A hidden variable that hardly moves the readings may yet move the reward, or its slope.
    """
    some = sample_indices(len(rewards), _ROWS_FITTED)
    left = rewards - present @ regress(present[some], rewards[some])
    return _standard(np.hstack([left, left * _standard(readings)]))


def _subspace(series: Series, memories: Memories, clues: Floats) -> Subspace:
    """With directions in the table's own units."""
    scale, parts = series.table.std(axis=0), memories.parts(range(series.width))
    series = series.holding(_standard(series.table))
    future = series.future(parts)
    size, youth = future.shape[1], memories.youth(range(future.shape[1]), np.zeros(1))
    length = _YOUNG * max(sum(memories, ()), default=0.0)
    many_starts = series.starts_often(length)
    past = series.past(parts + youth * many_starts)
    # A future that is cut short would set the young rows apart from the old.
    paired = series.with_time_left(length / 2) if many_starts else series
    products = paired.products([np.ones((len(past), 1)), past], [future, clues])
    exact, directions = predictive_subspace(beyond(products, 1), past.shape[1], series.width)
    if youth and not many_starts:
        # Teach a run that was cut short to guess the state of the whole one.
        some = series.first(_ROWS_FITTED)
        young = some.restarted(length).past(parts + youth)
        missed = (past[: len(young)] - young[:, :size]) @ directions
        directions = np.vstack([directions, regress(young[:, size:], missed)])
    return Subspace(exact, directions / np.resize(scale, len(directions))[:, None])


def _standard(table: Floats) -> Floats:
    columns = np.ascontiguousarray(table.T)  # NumPy is slow to sum down a narrow table
    columns = columns - columns.mean(axis=1)[:, None]
    return np.asarray(columns.T / (columns.std(axis=1) + 1e-300))
