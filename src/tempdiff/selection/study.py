"""A log made ready for validation: steps grouped by run, cut into folds."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..arrays import Floats, Ints, sample_indices
from ..bases import Polynomial, Sample
from ..cluster import Workers
from ..steps import Rows, Steps
from ..steps.returns import realised_returns
from .pace import Pace

_FOLDS = (8, 20)
_HORIZONS_PER_FOLD = 4
_STEPS_INSPECTED = 20_000
_FENCES, _MARGIN = (0.25, 1.0), 0.15  # as shares of a column's range


@dataclass(frozen=True)
class KnownReturns:
    """A sample of the rows whose returns were seen, with the fold that each is in."""

    rows: Ints
    returns: Floats
    folds: Ints


@dataclass(frozen=True)
class Study:
    rows: Rows
    steps: Steps
    edges: Ints  # of the folds
    known_returns: KnownReturns
    memories: Floats  # of the trace, from 0 up
    sample: Sample
    box: tuple[Floats, Floats]  # outliers have been moved to its edge
    discount_rate: float
    centred: bool  # the level of V means nothing, as for a relative value
    is_one_story: bool  # the folds are successive stretches of time, with a discount
    quadrature_doubt: float  # R may be off by this multiple of its curvature
    workers: Workers

    @property
    def folds(self) -> list[tuple[int, int]]:
        return list(pairwise(self.edges.tolist()))

    def thinned(self, steps: int) -> "Study":
        """About this many steps, from the start of each fold."""
        if len(self.steps) <= steps:
            return self
        share = steps // len(self.folds)
        parts = [np.arange(first, min(stop, first + share)) for first, stop in self.folds]
        edges = np.cumsum([0, *map(len, parts)])
        return replace(self, steps=self.steps.take(np.concatenate(parts)), edges=edges)


def prepare(
    rows: Rows,
    steps: Steps,
    sample: Sample,
    pace: Pace,
    discount_rate: float,
    centred: bool,
    workers: Workers,
) -> Study:
    low, high = _box(steps.states, sample.labelled)
    if np.any(steps.states < low) or np.any(steps.states > high):
        rows = replace(rows, state=np.clip(rows.state, low, high))
        steps = replace(steps, states=np.clip(steps.states, low, high))
        sample = replace(sample, states=np.clip(sample.states, low, high))
    stretch = 1.0
    if not pace.step:
        stretch = _curvature_stretch(steps, rows, sample, discount_rate)
        steps = replace(steps, reward=steps.reward + (stretch - 1) * steps.curvature)
    complete, returns = realised_returns(steps)
    some = sample_indices(len(complete), _STEPS_INSPECTED)
    scored, scored_rows = complete[some], steps.first_row[complete[some]]

    duration = float(steps.duration.sum())
    usual = duration / len(steps)
    reach = max(min(pace.horizon, 3 * pace.slow), 4 * usual)
    span, time = float(np.ptp(rows.time)), rows.time[steps.first_row]
    # Long runs on one clock may share their shocks, so only a stretch of time can be held out.
    fleet = duration > 1.5 * span and span >= _FOLDS[0] * _HORIZONS_PER_FOLD * reach
    folds = int(np.clip((span if fleet else duration) / (_HORIZONS_PER_FOLD * reach), *_FOLDS))
    if fleet:
        fold = np.searchsorted(np.quantile(time, np.arange(1, folds) / folds), time)
        order = np.argsort(fold, kind="stable")
        steps, scored = steps.take(order), np.argsort(order)[scored]
        edges = np.unique(np.searchsorted(fold[order], np.arange(folds + 1)))
    else:
        edges = _fold_edges(steps, folds)
    in_order = fleet or steps.episode[0] == steps.episode[-1]
    return Study(
        rows=rows,
        steps=steps,
        edges=edges,
        known_returns=KnownReturns(
            scored_rows, returns[some], edges.searchsorted(scored, "right") - 1
        ),
        memories=np.array([0, *np.geomspace(usual, reach, 3), 3 * reach if centred else math.inf]),
        sample=sample,
        box=(low, high),
        discount_rate=discount_rate,
        centred=centred,
        is_one_story=bool(in_order and discount_rate and not centred),
        quadrature_doubt=0.05 + 0.15 * (stretch - 1),
        workers=workers,
    )


def _box(states: Floats, labelled: list[int]) -> tuple[Floats, Floats]:
    """Each column's range, but for a few values that are far beyond the rest.

    An excursion that lasts is more likely to be real than a lone reading, and may go further.
    """
    ordered = np.sort(states[sample_indices(len(states), _STEPS_INSPECTED)], axis=0)
    few = max(len(ordered) // 1000, 2)
    width = ordered[-1 - few] - ordered[few]
    width[(width == 0) | np.isin(np.arange(len(width)), labelled)] = np.inf

    def limit(values: Floats, usual: float, width: float) -> float:
        lasting = np.minimum(values[1:], values[:-1]).max()
        fence = np.clip(lasting, usual + _FENCES[0] * width, usual + _FENCES[1] * width)
        return float(min(values.max(), fence + _MARGIN * width))

    low = [-limit(*each) for each in zip(-states.T, -ordered[few], width, strict=True)]
    high = [limit(*each) for each in zip(states.T, ordered[-1 - few], width, strict=True)]
    return np.array(low), np.array(high)


def _fold_edges(steps: Steps, folds: int) -> Ints:
    """Even shares of the steps, cut between runs wherever a run begins nearby."""
    edges = np.arange(folds + 1) * len(steps) // folds
    begins = np.append(np.flatnonzero(steps.fresh), len(steps))
    following = begins[np.searchsorted(begins, edges)]
    return np.where(following - edges < len(steps) // folds // 2, following, edges)


def _curvature_stretch(steps: Steps, rows: Rows, sample: Sample, discount_rate: float) -> float:
    """How much more the expected reward bends between coarse rows than a parabola shows.

    If it decays by a share q from row to row, the answer is exact. q is the ratio of its
    expected second difference to its first, which regressions on the state reveal.
    """
    steps = steps.between(0, min(len(steps), _STEPS_INSPECTED))
    if not steps.curvature.any() or sample.dimension > 50:
        return 1.0
    held = (
        -np.expm1(-discount_rate * steps.duration) / discount_rate
        if discount_rate
        else steps.duration
    )
    rise = steps.reward - steps.curvature - held * rows.reward[steps.first_row]
    basis = Polynomial(2 if sample.dimension < 7 else 1)
    features = basis.place(sample)(steps.states[steps.start])
    parts = np.column_stack([rise * (steps.curvature != 0), steps.curvature])
    projected = features.T @ parts
    products = projected.T @ np.linalg.lstsq(features.T @ features, projected)[0]
    if not products[0, 0] > 0:
        return 1.0
    q = float(np.clip(6 * products[0, 1] / products[0, 0], 1e-3, 0.9))
    return 12 * (1 - q / 2 + q / math.log1p(-q)) / q**2
