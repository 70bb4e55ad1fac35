"""The frontier: where an age, or a column like one, takes cut runs beyond every step seen."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..steps import Steps
from ..steps.returns import Returns

NEGLIGIBLE_CHANCE = 0.01
_STEPS_INSPECTED, _AGES = 2000, 50
_STEADY = 0.3  # the least mean move of such a column, over its RMS move
_AT_REST = 10  # steps from the greatest value, which show that it is a last stage and no frontier


class Frontier(NamedTuple):
    """Chances of getting there, discounted."""

    from_steps: Floats  # 0 where the run was seen to end
    from_new: float
    rows: Ints  # those that were cut there

    @classmethod
    def of(cls, steps: Steps, returns: Returns, columns: list[int]) -> "Frontier | None":
        """That of the column along which most goes unseen."""
        going = np.flatnonzero(~steps.ended)
        some = steps.start[going[sample_indices(len(going), _STEPS_INSPECTED)]]
        moves, found = steps.states[some + 1] - steps.states[some], []
        for column in columns:
            own = moves[:, column][moves[:, column] != 0]
            if len(own) and abs(own.mean()) > _STEADY * np.sqrt(np.mean(own**2)):
                ages = np.sign(own.mean()) * steps.rows.state[:, column]
                if np.sum(ages[steps.first_row] >= ages[steps.last_row[going]].max()) < _AT_REST:
                    found.append(cls._along(ages, steps, returns))
        found = [each for each in found if each.from_steps.mean() > NEGLIGIBLE_CHANCE]
        return max(found, key=lambda each: float(each.from_steps.mean()), default=None)

    @classmethod
    def _along(cls, ages: Floats, steps: Steps, returns: Returns) -> "Frontier":
        """By Kaplan and Meier's product. `ages` has an entry for each row."""
        start = ages[steps.first_row]
        end = np.where(steps.ended, start, ages[steps.last_row])
        edges = np.linspace(start.min(), end.max(), _AGES)
        # A step counts at each edge that it crosses. What fades is lost before the next one.
        first, last = (np.searchsorted(edges, each, "right") for each in (start, end))
        leaving, arriving = (np.bincount(each, steps.decay, _AGES + 1) for each in (first, last))
        crossing = np.maximum(np.cumsum(leaving - arriving), 0) + 1e-9
        kept = crossing / (crossing + np.bincount(first, 1 - steps.decay, _AGES + 1))
        onwards = np.cumprod(np.append(kept[:-1], 1.0)[::-1])[::-1]

        cut = np.where(returns.unseen > 0, np.searchsorted(edges, ages[returns.cut], "right"), 0)
        chances = returns.unseen * onwards[cut]
        return cls(chances, float(onwards[0]), np.unique(returns.cut[cut == cut.max()]))
