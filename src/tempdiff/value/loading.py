"""Opening a saved model."""

from collections.abc import Iterator
from typing import Any

from ..bases import Features, as_basis
from ..errors import LogError
from ..files import PathLike
from ..logs.columns import Columns
from ..logs.times import Timebase
from ..steps import Reading
from . import archive
from .function import Facts, ValueFunction
from .support import Support


def _descendants(kind: type[object]) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


def value_kinds() -> list[type]:
    """Everything that a saved value function may be built from."""
    return [ValueFunction, Facts, Columns, Timebase, Reading, Support, *_descendants(Features)]


def load(path: PathLike, basis: Any = None) -> ValueFunction:
    """Open a saved value function. Pass `basis` again if it holds a function of your own."""
    user_code = [] if basis is None else as_basis(basis).user_code()
    value = archive.read(path, value_kinds(), user_code)
    if not isinstance(value, ValueFunction):
        raise LogError(f"{path} does not hold a value function")
    return value
