"""A user's basis, as one more group of the dictionary."""

from ..bases import Basis, Sample
from ..bases.combine import OnColumns
from ..errors import LogError
from .dictionary import GIVEN, Dictionary

_MOST_FEATURES = 400  # each fold and instrument holds the square of the dictionary's size


def with_given_basis(
    dictionary: Dictionary, basis: Basis, sample: Sample, readings: tuple[str, ...]
) -> Dictionary:
    """The basis is of the log's own columns, the `readings`, to which a filter may have added."""
    if not set(readings) <= set(sample.names):
        return dictionary
    positions = sample.positions(readings)
    features = basis.place(sample.select(positions))
    if features.size > _MOST_FEATURES:
        raise LogError(
            f"{basis} has {features.size:,} features, and the automatic fit takes up to "
            f"{_MOST_FEATURES}: use a smaller basis, or method='ctlstd' (--method ctlstd)"
        )
    return dictionary.adding(OnColumns(features, tuple(positions), sample.dimension), GIVEN)
