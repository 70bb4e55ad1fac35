"""Models as users see them, with scores, summaries, plots and files."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from ..files import PathLike
from ..logs.chunks import Chunks
from ..logs.log import Log
from ..model import PolicyModel, ValueModel, archive
from ..model.brier import Brier
from ..model.by_time import ByTime
from ..model.forecast import ForecastModel
from ..model.scoring import Comparison
from ..model.skill import Skill
from ..model.survival import SurvivalModel
from ..report import policy, summary
from ..report.by_time import Account
from ..report.forecast import ForecastAccount
from ..report.survival import SurvivalAccount
from ..report.words import count, duration

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ValueFunction(ValueModel):
    __doc__ = ValueModel.__doc__

    @classmethod
    def around(cls, model: ValueModel) -> Self:
        return cls(**vars(model))

    def score(self, log: Log) -> float:
        """The skill against the training log's mean, on this log's returns. See `skill`."""
        return self.skill(log).against_mean

    def skill(self, log: Log) -> Skill:
        """V against this log's returns. Those of cut runs are completed from the log itself."""
        return Comparison.of([self], [log]).skill(0)

    def save(self, path: PathLike) -> None:
        archive.write(path, model=self)

    def summary(self) -> str:
        return str(summary.summarise(self, with_tables=False))

    def plot(self) -> "Figure":
        """The mean of V, and its interval, over the rows with each reading of each column.

        It is the value of the reading alone, even if the model also uses the past.
        """
        from ..report.plots import profiles  # Matplotlib and Jinja are slow to import

        return profiles(self)

    def report(self, path: PathLike, log: Log | Chunks) -> None:
        """Write one self-contained HTML page about this function and the log that it came from."""
        from ..report.page import write_report

        write_report(path, self, _in_memory(log))

    def _repr_html_(self) -> str:
        from ..report.page import notebook_view

        return notebook_view(summary.summarise(self))


class _Curves(ByTime):
    """What a forecast and survival curves both have."""

    def save(self, path: PathLike) -> None:
        archive.write(path, model=self)

    def summary(self) -> str:
        return str(account_of(self).summary([]))

    def plot(self) -> "Figure":
        """The curves of a few typical states, with their intervals.

        They are those of the reading alone, even if the model also uses the past.
        """
        from ..report.plots import curves

        return curves(account_of(self))

    def report(self, path: PathLike, log: Log | Chunks) -> None:
        """Write one self-contained HTML page about this model and the log that it came from."""
        from ..report.page import write_curves_report

        write_curves_report(path, account_of(self, log))

    def _repr_html_(self) -> str:
        from ..report.page import notebook_view

        account = account_of(self)
        return notebook_view(account.summary(account.examples()))


class Forecast(ForecastModel, _Curves):
    __doc__ = ForecastModel.__doc__

    def score(self, log: Log) -> float:
        """The skill against the training log's mean, on this log's totals. See `skill`."""
        return self.skill(log).against_mean

    def skill(self, log: Log) -> Skill:
        """The total over the whole window, against what followed each row of this log."""
        return Comparison.of([self.value], [log], self.within).skill(0)

    def __repr__(self) -> str:
        value = self.value
        return (
            f"Forecast(state {list(value.columns.state)}, within {duration(self.within, value)}, "
            f"{count(value.facts.rows, 'row')})"
        )


class Survival(SurvivalModel, _Curves):
    __doc__ = SurvivalModel.__doc__

    def score(self, log: Log) -> float:
        """The skill against a Kaplan-Meier curve, on this log's lives. See `skill`."""
        return self.skill(log).against_mean

    def skill(self, log: Log) -> Skill:
        """The squared error is the integrated Brier score, with cut runs allowed for.

        The mean is this log's Kaplan-Meier curve, which ignores the state.
        """
        return Brier.of([self], [log]).skill(0)

    def __repr__(self) -> str:
        facts, causes = self.value.facts, f", causes {list(self.causes)}" * bool(self.causes)
        return (
            f"Survival(state {list(self.value.columns.state)}{causes}, "
            f"{facts.endings:,} of {count(facts.runs, 'run')} ended)"
        )


def account_of(model: ByTime, log: Log | Chunks | None = None) -> Account[Any]:
    rows = None if log is None else _in_memory(log)
    if isinstance(model, ForecastModel):
        return ForecastAccount(model, rows)
    assert isinstance(model, SurvivalModel)
    return SurvivalAccount(model, rows)


def _in_memory(log: Log | Chunks) -> Log:
    return log.sample.log if isinstance(log, Chunks) else log


@dataclass(frozen=True, eq=False, repr=False)
class Policy(PolicyModel):
    __doc__ = PolicyModel.__doc__

    value: ValueFunction

    @classmethod
    def around(cls, model: PolicyModel) -> Self:
        return cls(**vars(replace(model, value=ValueFunction.around(model.value))))

    def save(self, path: PathLike) -> None:
        archive.write(path, model=self)

    def summary(self) -> str:
        return str(policy.summarise(self))
