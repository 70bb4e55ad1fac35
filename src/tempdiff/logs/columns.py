"""The names of a log's columns, and reading states by those names."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import LogError


@dataclass(frozen=True)
class Columns:
    """The recipe for reading inputs, which a saved model remembers.

    `named` is false when the state came as a bare array, and its names are x1, x2 and so on.
    """

    state: tuple[str, ...]
    named: bool = True
    time: str = "time"
    reward: str = "reward"

    def states(self, states: Any) -> Floats:
        """An array or a data frame as an (n, d) array of finite numbers."""
        names = frame_names(states)
        if names is not None and (self.named or set(self.state) <= set(names)):
            absent = [name for name in self.state if name not in names]
            if absent:
                raise LogError(f"the states have no column {absent[0]!r}: they have {names}")
            states = np.column_stack([_frame_column(states, name) for name in self.state])
        matrix, width = numbers(states, "state"), len(self.state)
        if matrix.ndim < 2 and (width == 1 or matrix.size == width):
            matrix = matrix.reshape(-1, width)
        if matrix.ndim != 2 or matrix.shape[1] != width:
            raise LogError(
                f"states must have shape (n, {width}), for the columns {list(self.state)}, "
                f"not {matrix.shape}"
            )
        require_finite(matrix, self.state)
        return matrix

    def aligned(self, states: Floats, theirs: "Columns") -> Floats:
        """Another log's states, with their columns in this order."""
        if self.named and theirs.named and theirs.state != self.state:
            return self.states(dict(zip(theirs.state, states.T, strict=True)))
        if len(theirs.state) != len(self.state):
            raise LogError(
                f"this log's state has {len(theirs.state)} columns, but the model's has "
                f"{len(self.state)}: give the columns {list(self.state)}"
            )
        return states


def frame_names(table: Any) -> list[str] | None:
    """The column names of a pandas, Polars or Arrow frame or a dict; None for anything else."""
    if isinstance(table, dict):
        return [str(name) for name in table]
    names = getattr(table, "column_names", getattr(table, "columns", None))
    return None if names is None else [str(name) for name in names]


def _frame_column(table: Any, name: str) -> Floats:
    keys = table if isinstance(table, dict) else getattr(table, "column_names", table.columns)
    return numbers(table[next(key for key in keys if str(key) == name)], name)


def numbers(values: Any, name: str, *, copy: bool | None = None) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        return np.array(array, dtype=np.float64, order="C", copy=copy)
    except (TypeError, ValueError) as error:
        raise LogError(f"{name} must be a rectangular array of real numbers: {error}") from None


def require_finite(values: Floats, names: tuple[str, ...], row_numbers: Any = None) -> None:
    if np.isfinite(values).all():
        return
    matrix = values.reshape(len(values), -1)
    row, column = np.argwhere(~np.isfinite(matrix))[0]
    number = row + 1 if row_numbers is None else row_numbers[row]
    raise LogError(
        f"row {number}: {names[column]} is {matrix[row, column]}; correct that row or leave it out"
    )
