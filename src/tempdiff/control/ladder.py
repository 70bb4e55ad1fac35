"""The bases that `evaluate` tries if it is given none."""

from dataclasses import dataclass

from ..bases import Basis, Features, Polynomial, Sample
from ..bases.basis import ColumnBasis
from ..bases.skew import Skew


@dataclass(frozen=True, repr=False, eq=False)
class UnskewedPolynomial(ColumnBasis):
    """A high power of a column with a long tail, such as wealth, is decided by a few rows."""

    degree: int

    def place_on(self, sample: Sample) -> Features:
        return Skew.of(sample, list(range(sample.dimension))).place(Polynomial(self.degree).place)

    def __repr__(self) -> str:
        return f"{Polynomial(self.degree)} of unskewed columns"


def default_bases(sample: Sample) -> list[Basis]:
    """From steady to flexible."""
    skewed = sample.numeric and Skew.of(sample, sample.numeric).is_marked
    return [Polynomial(2), *map(UnskewedPolynomial if skewed else Polynomial, (4, 6))]
