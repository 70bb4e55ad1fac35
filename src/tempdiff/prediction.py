"""A model's values, or a policy's actions, for each row of a file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Bools, Floats
from .errors import LogError
from .logs.columns import Columns
from .logs.log import Log
from .logs.read import read_log
from .logs.read_states import read_states
from .model import PolicyModel, ValueModel

NamedColumns = list[tuple[str, NDArray[Any]]]


def predictions(
    model: ValueModel | PolicyModel,
    source: str,
    keep: Sequence[str],
    level: float,
    missing: Sequence[float] | None,
    decimal: str | None,
) -> Iterator[tuple[NamedColumns, Counter[str]]]:
    """For each stretch of rows, its output columns and counts of those with no value."""
    value = model.value if isinstance(model, PolicyModel) else model
    readings = value.history.readings if value.history else value.columns
    if value.history:
        log = _in_order(source, readings, missing, decimal)
        smoothed, provenance = value.read(log), log.provenance
    parts = read_states(source, readings, keep, missing, decimal, value.history is not None)
    for number, part in enumerate(parts):
        states, unusable = part.states, Counter(part.unusable)
        if value.history:
            assert provenance.row_numbers is not None
            own = (
                slice(None)
                if provenance.source_of_row is None
                else provenance.source_of_row == number
            )
            states = np.full((len(states), smoothed.shape[1]), np.nan)
            states[provenance.row_numbers[own] - 1] = smoothed[own]
            states[:, : len(readings.state)] = part.states
        usable = np.asarray(np.isfinite(states).all(axis=1))
        if isinstance(model, PolicyModel):
            columns = _action_columns(model, states[usable])
        else:
            columns = _columns(model, states[usable], level)
        unusable += {
            "the time or the episode is missing": int(
                np.sum(~usable & np.isfinite(part.states).all(axis=1))
            ),
            "the state was never seen to end": int(np.isnan(dict(columns)["value"]).sum()),
        }
        yield [*part.kept, *((name, _spread(cells, usable)) for name, cells in columns)], unusable


def _in_order(
    source: str, readings: Columns, missing: Sequence[float] | None, decimal: str | None
) -> Log:
    """The file as runs, which end at terminal rows if it has the columns that mark them."""
    options: dict[str, Any] = {"time": readings.time, **readings.ordering}
    options |= {"missing": readings.missing if missing is None else missing, "decimal": decimal}
    read = partial(read_log, source, state=readings.state, reward=0.0, restarts="split", **options)
    try:
        return read()
    except LogError:
        return read(terminal=None)


def _columns(value: ValueModel, states: Floats, level: float) -> NamedColumns:
    lower = upper = np.full(len(states), np.nan)
    if value.deviations is not None:
        lower, upper = value.interval_at(states, level)
    flags = value.extrapolated_at(states)
    return [
        ("value", value.at(states)),
        ("lower", lower),
        ("upper", upper),
        ("extrapolated", flags),
    ]


def _action_columns(policy: PolicyModel, states: Floats) -> NamedColumns:
    value = policy.value
    return [
        *zip(value.columns.action, policy.labelled(policy.at(states)), strict=True),
        ("value", value.at(states)),
        ("extrapolated", value.extrapolated_at(states)),
        ("action_extrapolated", policy.unusual_at(states)),
    ]


def _spread(cells: NDArray[Any], usable: Bools) -> NDArray[Any]:
    """A cell for every row, masked where the row is not usable."""
    if usable.all():
        return cells
    spread = np.full(len(usable), "" if cells.dtype.kind == "O" else 0, dtype=cells.dtype)
    spread[usable] = cells
    return np.ma.MaskedArray(spread, mask=~usable)
