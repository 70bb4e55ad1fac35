"""What a feed has seen of its log: counts, the range of the states, and a sample of them."""

from dataclasses import dataclass, field

import numpy as np

from ..arrays import GOLDEN_RATIO, Bools, Floats, Ints
from ..compiled import compiled
from ..logs.categories import code_of
from ..logs.columns import Columns
from .records import Rows, Steps

_KEPT_STATES = 4096


@dataclass
class Survey:
    """`states` is an even sample that thins as it grows: those whose `keys` are under `share`."""

    low: Floats
    high: Floats
    states: Floats
    keys: Floats
    labelled: tuple[int, ...]
    left: dict[tuple[int, float], bool] = field(default_factory=dict)  # by column and category
    share: float = 1.0
    steps: int = 0
    runs_begun: int = 0
    duration: float = 0.0
    endings: int = 0
    terminal_rows: int = 0
    earns: bool = False  # whether any step that goes on has a reward
    # The least and the most of the reward and of the payoff, on ordinary rows and on terminal ones.
    earnings: Floats = field(default_factory=lambda: np.tile([np.inf, -np.inf], (2, 2, 1)))

    @classmethod
    def empty(cls, dimension: int, labelled: list[int]) -> "Survey":
        infinite = np.full(dimension, np.inf)
        return cls(infinite, -infinite, np.empty((0, dimension)), np.empty(0), tuple(labelled))

    def labels(self, columns: Columns, left: bool) -> dict[str, tuple[str, ...]]:
        """The categories that a step has left, or else those that steps have only reached."""
        return {
            name: tuple(
                label
                for label in labels
                if self.left.get((columns.state.index(name), code_of(label))) is left
            )
            for name, labels in columns.categories.items()
        }

    def observe(self, rows: Rows, steps: Steps) -> None:
        _widen(rows.state, np.ascontiguousarray(rows.terminal), self.low, self.high)
        _widen_earnings(steps.rows.reward, steps.rows.payoff, steps.rows.terminal, self.earnings)
        for column in self.labelled:
            codes = steps.states[:, column]
            self.left = {(column, code): False for code in np.unique(codes).tolist()} | self.left
            self.left |= {(column, code): True for code in np.unique(codes[steps.start]).tolist()}
        while self.share * (self.steps + len(steps)) > _KEPT_STATES:
            self.share /= 2
        chosen, keys = _choose(self.steps, len(steps), self.share)
        kept = self.keys < self.share
        self.states = np.vstack([self.states[kept], steps.states[steps.start[chosen]]])
        self.keys = np.append(self.keys[kept], keys)

        self.steps += len(steps)
        per_step = (steps.duration, steps.fresh, steps.last_row, steps.reward, steps.decay)
        duration, begun, endings, earning = _count(*per_step, steps.rows.terminal)
        self.duration, self.runs_begun = self.duration + duration, self.runs_begun + begun
        self.endings, self.earns = self.endings + endings, self.earns or earning > 0
        self.terminal_rows += int(np.count_nonzero(rows.terminal))


@compiled
def _count(
    duration: Floats, fresh: Bools, last_row: Ints, reward: Floats, decay: Floats, terminal: Bools
) -> tuple[float, int, int, int]:
    """One call, since each of NumPy's would queue for the GIL again."""
    total, begun, endings, earning = 0.0, 0, 0, 0
    for step in range(len(duration)):
        total, begun = total + duration[step], begun + fresh[step]
        endings += decay[step] == 0 and terminal[last_row[step]]
        earning += reward[step] * decay[step] != 0
    return total, begun, endings, earning


@compiled
def _widen(states: Floats, terminal: Bools, low: Floats, high: Floats) -> None:
    for k in range(states.shape[1]):
        least, most = low[k], high[k]
        for row in range(len(states)):
            x = states[row, k]
            if (x < least or x > most) and not terminal[row]:  # seldom, so it is well predicted
                least, most = min(least, x), max(most, x)
        low[k], high[k] = least, most


@compiled
def _widen_earnings(reward: Floats, payoff: Floats, terminal: Bools, extremes: Floats) -> None:
    for kind, amounts in enumerate((reward, payoff)):
        least, most = extremes[0, kind]
        for row in range(len(amounts)):
            amount = amounts[row]
            if amount < least or amount > most or terminal[row]:
                ends = extremes[int(terminal[row]), kind]
                ends[0], ends[1] = min(ends[0], amount), max(ends[1], amount)
                least, most = extremes[0, kind]


@compiled
def _choose(first: int, count: int, share: float) -> tuple[Ints, Floats]:
    multiples = np.arange(first, first + count) * GOLDEN_RATIO
    keys = multiples - np.floor(multiples)
    chosen = np.flatnonzero(keys < share)
    return chosen, keys[chosen]
