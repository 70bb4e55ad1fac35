"""A model's values, or a policy's actions, for each row of a file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Bools, Floats
from .errors import LogError
from .logs.categories import code_of
from .logs.columns import Code, Columns
from .logs.log import Log
from .logs.read import read_log
from .logs.read_states import StateRows, read_states
from .logs.tables import open_tables
from .logs.tables.names import matches
from .model import PolicyModel, ValueModel

NamedColumns = list[tuple[str, NDArray[Any]]]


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
    for part in _states(value, source, keep, missing, decimal):
        states, unusable = part.states, Counter(part.unusable)
        usable = np.asarray(np.isfinite(states).all(axis=1))
        if isinstance(model, PolicyModel):
            columns = _action_columns(model, states[usable])
        else:
            columns = _columns(model, states[usable], level)
        unusable += {"the state was never seen to end": int(np.isnan(dict(columns)["value"]).sum())}
        yield [*part.kept, *((name, _spread(cells, usable)) for name, cells in columns)], unusable


def _states(
    value: ValueModel,
    source: str,
    keep: Sequence[str],
    missing: Sequence[Code] | None,
    decimal: str | None,
) -> Iterator[StateRows]:
    """The state at each row of the file, which may depend on the rows before it."""
    readings = value.history.readings if value.history else value.columns
    pivot = _pivot(source, readings, decimal)
    if not pivot and value.history is None:
        yield from read_states(source, readings, keep, missing, decimal)
        return
    log = _in_order(source, readings, missing, decimal, pivot)
    ordered = value.read(log)
    own = Columns(pivot[:1], categories={pivot[0]: ()}) if pivot else readings
    for file, part in enumerate(read_states(source, own, keep, missing, decimal, whole_files=True)):
        states = _by_row_of_file(ordered, log, file, len(part.states))
        if pivot:
            for k in readings.labelled:
                known = list(map(code_of, readings.categories[readings.state[k]]))
                states[~np.isin(states[:, k], known)] = np.nan
            why = "a value stands on a stamp's last row, once each tag has a known reading"
            unusable = {why: int(np.isnan(states).any(axis=1).sum())}
        else:
            unplaced = np.isnan(states).any(axis=1) & np.isfinite(part.states).all(axis=1)
            unusable = part.unusable | {"the time or the episode is missing": int(unplaced.sum())}
            states[:, : len(readings.state)] = part.states
        yield StateRows(states, part.kept, unusable)


def _pivot(source: str, readings: Columns, decimal: str | None) -> tuple[str, ...]:
    """The model's, if the file has its columns. A file with a column for each tag needs none."""
    pivot = readings.ordering.get("pivot")
    if not isinstance(pivot, tuple) or len(pivot) != 2:
        return ()
    tables = open_tables(source, [*pivot, *readings.state], decimal)
    return pivot if any(all(matches(name, each.names) for name in pivot) for each in tables) else ()


def _in_order(
    source: str,
    readings: Columns,
    missing: Sequence[Code] | None,
    decimal: str | None,
    pivot: tuple[str, ...],
) -> Log:
    """The file as runs, which end at terminal rows if it has the columns that mark them."""
    options: dict[str, Any] = {"time": readings.time, **readings.ordering}
    options |= {"missing": readings.missing if missing is None else missing, "decimal": decimal}
    options |= {"payoff": None, "observed_until": None}
    if options.get("terminal") == "last":  # these runs are still going
        options["terminal"] = None
    options["pivot"] = pivot or None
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
