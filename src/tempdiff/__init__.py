"""Reinforcement learning in continuous time: value functions from time-stamped logs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api import average_reward as average_reward
    from .api import fit as fit
    from .api import load as load
    from .bases import Basis as Basis
    from .bases import Fourier as Fourier
    from .bases import Function as Function
    from .bases import Gaussian as Gaussian
    from .bases import Indicator as Indicator
    from .bases import Kernel as Kernel
    from .bases import Polynomial as Polynomial
    from .bases import Spline as Spline
    from .control.evaluation import evaluate as evaluate
    from .control.improve import improve as improve
    from .control.policy import Policy as Policy
    from .control.regulator import lqr as lqr
    from .errors import DivergenceError as DivergenceError
    from .errors import LogError as LogError
    from .learners import CTGTD as CTGTD
    from .learners import CTLSPE as CTLSPE
    from .learners import CTLSTD as CTLSTD
    from .learners import CTTD as CTTD
    from .logs.log import Log as Log
    from .logs.read import read_log as read_log
    from .logs.scan import scan_log as scan_log
    from .value import ValueFunction as ValueFunction

# Names load on first use, so that `tempdiff --help` never waits for Numba.
_EXPORTS = {
    "api": ["average_reward", "fit", "load"],
    "bases": [
        "Basis",
        "Fourier",
        "Function",
        "Gaussian",
        "Indicator",
        "Kernel",
        "Polynomial",
        "Spline",
    ],
    "control.evaluation": ["evaluate"],
    "control.improve": ["improve"],
    "control.policy": ["Policy"],
    "control.regulator": ["lqr"],
    "errors": ["DivergenceError", "LogError"],
    "learners": ["CTGTD", "CTLSPE", "CTLSTD", "CTTD"],
    "logs.log": ["Log"],
    "logs.read": ["read_log"],
    "logs.scan": ["scan_log"],
    "value": ["ValueFunction"],
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_HOME)


def __getattr__(name: str) -> object:
    if name not in _HOME:
        raise AttributeError(f"module 'tempdiff' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOME[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
