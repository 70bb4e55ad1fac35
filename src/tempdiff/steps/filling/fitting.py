"""A filler from pairs of consecutive rows, which may have blanks themselves."""

import math

import numpy as np

from ...arrays import Floats, Ints, sample_indices
from ...errors import LogError
from ...logs.blanks import held
from ...logs.log import Log
from ...logs.pace import OUTAGE_MEDIANS
from .filler import Filler
from .kernels import expect

_PAIRS = 4096
_GROUP, _MOST_LABELS, _MOST_LEVELS = 32, 24, 64
_ROUNDS, _SETTLED = 40, 0.01
_SELDOM = 0.1
_LEAST_NOISE = 1e-8  # of a channel's variance
NO_GAP = 1e-100  # for a filler that knows nothing of time, and so forgets at once


def fit_filler(log: Log) -> Filler:
    table, gap, total = _sample(log)
    latest = table[:, -1]
    column, label, commonest = _channels(table, log.columns.labelled)
    values = table[..., column]
    if log.columns.labelled:
        values = np.where(np.isnan(label) | np.isnan(values), values, values == label)
    center, spread = np.nanmean(values, axis=(0, 1)), np.nanstd(values, axis=(0, 1))
    scale = np.where(spread > 1e-12 * np.abs(center), spread, np.maximum(np.abs(center), 1.0))
    values = (values - center) / scale

    groups = math.ceil(len(column) / _GROUP)
    size = math.ceil(len(column) / groups) if groups else 1
    order = _grouped(values[:, -1], size)
    modes, rates = np.zeros((len(column), size)), np.empty(len(column))
    doubt = np.zeros(latest.shape[1])
    for first in range(0, len(column), size):
        own, group = order[first : first + size], slice(first, first + size)
        mean, covariance, lagged, complete = _moments(values[..., own])
        center[own] += scale[own] * mean
        loadings, rates[group] = modes_of(covariance, lagged)
        modes[group, : len(own)] = loadings / scale[own, None]
        alike = np.clip(np.diag(lagged) / np.diag(covariance), 0, 1)
        runs = min(len(log.episode_labels), len(table))
        independent = np.clip(total * (1 - alike) / (1 + alike), runs, len(table))
        np.maximum.at(doubt, column[own], np.sqrt(_curved_share(complete) + 2 / independent))
    levels = _levels(latest, np.flatnonzero(np.isnan(commonest)))
    process = column[order], label[order], center[order], modes, rates, gap
    return Filler(*process, _limits(table), commonest, levels, doubt)


def modes_of(covariance: Floats, lagged: Floats) -> tuple[Floats, Floats]:
    """Combinations that are uncorrelated both now and a gap apart, and their rates per gap."""
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    kept, axes = np.linalg.eigh(whitening.T @ lagged @ whitening)
    return whitening @ axes, -np.log(np.clip(kept, 1e-100, 1 - _LEAST_NOISE))


def _sample(log: Log) -> tuple[Floats, float, int]:
    """Some (pairs, 2, columns) of rows, their mean gap, and how many the log has.

    Where runs are too short to have pairs, it is (rows, 1, columns).
    """
    earlier, later = log.neighbours()
    total, some = len(later), sample_indices(len(later), _PAIRS)
    rows = np.column_stack([earlier[some], later[some]])
    gaps = log.time[rows[:, 1]] - log.time[rows[:, 0]]
    kept = (gaps > 0) & ~log.terminal[rows[:, 1]] & ~log.closing[rows[:, 1]]
    if np.count_nonzero(kept) > _SELDOM * len(rows):
        kept &= gaps <= OUTAGE_MEDIANS * np.median(gaps[kept])
        rows, gap = rows[kept], float(gaps[kept].mean())
    else:
        ordinary = np.flatnonzero(~log.terminal | log.terminal.all())
        rows, gap, total = (
            ordinary[sample_indices(len(ordinary), _PAIRS), None],
            NO_GAP,
            len(ordinary),
        )
    table = log.state[rows]
    # A slow sensor is never read twice in a row. Held, it makes the same squared moves in all.
    read = ~np.isnan(table)
    slow = np.flatnonzero(read.all(axis=1).sum(axis=0) <= _SELDOM * read[:, -1].sum(axis=0))
    if len(slow):
        table[..., slow] = held(log.state[:, slow], log.episode, log.terminal)[rows]
    for k in slow[np.isnan(table[..., slow]).all(axis=(0, 1))]:
        raise LogError(
            f"{log.columns.state[k]} has no reading in {len(log):,} rows: check the column, or "
            "leave it out of the state"
        )
    return table, gap, total


def _channels(table: Floats, labelled: list[int]) -> tuple[Ints, Floats, Floats]:
    """See `Filler`."""
    commonest = np.full(table.shape[-1], np.nan)
    channels = [(k, np.nan) for k in range(len(commonest)) if k not in labelled]
    for k in labelled:
        codes, counts = np.unique(table[..., k][~np.isnan(table[..., k])], return_counts=True)
        commonest[k], *others = codes[np.argsort(-counts, kind="stable")[:_MOST_LABELS]]
        channels += [(k, code) for code in others]
    column, label = np.reshape(channels, (-1, 2)).T
    return column.astype(np.int64), label, commonest


def _grouped(values: Floats, size: int) -> Ints:
    """An order of the channels, in which each group is those most correlated with its first."""
    left, order = np.arange(values.shape[1]), list[int]()
    some = np.nan_to_num(values[sample_indices(len(values), 512)]) if len(left) > size else values
    while len(left) > size:
        left = left[np.argsort(-np.abs(some[:, left[0]] @ some)[left], kind="stable")]
        order, left = [*order, *left[:size]], left[size:]
    return np.array([*order, *left], np.int64)


def _moments(values: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The channels' mean, their covariance now and a gap apart, and the later rows, completed.

    They come from expectation-maximisation. Covariances taken a pair of columns at a time would
    not be consistent enough to invert, where columns are nearly collinear.
    """
    count, lags, size = values.shape
    blank = np.ascontiguousarray(np.isnan(values).reshape(count, -1))
    table = np.nan_to_num(np.where(np.isnan(values), values[:, ::-1], values))
    table = np.ascontiguousarray(table.reshape(count, -1))
    # With few rows for each channel, some would seem collinear by chance.
    ridge = (_LEAST_NOISE + min(size / count, 1.0) ** 4) * np.eye(lags * size)
    mean, joint, volume = np.zeros(lags * size), table.T @ table / count + ridge, np.inf
    for _ in range(_ROUNDS if blank.any() else 0):
        spread = expect(table, blank, np.linalg.inv(joint))
        shift = table.mean(axis=0)
        mean, table = mean + shift, table - shift
        joint = (table.T @ table + spread) / count + ridge
        volume, before = np.linalg.slogdet(joint)[1], volume
        if abs(volume - before) < _SETTLED * size:
            break
    across = joint[:size, -size:] * (lags - 1)
    covariance = (joint[:size, :size] + joint[-size:, -size:]) / 2
    return (
        mean.reshape(lags, size).mean(axis=0),
        covariance,
        (across + across.T) / 2,
        table[:, -size:],
    )


def _curved_share(values: Floats) -> Floats:
    """Of what the others leave unexplained in each channel, the share due to their squares."""
    size = values.shape[1]
    table = np.hstack([values, np.minimum(values**2, 25.0)])
    table -= table.mean(axis=0)
    covariance = table.T @ table / len(table) + _LEAST_NOISE * np.eye(2 * size)
    precision, straight = np.linalg.inv(covariance), np.linalg.inv(covariance[:size, :size])
    own, square = np.diag(precision).reshape(2, size)
    curved = own - np.diag(precision, size) ** 2 / square  # without the channel's own square
    return np.asarray(1 - np.diag(straight) / np.maximum(curved, np.diag(straight)))


def _limits(table: Floats) -> Floats:
    """Each column's range, rounded inwards so that a model's file gives away no reading."""
    low, high = np.nanmin(table, axis=(0, 1)), np.nanmax(table, axis=(0, 1))
    grid = np.ldexp(1.0, np.frexp(high - low)[1] - 10)
    return np.where(high > low, [np.ceil(low / grid) * grid, np.floor(high / grid) * grid], low)


def _levels(states: Floats, numeric: Ints) -> Floats:
    """A count or a switch is filled with one of its values, since a basis may know no others."""
    levels = np.full((states.shape[1], _MOST_LEVELS), np.nan)
    for k in numeric:
        read = states[~np.isnan(states[:, k]), k]
        most = min(_MOST_LEVELS, len(read) // 4)
        if len(np.unique(read[: 2 * most])) <= most and len(few := np.unique(read)) <= most:
            levels[k, : len(few)] = few
    return levels[:, ~np.isnan(levels).all(axis=0)].copy()
