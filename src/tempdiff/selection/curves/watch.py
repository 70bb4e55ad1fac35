"""What was seen of the life left at each of many rows, and the frame in which curves are fitted."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Ints, sample_indices
from ...bases import Features
from ...bases.combine import Constant
from ...bases.hats import Hats, along_life, beside_value
from ...estimation import Estimate
from ...model import ValueModel
from ...model.survival import LifeCurves
from ...steps import Feed
from ...steps.causes import Causes
from ...steps.kernels import SLACK
from ...steps.paths import Jumps, Paths
from ..cross_validation import CrossValidation
from ..life_table import LEAST_WATCHED, still_watched
from ..past.forecaster import Forecaster
from .flow import Early, are_about, knots

_MOST_STARTS, FEW_STARTS = 1_000_000, 5000
_HATS, _HATS_ALONE = 24, 48  # there are more where no recursion pays for each
_SPAN = 2.0  # the knots reach this multiple of a long mean life, if no run was watched so long
_STEPS_PER_KNOT = 1.5
_LEVELS = np.append([0.002, 0.005, 0.01, 0.02], np.arange(1, 25) / 25)  # of the lives
_TIED, _FEWEST_TIED = 0.015, 3  # of the endings, and in number
_ALIKE = 1.5  # mean lives within this ratio


@dataclass(frozen=True)
class Watch:
    """The `starts` are steps of the `paths`, in the order of their folds.

    Curves are chances of having ended, on features `of_state` and `hats` of the mean life V.
    """

    paths: Paths
    starts: Ints
    inputs: Floats  # the state and V
    folds: Ints
    weights: Floats
    causes: Causes
    of_state: Features
    hats: Hats
    threads: int | None

    @classmethod
    def of(
        cls, model: ValueModel, feed: Feed, validation: CrossValidation, features: Features | None
    ) -> "Watch":
        steps, starts = validation.steps, sample_indices(len(validation.steps), _MOST_STARTS)
        states = steps.states[steps.start[starts]]
        values = model.at(states)
        return cls(
            validation.paths,
            starts,
            np.column_stack([states, values]),
            validation.folded.fold[starts],
            validation.weights[starts],
            Causes.of(feed),
            validation.confined(features or Constant(states.shape[1])),
            along_life(values, _HATS, _offset(values)),
            validation.workers.threads,
        )

    @classmethod
    def of_forecaster(cls, fit: Forecaster, threads: int | None) -> "Watch":
        """With each case's V from trees that never saw it."""
        cases, values = fit.regression.cases, np.maximum(fit.held_out, 0)
        return cls(
            cases.paths,
            cases.starts,
            np.column_stack([fit.rows.state[cases.returns.rows], values]),
            cases.folds,
            cases.weights,
            Causes.of(cases.feed),
            fit.regression.design.features,
            along_life(values, _HATS_ALONE, _offset(values)),
            threads,
        )

    @cached_property
    def features(self) -> Features:
        return beside_value(self.of_state, self.hats)

    @cached_property
    def jumps(self) -> Jumps:
        """From each start to its run's end or cut."""
        return self.paths.jumps(self.starts, math.inf)

    @cached_property
    def few(self) -> Ints:
        """Enough of the starts for a regression."""
        return sample_indices(len(self.starts), FEW_STARTS)

    def scale(self, values: Floats) -> Floats:
        """From V to the unit in which the time ahead is measured."""
        return values + self._offset

    @cached_property
    def _offset(self) -> float:
        return _offset(self.inputs[:, -1])

    def cause(self, last: Ints) -> Ints:
        """Of the runs of these steps."""
        return self.causes.of_run[self.paths.steps.episode[last]]

    @cached_property
    def span(self) -> float:
        watched, means = self.jumps.duration, self.inputs[:, -1]
        longest = min(watched.max(), _SPAN * np.quantile(watched[watched > 0], 0.99))
        return float(max(longest, _SPAN * np.quantile(means, 0.95)))

    @cached_property
    def times(self) -> Floats:
        """The knots, with more at first, and wherever many endings fall between two."""
        times = knots(self.paths.steps, self.span)
        if early := Early.of(self.paths.steps, times, _STEPS_PER_KNOT):
            times = early.joined(early.times, times)
        lives = self.jumps.duration[self.jumps.ended & (self.jumps.duration > 0)]
        extra = np.quantile(lives, _LEVELS) if len(lives) else lives
        extra = np.unique([float(f"{each:.2g}") for each in extra])  # so that no life is given away
        after = np.searchsorted(times, extra).clip(1, len(times) - 1)
        crowded = (np.bincount(after)[after] > 1) | (after == 1)
        apart = np.minimum(extra - times[after - 1], times[after] - extra) > 0.01 * extra
        drops = np.outer(self.ties, [1 - SLACK, 1]).ravel()
        return np.union1d(times, np.append(extra[crowded & apart], drops))

    @cached_property
    def period(self) -> float:
        """Of the rows, if runs have several and most endings are seen only at those. Or else 0."""
        steps = self.paths.steps
        if len(steps) <= np.count_nonzero(self.paths.final == np.arange(len(steps))) * 1.1:
            return 0.0
        period = float(np.median(steps.duration))
        return period * (period > 0 and are_about(steps.duration[steps.ended], period))

    @cached_property
    def ties(self) -> Floats:
        """Other lives that many share, such as a contract's term. The curve drops at each."""
        lives = self.jumps.duration[self.jumps.ended & (self.jumps.duration > 0)]
        if self.period or not len(lives):
            return np.empty(0)
        ticks = np.round(np.log(lives) / SLACK**2)
        _, which, counts = np.unique(ticks, return_inverse=True, return_counts=True)
        longest = np.zeros(len(counts))
        np.maximum.at(longest, which, lives)
        return longest[counts >= max(_TIED * len(lives), _FEWEST_TIED)]

    @cached_property
    def still_watched(self) -> Floats:
        return still_watched(self.jumps.duration, self.jumps.ended, self.times)

    def brier_score(self, coefficients: Floats) -> float:
        """With more weight on starts whose fates were less likely to be seen."""
        lengths, times = self.jumps.duration[self.few, None], self.times
        ended = self.jumps.ended[self.few, None] & (lengths <= times * (1 + SLACK))
        when = np.minimum(np.searchsorted(times, lengths), np.arange(len(times)))
        weights = self.weights[self.few, None] * (ended | (lengths > times))
        errors = np.clip(self.features.combine(self.inputs[self.few], coefficients), 0, 1) - ended
        return float(np.sum(errors**2 * weights / self.still_watched[when].clip(LEAST_WATCHED)))

    def known(self, some: Ints) -> Floats:
        """For each of some starts and each time, the share of like starts whose fate was seen."""
        seen = self.jumps.ended[some, None] | (self.jumps.duration[some, None] >= self.times)
        hats = self.hats(self.inputs[some, -1:])[:, 1:]
        return np.asarray(hats @ (hats.T @ seen / (hats.sum(axis=0)[:, None] + 1e-9)))

    def curves(self, model: ValueModel, ended: Estimate, by_cause: Estimate | None) -> LifeCurves:
        """Solutions are (features, times), and (features, causes × times)."""
        shape = self.features.size, -1, len(self.times)
        parts = [ended] if by_cause is None else [ended, by_cause]
        moves = [part.map(lambda x: x.reshape(len(x), -1)).deviations for part in parts]
        terms = max(each.shape[1] for each in moves)
        moves = [np.pad(each, ((0, 0), (0, terms - each.shape[1]))) for each in moves]
        return LifeCurves(
            self.features,
            self.times,
            np.hstack([part.value for part in parts]).reshape(shape),
            np.hstack([each.reshape(*shape, terms) for each in moves]),
            self.causes.names,
            ended.folds,
            *map(self.on_hats, (self._longest(), self._rarity(), self._absorbed(model))),
        )

    def on_hats(self, heights: Floats) -> Floats:
        """Coefficients, from heights at the hats' knots along a first axis."""
        return np.concatenate([np.zeros((self.of_state.size, *heights.shape[1:])), heights])

    def _longest(self) -> Floats:
        longest, values = np.zeros(len(self.hats.knots)), self.inputs[:, -1]
        position = np.interp(values, self.hats.knots, np.arange(len(longest)))
        for side in (np.floor, np.ceil):
            np.maximum.at(longest, side(position).astype(np.int64), self.jumps.duration)
        return longest

    def _rarity(self) -> Floats:
        ratios = (self.scale(self.inputs[:, -1]) / each for each in self.scale(self.hats.knots))
        alike = (self.jumps.last[(each > 1 / _ALIKE) & (each < _ALIKE)] for each in ratios)
        return np.asarray(1 / np.maximum([np.count_nonzero(np.bincount(x)) for x in alike], 1))

    def _absorbed(self, model: ValueModel) -> Floats:
        assert model.deviations is not None
        inputs = self.inputs[self.few[:: len(self.few) // 2000 + 1]]
        errors = model.combine(inputs[:, :-1], model.deviations)
        return np.asarray(np.linalg.lstsq(self.hats(inputs[:, -1:])[:, 1:], errors, 1e-6)[0])


def _offset(values: Floats) -> float:
    """It is added to V, whose smallest values are the least exact."""
    low, median = np.quantile(values, [0.05, 0.5])
    return float(np.clip(low / 2, median / 100, values.mean() / 20) or values.mean() / 20 or 1.0)
