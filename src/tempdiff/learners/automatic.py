"""The automatic fit, with a learner's settings."""

import math
from dataclasses import replace
from typing import Any

from ..bases import Basis
from ..cluster import Workers, connected
from ..logs.chunks import Chunks
from ..model import ValueModel
from ..selection.aim import VALUE, Aim
from ..selection.automatic import fit_automatically
from ..threads import serial_blas
from .learner import Learner


def fit_like(
    learner: Learner,
    source: Chunks,
    history: bool | None,
    candidate: Basis | None,
    scheduler: Any = None,
    aim: Aim = VALUE,
) -> ValueModel:
    """The learner is left as it is. A copy of it serves a log that cannot be validated."""
    source = source.through(learner.with_own_settings)
    timebase = source.sample.log.timebase

    def plain_fit(basis: Basis, step: float) -> ValueModel:
        return replace(learner, basis=basis, step=step, time_unit=timebase.unit).fit(source).model

    with connected(scheduler) as client, serial_blas():
        target, workers = aim.target(learner.target_for(timebase)), Workers(learner.threads, client)
        half_life = timebase.span(learner.half_life or 0.0, "half_life") or math.inf
        return fit_automatically(
            source, target, history, workers, plain_fit, half_life, candidate, aim
        )
