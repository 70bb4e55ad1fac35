"""Sines and cosines."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, Ints
from ..compiled import compiled
from .basis import ColumnBasis, per_column, require_count
from .features import Features, require_shapes, require_size
from .sample import Sample


@dataclass(frozen=True, repr=False, eq=False)
class Fourier(ColumnBasis):
    """Waves whose whole-number frequencies, summed in size over the columns, reach `order`.

    `period` is a number or one for each column. By default it is twice the range of the data,
    so that V need not be periodic.
    """

    order: int = 4
    period: ArrayLike | None = None

    def __post_init__(self) -> None:
        require_count(self.order, "order", 1)

    @property
    def needs_every_column(self) -> bool:
        return np.ndim(self.period) > 0  # type: ignore[arg-type]

    def place_on(self, sample: Sample) -> Features:
        d, order = sample.dimension, int(self.order)
        lattice = sum(2**k * math.comb(d, k) * math.comb(order, k) for k in range(d + 1))
        require_size(lattice, self)
        vectors: list[tuple[int, ...]] = [()]
        for _ in range(d):
            spare = {vector: order - sum(map(abs, vector)) for vector in vectors}
            vectors = [(*vector, k) for vector, n in spare.items() for k in range(-n, n + 1)]
        frequencies = np.array([vector for vector in vectors if vector > (0,) * d])
        if self.period is None:
            period = 2 * np.maximum([np.ptp(values) for values in sample.states.T], sample.scale)
            return Waves(frequencies, sample.center, period)
        return Waves(frequencies, np.zeros(d), per_column(self.period, "period", d))


@dataclass(frozen=True)
class Waves(Features):
    """The constant, then a cosine and a sine for each row of `frequencies`."""

    frequencies: Ints
    origin: Floats
    period: Floats

    def __post_init__(self) -> None:
        shape = (len(self.frequencies), len(self.origin))
        require_shapes((self.frequencies, shape), (self.period, self.origin.shape))
        require_size(int(np.abs(self.frequencies.astype(float)).max()), "a Fourier basis")
        self._set_counts(size=1 + 2 * len(self.frequencies), dimension=len(self.origin))

    def __call__(self, states: Floats) -> Floats:
        return _waves((states - self.origin) * (2 * np.pi / self.period), self.frequencies)

    def gradient(self, states: Floats) -> Floats:
        features, rates = self(states), self.frequencies * (2 * np.pi / self.period)
        gradient = np.zeros((len(states), self.size, self.dimension))
        gradient[:, 1::2] = -features[:, 2::2, None] * rates
        gradient[:, 2::2] = features[:, 1::2, None] * rates
        return gradient


@compiled
def _waves(angles: Floats, frequencies: Ints) -> Floats:
    """One sine and cosine for each column; the rest are products of those."""
    order = np.abs(frequencies).max()
    features = np.ones((len(angles), 1 + 2 * len(frequencies)))
    turns = np.ones((angles.shape[1], 2 * order + 1), np.complex128)
    for row in range(len(angles)):
        for k in range(angles.shape[1]):
            turn = complex(math.cos(angles[row, k]), math.sin(angles[row, k]))
            for power in range(1, order + 1):
                turns[k, order + power] = turns[k, order + power - 1] * turn
                turns[k, order - power] = np.conj(turns[k, order + power])
        for wave in range(len(frequencies)):
            phase = 1 + 0j
            for k in range(angles.shape[1]):
                phase *= turns[k, order + frequencies[wave, k]]
            features[row, 1 + 2 * wave], features[row, 2 + 2 * wave] = phase.real, phase.imag
    return features
