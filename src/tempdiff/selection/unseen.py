"""What a log cannot show: life beyond the watch, and events that are too rare for it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases.centers import spread_centers, squared_distances
from ..model import ValueModel
from ..model.margins import Margins, Unseen
from ..steps import Steps
from .cross_validation import CrossValidation
from .tuning import FEW_EVENTS

_STEPS_INSPECTED, _CELLS, _AGES = 8000, 64, 50
_EVENTS_MISSED = 3.7  # a Poisson count with this mean is 0 one time in 40
_NEGLIGIBLE_CHANCE = 0.01


def margins_of(validation: CrossValidation, model: ValueModel) -> Margins:
    unseen = (*_beyond_the_watch(validation, model), *_missed_events(validation, model))
    return Margins(validation.is_positive, unseen)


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
    """A column that never goes back, such as an age, takes runs to where no step was seen."""
    if not validation.share_unseen or validation.target.average:
        return
    steps, watched = validation.steps, validation.watched
    chance, last, from_new = np.zeros(len(steps)), watched.cut, 0.0
    for ages in validation.clocks:
        cut = np.where(watched.unseen > 0, ages[watched.cut], ages[watched.rows].min())
        onwards = _chance_of_the_oldest(steps, ages, np.append(cut, ages[watched.rows].min()))
        if (own := watched.unseen * onwards[:-1]).mean() > chance.mean():
            chance, last, from_new = own, watched.cut[cut == cut.max()], float(onwards[-1])
    if chance.mean() < _NEGLIGIBLE_CHANCE:
        return
    regions = _Regions.of(validation)
    chances = np.bincount(regions.region, chance[regions.steps]) / np.bincount(regions.region)
    assumed = np.nan_to_num(model.at(steps.rows.state[last[:_STEPS_INSPECTED]]))
    least, *_, most = np.nan_to_num(model.facts.spread)
    size = max(float(np.abs(assumed).mean()), (most - least) / 6)
    above = size
    if validation.target.endless and model.bounds.high == np.inf:
        above = size / (1 - from_new) if from_new < 0.5 else np.inf  # most may live for ever
    yield Unseen(
        regions.centers, regions.scale, chances * (chances > _NEGLIGIBLE_CHANCE), size, above
    )


def _chance_of_the_oldest(steps: Steps, ages: Floats, asked: Floats) -> Floats:
    """Of living from the `asked` ages to the greatest seen, discounted, by Kaplan-Meier."""
    start = ages[steps.first_row]
    end = np.where(steps.ended, start, ages[steps.last_row])
    edges = np.linspace(start.min(), end.max(), _AGES)
    # A step counts at each edge that it crosses. What fades is lost before the next one.
    first, last = (np.searchsorted(edges, each, "right") for each in (start, end))
    size = len(edges) + 1
    crossing = np.cumsum(
        np.bincount(first, steps.decay, size) - np.bincount(last, steps.decay, size)
    )
    lost = np.bincount(first, 1 - steps.decay, size)
    kept = np.append(((crossing + 1e-9) / (crossing + lost + 1e-9))[:-1], 1.0)
    return np.asarray(np.cumprod(kept[::-1])[::-1][np.searchsorted(edges, asked, "right")])


def _missed_events(validation: CrossValidation, model: ValueModel) -> Iterator[Unseen]:
    """The next run through a region may be the first of its kind, if such runs are few."""
    steps, top = validation.steps, model.bounds.high
    if not ((validation.is_positive and top < np.inf) or not steps.reward.any()) or not top > 0:
        return
    hits = count_events(steps.reward)
    misses = count_events(top - steps.reward[steps.ended]) if validation.target.endless else np.inf
    above, below = (top / (1 + count) * (count < FEW_EVENTS) for count in (hits, misses))
    if not above + below:
        return
    regions = _Regions.of(validation)
    # A try lasts until the run ends, or for a horizon.
    runs = validation.watched.take(regions.steps)
    horizon = np.floor(validation.target.discount_rate * steps.rows.time[runs.rows])
    visits = np.bincount(np.unique([regions.region, runs.run, horizon], axis=1)[0].astype(np.int64))
    yield Unseen(regions.centers, regions.scale, -np.expm1(-_EVENTS_MISSED / visits), below, above)
