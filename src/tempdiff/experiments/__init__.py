"""Seeded experiments on systems with known answers. Each module's `run` returns a `Result`."""

from importlib import import_module
from typing import TYPE_CHECKING

from ..errors import LogError

if TYPE_CHECKING:
    from .results import Result

NAMES = ("convergence", "sampling", "bounds", "ergodic", "traces", "bias")
SEEDS = 10


def run(name: str, seeds: int = SEEDS, scale: float = 1.0) -> "Result":
    """Run one experiment on seeds 0, 1, ..., with `scale` times its usual amount of data."""
    from ..systems.checks import positive, whole
    from .measuring import Size

    if name not in NAMES:
        raise LogError(f"there is no experiment {name!r}: choose from {', '.join(NAMES)}")
    size = Size(whole(seeds, "seeds"), positive(scale, "scale"))
    result: Result = import_module(f".{name}", __name__).run(size)
    return result
