"""The rules for rows, whether they come from a file, a frame or a pipe."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from ..arrays import Bools, Ints
from .categories import factorise
from .columns import Columns
from .log import Log, as_array
from .tables.fields import is_blank

# A column for each key, such as "time", "reward" or ("state", 0). "row" may be a range.
Arrays = dict[Any, Any]
Reasons = dict[str, Bools]  # which rows each reason for leaving one out applies to


def select(rows: Arrays, which: Any) -> Arrays:
    return {key: as_array(values)[which] for key, values in rows.items()}


def episode_codes(rows: Arrays) -> Ints | None:
    return factorise(rows["episode"])[1] if "episode" in rows else None


def readings(rows: Arrays) -> list[Any]:
    """The keys of the state, the action and the reward."""
    return [key for key in rows if isinstance(key, tuple) or key == "reward"]


def blank_readings(rows: Arrays, columns: Columns) -> Reasons:
    """A row needs a reading and a reward, unless it only marks an end.

    It needs every reading if it has an action, which may have depended on the missing one, or if
    it is `early`: from before some tag's first report.
    """
    state = {name: is_blank(cells) for name, cells in _named(rows, "state", columns.state).items()}
    lost = bool(columns.action) or reduce(np.logical_and, state.values()) | rows.get("early", False)
    needed = _named(rows, "action", columns.action)
    if "reward" in rows:
        needed[columns.reward] = rows["reward"]
    reasons = {f"no {name}": blank & lost for name, blank in state.items()}
    for name, values in needed.items():  # the reward may be a column of the state too
        reasons[f"no {name}"] = is_blank(values) | reasons.get(f"no {name}", False)
    if "terminal" in rows and "until" not in rows:
        return {reason: blank & (rows["terminal"] == 0) for reason, blank in reasons.items()}
    return reasons


def count_left_out(reasons: Reasons) -> tuple[Bools, Counter[str]]:
    """Which rows are left out, and how many for each reason. A row counts under its first."""
    gone, counts = np.zeros_like(next(iter(reasons.values()))), Counter[str]()
    for reason, applies in reasons.items():
        if applies.any():
            counts += {reason: int(np.count_nonzero(applies & ~gone))}
            gone |= applies
    return gone, counts


def as_log(rows: Arrays, columns: Columns, **options: Any) -> Log:
    return Log(
        rows["time"],
        _named(rows, "state", columns.state),
        rows.get("reward"),
        rows.get("episode"),
        rows.get("terminal"),
        rows["final payoff"][0] if "final payoff" in rows else rows.get("payoff"),
        _named(rows, "action", columns.action) or None,
        cause=rows.get("cause"),
        closing=rows.get("closing"),
        columns=columns,
        **options,
    )


def _named(rows: Arrays, role: str, names: Sequence[str]) -> Arrays:
    return {name: rows[role, k] for k, name in enumerate(names)}
