"""Kinds of log on which it is easy to be confident and wrong, each with its known answer.

A module's `KINDS` maps a name to a function that takes a seed, simulates a log, learns from it
with the defaults, and returns the `Answers`.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

import tempdiff as td

# Only readings and means are asked about, and the past changes neither.
fit, average_reward = (partial(verb, history=False) for verb in (td.fit, td.average_reward))


class Answers(NamedTuple):
    """Arrays with an entry for each question asked. The limits are those of a 95% interval."""

    estimate: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, value, states, truth):
        return cls(value(states), *value.interval(states), np.asarray(truth, float))

    @classmethod
    def of_average(cls, average, truth):
        return cls(*np.array([[average.mean, *average.interval(), truth]]).T)

    @classmethod
    def pooled(cls, kind, seeds):
        return cls.joined(map(kind, seeds))

    @classmethod
    def joined(cls, parts):
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def error(self):
        return float(np.sqrt(np.mean((self.estimate - self.truth) ** 2)))

    @property
    def coverage(self):
        return float(np.mean((self.lower <= self.truth) & (self.truth <= self.upper)))

    @property
    def width(self):
        """The mean half-width, over the RMS error."""
        return float(np.mean(self.upper - self.lower) / 2 / self.error)
