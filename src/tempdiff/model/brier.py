"""Survival curves against what happened, by the Brier score.

At a time t ahead it is the mean, over rows, of (S(t) − [still running at t])². A row whose run was
cut before t shows nothing, so each of the others is weighted by 1 / G, where G is its chance of
having been watched for as long as its fate took to show. G is Kaplan and Meier's estimate for the
runs, given how long the row's own run had been watched already.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Bools, Floats, Ints, sample_indices
from ..errors import LogError
from ..logs.blanks import has_blanks
from ..logs.chunks import part_of
from ..logs.log import Log
from ..logs.round_times import durations, round_times
from ..steps import Steps
from ..steps.returns import Returns
from .scoring import MOST_ROWS, UnscorableError
from .skill import Skill
from .survival import SurvivalModel

LEAST_WATCHED = 0.1  # a row is not scored at a time for which its G is less
_INTERVALS, _ROUND_TIMES = 32, 3
_SHARE_REACHED = 0.9  # of the rows were watched for no longer than the integral reaches
_NUMBERS_AT_A_TIME = 2**24


@dataclass(frozen=True)
class Fates:
    """What was seen after each of some rows. Ages count from the first row of a run."""

    rows: Ints
    age: Floats
    last_age: Floats
    ended: Bools
    cuts: Floats  # the ages at which runs were cut
    watched: Floats  # G before the first of those, and after each
    slack: float  # ages that differ by less are equal

    @classmethod
    def of(cls, steps: Steps, chosen: Ints) -> "Fates":
        """One for each of the `chosen` steps. All the steps show how runs were cut."""
        last, first, run = np.unique(Returns.of(steps).run, return_index=True, return_inverse=True)
        time, ended = steps.rows.time, steps.ended[last]
        begun = time[steps.first_row[first]]
        lengths = time[steps.last_row[last]] - begun
        slack = 1e-8 * float(lengths.max())
        ticks = np.round(lengths / (slack or 1))
        cuts, counts = np.unique(ticks[~ended], return_counts=True)
        # A run that ends at the age at which another is cut was not at risk of that cut.
        later = len(ticks) - np.searchsorted(np.sort(ticks), cuts, "right")
        watched = np.append(1.0, np.cumprod(later / (later + counts)))
        rows, run = steps.first_row[chosen], run[chosen]
        ages = time[rows] - begun[run], lengths[run]
        return cls(rows, *ages, ended[run], cuts * slack, watched, slack)

    @property
    def reach(self) -> float:
        """How far ahead the log can show a curve to be wrong."""
        usual = float(np.quantile(self.last_age - self.age, _SHARE_REACHED))
        shown = self.cuts[self.watched[1:] < LEAST_WATCHED * self._watched_until(self.age.min())]
        return float(np.min(shown - self.age.min(), initial=usual))

    def at(self, ahead: float) -> tuple[Bools, Floats]:
        """Whether each was still running so much later, and its weight."""
        then, so_far = self.age + ahead, self._watched_until(self.age + 2 * self.slack)
        has_ended = self.ended & (self.last_age <= then + self.slack)
        running = ~has_ended & (self.last_age >= then - self.slack)
        # Rows that could hardly be seen to last are left out even if they ended, or they'd bias it.
        counts = (has_ended | running) & (self._watched_until(then) >= LEAST_WATCHED * so_far)
        chance = self._watched_until(np.minimum(then, self.last_age))
        return running, np.divide(so_far, chance, out=np.zeros(len(then)), where=counts)

    def _watched_until(self, ages: Floats) -> Floats:
        return self.watched[np.searchsorted(self.cuts, ages - self.slack)]


@dataclass(frozen=True)
class Brier:
    """Scores are (forecasts, times). The last forecast ignores the state: it is Kaplan and
    Meier's curve for these rows, which is the share of them, by weight, that were still running.
    """

    models: Sequence[SurvivalModel]
    times: Floats  # round ones, or those that were asked for
    scores: Floats
    grid: Floats  # the middles of equal intervals, from 0 to the `reach`
    on_grid: Floats
    reach: float
    rows: int
    unvalued: int  # rows left out, since some model has not seen their category
    endings: int
    share_seen: float  # of the fates on the grid

    @classmethod
    def of(
        cls, models: Sequence[SurvivalModel], logs: Sequence[Log], times: Floats | None = None
    ) -> "Brier":
        """Each model has its own log, and these differ only in the columns of their states."""
        logs = [log.of_lives() for log in logs]
        steps = models[0].value.steps(logs[0])
        if not steps.ended.any():
            raise UnscorableError(
                "no run ends in this log, so it cannot score a survival curve: give a longer log, "
                "or check how its runs and their ends are read"
            )
        some = sample_indices(len(steps), MOST_ROWS)
        known = [_known(*each, steps.first_row[some]) for each in zip(models, logs, strict=True)]
        if not len(chosen := some[np.all(known, axis=0)]):
            raise UnscorableError("no row has a curve: their categories are new")
        fates = Fates.of(steps, chosen)
        if not (reach := fates.reach) > 0:
            raise UnscorableError("hardly any time passes after this log's rows: check its times")
        if times is None:
            times = np.array(round_times(reach, models[0].value.timebase, _ROUND_TIMES))
        grid = reach * (np.arange(_INTERVALS) + 0.5) / _INTERVALS
        scores, seen = _scores(models, logs, fates, np.append(grid, times))
        if np.isnan(scores).any():
            raise LogError(
                "this log's runs were not watched for long enough to score so far ahead: ask "
                f"for times up to {reach:.6g} {models[0].time_unit or ''}".strip()
            )
        on_grid, at_times = np.split(scores, [_INTERVALS], axis=1)
        counts = len(chosen), len(some) - len(chosen), int(steps.ended.sum())
        share_seen = float(seen[:_INTERVALS].mean())
        return cls(models, times, at_times, grid, on_grid, reach, *counts, share_seen)

    @property
    def integrated(self) -> Floats:
        """Each forecast's mean score over the times up to the `reach`."""
        return np.asarray(self.on_grid.mean(axis=1))

    def skill(self, model: int) -> Skill:
        own, simple = self.integrated[[model, -1]].tolist()
        return Skill(own, 1 - own / simple if simple > 1e-12 else np.nan, None, self.share_seen)


def _known(model: SurvivalModel, log: Log, rows: Ints) -> Bools:
    columns = model.value.columns
    return columns.knows(columns.aligned(log.state[rows], log.columns))


def _scores(
    models: Sequence[SurvivalModel], logs: Sequence[Log], fates: Fates, times: Floats
) -> tuple[Floats, Floats]:
    """Second comes the share of the rows that count at each time."""
    scores, seen = np.full((len(models) + 1, len(times)), np.nan), np.zeros(len(times))
    count = max(_NUMBERS_AT_A_TIME // len(logs[0]), 1)
    longest = (fates.last_age - fates.age).max() + fates.slack
    for first in range(0, len(times), count):
        some = times[first : first + count]
        curves = np.array(
            [_curves(*each, fates.rows, some) for each in zip(models, logs, strict=True)]
        )
        for k, ahead in enumerate(some.tolist()):
            running, weights = fates.at(ahead)
            if weights.any() and ahead <= longest:
                share = np.average(running, weights=weights)
                errors = np.average((curves[:, k] - running) ** 2, 1, weights)
                scores[:, first + k] = [*errors, share * (1 - share)]
                seen[first + k] = np.mean(weights > 0)
    return scores, seen


def _curves(model: SurvivalModel, log: Log, rows: Ints, times: Floats) -> Floats:
    """(times, rows). Other rows are read only if they bear on these."""
    if model.history is None and not has_blanks(log.state):
        log, rows = part_of(log, rows), np.arange(len(rows))
    return model(log, durations(times, model.value.timebase))[rows].T
