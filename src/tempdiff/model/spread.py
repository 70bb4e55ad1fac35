"""How single returns scatter about V: the return is V + σ(x)·z, and z's law varies with V."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Features
from ..bases.features import require_shapes
from ..errors import LogError
from .trust import OCTAVES

SCORES = np.linspace(-3, 3, 31)  # the normal scores of the levels at which z's quantiles are kept
_SMALL = 0.1  # of a standardised feature's square: sizes below this are all alike


def normal_scores(levels: Floats) -> Floats:
    from scipy.special import ndtri  # slow to import, and only needed here

    return np.asarray(ndtri(levels))


def log_sizes(features: Floats) -> Floats:
    return np.asarray(np.log(_SMALL + features**2))


@dataclass(frozen=True)
class Predictors:
    """What log σ² is linear in, beside a constant.

    First comes the logarithm of V's distance from each of the `walls`, and then ramps between its
    `knots`, the `plain` features held within their `box`, and the logarithms of the `sized` ones.
    Only logarithms go on past the data, so that σ grows in ratio as a log drifts.
    """

    features: Features
    plain: Ints
    sized: Ints
    box: Floats
    knots: Floats
    walls: Floats
    nearest: float  # distances are measured from this far behind a wall

    def __post_init__(self) -> None:
        require_shapes((self.box, (2, len(self.plain))))
        if not np.isin([*self.plain, *self.sized], range(self.features.size)).all():
            raise LogError("the predictors of the return's scale do not suit their features")

    @property
    def size(self) -> int:
        return len(self.walls) + len(self.knots) - 1 + len(self.plain) + len(self.sized)

    def __call__(self, features: Floats, values: Floats) -> Floats:
        """(size, rows), from the features and V at some states."""
        distances = np.log1p(np.abs(values - self.walls[:, None]) / self.nearest)
        ramps = np.clip((values - self.knots[:-1, None]) / np.diff(self.knots)[:, None], 0, 1)
        plain = np.clip(features.T[self.plain], *self.box[..., None])
        return np.vstack([distances, ramps, plain, log_sizes(features.T[self.sized])])


@dataclass(frozen=True)
class Scale:
    """σ, the return's standard deviation.

    It stays within the `limits` that it had, but may grow in proportion to V's distance from the
    `middle` once that is past its `reach` in the log.
    """

    predictors: Predictors
    coefficients: Floats
    limits: tuple[float, float]  # of log σ²
    middle: float
    reach: float

    def __post_init__(self) -> None:
        require_shapes((self.coefficients, (1 + self.predictors.size,)))

    def __call__(self, states: Floats, values: Floats) -> Floats:
        features, (level, *slopes) = self.predictors.features, self.coefficients
        count = len(states) // features.tile + 1
        tiles = zip(np.array_split(states, count), np.array_split(values, count), strict=True)
        logs = [level + np.array(slopes) @ self.predictors(features(x.copy()), v) for x, v in tiles]
        low, high = self.limits
        beyond = 2 * np.log(np.maximum(np.abs(values - self.middle) / self.reach, 1.0))
        return np.asarray(np.exp(np.clip(np.concatenate(logs), low, high + beyond) / 2))


@dataclass(frozen=True)
class Shape:
    """At each of the `knots` of V, the chance that the return is exactly the `atom`, such as a
    spend of 0, and otherwise z's `quantiles`.
    """

    knots: Floats
    quantiles: Floats  # (knots, SCORES)
    atom: float
    chances: Floats

    def __post_init__(self) -> None:
        count = len(self.knots)
        require_shapes((self.quantiles, (count, len(SCORES))), (self.chances, (count,)))
        if not count:
            raise LogError("the return's shape has no knots")

    def returns(self, values: Floats, scales: Floats, levels: Floats) -> Floats:
        """The return's quantiles. The `levels` have the rows, or 1, on their last axis."""
        place = np.interp(np.nan_to_num(values), self.knots, np.arange(len(self.knots)))
        if not self.chances.any():
            return values + scales * self._standard(place, levels)
        chance = np.minimum(np.interp(values, self.knots, self.chances), 1 - 1e-12)
        # The level among the other returns, were the atom below the answer, and were it above.
        least, most = (levels - chance) / (1 - chance), levels / (1 - chance)
        low = np.where(least <= 0, -np.inf, values + scales * self._standard(place, least))
        high = np.where(most >= 1, np.inf, values + scales * self._standard(place, most))
        return np.asarray(np.clip(self.atom, low, high))

    def _standard(self, place: Floats, levels: Floats) -> Floats:
        """Bilinear in the table. Past its last level, a tail goes on as a Gaussian's would."""
        scores = normal_scores(np.clip(np.nan_to_num(levels), 1e-15, 1 - 1e-15))
        across = (scores - SCORES[0]) / (SCORES[1] - SCORES[0])
        left = np.clip(across, 0, len(SCORES) - 2).astype(np.int64)
        below = place.astype(np.int64)
        table, share = self.quantiles, across - left
        first, second = (
            table[knot, left] + share * (table[knot, left + 1] - table[knot, left])
            for knot in (below, np.minimum(below + 1, len(table) - 1))
        )
        return np.asarray(first + (place - below) * (second - first))


@dataclass(frozen=True)
class Spread:
    scale: Scale
    shape: Shape
    outcomes: Floats  # all that a return can be, in order, if those are few; or else empty
    stretches: Floats  # of the range, in a run that was met 1, 2, 4, ... rows ago, late in life

    def __post_init__(self) -> None:
        require_shapes((self.stretches, (OCTAVES,)), (self.outcomes, (self.outcomes.size,)))
