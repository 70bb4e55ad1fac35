"""Noticing that rows are unlike those on which the basis was placed."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats
from ..bases import Sample
from ..logs.categories import code_of
from ..logs.columns import Columns
from ..logs.log import Log
from ..steps import Rows

Labels = dict[str, tuple[str, ...]]

_MARGIN = 0.25  # of the usual range, on each side of it
_STRANGE_SHARE = 0.01
_IDLE_WIDTH = 0.25  # the earlier range, as a share of the middle 80% of later rows
_DEALT_STATES = 4096


def usual_range(states: Floats) -> Floats:
    """A few spikes must not hide how narrow it is."""
    return np.asarray(np.quantile(states, (0.001, 0.999), axis=0))


def typical_rows(rows: Rows, columns: Columns, usual: Floats, known: Labels) -> int:
    """How many rows come before a new category, or a stay outside a column's usual range."""
    first, ordinary = len(rows), ~rows.terminal
    for k, name in enumerate(columns.state):
        if name in known:
            strange = ~np.isin(rows.state[:, k], list(map(code_of, known[name]))) & ordinary
            strange &= ~np.isnan(rows.state[:, k])
        else:
            strange = _outside(rows.state[:, k], *usual[:, k]) & ordinary
            may_be_starting = strange[-1] and not strange[0]
            if np.count_nonzero(strange) < _STRANGE_SHARE * len(rows) and not may_be_starting:
                continue
        first = min(first, int(strange.argmax())) if strange.any() else first
    return first


@dataclass(frozen=True)
class Novelty:
    """Strange rows, beside the earlier ones."""

    sample: Sample  # of both, on which to place the basis
    earlier: Floats
    usual: Floats
    was_idle: bool

    @classmethod
    def of(cls, log: Log, earlier: Floats, usual: Floats, known: Labels) -> "Novelty":
        later, names = log.state[~log.terminal], log.columns.state
        earlier = earlier if len(earlier) else later
        # A sample misses rare categories, so every known one is dealt out to its states in turn.
        dealt = np.resize(earlier, (_DEALT_STATES * bool(known), len(names)))
        generator, most = np.random.default_rng(0), max(map(len, known.values()), default=0)
        for name, labels in known.items():
            if codes := list(map(code_of, labels)):
                decks = generator.permuted(
                    np.tile(codes, (len(dealt) // len(codes) + 1, 1)), axis=1
                )
                dealt[:, names.index(name)] = decks.ravel()[: len(dealt)]
        sample = Sample(np.vstack([earlier, dealt[:most], later]), names, False, frozenset(known))

        numeric, widths = ~np.isin(names, list(known)), np.ptp(usual, axis=0)
        room = _IDLE_WIDTH * np.ptp(np.quantile(later, (0.1, 0.9), axis=0), axis=0)
        was_idle = most < 2 and all((widths <= room)[numeric]) and any((widths < room)[numeric])
        widened = np.sort(np.vstack([usual, usual_range(later)]), axis=0)[[0, -1]]
        return cls(sample, np.vstack([earlier, dealt]), widened, was_idle)


def _outside(values: Floats, low: float, high: float) -> Bools:
    margin = _MARGIN * (high - low) + 1e-12 * abs(low)
    return (values < low - margin) | (values > high + margin)
