"""A basis is a recipe. Placing it on some states fixes its scales and centres."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import LogError
from ..logs.columns import numbers, read_state, require_finite
from ..logs.log import Log
from .cells import Cells
from .combine import Constant, Multiplied, OnColumns, SideBySide
from .features import Features, require_size
from .sample import Sample
from .user import StateFunction, UserFeatures

_MAX_COPIED_FEATURES = 512


class Basis(ABC):
    """Bases add (`a + b`) and multiply (`a * b`). Each includes the constant."""

    @abstractmethod
    def place(self, sample: Sample) -> Features: ...

    def fit(self, data: Any) -> "Placed":
        """This basis, with scales and centres fixed by a `Log` or an array of states."""
        if isinstance(data, Log):
            states, columns = data.ordinary_states(), data.columns
        else:
            states, columns = read_state(data, None)
            require_finite(states, columns.state)
        sample = Sample(states, columns.state, True, frozenset(columns.categories))
        return Placed(self.place(sample), self, columns.state if columns.named else ())

    def user_code(self) -> list["Basis"]:
        """The parts that are a user's code, which a saved model cannot hold."""
        return []

    def __add__(self, other: Any) -> "Basis":
        return _Combined(self, as_basis(other), "+")

    def __mul__(self, other: Any) -> "Basis":
        return _Combined(self, as_basis(other), "*")


@dataclass(frozen=True, repr=False)
class Placed(Basis):
    """A basis whose scales and centres are fixed, whatever log it is given later."""

    features: Features
    recipe: Basis
    names: tuple[str, ...]

    def place(self, sample: Sample) -> Features:
        if sample.dimension != self.features.dimension:
            raise LogError(
                f"the basis was fitted to {self.features.dimension} columns, but the state has "
                f"{sample.dimension}: fit it to these states"
            )
        if self.names != sample.names and set(self.names) == set(sample.names):
            return OnColumns(self.features, tuple(sample.positions(self.names)), sample.dimension)
        return self.features

    def user_code(self) -> list[Basis]:
        return self.recipe.user_code()

    def __repr__(self) -> str:
        return repr(self.recipe)


@dataclass(frozen=True, repr=False)
class _Combined(Basis):
    left: Basis
    right: Basis
    operator: str

    def place(self, sample: Sample) -> Features:
        pair = SideBySide if self.operator == "+" else Multiplied
        features = pair(self.left.place(sample), self.right.place(sample))
        require_size(features.size, self)
        return features

    def user_code(self) -> list[Basis]:
        return self.left.user_code() + self.right.user_code()

    def __repr__(self) -> str:
        def term(basis: Basis) -> str:
            looser = isinstance(basis, _Combined) and basis.operator + self.operator == "+*"
            return f"({basis})" if looser else repr(basis)

        return f"{term(self.left)} {self.operator} {term(self.right)}"


@dataclass(frozen=True, repr=False, eq=False)
class ColumnBasis(Basis):
    """A basis on the state's `columns`, given by name or position; by default on all."""

    columns: Sequence[int | str] | int | str | None = field(default=None, kw_only=True)

    @abstractmethod
    def place_on(self, sample: Sample) -> Features:
        """Features of all this sample's columns."""

    @property
    def needs_every_column(self) -> bool:
        """True if the recipe has a setting for each column, so that none may be dropped."""
        return False

    @property
    def takes_categories(self) -> bool:
        return False

    def place(self, sample: Sample) -> Features:
        positions = sample.positions(self.columns)
        if positions and not self.needs_every_column:
            useless = sample.select(positions).useless
            positions = [p for k, p in enumerate(positions) if k not in useless]
        labelled = [p for p in positions if p in sample.labelled]
        if not labelled or self.takes_categories:
            return _place_at(sample, positions, self.place_on)
        numeric = _place_at(sample, [p for p in positions if p not in labelled], self.place_on)
        return _for_each_category(numeric, sample, labelled)

    def __repr__(self) -> str:
        def brief(setting: Any) -> str:
            if callable(setting):
                return getattr(setting, "__name__", type(setting).__name__)
            return f"<{len(setting)} given>" if hasattr(setting, "__len__") else repr(setting)

        own = [(f.name, getattr(self, f.name)) for f in fields(self) if f.name != "columns"]
        settings = [f"{name}={brief(setting)}" for name, setting in own if setting is not None]
        if self.columns is not None:
            settings.append(f"columns={self.columns!r}")
        return f"{type(self).__name__}({', '.join(settings)})"


@dataclass(frozen=True, repr=False, eq=False)
class Function(ColumnBasis):
    """`function` maps (n, d) states, in their own units, to (n, m) features.

    `gradient` maps them to (n, m, d); without it, central differences are used. Both may be
    called from several threads at once.
    """

    function: StateFunction
    gradient: StateFunction | None = None
    needs_every_column = True

    def user_code(self) -> list[Basis]:
        return [self]

    def place_on(self, sample: Sample) -> Features:
        return UserFeatures.on(sample, self)


def as_basis(basis: Any) -> Basis:
    if isinstance(basis, Basis):
        return basis
    if callable(basis) and not isinstance(basis, type):
        return Function(basis)
    raise LogError(f"basis must be a function, or a basis such as Polynomial(2), not {basis!r}")


def _place_at(
    sample: Sample, positions: list[int], place: Callable[[Sample], Features]
) -> Features:
    if not positions:
        return Constant(sample.dimension)
    selected = sample.select(positions)
    if selected is sample:
        return place(sample)
    return OnColumns(place(selected), tuple(positions), sample.dimension)


def _for_each_category(numeric: Features, sample: Sample, labelled: list[int]) -> Features:
    """Copy the features for each combination of categories. If too many, add an offset for each."""

    def table(columns: list[int]) -> Features:
        return _place_at(sample, columns, lambda selected: Cells.occupied(selected.states))

    tables = [table([column]) for column in labelled]
    if math.prod(each.size for each in tables) * numeric.size <= _MAX_COPIED_FEATURES:
        return Multiplied(table(labelled), numeric)
    features = reduce(SideBySide, tables, numeric)
    require_size(features.size, "a feature for each category")
    return features


def require_count(count: Any, name: str, least: int) -> None:
    if not isinstance(count, Integral) or int(count) < least:
        raise LogError(f"{name} must be a whole number of at least {least}, not {count!r}")


def per_column(setting: Any, name: str, dimension: int) -> Any:
    """A positive number, or one for each column, as one for each column."""
    values = numbers(setting, name)
    if values.shape not in ((), (dimension,)) or not np.all((values > 0) & np.isfinite(values)):
        raise LogError(
            f"{name} must be a positive number, or one for each of {dimension} columns, "
            f"not {setting!r}"
        )
    return np.full(dimension, values)
