"""Moments kept for consecutive stretches of a log, so that each can be left out in turn."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from ..arrays import Floats
from ..errors import LogError
from .moments import Moments

MAX_FOLDS = 32
_MAX_NUMBERS = 2**23


@dataclass
class Folds:
    """However many moments are added, few are kept: the lightest neighbours are merged."""

    half_life: float = math.inf
    parts: list[Moments] = field(default_factory=list)
    total: Moments | None = None

    def add(self, moments: Moments) -> None:
        self.total = moments if self.total is None else self.total.merge(moments, self.half_life)
        self.parts.append(moments)
        if len(self.parts) > min(max(_MAX_NUMBERS // moments.system.size, 4), MAX_FOLDS):
            now = self.total.clock
            weights = [part.steps * part.kept_at(now, self.half_life) for part in self.parts]
            k = int(np.argmin(np.add(weights[1:], weights[:-1]).round(6)))
            self.parts[k : k + 2] = [self.parts[k].merge(self.parts[k + 1], self.half_life)]

    def jackknife(self, estimate: Callable[[Moments], Floats]) -> Floats:
        """Deviations, one column for each fold, whose squares sum to the estimate's variance.

        There are none if the estimate cannot do without one of the folds.
        """
        assert self.total is not None
        try:
            replicates = [estimate(rest) for rest in self._leave_one_out()]
        except LogError:
            replicates = []
        if len(replicates) < 2:
            return np.empty((len(estimate(self.total)), 0))
        return deviations(np.column_stack(replicates))

    def _leave_one_out(self) -> Iterator[Moments]:
        """Adding up the others, rather than subtracting, keeps a zero exactly zero."""

        def merge(older: Moments, newer: Moments) -> Moments:
            return older.merge(newer, self.half_life)

        later = list(accumulate(self.parts[:0:-1], merge))
        if later:
            yield later.pop()
            for earlier in accumulate(self.parts[:-1], merge):
                yield merge(earlier, later.pop()) if later else earlier


def deviations(replicates: Floats) -> Floats:
    """From leave-one-out estimates along the last axis."""
    count = replicates.shape[-1]
    centred = replicates - replicates.mean(axis=-1, keepdims=True)
    return np.asarray(centred * math.sqrt((count - 1) / count))
