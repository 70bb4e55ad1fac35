"""Whether the past helps, and which use of it helps most."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...arrays import Floats, sample_indices
from ...model import ValueModel
from ...model.skill import Validation, outcomes_for
from ...model.trust import OCTAVES, Trust
from ...steps import Filter
from ...steps.outcomes import Outcomes
from ...steps.past.cycles import Phase
from ...steps.past.filter import CLOCK
from ..aim import Aim
from ..gate import wanders
from ..held_out import with_scores
from ..importance import importances
from ..latent import learn_state
from ..losses import winning_shares
from ..spread.fit import spread_of_past
from .contenders import Contender, Reader, filtering, forecasting
from .trial import Trial
from .trust import measure_trust

_SURE, _SURER = 0.8, 0.9  # how often a rival must win when the folds are resampled
_WORTHWHILE = 0.998  # of the squared error
_CASES_SHUFFLED = 1000

_Outcomes = tuple[Outcomes | None, Floats | None]  # as from `outcomes_for`


def with_past(alone: ValueModel, trial: Trial, read: Reader, aim: Aim, forced: bool) -> ValueModel:
    """The model of the reading `alone`, with those of the past that beat it or are `forced` on it.

    One that reads what is earned comes with one that does not, for logs that lack those columns.
    """
    contest = _Contest(alone, trial, read, aim)
    winners = [(each, contest.helps(each)) for each in contest.winners()]
    winners = [(each, helps) for each, helps in winners if helps or forced]
    if not winners:
        return alone
    pasts = tuple(contest.trusted(*each) for each in winners)
    return replace(alone, pasts=pasts, validation=contest.scores(winners[0][0]))


@dataclass(frozen=True)
class _Contest:
    alone: ValueModel
    trial: Trial
    read: Reader
    aim: Aim
    _completed: dict[frozenset[Contender], _Outcomes] = field(default_factory=dict)

    @cached_property
    def reading(self) -> Contender:
        return Contender.of(self.alone, self.trial.validation, self.trial.cases)

    @property
    def is_relative(self) -> bool:
        return self.alone.mean is not None

    def winners(self) -> list[Contender]:
        if (best := self._best(earnings=True)) is None:
            return []
        plainer = self._best(False, best.is_narrow) if best.filter.reads_earnings else None
        if plainer is None:
            return [best]
        return [best, plainer] if self.share(best, plainer) > 0.5 else [plainer]

    def _best(self, earnings: bool, narrow_won: bool = False) -> Contender | None:
        """A narrow state gives far less noise than trees do, but only in a steady process."""
        wide = None if narrow_won else self._wide(earnings)
        narrow = self._narrow(earnings) if not wide or self._may_be_steady(wide) else None
        return wide if not narrow or (wide and self.share(wide, narrow) > _SURE) else narrow

    def helps(self, rival: Contender) -> bool:
        """A narrow state was chosen for foretelling the next row, a finer test than returns are."""
        if rival.is_narrow:
            return self.is_relative or self.share(self.reading, rival) < 0.5
        if self.trial.cycles_within:
            return True
        choices = self.alone.validation
        expected = choices is not None and choices.state_looks_incomplete
        return self.share(rival, self.reading) > (0.5 if expected else _SURER)

    def share(self, rival: Contender, other: Contender) -> float:
        """How often the rival wins by enough to matter, when the folds are resampled.

        A relative value has no returns, and so rests on the tests that chose its filter.
        """
        if self.is_relative:
            return 1.0
        outcomes, _ = self._outcomes(rival, other)
        if outcomes is None:
            return 0.0
        forecasts, weights = np.array([rival.at_start, other.at_start]), self.trial.cases.weights
        if (
            self.trial.validation.floor or self.trial.is_paid
        ):  # then errors grow with V, and its tail is long
            size = np.abs(forecasts).sum(axis=0)
            weights = weights / (size + size.mean() / 10 + 1e-300)
        losses = self.trial.cases.by_fold(weights * (forecasts - outcomes.mean) ** 2)
        return float(winning_shares(losses * [1, _WORTHWHILE])[0])

    def trusted(self, winner: Contender, helps: bool) -> ValueModel:
        """An event log's first row is taken to begin its run, since a quiet run has no others.

        A past that is forced on a log gets only the share that held-out rows support.
        """
        trust = restarts = None
        if not self.trial.feed.stepper.interpolation.held:
            trust, restarts = measure_trust(
                self.alone,
                winner.model,
                winner.filter,
                self.trial.cases,
                winner.at_start,
                self.trial.runs,
            )
        if not helps:
            trust = trust or Trust(np.ones((2, OCTAVES)), math.inf, (-math.inf, math.inf))
            trust = replace(trust, shares=trust.shares * self._supported(winner))
        spread = spread_of_past(winner, self.trial.cases, self.alone, trust, restarts)
        model = replace(winner.model, trust=trust, spread=spread)
        if winner.forecaster is None:
            return model
        return self.aim.extend(model, winner.forecaster, self.trial)

    def _supported(self, rival: Contender) -> float:
        outcomes, _ = self._outcomes(rival, self.reading)
        if outcomes is None:
            return 0.5
        gap, error = (each - self.reading.at_start for each in (rival.at_start, outcomes.mean))
        return float(np.clip(gap @ error / (gap @ gap + 1e-300), 0, 1))

    def scores(self, winner: Contender) -> Validation | None:
        """The reading's choices, with the skill and the importances that the past gives."""
        cases, choices = self.trial.cases, self.alone.validation
        if choices is None or self.is_relative:
            return choices
        outcomes, current = self._outcomes(winner, self.reading)
        if outcomes is None:
            return choices
        ranks = np.argsort(np.argsort(winner.at_start)) / len(winner.at_start)
        scored = (cases.folds, cases.plain.time[cases.returns.rows], winner.at_start, ranks)
        alone = with_scores(choices, *scored[:2], self.reading.at_start, ranks, outcomes, current)
        choices = replace(with_scores(choices, *scored, outcomes, current), alone=alone.skill)
        assert choices.skill is not None
        few, filter = sample_indices(len(ranks), _CASES_SHUFFLED), winner.filter

        def forecast(table: Floats) -> Floats:
            features = winner.model.features(filter.read_out(table))
            return np.asarray(np.einsum("nk,nk->n", features, winner.without[few]))

        held_out = winner.table[cases.returns.rows[few]], outcomes.mean[few]
        shares = importances(*held_out, forecast, _by_source(filter), choices.skill.against_mean)
        return replace(choices, importance=shares)

    def _outcomes(self, one: Contender, other: Contender) -> _Outcomes:
        key, cases = frozenset([one, other]), self.trial.cases
        if key not in self._completed:
            at_start, at_cut = np.array(
                [[one.at_start, other.at_start], [one.at_cut, other.at_cut]]
            )
            rate = self.alone.discount_rate
            self._completed[key] = outcomes_for(
                cases.returns, at_start, at_cut, cases.plain, rate, cases.folds
            )
        return self._completed[key]

    def _wide(self, earnings: bool) -> Contender | None:
        fit = self.trial.forecaster(earnings)
        return forecasting(self.alone, self.trial.cases, fit) if fit else None

    def _narrow(self, earnings: bool) -> Contender | None:
        filter = learn_state(self.trial.feed, self.trial.validation, earnings)
        if filter and filter.readout is None and self.trial.feed.filled_cells:
            return None  # the reward only says what the blanks were, which spoils complete rows
        for cycle in self.trial.cycles:
            if cycle.is_clear:
                filter = (filter or Filter.of(self.trial.feed.columns)).passing(
                    Phase(cycle.period, 1), 1
                )
        return (
            filtering(self.alone, self.trial.cases, filter, self.read, self.aim.fit)
            if filter
            else None
        )

    def _may_be_steady(self, wide: Contender) -> bool:
        """A narrow state knows little of the clock, and nothing of what happens between events."""
        has_cycles = any(cycle.is_clear for cycle in self.trial.cycles)
        has_events = self.trial.feed.stepper.interpolation.held or self.trial.is_paid
        drifts = not wide.may_be_stationary or wanders(self.trial.validation)
        return not (has_cycles or has_events or drifts)


def _by_source(filter: Filter) -> dict[str, list[int]]:
    """The places in the table of all that stems from each column of the log."""
    readings, sources = filter.readings, filter.sources[list(filter.kept)]
    payoff = readings.ordering.get("payoff")
    names = [*readings.state, readings.reward, payoff if isinstance(payoff, str) else "payoff"]
    groups: dict[str, list[int]] = {name: [] for name in readings.state}
    for place, source in enumerate(sources.tolist()):
        groups.setdefault(readings.time if source == CLOCK else names[source], []).append(place)
    return groups
