"""The actions that a policy may take: a box of numbers, or a finite set.

An action set expands an action into terms ψ(u), the constant first, and finds the u that maximises
hᵀψ(u) for each row of preferences h.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Bools, Floats
from ..bases.features import require_shapes
from ..errors import LogError
from ..logs.columns import Columns, numbers

MAX_CHOICES = 16
_SWEEPS = 20
_USUAL_DEVIATIONS = 3.0
_RARE_SHARE = 0.02


@dataclass(frozen=True)
class Box:
    """Bounded numbers. ψ is quadratic in s, the action scaled so that the log spans [−1, 1]."""

    low: Floats
    high: Floats
    center: Floats
    reach: Floats

    def __post_init__(self) -> None:
        require_shapes(*((part, (self.width,)) for part in vars(self).values()))

    @property
    def width(self) -> int:
        return len(self.low)

    @property
    def size(self) -> int:
        return (self.width + 1) * (self.width + 2) // 2

    def terms(self, actions: Floats) -> Floats:
        affine = np.column_stack([np.ones(len(actions)), self._scaled(actions)])
        left, right = np.triu_indices(self.width + 1)
        return np.asarray(affine[:, left] * affine[:, right])

    def best(self, preferences: Floats) -> Floats:
        """Coordinate ascent, which is exact for one input, and converges if h is concave."""
        form = np.zeros((len(preferences), self.width + 1, self.width + 1))
        form[:, *np.triu_indices(self.width + 1)] = preferences
        form = form + form.transpose(0, 2, 1)
        low, high = self._scaled(self.low), self._scaled(self.high)
        affine = np.tile(np.append(1.0, np.clip(0.0, low, high)), (len(preferences), 1))
        for _ in range(_SWEEPS if self.width > 1 else 1):
            for k, (least, most) in enumerate(zip(low, high, strict=True), 1):
                affine[:, k] = 0.0
                slope, bend = np.einsum("nj,nj->n", form[:, k], affine), form[:, k, k]
                better_end = np.where(slope + bend * (least + most) / 2 > 0, most, least)
                peak = np.divide(-slope, bend, out=better_end, where=bend < 0)
                affine[:, k] = np.clip(peak, least, most)
        return np.asarray(np.clip(self.center + self.reach * affine[:, 1:], self.low, self.high))

    def unusual(self, actions: Floats, behaviour: Floats) -> Bools:
        """Beyond the log's range, or far from its actions, whose mean ψ here is `behaviour`."""
        left, right = np.triu_indices(self.width + 1)
        scaled, mean = self._scaled(actions), behaviour[:, 1 : self.width + 1]
        variance = behaviour[:, left == right][:, 1:] - mean**2
        far = (scaled - mean) ** 2 > _USUAL_DEVIATIONS**2 * variance
        return np.asarray((far | (np.abs(scaled) > 1.02)).any(axis=1))

    def _scaled(self, actions: Floats) -> Floats:
        return (actions - self.center) / self.reach


@dataclass(frozen=True)
class Choices:
    """The log's distinct actions, of which some are allowed. ψ marks each but the first."""

    logged: Floats
    allowed: Bools

    def __post_init__(self) -> None:
        require_shapes((self.logged, (len(self.allowed), self.width)))

    @property
    def width(self) -> int:
        return int(self.logged.shape[1])

    @property
    def size(self) -> int:
        return len(self.logged)

    def terms(self, actions: Floats) -> Floats:
        return np.column_stack([np.ones(len(actions)), _matches(actions, self.logged[1:])])

    def best(self, preferences: Floats) -> Floats:
        options = self.logged[self.allowed]
        return np.asarray(options[np.argmax(preferences @ self.terms(options).T, axis=1)])

    def unusual(self, actions: Floats, behaviour: Floats) -> Bools:
        """Seldom taken in the log, whose mean ψ here is `behaviour`."""
        shares = np.column_stack([1 - behaviour[:, 1:].sum(axis=1), behaviour[:, 1:]])
        return np.asarray(shares[_matches(actions, self.logged)] < _RARE_SHARE)


ActionSet = Box | Choices


def choose_action_set(actions: Floats, columns: Columns, bounds: Any, choices: Any) -> ActionSet:
    """With neither bounds nor choices: the log's own few actions, or else its own range."""
    if bounds is not None and (choices is not None or columns.action_categories):
        raise LogError("bounds are for continuous actions: with text or choices, leave them out")
    logged = np.unique(actions, axis=0)
    few = len(logged) <= MAX_CHOICES
    if bounds is None and few:
        return Choices(logged, _allowed(logged, columns, choices))
    if choices is not None or columns.action_categories:
        raise LogError(
            f"the log has {len(logged):,} different actions, and the limit for a finite set is "
            f"{MAX_CHOICES}: group them, or give numbers and bounds (--bounds)"
        )
    for name, values in zip(columns.action, logged.T, strict=True):
        if len(np.unique(values)) < 3:
            raise LogError(
                f"{name} takes only two levels, which cannot show what lies between them: log "
                "more levels, or leave out bounds to choose among the logged actions"
            )
    least, most = logged.min(axis=0), logged.max(axis=0)
    low, high = (least, most) if bounds is None else _limits(bounds, len(least))
    return Box(low, high, (least + most) / 2, (most - least) / 2)


def _limits(bounds: Any, width: int) -> tuple[Floats, Floats]:
    try:
        low, high = (np.full(width, numbers(limit, "bounds")) for limit in bounds)
        if np.isfinite([low, high]).all() and (low < high).all():
            return low, high
    except (TypeError, ValueError):
        pass
    raise LogError(
        f"bounds must be (low, high), finite and with low below high, each a number or one for "
        f"each of the {width} inputs, not {bounds!r}"
    )


def _allowed(logged: Floats, columns: Columns, choices: Any) -> Bools:
    if choices is None:
        return np.ones(len(logged), dtype=np.bool_)
    try:
        wanted = Columns(columns.action, categories=columns.action_categories).states(choices)
    except LogError as error:
        raise LogError(f"choices must be actions that the log took: {error}") from None
    matches = _matches(wanted, logged)
    if len(wanted) == 0 or not matches.any(axis=1).all():
        raise LogError(f"choices must be one or more actions that the log took, not {choices!r}")
    return np.asarray(matches.any(axis=0))


def _matches(actions: Floats, options: Floats) -> Bools:
    return np.asarray((actions[:, None] == options).all(axis=2))
