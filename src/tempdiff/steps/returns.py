"""What was really earned after each step's start, as far as its run was watched."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import compiled
from .records import Steps

NEGLIGIBLE = math.exp(-5)  # a share of a return


@dataclass(frozen=True)
class Returns:
    """The return from each of the `rows` is `seen` + `unseen` × the return from its `cut` row."""

    rows: Ints
    seen: Floats
    unseen: Floats  # the discount at the cut, or 0 if the run ended
    cut: Ints
    run: Ints  # the same for all the rows of a run, until it ends or is cut
    horizons: float  # how many the log covers, with each ending counted as one

    @classmethod
    def of(cls, steps: Steps) -> "Returns":
        """One for each step, in their order."""
        following = _following(steps)
        seen, unseen, last = _backwards(steps.reward, steps.decay, following)
        horizons = np.where(steps.decay > 0, -np.log(np.maximum(steps.decay, 1 / math.e)), 1.0)
        # A terminal row's state is never read.
        cut = np.where(unseen > 0, steps.last_row[last], steps.first_row)
        return cls(steps.first_row, seen, unseen, cut, last, float(horizons.sum()))

    @classmethod
    def join(cls, parts: Sequence["Returns"]) -> "Returns":
        """Those of consecutive pieces of the same steps."""
        *columns, runs, horizons = zip(*(vars(part).values() for part in parts), strict=True)
        offsets = np.cumsum([0, *map(len, parts)])
        rows, seen, unseen, cut = map(np.concatenate, columns)
        run = np.concatenate([each + k for each, k in zip(runs, offsets, strict=False)])
        return cls(rows, seen, unseen, cut, run, sum(horizons))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: Ints) -> "Returns":
        columns = {name: each[which] for name, each in vars(self).items() if name != "horizons"}
        return replace(self, **columns)


def realised_returns(steps: Steps) -> tuple[Ints, Floats]:
    """The steps whose run ends, or goes on for five more horizons, and their returns.

    Where runs are cut, these favour short lives. To score a forecast, see `outcomes.complete`.
    """
    returns = Returns.of(steps)
    complete = np.flatnonzero(returns.unseen < NEGLIGIBLE)
    # What is unseen is taken at the usual level, or an offset in the reward would show as noise.
    level = steps.reward.sum() / max(np.sum(1 - steps.decay), 1e-300)
    return complete, returns.seen[complete] + level * returns.unseen[complete]


def _following(steps: Steps) -> Ints:
    """The step that goes on from each, or -1."""
    # Steps that share a row are joined even if a fold's edge has marked the later one as fresh.
    starting_at = np.full(len(steps.rows), -1)
    starting_at[steps.first_row] = np.arange(len(steps))
    following = starting_at[steps.last_row]
    # Steps from two blocks share no row.
    order = np.argsort(steps.episode, kind="stable")
    joined = ~steps.fresh[order[1:]] & (np.diff(steps.episode[order]) == 0)
    following[order[:-1][joined]] = order[1:][joined]
    return following


@compiled
def _backwards(reward: Floats, decay: Floats, following: Ints) -> tuple[Floats, Floats, Ints]:
    seen, unseen, last = reward.copy(), decay.copy(), np.arange(len(reward))
    for step in range(len(reward) - 1, -1, -1):
        later = following[step]
        if later > step:
            seen[step] += decay[step] * seen[later]
            unseen[step] *= unseen[later]
            last[step] = last[later]
    return seen, unseen, last
