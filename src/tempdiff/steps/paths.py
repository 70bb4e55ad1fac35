"""Undiscounted steps laid end to end, so that what followed any start can be looked up by time."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..compiled import compiled
from .kernels import SLACK
from .records import Steps
from .returns import Returns


class Jumps(NamedTuple):
    """From the start of each `first` step to the end of its `last`."""

    first: Ints
    last: Ints
    duration: Floats
    ended: Bools


@dataclass(frozen=True)
class Paths:
    """Steps keep their own numbers. Their places are in the `order` of runs, and then of time."""

    steps: Steps
    held: bool
    order: Ints
    place: Ints
    final: Ints  # for each place, that of its run's last step
    elapsed: Floats  # before each place, and after them all

    @classmethod
    def of(cls, steps: Steps, run: Ints, held: bool) -> "Paths":
        """`run` is each step's last one, as in `Returns`."""
        order, place = np.argsort(run, kind="stable"), np.empty(len(run), np.int64)
        place[order] = np.arange(len(order))
        elapsed = np.append(0.0, steps.duration[order].cumsum())
        return cls(steps, held, order, place, place[run[order]], elapsed)

    def jumps(self, first: Ints, length: float) -> Jumps:
        """To the first row that is at least this much later, or else to the run's last."""
        place = self.place[first]
        reached = np.searchsorted(self.elapsed, self.elapsed[place] + length * (1 - SLACK)) - 1
        reached = np.clip(reached, place, self.final[place])
        last, duration = self.order[reached], self.elapsed[reached + 1] - self.elapsed[place]
        ended = self.steps.rows.terminal[self.steps.last_row[last]]
        return Jumps(first, last, duration, ended)

    def earnings(self, jumps: Jumps, times: Floats, spacing: float) -> Floats:
        """(jumps, 2, times): the reward at each time ahead, and the total up to it.

        Past a jump's end, the total stays as it is and the reward fades within one `spacing`. A
        curve from there, which is linear between knots and has no term for time 0, adds the rest.
        """
        places = self.place[jumps.first], self.place[jumps.last]
        return _earnings(self.elapsed, *self._amounts, *places, times, spacing)

    def returns(self, within: float) -> Returns:
        """Each step's total within a time. What a cut hides counts as that share of a total."""
        steps, jumps = self.steps, self.jumps(np.arange(len(self.order)), within)
        seen = self.earnings(jumps, np.array([within]), within)[:, 1, 0].copy()
        unseen = 1 - jumps.duration / within
        unseen *= ~jumps.ended & (unseen > SLACK)
        cut = np.where(unseen > 0, steps.last_row[jumps.last], steps.first_row)
        horizons = float(np.where(steps.ended, 1.0, np.minimum(steps.duration / within, 1)).sum())
        run = self.order[self.final[self.place]]
        return Returns(steps.first_row, seen, unseen, cut, run, horizons)

    @cached_property
    def _amounts(self) -> tuple[Floats, Floats]:
        """What was earned before each place, and a row of amounts for `_earnings`."""
        steps, rows, ended = self.steps, self.steps.rows, self.steps.ended
        before, arrival = rows.reward[steps.first_row], rows.reward[steps.last_row] * ~ended
        payoff, duration = rows.payoff[steps.last_row], np.maximum(steps.duration, 1e-300)
        level = before
        if not rows.payoff[~rows.terminal].any():  # or a joined step's R may hide some
            level = np.where(steps.duration > 0, steps.reward - payoff, 0.0) / duration
        flat = self.held | ended
        early, late = np.where(flat, level, before), np.where(flat, level, arrival)
        bulge = 6 * steps.curvature / duration * ~flat
        amounts = np.column_stack([before, early, late, bulge, arrival, payoff])[self.order]
        return np.append(0.0, steps.reward[self.order].cumsum()), amounts


@compiled
def _earnings(
    elapsed: Floats,
    earned: Floats,
    amounts: Floats,
    firsts: Ints,
    lasts: Ints,
    times: Floats,
    spacing: float,
) -> Floats:
    """`amounts` has the reward at a step's first row, just after it and just before its last, the
    bulge between those two, and the reward and the payoff at its last row.
    """
    outcomes, slack = np.empty((len(firsts), 2, len(times))), SLACK * spacing
    for jump in range(len(firsts)):
        first, last = firsts[jump], lasts[jump]
        place, duration = first, elapsed[last + 1] - elapsed[first]
        for k in range(len(times)):
            if times[k] == 0:
                rate, total = amounts[first, 0], 0.0
            elif times[k] >= duration - slack:
                rate = amounts[last, 4] * min(max(1 - (times[k] - duration) / spacing, 0.0), 1.0)
                total = earned[last + 1] - earned[first]
            else:
                now, stride = elapsed[first] + times[k], 1
                while stride:  # strides grow and then shrink, since knots may be many steps apart
                    if place + stride <= last and elapsed[place + stride] <= now + slack:
                        place, stride = place + stride, 2 * stride
                    else:
                        stride //= 2
                before, early, late = amounts[place, 0], amounts[place, 1], amounts[place, 2]
                gap, total = elapsed[place + 1] - elapsed[place], earned[place] - earned[first]
                rate, share = before, (now - elapsed[place]) / gap
                if now - elapsed[place] > slack:
                    arch = share * (1 - share)
                    rate = early + share * (late - early) + arch * amounts[place, 3]
                    flow = earned[place + 1] - earned[place] - amounts[place, 5]
                    bend = (early - late) / 2 + amounts[place, 3] * (2 * share - 1) / 6
                    total += share * flow + arch * gap * bend
            outcomes[jump, 0, k], outcomes[jump, 1, k] = rate, total
    return outcomes
