"""Reading just the states of a file, row for row, for a model to value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from .columns import MAX_MAGNITUDE, Columns
from .tables import fields, open_tables
from .tables.windows import windows


@dataclass(frozen=True)
class StateRows:
    states: Floats  # NaN where a row has no usable state
    kept: list[tuple[str, NDArray[Any]]]
    unusable: dict[str, int]


def read_states(
    source: Any,
    columns: Columns,
    keep: Sequence[str] = (),
    missing: Sequence[float] | None = None,
    decimal: str | None = None,
    whole_files: bool = False,
) -> Iterator[StateRows]:
    """By default, the codes for missing values are those that the model was fitted with."""
    codes = columns.missing if missing is None else missing
    names = [*columns.state, *keep]
    tables = open_tables(source, names, decimal)
    if not whole_files:
        tables = (window for table in tables for window in windows(table, 4 * len(names) + 4))
    for table in tables:
        wanted: dict[Any, fields.Field] = {}
        for name in columns.state:
            field = fields.text_field if name in columns.categories else fields.number_field
            wanted[name] = field(table, table.position(name))
        carried = [table.position(name) for name in keep]
        wanted |= {column: fields.verbatim_field(table, column) for column in carried}
        found = fields.fetch(table, wanted)
        states = np.empty((len(found[columns.state[0]]), len(columns.state)))
        blank, unusable = np.zeros(len(states), dtype=np.bool_), {}
        for k, name in enumerate(columns.state):
            states[:, k] = columns.encode(name, found[name])
            if name not in columns.categories:
                absurd = np.abs(states[:, k]) > MAX_MAGNITUDE
                states[np.isin(states[:, k], codes) | absurd, k] = np.nan
            elif unseen := np.count_nonzero(np.isnan(states[:, k]) & (found[name] != "")):
                unusable[f"a category of {name} that the model has not seen"] = int(unseen)
                blank |= found[name] == ""
                continue
            blank |= ~np.isfinite(states[:, k])
        if blank.any():
            unusable["the state is missing"] = int(blank.sum())
        yield StateRows(states, [(table.names[k], found[k]) for k in carried], unusable)
