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
from ..bases import Sample
from ..errors import LogError
from ..estimation import PLAIN, Estimate, Folds, Instrument, Moments, accumulate
from ..estimation.estimate import standard_errors
from ..estimation.misfit import clear_part
from ..logs.chunks import Chunks
from ..logs.columns import Columns, numbers
from ..logs.complete import for_control
from ..logs.log import Log
from ..logs.pace import OUTAGE_MEDIANS
from ..steps import Interpolation, Target
from ..threads import serial_blas
from .experience import Experience
from .exploration import require_actions, require_exploration
from .plant import PlantEquation, SmoothActions, plant_equation

_NONLINEAR = 0.15  # of a state's rate
_MARGIN = 5.0  # standard deviations


@dataclass(frozen=True, eq=False, repr=False)
class Regulator:
    """The policy u = −Kx. It unpacks as python-control's result does: `K, S, E = lqr(...)`."""

    gain: Floats  # K
    riccati: Floats  # S: without noise, the least cost from x is xᵀSx
    A: Floats
    B: Floats
    deviations: Floats  # of the gain, along a last axis, as in `Estimate.deviations`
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
    log: Log | Chunks,
    Q: ArrayLike,
    R: ArrayLike,
    N: ArrayLike | None = None,
    *,
    discount_rate: float = 0.0,
) -> Regulator:
    """The gain that minimises E ∫ e^{−γt} (xᵀQx + uᵀRu + 2xᵀNu) dt on a linear plant.

    It identifies A and B from the log and solves the Riccati equation, so it needs no stabilising
    gain to start from, and does not read the log's reward. A number stands for that multiple of
    the identity. It corrects for white noise in the sensors, and warns of a plant that is clearly
    not linear.
    """
    source = for_control(log)
    log = source.sample.log
    inputs, size = require_actions(log).shape[1], log.state.shape[1]
    if labelled := [*log.columns.categories, *log.columns.action_categories]:
        raise LogError(f"{labelled[0]} holds text, and lqr needs numbers: use improve instead")
    if not isinstance(discount_rate, Real) or not 0 <= discount_rate < math.inf:
        raise LogError(f"discount_rate must be a finite number from 0 up, not {discount_rate!r}")
    q, r = _symmetric(Q, "Q", size), _symmetric(R, "R", inputs)
    cross = np.zeros((size, inputs)) if N is None else _matrix(N, "N", (size, inputs))
    _require_positive_cost(q, r, cross)
    require_exploration(log, size * (size + inputs))

    def solve(moments: Moments) -> tuple[Floats, Floats, Floats, Floats]:
        a, b = equation.matrices(moments)
        try:
            riccati = solve_continuous_are(a - discount_rate / 2 * np.eye(size), b, q, r, s=cross)
        except (np.linalg.LinAlgError, ValueError):
            raise LogError(
                "no gain stabilises the plant in this log: an unstable mode is out of the inputs' "
                "reach, or an undamped one is not in Q; add an input, weight it, or discount"
            ) from None
        return np.linalg.solve(r, b.T @ riccati + cross.T), riccati, a, b

    def sums(equation: PlantEquation, z: Instrument) -> Folds:
        return accumulate(equation, seen.all_steps(), z).coarsened(seen.folded.memory)

    def gain_from(folds: Folds) -> Estimate:
        return folds.solve(lambda moments: solve(moments)[0].ravel())

    with serial_blas():
        actions = Sample(require_actions(log), log.columns.action)
        seen = Experience.of(
            source, Target(0.0), Sample.of(log), actions.standardise, True, _outages(log)
        )
        equation = plant_equation(seen, log)
        seen.require_whole_state()
        folds = sums(equation, seen.instrument)
        gain = gain_from(folds)
        doubts = seen.doubts(
            gain.value,
            np.abs(gain.value),
            lambda: solve(accumulate(equation, seen.folded, PLAIN).total)[0].ravel(),
            linear=True,
        )
        doubts.append(seen.slow_bias(gain, lambda z: gain_from(sums(equation, z))))
        if isinstance(equation, SmoothActions) and equation.window > 1:
            with suppress(LogError):  # a rule of lower order shows the error of the quadrature
                cruder = replace(equation, window=equation.window - 1)
                doubts.append(clear_part(gain_from(sums(cruder, seen.instrument)) - gain, _MARGIN))
        moves = gain.allowing_for(
            *(each for each in doubts if gain.folds and each.any())
        ).deviations
        deviations = moves.reshape(inputs, size, moves.shape[1])
        result = Regulator(*solve(folds.total), deviations, log.columns, seen.noise is not None)
        missed = equation.nonlinearity(seen.some)
    if missed > _NONLINEAR:
        warnings.warn(
            f"the plant is not linear: A and B miss {missed:.0%} of a state's predictable rate, so "
            "the gain may be poor; log nearer to one operating point, or use improve",
            stacklevel=2,
        )
    return result


def _outages(log: Log) -> Interpolation:
    """Only the cutting of long gaps matters, since the reward is never read."""
    gaps = np.diff(log.time[np.array(log.neighbours())], axis=0)
    median = float(np.median(gaps[gaps > 0])) if gaps.any() else math.inf
    return Interpolation(True, log.max_gap or OUTAGE_MEDIANS * median)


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
