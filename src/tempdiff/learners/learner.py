"""The interface that all learners share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from ..arrays import Floats
from ..bases import Features, Sample, as_basis
from ..bases.basis import Placed, require_count
from ..cluster import Workers, connected
from ..errors import LogError
from ..estimation import PLAIN, Instrument, Traces, ValueEquation
from ..logs.categories import is_missing
from ..logs.chunks import Chunks
from ..logs.columns import MAX_MAGNITUDE, numbers
from ..logs.log import Log, Provenance, labelled_row
from ..logs.pace import shortest_outage
from ..logs.times import Duration, Timebase, read_times
from ..model import ValueModel
from ..selection.fleet import by_time_if_shocks_are_shared
from ..selection.warm_up import Diagnosis, instrument_from, steps_like
from ..steps import Feed, RowBuffer, Steps, Target
from ..steps.buffer import BLOCK_ROWS
from ..steps.filling import FilledChunks, fit_filler, with_filled_sample
from ..steps.interpolation import choose_interpolation
from ..threads import serial_blas
from .algorithm import Algorithm
from .audit import Audit
from .handover import Handover
from .novelty import Novelty, usual_range
from .session import Session

_SEQUENCES = (list, tuple)
_FEWEST_TO_FILL_FROM = 1024


@dataclass(eq=False)
class Learner(ABC):
    """Learns V online, in memory that does not grow with the number of rows.

    Args:
        basis: a basis, or a function from (n, d) states to (n, m) features.
        horizon, discount_rate: give one; each is the other's inverse.
        average: learn the long-run average reward, `mean`, and the relative value instead.
        trace: the memory of the eligibility trace, where 0 is the paper's algorithm. By default
            the warm-up decides, and takes a trace only if the state looks noisy or incomplete.
        step: join rows into steps about this long.
        half_life: forget old steps at this pace.
        initial: the starting V, as a number, a function of states, or coefficients.
        threads: by default one for each core. The result does not depend on it.
        time_unit, reward_held, max_gap: as in `Log`, whose own settings they override.

    The warm-up is the first 16,384 rows, or more if runs are so interleaved that those hold few
    steps. In `partial_fit` and `update` it also fixes scales, centres and the reading of gaps,
    which `fit` takes from the whole log. They are chosen again if later rows leave its range or
    bring a new category, unless you fixed the basis with `basis.fit(states)`.
    """

    method: ClassVar[str]
    algorithm: ClassVar[type[Algorithm]]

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

    buffer: RowBuffer | None = field(default=None, init=False, repr=False)
    session: Session | None = field(default=None, init=False, repr=False)  # after the warm-up
    _snapshot: ValueModel | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        self.basis = as_basis(self.basis)
        self.target_for(Timebase(declared_unit="s"))
        if self.threads is not None:
            require_count(self.threads, "threads", 1)

    @abstractmethod
    def _own_settings(self) -> dict[str, Any]:
        """What the algorithm takes beyond the fields of `Algorithm`."""

    @property
    def _chooses_instrument(self) -> bool:
        return self.trace is None

    def _affordable(self, z: Instrument, features: Features) -> Instrument:
        return z

    def fit(self, log: Log | Chunks, scheduler: Any = None) -> Self:
        """Forget everything, then learn from this log.

        `scheduler` is a Dask client or an address, for a least-squares learner with no trace.
        """
        if scheduler is not None and (self.trace or not self.algorithm.has_intervals):
            raise LogError("only CTLSTD and CTLSPE, with no trace, can use a scheduler: drop one")
        whole = with_filled_sample(Chunks.of(log).through(self.with_own_settings))
        source = by_time_if_shocks_are_shared(whole)
        filled_cells = 0 if source is whole else whole.filled_cells  # since it sorts filled rows
        whole.sample = source.sample
        self.buffer = self.session = None
        with connected(scheduler) as client:
            for chunk in source:
                self._add(chunk, Workers(self.threads, client), whole)
        assert self.buffer is not None, "a log has rows"
        self.session = self.session or self._start(self.buffer, whole)
        self.session.feed.filled_cells += filled_cells
        self._snapshot = model = self.model
        if not isinstance(self.basis, Placed):  # for any rows that follow
            self.session.categories = model.columns.categories
            self.session.warm_up_range = np.stack([model.support.low, model.support.high])
        return self

    def partial_fit(self, log: Log) -> Self:
        """Learn from more rows, which continue the runs that are open."""
        for chunk in Chunks.whole(log) if isinstance(log, Log) else Chunks.of(log):
            self._add(self.with_own_settings(chunk), Workers(self.threads))
        return self

    def note_blank(self, elapsed: float, episode: Hashable) -> bool:
        """In an event log, a row with an empty reading starts an outage. Says if this is one."""
        if self.buffer is None:
            return False
        if self.session is None:
            held, carried = shortest_outage(self.buffer.warm_up()) is not None, None
        else:
            stepper = self.session.feed.stepper
            held, carried = stepper.interpolation.held, stepper.carried
        if held:
            self.buffer.close(episode, elapsed, carried)
            self._snapshot = None
        return held

    def _add(self, log: Log, workers: Workers, whole: FilledChunks | None = None) -> None:
        buffer = self.buffer or self._open(log)
        held = self.session.feed.stepper.interpolation.held if self.session else buffer.reward_held
        if None not in (held, log.reward_held) and held != log.reward_held:
            raise LogError(f"earlier rows were read with reward_held={held}: keep it, or call fit")
        buffer.reward_held = buffer.reward_held if log.reward_held is None else log.reward_held
        if self.session is None:
            buffer.adopt_kinds(log.columns)
        buffer.add_log(log)
        self._snapshot = None
        self._learn(buffer, workers, whole)
        buffer.release()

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
        buffer = self.buffer or self._open(self._log_of_row(t, x, r, terminal, payoff))
        try:
            state = x.tolist() if type(x) is np.ndarray else x if type(x) in _SEQUENCES else [x]
            time = (
                t if type(t) is float and buffer.timebase.is_bare else _elapsed(t, buffer.timebase)
            )
            sound = (
                len(state) == len(buffer.columns.state)
                and (
                    math.hypot(time, r, payoff, *state) <= MAX_MAGNITUDE
                    or _is_sound_but_for_blanks(time, r, payoff, state)
                )
                and terminal in (False, True)
                and episode == episode
                and not buffer.columns.categories
            )
        except (TypeError, ValueError, OverflowError):
            sound = False
        if sound:
            buffer.add_row(time, state, r, episode, terminal, payoff)
        elif is_missing(episode) and episode is not None:
            raise LogError(f"row {buffer.received + 1}: episode is missing; give every row a label")
        else:  # a Log converts what is merely unusual, and explains what is wrong
            log = self._log_of_row(t, x, r, terminal, payoff)
            time = float(buffer.timebase.convert(log.time, log.timebase)[0])
            if self.session is None:
                buffer.adopt_kinds(log.columns)
            state = buffer.columns.aligned(log.state, log.columns)[0].tolist()
            buffer.add_row(time, state, log.reward[0], episode, bool(terminal), log.payoff[0])
            buffer.columns = buffer.columns.with_categories_of(log.columns)
        self._snapshot = None
        if buffer.waiting >= BLOCK_ROWS:
            self._learn(buffer, Workers(self.threads))

    @property
    def model(self) -> ValueModel:
        """The numbers of V, from every row so far."""
        self._snapshot = self._snapshot or self.snapshot(audited=True)
        return self._snapshot

    def snapshot(self, audited: bool) -> ValueModel:
        """Without the audit it is quicker, and has the same values but no intervals."""
        if self.buffer is None:
            raise LogError("the learner has seen no rows: call fit, partial_fit or update")
        with serial_blas():
            needed = audited or not self.algorithm.has_intervals  # else it only widens them
            session = self.session or self._start(self.buffer, None, needed)
            branch = (session if needed else replace(session, audit=None)).branch()
            model = self._finish(branch, Workers(self.threads))
        return model if audited else replace(model, deviations=None)

    @property
    def mean(self) -> float:
        """The long-run average reward, ρ."""
        if not self.average:
            raise AttributeError("only a learner made with average=True has a mean")
        return self.model.mean or 0.0

    def with_own_settings(self, log: Log) -> Log:
        return log.with_settings(self.reward_held, self.time_unit, self.max_gap)

    def target_for(self, timebase: Timebase) -> Target:
        return Target.parse(timebase, self.horizon, self.discount_rate, self.average)

    def _open(self, log: Log) -> RowBuffer:
        self.target_for(log.timebase)  # a missing unit should not wait for the warm-up
        self._spans(log.timebase)
        self.buffer = RowBuffer.like(log)
        return self.buffer

    def _learn(
        self, buffer: RowBuffer, workers: Workers, whole: FilledChunks | None = None
    ) -> None:
        if self.session is None and buffer.is_warm():
            self.session = self._start(buffer, whole)
        while self.session is not None:
            if self.session.feed.has_block:
                self._consume(self.session, self.session.full_blocks(), workers)
            if not self.session.feed.has_block:
                return
            self.session = self._start_again(self.session, self.session.feed.block_rows)

    def _finish(self, branch: Session, workers: Workers) -> ValueModel:
        feed = branch.feed
        while (count := branch.typical_rows(feed.buffer.waiting)) < feed.buffer.waiting:
            if count == 0:
                branch = self._start_again(branch, feed.buffer.waiting)
                break
            steps = feed.advance(count, branch.algorithm.patience)
            self._consume(branch, iter([steps]), workers)
        self._consume(branch, feed.drain(patience=0), workers)  # as if every open run stopped here
        return branch.model()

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
            provenance=Provenance(np.array([self.buffer.received + 1 if self.buffer else 1])),
        )

    def _start(
        self, buffer: RowBuffer, whole: FilledChunks | None, audited: bool = True
    ) -> Session:
        """Fix everything that is taken from the data: from the `whole` log's sample, if known."""
        target, (trace, step, _) = self.target_for(buffer.timebase), self._spans(buffer.timebase)
        source = whole or with_filled_sample(Chunks.whole(buffer.warm_up()))
        feed = replace(Feed.open(source, target, step), buffer=buffer, source=None)
        if whole and whole.filled_cells and isinstance(self.basis, Placed):
            with suppress(LogError):  # so that the log's chunks give the same result
                feed.filler = fit_filler(buffer.warm_up())
        log = source.sample.log
        warm_up = feed.ahead() if whole else log
        sample = Sample.of(log, complete=whole is not None)
        with serial_blas():
            features = self.basis.place(sample)
            initial = self._initial_coefficients(features, sample)
            z = Instrument(trace)
            if self._chooses_instrument:
                z = self._affordable(instrument_from(warm_up, features, feed), features)
            algorithm = self._algorithm(feed, features, z, initial)
            audit = Audit.of(algorithm, steps_like(feed, warm_up), sample) if audited else None
        session = Session(
            feed, algorithm, self.method, repr(self.basis), sample.unused, audit=audit
        )
        if whole is None and not isinstance(self.basis, Placed):
            session.categories = sample.labels(log.columns)
            session.warm_up_range = usual_range(sample.subset)
        return session

    def _start_again(self, old: Session, count: int) -> Session:
        """Choose again with the next `count` rows in view, and carry over what was learned."""
        feed, before = old.feed, old.algorithm
        if count >= _FEWEST_TO_FILL_FROM:
            with suppress(LogError):  # a column is empty in these rows
                feed.filler = fit_filler(feed.buffer.warm_up(count))
        log = feed.ahead(count)
        assert old.warm_up_range is not None
        novelty = Novelty.of(log, feed.survey.states, old.warm_up_range, old.categories or {})
        sample, old_features = novelty.sample, before.equation.features
        z = old_z = before.instrument
        if novelty.was_idle:
            with suppress(LogError):  # these rows do not tell
                feed.read_gaps_as(choose_interpolation(log, feed.target.discount_rate))
        with serial_blas():
            features = self.basis.place(sample)
            if self._chooses_instrument and (novelty.was_idle or z == PLAIN):
                z = self._affordable(instrument_from(log, features, feed), features)
            between = partial(Handover.between, old_features, features, average=self.average)
            handover = between(novelty.earlier).weighted(feed, novelty.was_idle, old_z, z)
            if before.initial is None or callable(self.initial):
                initial = self._initial_coefficients(features, sample)
            else:
                initial = between(sample.subset).coefficients(before.initial)
            algorithm = self._algorithm(feed, features, z, initial)
            algorithm.inherit(before, handover)
        if algorithm.traces and before.traces and z == old_z:
            algorithm.traces.open = {k: handover.forward @ t for k, t in before.traces.open.items()}
        labels, audit = sample.labels(log.columns), None if novelty.was_idle else old.audit
        session = Session(feed, algorithm, self.method, old.basis, {}, labels, novelty.usual, audit)
        with serial_blas():
            self._audit_again(session, steps_like(feed, log), sample, handover)
        return session

    def _consume(self, session: Session, blocks: Iterator[Steps], workers: Workers) -> None:
        """Learn from the blocks, with another instrument from the first that has turned noisy."""
        noisy: list[tuple[Steps, Instrument]] = []

        def while_clean() -> Iterator[Steps]:
            for steps in blocks:
                if (z := self._instrument_for_new_noise(session, steps)) != PLAIN:
                    noisy.append((steps, z))
                    return
                yield steps

        session.learn(while_clean(), workers)
        for steps, z in noisy:
            old, feed = session.algorithm, session.feed
            same = np.eye(old.equation.features.size)
            session.algorithm = self._algorithm(feed, old.equation.features, z, old.initial)
            with serial_blas():
                handover = Handover(same, same, self.average).weighted(feed, False, PLAIN, z)
                session.algorithm.inherit(old, handover)
                self._audit_again(session, steps, _sample_of(feed.survey.states, feed), handover)
            session.learn(chain([steps], blocks), workers)

    def _instrument_for_new_noise(self, session: Session, steps: Steps) -> Instrument:
        algorithm = session.algorithm
        if (
            not self._chooses_instrument
            or algorithm.traces
            or not session.roughness.has_grown(steps)
        ):
            return PLAIN
        with serial_blas():
            sample = _sample_of(steps.states, session.feed)
            z = Diagnosis.of(steps.by_run(), sample, algorithm.equation).against_noise
        return self._affordable(z, algorithm.equation.features)

    def _audit_again(
        self, session: Session, steps: Steps, sample: Sample, handover: Handover
    ) -> None:
        old, session.audit = session.audit, Audit.of(session.algorithm, steps, sample)
        if old and session.audit:
            session.audit.inherit(old, session.feed.survey.states, handover)

    def _algorithm(
        self, feed: Feed, features: Features, z: Instrument, initial: Floats | None
    ) -> Algorithm:
        half_life = self._spans(feed.buffer.timebase)[2] or math.inf
        shared = (ValueEquation(features, self.average), Traces.of(z), half_life)
        return self.algorithm(feed.target, *shared, initial, **self._own_settings())

    def _spans(self, timebase: Timebase) -> list[float]:
        """The trace's memory, the step and the half-life, with 0 for those that are off."""
        durations = {"trace": self.trace, "step": self.step, "half_life": self.half_life}
        return [timebase.span(duration or 0.0, name) for name, duration in durations.items()]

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


def _is_sound_but_for_blanks(time: float, r: float, payoff: float, state: Any) -> bool:
    read = [x for x in state if x == x]
    return bool(read) and math.hypot(time, r, payoff, *read) <= MAX_MAGNITUDE


def _sample_of(states: Floats, feed: Feed) -> Sample:
    return Sample(states, feed.columns.state, True, frozenset(feed.columns.categories))


def _elapsed(stamp: Any, timebase: Timebase) -> float:
    if timebase.calendar:
        return float(timebase.convert(*read_times([stamp], timebase.unit))[0])
    return float((int(stamp) if isinstance(stamp, np.integer) else stamp) - timebase.origin)
