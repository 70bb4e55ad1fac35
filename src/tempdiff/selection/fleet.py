"""Ages and a learner's folds follow the rows' order, so shared shocks must come by time."""

import numpy as np

from ..estimation.echo import STEPS_INSPECTED
from ..estimation.shocks import shocks_are_shared
from ..logs.chunks import Chunks, part_of
from ..steps import Interpolation, Rows, Stepper


def by_time_if_shocks_are_shared(source: Chunks) -> Chunks:
    """Only a log that is held whole can be sorted."""
    log = source.sample.log
    if not source.sample.is_whole or (log.time[1:] >= log.time[:-1]).all():
        return source
    by_run = np.argsort(log.episode, kind="stable")
    if np.any((np.diff(log.time[by_run]) < 0) & (np.diff(log.episode[by_run]) == 0)):
        return source  # only their order tells the runs of an episode apart
    latest = np.quantile(log.time, min(STEPS_INSPECTED / len(log), 1))
    steps = Stepper(0.0, Interpolation(held=True)).feed(
        Rows.of(log)[log.time <= latest], patience=0
    )
    if len(steps) == 0 or not shocks_are_shared(steps.by_run()):
        return source
    order = np.argsort(log.time, kind="stable")
    return Chunks.whole(part_of(log, order, log.provenance.left_out))
