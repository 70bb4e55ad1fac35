"""Blank readings, which are NaN in a log's state until `steps.filling` fills them."""

import numpy as np

from ..arrays import Bools, Floats, Ints


def has_blanks(states: Floats) -> bool:
    return bool(np.isnan(states.min(initial=0.0)))


def last_read(blank: Bools, episode: Ints | None, terminal: Bools | None) -> Ints:
    """For each cell of (n, d), the latest row of its run that has it, or else the run's first."""
    places = np.arange(len(blank))
    order = places if episode is None else np.argsort(episode, kind="stable")
    begins = places == 0 if episode is None else np.diff(episode[order], prepend=-1) != 0
    if terminal is not None:
        begins |= np.roll(terminal[order], 1)
    latest = np.empty(blank.shape, np.int64)
    known = begins[:, None] | ~blank[order]
    latest[order] = order[np.maximum.accumulate(places[:, None] * known)]
    return latest


def held(states: Floats, episode: Ints, terminal: Bools) -> Floats:
    """A rough fill: the run's last reading, or else the log's first. An empty column stays so."""
    states = np.take_along_axis(states, last_read(np.isnan(states), episode, terminal), axis=0)
    unread = np.isnan(states) | terminal[:, None]
    first = np.where(
        unread.all(axis=0), np.nan, states[unread.argmin(axis=0), range(len(unread.T))]
    )
    return np.where(np.isnan(states), first, states)
