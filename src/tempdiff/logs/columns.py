"""The names of a log's columns, and reading states by those names."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats
from ..errors import LogError
from . import categories
from .blanks import has_blanks

MAX_STATE_COLUMNS = 1000
MAX_MAGNITUDE = 1e60  # so that products of several numbers do not overflow
_BLOCK_NUMBERS = 2**16

Code = float | str  # a number or a word that stands for a missing reading


@dataclass(frozen=True)
class Columns:
    """The recipe for reading inputs, which a saved model remembers.

    `named` is false when the state came as a bare array, and its names are x1, x2 and so on.
    """

    state: tuple[str, ...]
    named: bool = True
    time: str = "time"
    reward: str = "reward"
    missing: tuple[Code, ...] = ()
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # `read_log`'s other arguments, with which a model can read a later file as runs.
    ordering: dict[str, tuple[str, ...] | str | bool | None] = field(default_factory=dict)
    action: tuple[str, ...] = ()  # u1, u2 and so on, if it came as a bare array
    action_categories: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def labelled(self) -> list[int]:
        """The positions of the state's columns that hold categories."""
        return [k for k, name in enumerate(self.state) if name in self.categories]

    def states(self, states: Any, blanks: bool = False) -> Floats:
        """An array or a data frame as an (n, d) array, which is finite but for any `blanks`."""
        names, width = frame_names(states), len(self.state)
        if names is not None and (self.named or set(self.state) <= set(names)):
            absent = [name for name in self.state if name not in names]
            if absent:
                raise LogError(f"the states have no column {absent[0]!r}: they have {names}")
            table = _frame_columns(states, self.state)
        else:
            table = _array(states, "states")
            if table.ndim < 2 and (width == 1 or table.size == width):
                table = table.reshape(-1, width)
            if table.ndim != 2 or table.shape[1] != width:
                raise LogError(
                    f"states must have shape (n, {width}), for the columns {list(self.state)}, "
                    f"not {table.shape}"
                )
        if isinstance(table, np.ndarray) and not self.categories:
            matrix = numbers(table, "states")
        else:
            cells = table.T if isinstance(table, np.ndarray) else table
            matrix = _stack(list(map(self._known, self.state, cells)))
        (require_readings if blanks else require_finite)(matrix, self.state)
        return matrix

    def encode(self, name: str, values: NDArray[Any]) -> Floats:
        """One column as numbers, with NaN for a category that is not among those known."""
        if name not in self.categories:
            return numbers(values, name)
        codes = categories.encode(values)[0]
        known = [categories.code_of(label) for label in self.categories[name]]
        return np.where(np.isin(codes, known), codes, np.nan)

    def knows(self, states: Floats) -> Bools:
        """Whether each row's categories are all among those known, or blank."""
        known = np.ones(len(states), np.bool_)
        for k in self.labelled:
            codes = [*map(categories.code_of, self.categories[self.state[k]])]
            known &= np.isin(states[:, k], codes) | np.isnan(states[:, k])
        return known

    def _known(self, name: str, values: NDArray[Any]) -> Floats:
        codes = self.encode(name, values)
        if name in self.categories and (unseen := unseen_labels(codes, values)).any():
            row = int(unseen.argmax())
            raise LogError(
                f"row {row + 1}: {name} is {str(values[row])!r}, which the model has not seen; "
                f"use one of {list(self.categories[name][:20])}"
            )
        return codes

    def aligned(self, states: Floats, theirs: "Columns") -> Floats:
        """Another log's states, with their columns in this order."""
        order = list(range(len(theirs.state)))
        if self.named and theirs.named:
            order = [theirs.state.index(name) for name in self.state if name in theirs.state]
        if len(order) != len(self.state):
            raise LogError(
                f"this log's state has the columns {list(theirs.state)}, but the model's has "
                f"{list(self.state)}: give those"
            )
        for name, column in zip(self.state, order, strict=True):
            differ = (name in self.categories) != (theirs.state[column] in theirs.categories)
            if differ and not is_empty(states[:, column]):
                raise LogError(f"{name} holds text in one log and numbers in another: use one kind")
        return states if order == list(range(states.shape[1])) else states.take(order, axis=1)

    def with_categories_of(self, theirs: "Columns") -> "Columns":
        if not theirs.categories and not theirs.action_categories:
            return self
        names = self.state if self.named and theirs.named else theirs.state
        merged = {
            name: tuple(sorted({*self.categories[name], *theirs.categories.get(their_name, ())}))
            for name, their_name in zip(self.state, names, strict=True)
            if name in self.categories
        }
        actions = {
            name: tuple(sorted({*labels, *theirs.action_categories.get(name, ())}))
            for name, labels in self.action_categories.items()
        }
        return replace(self, categories=merged, action_categories=actions)


def is_empty(column: Floats) -> bool:
    """Such a column is of neither kind. A terminal row may have 0 in place of a blank."""
    return has_blanks(column) and not np.nan_to_num(column).any()


def unseen_labels(codes: Floats, values: NDArray[Any]) -> Bools:
    """Where `Columns.encode` gave NaN for a cell that is not blank."""
    unseen: Bools = np.isnan(codes)
    if unseen.any():
        unseen[unseen] = ~np.isnan(categories.encode(values[unseen])[0])
    return unseen


def read_state(state: Any, columns: Columns | None, role: str = "state") -> tuple[Floats, Columns]:
    """A log's state as a new array, and its columns, of which those with text are categories."""
    names = frame_names(state)
    table = _array(state, role) if names is None else _frame_columns(state, names)
    if isinstance(table, np.ndarray):
        if table.ndim not in (1, 2) or table.size == 0:
            raise LogError(f"{role} must have shape (n, d), a row for each time, not {table.shape}")
        table = table.reshape(len(table), -1)
    cells = table.T if isinstance(table, np.ndarray) else table
    if not 0 < len(cells) <= MAX_STATE_COLUMNS:
        raise LogError(
            f"the {role} has {len(cells):,} columns: give from 1 up to the limit of "
            f"{MAX_STATE_COLUMNS:,}, with a row for each time"
        )
    if columns is None:
        numbered = (f"{'x' if role == 'state' else 'u'}{k + 1}" for k in range(len(cells)))
        columns = Columns(tuple(names or numbered), named=names is not None)
    if isinstance(table, np.ndarray) and table.dtype.kind not in "OUST":
        return numbers(table, role, copy=True), columns
    encoded, found = [], {}
    for name, values in zip(columns.state, cells, strict=True):
        if name in columns.categories or _holds_text(name, values):
            codes, found[name] = categories.encode(values)
            categories.require_categories(name, found[name])
            encoded.append(codes)
        else:
            encoded.append(numbers(values, name))
    return _stack(encoded), replace(columns, categories=found)


def read_action(action: Any, columns: Columns) -> tuple[Floats, Columns]:
    """A log's action, read as a state is, and the log's columns with the action's among them."""
    known = Columns(columns.action, categories=columns.action_categories)
    matrix, found = read_state(action, known if columns.action else None, "action")
    return matrix, replace(columns, action=found.state, action_categories=found.categories)


def _holds_text(name: str, values: NDArray[Any]) -> bool:
    def is_number(cell: Any) -> bool:
        try:
            float(cell)
        except (TypeError, ValueError):
            return categories.is_missing(cell)
        return True

    if values.dtype.kind not in "OUST":
        return False
    head = [cell for cell in values[:1000] if not categories.is_missing(cell)]
    if 2 * sum(is_number(c) or bool(categories.AMOUNT.fullmatch(str(c))) for c in head) < len(head):
        return True
    odd = next((row for row, cell in enumerate(values) if not is_number(cell)), None)
    if odd is not None:
        raise LogError(f"row {odd + 1}: {name} is {str(values[odd])!r}; give a number")
    return False


def frame_names(table: Any) -> list[str] | None:
    """The column names of a pandas, Polars or Arrow frame or a dict; None for anything else."""
    keys = _keys(table)
    return None if keys is None else [str(key) for key in keys]


def _keys(table: Any) -> Any:
    if isinstance(table, dict):
        return table
    return getattr(table, "column_names", None) or getattr(table, "columns", None)


def _frame_columns(table: Any, names: Any) -> Any:
    keys = {str(key): key for key in _keys(table)}
    return [_array(table[keys[name]], name).ravel() for name in names]


def _array(values: Any, name: str) -> NDArray[Any]:
    if np.ma.is_masked(values):  # a masked cell is missing, whatever lies under the mask
        kind = object if values.dtype.kind in "OUST" else np.float64
        return np.asarray(values.astype(kind).filled(np.nan))
    try:
        return np.asarray(values)
    except ValueError:
        raise LogError(f"{name} must be a rectangular array, but its rows differ") from None


def _stack(columns: list[Floats]) -> Floats:
    if len(set(map(len, columns))) > 1:
        raise LogError(f"the state's columns differ in length: {[len(c) for c in columns]}")
    matrix = np.empty((len(columns[0]), len(columns)))
    length = max(_BLOCK_NUMBERS // len(columns), 256)
    for first in range(0, len(matrix), length):  # a block stays in the cache for every column
        for k, column in enumerate(columns):
            matrix[first : first + length, k] = column[first : first + length]
    return matrix


def numbers(values: Any, name: str, *, copy: bool | None = None) -> Floats:
    try:
        array = _array(values, name)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        if array.dtype.kind == "O":
            with suppress(TypeError, ValueError):
                return array.astype(np.float64, order="C")
            array = np.where(np.vectorize(categories.is_missing, "?")(array), np.nan, array)
        return np.array(array, dtype=np.float64, order="C", copy=copy)
    except (TypeError, ValueError) as error:
        raise LogError(f"{name} must be a rectangular array of real numbers: {error}") from None


def _row(index: int) -> str:
    return f"row {index + 1}"


def require_readings(
    states: Floats,
    names: tuple[str, ...],
    where: Callable[[int], str] = _row,
    limit: float = sys.float_info.max,
) -> None:
    """As `require_finite`, but a row may have blanks so long as it has a reading."""
    if has_blanks(states):
        blank = np.isnan(states)
        states = np.where(blank & ~blank.all(axis=1, keepdims=True), 0.0, states)
    require_finite(states, names, where, limit)


def require_finite(
    values: Floats,
    names: tuple[str, ...],
    where: Callable[[int], str] = _row,
    limit: float = sys.float_info.max,
) -> None:
    stored = values[:1] if values.strides == (0,) else values  # a constant is checked once
    if -limit <= stored.min(initial=0.0) and stored.max(initial=0.0) <= limit:
        return
    matrix = values.reshape(len(values), -1)
    row, column = np.argwhere(~(np.abs(matrix) <= limit))[0]
    excess = f", past the limit of ±{limit:g}" if np.isfinite(matrix[row, column]) else ""
    raise LogError(
        f"{where(row)}: {names[column]} is {matrix[row, column]}{excess}; correct that row or "
        "leave it out"
    )
