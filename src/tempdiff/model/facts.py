"""How a model was learned, and from what."""

from dataclasses import dataclass, field

from ..estimation import Instrument
from ..steps import Feed, Gaps
from .units import paid_as

STEPLESS = ("alone in its run", "terminal, with no run leading to it")


@dataclass(frozen=True)
class Facts:
    method: str
    basis: str
    rows: int
    runs: int
    steps: int
    duration: float
    outages: int
    endings: int
    instrument: Instrument | None = None  # a model of format 1 does not say
    gaps: Gaps | None = None  # nor this
    shared_memories: float | None = None  # see `FoldedSteps`
    spread: tuple[float, ...] = ()  # the 5th, 50th and 95th percentiles of V over the rows
    level: float = 0.0  # and its mean
    never_ending: float = 0.0  # the share of rows whose state has no value for that reason
    beyond_warm_up: float = 0.0  # the share of rows outside the range that placed the basis
    left_out: dict[str, int] = field(default_factory=dict)
    unvalidated_because: str | None = None  # why the automatic fit made do with a plain one
    dead_ends: tuple[str, ...] = ()  # categories that were reached, but never left
    unused_columns: dict[str, str] = field(default_factory=dict)
    paid_as: str = "rate"  # see `units.paid_as`
    filled_cells: int = 0  # blank readings

    @property
    def share_cut(self) -> float:
        """Of the time that elapsed within runs."""
        cut = self.gaps.time_cut if self.gaps else 0.0
        return cut / (cut + self.duration) if cut > 0 and self.duration >= 0 else 0.0

    @classmethod
    def of(
        cls, feed: Feed, method: str, basis: str, instrument: Instrument, unused: dict[str, str]
    ) -> "Facts":
        buffer, survey, outages = feed.buffer, feed.survey, feed.stepper.outages
        repeated = max(survey.terminal_rows - survey.endings, 0)
        alone = buffer.runs + outages - survey.runs_begun - repeated
        stepless = {why: n for why, n in zip(STEPLESS, (alone, repeated), strict=True) if n > 0}
        return cls(
            method,
            basis,
            rows=buffer.received,
            runs=buffer.runs - repeated,
            steps=survey.steps,
            duration=survey.duration,
            outages=outages,
            endings=survey.endings,
            instrument=instrument,
            gaps=feed.stepper.gaps,
            left_out=buffer.left_out | stepless,
            dead_ends=sum(survey.labels(feed.columns, left=False).values(), ()),
            unused_columns=unused,
            paid_as=paid_as(survey, feed.columns),
            filled_cells=feed.filled_cells,
        )
