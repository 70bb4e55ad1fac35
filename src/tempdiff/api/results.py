"""Models as users see them, with scores, summaries, plots and files."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from ..files import PathLike
from ..logs.chunks import Chunks
from ..logs.log import Log
from ..model import PolicyModel, ValueModel, archive
from ..model.forecast import ForecastModel
from ..model.scoring import Comparison
from ..model.skill import Skill
from ..model.survival import SurvivalModel
from ..report import policy, summary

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

        write_report(path, self, log.sample.log if isinstance(log, Chunks) else log)

    def _repr_html_(self) -> str:
        from ..report.page import notebook_view

        return notebook_view(self)


class Forecast(ForecastModel):
    __doc__ = ForecastModel.__doc__


class Survival(SurvivalModel):
    __doc__ = SurvivalModel.__doc__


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
