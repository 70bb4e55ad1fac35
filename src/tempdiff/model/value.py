"""V(x) = φ(x)ᵀc, with the recipe for reading its inputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ..arrays import Bools, Floats, Ints
from ..bases import Features
from ..bases.features import require_shapes
from ..errors import LogError
from ..estimation.estimate import Estimate, standard_errors
from ..logs.chunks import part_of
from ..logs.columns import Columns
from ..logs.log import Log
from ..logs.times import Timebase
from ..steps import Feed, Filter, Interpolation, Rows, Stepper, Steps
from ..steps.filling import Filled, Filler
from ..steps.returns import realised_returns
from ..threads import ordered_map
from . import blanks
from .bounds import UNBOUNDED, Bounds
from .curves import Curves
from .facts import Facts
from .margins import Margins, for_few_folds
from .quantiles import quantiles_of
from .skill import Validation, importance_of
from .spread import Spread
from .support import Support
from .trust import Mixture, Trust

ENOUGH_HORIZONS = 10
_TILES_PER_JOB = 16

Result = TypeVar("Result", bound=NDArray[Any])


@dataclass(frozen=True, eq=False, repr=False)
class ValueModel:
    """Call it on an (n, d) array or a data frame of states. V is in reward × time.

    For a long-run average, `mean` is ρ and the function is the relative value. With an endless
    horizon, V is NaN at states from which runs were not always seen to reach an end.
    """

    features: Features
    coefficients: Floats
    discount_rate: float
    columns: Columns
    timebase: Timebase
    interpolation: Interpolation
    support: Support
    facts: Facts
    mean: float | None = None
    deviations: Floats | None = None  # of the coefficients, as in `Estimate.deviations`
    never_ending: Floats | None = None  # V is NaN where these coefficients give more than 1
    bounds: Bounds = UNBOUNDED
    filter: Filter | None = None  # where the state is itself made from the past
    validation: Validation | None = None
    margins: Margins | None = None  # without them, intervals are symmetric
    filler: Filler | None = None
    pasts: tuple["ValueModel", ...] = ()  # a `Log` gets the first whose filter it can feed
    trust: Trust | None = None  # in such a one, by how much of the past is seen
    spread: Spread | None = None  # of single returns about V
    curves: Curves | None = None  # over the time ahead

    def __post_init__(self) -> None:
        require_shapes(
            (self.coefficients, (self.features.size,)),
            (np.array(self.columns.state), (self.features.dimension,)),
        )

    @classmethod
    def of(
        cls,
        feed: Feed,
        features: Features,
        estimate: Estimate,
        facts: Facts,
        zero: Floats | None = None,
        with_intervals: bool = True,
        **extras: Any,
    ) -> Self:
        """The model of all that the feed has seen, with any `extras` among its fields.

        A relative value is made to vanish at the features `zero`, such as their mean.
        """
        coefficients, deviations, mean = estimate.value.copy(), estimate.deviations, None
        if zero is not None:
            mean = float(coefficients[0])
            coefficients[0] = -zero[1:] @ coefficients[1:]
            # A bias term on the constant alone stands for an error of any shape, and so it stays.
            shaped = deviations[1:].any(axis=0) | (np.arange(deviations.shape[1]) < estimate.folds)
            deviations[0, shaped] = -zero[1:] @ deviations[1:, shaped]
        columns = replace(feed.columns, categories=feed.survey.labels(feed.columns, left=True))
        return cls(
            features,
            coefficients,
            feed.target.discount_rate,
            columns,
            replace(feed.buffer.timebase, origin=0),  # which was the time of a row
            feed.stepper.interpolation,
            Support.of(feed.survey, columns),
            facts,
            mean,
            deviations if with_intervals else None,
            filter=feed.filter,
            filler=feed.filler,
            **extras,
        ).surveyed(feed.survey.states)

    @property
    def horizon(self) -> float:
        return 1 / self.discount_rate if self.discount_rate else math.inf

    @property
    def horizons_seen(self) -> float:
        """How many times over the log covers the horizon, or sees a run end."""
        if self.mean is not None:
            return math.inf
        facts = self.facts
        horizons = facts.duration * self.discount_rate + facts.endings
        share = self.validation.effective_share if self.validation else 1.0
        return share * min(horizons, facts.shared_memories or math.inf)

    @property
    def history(self) -> Filter | None:
        """The filter of each run's past and the clock, or None if V uses neither."""
        return self.pasts[0].filter if self.pasts else self.filter

    @property
    def time_unit(self) -> str | None:
        return self.timebase.unit

    def __call__(self, states: Any) -> Floats:
        return self.answer(states, lambda model: model.at)

    def answer(self, states: Any, question: Callable[["ValueModel"], blanks.Function]) -> Floats:
        """Any function of the state, allowing for blanks, and given the past where there is one.

        The `question` picks it from this model or from one of its pasts.
        """
        filled = self.filled(states)
        alone = blanks.expected(question(self), filled)
        if (past := self.past_for(states)) is None:
            return alone
        log = states.changed(state=filled.states, columns=self.columns)
        return past._mixture(log, self).of(alone, past._along(log, question(past)))

    def past_for(self, states: Any) -> "ValueModel | None":
        """The model of the past that these states get, if any."""
        if not isinstance(states, Log) or states.timebase.calendar != self.timebase.calendar:
            return None
        return next((p for p in self.pasts if p.filter and p.filter.can_read(states)), None)

    def _mixture(self, log: Log, alone: "ValueModel") -> Mixture:
        if self.trust is None:
            return Mixture()
        rows = replace(Rows.of(log), time=log.time * self.timebase.units_per(log.timebase))
        return self.trust.mixture(rows, log.timebase.start_in(self.timebase), alone.at)

    def _along(self, log: Log, function: Callable[[Floats], Floats]) -> Floats:
        """A function of the filter's states, whose answers have a last axis over the rows."""
        assert self.filter is not None
        order = np.argsort(log.episode, kind="stable")  # so that few runs are open at a time
        blocks = self.filter.blocks(part_of(log, order), self.timebase)
        answers = np.concatenate(list(ordered_map(lambda x: function(x.state), blocks)), axis=-1)
        return np.asarray(answers[..., np.argsort(order)])

    def read(self, states: Any) -> Floats:
        """An array, a data frame or a log's states, as a checked (n, d) array."""
        return self.filled(states).states

    def filled(self, states: Any) -> Filled:
        """Those, with what any blanks might have been."""
        if isinstance(states, Filled):
            return states
        if self.filter is None:
            return self.reader.read(states)
        if not isinstance(states, Log):
            raise LogError("this value function was fitted with history, so give it a Log")
        return self.reader.filtered(states, self.filter)

    @property
    def reader(self) -> blanks.Reader:
        readings = self.filter.readings if self.filter else self.columns
        return blanks.Reader(readings, self.timebase, self.filler, self.support)

    def at(self, matrix: Floats) -> Floats:
        """V at states that are already checked, with categories as their codes."""
        return self._finished(self.combine(matrix, self.coefficients), matrix)

    def quantile(self, states: Any, levels: Any) -> Floats:
        """Quantiles of the return itself, as (n, k), for k levels such as [0.1, 0.9]."""
        return quantiles_of(self, states, levels)

    def interval(self, states: Any, level: float = 0.95) -> tuple[Floats, Floats]:
        """Lower and upper limits for V. They bound the expected return, not a single return."""
        return self.limits(states, lambda model: model, level)

    def limits(
        self, states: Any, question: Callable[["ValueModel"], blanks.Model], level: float
    ) -> tuple[Floats, Floats]:
        """Those of an `answer`."""
        filled, first = self.filled(states), question(self)
        if (past := self.past_for(states)) is None:
            return blanks.limits(first, filled, level)
        alone = np.array([blanks.expected(first.at, filled), *blanks.limits(first, filled, level)])
        log, second = states.changed(state=filled.states, columns=self.columns), question(past)
        own = past._along(log, lambda x: np.array([second.at(x), *second.interval_at(x, level)]))
        # The past shows no more of what was never seen, and takes each blank at its likeliest.
        wider, rows = first.unseen(filled.states, level), filled.rows
        wider[..., rows] += np.abs(alone[0][..., rows] - first.at(filled.states[rows]))
        own[1], own[2] = own[1] - wider[0], own[2] + wider[1]
        limits = past._mixture(log, self).limits(alone, own, standard_errors(level, 100))
        lower, upper = np.clip(limits, *first.certain)
        return lower, upper

    @property
    def certain(self) -> tuple[float, float]:
        return self.bounds.certain()

    def unseen(self, matrix: Floats, level: float) -> Floats:
        return (self.margins or Margins(False, ())).of_unseen(matrix, level)

    def interval_at(self, matrix: Floats, level: float = 0.95) -> tuple[Floats, Floats]:
        deviations = self.deviations
        if deviations is None:
            raise LogError(
                f"{self.facts.method} has no intervals: use fit, CTLSTD or CTLSPE"
                if self.never_ending is None
                else "some states never end, so there are no intervals: give a finite horizon"
            )
        folds, reach = self._folds, self.reach(level)
        together, certain = np.column_stack([self.coefficients, deviations]), self.certain

        def limits(tile: Floats) -> Floats:
            combined = self.features.combine(tile, together)
            unbounded, moves = combined[:, 0], combined[:, 1:]
            errors = np.sqrt(np.einsum("nk,nk->n", moves, moves))
            widths = reach * errors if reach < math.inf else np.full(len(tile), math.inf)
            # Where the bounds have moved V, the truth may lie at either place.
            values = self._finished(unbounded, tile)
            lower, upper = np.minimum(unbounded, values), np.maximum(unbounded, values)
            down = up = widths
            if self.margins and reach < math.inf:
                extra = for_few_folds(moves, folds, level)
                down, up = self.margins.reaches(tile, values, widths, extra, level, self.bounds)
            return np.asarray(np.clip(np.column_stack([lower - down, upper + up]), *certain))

        lower, upper = self.by_tile(limits, matrix).T
        return lower, upper

    def reach(self, level: float) -> float:
        """In standard errors. The stretches of a short log are alike, and so understate those."""
        widening = math.sqrt(1 + ENOUGH_HORIZONS / self.horizons_seen)
        return standard_errors(level, self._folds) * widening

    @property
    def _folds(self) -> int:
        if self.validation:
            return self.validation.folds
        return 0 if self.deviations is None else int(self.deviations.shape[1])

    def extrapolated(self, states: Any) -> Bools:
        """True for states outside the data, where V and its interval are guesses."""
        return self.extrapolated_at(self.read(states))

    def extrapolated_at(self, matrix: Floats) -> Bools:
        return self.by_tile(self.support.excludes, matrix)

    def gradient(self, states: Any) -> Floats:
        """∂V/∂x, as an (n, d) array."""
        matrix = self.read(states)
        return self.by_tile(lambda tile: self.features.slope(tile, self.coefficients), matrix)

    def importance(self) -> dict[str, float]:
        """Each column's share of the held-out skill, the largest first. All 0 if there is none."""
        return importance_of(self.validation, self.facts, is_relative=self.mean is not None)

    def differential_errors(self, log: Log) -> Floats:
        """δ = R + βV(x') − V(x) for each step between rows, in the order of their first rows."""
        steps = self.steps(log)
        values = self(log)
        change = np.where(steps.ended, 0.0, steps.decay * values[steps.last_row])
        change -= values[steps.first_row]
        return steps.reward + change - (self.mean or 0.0) * steps.duration

    def forecasts(self, log: Log) -> tuple[Ints, Floats, Floats]:
        """The rows whose returns are known, those returns, and V there."""
        steps = self.steps(log)
        complete, returns = realised_returns(steps)
        values = self(log)[steps.first_row[complete]]
        valued = ~np.isnan(values)
        return steps.first_row[complete][valued], returns[valued], values[valued]

    def steps(self, log: Log) -> Steps:
        """A log's steps, read as the training log was unless it has settings of its own."""
        interpolation = self.interpolation
        if log.reward_held is not None:
            interpolation = replace(interpolation, held=bool(log.reward_held))
        if log.max_gap is not None:
            max_gap = log.max_gap * self.timebase.units_per(log.timebase)
            interpolation = Interpolation(interpolation.held, max_gap)
        return Stepper(self.discount_rate, interpolation).feed(self._rows(log), patience=0)

    def combine(self, matrix: Floats, coefficients: Floats) -> Floats:
        """The features at checked states, times a vector or a matrix of coefficients."""
        return self.by_tile(lambda tile: self.features.combine(tile, coefficients), matrix)

    def _rows(self, log: Log) -> Rows:
        log = self.reader.without_blanks(log)
        if self.filter is None:
            return Rows.conformed(log.from_own_origin(), self.columns, self.timebase)
        return self.filter.over(log, self.timebase)

    def surveyed(self, states: Floats) -> Self:
        """This model, with the facts about its values on a sample of the log's states."""
        values = self.at(states)
        valued = values[~np.isnan(values)]
        spread = np.quantile(valued, (0.05, 0.5, 0.95)) if len(valued) else np.full(3, np.nan)
        never_ending = 1 - len(valued) / len(values)
        level = float(valued.mean()) if len(valued) else math.nan
        facts = replace(
            self.facts, spread=tuple(spread.tolist()), level=level, never_ending=never_ending
        )
        return replace(self, facts=facts)

    def __repr__(self) -> str:
        horizon = f"{self.horizon:.6g} {self.time_unit or ''}".strip()
        return (
            f"ValueFunction(state {list(self.columns.state)}, horizon {horizon}, "
            f"{self.facts.method} on {self.facts.basis}, {self.facts.rows:,} rows)"
        )

    def _finished(self, unbounded: Floats, matrix: Floats) -> Floats:
        values = self.bounds.clip(unbounded, matrix)
        if self.never_ending is not None:
            values[self.combine(matrix, self.never_ending) > 1] = np.nan
        return values

    def by_tile(self, function: Callable[[Floats], Result], matrix: Floats) -> Result:
        """Apply a function a tile at a time, so that memory never grows as rows × features."""
        tile = self.features.tile
        if len(matrix) <= tile:
            return function(matrix.copy())

        def job(first: int) -> NDArray[Any]:
            part = matrix[first : first + tile * _TILES_PER_JOB].copy()
            return np.concatenate([function(part[k : k + tile]) for k in range(0, len(part), tile)])

        parts = ordered_map(job, range(0, len(matrix), tile * _TILES_PER_JOB))
        return cast(Result, np.concatenate(list(parts)))
