"""Reading just the states of a file, row for row, for a model to value."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from .columns import MAX_MAGNITUDE, Code, Columns, unseen_labels
from .repairs import without_codes, words_among
from .rows import count_left_out
from .tables import Table, fields, open_tables
from .tables.names import named_columns, position
from .tables.windows import windows


@dataclass(frozen=True)
class StateRows:
    states: Floats  # NaN in blanks, and throughout a row that has no usable state
    kept: list[tuple[str, NDArray[Any]]]
    unusable: dict[str, int]
    table: Table  # it can be read until the next rows are


def read_states(
    source: Any,
    columns: Columns,
    keep: Sequence[str] = (),
    missing: Sequence[Code] | None = None,
    decimal: str | None = None,
) -> Iterator[StateRows]:
    """By default, the codes for missing values are those that the model was fitted with."""
    codes = columns.missing if missing is None else missing
    names = [*columns.state, *keep]
    with closing(open_tables(source, names, decimal)) as tables:
        for table in tables:
            for window in windows(table, 4 * len(names) + 4):
                yield _state_rows(window, columns, keep, codes)


def _state_rows(
    table: Table, columns: Columns, keep: Sequence[str], codes: Sequence[Code]
) -> StateRows:
    state = {name: position(name, table.names, table.source) for name in columns.state}
    cleared = table.without_words(words_among(codes), state.values())
    wanted: dict[Any, fields.Field] = {}
    for name, column in state.items():
        field = fields.text_field if name in columns.categories else fields.number_field
        wanted[name] = field(cleared, column)
    carried = [
        position(name, table.names, table.source) for name in named_columns(keep, table.names)
    ]
    verbatim = {column: fields.verbatim_field(table, column) for column in carried}
    if cleared is table or set(carried).isdisjoint(state.values()):
        found = fields.fetch(cleared, wanted | verbatim)
    else:  # a column that is carried through keeps its words
        found = fields.fetch(cleared, wanted) | fields.fetch(table, verbatim)
    readings = {name: without_codes(found[name], codes) for name in columns.state}
    states = np.column_stack([columns.encode(*reading) for reading in readings.items()])
    absurd = (np.abs(states) > MAX_MAGNITUDE).any(axis=1)
    blank = np.all([*map(fields.is_blank, readings.values())], axis=0)
    reasons = {"the state is missing": blank | absurd} | {
        f"a category of {name} that the model has not seen": unseen_labels(
            states[:, k], readings[name]
        )
        for k, name in enumerate(columns.state)
        if name in columns.categories
    }
    kept = [(table.names[column], found[column]) for column in carried]
    gone, counts = count_left_out(reasons)
    states[gone] = np.nan
    return StateRows(states, kept, dict(counts), table)
