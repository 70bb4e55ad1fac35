"""CT-TD that learns from each row at once, for people who write their own actor-critic.

A kernel takes each step and notes the row. Now and then those rows go through the usual feed,
to renew the preconditioner and the gain: ever more seldom, until a δ comes as a surprise.
"""

import math
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..arrays import Floats, sample_indices
from ..bases.basis import Placed
from ..bases.cells import Cells
from ..bases.features import Features
from ..compiled import specialised
from ..errors import DivergenceError, LogError
from ..estimation import Accumulator, Estimate, Instrument, Traces, ValueEquation
from ..logs.chunks import Chunks
from ..logs.columns import Columns, numbers, require_finite
from ..logs.log import Log, Provenance
from ..logs.times import Duration, Timebase
from ..model import Facts, ValueModel
from ..selection.warm_up import instrument_from, steps_like
from ..steps import Feed, Interpolation, Steps, Target
from ..steps.buffer import BLOCK_ROWS
from ..threads import serial_blas
from .conditioning import MAX_CORRELATED, STEPS_INSPECTED, Conditioning, Preconditioner
from .cttd import (
    COUNT,
    GAIN,
    MEMORY,
    PHI,
    PRECISION,
    RATE,
    RUN,
    SCALARS,
    STATE,
    VALUE,
    C,
    critic_step,
)
from .roughness import Roughness

_GAIN = 1.5  # 1 would be a running mean, but slow where the preconditioner falls short
_HORIZONS_REMEMBERED = 1000  # the gain falls no further, so that V follows a policy that changes
_PRIOR = 1.0  # a state that has hardly moved may yet move as widely as the basis was placed
_SURPRISE = 4.0  # a δ this many times the last surprise shows that the preconditioner is stale
_FIRST_INTERVAL = 8
_RUNAWAY = 100.0  # times the most that the rewards so far could add up to


class OnlineCritic:
    """A value function that is current after every row.

    Args:
        basis: one that has been placed on typical states, as in `Gaussian(64).fit(states)`.
        horizon, discount_rate: give one; each is the other's inverse.
        learning_rate: a multiple of the default gain, which has no unit.
        trace: the memory of the eligibility trace. By default there is none, until a block of
            16,384 rows shows that the state is noisy or incomplete.
        time_unit: what times count, if a duration is given as text.
    """

    def __init__(
        self,
        basis: Placed,
        *,
        horizon: Duration | None = None,
        discount_rate: float | None = None,
        learning_rate: float = 1.0,
        trace: Duration | None = None,
        time_unit: str | None = None,
    ) -> None:
        if not isinstance(basis, Placed):
            raise LogError("a critic learns from its first row, so give it basis.fit(states)")
        if _has_categories(basis.features):
            raise LogError(
                "a critic's state is numbers, but this basis was fitted to categories: number "
                "them, as td.transitions does, and give that column an Indicator, as in "
                "(Polynomial(2, columns=0) * Indicator(columns=1)).fit(states)"
            )
        if not 0 < numbers(learning_rate, "learning_rate") < math.inf:
            raise LogError(f"learning_rate must be a positive number, not {learning_rate!r}")
        timebase, features = Timebase(declared_unit=time_unit), basis.features
        self._basis, self._learning_rate, self._chooses_trace = basis, learning_rate, trace is None
        self._target, self._unit = Target.parse(timebase, horizon, discount_rate), time_unit
        self._size, self._dimension = size, width = features.size, features.dimension
        height = PRECISION + (size if size <= MAX_CORRELATED else 1)
        self._work = np.zeros((height, 4 * math.ceil(max(size, width, 9) / 4)))  # for SIMD
        self._rows = np.zeros((BLOCK_ROWS, 5 + width))
        self._bind()
        self._set_precision(Preconditioner.initial(features.magnitudes), 1.0, 1 / size)
        self._scalars[[RATE, MEMORY]] = (
            self._target.discount_rate,
            timebase.span(trace or 0, "trace"),
        )
        self._fed, self._interval, self._until_renewal = 0, _FIRST_INTERVAL, _FIRST_INTERVAL
        self._surprising = self._largest_reward = self._largest_payoff = self._duration = 0.0
        self._diverged, self._roughness = False, Roughness()
        self._latest: object = None  # the state at which the kernel has left V
        self._feed: Feed | None = None
        self._conditioning: Conditioning | None = None

    def _bind(self) -> None:
        """Make the views of `_work`, and the calls on them, which no copy can take along."""
        work, size, width = self._work, self._size, self._dimension
        self._scalars, self._state, self._c = work[SCALARS], work[STATE, :width], work[C, :size]
        self._fill = self._basis.features.filler(self._state[None], work[PHI, None, :size])
        self._step = specialised(critic_step, 0.0, 0.0, False, 0.0, size, work, self._rows)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(("_scalars", "_state", "_c", "_fill", "_step"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind()

    def __copy__(self) -> Self:
        return deepcopy(self)

    def update(
        self, t: float, x: Any, r: float, *, terminal: bool = False, payoff: float = 0.0
    ) -> float:
        """Learn from the step that ends at this row, and return its δ: 0 on a run's first row.

        As in a log with actions, `r` is the rate from this row on, and holds until the next.
        """
        key = self._read(x)
        if not terminal:
            self._fill()
        try:
            delta = self._step(t, r, terminal, payoff, self._size, self._work, self._rows)
        except (TypeError, ValueError):
            raise LogError(f"t, r and payoff must be numbers, not {(t, r, payoff)}") from None
        if not abs(delta) <= self._surprising:
            self._refuse_if_diverged()
            if delta != delta:
                self._refuse(t, r, terminal, payoff)
            self._surprising = _SURPRISE * abs(delta)
            self._interval, self._until_renewal = _FIRST_INTERVAL, 1
        self._latest = None if terminal else key
        self._until_renewal -= 1
        if not self._until_renewal:
            self._renew()
        return delta

    def reset(self) -> None:
        """Start a new run, where the last one was cut short and did not end."""
        self._scalars[RUN] += 1

    def __call__(self, x: Any) -> float:
        """The current V at one state."""
        if (x.tobytes() if type(x) is np.ndarray else self._read(x)) == self._latest:
            return float(self._scalars[VALUE])
        self._refuse_if_diverged()
        self._read(x)
        self._fill()
        return float(self._work[PHI, : self._size].dot(self._c))

    def gradient(self, x: Any) -> Floats:
        """The current ∂V/∂x at one state, as a (d,) array."""
        self._refuse_if_diverged()
        self._read(x)
        return np.asarray(self._basis.features.slope(self._state[None], self._c)[0])

    @property
    def model(self) -> ValueModel:
        """The numbers of the current V."""
        self._refuse_if_diverged()
        if self._feed is None and not self._scalars[COUNT]:
            raise LogError("the critic has seen no rows: call update")
        feed = self._opened().branch()
        feed.buffer = deepcopy(feed.buffer)
        if self._scalars[COUNT] > self._fed:
            feed.buffer.add_log(self._log(self._fed))
        list(feed.drain(patience=0))
        feed.require_steps()
        instrument = Instrument(float(self._scalars[MEMORY]))
        facts = Facts.of(feed, "CT-TD, as a critic", repr(self._basis), instrument, {})
        estimate = Estimate(self._c[None].copy())
        return ValueModel.of(feed, self._basis.features, estimate, facts, with_intervals=False)

    def _read(self, x: Any) -> bytes:
        try:
            if self._dimension > 1 and len(x) != self._dimension:  # a lone number would be spread
                raise ValueError
            self._state[...] = x
        except (TypeError, ValueError):
            raise LogError(f"x must be one state of {self._dimension} numbers, not {x!r}") from None
        return self._state.tobytes()

    def _refuse(self, t: float, r: float, terminal: bool, payoff: float) -> None:
        row = np.array([self._received + 1])
        log = Log([t], self._state[None], r, None, terminal, [payoff], provenance=Provenance(row))
        if not terminal:
            require_finite(log.state, log.columns.state, log.provenance.where)
        raise LogError(f"row {row[0]}: time goes back; call reset() to start a new run")

    @property
    def _received(self) -> int:
        fed = self._feed.buffer.received if self._feed else 0
        return fed + int(self._scalars[COUNT]) - self._fed

    def _log(self, first: int) -> Log:
        rows, names = self._rows[first : int(self._scalars[COUNT])], self._basis.names
        t, r, terminal, payoff, run = rows[:, :5].T.copy()
        columns = Columns(names) if names else None
        state = np.nan_to_num(rows[:, 5:])  # a terminal row's may be missing
        return Log(t, state, r, run, terminal, payoff, time_unit=self._unit, columns=columns)

    def _opened(self) -> Feed:
        if self._feed is None:
            source, held = Chunks.whole(self._log(0)), Interpolation(held=True)
            self._feed = replace(Feed.open(source, self._target, interpolation=held), source=None)
            self._feed.filler = None  # the first few rows say too little
        return self._feed

    def _renew(self) -> None:
        feed, count = self._opened(), int(self._scalars[COUNT])
        log = self._log(self._fed)
        feed.buffer.add_log(log)
        with serial_blas():
            if count == BLOCK_ROWS and self._chooses_trace:
                self._choose_trace(feed)
            for steps in feed.drain():
                if len(steps):
                    self._precondition(steps.by_run())
                    self._duration += float(steps.duration.sum())
        self._fed = self._scalars[COUNT] = count % BLOCK_ROWS
        self._until_renewal = min(self._interval, BLOCK_ROWS - self._fed)
        self._interval = min(2 * self._interval, BLOCK_ROWS)
        self._check_for_divergence(log)

    def _choose_trace(self, feed: Feed) -> None:
        """A lag cannot give V for the reading step by step, so whole returns stand in."""
        block = self._log(0)
        due = (
            self._roughness.has_grown(steps_like(feed, block)) or feed.buffer.received <= BLOCK_ROWS
        )
        if due and instrument_from(block, self._basis.features, feed).memory:
            self._scalars[MEMORY], self._conditioning, self._chooses_trace = math.inf, None, False

    def _check_for_divergence(self, log: Log) -> None:
        """A runaway soon brings a surprising δ, and so this check."""
        self._largest_reward = np.abs(log.reward[~log.terminal]).max(initial=self._largest_reward)
        self._largest_payoff = np.abs(log.payoff).max(initial=self._largest_payoff)
        lasting = self._duration / max(self._duration * self._target.discount_rate, 1.0)
        possible = self._largest_reward * lasting + self._largest_payoff
        if not np.max(np.abs(self._c) * self._basis.features.magnitudes) <= _RUNAWAY * possible:
            self._diverged, self._latest, self._surprising = True, None, -1.0
        self._refuse_if_diverged()

    def _refuse_if_diverged(self) -> None:
        if self._diverged:
            raise DivergenceError(
                "the critic diverged: make a new one with a lower learning_rate, a shorter "
                "horizon, or a basis fitted to the states that it meets"
            )

    def _precondition(self, steps: Steps) -> None:
        features, traces = self._basis.features, Traces.of(Instrument(self._scalars[MEMORY]))
        some = steps if traces else steps.take(sample_indices(len(steps), STEPS_INSPECTED))
        equation = ValueEquation(features)
        terms = Accumulator(equation, traces).traced(some, equation.terms(some))
        total = Conditioning.of(some, terms, len(steps), lagged=False)
        if past := self._conditioning:
            total = total.after(past, math.exp(-total.discount / _HORIZONS_REMEMBERED))
        self._conditioning, level = total, total.count / max(total.discount, 1.0)
        preconditioner = total.preconditioner(features.magnitudes, _PRIOR)
        self._set_precision(preconditioner, level, _GAIN / total.count)

    def _set_precision(self, preconditioner: Preconditioner, level: float, gain: float) -> None:
        precision = preconditioner.with_level(level)
        self._work[PRECISION : PRECISION + len(precision), : self._size] = precision
        self._scalars[GAIN] = self._learning_rate * gain


def _has_categories(features: Features) -> bool:
    """A basis holds a category as its label's hash, which is a whole number of 48 bits."""
    if isinstance(features, Cells):
        return bool(np.any((features.cells > 2**32) & (features.cells < 2**48)))
    return any(_has_categories(v) for v in vars(features).values() if isinstance(v, Features))
