"""Measuring how much past it takes, by starting the filter afresh at many rows."""

import math
from dataclasses import replace

import numpy as np

from ...arrays import GOLDEN_RATIO, Floats, Ints
from ...model import ValueModel
from ...model.trust import OCTAVES, Seen, Trust
from ...steps import Filter, Rows
from ..spread.restarts import Restarts
from .cases import Cases
from .layout import Runs

_CASES = 2000
_FEW_ROWS = 8  # a run of so few may be the end of a long one, however new it looks


def measure_trust(
    alone: ValueModel, past: ValueModel, filter: Filter, cases: Cases, whole: Floats, runs: Runs
) -> tuple[Trust, Restarts]:
    """`whole` is each case's forecast from all its past, which the mixture should come close to."""
    rows, numbers = _some_runs(cases, runs)
    asked = cases.numbers[cases.returns.rows]
    order = np.argsort(numbers)
    places = order[np.searchsorted(numbers[order], asked).clip(max=len(numbers) - 1)]
    which = np.flatnonzero(numbers[places] == asked)
    whole, places = whole[which], places[which]

    start, natural = cases.feed.buffer.timebase.start, Seen.of(rows)
    windows = replace(rows, episode=_windows(natural.rows))
    seen, plain = Seen.of(windows), np.zeros(len(rows))
    valued = np.unique([places, seen.first[places]]).tolist() + np.unique(natural.first).tolist()
    plain[valued] = alone.at(rows.state[valued])
    trust = _births(runs, plain[np.unique(natural.first)])
    restarted = filter.apply(windows, {}, start).state[places]
    short = past.at(restarted) - plain[places]
    full = whole - plain[places]

    def sums(seen: Seen, gaps: Floats, counts: tuple[bool, bool]) -> Floats:
        """(products, new or not, octaves), for the least-squares share in each cell."""
        first = seen.first[places]
        is_new = trust.is_new(start + rows.time[first], plain[first])
        octave = np.minimum(np.log2(seen.rows[places]).round(), OCTAVES - 1).astype(np.int64)
        products = np.array([gaps * full, gaps**2]) * np.take(counts, is_new)
        cells = [np.bincount(is_new * OCTAVES + octave, each, 2 * OCTAVES) for each in products]
        return np.reshape(cells, (2, 2, OCTAVES))

    few = min(_FEW_ROWS, runs.length / runs.gap / _FEW_ROWS)
    totals = sums(seen, short, (True, True))
    totals += sums(natural, full * (natural.rows[places] > few), (False, True))
    shares = np.array([_rising(*each) for each in totals.swapaxes(0, 1)])
    young = None if runs.birth is None else full[natural.rows[places] <= 2]
    restarts = Restarts(which, seen.rows[places], restarted, plain[places], short)
    return replace(trust, shares=_cautious(shares, young)), restarts


def _cautious(shares: Floats, young: Floats | None) -> Floats:
    """Where the clock shows age, `young` is what the past adds to runs' first two rows."""
    late, new = shares
    late[:] = shares.min(axis=0)  # few runs may have shown how it is to be met late
    few_rows = shares[:, : _FEW_ROWS.bit_length()]
    few_rows *= few_rows > 0.5  # a small share for so little past is often just noise
    if young is not None:  # a late run may be a replacement, on a clock that ran on
        late[:] = np.minimum(late, 0.5)
    new[:2] = late[:2]  # means of a row or two are noisy, even in a run that is new
    if young is not None and len(young):  # but what new runs have in common is their age
        new[:2] = np.maximum(new[:2], young.mean() ** 2 / (np.mean(young**2) + 1e-300))
    return shares


def _some_runs(cases: Cases, runs: Runs) -> tuple[Rows, Ints]:
    """Rows by run, among which are enough cases, and their numbers.

    Of one long run they come after its start, where the filter itself has little past.
    """
    share = min(_CASES / len(cases.returns), 1.0)
    wanted, last_run = math.ceil(share * cases.numbers[-1]), math.ceil(share * runs.number)
    parts, numbers, first = list[Rows](), list[Ints](), 0
    for rows in cases.feed.filtered_rows():
        own = np.flatnonzero(rows.episode < last_run)
        parts, numbers, first = [*parts, rows[own]], [*numbers, first + own], first + len(rows)
        if sum(map(len, parts)) > 3 * wanted:
            break
    rows = Rows.join(parts)
    order = np.argsort(rows.episode, kind="stable")[-wanted if last_run == 1 else 0 :]
    return rows[order], np.concatenate(numbers)[order]


def _windows(seen: Ints) -> Ints:
    """Runs cut into windows of which one in k has k rows or more, so each octave is well filled."""
    draws = np.arange(1, len(seen) + 1) * GOLDEN_RATIO % 1
    ends = np.minimum(1 / draws, 2 ** (OCTAVES - 1)).astype(np.int64).cumsum()
    return np.asarray((np.isin(np.arange(len(seen)), ends) | (seen == 1)).cumsum())


def _births(runs: Runs, first_values: Floats) -> Trust:
    shares = np.ones((2, OCTAVES))
    if runs.birth is not None:
        return Trust(
            shares, runs.birth + min(runs.length / 50, 2.5 * runs.gap), (-math.inf, math.inf)
        )
    low, high = first_values.min(), first_values.max()
    margin = (high - low) / math.sqrt(len(first_values))
    return Trust(shares, math.inf if runs.are_many else -math.inf, (low - margin, high + margin))


def _rising(products: Floats, squares: Floats) -> Floats:
    """Their ratios, by isotonic regression. It is 1 in the last octave, and where none is known."""
    faint = 1e-6 * squares.sum() + 1e-300
    above, below = (np.append(0.0, (each[:-1] + faint).cumsum()) for each in (products, squares))

    def ratio(first: int, stop: int) -> float:
        return float((above[stop] - above[first]) / max(below[stop] - below[first], faint))

    shares = [
        max(min(ratio(first, stop) for stop in range(k + 1, OCTAVES)) for first in range(k + 1))
        for k in range(OCTAVES - 1)
    ]
    return np.clip([*shares, 1.0], 0.0, 1.0)
