"""What the automatic fit is to make of each state that it tries."""

from dataclasses import replace

from ..model import ValueModel
from ..model.bounds import Bounds
from ..steps import Feed, Target
from .cross_validation import CrossValidation
from .curves.forecast import select_forecast
from .curves.lives import with_hazard
from .curves.survival import with_survival
from .curves.watch import Watch
from .curves.wide import with_forecast
from .fold_sums import FoldSums
from .past.forecaster import Forecaster
from .past.trial import Trial
from .select import select
from .spread.fit import with_spread


class Aim:
    """V, and the spread of returns about it. Other aims have curves over the time ahead."""

    def target(self, asked: Target) -> Target:
        return asked

    def fit(self, feed: Feed, sums: FoldSums, bounds: Bounds) -> ValueModel:
        """On the reading alone, or on a narrow state from the past."""
        return select(feed, sums, bounds)

    def finish(self, model: ValueModel, feed: Feed, validation: CrossValidation) -> ValueModel:
        """The `model` of the reading alone, which is a plain one if it could not be validated."""
        return with_spread(model, validation)

    def extend(self, model: ValueModel, fit: Forecaster, trial: Trial) -> ValueModel:
        """The `model` of a forecaster that has won."""
        return model


class Forecasting(Aim):
    def target(self, asked: Target) -> Target:
        return replace(asked, within=asked.horizon)

    def fit(self, feed: Feed, sums: FoldSums, bounds: Bounds) -> ValueModel:
        return select_forecast(feed, sums, bounds)

    def finish(self, model: ValueModel, feed: Feed, validation: CrossValidation) -> ValueModel:
        return model

    def extend(self, model: ValueModel, fit: Forecaster, trial: Trial) -> ValueModel:
        return with_forecast(model, fit, trial)


class Surviving(Aim):
    """V is the mean life, which says which states are alike."""

    def fit(self, feed: Feed, sums: FoldSums, bounds: Bounds) -> ValueModel:
        return with_survival(select(feed, sums, bounds), feed, sums)

    def finish(self, model: ValueModel, feed: Feed, validation: CrossValidation) -> ValueModel:
        if model.curves or model.never_ending is not None:
            return model
        return with_hazard(model, Watch.of(model, feed, validation, None))

    def extend(self, model: ValueModel, fit: Forecaster, trial: Trial) -> ValueModel:
        return with_hazard(model, Watch.of_forecaster(fit, trial.validation.workers.threads))


VALUE = Aim()
