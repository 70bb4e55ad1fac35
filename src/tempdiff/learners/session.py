"""Learning once its choices are fixed: a feed, an algorithm, and the model that they give."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats
from ..cluster import Workers
from ..estimation import PLAIN, Estimate
from ..estimation.endless import CHANCE_NOTICED, require_endings
from ..model import Facts, ValueModel
from ..steps import Feed
from .algorithm import Algorithm


@dataclass
class Session:
    feed: Feed
    algorithm: Algorithm
    method: str
    basis: str
    unused_columns: dict[str, str]
    # What a warm-up saw, if the basis was placed on one.
    categories: dict[str, tuple[str, ...]] | None = None
    warm_up_range: Floats | None = None

    def learn_full_blocks(self, workers: Workers) -> None:
        if self.feed.has_block:
            blocks = self.feed.blocks(self.algorithm.patience)
            self.algorithm.learn(self.feed.pieces(blocks), workers)

    def model(self, workers: Workers) -> ValueModel:
        """From the waiting rows too, as if every open run stopped there. Nothing is changed."""
        feed, algorithm = self.feed.branch(), deepcopy(self.algorithm)
        algorithm.learn(feed.pieces(feed.drain(patience=0)), workers)
        feed.require_steps()
        require_endings(feed)
        if self.categories:  # later ones have no features
            feed.buffer.columns = replace(feed.columns, categories=self.categories)

        survey, target, features = feed.survey, feed.target, algorithm.equation.features
        instrument = algorithm.traces.instrument if algorithm.traces else PLAIN
        facts = Facts.of(feed, self.method, self.basis, instrument, self.unused_columns)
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
        return ValueModel.of(feed, features, estimate, facts, zero, algorithm.has_intervals)
