"""The automatic fit: choose the step, the features, z and the penalty from the log itself."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..bases import Basis, Indicator, Polynomial, Sample
from ..cluster import Workers
from ..errors import LogError
from ..estimation import ValueEquation, accumulate
from ..estimation.endless import find_trap, require_endings
from ..logs.chunks import Chunks
from ..model import ValueModel
from ..model.bounds import UNBOUNDED, Bounds
from ..model.forecast import Earnings
from ..steps import Feed, Filter, Rows, Target, Timescales, choose_interpolation
from ..steps.filling import with_filled_sample
from ..threads import alongside
from .aim import VALUE, Aim
from .cross_validation import CrossValidation
from .dictionary import MOST_CATEGORIES, count_states
from .fleet import by_time_if_shocks_are_shared
from .gate import past_may_help, wanders
from .past.choice import with_past
from .past.trial import Trial
from .select import fold_sums
from .tuning import FEW_STATES
from .unseen import margins_of

_FEWEST_STEPS, _FEWEST_ENDINGS, _FEWEST_AHEAD = 40, 5, 10


def fit_automatically(
    source: Chunks,
    target: Target,
    history: bool | None,
    workers: Workers,
    plain_fit: Callable[[Basis, float], ValueModel],
    half_life: float = math.inf,
    basis: Basis | None = None,
    aim: Aim = VALUE,
) -> ValueModel:
    """`plain_fit` takes a basis and a step, and serves a log that cannot be validated."""
    if half_life < math.inf:
        source = by_time_if_shocks_are_shared(source)
    source = with_filled_sample(source)
    log = source.sample.log
    bounds = UNBOUNDED if target.average else Bounds.of(Rows.of(log), target.discount_rate)
    if target.within:
        bounds = Earnings.of(Rows.of(log), log.columns.reward == "payoff").of_total(target.within)
    if bounds.low == bounds.high == 0:  # the flag of an event that was never seen
        is_lump = target.endless or log.columns.reward == "payoff"
        bounds = replace(bounds, high=1.0 if is_lump else target.horizon)
    read = partial(_read, source, target, workers, half_life)
    feed, validation = read(None)
    if not target.within and (obstacle := _obstacle(feed, validation)):
        plain = plain_fit(_plain_basis(validation), feed.stepper.length)
        facts = replace(plain.facts, unvalidated_because=obstacle)
        model = replace(plain, bounds=bounds, facts=facts).surveyed(feed.survey.states)
        return aim.finish(replace(model, margins=margins_of(validation, model)), feed, validation)

    trial = Trial(feed, validation, bounds.reward_column)
    # A dated or a drifting log nearly always has use for its past, so another core starts on it.
    likely = history is not False and (history or log.timebase.calendar or wanders(validation))
    with alongside(partial(trial.forecaster, True) if likely else None, workers.threads):
        sums = fold_sums(feed, validation, basis)
        model = aim.fit(feed, sums, bounds)
        model = aim.finish(replace(model, margins=margins_of(validation, model)), feed, validation)
    if history is False or not (history or past_may_help(sums, model) or trial.cycles_within):
        return model
    return with_past(model, trial, read, aim, forced=bool(history))


def _read(
    source: Chunks, target: Target, workers: Workers, half_life: float, filter: Filter | None
) -> tuple[Feed, CrossValidation]:
    log = source.sample.log
    interpolation = choose_interpolation(log, target.discount_rate)
    if filter:
        log = log.changed(state=filter.over(log, log.timebase).state, columns=filter.columns)
    timescales = Timescales.of(replace(source.sample, log=log), target.discount_rate)
    feed = Feed.open(source, target, timescales.step, filter, interpolation)
    steps = feed.collect()
    require_endings(feed)
    if target.within:
        _require_windows(feed)
    settings = timescales, target, workers, half_life, interpolation.held
    return feed, CrossValidation.of(steps, Sample.of(log), *settings)


def _require_windows(feed: Feed) -> None:
    survey, unit = feed.survey, feed.buffer.timebase.unit or ""
    if survey.steps < _FEWEST_AHEAD:
        raise LogError(
            f"a forecast needs {_FEWEST_AHEAD} steps from row to row, and this log has "
            f"{survey.steps}: give more rows"
        )
    if feed.target.within > survey.duration and not survey.endings:
        raise LogError(
            f"the log covers only {f'{survey.duration:.6g} {unit}'.strip()} in all, which is less "
            "than within (--within): ask for a shorter time, or give a longer log"
        )


def _obstacle(feed: Feed, validation: CrossValidation) -> str | None:
    if feed.target.endless:
        equation = ValueEquation(_plain_basis(validation).place(validation.sample))
        if find_trap(accumulate(equation, validation.folded, gram_stride=1).total):
            return "some states never end"
    if feed.survey.steps < _FEWEST_STEPS:
        return f"the log has under {_FEWEST_STEPS} steps"
    if validation.weights.sum() < _FEWEST_STEPS:
        return f"the half-life leaves the weight of under {_FEWEST_STEPS} steps"
    if sum(map(len, feed.columns.categories.values())) > MOST_CATEGORIES:
        return f"there are over {MOST_CATEGORIES} categories"
    if feed.target.endless and sum(f.ended.any() for f in validation.folded) < _FEWEST_ENDINGS:
        return "too few runs end"
    return None


def _plain_basis(validation: CrossValidation) -> Basis:
    """What a log that cannot be validated gets, and so what it can bear."""
    sample, steps = validation.sample, validation.steps
    if count_states(sample) <= FEW_STATES:
        return Indicator()
    quadratics = math.comb(sample.dimension + 2, 2)
    if validation.target.endless and np.count_nonzero(steps.ended) < 3 * quadratics:
        # Only endings say anything of a column that stays the same throughout each run.
        moving = np.flatnonzero((steps.next_state != steps.state).any(axis=0)).tolist()
        if len(moving) < sample.dimension:
            return Polynomial(1, columns=moving) if moving else Polynomial(0)
    return Polynomial(2 if quadratics <= min(len(sample.states) / 5, 30) else 1)
