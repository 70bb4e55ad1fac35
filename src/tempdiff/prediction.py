"""A model's values, or a policy's actions, for each row of a file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Bools, Floats, Ints
from .errors import LogError
from .logs.blanks import has_blanks
from .logs.categories import code_of
from .logs.columns import Code, Columns
from .logs.log import Log
from .logs.read import read_log
from .logs.read_states import StateRows, read_states
from .logs.tables import Table, open_tables
from .logs.tables.names import matches
from .model import PolicyModel, ValueModel
from .model.blanks import expected, limits
from .steps import Rows
from .steps.filling import Filled
from .steps.runs import split_at_endings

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
    for part, usable, filled in _states(value, source, keep, missing, decimal):
        if isinstance(model, PolicyModel):
            columns = _action_columns(model, filled)
        else:
            columns = _columns(model, filled, level)
        unusable = Counter(part.unusable)
        unusable += {"the state was never seen to end": int(np.isnan(dict(columns)["value"]).sum())}
        yield [*part.kept, *((name, _spread(cells, usable)) for name, cells in columns)], unusable


def _states(
    value: ValueModel,
    source: str,
    keep: Sequence[str],
    missing: Sequence[Code] | None,
    decimal: str | None,
) -> Iterator[tuple[StateRows, Bools, Filled]]:
    """Stretches of the file, their usable rows, and those rows' states."""
    readings = value.reader.readings
    pivot = _pivot(source, readings, decimal)
    if not pivot and value.history is None:
        for part in read_states(source, readings, keep, missing, decimal):
            usable = _has_reading(part.states)
            yield part, usable, _filled(value, part, usable, missing, decimal)
        return
    log = _in_order(source, readings, missing, decimal, pivot)
    ordered = value.filled(log)
    own = Columns(pivot[:1], categories={pivot[0]: ()}) if pivot else readings
    for file, part in enumerate(read_states(source, own, keep, missing, decimal, whole_files=True)):
        places = _by_row_of_file(log, file, len(part.states))
        usable = places >= 0
        if pivot:
            for k in readings.labelled:
                known = [*map(code_of, readings.categories[readings.state[k]])]
                codes = log.state[places, k]
                usable &= np.isin(codes, known) | np.isnan(codes)
            why = "a value stands on a stamp's last row, once each tag has a known reading"
            unusable = {why: int((~usable).sum())}
        else:
            read = _has_reading(part.states)
            unusable = part.unusable | {
                "the time or the episode is missing": int((read & ~usable).sum())
            }
            usable &= read
        yield replace(part, unusable=unusable), usable, ordered.take(places[usable])


def _has_reading(states: Floats) -> Bools:
    return np.asarray(np.isfinite(states).any(axis=1))


def _filled(
    value: ValueModel,
    part: StateRows,
    usable: Bools,
    missing: Sequence[Code] | None,
    decimal: str | None,
) -> Filled:
    """Earlier rows help with a blank, if the file has the model's columns of times and runs."""
    states = part.states[usable]
    if has_blanks(states) and value.columns.ordering:
        with suppress(LogError):
            log = _in_order(part.table, value.columns, missing, decimal, ())
            rows = Rows.conformed(log.from_own_origin(), log.columns, value.timebase)
            places = _by_row_of_file(log, 0, len(usable), part.table.skipped)[usable]
            order = np.argsort(places, kind="stable")
            rows, unplaced = rows[places[order]], places[order] < 0
            rows = replace(rows, state=states[order], terminal=rows.terminal | unplaced)
            runs = np.where(unplaced, -1, split_at_endings(Rows.of(log))[0][places[order]])
            return value.reader.filler.over(replace(rows, episode=runs)).take(np.argsort(order))
    return value.reader.alone(states)


def _pivot(source: str, readings: Columns, decimal: str | None) -> tuple[str, ...]:
    """The model's, if the file has its columns. A file with a column for each tag needs none."""
    pivot = readings.ordering.get("pivot")
    if not isinstance(pivot, tuple) or len(pivot) != 2:
        return ()
    tables = open_tables(source, [*pivot, *readings.state], decimal)
    return pivot if any(all(matches(name, each.names) for name in pivot) for each in tables) else ()


def _in_order(
    source: str | Table,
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


def _by_row_of_file(log: Log, file: int, rows: int, skipped: int = 0) -> Ints:
    """The log's row for each of these rows of one of its files, or -1."""
    numbers, sources = log.provenance.row_numbers, log.provenance.source_of_row
    assert numbers is not None
    own = ~log.closing if sources is None else ~log.closing & (sources == file)
    places = np.full(rows, -1)
    places[numbers[own] - 1 - skipped] = np.flatnonzero(own)
    return places


def _columns(value: ValueModel, filled: Filled, level: float) -> NamedColumns:
    lower = upper = np.full(len(filled.states), np.nan)
    if value.deviations is not None:
        lower, upper = limits(value, filled, level)
    return [
        ("value", expected(value.at, filled)),
        ("lower", lower),
        ("upper", upper),
        ("extrapolated", value.extrapolated_at(filled.states)),
    ]


def _action_columns(policy: PolicyModel, filled: Filled) -> NamedColumns:
    value, states = policy.value, filled.states
    return [
        *zip(value.columns.action, policy.labelled(policy.at(states)), strict=True),
        ("value", expected(value.at, filled)),
        ("extrapolated", value.extrapolated_at(filled.states)),
        ("action_extrapolated", policy.unusual_at(states)),
    ]


def _spread(cells: NDArray[Any], usable: Bools) -> NDArray[Any]:
    """A cell for every row, masked where the row is not usable."""
    if usable.all():
        return cells
    spread = np.full(len(usable), "" if cells.dtype.kind == "O" else 0, dtype=cells.dtype)
    spread[usable] = cells
    return np.ma.MaskedArray(spread, mask=~usable)
