"""Features: a basis whose scales and centres are fixed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compiled
from ..errors import LogError

MAX_FEATURES = 4096
_TILE_NUMBERS = 2**17  # smaller tiles suit the cache better, but threads then queue for the GIL


class Features(ABC):
    """φ(x). Feature 0 is always the constant 1. States are C-ordered, writable, (n, d) floats."""

    size: int
    dimension: int
    nonzeros: int  # how many features can be non-zero at one state

    def _set_counts(self, *, size: int, dimension: int, nonzeros: int | None = None) -> None:
        """For `__post_init__`. The counts follow from the fields, so they are never saved."""
        # Subclasses are frozen, which rules out plain assignment.
        vars(self).update(size=size, dimension=dimension, nonzeros=nonzeros or size)

    @abstractmethod
    def __call__(self, states: Floats) -> Floats:
        """A new (n, size) array."""

    @abstractmethod
    def gradient(self, states: Floats) -> Floats:
        """An (n, size, d) array."""

    @property
    def sparse(self) -> bool:
        return self.nonzeros < self.size

    @property
    def magnitudes(self) -> Floats:
        """A typical size for each feature, so that a penalty treats them alike."""
        return np.ones(self.size)

    @property
    def tile(self) -> int:
        """How many states to take at a time."""
        return max(_TILE_NUMBERS // self.nonzeros, 512)

    def filler(self, states: Floats, features: Floats) -> Callable[[], object]:
        """The quickest call that fills `features` for whatever `states` then holds."""
        return lambda: np.copyto(features, self(states))

    def entries(self, states: Floats) -> tuple[Ints, Floats]:
        """The columns and values of the non-zero features, each (n, nonzeros), constant first."""
        return np.tile(np.arange(self.size), (len(states), 1)), self(states)

    def combine(self, states: Floats, coefficients: Floats) -> Floats:
        """φ(x)ᵀc, for one vector of coefficients or for each column of a matrix."""
        if not self.sparse:
            return self(states) @ coefficients
        columns, values = self.entries(states)
        combined: Floats = np.einsum("nk,nk...->n...", values, coefficients[columns])
        return combined

    def combine_by_tile(self, states: Floats, coefficients: Floats) -> Floats:
        """The same for any number of states, in memory that does not grow as rows × features."""
        tiles = np.array_split(states, len(states) // self.tile + 1)
        return np.concatenate([self.combine(tile.copy(), coefficients) for tile in tiles])

    def slope(self, states: Floats, coefficients: Floats) -> Floats:
        """The gradient of φ(x)ᵀc, as an (n, d) array."""
        return coefficients @ self.gradient(states)

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class SparseFeatures(Features):
    """Features that are defined by their entries."""

    @abstractmethod
    def entries(self, states: Floats) -> tuple[Ints, Floats]: ...

    def __call__(self, states: Floats) -> Floats:
        return scatter(*self.entries(states), self.size)


@compiled
def scatter(columns: Ints, values: Floats, size: int) -> Floats:
    dense = np.zeros((len(values), size))
    for row in range(len(values)):
        for entry in range(values.shape[1]):
            dense[row, columns[row, entry]] += values[row, entry]
    return dense


def require_size(size: int, basis: object) -> None:
    if size > MAX_FEATURES:
        raise LogError(
            f"{basis} needs {size:,} features on these states, and the limit is "
            f"{MAX_FEATURES:,}: use a smaller basis or fewer columns"
        )


def require_shapes(*pairs: tuple[Any, tuple[int, ...]]) -> None:
    """Kernels do not check their indices, so features check their shapes when built or loaded."""
    for array, shape in pairs:
        if array.shape != shape:
            raise LogError(f"expected an array of shape {shape}, not {array.shape}")
