"""A checked, time-stamped log."""

import re
from collections.abc import Sequence
from copy import copy as shallow_copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Bools, Floats, Ints
from ..errors import LogError
from .blanks import has_blanks, held
from .categories import factorise, is_missing, require_distinct_spellings
from .columns import (
    MAX_MAGNITUDE,
    Columns,
    numbers,
    read_action,
    read_state,
    require_finite,
    require_readings,
)
from .times import Duration, read_times


def as_array(values: NDArray[Any] | range) -> NDArray[Any]:
    """Row numbers stay a range for as long as they can, since that takes no memory."""
    if isinstance(values, range):
        return np.arange(values.start, values.stop, values.step)
    return values


@dataclass(frozen=True)
class Provenance:
    """Where a log's rows came from: their numbers in the source, and counts of rows left out."""

    rows: Ints | range | None = None
    left_out: dict[str, int] = field(default_factory=dict)
    sources: tuple[str, ...] = ()
    source_of_row: Ints | None = None  # only where there are several sources

    @property
    def row_numbers(self) -> Ints | None:
        return None if self.rows is None else as_array(self.rows)

    def where(self, index: int) -> str:
        """How messages name a row."""
        row = f"row {index + 1 if self.rows is None else self.rows[index]}"
        source = 0 if self.source_of_row is None else self.source_of_row[index]
        return f"{row} of {self.sources[source]}" if self.sources else row


class Log:
    """Rows of time, state and reward rate, from one run or from many, in any interleaving.

    Args:
        time: (n,) numbers, calendar stamps or ISO 8601 text. It never goes back within a run.
        state: (n, d) or (n,) array, or a data frame. A column of text holds categories.
            Some of a row's readings may be missing, but not all.
        reward: (n,) reward per unit of time, or a constant. It is optional with `payoff`
            or `action`, and for `survival`.
        episode: (n,) labels of the run that each row belongs to.
        terminal: (n,) true where a run ends. A run that is merely cut short has no such row.
        payoff: (n,) lump sums, paid on arriving at a row, or a constant paid at terminal rows.
        action: (n, m) or (n,) array, or a data frame: the inputs applied from each row on.
            A column of text holds categories. It may be missing at terminal rows.
        cause: (n,) labels for how runs ended. They are read at terminal rows.
        closing: (n,) true where watching stopped: nothing is known until the run's next row.
        action_held: true if the action holds until the next row; false if it varies smoothly,
            and rows are samples of it.
        reward_held: true if the reward holds until the next row, as in an event log; false if
            rows are samples to interpolate. By default the gaps decide.
        time_unit: the unit that numeric times count, or that calendar stamps are counted in.
            V is in reward × this unit.
        max_gap: a longer gap cuts the run. By default it is ten median gaps, in a sampled log.
        copy: false lets the log keep the time, reward and payoff arrays, which must not change.

    Messages count rows from 1.
    """

    is_excerpt = False  # of a longer log, so that a run's last row here need not be its last

    def __init__(
        self,
        time: ArrayLike,
        state: Any,
        reward: ArrayLike | None = None,
        episode: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        payoff: ArrayLike | None = None,
        action: Any = None,
        *,
        cause: ArrayLike | None = None,
        closing: ArrayLike | None = None,
        action_held: bool = True,
        reward_held: bool | None = None,
        time_unit: str | None = None,
        max_gap: Duration | None = None,
        columns: Columns | None = None,
        provenance: Provenance | None = None,
        copy: bool = True,
    ) -> None:
        self.time, self.timebase = read_times(time, time_unit, copy)
        if self.time.ndim != 1 or len(self.time) == 0:
            raise LogError(f"time must have shape (n,), with n at least 1, not {self.time.shape}")
        self.has_reward = reward is not None or payoff is not None
        # A constant may be a placeholder, so no model reads the past of one.
        self.earnings_given = np.array(
            [each is not None and np.ndim(each) > 0 for each in (reward, payoff)]
        )
        if action is None and terminal is None:
            self.require_reward()
        self.provenance = provenance or Provenance()
        self.state, self.columns = read_state(state, columns)
        if len(self.state) != len(self):
            raise LogError(
                f"state must have shape ({len(self)}, d), a row for each time, "
                f"not {self.state.shape}"
            )
        self.terminal = self._flags(terminal, "terminal")
        self.closing = self._flags(closing, "closing")
        if cause is not None and terminal is None:
            raise LogError("a cause is read where a run ends: give terminal too")
        self.cause = None if cause is None else self._causes(cause)
        self.reward = self._numbers(0.0 if reward is None else reward, "reward", copy)
        self.payoff = self._numbers(0.0 if payoff is None else payoff, "payoff", copy)
        if payoff is not None and np.ndim(payoff) == 0:
            if terminal is None:
                raise LogError("a constant payoff is paid where a run ends: give terminal too")
            self.payoff = self.payoff * self.terminal
        self.episode, self.episode_labels = self._episodes(episode)
        self.action = None if action is None else self._actions(action)
        self.action_held = bool(action_held)
        self.reward_held = reward_held
        self.max_gap = None if max_gap is None else self.timebase.span(max_gap, "max_gap")
        # Kept so that a learner can tell whether these were meant as payoffs.
        self.unread_rewards = self.reward[self.terminal if payoff is None else slice(0)]
        self._blank_terminal_rows()
        self._advance_clocks()
        self._check_numbers()
        self._check_order()

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        action = "" if self.action is None else f", action {list(self.columns.action)}"
        return f"Log({len(self):,} rows, state {list(self.columns.state)}{action})"

    def changed(self, **attributes: Any) -> "Log":
        """A copy with other attributes, which are not checked."""
        log = shallow_copy(self)
        vars(log).update(attributes)
        return log

    def from_own_origin(self) -> "Log":
        """The same gaps, with times that stay small and so precise."""
        return self.changed(timebase=replace(self.timebase, origin=0))

    def of_lives(self) -> "Log":
        """With a reward of 1 and no payoff, so that V is the mean life."""
        ordering = {role: each for role, each in self.columns.ordering.items() if role != "payoff"}
        return self.changed(
            reward=np.ones(len(self)),
            payoff=np.zeros(len(self)),
            has_reward=True,
            earnings_given=np.zeros(2, np.bool_),
            unread_rewards=np.empty(0),
            columns=replace(self.columns, reward="1", ordering=ordering),
        )

    def require_reward(self) -> None:
        if not self.has_reward:
            raise LogError("there is nothing to value: give a reward (it may be 1) or a payoff")

    def with_settings(
        self, reward_held: bool | None, time_unit: str | None, max_gap: Duration | None
    ) -> "Log":
        """The same rows, with those settings that are not None in place of this log's."""
        self.require_reward()  # every learner takes its log through here
        log = shallow_copy(self)
        if time_unit is not None:
            timebase = replace(self.timebase, declared_unit=time_unit)
            scale = timebase.units_per(self.timebase)
            if scale != 1 and not timebase.calendar:
                raise LogError(
                    f"time_unit is {time_unit!r}, but the log counts {self.timebase.unit}"
                )
            log.timebase, log.time = timebase, self.time if scale == 1 else scale * self.time
            log.max_gap = self.max_gap and scale * self.max_gap
        if reward_held is not None:
            log.reward_held = reward_held
        if max_gap is not None:
            log.max_gap = log.timebase.span(max_gap, "max_gap")
        return log

    @property
    def earns_steadily(self) -> bool:
        """Whether the reward is constant, and no payoff comes before a run's end."""
        return bool(
            self.reward.min() == self.reward.max() and not self.payoff[~self.terminal].any()
        )

    @property
    def until_advice(self) -> str:
        name = self.columns.time
        return (
            f"If each row is one unit, and {name} is how long it lasted, read it with time=None, "
            f"until={name!r} (--until in place of --time)"
        )

    def roughly_filled(self) -> "Log":
        """With each blank holding its last reading, which is enough to judge a pace or a range."""
        if not has_blanks(self.state):
            return self
        return self.changed(state=np.nan_to_num(held(self.state, self.episode, self.terminal)))

    def ordinary_states(self) -> Floats:
        """The states that have a value: neither terminal, nor alone in their episode."""
        odd, state = self.terminal, self.roughly_filled().state
        if self._has_episodes and (alone := np.bincount(self.episode) == 1).any():
            odd = odd | alone[self.episode]
        return state[~odd] if 0 < np.count_nonzero(odd) < len(self) else state

    def neighbours(self) -> tuple[Ints, Ints]:
        """The indices of each row that has a next row in its run, and of that next row."""
        goes_on = ~(self.terminal | self.closing)
        if not self._has_episodes:
            earlier = np.flatnonzero(goes_on[:-1])
            return earlier, earlier + 1
        order = np.argsort(self.episode, kind="stable")
        earlier, later = order[:-1], order[1:]
        linked = (self.episode[earlier] == self.episode[later]) & goes_on[earlier]
        return earlier[linked], later[linked]

    def episode_ends(self) -> tuple[Ints, Ints]:
        """The indices of each episode's first and last rows."""
        if not self._has_episodes:
            return np.array([0]), np.array([len(self) - 1])
        first = np.full(len(self.episode_labels), len(self))
        last = np.zeros_like(first)
        np.minimum.at(first, self.episode, np.arange(len(self)))
        np.maximum.at(last, self.episode, np.arange(len(self)))
        return first, last

    @property
    def _has_episodes(self) -> bool:
        return len(self.episode_labels) > 1

    def _per_row(self, values: NDArray[Any], name: str) -> NDArray[Any]:
        if values.ndim == 0:
            return np.broadcast_to(values, len(self))
        if values.shape not in ((len(self),), (len(self), 1)):
            raise LogError(
                f"{name} must have shape ({len(self)},), one for each time, not {values.shape}"
            )
        return values.reshape(-1)

    def _numbers(self, values: ArrayLike, name: str, copy: bool) -> Floats:
        return self._per_row(numbers(values, name, copy=copy or None), name)

    def _flags(self, values: ArrayLike | None, name: str) -> Bools:
        if values is None:
            return np.zeros(len(self), dtype=np.bool_)
        flags = self._numbers(values, name, copy=False)
        odd = np.flatnonzero((flags != 0) & (flags != 1))
        if len(odd):
            raise LogError(
                f"{self.provenance.where(odd[0])}: {name} is {flags[odd[0]]:g}; "
                "it must be true or false"
            )
        return flags.astype(np.bool_)

    def _causes(self, cause: ArrayLike) -> NDArray[Any]:
        """Text, which is empty where no run ends or the cause is not known."""
        given = self._per_row(np.asarray(cause, dtype=object), "cause")[self.terminal]
        labels = np.full(len(self), "", dtype=object)
        labels[self.terminal] = list(map(_as_cause, given))
        require_distinct_spellings("cause", sorted(set(labels[self.terminal])))
        return labels

    def _episodes(self, episode: ArrayLike | None) -> tuple[Ints, NDArray[Any]]:
        """A code for each row, and the label of each code."""
        if episode is None:
            return np.broadcast_to(np.int64(0), len(self)), np.array([None])
        labels = self._per_row(np.asarray(episode), "episode")
        try:
            distinct, codes = factorise(labels)
        except TypeError:  # pandas' missing value cannot be compared
            distinct, codes = labels, np.arange(len(self))
        if labels.dtype.kind == "f":
            require_finite(labels, ("episode",), self.provenance.where)
        if labels.dtype.kind == "O" and any(blank := list(map(is_missing, distinct))):
            row = self.provenance.where(int(np.argmax(codes == blank.index(True))))
            raise LogError(f"{row}: episode is missing; give every row a label")
        return codes, distinct

    def _actions(self, action: Any) -> Floats:
        matrix, self.columns = read_action(action, self.columns)
        if len(matrix) != len(self):
            raise LogError(
                f"action must have shape ({len(self)}, m), a row for each time, not {matrix.shape}"
            )
        # A blank terminal row copies an ordinary row's action, so no new action appears.
        blank = self.terminal[:, None] & np.isnan(matrix)
        matrix = np.where(blank, np.nan_to_num(matrix[np.argmin(self.terminal)]), matrix)
        require_finite(matrix, self.columns.action, self.provenance.where, MAX_MAGNITUDE)
        return matrix

    def _blank_terminal_rows(self) -> None:
        """A terminal row's reward and state are never read, so they may be missing."""
        if self.terminal.any():
            # Terminal rows copy an ordinary row's reward, so a constant reward stays constant.
            ordinary = np.nan_to_num(self.reward[np.argmin(self.terminal)])
            self.reward = np.where(self.terminal, ordinary, self.reward)
            last = self.state[self.terminal]
            blank = np.isnan(last)
            if self.action is None:  # the rest are filled, in case the row is to be valued
                blank &= blank.all(axis=1, keepdims=True)
            self.state[self.terminal] = np.where(blank, 0.0, last)

    def _advance_clocks(self) -> None:
        """A closing row repeats the last readings, but a column that is the time has moved on."""
        if self.timebase.calendar or not self.closing.any():
            return
        read, time = (
            np.flatnonzero(~(self.closing | self.terminal)),
            self.time + self.timebase.start,
        )
        if len(read) and np.ptp(time[read]):
            for k in np.flatnonzero(self.state[read[0]] == time[read[0]]):
                if np.allclose(self.state[read, k], time[read], rtol=1e-12, atol=0):
                    self.state[self.closing, k] = time[self.closing]

    def _check_numbers(self) -> None:
        for require, values, names in (
            (require_finite, self.time, (self.columns.time,)),
            (require_readings, self.state, self.columns.state),
            (require_finite, self.reward, (self.columns.reward,)),
            (require_finite, self.payoff, ("payoff",)),
        ):
            require(values, names, self.provenance.where, MAX_MAGNITUDE)

    def _check_order(self) -> None:
        if (self.time[1:] >= self.time[:-1]).all():
            return
        earlier, later = self.neighbours()
        backwards = later[self.time[later] < self.time[earlier]]
        if len(backwards):
            # In a table of durations, about every other one is less than the one before.
            if not self._has_episodes and self.terminal.any() and len(backwards) > 0.3 * len(later):
                raise LogError(
                    f"{self.provenance.where(backwards.min())}: {self.columns.time} goes back. "
                    f"{self.until_advice}; otherwise tell runs apart with episode (--episode)"
                )
            clocks = "; if the clocks changed, give timezone (--timezone)" * self.timebase.calendar
            if self.timebase.is_time_of_day:
                clocks = "; if the times cross midnight, give the date too (--time DATE,TIME)"
            raise LogError(
                f"{self.provenance.where(backwards.min())}: {self.columns.time} goes back; sort "
                "the rows, tell runs apart with episode (--episode), or start a new run there by "
                f"reading with restarts='split' (--restarts split){clocks}"
            )


def _as_cause(label: Any) -> str:
    """A column of codes turns to floats if it has blanks."""
    return "" if is_missing(label) else re.sub(r"^(-?\d+)\.0$", r"\1", str(label).strip())


def labelled_row(state: Any, names: Sequence[str] | None = None) -> Any:
    """A pandas row as a dict, so that it is read by its labels. Anything else is left alone."""
    labels = getattr(state, "index", None) if hasattr(state, "to_dict") else None
    if labels is None or np.ndim(state) != 1 or not all(isinstance(k, str) for k in labels):
        return state
    return state.to_dict() if names is None or set(names) <= set(labels) else state
