"""Did the action vary enough, apart from the state, for its effect to be learned?"""

import math

import numpy as np
from scipy.spatial import KDTree

from ..arrays import Floats, Ints, sample_indices
from ..compiled import compiled
from ..errors import LogError
from ..logs.log import Log

CHANGES_PER_UNKNOWN = 3
_ROUNDING = 2e-3  # a smaller share of an input's spread is rounding in the log, not exploration
_LEFT_BY_A_LAW = 0.05  # the share of variance that nearby states leave unexplained under feedback
_ROWS_INSPECTED = 8192
_NEIGHBOURS = 8
_WAY_OUT = (
    "Record a log in which each input also gets its own random signal, such as frequent "
    "random steps added to the controller's output"
)


def require_actions(log: Log) -> Floats:
    if log.action is None:
        raise LogError("this log has no actions: give action to Log or read_log (--action)")
    return log.action


def require_exploration(log: Log, unknowns: int) -> None:
    """Refuse a log that cannot fix this many coefficients of the action's effect.

    Rows under one setting of the inputs repeat one experiment, so it is changes that count.
    """
    actions, names = require_actions(log), log.columns.action
    rows = np.argsort(log.episode, kind="stable")
    rows = rows[~log.terminal[rows]]
    if len(rows) == 0:
        raise LogError("every row is terminal, so no action was ever taken: check terminal")
    states = _standardised(log.state[rows], log.columns.state, set(log.columns.categories))
    actions = _standardised(actions[rows], names, set(log.columns.action_categories))
    needed = math.ceil(CHANGES_PER_UNKNOWN * unknowns / len(names))
    faults = [_fault(k, states, actions, names, needed) for k in range(len(names))]
    if any(faults):
        found = "; ".join(f"{n} {fault}" for n, fault in zip(names, faults, strict=True) if fault)
        raise LogError(
            f"the log has too little exploration to tell what the inputs do: {found}. {_WAY_OUT}"
        )


def _fault(
    column: int, states: Floats, actions: Floats, names: tuple[str, ...], needed: int
) -> str | None:
    action = np.ascontiguousarray(actions[:, column])
    decisions = np.flatnonzero(np.diff(action, prepend=np.nan))
    if len(decisions) == 1:
        return "never changes"
    if len(decisions) <= needed:
        return _too_few(len(decisions) - 1, needed)
    # A controller that is slower than the log sees the state only when it decides.
    decisions = decisions[sample_indices(len(decisions), _ROWS_INSPECTED)]
    known = np.column_stack([np.ones(len(decisions)), states[decisions]])
    free = _unexplained(action[decisions], known)
    others = np.delete(actions[decisions], column, axis=1)
    own = _unexplained(action[decisions], np.column_stack([known, others]))
    can_tell = len(decisions) > known.shape[1] + others.shape[1]
    spells = _spells(action, max(0.5 * own.std(), _ROUNDING))
    if can_tell and (free.std() < _ROUNDING or _follows_a_law(states, action, spells)):
        return "is set by the state (pure feedback), so its effect looks like the plant's own"
    if can_tell and own.std() < _ROUNDING:
        partners = " and ".join(name for name in names if name != names[column])
        return f"moves together with {partners}, so their effects cannot be told apart"
    return _too_few(int(spells[-1]), needed) if spells[-1] < needed else None


def _too_few(changes: int, needed: int) -> str:
    times = "once" if changes == 1 else f"{changes:,} times"
    return f"changes level only {times}, and at least {needed:,} changes are needed"


def _standardised(values: Floats, names: tuple[str, ...], labelled: set[str]) -> Floats:
    for column in (k for k, name in enumerate(names) if name in labelled):
        values[:, column] = np.unique(values[:, column], return_inverse=True)[1]
    spread = values.std(axis=0)
    varies = spread > 1e-12 * np.abs(values[0])
    return np.asarray((values - values.mean(axis=0)) / np.where(varies, spread, np.inf))


def _unexplained(action: Floats, known: Floats) -> Floats:
    return np.asarray(action - known @ np.linalg.lstsq(known, action)[0])


def _follows_a_law(states: Floats, action: Floats, spells: Ints) -> bool:
    """Under nonlinear feedback, separate visits to one state get one action."""
    some = sample_indices(len(action), _ROWS_INSPECTED // (1 + states.shape[1] // 4))
    states, spells = states[some], spells[some]
    free = _unexplained(action[some], np.column_stack([np.ones(len(some)), states]))
    if len(some) <= _NEIGHBOURS:
        return False
    near = np.asarray(KDTree(states).query(states, _NEIGHBOURS)[1])
    separate = np.abs(spells[near] - spells[:, None]) > 1
    revisited = np.flatnonzero(separate.any(axis=1))
    if 2 * len(revisited) < len(some):
        return False
    twins = near[revisited, separate[revisited].argmax(axis=1)]
    return bool(np.mean((free[revisited] - free[twins]) ** 2) / 2 < _LEFT_BY_A_LAW * free.var())


@compiled
def _spells(action: Floats, least: float) -> Ints:
    """How often the action has moved by more than `least`, so that jitter counts for nothing."""
    counts, level = np.zeros(len(action), np.int64), action[0]
    for row in range(1, len(action)):
        counts[row] = counts[row - 1]
        if abs(action[row] - level) > least:
            counts[row], level = counts[row] + 1, action[row]
    return counts
