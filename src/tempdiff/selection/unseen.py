"""What a log cannot show: life beyond the watch, and events that are too rare for it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases.centers import spread_centers, squared_distances
from ..model import ValueModel
from ..model.margins import USUAL_RISK, Margins, Unseen
from .cross_validation import CrossValidation
from .frontier import NEGLIGIBLE_CHANCE
from .tuning import FEW_EVENTS

_STEPS_INSPECTED, _CELLS = 8000, 64


def margins_of(validation: CrossValidation, model: ValueModel) -> Margins:
    unseen = (*_beyond_the_watch(validation, model), *_missed_events(validation, model))
    return Margins(validation.floor is not None, unseen)


def count_events(amounts: Floats) -> float:
    """How many equal ones would have the same total, and the same noise in it."""
    return float(amounts.sum() ** 2 / np.sum(amounts**2)) if amounts.any() else 0.0


class _Regions(NamedTuple):
    """Some of the steps, each with the nearest of a few centres."""

    centers: Floats
    scale: Floats
    steps: Ints
    region: Ints

    @classmethod
    def of(cls, validation: CrossValidation) -> "_Regions":
        steps, scale = validation.steps, validation.sample.scale
        some = sample_indices(len(steps), _STEPS_INSPECTED)
        points = steps.states[steps.start[some]] / scale
        centers = spread_centers(points, _CELLS)
        used, region = np.unique(squared_distances(points, centers).argmin(1), return_inverse=True)
        return cls(centers[used], scale, some, region)


def _beyond_the_watch(validation: CrossValidation, model: ValueModel) -> Iterator[Unseen]:
    if (frontier := validation.frontier) is None:
        return
    regions = _Regions.of(validation)
    totals = np.bincount(regions.region, frontier.from_steps[regions.steps])
    chances = totals / np.bincount(regions.region)
    assumed = np.nan_to_num(model.at(validation.steps.rows.state[frontier.rows[:_STEPS_INSPECTED]]))
    least, *_, most = np.nan_to_num(model.facts.spread)
    size = max(float(np.abs(assumed).mean()), (most - least) / 6)
    # If most runs get that far, nothing says that they ever end.
    longer = size / (1 - frontier.from_new) if frontier.from_new < 2 / 3 else np.inf
    limits = (model.bounds.low, model.bounds.high)
    below, above = (longer if validation.target.endless and np.isinf(x) else size for x in limits)
    chances *= chances > NEGLIGIBLE_CHANCE
    yield Unseen(regions.centers, regions.scale, chances, below, above)


def _missed_events(validation: CrossValidation, model: ValueModel) -> Iterator[Unseen]:
    """The next run through a region may be the first of its kind, if such runs are few."""
    steps, low, high = validation.steps, model.bounds.low, model.bounds.high
    if not np.isfinite(high - low) or (steps.reward.any() and not validation.floor):
        return
    if validation.target.endless:
        gaps = high - steps.reward, steps.reward - low
        sides = [(high - low, steps.ended * gap) for gap in gaps]
    else:
        sides = [(-low, steps.reward), (high, steps.reward)]
    counts = [(size, count_events(amounts * validation.weights)) for size, amounts in sides]
    below, above = (size / (1 + count) * (count < FEW_EVENTS) for size, count in counts)
    if not above + below:
        return
    regions = _Regions.of(validation)
    # A try lasts until the run ends, or for a horizon.
    runs = validation.watched.take(regions.steps)
    horizon = np.floor(validation.target.discount_rate * steps.rows.time[runs.rows])
    visits = np.bincount(np.unique([regions.region, runs.run, horizon], axis=1)[0].astype(np.int64))
    chances = 1 - (USUAL_RISK ** (1 / visits))
    yield Unseen(regions.centers, regions.scale, chances, below, above)
