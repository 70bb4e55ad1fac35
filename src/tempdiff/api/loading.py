"""Opening a saved model."""

from typing import Any

import numpy as np

from ..bases import as_basis
from ..errors import LogError
from ..files import PathLike
from ..model import PolicyModel, ValueModel, archive
from .results import Policy, ValueFunction


def load(path: PathLike, basis: Any = None) -> ValueFunction | Policy:
    """Open a model, a policy or a checkpoint. Pass `basis` again if it holds your own function."""
    user_code = [] if basis is None else as_basis(basis).user_code()
    model = archive.read(path, user_code)
    if model is None:
        raise LogError(f"{path} is a checkpoint with no model yet: stream more rows into it")
    value = model.value if isinstance(model, PolicyModel) else model
    if not isinstance(value, ValueModel):
        raise LogError(f"{path} does not hold a value function or a policy")
    # A user's function has been checked on its own probes, and may be undefined at a corner.
    if not user_code and not _is_sound(value):
        raise LogError(
            f"{path} is damaged, since its values are not finite: restore it or fit again"
        )
    return Policy.around(model) if isinstance(model, PolicyModel) else ValueFunction.around(value)


def _is_sound(value: ValueModel) -> bool:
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
