"""Survival from whole lives: a hazard on V, and what the state adds to that.

It takes nothing for granted about the state, but says little about times that no run was watched
for. Curves are chances of having ended: first in any way, and then by each cause.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from ...arrays import Floats, Ints
from ...bases import Features, Polynomial
from ...bases.hats import Hats, along_value, beside_value
from ...estimation import Estimate
from ...estimation.hazard import Hazard, Lives
from ...model import ValueModel
from ...model.survival import LifeCurves
from ...steps import Feed
from ...steps.causes import Causes
from ...steps.kernels import SLACK
from ...steps.paths import Jumps, Paths
from ..cross_validation import CrossValidation
from ..past.forecaster import Forecaster
from ..past.shrinking import OFF, Shrinking
from .blend import blend_ridges
from .flow import Early, knots

_MOST_STARTS, _STARTS_REGRESSED, _STATES_COMPARED = 100_000, 5000, 2000
_HATS, _CROWDING = 24, 1.5
_OFFSET = 0.05  # of the mean V: it is added to V, whose smallest values are the least exact
_SPAN = 2.0  # the knots reach this multiple of a long mean life, if no run was watched so long
_PENALTIES, _PENALTIES_ON_HATS = (OFF, 1.0, 0.03), (OFF, 0.1)
_CAUSE_PENALTIES = np.array([[10.0], [0.3], [0.03], [0.003]])
_LEAST_WATCHED = 0.2
_LEVELS = np.append([0.002, 0.005, 0.01, 0.02], np.arange(1, 25) / 25)
_ALIKE = 1.5  # mean lives within this ratio
_STEPS_PER_KNOT = 1.5


@dataclass(frozen=True)
class Watch:
    """Some starts, in the order of their folds, with what was seen of the life from each."""

    paths: Paths
    starts: Ints
    inputs: Floats  # the state and V
    folds: Ints
    weights: Floats
    causes: Causes
    of_state: Features
    threads: int | None

    @classmethod
    def of(
        cls,
        model: ValueModel,
        feed: Feed,
        validation: CrossValidation,
        features: Features | None = None,
    ) -> "Watch":
        starts, steps = validation.folded.sample(_MOST_STARTS), validation.steps
        states = steps.states[steps.start[starts]]
        folds = np.unique(validation.folded.fold[starts], return_inverse=True)[1]
        features = validation.confined(features or Polynomial(0).place(validation.sample))
        inputs, weights = np.column_stack([states, model.at(states)]), np.ones(len(starts))
        rest = Causes.of(feed), features, validation.workers.threads
        return cls(validation.paths, starts, inputs, folds, weights, *rest)

    @classmethod
    def of_forecaster(cls, fit: Forecaster, threads: int | None) -> "Watch":
        """With each case's V from trees that never saw it."""
        cases = fit.regression.cases
        inputs = np.column_stack([fit.rows.state[cases.returns.rows], np.maximum(fit.held_out, 0)])
        rest = Causes.of(cases.feed), fit.regression.design.features, threads
        return cls(cases.paths, cases.starts, inputs, cases.folds, cases.weights, *rest)

    @cached_property
    def jumps(self) -> Jumps:
        return self.paths.jumps(self.starts, math.inf)

    @cached_property
    def span(self) -> float:
        watched, means = self.jumps.duration, self.inputs[:, -1]
        longest = min(watched.max(), _SPAN * np.quantile(watched, 0.99))
        return float(max(longest, _SPAN * np.quantile(means, 0.95)))

    @cached_property
    def times(self) -> Floats:
        """The knots, with more at first, and wherever many endings fall between two."""
        times = knots(self.paths.steps, self.span)
        if early := Early.of(self.paths.steps, times, _STEPS_PER_KNOT):
            times = early.joined(early.times, times)
        extra = np.unique(
            np.quantile(self.jumps.duration[self.jumps.ended], _LEVELS, method="lower")
        )
        after = np.searchsorted(times, extra).clip(1, len(times) - 1)
        crowded = (np.bincount(after)[after] > 1) | (after == 1)
        apart = np.minimum(extra - times[after - 1], times[after] - extra) > 0.01 * extra
        return np.union1d(
            times, extra[crowded & apart & (np.diff(extra, prepend=0) > 0.01 * extra)]
        )

    @cached_property
    def hats(self) -> Hats:
        return along_value(self.inputs[:, -1], _HATS, _CROWDING)

    @cached_property
    def features(self) -> Features:
        return beside_value(self.of_state, self.hats)

    def cause(self, jumps: Jumps) -> Ints:
        return self.causes.of_run[self.paths.steps.episode[jumps.last]]

    @cached_property
    def ended(self) -> Estimate:
        """Solutions are (features, times)."""
        hazards = self._hazard.cumulative(self._index(self.hats.knots), self.times)
        fits = np.pad(-np.expm1(-hazards), ((0, 0), (self.of_state.size, 0), (0, 0)))
        some = self._spread(np.arange(len(self.starts)))
        phi = self.features(self.inputs[some])
        # V's own part of each feature stands apart, since the hazard should have explained it.
        size, hats = self.of_state.size, phi[:, self.of_state.size :]
        mixing = np.eye(phi.shape[1])[:, 1:]
        mixing[size:, : size - 1] = -np.linalg.lstsq(hats.T @ hats, hats.T @ phi[:, 1:size], 1e-10)[
            0
        ]
        penalties = np.array(list(product(_PENALTIES, _PENALTIES_ON_HATS)))
        penalties = penalties.repeat([size - 1, hats.shape[1]], axis=1)
        added = self._regressed(phi @ mixing, self._surprises(some), some, penalties, self.times)
        added = added.map(lambda each: mixing @ each)
        return Estimate(fits + added.fits, added.bias_terms)

    @cached_property
    def by_cause(self) -> Estimate:
        """(features, causes × times): each one's share of endings, weighted by how they spread.

        Given when a run ended, it does not matter that others were cut before then.
        """
        times, count = self.times, len(self.causes.names)
        some = self._spread(np.flatnonzero(self.jumps.ended))
        jumps, phi = self.paths.jumps(self.starts[some], math.inf), self.features(self.inputs[some])
        usual = np.diff(self._usual, prepend=0.0).clip(min=0)
        when = np.interp(jumps.duration, times, self._usual) - self._usual[-1] / 2
        center = np.average(phi, 0, self.weights[some]) * (np.arange(phi.shape[1]) > 0)
        table = np.column_stack([phi - center, when])
        penalties = _CAUSE_PENALTIES * (np.arange(table.shape[1]) > 0)
        outcomes = np.eye(count)[self.cause(jumps)]
        shares = self._regressed(table, outcomes, some, penalties, np.zeros(1))

        def curves(fits: Floats) -> Floats:
            levels = fits[:, :-1, :, None] + np.zeros(len(times))
            levels[:, 0] += fits[:, -1, :, None] * (self._usual - self._usual[-1] / 2)
            levels[:, 0] -= (center @ fits[:, :-1])[..., None]
            return np.reshape((levels * usual).cumsum(axis=-1), (*levels.shape[:2], -1))

        return shares.map(curves)

    def brier_score(self, coefficients: Floats) -> float:
        """Of some starts, with more weight on those whose fates were less likely to be seen."""
        some, watched = self._spread(np.arange(len(self.starts))), self._still_watched
        lengths = self.jumps.duration[some, None]
        ended = self.jumps.ended[some, None] & (lengths <= self.times * (1 + SLACK))
        when = np.minimum(np.searchsorted(self.times, lengths), np.arange(len(self.times)))
        errors = np.clip(self.features.combine(self.inputs[some], coefficients), 0, 1) - ended
        return float(np.sum(errors**2 * (ended | (lengths > self.times)) / watched[when]))

    def known(self, some: Ints) -> Floats:
        """For each of some starts and each time, the share of like starts whose fate was seen."""
        seen = self.jumps.ended[some, None] | (self.jumps.duration[some, None] >= self.times)
        hats = self.hats(self.inputs[some, -1:])[:, 1:]
        return np.asarray(hats @ (hats.T @ seen / (hats.sum(axis=0)[:, None] + 1e-9)))

    def curves(self, model: ValueModel, ended: Estimate, causes: Estimate | None) -> LifeCurves:
        """Solutions are (features, times), or (features, causes × times)."""
        size, knots = self.features.size, len(self.times)
        parts = [ended] if causes is None else [ended, causes]
        coefficients = np.hstack([part.value for part in parts]).reshape(size, -1, knots)
        moves = [part.map(lambda x: x.reshape(len(x), -1)).deviations for part in parts]
        terms = max(each.shape[1] for each in moves)
        moves = [np.pad(each, ((0, 0), (0, terms - each.shape[1]))) for each in moves]
        deviations = np.hstack([each.reshape(size, -1, knots, terms) for each in moves])

        hats, longest = self.hats(self.inputs[:, -1:])[:, 1:], np.zeros(size)
        longest[self.of_state.size :] = (self.jumps.duration[:, None] * (hats > 0)).max(axis=0)
        some = self._spread(np.arange(len(hats)))[:: _STARTS_REGRESSED // _STATES_COMPARED]
        assert model.deviations is not None
        errors = model.combine(self.inputs[some, :-1], model.deviations)
        absorbed = np.zeros((size, errors.shape[1]))
        absorbed[self.of_state.size :] = np.linalg.lstsq(hats[some], errors, rcond=1e-6)[0]
        indices, rarity = np.log(self._index(self.inputs[:, -1])), np.zeros(size)
        for k, index in enumerate(np.log(self._index(self.hats.knots)), self.of_state.size):
            alike = self.jumps.last[np.abs(indices - index) < math.log(_ALIKE)]
            rarity[k] = 1 / max(int(np.count_nonzero(np.bincount(alike))), 1)
        rest = self.causes.names, ended.folds, longest, rarity, absorbed
        return LifeCurves(self.features, self.times, coefficients, deviations, *rest)

    def _index(self, values: Floats) -> Floats:
        return np.asarray(values + _OFFSET * self.inputs[:, -1].mean() + 1e-9 * self.times[1])

    def _spread(self, among: Ints) -> Ints:
        return among[:: len(among) // _STARTS_REGRESSED + 1]

    @cached_property
    def _lengths(self) -> Floats:
        """An ending that is seen only at the next regular row may have come at any time before."""
        steps, jumps = self.paths.steps, self.jumps
        last = steps.duration[jumps.last] * jumps.ended
        usual = np.median(last[jumps.ended]) if jumps.ended.any() else 0.0
        is_tied = np.mean(np.abs(last - usual)[jumps.ended] <= SLACK * usual) > 0.5
        unit = np.random.default_rng(0).random(len(last))
        return np.asarray(jumps.duration - is_tied * np.minimum(last, usual) * unit)

    @cached_property
    def _hazard(self) -> Hazard:
        weights = self.weights * len(np.unique(self.jumps.last)) / self.weights.sum()
        index, ended = self._index(self.inputs[:, -1]), self.jumps.ended.astype(np.float64)
        return Hazard.of(Lives(index, self._lengths, ended, weights, self.folds))

    @cached_property
    def _usual(self) -> Floats:
        """The mean chance of having ended."""
        some = self._spread(np.arange(len(self.starts)))
        mean = np.average(self.features(self.inputs[some]), 0, self.weights[some])
        return np.asarray(np.maximum.accumulate(np.clip(mean @ self.ended.value, 0, 1)))

    @cached_property
    def _still_watched(self) -> Floats:
        """G: the chance that a run is not cut before the last knot, by Kaplan and Meier."""
        knot, count = np.searchsorted(self.times, self.jumps.duration), len(self.times)
        leaving, cut = (np.bincount(knot, each, count + 1) for each in (None, ~self.jumps.ended))
        kept = np.cumprod(1 - cut / np.maximum(leaving[::-1].cumsum()[::-1], 1))
        return np.append(1.0, kept[: count - 1]).clip(min=_LEAST_WATCHED)

    def _surprises(self, some: Ints) -> Floats:
        """Whether each had ended by each time, less its chance: S(t) ∫ dM / (S G).

        M is the ending less its hazard, and G the chance of still being watched. So a cut run
        counts for as long as it was seen, and the mean is 0 wherever the hazard is right.
        """
        lengths, ended, times = self._lengths[some], self.jumps.ended[some], self.times
        index, whole = self._index(self.inputs[some, -1]), slice(-1, None)
        hazard = np.minimum(self._hazard.cumulative(index, times, whole)[0], 30)
        at_end = np.minimum(self._hazard.cumulative(index, lengths[:, None], whole)[0], 30)
        so_far = np.exp(np.minimum(hazard, at_end))
        moves = np.diff(so_far * (ended[:, None] & (lengths[:, None] <= times)) - so_far, axis=1)
        totals = np.pad((moves / self._still_watched[1:]).cumsum(axis=1), ((0, 0), (1, 0)))
        return np.asarray(np.exp(-hazard) * totals)

    def _regressed(
        self, table: Floats, outcomes: Floats, some: Ints, penalties: Floats, times: Floats
    ) -> Estimate:
        """`penalties` has a row for each candidate, relative to each column's size."""
        weights, folds = self.weights[some] / self.weights[some].mean(), self.folds[some]
        sums = Shrinking.of(table, outcomes, weights, folds, self.folds[-1] + 1)
        sizes = np.mean(table**2, axis=0)
        pulls = np.where(penalties < OFF, penalties * (sizes + 0.1 * np.median(sizes)) + 1e-9, OFF)
        return blend_ridges(sums, pulls, times, self.threads)


def with_hazard(model: ValueModel, watch: Watch) -> ValueModel:
    causes = watch.by_cause if len(watch.causes.names) > 1 else None
    return replace(model, curves=watch.curves(model, watch.ended, causes))
