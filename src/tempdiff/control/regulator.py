"""The linear-quadratic regulator of the plant that wrote a log."""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import solve_continuous_are

from ..arrays import Floats
from ..errors import LogError
from ..logs.columns import Columns, numbers
from ..logs.log import Log
from ..moments import Moments
from ..threads import serial_blas
from ..value.intervals import standard_errors
from .exploration import require_actions, require_exploration
from .plant import Conditions, conditions_of

_SIGNIFICANT = 4.0  # standard errors
_NEGLIGIBLE = 0.01  # of the plant's matrices
_NONLINEAR = 0.15  # of a state's rate


@dataclass(frozen=True, eq=False, repr=False)
class Regulator:
    """The policy u = −Kx. It unpacks as python-control's result does: `K, S, E = lqr(...)`."""

    gain: Floats  # K
    riccati: Floats  # S: without noise, the least cost from x is xᵀSx
    A: Floats
    B: Floats
    deviations: Floats  # of the gain, along a last axis, as in `Folds.jackknife`
    columns: Columns
    sensor_noise: bool = False  # whether it was found, and corrected for

    @property
    def poles(self) -> NDArray[np.complex128]:
        """The eigenvalues of A − BK. Discounting can leave some of them unstable."""
        return np.linalg.eigvals(self.A - self.B @ self.gain).astype(np.complex128)

    def interval(self, level: float = 0.95) -> tuple[Floats, Floats]:
        """Lower and upper limits for each entry of the gain."""
        folds = self.deviations.shape[-1]
        errors = np.linalg.norm(self.deviations, axis=-1) if folds else np.ones_like(self.gain)
        reach = standard_errors(level, folds) * errors
        return self.gain - reach, self.gain + reach

    def __call__(self, states: Any) -> Floats:
        return -self.columns.states(states) @ self.gain.T

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter((self.gain, self.riccati, self.poles))

    def __repr__(self) -> str:
        return (
            f"Regulator(state {list(self.columns.state)}, action {list(self.columns.action)}, "
            f"gain\n{self.gain})"
        )


def lqr(
    log: Log, Q: ArrayLike, R: ArrayLike, N: ArrayLike | None = None, *, discount_rate: float = 0.0
) -> Regulator:
    """The gain that minimises E ∫ e^{−γt} (xᵀQx + uᵀRu + 2xᵀNu) dt on a linear plant.

    It identifies A and B from the log and solves the Riccati equation, so it needs no stabilising
    gain to start from, and does not read the log's reward. A number stands for that multiple of
    the identity. It corrects for white noise in the sensors, and warns of a plant that is clearly
    not linear.
    """
    inputs, size = require_actions(log).shape[1], log.state.shape[1]
    if labelled := [*log.columns.categories, *log.columns.action_categories]:
        raise LogError(f"{labelled[0]} holds text, and lqr needs numbers: use improve instead")
    if not isinstance(discount_rate, Real) or not 0 <= discount_rate < math.inf:
        raise LogError(f"discount_rate must be a finite number from 0 up, not {discount_rate!r}")
    q, r = _symmetric(Q, "Q", size), _symmetric(R, "R", inputs)
    cross = np.zeros((size, inputs)) if N is None else _matrix(N, "N", (size, inputs))
    _require_positive_cost(q, r, cross)
    require_exploration(log, size * (size + inputs))

    def solve(conditions: Conditions, moments: Moments) -> tuple[Floats, Floats, Floats, Floats]:
        a, b = conditions.matrices(moments)
        try:
            riccati = solve_continuous_are(a - discount_rate / 2 * np.eye(size), b, q, r, s=cross)
        except (np.linalg.LinAlgError, ValueError):
            raise LogError(
                "no gain stabilises the plant in this log: an unstable mode is out of the inputs' "
                "reach, or an undamped one is not in Q; add an input, weight it, or discount"
            ) from None
        return np.linalg.solve(r, b.T @ riccati + cross.T), riccati, a, b

    def regulator(conditions: Conditions) -> Regulator:
        folds = conditions.folds
        assert folds.total is not None
        solution = solve(conditions, folds.total)
        moves = folds.jackknife(lambda moments: solve(conditions, moments)[0].ravel())
        return Regulator(*solution, moves.reshape(inputs, size, moves.shape[1]), log.columns)

    with serial_blas():
        plain = conditions_of(log)
        lagged = plain.lagged()
        noisy = _contradicts(lagged, plain)
        result = replace(regulator(lagged if noisy else plain), sensor_noise=noisy)
        missed = plain.nonlinearity()
    if missed > _NONLINEAR:
        warnings.warn(
            f"the plant is not linear: A and B miss {missed:.0%} of a state's predictable rate, so "
            "the gain may be poor; log nearer to one operating point, or use improve",
            stacklevel=2,
        )
    return result


def _contradicts(lagged: Conditions, plain: Conditions) -> bool:
    """Whether the two plants differ by more than chance, and by enough to matter."""
    with suppress(LogError):  # runs of two rows have no earlier row to read
        (ours, our_moves), (theirs, their_moves) = lagged.estimate(), plain.estimate()
        if our_moves.size and our_moves.shape == their_moves.shape:
            chance = _SIGNIFICANT * np.linalg.norm(our_moves - their_moves, axis=1)
            least = np.maximum(chance, _NEGLIGIBLE * np.abs(theirs).max())
            return bool(np.any(np.abs(ours - theirs) > least))
    return False


def _matrix(values: ArrayLike, name: str, shape: tuple[int, int]) -> Floats:
    matrix = np.atleast_2d(numbers(values, name))
    if matrix.shape != shape:
        raise LogError(f"{name} must have shape {shape} for this log, not {np.shape(values)}")
    if not np.isfinite(matrix).all():
        raise LogError(f"{name} must hold finite numbers")
    return matrix


def _symmetric(values: ArrayLike, name: str, size: int) -> Floats:
    given = numbers(values, name)
    matrix = _matrix(np.diag([given] * size) if given.ndim == 0 else given, name, (size, size))
    if np.abs(matrix - matrix.T).max() > 1e-10 * np.abs(matrix).max():
        raise LogError(f"{name} must be symmetric: ({name} + {name}.T) / 2 gives the same cost")
    return (matrix + matrix.T) / 2


def _require_positive_cost(q: Floats, r: Floats, cross: Floats) -> None:
    if np.linalg.eigvalsh(r)[0] <= 0:
        raise LogError("R must be positive definite: give every input a cost")
    if np.linalg.eigvalsh(q - cross @ np.linalg.solve(r, cross.T))[0] < -1e-10 * np.abs(q).max():
        name = "Q − N R⁻¹ Nᵀ" if cross.any() else "Q"
        raise LogError(f"{name} must be positive semidefinite: lqr minimises a cost")
