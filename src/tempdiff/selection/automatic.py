"""The automatic fit: choose the step, the features, z and the penalty from the log itself."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats
from ..bases import Features, Indicator, Polynomial, Sample
from ..bases.confined import Confined
from ..learners import CTLSTD
from ..logs.log import Log
from ..moments import Equation
from ..steps import Rows
from ..threads import serial_blas
from ..value import ValueFunction
from ..value.bounds import Bounds
from ..value.skill import Validation
from .choice import PLAIN, Blend, Chooser
from .dictionary import build_dictionary, is_tabular
from .held_out import sampled_returns, with_held_out_scores
from .pace import measure_pace
from .smoothing import choose_history
from .study import Study, grouped_rows, prepare

_FEWEST_STEPS, _FEWEST_ENDINGS = 50, 5
_MOST_COLUMNS, _MOST_CATEGORIES = 48, 256
_PILOT_STEPS = 40_000
_MARGIN = 0.1  # curves go on for this share of a column's range beyond the data


@dataclass(frozen=True)
class AutomaticFit:
    discount_rate: float
    average: bool = False
    threads: int | None = None

    def __call__(self, log: Log, history: bool = False) -> ValueFunction:
        with serial_blas():
            plain, study = self._survey(log)
            chosen = (
                choose_history(study, log.columns, _numeric(study)) if history and study else None
            )
            if chosen:
                smoothed = copy.copy(log)
                smoothed.state, smoothed.columns = chosen.states(Rows.of(log)), chosen.columns
                plain, study = self._survey(smoothed)
                plain = replace(plain, history=chosen)
            value = self._select(plain, study) if study else plain
        return value.surveyed(Sample.of(smoothed if chosen else log).subset)

    def _survey(self, log: Log) -> tuple[ValueFunction, Study | None]:
        """A plain fit, which checks and describes the log, and a study if it is long enough."""
        rows, sample = grouped_rows(log), Sample.of(log)
        pace = measure_pace(rows, sample.labelled, self.discount_rate)
        learner = CTLSTD(
            Indicator() if is_tabular(sample) else Polynomial(1),
            horizon=None
            if self.average
            else math.inf
            if not self.discount_rate
            else 1 / self.discount_rate,
            average=self.average,
            step=pace.step,
            threads=self.threads,
            time_unit=log.timebase.unit,
        )
        plain = learner.fit(log).value
        if not self.average:
            plain = replace(plain, bounds=Bounds.of(rows, self.discount_rate))
        categories = sum(map(len, log.columns.categories.values()))
        if (
            plain.facts.steps < _FEWEST_STEPS
            or categories > _MOST_CATEGORIES
            or plain.never_ending is not None
        ):
            return plain, None
        rate = self.discount_rate
        if self.average:  # a relative value is V at a very long horizon, less its level
            rate, rows = (
                0.1 / plain.facts.duration,
                replace(rows, reward=rows.reward - (plain.mean or 0.0)),
            )
        study = prepare(rows, sample, plain.reading, pace, rate, self.average, self.threads)
        endings = np.add.reduceat(study.steps.decay == 0, study.edges[:-1], dtype=np.int64)
        return plain, study if rate or np.count_nonzero(endings) >= _FEWEST_ENDINGS else None

    def _select(self, plain: ValueFunction, study: Study) -> ValueFunction:
        numeric = _numeric(study)
        metric = _bending(study, numeric) if len(numeric) > 1 else np.eye(study.sample.dimension)
        chooser = Chooser(build_dictionary(study.sample, numeric, metric), study)
        blend = chooser.without_luck(chooser.blend())
        features, coefficients, deviations = (
            chooser.dictionary.features,
            blend.fit[-1].copy(),
            blend.deviations(),
        )
        validation = _describe(study, blend, chooser.judge != PLAIN)
        if self.average:
            mean = _time_average(features, study)
            coefficients[0], deviations[0] = (
                -mean[1:] @ coefficients[1:],
                -mean[1:] @ deviations[1:],
            )
        else:
            validation = with_held_out_scores(validation, study, features, blend.fit, plain.bounds)

        states = study.steps.states
        low, high = np.array([(column.min(), column.max()) for column in states.T]).T
        margin = _MARGIN * (high - low)
        slope = features.slope(study.sample.center[None], chooser.plane())[0]
        # Beyond the data V is a plane, whose slope is as uncertain as it is large.
        deviations = np.pad(deviations, ((0, 1), (0, 1)))
        deviations[-1, -1] = 1.0
        unused = {
            name: "too weakly related to the returns, among so many"
            for k, name in enumerate(study.sample.names)
            if k not in (*numeric, *study.sample.labelled)
        }
        return replace(
            plain,
            features=Confined(features, low - margin, high + margin, slope),
            coefficients=np.append(coefficients, 1.0),
            deviations=deviations,
            validation=validation,
            facts=replace(
                plain.facts,
                method="automatic",
                basis=next(iter(blend.shares)),
                unused_columns=unused | plain.facts.unused_columns,
            ),
        )


def _numeric(study: Study) -> list[int]:
    """The columns of numbers that vary or, if there are too many, those most tied to returns."""
    sample = study.sample
    columns = [k for k in range(sample.dimension) if k not in (*sample.useless, *sample.labelled)]
    if len(columns) <= _MOST_COLUMNS:
        return columns
    states, returns, _, _ = sampled_returns(study)
    if len(returns) < _FEWEST_STEPS:
        states, returns = study.rows.state[study.steps.first_row], study.steps.reward
    standard, returns = sample.standardise(states)[:, columns], returns - returns.mean()
    strength = (returns @ standard) ** 2 + (returns @ standard**2) ** 2 / 2
    return sorted(columns[k] for k in np.argsort(-strength)[:_MOST_COLUMNS])


def _bending(study: Study, numeric: list[int]) -> Floats:
    """How the gradients of a pilot V and of the reward vary, which shows the directions to use."""
    sample = study.sample
    pilot = Chooser(build_dictionary(sample, numeric, None), study.thinned(_PILOT_STEPS))
    metric = 1e-9 * np.eye(sample.dimension)
    for weight, fit in ((1.0, pilot.blend().fit), (0.5, pilot.solver.reward)):
        features, states = pilot.dictionary.features, sample.subset[::4].copy()
        slopes = features.slope(states, fit[-1]) * sample.scale
        mean = slopes.mean(axis=0)
        # A steady slope is held by the linear features, so it counts for less.
        outer = slopes.T @ slopes / len(slopes) - 0.7 * np.outer(mean, mean)
        if np.trace(outer) > 1e-10 * np.mean(features.combine(states, fit[-1]) ** 2):
            metric += weight * outer / np.trace(outer)
    return metric


def _time_average(features: Features, study: Study) -> Floats:
    equation, steps = Equation(features), study.steps
    total = sum(
        tile.duration @ equation.terms(tile).features for tile in steps.tiles(features.tile)
    )
    return np.asarray(total / steps.duration.sum())


def _describe(study: Study, blend: Blend, incomplete: bool) -> Validation:
    return Validation(
        shares=blend.shares,
        step=float(study.steps.duration.mean()),
        memory=float(study.memories[blend.leading.memory]),
        state_looks_incomplete=incomplete,
        trust_in_drift=blend.trust_in_drift,
        folds=len(study.folds),
    )
