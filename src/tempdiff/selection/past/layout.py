"""The filter for a log: the parts that its timescales, cycles, runs and payoffs call for."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from ...steps import Feed, Filter
from ...steps.past.age import Age
from ...steps.past.cycles import MOST_BINS, Phase, Profile
from ...steps.past.events import Rates
from ...steps.past.fences import Fences
from ...steps.past.filter import Part
from ...steps.past.means import RunningMeans
from ..cross_validation import CrossValidation
from ..directions import numeric_columns
from .periods import Cycle, find_cycles
from .regimes import find_regimes

_MOST_SCREENED, _MOST_COLUMNS = 32, 64
_MANY_RUNS = 8
_HARMONICS = 8
_PROFILE_MEMORIES, _SURPRISE_MEMORIES = (1.0, 4.0, 16.0), (0.5, 3.0)  # periods; horizons
_FEWEST_CYCLES = 3  # in a run, for it to have a profile of its own
_LEADS = np.append([0, 0.02, 0.04], np.arange(1, 13) / 12)  # shares of a forecast's window
_TAIL = 0.02
_ROWS_INSPECTED, _ROWS_PHASED = 200_000, 1000


class Runs(NamedTuple):
    gap: float  # the usual time between rows
    length: float  # of the run in which a row typically is
    longest: float
    number: int
    birth: float | None  # when most runs begin, if that is at about 0, as a count of cycles does

    @classmethod
    def of(cls, feed: Feed, validation: CrossValidation) -> "Runs":
        log, steps = feed.opened_on().sample.log, validation.steps
        earlier, later = (rows[:_ROWS_INSPECTED] for rows in log.neighbours())
        gaps = log.time[later] - log.time[earlier]
        time, (_, run) = (
            steps.rows.time[steps.first_row],
            np.unique(steps.episode, return_inverse=True),
        )
        first, last = np.full((2, run.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(first, run, time)
        np.maximum.at(last, run, time + steps.duration)
        gap, lengths = float(np.median(gaps[gaps > 0])), last - first
        length = float(lengths @ lengths / lengths.sum())
        at_once = np.median(first) - first.min() < length / 20 and len(first) >= _MANY_RUNS
        earliest = float(log.timebase.start + first.min())
        shows_age = at_once and abs(earliest) < length / 10 and not log.timebase.calendar
        birth = earliest if shows_age else None
        longest = lengths.max() if birth is None else last.max() - first.min()
        return cls(gap, length, float(longest), len(first), birth)

    @property
    def are_many(self) -> bool:
        """Enough to learn what a run's age does."""
        return self.number >= _MANY_RUNS


@dataclass
class Layout:
    """A filter, and which columns of its table are what."""

    filter: Filter
    runs: Runs
    rewards: list[int] = field(default_factory=list)  # the reward, and its ever longer means
    ahead: list[int] = field(default_factory=list)  # profiles' forecasts of the mean reward
    pace: int | None = None  # of the payoffs
    signals: list[Ints] = field(default_factory=list)  # the other readings, and their means
    when_new: Ints | None = None  # of the signals
    leads: list[int] = field(default_factory=list)  # profiles at times ahead, for curves alone
    phases: list[int] = field(default_factory=list)
    waves: list[int] = field(default_factory=list)
    others: list[int] = field(default_factory=list)

    def add(self, part: Part) -> Ints:
        first, self.filter = len(self.filter.names), self.filter.adding(part)
        return np.arange(first, len(self.filter.names))


def cycles_of(feed: Feed, validation: CrossValidation, runs: Runs) -> list[Cycle]:
    steps = validation.steps
    time, rates = steps.rows.time[steps.first_row], steps.rows.reward[steps.first_row]
    by_run = np.bincount(steps.episode, rates) / np.maximum(np.bincount(steps.episode), 1)
    gap = max(runs.gap, float(np.median(steps.duration)))
    if feed.stepper.interpolation.held:  # what repeats faster than this averages out
        gap = min(validation.target.horizon, runs.length) / 8
    return find_cycles(time, rates - by_run[steps.episode], gap, feed.buffer.timebase)


def plan(
    feed: Feed,
    validation: CrossValidation,
    runs: Runs,
    cycles: list[Cycle],
    reward_column: int | None,
    earnings: bool,
) -> Layout:
    """Without `earnings`, it reads the reward only if that is one of the readings."""
    log, steps, held = (
        feed.opened_on().sample.log,
        validation.steps,
        feed.stepper.interpolation.held,
    )
    layout, horizon = Layout(Filter.of(feed.columns), runs), validation.target.horizon
    rates, payoffs = steps.rows.reward[steps.first_row], log.payoff[~log.terminal]
    is_paid = bool(payoffs.any())
    if reward_column is None and earnings and np.ptp(rates):
        reward_column = layout.filter.reward
        layout.filter = replace(layout.filter, kept=(*layout.filter.kept, reward_column))
    # With endings, how far ahead matters is also limited by how long a run lasts.
    reach = min(horizon, runs.length) if steps.ended.any() or horizon == math.inf else horizon

    numeric = validation.sample.numeric
    if len(numeric) > _MOST_COLUMNS:
        numeric = numeric_columns(validation)[:_MOST_SCREENED]
    if numeric := [k for k in numeric if k != reward_column]:
        freed = _add_readings(layout, validation, numeric, held, is_paid)
        longest = min(16 * reach, runs.length / 4)
        shortest = min(max(min(reach / 4, longest / 16), runs.gap), longest / 4)
        memories = tuple(np.geomspace(shortest, longest, 3).tolist())
        means = layout.add(RunningMeans(tuple(freed.tolist()), memories, held))
        layout.signals = [freed, *means.reshape(len(memories), -1)]
    if runs.are_many:
        _add_age(layout, wears=bool(steps.ended.any() and numeric and not held))
    if earnings and is_paid:
        part = Rates((layout.filter.payoff,), reach, float(payoffs[payoffs != 0].mean() or 1.0))
        layout.pace, *others = layout.add(part).tolist()
        layout.others += others
    if reward_column is not None:
        if not held:
            limits = np.array([[log.reward.min()], [log.reward.max()]])
            (reward_column,) = layout.add(Fences((reward_column,), limits, give=True)).tolist()
        _add_rewards(layout, reward_column, reach, held)

    times = feed.buffer.timebase.start + steps.rows.time[steps.first_row]
    for cycle in cycles:
        bins = MOST_BINS if held else min(round(cycle.period / runs.gap), MOST_BINS)
        clock = Phase(cycle.period, min(_HARMONICS, (bins - 1) // 2))
        if layout.rewards and not (held or cycle.is_exact):
            clock = clock.following(layout.rewards[0], times, rates)
        phase, *waves = layout.add(clock).tolist()
        layout.phases, layout.waves = [*layout.phases, phase], layout.waves + waves
        if layout.rewards and not held and runs.length >= _FEWEST_CYCLES * cycle.period:
            is_window = validation.target.within > 0
            _add_profile(layout, cycle.period, bins, times[:_ROWS_PHASED], reach, is_window)
    return layout


def _add_readings(
    layout: Layout, validation: CrossValidation, numeric: list[int], held: bool, is_paid: bool
) -> Ints:
    """Without their glitches, and freed of their regime."""
    limits = np.array(validation.box)[:, numeric]
    if is_paid:  # the size of a basket has a long tail, which a log link would blow up
        limits = np.quantile(validation.sample.subset[:, numeric], [_TAIL, 1 - _TAIL], axis=0)
    # A held reading lasts, and so is no glitch.
    if is_paid or not held:
        columns = layout.add(Fences(tuple(numeric), limits, give=not is_paid)).tolist()
    else:
        columns = numeric
    return layout.add(replace(find_regimes(validation, numeric), columns=tuple(columns)))


def _add_age(layout: Layout, wears: bool) -> None:
    runs, columns = layout.runs, tuple(layout.signals[0].tolist()) if wears else ()
    added = layout.add(Age(columns, runs.birth, runs.length / 8, runs.longest))
    layout.others += added[:2].tolist()
    layout.when_new = added[2:] if wears else None


def _add_rewards(layout: Layout, column: int, reach: float, held: bool) -> None:
    ladder = reach * 2.0 ** np.arange(-6, 8)
    shortest = 0 if held else layout.runs.gap / 2
    # A mean over much of the log follows its trend, and a fit would take it for a clock.
    longest = layout.runs.length * min(layout.runs.number / 16, 2)
    memories = ladder[(shortest <= ladder) & (ladder <= max(longest, 2 * shortest))]
    layout.rewards = [column, *layout.add(RunningMeans((column,), tuple(memories.tolist()), held))]


def _add_profile(
    layout: Layout, period: float, bins: int, time: Floats, reach: float, is_window: bool
) -> None:
    reward = layout.rewards[0]
    (slow,) = layout.add(RunningMeans((reward,), (period,))).tolist()
    within_bin = np.angle(np.exp(2j * np.pi * (time % period / period * bins)).sum())
    shift = float((0.5 - within_bin / (2 * np.pi)) % 1)
    profile = Profile((reward, slow), period, bins, shift, _PROFILE_MEMORIES, reach)
    if is_window:
        leads = np.unique(np.ceil(_LEADS * reach / period * bins - 1e-6).astype(np.int64) % bins)
        profile = replace(profile, leads=tuple(leads.tolist()))
    added, leading = np.split(layout.add(profile), [2 * len(_PROFILE_MEMORIES)])
    ahead, surprises = added.reshape(2, -1).tolist()
    layout.leads += leading.tolist()
    memories = tuple(reach * each for each in _SURPRISE_MEMORIES)
    layout.ahead += ahead
    layout.others += surprises + layout.add(RunningMeans(tuple(surprises), memories)).tolist()
