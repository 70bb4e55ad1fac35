"""The states on which a basis is placed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats, sample_indices
from ..errors import LogError
from ..logs.categories import code_of
from ..logs.columns import Columns
from ..logs.log import Log

_SUBSET_ROWS = 4096
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Sample:
    """`complete` is false for a warm-up, where a column that is still constant may yet move."""

    states: Floats
    names: tuple[str, ...]
    complete: bool = True
    categorical: frozenset[str] = frozenset()

    @classmethod
    def of(cls, log: Log, complete: bool = True) -> "Sample":
        columns = log.columns
        return cls(log.ordinary_states(), columns.state, complete, frozenset(columns.categories))

    def labels(self, columns: Columns) -> dict[str, tuple[str, ...]]:
        """Those of the columns' categories that occur here."""
        present = {}
        for name, labels in columns.categories.items():
            codes = set(np.unique(self.states[:, self.names.index(name)]).tolist())
            present[name] = tuple(label for label in labels if code_of(label) in codes)
        return present

    @property
    def dimension(self) -> int:
        return len(self.names)

    @property
    def labelled(self) -> list[int]:
        """The positions of the columns that hold categories."""
        return [k for k, name in enumerate(self.names) if name in self.categorical]

    @cached_property
    def subset(self) -> Floats:
        """Enough rows to estimate scales and place centres."""
        return self.states[sample_indices(len(self.states), _SUBSET_ROWS)]

    @cached_property
    def center(self) -> Floats:
        return np.asarray(self.subset.mean(axis=0))

    @cached_property
    def scale(self) -> Floats:
        """Each column's standard deviation, or its size if it is constant."""
        scale: Floats = self.subset.std(axis=0)
        for column in np.flatnonzero(_is_constant(self.subset)):
            values = self.states[:, column]
            scale[column] = (abs(values[0]) or 1.0) if _is_constant(values) else np.ptp(values)
        return scale

    def standardise(self, states: Floats) -> Floats:
        return (states - self.center) / self.scale

    @cached_property
    def useless(self) -> dict[int, str]:
        """The columns that add nothing, each with the reason."""
        if not self.complete:
            return {}
        reasons = {
            int(column): "constant"
            for column in np.flatnonzero(_is_constant(self.subset))
            if _is_constant(self.states[:, column])
        }
        standard = self.standardise(self.subset)
        alike = np.abs(standard.T @ standard) > (1 - 1e-9) * len(standard)
        for column, twin in np.argwhere(np.tril(alike, -1)).tolist():
            if column not in reasons and twin not in reasons and self._same(column, twin):
                reasons[column] = f"a copy of {self.names[twin]}"
        return reasons

    @cached_property
    def numeric(self) -> list[int]:
        """The positions of the columns of numbers that add something."""
        ignored = {*self.useless, *self.labelled}
        return [k for k in range(self.dimension) if k not in ignored]

    @property
    def unused(self) -> dict[str, str]:
        return {self.names[column]: reason for column, reason in self.useless.items()}

    def _same(self, column: int, twin: int) -> bool:
        a, b = ((self.states[:, k] - self.center[k]) / self.scale[k] for k in (column, twin))
        return bool(min(np.abs(a - b).max(), np.abs(a + b).max()) < 1e-6)

    def positions(self, columns: Sequence[int | str] | int | str | None) -> list[int]:
        if columns is None:
            return list(range(self.dimension))
        if isinstance(columns, str | int | np.integer):
            columns = [columns]
        for column in columns:
            if column not in self.names and column not in range(self.dimension):
                raise LogError(
                    f"the basis asks for column {column!r}, but the state is {list(self.names)}: "
                    "give one of those names, or a position counted from 0"
                )
        return [self.names.index(c) if isinstance(c, str) else int(c) for c in columns]

    def along(self, axes: Floats) -> "Sample":
        """The subset's coordinates along these axes, (d, k), from its centre."""
        return Sample((self.subset - self.center) @ axes, tuple(map(str, range(axes.shape[1]))))

    def select(self, positions: list[int]) -> "Sample":
        if positions == list(range(self.dimension)):
            return self
        names = tuple(self.names[position] for position in positions)
        first, stop = positions[0], positions[-1] + 1
        adjacent = positions == list(range(first, stop))  # then a long log need not be copied
        states = self.states[:, first:stop] if adjacent else self.states.take(positions, axis=1)
        return Sample(states, names, self.complete, self.categorical)


def _is_constant(values: Floats) -> np.bool_:
    constant: np.bool_ = np.ptp(values, axis=0) <= _ROUNDING * np.abs(values[0])
    return constant
