"""The fits that compete on the cases: to the reading alone, and the two kinds that use the past."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, sample_indices
from ...model import ValueModel
from ...model.bounds import Bounds
from ...model.margins import Margins
from ...model.support import Support
from ...steps import Feed, Filter, Rows, Survey
from ...steps.past.cycles import Profile
from ...steps.past.filter import Block
from ..cross_validation import CrossValidation
from ..fold_sums import FoldSums
from ..latent import allowing_for_filter
from ..select import fold_sums
from .cases import Cases
from .forecaster import Forecaster

Reader = Callable[[Filter], tuple[Feed, CrossValidation]]
Fitter = Callable[[Feed, FoldSums, Bounds], ValueModel]
_STATES_SURVEYED = 200


@dataclass(frozen=True, eq=False)
class Contender:
    model: ValueModel
    table: Floats  # at the cases' rows: the filter's columns, before any readout
    without: Floats  # for each case, coefficients that never saw its fold
    at_start: Floats  # its forecast by those
    at_cut: Floats
    forecaster: Forecaster | None = None

    @classmethod
    def of(cls, model: ValueModel, validation: CrossValidation, cases: Cases) -> "Contender":
        """A model's first deviations are its replicates without each of the validation's folds."""
        assert model.deviations is not None
        filter, count = model.filter, len(validation.folded.spans)
        table = cases.rows(replace(filter, readout=None)).state if filter else cases.plain.state
        states = filter.read_out(table) if filter else table
        moves = model.deviations[:, :count] * np.sqrt(count / max(count - 1, 1))
        fits, folds = model.coefficients[:, None] + moves, cases.folds_in(validation)
        values = model.combine(states, fits)
        at_start, at_cut = (
            model.bounds.clip(values[rows, folds], states[rows])
            for rows in (cases.returns.rows, cases.returns.cut)
        )
        return cls(model, table, fits.T[folds], at_start, at_cut)

    @property
    def is_narrow(self) -> bool:
        return self.forecaster is None

    @property
    def may_be_stationary(self) -> bool:
        return self.forecaster is None or self.forecaster.share_of_levels > 0.5

    @property
    def filter(self) -> Filter:
        assert self.model.filter is not None
        return self.model.filter


def forecasting(alone: ValueModel, cases: Cases, fit: Forecaster) -> Contender:
    """Linear terms and trees, on all that a filter gives."""
    assert alone.validation is not None
    rows, filter = fit.rows, _seeded(fit.filter, fit.rows, cases.feed.buffer.timebase.start)
    some = rows.state[sample_indices(len(rows), _STATES_SURVEYED)]
    survey = Survey(rows.state.min(axis=0), rows.state.max(axis=0), some, np.empty(0), ())
    model = replace(
        alone,
        features=fit.features,
        coefficients=fit.estimate.value,
        deviations=fit.estimate.deviations,
        columns=filter.columns,
        filter=filter,
        curves=None,
        support=Support.of(survey, filter.columns),
        validation=replace(alone.validation, shares=fit.shares, folds=fit.estimate.folds),
    )
    # Rows with a payoff are drawn too often to be typical.
    typical = cases.returns.rows[rows.payoff[cases.returns.rows] == 0]
    typical = typical if len(typical) else cases.returns.rows
    model = _as_past(model, alone).surveyed(rows.state[typical[sample_indices(len(typical), 2000)]])
    cuts, places = np.unique(cases.returns.cut, return_inverse=True)
    at_start, at_cut = model.bounds.clip(fit.held_out, rows.state), model.at(rows.state[cuts])
    return Contender(model, rows.state, fit.without[cases.folds], at_start, at_cut[places], fit)


def _seeded(filter: Filter, rows: Rows, start: float) -> Filter:
    """A later log need not learn each cycle afresh. The fit had to, or it would have seen ahead."""
    table = np.zeros((len(rows), len(filter.names)))
    table[:, filter.kept] = rows.state
    block = Block(rows.time, start, rows.episode, table)
    parts = (part.seeded(block) if isinstance(part, Profile) else part for part in filter.parts)
    return replace(filter, parts=tuple(parts))


def filtering(
    alone: ValueModel, cases: Cases, filter: Filter, read: Reader, fit: Fitter
) -> Contender:
    """The automatic fit itself, on a narrow state."""
    feed, validation = read(filter)
    model = allowing_for_filter(
        fit(feed, fold_sums(feed, validation), Bounds(*alone.bounds.certain()))
    )
    return Contender.of(_as_past(model, alone), validation, cases)


def _as_past(model: ValueModel, alone: ValueModel) -> ValueModel:
    """A drifting reward may leave the range that it had, so only its sign bounds V."""
    return replace(
        model,
        bounds=Bounds(*alone.bounds.certain(), exhaustive=True),
        margins=alone.margins and Margins(alone.margins.in_ratio, ()),
        support=replace(model.support, sample=None),
        filler=None,
    )
