"""What the gaps between a log's rows say about how it was written."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from .log import Log

OUTAGE_MEDIANS = 10
EVENT_RATIO = 0.85
_GAPS_INSPECTED = 20_000


@dataclass(frozen=True)
class Pace:
    """The `gaps` from each `earlier` row to the `later` one in its run."""

    log: Log
    earlier: Ints
    later: Ints
    gaps: Floats

    @classmethod
    def of(cls, log: Log) -> "Pace":
        earlier, later = log.neighbours()
        return cls(log, earlier, later, log.time.take(later) - log.time.take(earlier))

    def __len__(self) -> int:
        return len(self.gaps)

    @cached_property
    def sample(self) -> "Pace":
        """Evenly spread gaps between rows that were written. A closing row shows no pace."""
        chosen = sample_indices(len(self), _GAPS_INSPECTED)
        written = chosen[~self.log.closing[self.later[chosen]]]
        chosen = written if self.gaps[written].any() else chosen
        return Pace(self.log, self.earlier[chosen], self.later[chosen], self.gaps[chosen])

    @cached_property
    def median(self) -> float:
        gaps = self.sample.gaps if self.sample.gaps.any() else self.gaps
        return float(np.median(gaps[gaps > 0])) if gaps.any() else 0.0

    @cached_property
    def regularity(self) -> float:
        return _share_near(self.sample.gaps, self.median)

    @property
    def is_regular(self) -> bool:
        return are_regular(self.sample.gaps, self.median)

    @cached_property
    def ordinary(self) -> "Pace":
        """The sample, without the gaps before terminal rows."""
        sample = self.sample
        kept = ~self.log.terminal[sample.later]
        return Pace(self.log, sample.earlier[kept], sample.later[kept], sample.gaps[kept])

    @cached_property
    def short_move_ratio(self) -> float:
        """A sampled state moves less over a short gap. An event moves it as much over any gap."""
        ordinary, state = self.ordinary, self.log.state
        if not len(ordinary):
            return 1.0
        moves = np.abs(state[ordinary.later] - state[ordinary.earlier])
        usual = moves.mean(axis=0)
        shortest = ordinary.gaps <= np.quantile(ordinary.gaps, 0.1) * (1 + 1e-3)
        ratios = moves[shortest].mean(axis=0)[usual > 0] / usual[usual > 0]
        return float(np.max(ratios, initial=0.0))

    @property
    def looks_like_events(self) -> bool:
        return not self.is_regular and self.short_move_ratio >= EVENT_RATIO


def are_regular(gaps: Floats, usual: float) -> bool:
    return _share_near(gaps, usual) >= 0.5


def _share_near(gaps: Floats, usual: float) -> float:
    return np.count_nonzero(np.abs(gaps - usual) <= 0.1 * usual) / max(len(gaps), 1)


def shortest_outage(log: Log) -> float | None:
    """How long blanks must last to cut a run. None if no reading would be held across them."""
    if log.reward_held is False or log.earns_steadily:
        return None
    pace = Pace.of(log.roughly_filled())
    if not pace.median or not (log.reward_held or pace.looks_like_events):
        return None
    if log.max_gap is not None:
        return log.max_gap
    return OUTAGE_MEDIANS * pace.median if pace.is_regular else 0.0
