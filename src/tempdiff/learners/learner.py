"""The interface that all learners share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from ..arrays import Floats
from ..bases import Features, Sample, as_basis
from ..bases.basis import Placed, require_count
from ..cluster import Workers, connected
from ..errors import LogError
from ..logs.categories import is_missing
from ..logs.chunks import Chunks
from ..logs.columns import MAX_MAGNITUDE, numbers
from ..logs.log import Log, Provenance, labelled_row
from ..logs.times import Duration, Timebase, rate_of_discount, read_times
from ..moments import Equation, Traces
from ..steps import Stepper, choose_reading
from ..threads import serial_blas
from ..value import ValueFunction
from ..value.support import Survey
from .algorithm import Algorithm
from .inbox import Inbox
from .session import BLOCK_ROWS, Session

_SEQUENCES = (list, tuple)
_WARM_UP_STEPS = 1024


@dataclass(eq=False)
class Learner(ABC):
    """Learns V online, in memory that does not grow with the number of rows.

    Args:
        basis: a basis, or a function from (n, d) states to (n, m) features.
        horizon, discount_rate: give one; each is the other's inverse.
        average: learn the long-run average reward, `mean`, and the relative value instead.
        trace: the memory of the eligibility trace.
        step: join rows into steps about this long.
        half_life: forget old steps at this pace.
        initial: the starting V, as a number, a function of states, or coefficients.
        threads: by default one for each core. The result does not depend on it.
        time_unit, reward_held, max_gap: as in `Log`, whose own settings they override.

    Scales, centres and the reading of gaps come from the whole log in `fit`, and from the first
    16,384 rows in `partial_fit` and `update`. `basis.fit(states)` fixes the first two yourself.
    That warm-up doubles until 1,024 of its rows have a next row in their run.
    """

    method: ClassVar[str]
    sums_blocks: ClassVar[bool] = False

    basis: Any
    _: KW_ONLY
    horizon: Duration | None = None
    discount_rate: float | None = None
    average: bool = False
    trace: Duration | None = None
    step: Duration | None = None
    half_life: Duration | None = None
    initial: Any = None
    threads: int | None = None
    time_unit: str | None = None
    reward_held: bool | None = None
    max_gap: Duration | None = None

    _inbox: Inbox | None = field(default=None, init=False, repr=False)
    _session: Session | None = field(default=None, init=False, repr=False)
    _snapshot: ValueFunction | None = field(default=None, init=False, repr=False)
    _warm_up_rows: int = field(default=BLOCK_ROWS, init=False, repr=False)

    def __post_init__(self) -> None:
        self.basis = as_basis(self.basis)
        self.rate_for(Timebase(declared_unit="s"))
        if self.threads is not None:
            require_count(self.threads, "threads", 1)

    @abstractmethod
    def _algorithm(
        self, equation: Equation, traces: Traces | None, initial: Floats | None
    ) -> Algorithm: ...

    def fit(self, log: Log | Chunks, scheduler: Any = None) -> Self:
        """Forget everything, then learn from this log.

        `scheduler` is a Dask client or an address, for a least-squares learner with no trace.
        """
        if scheduler is not None and (self.trace or not self.sums_blocks):
            raise LogError("only CTLSTD and CTLSPE, with no trace, can use a scheduler: drop one")
        whole = log.digest.log if isinstance(log, Chunks) else log
        self._session, self._inbox = self._start(self.with_own_settings(whole), complete=True), None
        with connected(scheduler) as client:
            for chunk in log if isinstance(log, Chunks) else [log]:
                self._add(chunk, Workers(self.threads, client))
        self._snapshot = self.value
        return self

    def partial_fit(self, log: Log) -> Self:
        """Learn from more rows, which continue the runs that are open."""
        self._add(log, Workers(self.threads))
        return self

    def _add(self, log: Log, workers: Workers) -> None:
        log = self.with_own_settings(log)
        inbox = self._inbox or self._open(log)
        held = self._session.stepper.reading.held if self._session else inbox.reward_held
        if None not in (held, log.reward_held) and held != log.reward_held:
            raise LogError(f"earlier rows were read with reward_held={held}: keep it, or call fit")
        inbox.reward_held = held if log.reward_held is None else log.reward_held
        inbox.add_log(log)
        self._snapshot = None
        self._learn(inbox, workers)
        inbox.release()

    def update(
        self,
        t: Any,
        x: Any,
        r: float,
        episode: Hashable = None,
        terminal: bool = False,
        payoff: float = 0.0,
    ) -> None:
        """Learn from one row."""
        inbox = self._inbox or self._open(self._log_of_row(t, x, r, terminal, payoff))
        try:
            state = x.tolist() if type(x) is np.ndarray else x if type(x) in _SEQUENCES else [x]
            time = t if type(t) is float and inbox.timebase.is_bare else _elapsed(t, inbox.timebase)
            sound = (
                len(state) == len(inbox.columns.state)
                and math.hypot(time, r, payoff, *state) <= MAX_MAGNITUDE
                and terminal in (False, True)
                and episode == episode
                and not inbox.columns.categories
            )
        except (TypeError, ValueError, OverflowError):
            sound = False
        if sound:
            inbox.add_row(time, state, r, episode, terminal, payoff)
        elif is_missing(episode) and episode is not None:
            raise LogError(f"row {inbox.received + 1}: episode is missing; give every row a label")
        else:  # a Log converts what is merely unusual, and explains what is wrong
            log = self._log_of_row(t, x, r, terminal, payoff)
            time = float(inbox.timebase.convert(log.time, log.timebase)[0])
            state = inbox.columns.aligned(log.state, log.columns)[0].tolist()
            inbox.add_row(time, state, log.reward[0], episode, bool(terminal), log.payoff[0])
            inbox.columns = inbox.columns.with_categories_of(log.columns)
        self._snapshot = None
        if inbox.waiting >= BLOCK_ROWS:
            self._learn(inbox, Workers(self.threads))

    @property
    def value(self) -> ValueFunction:
        """V from every row so far. Later rows do not change the function that is returned."""
        if self._snapshot is None:
            if self._inbox is None:
                raise LogError("the learner has seen no rows: call fit, partial_fit or update")
            with serial_blas():
                session = self._session or self._start(self._warm_up(self._inbox), complete=False)
                self._snapshot = session.finished(self._inbox, Workers(self.threads)).value(
                    self._inbox
                )
        return self._snapshot

    @property
    def mean(self) -> float:
        """The long-run average reward, ρ."""
        if not self.average:
            raise AttributeError("only a learner made with average=True has a mean")
        return self.value.mean or 0.0

    def with_own_settings(self, log: Log) -> Log:
        if not isinstance(log, Log):
            raise LogError(f"expected a Log, not {type(log).__name__}: use Log or read_log")
        return log.with_settings(self.reward_held, self.time_unit, self.max_gap)

    def _open(self, log: Log) -> Inbox:
        self.rate_for(log.timebase)  # a missing unit should not wait for the warm-up
        self._spans(log.timebase)
        self._inbox, self._warm_up_rows = Inbox.like(log), BLOCK_ROWS
        return self._inbox

    def _learn(self, inbox: Inbox, workers: Workers) -> None:
        while self._session is None and inbox.waiting >= self._warm_up_rows:
            log = self._warm_up(inbox)
            if len(log.neighbours()[0]) >= _WARM_UP_STEPS:
                self._session = self._start(log, complete=False)
            else:  # the runs are so many and so interleaved that few have a second row yet
                self._warm_up_rows *= 2
        if self._session is not None:
            self._session.learn_full_blocks(inbox, workers)

    def _log_of_row(self, t: Any, x: Any, r: float, terminal: bool, payoff: float) -> Log:
        row = labelled_row(x)
        state = {name: [row[name]] for name in row} if isinstance(row, dict) else [np.ravel(x)]
        return Log(
            [t],
            state,
            [r],
            terminal=[terminal],
            payoff=[payoff],
            time_unit=self.time_unit,
            reward_held=self.reward_held,
            max_gap=self.max_gap,
            provenance=Provenance(np.array([self._inbox.received + 1 if self._inbox else 1])),
        )

    def _warm_up(self, inbox: Inbox) -> Log:
        rows = inbox.peek(min(inbox.waiting, self._warm_up_rows))
        log = Log(
            **vars(rows),
            reward_held=inbox.reward_held,
            max_gap=inbox.max_gap,
            columns=inbox.columns,
        )
        log.timebase = inbox.timebase
        return log

    def _start(self, log: Log, complete: bool) -> Session:
        """Fix everything that is taken from the data."""
        trace, step, half_life = self._spans(log.timebase)
        discount_rate = self.rate_for(log.timebase)
        stepper = Stepper(discount_rate, choose_reading(log, discount_rate), step)
        sample = Sample.of(log, complete)
        with serial_blas():
            features = self.basis.place(sample)
            initial = self._initial_coefficients(features, sample)
            unused = {sample.names[column]: why for column, why in sample.useless.items()}
        endless = discount_rate == 0 and not self.average
        equation = Equation(
            features, self.average, half_life or math.inf, endless, discount_rate > 0
        )
        traces = Traces(trace) if trace else None
        algorithm = self._algorithm(equation, traces, initial)
        survey = Survey.empty(sample.dimension, sample.labelled)
        session = Session(stepper, algorithm, survey, self.method, repr(self.basis), unused)
        if not complete and not isinstance(self.basis, Placed):
            session.categories = sample.labels(log.columns)
            session.warm_up_range = np.stack([sample.states.min(axis=0), sample.states.max(axis=0)])
        return session

    def _spans(self, timebase: Timebase) -> list[float]:
        """The trace's memory, the step and the half-life, with 0 for those that are off."""
        durations = {"trace": self.trace, "step": self.step, "half_life": self.half_life}
        return [timebase.span(duration or 0.0, name) for name, duration in durations.items()]

    def rate_for(self, timebase: Timebase) -> float:
        if not self.average:
            return rate_of_discount(timebase, self.horizon, self.discount_rate)
        if self.horizon is not None or self.discount_rate is not None:
            raise LogError("a long-run average has no horizon or discount_rate: leave them out")
        return 0.0

    def _initial_coefficients(self, features: Features, sample: Sample) -> Floats | None:
        if self.initial is None:
            return None
        if callable(self.initial):
            states = sample.subset
            target = numbers(self.initial(states.copy()), "initial's result").reshape(-1)
            if len(target) != len(states) or not np.isfinite(target).all():
                raise LogError("initial must give one finite value for each of (n, d) states")
            scaled = features(states) / features.magnitudes
            return np.asarray(np.linalg.lstsq(scaled, target, rcond=1e-8)[0] / features.magnitudes)
        given, size = numbers(self.initial, "initial"), features.size
        if given.shape not in ((), (size - 1,), (size,)) or not np.isfinite(given).all():
            raise LogError(
                f"initial must be a number, a function, or {size} finite coefficients (the "
                f"constant's first, which may be left out), not shape {given.shape}"
            )
        if given.ndim == 0:
            return np.append(given, np.zeros(size - 1))
        return np.append(np.zeros(size - len(given)), given)


def _elapsed(stamp: Any, timebase: Timebase) -> float:
    if timebase.calendar:
        return float(timebase.convert(*read_times([stamp], timebase.unit))[0])
    return float((int(stamp) if isinstance(stamp, np.integer) else stamp) - timebase.origin)
