"""The automatic fit: choose the step, the features, z and the penalty from the log itself."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Floats
from ..bases import Basis, Features, Indicator, Polynomial, Sample
from ..bases.confined import Confined
from ..cluster import Workers
from ..learners import CTLSTD
from ..logs.chunks import Chunks
from ..logs.log import Log
from ..moments import Equation
from ..steps import Rows, Stepper
from ..threads import serial_blas
from ..value import ValueFunction
from ..value.bounds import Bounds
from ..value.skill import Validation
from . import dynamics
from .blend import blend_candidates, without_luck
from .dictionary import build_dictionary, count_states
from .directions import bending, numeric_columns
from .evidence import Evidence
from .gathering import RecordingLearner, grouped_rows
from .held_out import with_held_out_scores
from .judge import choose_judge
from .pace import measure_pace
from .shapes import shape_of
from .smoothing import choose_history
from .solver import PLAIN, RETURNS, Instrument
from .study import Study, prepare

_FEWEST_STEPS, _FEWEST_ENDINGS, _MOST_CATEGORIES = 40, 5, 256
_FEW_STATES = 64


@dataclass(frozen=True)
class AutomaticFit:
    discount_rate: float
    average: bool = False
    workers: Workers = field(default_factory=Workers)

    def __call__(self, source: Log | Chunks, history: bool = False) -> ValueFunction:
        with serial_blas():
            value, study = self._survey(source, keep_rows=history)
            if history and study and isinstance(source, Log):
                chosen = choose_history(study, source, numeric_columns(study))
                if chosen:
                    states = chosen.states(Rows.of(source))
                    value, study = self._survey(
                        source.changed(state=states, columns=chosen.columns)
                    )
                    value = replace(value, history=chosen)
            return self._select(value, study) if study else value

    def _survey(
        self, source: Log | Chunks, keep_rows: bool = False
    ) -> tuple[ValueFunction, Study | None]:
        """A plain fit, which checks and describes the log, and a study if one can be made."""
        log = source if isinstance(source, Log) else source.digest.log
        total = len(source) if isinstance(source, Log) else source.digest.rows
        rows, sample = grouped_rows(log), Sample.of(log)
        pace = measure_pace(rows, sample.labelled, self.discount_rate, total)
        recorded = isinstance(source, Chunks) or (pace.step > 0 and not keep_rows)
        learner = (RecordingLearner if recorded else CTLSTD)(
            _plain_basis(sample),
            discount_rate=None if self.average else self.discount_rate,
            average=self.average,
            step=pace.step,
            threads=self.workers.threads,
            time_unit=log.timebase.unit,
        )
        plain = learner.fit(source).value
        if not self.average:
            plain = replace(plain, bounds=Bounds.of(rows, self.discount_rate))
        plain = plain.surveyed(sample.subset)

        if plain.never_ending is not None:
            obstacle = "some states never end"
        elif plain.facts.steps < _FEWEST_STEPS:
            obstacle = f"the log has under {_FEWEST_STEPS} steps"
        elif sum(map(len, log.columns.categories.values())) > _MOST_CATEGORIES:
            obstacle = f"there are over {_MOST_CATEGORIES} categories"
        else:
            rate = self.discount_rate
            if isinstance(learner, RecordingLearner):
                rows, steps = learner.record.grouped()
            else:
                steps = Stepper(rate, plain.reading, pace.step).feed(rows, patience=0)
            if (
                plain.mean is not None
            ):  # a relative value is V at a very long horizon, less its level
                rate = 0.1 / plain.facts.duration
                rows = replace(rows, reward=rows.reward - plain.mean)
                decay = steps.decay * np.exp(-rate * steps.duration)
                steps = replace(
                    steps, reward=steps.reward - plain.mean * steps.duration, decay=decay
                )
            study = prepare(rows, steps, sample, pace, rate, self.average, self.workers)
            endings = np.add.reduceat(study.steps.decay == 0, study.edges[:-1], dtype=np.int64)
            if rate or np.count_nonzero(endings) >= _FEWEST_ENDINGS:
                return plain, study
            obstacle = "too few runs end"
        return replace(plain, facts=replace(plain.facts, unvalidated_because=obstacle)), None

    def _select(self, plain: ValueFunction, study: Study) -> ValueFunction:
        sample, numeric = study.sample, numeric_columns(study)
        evidence = Evidence(build_dictionary(sample, numeric, bending(study, numeric)), study)
        # Running means stand in for what is hidden, but hardly ever complete the state.
        judge = RETURNS if plain.history else choose_judge(evidence)
        blend = blend_candidates(evidence, judge, evidence.solver)
        smooth = not sample.categorical and count_states(sample) > _FEW_STATES
        if judge == PLAIN and smooth and sample.dimension <= dynamics.MAX_COLUMNS:
            blend = without_luck(evidence, blend)

        features, deviations = evidence.dictionary.features, blend.deviations()
        coefficients = blend.fit[-1].copy()
        validation = Validation(
            shares=blend.shares,
            step=float(study.steps.duration.mean()),
            memory=float(study.memories[blend.leading.memory]),
            state_looks_incomplete=judge != PLAIN,
            trust_in_drift=blend.trust_in_drift,
            folds=len(study.folds),
        )
        if self.average:
            mean = _time_average(features, study)[1:]
            coefficients[0], deviations[0] = -mean @ coefficients[1:], -mean @ deviations[1:]
        else:
            validation = with_held_out_scores(validation, study, features, blend.fit, plain.bounds)

        confined = _confine(evidence, judge)
        unused = {
            name: "among the least related to the returns, of very many"
            for k, name in enumerate(sample.names)
            if k not in (*numeric, *sample.labelled)
        }
        unused |= plain.facts.unused_columns
        value = replace(
            plain,
            features=confined,
            coefficients=confined.extend(coefficients),
            deviations=confined.extend_deviations(deviations),
            support=plain.support.within(confined.low, confined.high),
            validation=validation,
            facts=replace(
                plain.facts,
                method="automatic",
                basis=next(iter(blend.shares)),
                unused_columns=unused,
            ),
        )
        return value.surveyed(sample.subset)


def _confine(evidence: Evidence, judge: Instrument) -> Confined:
    """Curves go on for some way past the data, less if it may drift, and then V is a plane."""
    (low, high), dictionary = evidence.study.box, evidence.dictionary
    margin = (0.1 if judge == RETURNS else 0.3) * (high - low)
    plane = evidence.solver.solve(judge, shape_of(dictionary.groups, False, linear=1e-4))[-1]
    tilt = dictionary.features.slope(evidence.study.sample.center[None], plane)[0]
    return Confined(dictionary.features, low - margin, high + margin, tilt)


def _plain_basis(sample: Sample) -> Basis:
    """What a log that cannot be validated gets, and so what it can bear."""
    if count_states(sample) <= _FEW_STATES:
        return Indicator()
    quadratics = math.comb(sample.dimension + 2, 2)
    return Polynomial(2 if quadratics <= min(len(sample.states) / 5, 30) else 1)


def _time_average(features: Features, study: Study) -> Floats:
    equation, steps = Equation(features), study.steps
    sums = (tile.duration @ equation.terms(tile).features for tile in steps.tiles(features.tile))
    return np.asarray(sum(sums) / steps.duration.sum())
