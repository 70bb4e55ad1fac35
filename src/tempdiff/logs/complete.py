"""Leaving out rows with blanks, where they cannot be filled."""

from collections import Counter

import numpy as np

from ..errors import LogError
from .blanks import has_blanks
from .categories import factorise
from .chunks import Chunks, part_of
from .log import Log
from .repairs import split_at_lost_actions
from .rows import Reasons, count_left_out


def for_control(log: Log | Chunks) -> Chunks:
    """An action may have depended on the missing reading, so a filled one would confound it.

    `read_log` and `scan_log` have left such rows out already.
    """
    if not isinstance(log, Log) or log.action is None or not has_blanks(log.state):
        return Chunks.of(log)
    return Chunks.of(needing(log, [[k] for k in range(log.state.shape[1])]))


def needing(log: Log, groups: list[list[int]]) -> Log:
    """The rows that end a run, or have a reading in each of these groups of columns."""
    blank, reasons = np.isnan(log.state) & ~log.terminal[:, None], Reasons()
    for group in groups:
        why = f"no {log.columns.state[group[0]]}"
        reasons[why] = np.asarray(blank[:, group].all(axis=1) | reasons.get(why, False))
    gone, counts = count_left_out(reasons)
    if not counts:
        return log
    if gone.all():
        raise LogError(f"every row has {' or '.join(counts)}: check the columns")
    if log.action is not None and log.action_held:
        labels, runs = factorise(split_at_lost_actions(list(log.action.T), gone, log.episode))
        log = log.changed(episode=runs, episode_labels=labels)
    return part_of(log, np.flatnonzero(~gone), dict(Counter(log.provenance.left_out) + counts))
