"""How far an interval reaches on each side, where few events or none speak for a state."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..bases.centers import squared_distances
from ..bases.features import require_shapes
from ..estimation.estimate import effective_folds, standard_errors
from .bounds import Bounds

USUAL_RISK = 0.025  # on each side of a 95% interval
_MOST_SKEW = 1.5  # on a log scale: one side is then 4.5 times the other


@dataclass(frozen=True)
class Unseen:
    """What the log does not show, and the chance of meeting it from near each of the `centers`.

    It may be worth `below` less than V assumes, or `above` more, which can be infinite. The
    chances are those that a 95% interval allows for.
    """

    centers: Floats
    scale: Floats
    chances: Floats
    below: float
    above: float

    def __post_init__(self) -> None:
        require_shapes((self.centers, (*self.chances.shape, *self.scale.shape)))

    def reaches(self, states: Floats, level: float) -> Floats:
        """Down and up, as a (2, n) array."""
        with np.errstate(over="ignore", invalid="ignore"):
            chance = self.chances[squared_distances(states / self.scale, self.centers).argmin(1)]
            chance = 1 - (1 - chance) ** math.log((1 - level) / 2, USUAL_RISK)
            return np.where(chance > 0, np.outer([self.below, self.above], chance), 0.0)


@dataclass(frozen=True)
class Margins:
    """With `in_ratio`, V is a life or a chance, whose errors are alike on a log scale."""

    in_ratio: bool
    unseen: tuple[Unseen, ...]

    def reaches(
        self,
        states: Floats,
        values: Floats,
        widths: Floats,
        extra: Floats,
        level: float,
        bounds: Bounds,
    ) -> Floats:
        """Down and up from the `values`, given the usual half-`widths`, as a (2, n) array.

        Off a log scale, `extra` multiplies those, but takes no limit past the `bounds`.
        """
        room = np.maximum([values - bounds.low, bounds.high - values], 0.0)
        if self.in_ratio:
            skew = np.subtract(*widths / np.maximum(room, 1e-3 * widths + 1e-300))
            skew = np.clip(skew, -_MOST_SKEW, _MOST_SKEW) + 1e-12
            reaches = widths * np.array([-np.expm1(-skew), np.expm1(skew)]) / skew
        else:
            reaches = np.maximum(widths, np.minimum(extra * widths, room))
        unseen = self.of_unseen(states, level)
        # Towards the nearer bound the unseen part is given up whole, and its noise with it.
        larger, both = np.maximum(reaches, unseen), reaches + unseen
        return np.asarray(np.where(room <= room[::-1], larger, both))

    def of_unseen(self, states: Floats, level: float) -> Floats:
        nothing = np.zeros((2, len(states)))
        return sum((part.reaches(states, level) for part in self.unseen), nothing)


def for_few_folds(moves: Floats, folds: int, level: float) -> Floats:
    """How much further an interval must reach, where few of the `folds` make its `moves`."""
    counts = np.arange(2, folds + 1)
    reaches = np.array([standard_errors(level, int(count)) for count in counts])
    return np.asarray(np.interp(effective_folds(moves, folds), counts, reaches / reaches[-1]))
