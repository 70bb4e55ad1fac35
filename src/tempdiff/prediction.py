"""A model's values, or a policy's actions, for each row of a file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Bools, Floats
from .errors import LogError
from .logs.columns import Code, Columns
from .logs.log import Log
from .logs.read import read_log
from .logs.read_states import read_states
from .logs.tables import open_tables
from .logs.tables.names import matches
from .model import PolicyModel, ValueModel

NamedColumns = list[tuple[str, NDArray[Any]]]
_UNPLACED = {
    False: "the time or the episode is missing",
    True: "a value stands only on a stamp's last row, once every tag of the state has a reading",
}


def predictions(
    model: ValueModel | PolicyModel,
    source: str,
    keep: Sequence[str],
    level: float,
    missing: Sequence[Code] | None,
    decimal: str | None,
) -> Iterator[tuple[NamedColumns, Counter[str]]]:
    """For each stretch of rows, its output columns and counts of those with no value."""
    value = model.value if isinstance(model, PolicyModel) else model
    readings = value.history.readings if value.history else value.columns
    long_form = _is_long_form(source, readings, decimal)
    in_order = long_form or value.history is not None
    if in_order:
        log = _in_order(source, readings, missing, decimal, long_form)
        ordered = value.read(log)
    own_columns = replace(readings, state=()) if long_form else readings
    parts = read_states(source, own_columns, keep, missing, decimal, whole_files=in_order)
    for number, part in enumerate(parts):
        states, unusable = part.states, Counter(part.unusable)
        if in_order:
            states = _by_row_of_file(ordered, log, number, len(states))
            states[:, : len(own_columns.state)] = part.states
        usable = np.asarray(np.isfinite(states).all(axis=1))
        if isinstance(model, PolicyModel):
            columns = _action_columns(model, states[usable])
        else:
            columns = _columns(model, states[usable], level)
        unusable += {
            _UNPLACED[long_form]: int(np.sum(~usable & np.isfinite(part.states).all(axis=1))),
            "the state was never seen to end": int(np.isnan(dict(columns)["value"]).sum()),
        }
        yield [*part.kept, *((name, _spread(cells, usable)) for name, cells in columns)], unusable


def _is_long_form(source: str, readings: Columns, decimal: str | None) -> bool:
    """A model that was fitted with `pivot` also values files that have a column for each tag."""
    pivot = readings.ordering.get("pivot")
    return isinstance(pivot, tuple) and any(
        all(matches(name, table.names) for name in pivot)
        for table in open_tables(source, pivot, decimal)
    )


def _in_order(
    source: str,
    readings: Columns,
    missing: Sequence[Code] | None,
    decimal: str | None,
    long_form: bool,
) -> Log:
    """The file as runs, which end at terminal rows if it has the columns that mark them."""
    options: dict[str, Any] = {"time": readings.time, **readings.ordering}
    options |= {"missing": readings.missing if missing is None else missing, "decimal": decimal}
    if options.get("terminal") == "last":  # these runs are still going
        options["terminal"] = None
    if not long_form:
        options["pivot"] = None
    if options["time"] is not None:
        options["until"] = None
    read = partial(read_log, source, state=readings.state, reward=0.0, restarts="split", **options)
    try:
        return read()
    except LogError:
        return read(terminal=None)


def _by_row_of_file(states: Floats, log: Log, file: int, rows: int) -> Floats:
    """The log's states where they stand in one of its files, and NaN in that file's other rows."""
    numbers, sources = log.provenance.row_numbers, log.provenance.source_of_row
    assert numbers is not None
    own = ~log.closing if sources is None else ~log.closing & (sources == file)
    placed = np.full((rows, states.shape[1]), np.nan)
    placed[numbers[own] - 1] = states[own]
    return placed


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
