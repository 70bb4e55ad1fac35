"""What real logs contain: codes for missing values, reversed order, restarts and clock changes."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Ints
from .columns import Code


def without_codes(values: NDArray[Any], codes: Sequence[Code] | None) -> NDArray[Any]:
    numbers = [code for code in codes or () if not isinstance(code, str)]
    if values.dtype.kind != "f" or not numbers:
        return values
    with np.errstate(over="ignore"):  # a column may have been stored in single precision
        return np.where(np.isin(values, [*numbers, *np.array(numbers, np.float32)]), np.nan, values)


def as_codes(missing: Code | Sequence[Code] | None) -> tuple[Code, ...] | None:
    def as_code(code: Any) -> Code:
        try:
            return float(code)
        except (TypeError, ValueError):
            return str(code)

    return None if missing is None else tuple(map(as_code, np.array(missing, object).ravel()))


def words_among(codes: Sequence[Code] | None) -> list[str]:
    return [code for code in codes or () if isinstance(code, str)]


def in_runs(episode: Ints | None, rows: int) -> tuple[Ints | slice, Bools]:
    """An order that groups rows by run, and whether each row in it continues the one before."""
    if episode is None:
        return slice(None), np.ones(max(rows - 1, 0), dtype=np.bool_)
    order = np.argsort(episode, kind="stable")
    return order, np.diff(episode[order]) == 0


def is_newest_first(time: NDArray[Any], episode: Ints | None) -> bool:
    if time.ndim == 2:  # rows in a repeated hour show nothing about the order
        clear = time[:, 0] == time[:, 1]
        return is_newest_first(time[clear, 0], None if episode is None else episode[clear])
    if (time[1:] >= time[:-1]).all():
        return False
    order, continues = in_runs(episode, len(time))
    earlier, later = time[order][:-1][continues], time[order][1:][continues]
    return bool((later < earlier).any() and not (later > earlier).any())


def split_at_restarts(time: NDArray[Any], episode: Ints | None) -> Ints:
    """Episodes in which time never goes back."""
    order, continues = in_runs(episode, len(time))
    return _numbered(order, ~continues | (time[order][1:] < time[order][:-1]))


def split_at_lost_actions(actions: list[NDArray[Any]], gone: Bools, episode: Ints | None) -> Ints:
    """Runs that break at each left-out row whose action differs from the one before."""
    order, continues = in_runs(episode, len(gone))
    changes = np.any([each[order][1:] != each[order][:-1] for each in actions], axis=0)
    return _numbered(order, ~continues | (changes & gone[order][1:]))


def _numbered(order: Ints | slice, begins: Bools) -> Ints:
    """Each row's run, given which rows after the first in `order` begin one."""
    runs = np.empty(len(begins) + 1, np.int64)
    runs[order] = np.append(0, np.cumsum(begins))
    return runs


def last_rows(episode: Ints | None, rows: int) -> Bools:
    order, continues = in_runs(episode, rows)
    last = np.empty(rows, dtype=np.bool_)
    last[order] = np.append(~continues, True)
    return last


def next_rows(episode: Ints | None, rows: int) -> Ints:
    """The index of the next row in each row's run, or -1."""
    order, continues = in_runs(episode, rows)
    following = np.empty(rows, np.int64)
    following[order] = np.append(np.where(continues, np.arange(rows)[order][1:], -1), -1)
    return following


def resolve_repeated_hour(stamps: NDArray[Any], episode: Ints | None) -> NDArray[Any]:
    """Choose between each row's two UTC stamps: the earlier, until its run's clock goes back."""
    earlier, later = stamps.T
    time: NDArray[Any] = earlier.copy()
    latest: dict[Hashable, Any] = {}
    for row in np.flatnonzero(earlier < later):
        run = None if episode is None else episode[row]
        on_the_hour = earlier[row] == earlier[row].astype("datetime64[h]")
        if run in latest and (earlier[row] < latest[run] + on_the_hour.astype(np.int64)):
            time[row] = later[row]
        latest[run] = time[row]
    return time
