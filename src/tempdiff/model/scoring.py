"""Models of one target, against the same outcomes on the same rows of a log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..errors import LogError
from ..logs.log import Log
from ..steps import Steps
from ..steps.outcomes import FEWEST_HORIZONS, Outcomes
from ..steps.paths import Paths
from ..steps.returns import Returns
from .blanks import expected
from .skill import Skill, outcomes_for
from .value import ValueModel

MOST_ROWS = 200_000


class UnscorableError(LogError):
    """The log is sound, but it cannot show how good a forecast is."""


@dataclass(frozen=True)
class Comparison:
    models: Sequence[ValueModel]
    returns: Returns
    outcomes: Outcomes
    values: Floats  # (models, rows)
    current: Floats | None  # "the reward stays as it is"
    unvalued: int  # rows left out, since some model has no value there
    endings: int
    pasts: Sequence[ValueModel | None]  # the one that each model could use on this log

    @classmethod
    def of(
        cls, models: Sequence[ValueModel], logs: Sequence[Log], within: float = 0.0
    ) -> "Comparison":
        """Each model has its own log, and these differ only in the columns of their states.

        Given a time `within`, the returns are the plain totals up to it.
        """
        if any(model.mean is not None for model in models):
            raise UnscorableError("a long-run average has no returns against which to score it")
        steps = (replace(models[0], discount_rate=0.0) if within else models[0]).steps(logs[0])
        returns, held = Returns.of(steps), logs[0].reward_held
        if within and len(steps):
            held = models[0].interpolation.held if held is None else held
            returns = Paths.of(steps, returns.run, held).returns(within)
        returns = returns.take(sample_indices(len(steps), MOST_ROWS))
        rows, places = np.unique([returns.rows, returns.cut], return_inverse=True)
        values = np.array([_values(*each, rows) for each in zip(models, logs, strict=True)])
        at_start, at_cut = (values[:, each] for each in places.reshape(2, -1))
        valued = np.flatnonzero(~np.isnan(at_start).any(axis=0))
        if len(steps) and not len(valued):
            raise UnscorableError(
                "no row has a value: their categories are new, or their states were never seen "
                "to end"
            )
        unvalued, returns = len(returns) - len(valued), returns.take(valued)
        at_start, at_cut = at_start[:, valued], at_cut[:, valued]
        at_cut = np.where(np.isnan(at_cut), at_start, at_cut)
        rate = models[0].discount_rate
        outcomes, current = outcomes_for(returns, at_start, at_cut, steps.rows, rate)
        if outcomes is None:
            raise UnscorableError(_too_little(steps, returns, rate, within))
        pasts = [model.past_for(log) for model, log in zip(models, logs, strict=True)]
        endings = int(steps.ended.sum())
        return cls(models, returns, outcomes, at_start, current, unvalued, endings, pasts)

    def skill(self, model: int) -> Skill:
        level = self.models[model].facts.level
        return Skill.of(self.outcomes, self.values[model], level, self.current)


def _values(model: ValueModel, log: Log, rows: Ints) -> Floats:
    filled = model.filled(log).take(rows)
    states, values = filled.states, model(log)[rows] if model.pasts else expected(model.at, filled)
    values[~model.columns.knows(states)] = np.nan
    return values


def _too_little(steps: Steps, returns: Returns, discount_rate: float, within: float) -> str:
    if discount_rate:
        shown = (
            f"its runs cover {returns.horizons:.2g} {'windows' if within else 'horizons'} in all"
        )
    else:
        shown = f"{np.count_nonzero(steps.ended)} of its runs end"
    return (
        f"this log shows too little of its returns to score a forecast: {shown}, and it takes "
        f"{FEWEST_HORIZONS}. Give a longer log, or check how its runs and their ends are read"
    )
