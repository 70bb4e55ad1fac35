"""V(x) = φ(x)ᵀc, with the recipe for reading its inputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..bases import Features
from ..bases.features import require_shapes
from ..files import PathLike
from ..logs.columns import Columns
from ..logs.log import Log, labelled_row
from ..logs.times import Timebase
from ..moments import Equation
from ..steps import Reading, Rows, Stepper, Steps
from ..threads import ordered_map
from . import archive
from .support import Support

_TILES_PER_JOB = 16


@dataclass(frozen=True)
class Facts:
    """How a value function was learned, and from what."""

    method: str
    basis: str
    rows: int
    runs: int
    steps: int
    duration: float
    outages: int
    spread: tuple[float, ...] = ()  # the 5th, 50th and 95th percentiles of V over the rows
    never_ending: float = 0.0  # the share of rows whose state has no value for that reason
    beyond_warm_up: float = 0.0  # the share of rows outside the range that placed the basis
    left_out: dict[str, int] = field(default_factory=dict)
    unused_columns: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class ValueFunction:
    """Call it on an (n, d) array or a data frame of states. V is in reward × time.

    For a long-run average, `mean` is ρ and the function is the relative value. With an endless
    horizon, V is NaN at states from which runs were not always seen to reach an end.
    """

    features: Features
    coefficients: Floats
    discount_rate: float
    columns: Columns
    timebase: Timebase
    reading: Reading
    support: Support
    facts: Facts
    mean: float | None = None
    deviations: Floats | None = None  # of the coefficients, as in `Folds.jackknife`
    never_ending: Floats | None = None  # V is NaN where these coefficients give more than 1

    def __post_init__(self) -> None:
        require_shapes(
            (self.coefficients, (self.features.size,)),
            (np.array(self.columns.state), (self.features.dimension,)),
        )

    @property
    def horizon(self) -> float:
        return 1 / self.discount_rate if self.discount_rate else math.inf

    @property
    def time_unit(self) -> str | None:
        return self.timebase.unit

    def __call__(self, states: Any) -> Floats:
        return self.at(self.read(states))

    def read(self, states: Any) -> Floats:
        """An array, a data frame or a log's states, as a checked (n, d) array."""
        if isinstance(states, Log):
            return self.columns.aligned(states.state, states.columns)
        return self.columns.states(labelled_row(states, self.columns.state))

    def at(self, matrix: Floats) -> Floats:
        """V at states that are already checked, with categories as their codes."""
        values = self._combine(matrix, self.coefficients)
        if self.never_ending is not None:
            values[self._combine(matrix, self.never_ending) > 1] = np.nan
        return values

    def surveyed(self, states: Floats) -> "ValueFunction":
        """This function, with the facts about its values on a sample of the log's states."""
        values = self.at(states)
        valued = values[~np.isnan(values)]
        spread = np.quantile(valued, (0.05, 0.5, 0.95)) if len(valued) else np.full(3, np.nan)
        never_ending = 1 - len(valued) / len(values)
        facts = replace(self.facts, spread=tuple(spread.tolist()), never_ending=never_ending)
        return replace(self, facts=facts)

    def gradient(self, states: Any) -> Floats:
        """∂V/∂x, as an (n, d) array."""
        matrix = self.read(states)
        return self._map(lambda tile: self.coefficients @ self.features.gradient(tile), matrix)

    def differential_errors(self, log: Log) -> Floats:
        """δ = R + βV(x') − V(x) for each step between rows, in the order of their first rows."""
        steps = self.steps(log)
        errors = Equation(self.features).errors(steps, self.coefficients)
        return errors - (self.mean or 0.0) * steps.duration

    def steps(self, log: Log) -> Steps:
        """A log's steps, read as the training log was unless it has settings of its own."""
        reading = self.reading
        if log.reward_held is not None:
            reading = replace(reading, held=bool(log.reward_held))
        if log.max_gap is not None:
            reading = Reading(reading.held, log.max_gap * self.timebase.units_per(log.timebase))
        rows = Rows.conformed(log, self.columns, self.timebase)
        return Stepper(self.discount_rate, reading).feed(rows, patience=0)

    def save(self, path: PathLike) -> None:
        archive.write(path, self)

    def __repr__(self) -> str:
        horizon = f"{self.horizon:.6g} {self.time_unit or ''}".strip()
        return (
            f"ValueFunction(state {list(self.columns.state)}, horizon {horizon}, "
            f"{self.facts.method} on {self.facts.basis}, {self.facts.rows:,} rows)"
        )

    def _combine(self, matrix: Floats, coefficients: Floats) -> Floats:
        return self._map(lambda tile: self.features.combine(tile, coefficients), matrix)

    def _map(self, function: Callable[[Floats], Floats], matrix: Floats) -> Floats:
        """Apply a function a tile at a time, so that memory never grows as rows × features."""
        tile = self.features.tile
        if len(matrix) <= tile:
            return function(matrix.copy())

        def job(first: int) -> Floats:
            part = matrix[first : first + tile * _TILES_PER_JOB].copy()
            return np.concatenate([function(part[k : k + tile]) for k in range(0, len(part), tile)])

        return np.concatenate(list(ordered_map(job, range(0, len(matrix), tile * _TILES_PER_JOB))))
