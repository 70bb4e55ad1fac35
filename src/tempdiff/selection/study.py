"""A log made ready for validation: steps grouped by run, cut into folds."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Polynomial, Sample
from ..logs.log import Log
from ..steps import Reading, Rows, Stepper, Steps
from .pace import Pace

_FOLDS = (8, 20)
_HORIZONS_PER_FOLD = 4
_STEPS_INSPECTED = 20_000


@dataclass(frozen=True)
class Study:
    rows: Rows
    steps: Steps
    edges: Ints  # of the folds
    memories: Floats  # of the trace, from 0 up
    sample: Sample
    discount_rate: float
    centred: bool  # the level of V means nothing, as for a relative value
    quadrature_doubt: float  # R may be off by this multiple of its curvature
    threads: int | None

    @property
    def folds(self) -> list[tuple[int, int]]:
        return list(pairwise(self.edges.tolist()))

    @property
    def is_one_story(self) -> bool:
        """Whether the folds are successive stretches of one discounted process."""
        one_episode = self.steps.episode[0] == self.steps.episode[-1]
        return bool(one_episode and self.discount_rate and not self.centred)

    def thinned(self, steps: int) -> "Study":
        """About this many steps, from the start of each fold."""
        if len(self.steps) <= steps:
            return self
        share = steps // len(self.folds)
        parts = [self.steps.between(first, min(stop, first + share)) for first, stop in self.folds]
        edges = np.cumsum([0, *map(len, parts)])
        return replace(self, steps=Steps.join(parts), edges=edges)


def grouped_rows(log: Log) -> Rows:
    rows = Rows.of(log)
    if len(log.episode_labels) == 1 or (rows.episode[1:] >= rows.episode[:-1]).all():
        return rows
    return rows[np.argsort(rows.episode, kind="stable")]


def prepare(
    rows: Rows,
    sample: Sample,
    reading: Reading,
    pace: Pace,
    discount_rate: float,
    centred: bool,
    threads: int | None,
) -> Study:
    steps = Stepper(discount_rate, reading, pace.step).feed(rows, patience=0)
    stretch = (
        1.0 if pace.step or reading.held else _curvature_stretch(steps, rows, sample, discount_rate)
    )
    if stretch != 1:
        steps = replace(steps, reward=steps.reward + (stretch - 1) * steps.curvature)
    duration = float(steps.duration.sum())
    usual = duration / len(steps)
    reach = max(min(pace.horizon, 3 * pace.slow), 4 * usual)
    memories = [0, *np.geomspace(usual, reach, 3), 3 * reach if centred else math.inf]
    folds = int(np.clip(duration / (_HORIZONS_PER_FOLD * reach), *_FOLDS))
    return Study(
        rows=rows,
        steps=steps,
        edges=_fold_edges(steps, folds),
        memories=np.array(memories),
        sample=sample,
        discount_rate=discount_rate,
        centred=centred,
        quadrature_doubt=0.05 + 0.15 * (stretch - 1),
        threads=threads,
    )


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
