"""Reinforcement learning in continuous time: value functions from time-stamped logs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api.control import evaluate as evaluate
    from .api.control import improve as improve
    from .api.critic import Critic as Critic
    from .api.critic import transitions as transitions
    from .api.curves import forecast as forecast
    from .api.curves import survival as survival
    from .api.learners import CTGTD as CTGTD
    from .api.learners import CTLSPE as CTLSPE
    from .api.learners import CTLSTD as CTLSTD
    from .api.learners import CTTD as CTTD
    from .api.loading import load as load
    from .api.results import Forecast as Forecast
    from .api.results import Policy as Policy
    from .api.results import Survival as Survival
    from .api.results import ValueFunction as ValueFunction
    from .api.verbs import average_reward as average_reward
    from .api.verbs import fit as fit
    from .bases import Basis as Basis
    from .bases import Fourier as Fourier
    from .bases import Function as Function
    from .bases import Gaussian as Gaussian
    from .bases import Indicator as Indicator
    from .bases import Kernel as Kernel
    from .bases import Polynomial as Polynomial
    from .bases import Spline as Spline
    from .control.regulator import lqr as lqr
    from .errors import DivergenceError as DivergenceError
    from .errors import LogError as LogError
    from .logs.log import Log as Log
    from .logs.read import read_log as read_log
    from .logs.scan import scan_log as scan_log

# Names load on first use, so that `tempdiff --help` never waits for Numba.
_EXPORTS = {
    "api.control": "evaluate improve",
    "api.critic": "Critic transitions",
    "api.curves": "forecast survival",
    "api.learners": "CTGTD CTLSPE CTLSTD CTTD",
    "api.loading": "load",
    "api.results": "Forecast Policy Survival ValueFunction",
    "api.verbs": "average_reward fit",
    "bases": "Basis Fourier Function Gaussian Indicator Kernel Polynomial Spline",
    "control.regulator": "lqr",
    "errors": "DivergenceError LogError",
    "logs.log": "Log",
    "logs.read": "read_log",
    "logs.scan": "scan_log",
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = list(_HOME)


def __getattr__(name: str) -> object:
    if name not in _HOME:
        raise AttributeError(f"module 'tempdiff' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOME[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
