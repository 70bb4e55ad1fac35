"""Simulators, and the exact values against which learners are checked."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .angular import CircleFlow as CircleFlow
    from .angular import Pendulum as Pendulum
    from .chain import MarkovChain as MarkovChain
    from .chain import Queue as Queue
    from .jumps import JumpDiffusion as JumpDiffusion
    from .linear import LinearDiffusion as LinearDiffusion
    from .linear import OrnsteinUhlenbeck as OrnsteinUhlenbeck
    from .sde import SDE as SDE
    from .solved import Quadrature as Quadrature
    from .solved import SolvedSystem as SolvedSystem
    from .system import System as System
    from .well import DoubleWell as DoubleWell

# Names load on first use, so that listing the catalogue never waits for Numba.
_HOME = {
    "CircleFlow": "angular",
    "Pendulum": "angular",
    "MarkovChain": "chain",
    "Queue": "chain",
    "JumpDiffusion": "jumps",
    "LinearDiffusion": "linear",
    "OrnsteinUhlenbeck": "linear",
    "SDE": "sde",
    "Quadrature": "solved",
    "SolvedSystem": "solved",
    "System": "system",
    "DoubleWell": "well",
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
    "ode": partial(_construct, "CircleFlow"),
    "double-well": partial(_construct, "DoubleWell"),
    "pendulum": partial(_construct, "Pendulum"),
    "jumps": partial(_construct, "JumpDiffusion"),
    "queue": partial(_construct, "Queue"),
}
