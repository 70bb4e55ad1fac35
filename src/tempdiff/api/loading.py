"""Opening a saved model."""

import math
from typing import Any

import numpy as np

from ..bases import as_basis
from ..errors import LogError
from ..files import PathLike
from ..logs.round_times import durations
from ..model import PolicyModel, ValueModel, archive
from ..model.by_time import ByTime
from ..model.forecast import ForecastModel
from ..model.survival import LifeCurves, SurvivalModel
from ..steps.filling import Filled
from .results import Forecast, Policy, Survival, ValueFunction

_LARGEST = 1e150  # so that no sum of squares overflows


def load(path: PathLike, basis: Any = None) -> ValueFunction | Forecast | Survival | Policy:
    """Open a model, a policy or a checkpoint. Pass `basis` again if it holds your own function."""
    user_code = [] if basis is None else as_basis(basis).user_code()
    model = archive.read(path, user_code)
    if model is None:
        raise LogError(f"{path} is a checkpoint with no model yet: stream more rows into it")
    value = model.value if isinstance(model, PolicyModel | ByTime) else model
    if not isinstance(value, ValueModel):
        raise LogError(f"{path} does not hold a value function or a policy")
    # A user's function has been checked on its own probes, and may be undefined at a corner.
    if not user_code and not (_is_sound(value) and _has_sound_curves(model)):
        raise LogError(
            f"{path} is damaged, since its values are not finite: restore it or fit again"
        )
    if isinstance(model, ByTime):
        return (Forecast if isinstance(model, ForecastModel) else Survival)(**vars(model))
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


def _has_sound_curves(model: object) -> bool:
    """The same for a forecast or for survival. Any other model passes."""
    if not isinstance(model, ForecastModel | SurvivalModel):
        return True
    value = model.value
    if not all(_fit_together(model, each) for each in (value, *value.pasts)):
        return False
    assert value.curves is not None
    corners = Filled.complete(np.stack([value.support.low, value.support.high]))
    last = model.within if isinstance(model, ForecastModel) else value.curves.times[-1]
    times = durations([last], value.timebase)
    try:
        with np.errstate(over="raise", invalid="raise"):
            limits = model.interval(corners, times)
            return bool(np.isfinite(model(corners, times)).all() and not np.isnan(limits).any())
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return False


def _fit_together(model: ForecastModel | SurvivalModel, part: ValueModel) -> bool:
    """Kernels trust the width of their inputs, so this comes before any curve is worked out."""
    curves = part.curves
    if curves is None or curves.features.dimension - part.features.dimension not in (0, 1):
        return False
    numbers = [curves.times, curves.coefficients, curves.deviations]
    if isinstance(model, ForecastModel):
        is_of_kind = curves.coefficients.shape[1] == 2 and 0 < model.within < math.inf
        is_of_kind &= math.isclose(model.within * part.discount_rate, 1)
    elif is_of_kind := isinstance(curves, LifeCurves):
        numbers += [curves.longest, curves.absorbed]
        is_of_kind = part.deviations is not None and curves.causes == model.causes
        is_of_kind &= bool(curves.longest.max() > 0)
    return is_of_kind and all((np.abs(each) < _LARGEST).all() for each in numbers)
