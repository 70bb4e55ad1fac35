"""Hat functions of one column, which stay level beyond their knots."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import LogError
from .combine import OnColumns, SideBySide
from .features import Features

_CROWDING = 1.5


@dataclass(frozen=True)
class Hats(Features):
    """The constant, and a hat at each of the `knots`."""

    knots: Floats

    def __post_init__(self) -> None:
        if self.knots.ndim != 1 or len(self.knots) < 2 or not np.all(np.diff(self.knots) > 0):
            raise LogError("hats need two or more increasing knots")
        self._set_counts(size=1 + len(self.knots), dimension=1)

    def __call__(self, states: Floats) -> Floats:
        position = np.interp(
            np.nan_to_num(states[:, 0], nan=np.inf), self.knots, np.arange(self.size - 1)
        )
        below, rows = position.astype(np.int64).clip(max=self.size - 3), np.arange(len(states))
        features = np.zeros((len(states), self.size))
        features[:, 0], features[rows, below + 1] = 1.0, below + 1 - position
        features[rows, below + 2] = position - below
        return features

    def gradient(self, states: Floats) -> Floats:
        raise LogError("these features have no gradient: ask for that of the reading alone")


def along_value(values: Floats, count: int, crowding: float = 1.0) -> Hats:
    """With knots between the values' quantiles and an even spread, so that tails have some.

    A `crowding` above 1 puts more of them at the low end.
    """
    levels = np.linspace(0, 1, count) ** crowding
    quantiles = np.quantile(values, 0.001 + 0.998 * levels)
    knots = 0.8 * quantiles + 0.2 * np.interp(levels, [0, 1], quantiles[[0, -1]])
    if not np.all(np.diff(knots) > 1e-9 * np.abs(knots).max()):
        knots = knots[0] + np.array([0, 1 + abs(knots[0])])
    return Hats(knots)


def along_life(values: Floats, count: int, offset: float) -> Hats:
    """Likewise on a log scale, and closest at the low end, where curves change fastest."""
    knots = along_value(np.log(values + offset), count, _CROWDING).knots
    return Hats(np.exp(knots) - offset)


def beside_value(of_state: Features, of_value: Features) -> Features:
    """On a state with one more column, which is V."""
    width = of_state.dimension + 1
    own = OnColumns(of_state, tuple(range(width - 1)), width)
    return SideBySide(own, OnColumns(of_value, (width - 1,), width))
