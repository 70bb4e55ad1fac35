"""What `predict` is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..logs.columns import Code
from ..logs.tables import Table


@dataclass(frozen=True)
class Job:
    source: str | Table
    keep: Sequence[str] = ()
    level: float = 0.95
    missing: Sequence[Code] | None = None  # by default, the model's
    decimal: str | None = None
    last: bool = False  # only the last row of each run that has not ended
    observed_until: str | None = None
    history: bool | None = None  # by default, unless the file is too long to load
    within: Sequence[str] = ()  # times ahead, as they were typed
    quantiles: Sequence[float] = ()
    notes: list[str] = field(default_factory=list)  # for the user, about the file as a whole
