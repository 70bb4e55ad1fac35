"""Models as users see them, with scores, summaries, plots and files."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from ..errors import LogError
from ..files import PathLike
from ..logs.chunks import Chunks
from ..logs.log import Log
from ..model import PolicyModel, ValueModel, archive
from ..model.skill import Skill, persistence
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
        """V against realised returns, at rows whose run ends or goes on for five horizons."""
        rows, returns, values = self.forecasts(log)
        if len(returns) == 0 or self.mean is not None:
            raise LogError(
                "no row of this log has a known return: it needs a run that ends or that lasts "
                "five horizons, and a long-run average has none"
            )
        current = persistence(log.reward, rows, self.discount_rate)
        return Skill.of(returns, values, self.facts.level, current)

    def save(self, path: PathLike) -> None:
        archive.write(path, model=self)

    def summary(self) -> str:
        return str(summary.summarise(self))

    def plot(self) -> "Figure":
        """V and its interval along each column of the state."""
        from ..report.plots import profiles  # Matplotlib and Jinja are slow to import

        return profiles(self)

    def report(self, path: PathLike, log: Log | Chunks) -> None:
        """Write one self-contained HTML page about this function and the log that it came from."""
        from ..report.page import write_report

        write_report(path, self, log.sample.log if isinstance(log, Chunks) else log)

    def _repr_html_(self) -> str:
        from ..report.page import notebook_view

        return notebook_view(self)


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
