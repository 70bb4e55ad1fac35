"""A sample of returns, each beside the V of a fit that never saw it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints
from ...model import ValueModel
from ...steps import Rows, Steps
from ...steps.outcomes import complete
from ...steps.returns import Returns
from ..cross_validation import CrossValidation

_SHARE_OF_JUMPS = 0.6
_MUCH_UNSEEN = 0.03  # with less, one tail serves every cut


@dataclass(frozen=True)
class Residuals:
    """They come in the order of their folds, and of time within a run. They need no weights."""

    table: Rows  # in which the returns' rows are numbered
    returns: Returns
    folds: Ints
    at_start: Floats  # V
    at_cut: Floats
    discount_rate: float

    @classmethod
    def of(cls, model: ValueModel, validation: CrossValidation, some: Ints) -> "Residuals":
        """At `some` of the steps, but for those with no V. A plain fit has seen them all."""
        table, count = validation.steps.rows, len(validation.folded.spans)
        returns, folds = validation.watched.take(some), validation.folded.fold[some]
        fits = np.tile(model.coefficients[:, None], count)
        if model.validation and model.deviations is not None:
            fits += model.deviations[:, :count] * math.sqrt(count / max(count - 1, 1))
        is_cut, own = returns.unseen > 0, np.arange(len(some))
        cuts, places = np.unique(returns.cut[is_cut], return_inverse=True)
        last = own.copy()
        last[is_cut] = len(some) + places
        states = table.state[np.concatenate([returns.rows, cuts])]
        values = model.features.combine_by_tile(states, fits)
        if model.never_ending is not None:
            values[np.isnan(model.at(states))] = np.nan
        at_start, at_cut = (model.bounds.clip(values[k, folds], states[k]) for k in (own, last))
        residuals = cls(table, returns, folds, at_start, at_cut, model.discount_rate)
        return residuals.take(np.flatnonzero(~np.isnan(at_start + at_cut)))

    def __len__(self) -> int:
        return len(self.returns)

    def take(self, which: Ints) -> "Residuals":
        columns = {name: getattr(self, name)[which] for name in ("folds", "at_start", "at_cut")}
        return replace(self, returns=self.returns.take(which), **columns)

    @property
    def states(self) -> Floats:
        return self.table.state[self.returns.rows]

    @property
    def errors(self) -> Floats:
        """The return less V, where V at the cut stands for what was not seen."""
        return self.returns.seen + self.returns.unseen * self.at_cut - self.at_start

    def variances(self, is_complete: bool) -> Floats:
        """For each, an amount whose mean is σ²: the return of the reward δ², at the decay β².

        That needs δs to be uncorrelated. Where the state is incomplete it still shows where errors
        are large, with far less noise than their squares do, but only those give the level.
        """
        summed = self._completed(Returns.of(self.jumps))
        if is_complete:
            return summed
        whole = replace(self.returns, seen=self.errors**2, unseen=self.returns.unseen**2)
        squares = self._completed(whole)
        summed *= squares.mean() / (summed.mean() + 1e-300)
        return squares + _SHARE_OF_JUMPS * (summed - squares)

    @cached_property
    def jumps(self) -> Steps:
        """From each to the next of its run, or to the run's end or cut. They have no states."""
        returns, errors, count = self.returns, self.errors, len(self)
        order = np.argsort(returns.run, kind="stable")
        goes_on = np.diff(returns.run[order]) == 0
        early, late, time = order[:-1][goes_on], order[1:][goes_on], self.table.time[returns.rows]
        last, decay, none = returns.cut.copy(), returns.unseen.copy(), np.zeros(count)
        last[early] = returns.rows[late]
        decay[early] = np.exp(-self.discount_rate * (time[late] - time[early]))
        errors[early] -= decay[early] * errors[late]
        return Steps(
            rows=self.table,
            states=np.empty((count, 0)),
            start=np.arange(count),
            first_row=returns.rows,
            last_row=last,
            next_row=last,
            duration=none,
            decay=decay**2,
            reward=errors**2,
            curvature=none,
            episode=returns.run,
            fresh=np.ones(count, np.bool_),  # so that only shared rows join them
            clock=none,
        )

    def _completed(self, returns: Returns) -> Floats:
        seen, unseen = returns.seen, returns.unseen
        if unseen.mean() > _MUCH_UNSEEN:
            outcomes = complete(returns, self.at_start[:, None], self.at_cut[:, None])
            if outcomes is not None:
                return np.maximum(outcomes.mean, seen)
        return np.asarray(seen + unseen * seen.mean() / max(1 - unseen.mean(), 0.01))
