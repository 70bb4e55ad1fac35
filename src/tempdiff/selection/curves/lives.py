"""Survival from whole lives: a hazard on V, and what the state adds to that.

It takes nothing for granted about the state, but says little about times that no run was watched
for.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from ...arrays import Floats, Ints, sample_indices
from ...bases.hats import along_value
from ...estimation import Estimate
from ...estimation.hazard import Hazard, Lives
from ...model import ValueModel
from ..life_table import LEAST_WATCHED
from ..past.shrinking import OFF, Shrinking
from .blend import blend_ridges
from .watch import FEW_STARTS, Watch

_PENALTIES = np.array(list(product((OFF, 1.0, 0.03), (OFF, 0.1))))  # on the state, and on the hats
_CAUSE_PENALTIES = np.array(list(product((10.0, 0.3, 0.01), (10.0, 0.3, 0.01))))  # state, and time
_STAGES = 16  # the most knots along the time of ending


def with_hazard(model: ValueModel, watch: Watch) -> ValueModel:
    ended = by_hazard(watch)
    return replace(model, curves=watch.curves(model, ended, by_cause(watch, ended)))


def by_hazard(watch: Watch) -> Estimate:
    """The chance of having ended. Solutions are (features, times)."""
    weights = watch.weights * np.count_nonzero(np.bincount(watch.jumps.last)) / watch.weights.sum()
    scales = watch.scale(watch.inputs[:, -1])
    lives = Lives(scales, _lengths(watch), watch.jumps.ended, weights, watch.folds)
    hazard = Hazard.of(lives)
    chances = -np.expm1(-hazard.cumulative(watch.scale(watch.hats.knots), watch.times))

    # V's own part of each feature stands apart, since the hazard should have explained it.
    phi, size = watch.features(watch.inputs[watch.few]), watch.of_state.size
    hats, mixing = phi[:, size:], np.eye(phi.shape[1])
    explained, *_ = np.linalg.lstsq(hats.T @ hats, hats.T @ phi[:, 1:size], 1e-10)
    mixing[size:, 1:size] = -explained
    # A smooth hazard has no drops, so with ties the mean of its errors is made up in full.
    penalties = np.insert(_PENALTIES, 0, 0.0 if len(watch.ties) else OFF, axis=1)
    penalties, table = penalties.repeat([1, size - 1, hats.shape[1]], axis=1), phi @ mixing
    sums = _sums(watch, watch.few, table, _surprises(watch, hazard, lives))
    # Without a fold, what is added starts from that fold's own hazard.
    sums = replace(sums, prior=np.array([watch.on_hats(each) for each in chances - chances[-1]]))
    added = blend_ridges(sums, _pulls(table, penalties), watch.times, watch.threads)
    return added.map(lambda fits: watch.on_hats(chances[-1]) + mixing @ fits)


def by_cause(watch: Watch, ended: Estimate) -> Estimate | None:
    """Curves whose rises are in the ratio of the causes' shares: (features, causes × times).

    Given when a run ended, it does not matter that others were cut before then.
    """
    count, some = len(watch.causes.names), np.flatnonzero(watch.jumps.ended)
    if count < 2:
        return None
    some = some[sample_indices(len(some), FEW_STARTS)]
    phi = watch.features(watch.inputs[some])
    center = np.average(phi, 0, watch.weights[some])
    usual = np.maximum.accumulate(np.clip(center @ ended.value, 0, 1))
    center[0], when = 0.0, np.interp(watch.jumps.duration[some], watch.times, usual)
    stages = along_value(
        when, int(np.clip(np.sqrt(len(np.unique(watch.jumps.last[some]))) / 2, 2, _STAGES))
    )
    table = np.hstack([phi - center, stages(when[:, None])[:, 1:]])
    size, kinds = phi.shape[1], watch.cause(watch.jumps.last[some])
    penalties = np.insert(_CAUSE_PENALTIES, 0, 0.0, axis=1).repeat(
        [1, size - 1, stages.size - 1], 1
    )

    def curves(fits: Floats) -> Floats:
        shares = fits[:, :size, :, None].repeat(len(usual), axis=3)
        shares[:, 0] += (stages(usual[:, None])[:, 1:] @ fits[:, size:]).swapaxes(1, 2)
        shares[:, 0] -= (center @ fits[:, :size])[..., None]
        totals = (shares * np.diff(usual, prepend=0.0)).cumsum(axis=3)
        return np.reshape(totals, (*shares.shape[:2], -1))

    sums = _sums(watch, some, table, np.eye(count)[kinds])
    return blend_ridges(sums, _pulls(table, penalties), np.zeros(1), watch.threads).map(curves)


def _lengths(watch: Watch) -> Floats:
    """An ending that is seen only at the next regular row may have come at any time before."""
    jumps = watch.jumps
    unseen = np.minimum(watch.paths.steps.duration[jumps.last], watch.period) * jumps.ended
    earlier = unseen * np.random.default_rng(0).random(len(unseen))
    return np.asarray(np.maximum(jumps.duration - earlier, 0.0))


def _surprises(watch: Watch, hazard: Hazard, lives: Lives) -> Floats:
    """Whether each of a few had ended by each time, less its chance: S(t) ∫ dM / (S G).

    M is the ending less its hazard, and G the chance of still being watched. So a cut run counts
    for as long as it was seen, and the mean is 0 wherever the hazard is right.
    """
    scales, lengths = lives.means[watch.few], lives.watched[watch.few]
    by_then, at_end = (
        np.minimum(hazard.cumulative(scales, times, slice(-1, None))[0], 30)
        for times in (watch.times, lengths[:, None])
    )
    going = ~lives.ended[watch.few, None] | (lengths[:, None] > watch.times) | (watch.times == 0)
    moves = np.diff(-np.exp(np.minimum(by_then, at_end)) * going, axis=1, prepend=-1.0)
    watched = watch.still_watched.clip(LEAST_WATCHED)
    return np.asarray(np.exp(-by_then) * (moves / watched).cumsum(axis=1))


def _sums(watch: Watch, some: Ints, table: Floats, outcomes: Floats) -> Shrinking:
    weights = watch.weights[some] / watch.weights[some].mean()
    return Shrinking.of(table, outcomes, weights, watch.folds[some], watch.folds[-1] + 1)


def _pulls(table: Floats, penalties: Floats) -> Floats:
    """`penalties` has a row for each candidate, relative to each column's size."""
    sizes = np.mean(table**2, axis=0)
    return np.where(penalties < OFF, penalties * (sizes + 0.1 * np.median(sizes)) + 1e-9, OFF)
