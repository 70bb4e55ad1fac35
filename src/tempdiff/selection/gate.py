"""A cheap look for signs that the past or the clock could improve on the reading alone.

With a complete state, nothing that is known at a step's start foretells its δ. A lack of
features breaks that too, but slightly, so a sign must be both clear and large.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ..arrays import Floats
from ..estimation import PLAIN
from ..estimation.echo import regress
from ..model import ValueModel
from ..steps import Steps
from ..steps.past.means import RunningMeans
from .cross_validation import CrossValidation
from .dictionary import MOST_CROSSED
from .fold_sums import FoldSums
from .own_earnings import reward_has_news
from .series import Series

_FEWEST_STEPS, _MOST_NUMBERS = 8000, 80_000
_SCORE = 3.3  # standard errors, for a single test
_MANY_RUNS, _RUNS_SCORE = 20, 2.0  # it is low, since the products have a long tail
_MATERIAL = 0.003  # of V's variance
_WANDERING = 0.25  # of the reward's variance


def past_may_help(sums: FoldSums, model: ValueModel) -> bool:
    """`model` is the fit to the reading alone. It errs towards True, which costs only time."""
    validation = sums.validation
    if (model.validation and model.validation.state_looks_incomplete) or wanders(validation):
        return True
    steps = validation.steps
    if steps.ended.any() and len(steps) < 3 * steps.fresh.sum() and steps.duration.std():
        return True  # a run that is a span or two ages within its steps, where δ cannot show it
    if _runs_differ(validation):
        return True
    value = model.at
    if validation.target.within:  # δ is that of a discounted value
        solution = sums.reference(sums.solver, PLAIN).value
        value = partial(sums.dictionary.features.combine_by_tile, coefficients=solution)
    errors = _Errors.of(validation, value)
    return (
        errors.cycle
        or errors.are_foretold
        or (errors.reward_strays and reward_has_news(validation, validation.sample.numeric))
    )


def wanders(validation: CrossValidation) -> bool:
    """Whether the reward's level differs from fold to fold. δ hardly shows so slow a change."""
    steps, edges = validation.steps, validation.folded.edges
    rates = steps.rows.reward[steps.first_row]
    levels = np.add.reduceat(rates, edges[:-1]) / np.diff(edges)
    return bool(np.ptp(rates) and levels.var() > _WANDERING * rates.var())


def _runs_differ(validation: CrossValidation) -> bool:
    """Whether long runs earn alike in their two halves. With rare rewards, δ is too noisy."""
    steps = validation.steps
    order = np.argsort(steps.episode, kind="stable")
    run = np.append(0, np.diff(steps.episode[order]) != 0).cumsum()
    if run[-1] < _MANY_RUNS or steps.duration.sum() < 4 * validation.folded.memory * run[-1]:
        return False
    sizes = np.bincount(run)
    half = 2 * run + (np.arange(len(run)) - np.searchsorted(run, run) >= sizes[run] / 2)
    excess = steps.reward - steps.duration * steps.reward.sum() / steps.duration.sum()
    products = np.bincount(half, excess[order], 2 * len(sizes)).reshape(-1, 2).prod(axis=1)
    return bool(products.sum() > _RUNS_SCORE * np.linalg.norm(products))


@dataclass(frozen=True)
class _Errors:
    steps: Steps
    deltas: Floats
    present: Floats  # V and the standardised readings, at each step's start
    memory: float
    material: float  # the least squared change of V that matters

    @classmethod
    def of(cls, validation: CrossValidation, value: Callable[[Floats], Floats]) -> "_Errors":
        columns, folded = validation.sample.numeric[:MOST_CROSSED], validation.folded
        most = min(len(folded.steps) // 4, _MOST_NUMBERS // (3 + len(columns)))
        steps = folded.thinned(max(most, _FEWEST_STEPS)).steps
        values = value(steps.states)
        deltas = steps.reward + steps.decay * values[steps.start + 1] - values[steps.start]
        readings = validation.sample.standardise(steps.state)[:, columns]
        material = _MATERIAL * values.var() + 1e-12 * np.mean(values**2)
        present = np.column_stack([values[steps.start] - values.mean(), readings])
        return cls(steps, deltas, present, folded.memory, float(material))

    @property
    def cycle(self) -> bool:
        """Whether the periodogram of δ has a peak."""
        time, deltas = self._time, self.deltas - self.deltas.mean()
        span, count = np.ptp(time), 2 ** (4 * len(time)).bit_length()
        if not span:
            return False
        bins = ((time - time.min()) / span * (count - 1)).astype(np.int64)
        power = np.abs(np.fft.rfft(np.bincount(bins, deltas, count))) ** 2
        peaks = np.flatnonzero(power > (math.log(len(power)) + _SCORE**2 / 2) * (deltas @ deltas))
        squared_rate = (2 * math.pi * peaks / span) ** 2 + self.memory**-2
        effect = 2 * power[peaks] / self.steps.duration.sum() ** 2 / squared_rate
        return bool(np.any(effect > self.material))

    @property
    def are_foretold(self) -> bool:
        """Score tests of δ against each of the signs."""
        totals, squares = self.deltas @ self._signs, self._signs**2
        clear = totals**2 > (_SCORE**2 + 2 * math.log(len(totals))) * (self.deltas**2 @ squares)
        signs = self._signs[:, clear].T
        effects = (self._summed_ahead(z) * (self.deltas @ z / (z @ z)) ** 2 for z in signs)
        return any(effect > self.material for effect in effects)

    @property
    def reward_strays(self) -> bool:
        """Whether what the present leaves of the reward is large and lasting enough to matter."""
        left = self._signs[:, 0] * self.steps.duration.mean()
        return bool(left.any() and self._summed_ahead(left) > self.material)

    @cached_property
    def _time(self) -> Floats:
        return self.steps.rows.time[self.steps.first_row]

    @cached_property
    def _signs(self) -> Floats:
        """The reward, the last δ, running means of those and of the present, and the run's age.

        What the present explains is taken out of each.
        """
        steps, time, present = self.steps, self._time, self.present
        run, rates = steps.fresh.cumsum(), steps.rows.reward[steps.first_row]
        # R is interpolated through a later row. So in the past's δ, the reward is held.
        held = rates * steps.duration + steps.rows.payoff[steps.last_row]
        earlier = np.append(0.0, (self.deltas - steps.reward + held)[:-1]) * ~steps.fresh
        table = np.column_stack([rates - rates.mean(), earlier, present])
        memories = (self.memory / 4, self.memory, 16 * self.memory)
        means = RunningMeans(tuple(range(table.shape[1])), memories)
        signs = Series(time, run, table, ~steps.fresh).past([means])
        signs[:, 2] = time - time[np.searchsorted(run, run)]

        design = np.column_stack([np.ones(len(time)), present, present[:, 1:] ** 2])
        left = signs - design @ regress(design, signs)
        sizes, whole = (np.einsum("nk,nk->k", each, each) for each in (left, signs))
        return np.asarray(left * (sizes > 1e-12 * whole))

    def _summed_ahead(self, amounts: Floats) -> float:
        """The mean square of the discounted total to expect, if these fade as they seem to."""
        size, usual = amounts @ amounts, self.steps.duration.mean()
        kept = max(float(amounts[1:] @ amounts[:-1] / size), 0.0) * math.exp(-usual / self.memory)
        return float(size / len(amounts) / (1 - kept) ** 2)
