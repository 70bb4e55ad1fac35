"""Learning once its choices are fixed: a feed, an algorithm, and the model that they give."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Floats
from ..cluster import Workers
from ..estimation import Estimate
from ..estimation.endless import CHANCE_NOTICED, require_endings
from ..model import Facts, ValueModel
from ..model.bounds import Bounds
from ..steps import Feed, Steps
from .algorithm import Algorithm
from .audit import Audit
from .novelty import typical_rows
from .roughness import Roughness

_LONG_RUN_HORIZONS, _LONG_RUN_STEPS = 10, 8192


@dataclass
class Session:
    feed: Feed
    algorithm: Algorithm
    method: str
    basis: str
    unused_columns: dict[str, str]
    # What the basis was placed on, if later rows may have it placed again.
    categories: dict[str, tuple[str, ...]] | None = None
    warm_up_range: Floats | None = None
    audit: Audit | None = None
    roughness: Roughness = field(default_factory=Roughness)

    def learn(self, blocks: Iterator[Steps], workers: Workers) -> None:
        pieces: Iterable[Steps] = self.feed.pieces(blocks)
        self.algorithm.learn(self._audited(pieces) if self.audit else pieces, workers)

    def _audited(self, pieces: Iterable[Steps]) -> Iterator[Steps]:
        for steps in pieces:
            if not (self.algorithm.has_intervals or self._runs_are_cut_short):
                self.audit = None
            yield from self.audit.watch([steps]) if self.audit else [steps]

    @property
    def _runs_are_cut_short(self) -> bool:
        """Then the state may still be spreading, and small steps learn more slowly than they seem.

        Their gain is set by how far the state moves, which is how fast it forgets only at rest.
        """
        survey, rate = self.feed.survey, self.feed.target.discount_rate
        cut = survey.runs_begun - survey.endings
        horizons = rate * survey.duration + survey.endings
        return cut > max(1, horizons / _LONG_RUN_HORIZONS, survey.steps / _LONG_RUN_STEPS)

    def full_blocks(self) -> Iterator[Steps]:
        """It stops at rows that the basis was not placed for."""
        feed = self.feed
        while feed.has_block and (count := self.typical_rows(feed.block_rows)):
            yield feed.advance(count, self.algorithm.patience)

    def typical_rows(self, count: int) -> int:
        """Of the next `count` rows, how many come before the first that is strange."""
        if self.warm_up_range is None or count == 0:
            return count
        rows = self.feed.buffer.peek(count)
        return typical_rows(rows, self.feed.columns, self.warm_up_range, self.categories or {})

    def branch(self) -> "Session":
        algorithm, audit = deepcopy((self.algorithm, self.audit))
        feed, roughness = self.feed.branch(), replace(self.roughness)
        return replace(self, feed=feed, algorithm=algorithm, audit=audit, roughness=roughness)

    def model(self) -> ValueModel:
        """Call it on a branch that has learned its waiting rows too."""
        feed, algorithm = self.feed, self.algorithm
        feed.require_steps()
        require_endings(feed)
        if self.categories:  # later ones have no features
            feed.buffer.columns = replace(feed.columns, categories=self.categories)

        survey, target, features = feed.survey, feed.target, algorithm.equation.features
        facts = Facts.of(feed, self.method, self.basis, algorithm.instrument, self.unused_columns)
        if self.warm_up_range is not None:
            low, high = self.warm_up_range
            beyond = np.any((survey.states < low) | (survey.states > high), axis=1)
            facts = replace(facts, beyond_warm_up=float(beyond.mean()))
        if target.endless and (trap := algorithm.trap()):
            # Without a running reward, a state that only may be trapped still has a value.
            never_ending = trap.chance / (CHANCE_NOTICED if survey.earns else 0.999)
            estimate = Estimate(trap.coefficients[None])
            return ValueModel.of(
                feed, features, estimate, facts, None, False, never_ending=never_ending
            )
        horizons = target.discount_rate * survey.duration + survey.endings
        estimate = algorithm.estimate(survey.duration / (horizons or survey.steps))
        zero = algorithm.mean_features() if target.average else None
        if self.audit and not algorithm.has_intervals:
            estimate = Estimate(self.audit.settled(estimate.value, survey.states)[None])
        elif self.audit and estimate.folds and (doubt := self.audit.doubt(survey.states)):
            estimate = estimate.allowing_for(doubt * np.eye(features.size)[0])
        model = ValueModel.of(feed, features, estimate, facts, zero, algorithm.has_intervals)
        return model if target.average or algorithm.is_left_alone else self._bounded(model)

    def _bounded(self, model: ValueModel) -> ValueModel:
        """Few rows can give wild values. A basis that fits a whole log may extrapolate freely."""
        states = self.feed.survey.states
        bounds, values = Bounds.surveyed(self.feed.survey, model.discount_rate), model.at(states)
        if not np.array_equal(bounds.clip(values, states), values):
            return replace(model, bounds=bounds).surveyed(states)
        return model if self.warm_up_range is None else replace(model, bounds=bounds)
