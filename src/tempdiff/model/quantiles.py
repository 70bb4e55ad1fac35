"""Quantiles of the return, allowing for blanks and given the past."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, Protocol

import numpy as np

from ..arrays import Floats, Ints
from ..errors import LogError
from ..logs.columns import Columns
from ..logs.log import Log
from ..logs.times import Timebase
from ..steps import Rows
from ..steps.filling import Filled
from ..steps.filling.filler import DRAWS
from .blanks import Function
from .bounds import Bounds
from .facts import Facts
from .grids import checked_levels
from .spread import Spread
from .trust import OCTAVES, Seen, Trust

_POOLED = (np.arange(64) + 0.5) / 64  # the levels that stand for each draw of a blank
_ROWS_POOLED = 1024  # at a time
_DRAWS_FILTERED = 8  # each takes a pass over the log


class Model(Protocol):
    @property
    def spread(self) -> Spread | None: ...
    @property
    def bounds(self) -> Bounds: ...
    @property
    def facts(self) -> Facts: ...
    @property
    def mean(self) -> float | None: ...
    @property
    def trust(self) -> Trust | None: ...
    @property
    def timebase(self) -> Timebase: ...
    @property
    def columns(self) -> Columns: ...
    def at(self, matrix: Floats) -> Floats: ...
    def filled(self, states: Any) -> Filled: ...
    def past_for(self, states: Any) -> "Model | None": ...
    def answer(self, states: Any, question: Callable[[Any], Function]) -> Floats: ...


def quantiles_of(model: Model, states: Any, levels: Any) -> Floats:
    """(rows, levels)."""
    levels, outcomes = checked_levels(levels, states), _spread_of(model).outcomes
    if len(outcomes) == 2:  # then V gives the chance of each
        (low, high), values = outcomes, model.answer(states, lambda each: each.at)[:, None]
        picks = np.where(levels > (high - values) / (high - low), high, low)
        return np.where(np.isnan(values), np.nan, picks)

    answers = model.answer(states, lambda each: partial(_with_value_and_scale, each, levels))
    quantiles, values, scales = answers[:-2], answers[-2], answers[-1]
    filled, past = model.filled(states), model.past_for(states)
    if past is None:
        for rows, draws in _blanks(filled):
            quantiles[:, rows] = _pooled(model, draws, levels)
    else:
        stretches = _for_little_past(model, past, states, filled)
        stretches = np.hypot(stretches, _between_draws(model, states, filled) / scales)
        wider = quantiles + (stretches - 1) * (quantiles - values)
        quantiles = np.clip(wider, *past.bounds.certain())
    if len(outcomes):
        nearest = outcomes[np.searchsorted((outcomes[1:] + outcomes[:-1]) / 2, quantiles)]
        quantiles = np.where(np.isnan(quantiles), np.nan, nearest)
    return _in_order(quantiles, levels).T.copy()


def _spread_of(model: Model) -> Spread:
    if model.spread is not None:
        return model.spread
    if model.mean is not None:
        why = "a relative value is not the mean of any return: use fit, with a horizon"
    elif model.facts.gaps is None:
        why = "the model is from a file of format 1: fit it again"
    elif model.facts.unvalidated_because:
        why = "no run was sure to end: give a finite horizon"
    else:
        why = (
            f"{model.facts.method} learns only the mean: use fit, with method='auto' "
            "(--method auto)"
        )
    raise LogError(f"there are no quantiles, because {why}")


def _with_value_and_scale(model: Model, levels: Floats, states: Floats) -> Floats:
    """A row for each level, then V and σ."""
    spread, values = _spread_of(model), model.at(states)
    scales = spread.scale(states, values)
    quantiles = spread.shape.returns(values, scales, levels[:, None])
    return np.vstack([_bounded(model.bounds, quantiles, states), values, scales])


def _bounded(bounds: Bounds, quantiles: Floats, states: Floats) -> Floats:
    """A state that shows a reward beyond all that were seen has disproved that side's bound."""
    if bounds.reward_column is None:
        return np.clip(quantiles, bounds.low, bounds.high)
    unchanged, (least, most) = bounds.horizon * states[:, bounds.reward_column], bounds.certain()
    low = np.where(unchanged < bounds.low, least, bounds.low)
    return np.asarray(np.clip(quantiles, low, np.where(unchanged > bounds.high, most, bounds.high)))


def _blanks(filled: Filled) -> Iterator[tuple[Ints, list[Floats]]]:
    """The rows with blanks, some at a time, with what they might have been."""
    draws = list(filled.draws()) if len(filled.rows) else []
    for first in range(0, len(filled.rows), _ROWS_POOLED):
        some = slice(first, first + _ROWS_POOLED)
        yield filled.rows[some], [draw[some] for draw in draws]


def _between_draws(model: Model, log: Log, filled: Filled) -> Floats:
    """V's standard deviation. The past takes each blank at its likeliest, there and afterwards."""
    if not len(filled.rows):
        return np.zeros(len(log))
    values = []
    for draw in islice(filled.draws(), 0, None, DRAWS // _DRAWS_FILTERED):
        states = filled.states.copy()
        states[filled.rows] = draw
        drawn = log.changed(state=states, columns=model.columns)
        values.append(model.answer(drawn, lambda each: each.at))
    return np.asarray(np.std(values, axis=0))


def _for_little_past(model: Model, past: Model, log: Log, filled: Filled) -> Floats:
    """How much wider each row's range must be. A new run is like those that were learned from."""
    if past.trust is None:
        return np.ones(len(log))
    seen, clock = Seen.of(Rows.of(log)), past.timebase
    first, run = np.unique(seen.first, return_inverse=True)
    time = log.timebase.start_in(clock) + log.time[first] * clock.units_per(log.timebase)
    is_new = past.trust.is_new(time, model.at(filled.states[first]))[run]
    stretches = np.interp(np.log2(seen.rows), range(OCTAVES), _spread_of(past).stretches)
    return np.where(is_new, 1.0, stretches)


def _pooled(model: Model, draws: list[Floats], levels: Floats) -> Floats:
    """The quantiles of the draws' mixture. A mean of their quantiles would be too narrow."""
    inner = np.clip(levels, _POOLED[0], _POOLED[-1])
    asked = np.concatenate([_POOLED, levels, inner])
    answers = np.array([_with_value_and_scale(model, asked, draw)[:-2] for draw in draws])
    pool, own, at_inner = np.split(answers, np.cumsum([len(_POOLED), len(levels)]), axis=1)
    pooled = np.quantile(pool.reshape(-1, pool.shape[-1]), levels, axis=0, method="inverted_cdf")
    # The pool is cut off in the tails, so there the draws' own tails are added.
    tails = (own - at_inner).mean(axis=0)
    return np.asarray(np.clip(pooled + tails, own.min(axis=0), own.max(axis=0)))


def _in_order(quantiles: Floats, levels: Floats) -> Floats:
    """They rise with the level already, but for rounding."""
    order = np.argsort(levels)
    quantiles[order] = np.maximum.accumulate(quantiles[order])
    return quantiles
