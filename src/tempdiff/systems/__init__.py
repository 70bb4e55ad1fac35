"""Simulators, and the exact values against which learners are checked."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .angular import CircleFlow as CircleFlow
    from .angular import Pendulum as Pendulum
    from .chain import MarkovChain as MarkovChain
    from .chain import Queue as Queue
    from .fleet import wearing_fleet as wearing_fleet
    from .jumps import JumpDiffusion as JumpDiffusion
    from .linear import LinearDiffusion as LinearDiffusion
    from .linear import OrnsteinUhlenbeck as OrnsteinUhlenbeck
    from .sde import SDE as SDE
    from .solved import Quadrature as Quadrature
    from .solved import SolvedSystem as SolvedSystem
    from .system import System as System
    from .well import DoubleWell as DoubleWell

# Names load on first use, so that listing the catalogue never waits for Numba.
_EXPORTS = {
    "angular": "CircleFlow Pendulum",
    "chain": "MarkovChain Queue",
    "fleet": "wearing_fleet",
    "jumps": "JumpDiffusion",
    "linear": "LinearDiffusion OrnsteinUhlenbeck",
    "sde": "SDE",
    "solved": "Quadrature SolvedSystem",
    "system": "System",
    "well": "DoubleWell",
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = ["CATALOGUE"]
__all__ += list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'tempdiff.systems' has no attribute {name!r}")
    return getattr(import_module(f".{_HOME[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__


def _maker(module: str, name: str) -> Callable[[], "SolvedSystem"]:
    """A constructor whose module is imported only when it is called."""
    return lambda: getattr(import_module(f".{module}", __name__), name)()


CATALOGUE = {
    "ou": _maker("linear", "OrnsteinUhlenbeck"),
    "linear": _maker("linear", "coupled_oscillators"),
    "ode": _maker("angular", "CircleFlow"),
    "double-well": _maker("well", "DoubleWell"),
    "pendulum": _maker("angular", "Pendulum"),
    "jumps": _maker("jumps", "JumpDiffusion"),
    "queue": _maker("chain", "Queue"),
}
