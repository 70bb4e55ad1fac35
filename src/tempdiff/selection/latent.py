"""A narrow and nearly complete state, learned from the past of noisy or partial readings."""

import numpy as np

from ..arrays import Floats
from ..bases import Indicator
from ..estimation.echo import smooth_features
from ..steps import Feed, Filter
from ..steps.past.means import RunningMeans
from .cross_validation import CrossValidation
from .dictionary import MOST_CROSSED
from .directions import numeric_columns
from .memories import Foresight
from .own_earnings import reward_has_news
from .series import Series, beyond
from .subspace import predictive_subspace

_MOST_READINGS, _FEWEST_PAIRS = 400_000, 200
_MOST_LABELS = 32
_LONGEST = 4.0  # of the time for which errors stay alike


def learn_state(feed: Feed, validation: CrossValidation, earnings: bool) -> Filter | None:
    """None if the past adds nothing. With `earnings`, it may read the reward's past too."""
    sample, plain = validation.sample, Filter.of(feed.columns)
    numeric = numeric_columns(validation)
    series = Series.of(feed, validation, _MOST_READINGS // (1 + min(len(numeric), MOST_CROSSED)))
    if len(series.gaps) < _FEWEST_PAIRS or not series.gaps.any():
        return None
    columns = _surprising(series, [*numeric, plain.reward])
    rewarded = plain.reward in columns
    readings = sorted(columns[: len(columns) - rewarded][:MOST_CROSSED])
    earnings = earnings and rewarded and reward_has_news(validation, numeric)
    columns, count = readings + [plain.reward] * rewarded, len(readings) + earnings
    if not count:
        return None

    present = _present(validation, numeric, series.table[:, : plain.reward])
    table = series.table[:, columns]
    scale = table.std(axis=0)
    series = series.holding((table - table.mean(axis=0)) / scale)
    if earnings:
        present = np.column_stack([present, series.table[:, -1]])
    foresight = Foresight.of(series, present, _LONGEST * validation.folded.memory)
    read = list(range(count))
    chosen = foresight.extended([], read, read)
    if count < len(columns):  # the reward may answer to the readings only after a while
        chosen = foresight.extended(chosen, read, [count])
    if not chosen and not earnings:
        return None

    memories = tuple(sorted(foresight.memories[chosen].tolist()))
    past = series.holding(series.table[:, :count]).past(memories)
    products = series.products([np.ones((len(past), 1)), past], series.future(memories))
    exact, directions = predictive_subspace(beyond(products, 1), past.shape[1], count)
    columns = columns[:count]
    full = plain.adding(RunningMeans(tuple(columns), memories))
    passed = sorted({*sample.labelled, *numeric} - {*columns} | {columns[k] for k in exact})
    if not directions.size:
        return Filter(plain.readings, (), tuple(passed)) if plain.reward in passed else None
    readout = directions / np.tile(scale[:count], 1 + len(memories))[:, None]
    kept = (*passed, *columns, *full.kept[len(plain.kept) :])
    return Filter(plain.readings, full.parts, kept, readout)


def _surprising(series: Series, columns: list[int]) -> list[int]:
    """Those that are neither clocks nor fixed within each run."""
    table = series.table[:, columns]
    moves, gaps = np.diff(table, axis=0)[series.goes_on[:-1]], series.gaps[:, None]
    left = np.abs(moves - gaps * (moves.sum(axis=0) / gaps.sum())).max(axis=0)
    return [k for k, moved in zip(columns, left > 1e-9 * np.abs(table).max(axis=0)) if moved]


def _present(validation: CrossValidation, numeric: list[int], states: Floats) -> Floats:
    """Curved features, or a past that only stands in for a nonlinear drift would seem to help."""
    sample, parts = validation.sample, [np.ones((len(states), 1))]
    if numeric:
        features = smooth_features(sample.select(numeric))
        parts = [features(states.take(numeric, axis=1))]
    tables = (Indicator(columns=k).place(sample) for k in sample.labelled)
    parts += [each(states.copy())[:, 1:] for each in tables if each.size <= _MOST_LABELS]
    return np.hstack(parts)
