"""Opening a saved model."""

import pkgutil
from dataclasses import is_dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from ..bases import Basis, as_basis
from ..errors import LogError
from ..files import PathLike
from . import archive
from .function import ValueFunction

if TYPE_CHECKING:
    from ..control.policy import Policy

# Their dataclasses only hold and check numbers. Those of `logs.tables` hold SQL, and are left out.
_PACKAGES = ("bases", "learners", "logs", "moments", "steps", "value")
_POLICY_MODULES = ("control.menus", "control.policy")


@cache
def loadable_kinds() -> tuple[type, ...]:
    """All that a file may be built from. A `Basis` may hold code, so only a caller supplies one."""
    packages = [import_module(f"tempdiff.{name}") for name in _PACKAGES]
    modules = [
        import_module(f"{package.__name__}.{found.name}")
        for package in packages
        for found in pkgutil.iter_modules(package.__path__)
        if not found.ispkg
    ]
    modules += [import_module(f"tempdiff.{name}") for name in _POLICY_MODULES]
    return tuple(
        kind
        for module in modules
        for kind in vars(module).values()
        if isinstance(kind, type) and kind.__module__ == module.__name__
        if is_dataclass(kind) and not issubclass(kind, Basis)
    )


def load(path: PathLike, basis: Any = None) -> "ValueFunction | Policy":
    """Open a model, a policy or a checkpoint. Pass `basis` again if it holds your own function."""
    from ..control.policy import Policy  # it holds a value function itself

    user_code = [] if basis is None else as_basis(basis).user_code()
    model = archive.read(path, loadable_kinds(), user_code)
    if model is None:
        raise LogError(f"{path} is a checkpoint with no model yet: stream more rows into it")
    value = model.value if isinstance(model, Policy) else model
    if not isinstance(value, ValueFunction):
        raise LogError(f"{path} does not hold a value function or a policy")
    # A user's function has been checked on its own probes, and may be undefined at a corner.
    if not user_code and not _is_sound(value):
        raise LogError(
            f"{path} is damaged, since its values are not finite: restore it or fit again"
        )
    return model if isinstance(model, Policy) else value


def _is_sound(value: ValueFunction) -> bool:
    """Whether all that `predict` writes can be worked out at the corners of the learned range."""
    corners = np.stack([value.support.low, value.support.high])
    if corners.shape != (2, value.features.dimension):
        return False
    try:
        with np.errstate(all="raise", under="ignore"):
            for numbers in (value.coefficients, value.deviations):
                np.square(0.0 if numbers is None else numbers)  # so that no sum of them overflows
            value.at(corners)
            value.extrapolated_at(corners)
            if value.deviations is not None:
                value.interval_at(corners)
            return bool(np.isfinite(value.features.combine(corners, value.coefficients)).all())
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return False
