"""Simulators, and the exact values against which learners are checked."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .linear import LinearDiffusion as LinearDiffusion
    from .linear import OrnsteinUhlenbeck as OrnsteinUhlenbeck
    from .solved import SolvedSystem as SolvedSystem
    from .system import System as System

# Names load on first use, so that listing the catalogue never waits for Numba.
_HOME = {
    "LinearDiffusion": "linear",
    "OrnsteinUhlenbeck": "linear",
    "SolvedSystem": "solved",
    "System": "system",
}
__all__ = ["CATALOGUE"]
__all__ += list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'tempdiff.systems' has no attribute {name!r}")
    return getattr(import_module(f".{_HOME[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__


def _construct(name: str) -> "SolvedSystem":
    system: SolvedSystem = __getattr__(name)()
    return system


def _coupled_oscillators() -> "SolvedSystem":
    from .linear import coupled_oscillators

    return coupled_oscillators()


CATALOGUE: dict[str, Callable[[], "SolvedSystem"]] = {
    "ou": partial(_construct, "OrnsteinUhlenbeck"),
    "linear": _coupled_oscillators,
}
