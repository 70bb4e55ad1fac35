"""The records of format 2, each with the class that it builds and the fields that are saved.

These names are the format. To change one, raise the version and add a migration.
"""

from dataclasses import dataclass
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from ..bases import (
    cells,
    combine,
    confined,
    forecasts,
    fourier,
    gaussian,
    hats,
    kernel,
    links,
    polynomial,
    slabs,
    spline,
    trees,
    user,
)
from ..estimation import Instrument
from ..logs.columns import Columns
from ..logs.times import Timebase
from ..steps import Filter, Gaps, Interpolation
from ..steps.filling import Filler
from ..steps.past import age, cycles, events, fences, lags, means, mixtures, regimes, youth
from .actions import Box, Choices
from .bounds import Bounds
from .curves import Curves
from .facts import Facts
from .forecast import Earnings, ForecastModel
from .margins import Margins, Unseen
from .policy import Gain, PolicyModel
from .skill import Skill, Validation
from .spread import Predictors, Scale, Shape, Spread
from .support import Profile, Support
from .survival import LifeCurves, SurvivalModel
from .trust import Trust
from .value import ValueModel

_annotations = cache(get_type_hints)


@dataclass(frozen=True)
class Record:
    kind: type
    fields: str

    def of(self, instance: object) -> dict[str, Any]:
        return {name: getattr(instance, name) for name in self.fields.split()}

    def build(self, contents: dict[str, Any]) -> Any:
        """Kernels trust their arrays, so each field must be what its annotation says."""
        if set(contents) != set(self.fields.split()):
            raise TypeError(f"{self.kind.__name__} cannot have the fields {list(contents)}")
        for name, value in contents.items():
            if not _conforms(value, _annotations(self.kind)[name]):
                raise TypeError(f"{self.kind.__name__}.{name} cannot be this {type(value)}")
        return self.kind(**contents)


Schema = dict[str, Record]

MODELS: Schema = {
    "ValueFunction": Record(
        ValueModel,
        "features coefficients discount_rate columns timebase interpolation support facts mean "
        "deviations never_ending bounds filter validation margins filler pasts trust spread curves",
    ),
    "Policy": Record(
        PolicyModel,
        "value gain goal action_set preferences behaviour_coefficients settled unusual_share",
    ),
    "Forecast": Record(ForecastModel, "value within earnings"),
    "Earnings": Record(Earnings, "rate lumps"),
    "Curves": Record(Curves, "features times coefficients deviations"),
    "Survival": Record(SurvivalModel, "value"),
    "LifeCurves": Record(
        LifeCurves, "features times coefficients deviations causes folds longest rarity absorbed"
    ),
    "Beyond": Record(confined.Beyond, "low high"),
    "Hats": Record(hats.Hats, "knots"),
    "Gain": Record(Gain, "estimate standard_error folds logged disagreement"),
    "Box": Record(Box, "low high center reach"),
    "Choices": Record(Choices, "logged allowed"),
    "Columns": Record(
        Columns, "state named time reward missing categories ordering action action_categories"
    ),
    "Timebase": Record(Timebase, "calendar declared_unit origin"),
    "Interpolation": Record(Interpolation, "held max_gap follows_pace"),
    "Gaps": Record(Gaps, "time_cut longest_kept repeated_stamps"),
    "Filter": Record(Filter, "readings parts kept readout"),
    "RunningMeans": Record(means.RunningMeans, "columns memories held"),
    "Regimes": Record(regimes.Regimes, "columns axes centers planes spreads"),
    "Age": Record(age.Age, "columns birth youth oldest"),
    "Rates": Record(events.Rates, "columns horizon usual"),
    "Phase": Record(cycles.Phase, "period harmonics columns usual"),
    "CycleProfile": Record(
        cycles.Profile, "columns period bins shift memories horizon usual leads"
    ),
    "Trust": Record(Trust, "shares latest_birth young"),
    "Forecasts": Record(forecasts.Forecasts, "inner linear start index forests ceiling"),
    "Forest": Record(trees.Forest, "columns thresholds leaves width"),
    "Lags": Record(lags.Lags, "columns memories"),
    "Mixtures": Record(mixtures.Mixtures, "columns weights"),
    "Youth": Record(youth.Youth, "columns centers memories"),
    "Fences": Record(fences.Fences, "columns limits give"),
    "Filler": Record(Filler, "column label center modes rates gap limits commonest levels doubt"),
    "Instrument": Record(Instrument, "memory lagged"),
    "Support": Record(Support, "low high whitening anchors radius profiles paths"),
    "Profile": Record(Profile, "stops values band"),
    "Bounds": Record(Bounds, "low high reward_column horizon exhaustive"),
    "Facts": Record(
        Facts,
        "method basis rows runs steps duration outages endings instrument gaps spread level "
        "never_ending beyond_warm_up left_out unvalidated_because dead_ends unused_columns paid_as "
        "shared_memories filled_cells",
    ),
    "Validation": Record(
        Validation,
        "shares step memory state_looks_incomplete trust_in_drift folds skill calibration drift "
        "unexplained_drift alone importance half_life effective_share",
    ),
    "Margins": Record(Margins, "in_ratio unseen"),
    "Unseen": Record(Unseen, "centers scale chances below above"),
    "Spread": Record(Spread, "scale shape outcomes stretches"),
    "SpreadScale": Record(Scale, "predictors coefficients limits middle reach"),
    "Predictors": Record(Predictors, "features plain sized box knots walls nearest"),
    "SpreadShape": Record(Shape, "knots quantiles atom chances"),
    "Skill": Record(Skill, "mean_squared_error against_mean against_current_reward share_seen"),
    "Constant": Record(combine.Constant, "width"),
    "OnColumns": Record(combine.OnColumns, "inner columns width"),
    "Projected": Record(combine.Projected, "inner origin axes"),
    "Unskewed": Record(combine.Unskewed, "inner origin width"),
    "SideBySide": Record(combine.SideBySide, "left right"),
    "Multiplied": Record(combine.Multiplied, "left right"),
    "Confined": Record(confined.Confined, "inner low high tilt"),
    "Linked": Record(links.Linked, "inner rectified logarithms ceiling"),
    "Slabs": Record(slabs.Slabs, "columns low high width"),
    "Monomials": Record(polynomial.Monomials, "degree center scale typical"),
    "Bumps": Record(gaussian.Bumps, "centers width"),
    "Waves": Record(fourier.Waves, "frequencies origin period"),
    "Cells": Record(cells.Cells, "cells edges"),
    "TensorSplines": Record(spline.TensorSplines, "knots counts cubics"),
    "Matern": Record(kernel.Matern, "landmarks origin width polynomial"),
    "UserKernel": Record(kernel.UserKernel, "landmarks origin width scale at_first_landmark code"),
    "UserFeatures": Record(user.UserFeatures, "typical scale probes at_probes code"),
}


def _conforms(value: Any, annotation: Any) -> bool:
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return any(_conforms(value, part) for part in parts)
    if origin is np.ndarray or getattr(origin, "__name__", "") == "NDArray":
        (scalar,) = get_args(parts[-1]) or parts[-1:] or (Any,)
        return isinstance(value, np.ndarray) and (scalar is Any or value.dtype == scalar)
    if origin in (int, float):
        whole = isinstance(value, int) and abs(value) < 2**127
        return whole or (origin is float and isinstance(value, float))
    if origin is Any or not isinstance(origin, type):
        return True
    if not isinstance(value, origin):
        return False
    if isinstance(value, dict) and parts:
        return all(_conforms(key, parts[0]) and _conforms(v, parts[1]) for key, v in value.items())
    if isinstance(value, tuple) and parts and ... not in parts:
        return len(value) == len(parts) and all(map(_conforms, value, parts))
    if isinstance(value, tuple | list) and parts:
        return all(_conforms(item, parts[0]) for item in value)
    return True
