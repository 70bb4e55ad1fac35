"""The automatic fit: choose the step, the features, z and the penalty from the log itself."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..bases import Basis, Indicator, Polynomial, Sample
from ..cluster import Workers
from ..estimation import ValueEquation, accumulate
from ..estimation.endless import find_trap, require_endings
from ..logs.chunks import Chunks
from ..model import ValueModel
from ..model.bounds import UNBOUNDED, Bounds
from ..steps import Feed, Filter, Rows, Target, Timescales, choose_interpolation
from .cross_validation import CrossValidation
from .dictionary import MOST_CATEGORIES, count_states
from .directions import numeric_columns
from .history import choose_history
from .select import select
from .tuning import FEW_STATES
from .unseen import margins_of

_FEWEST_STEPS, _FEWEST_ENDINGS = 40, 5


def fit_automatically(
    source: Chunks,
    target: Target,
    history: bool,
    workers: Workers,
    plain_fit: Callable[[Basis, float], ValueModel],
) -> ValueModel:
    """`plain_fit` takes a basis and a step, and serves a log that cannot be validated."""
    log = source.sample.log
    bounds = UNBOUNDED if target.average else Bounds.of(Rows.of(log), target.discount_rate)
    if bounds.low == bounds.high == 0:  # the flag of an event that was never seen
        is_lump = target.endless or log.columns.reward == "payoff"
        bounds = replace(bounds, high=1.0 if is_lump else target.horizon)
    feed, validation = _read(source, target, None, workers)
    if obstacle := _obstacle(feed, validation):
        plain = plain_fit(_plain_basis(validation), feed.stepper.length)
        facts = replace(plain.facts, unvalidated_because=obstacle)
        model = replace(plain, bounds=bounds, facts=facts).surveyed(feed.survey.states)
    else:
        if history and (filter := choose_history(validation, feed, numeric_columns(validation))):
            feed, validation = _read(source, target, filter, workers)
        model = select(feed, validation, bounds)
    return replace(model, margins=margins_of(validation, model))


def _read(
    source: Chunks, target: Target, filter: Filter | None, workers: Workers
) -> tuple[Feed, CrossValidation]:
    log = source.sample.log
    interpolation = choose_interpolation(log, target.discount_rate)
    if filter:
        log = log.changed(state=filter.over(log, log.timebase).state, columns=filter.columns)
    timescales = Timescales.of(replace(source.sample, log=log), target.discount_rate)
    feed = Feed.open(source, target, timescales.step, filter, interpolation)
    steps = feed.collect()
    require_endings(feed)
    return feed, CrossValidation.of(steps, Sample.of(log), timescales, target, workers)


def _obstacle(feed: Feed, validation: CrossValidation) -> str | None:
    if feed.target.endless:
        equation = ValueEquation(_plain_basis(validation).place(validation.sample))
        if find_trap(accumulate(equation, validation.folded, gram_stride=1).total):
            return "some states never end"
    if feed.survey.steps < _FEWEST_STEPS:
        return f"the log has under {_FEWEST_STEPS} steps"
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
