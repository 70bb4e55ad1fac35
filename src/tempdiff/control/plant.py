"""A and B in dx = (Ax + Bu + c)dt + noise, from the martingale conditions on linear features.

Each condition is Σ z (x′ − what the model expects of x′) = 0, where z is (x, u, 1) at the start.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import logm

from ..arrays import Floats, Ints, sample_indices
from ..errors import LogError
from ..estimation import Equation, Moments, Terms
from ..estimation.echo import shows_motion
from ..logs.log import Log
from ..steps import Steps
from ..steps.quadrature import across_windows
from .experience import Experience

_WINDOW_STEPS = 4
_MAX_AMPLIFICATION = 4.0  # bunched rows give a quadrature rule huge weights of both signs
_SERIES_TERMS = 20
_TILE = 4096
_BEYOND_CHANCE = 10.0  # times what noise alone would let the extra terms explain
_TOO_SLOW = (
    "the rows are too far apart to follow the plant's fastest mode, or a state is mostly sensor "
    "noise: sample faster, leave that state out, or cut long gaps with max_gap"
)


@dataclass(frozen=True)
class PlantEquation(Equation):
    """Its D holds the regressors, and its R has a column for the change in each state."""

    center: Floats  # of x and u
    scale: Floats
    dimension: int
    whitening: Floats  # z is whitened, so that the sums do not square a condition number
    noiseless_actions: Callable[[Steps], Floats] | None

    @abstractmethod
    def _differences(self, steps: Steps) -> Floats: ...

    @abstractmethod
    def _drift(self, regressors: Floats, change: Floats) -> Floats:
        """[A B c], in standard units, from the sums of z times each kind of term."""

    @property
    def tile(self) -> int:
        return _TILE

    def terms(self, steps: Steps) -> Terms:
        readings = self._readings(steps, steps.first_row)
        features = readings[:, [-1, *range(self.dimension)]].copy()
        return Terms(features, readings @ self.whitening, self._differences(steps))

    def instrument(self, steps: Steps, trace: Floats) -> Floats:
        assert self.noiseless_actions is not None, "a trace needs steps that follow others"
        span = trace[:, :1]
        return (
            np.hstack([trace[:, 1:], span * self.noiseless_actions(steps), span]) @ self.whitening
        )

    def nonlinearity(self, steps: Steps) -> float:
        """The most that a linear plant misses of any state's predictable rate, as an RMS share."""
        usable = shows_motion(steps)
        first, last = steps.first_row[usable], steps.last_row[usable]
        linear = self._readings(steps, first)
        rates = self._change(steps, first, last) / steps.duration[usable, None]
        bends = _bends(linear[:, :-1])
        spare = len(linear) - linear.shape[1] - bends.shape[1]
        if spare < bends.shape[1]:
            return 0.0
        rates -= rates.mean(axis=0)
        straight, curved = (
            design @ np.linalg.lstsq(design, rates)[0]
            for design in (linear, np.hstack([linear, bends]))
        )
        missed, noise = np.sum((curved - straight) ** 2, 0), np.sum((rates - curved) ** 2, 0)
        clear = missed > _BEYOND_CHANCE * noise * bends.shape[1] / spare
        return float(np.sqrt(np.max(missed[clear] / np.sum(curved**2, 0)[clear], initial=0.0)))

    def matrices(self, moments: Moments) -> tuple[Floats, Floats]:
        """A and B, in the log's units."""
        size = self.dimension
        try:
            drift = self._drift(moments.system[:, :-size], moments.system[:, -size:])
        except np.linalg.LinAlgError:
            raise LogError("the log does not determine the plant: give more rows") from None
        drift = self.scale[:size, None] * drift[:, :-1] / self.scale
        return drift[:, :size], drift[:, size:]

    def _readings(self, steps: Steps, rows: Ints) -> Floats:
        """(x, u, 1) in standard units, along a new last axis."""
        table = np.concatenate([steps.rows.state[rows], steps.rows.action[rows]], axis=-1)
        return np.concatenate(
            [(table - self.center) / self.scale, np.ones((*rows.shape, 1))], axis=-1
        )

    def _change(self, steps: Steps, first: Ints, last: Ints) -> Floats:
        states = steps.rows.state
        return np.asarray((states[last] - states[first]) / self.scale[: self.dimension])


@dataclass(frozen=True)
class SmoothActions(PlantEquation):
    """x′ − x = [A B c] ∫(x, u, 1)dt, integrating the polynomial through each window's rows."""

    window: int  # in steps

    def _differences(self, steps: Steps) -> Floats:
        starts = _window_starts(steps, self.window)
        rows = np.column_stack(
            [steps.first_row[starts], steps.last_row[starts[:, None] + np.arange(self.window)]]
        )
        weights = across_windows(steps.rows.time[rows])
        integrals = np.einsum("nk,nkp->np", weights, self._readings(steps, rows))
        steady = np.abs(weights).sum(axis=1) <= _MAX_AMPLIFICATION * weights.sum(axis=1)
        differences = np.zeros((len(steps), integrals.shape[1] + self.dimension))
        differences[starts] = (
            np.hstack([integrals, self._change(steps, rows[:, 0], rows[:, -1])]) * steady[:, None]
        )
        return differences

    def _drift(self, regressors: Floats, change: Floats) -> Floats:
        return np.asarray(np.linalg.solve(regressors, change).T)


@dataclass(frozen=True)
class HeldActions(PlantEquation):
    """(x′, u, 1) = exp(MΔ)(x, u, 1), exactly, where M is [A B c] above rows of zeros.

    Irregular gaps enter through the series of exp(M(Δ − period)), one sum for each power.
    """

    period: float
    powers: int

    def _differences(self, steps: Steps) -> Floats:
        excess = steps.duration[:, None] / self.period - 1
        terms = [self._readings(steps, steps.first_row)]
        for power in range(1, self.powers):
            terms.append(terms[-1] * excess / power)
        change = self._change(steps, steps.first_row, steps.last_row)
        return np.asarray(np.hstack([*terms, change]) * shows_motion(steps)[:, None])

    def _drift(self, regressors: Floats, change: Floats) -> Floats:
        sums = np.hsplit(regressors, self.powers)
        after = sums[0].copy()
        after[:, : self.dimension] += change
        exponent = np.zeros_like(after)  # (M × period)ᵀ
        for _ in range(200):
            series = [each @ np.linalg.matrix_power(exponent, k) for k, each in enumerate(sums)]
            previous, exponent = exponent, _logarithm(np.linalg.solve(np.sum(series, 0), after))
            if self.powers == 1 or (
                np.abs(exponent - previous).max() <= 1e-9 * np.abs(exponent).max()
                and np.abs(series[-1]).max() <= 1e-4 * np.abs(change).max()
            ):
                return np.asarray(exponent.T[: self.dimension] / self.period)
        raise LogError(_TOO_SLOW)


def plant_equation(seen: Experience, log: Log) -> PlantEquation:
    steps, size = seen.folded.steps, log.state.shape[1]
    usable = np.flatnonzero(shows_motion(steps))
    if len(usable) == 0:
        raise LogError("every step that takes time leads to a terminal row: check terminal")
    some = steps.first_row[usable[sample_indices(len(usable), 16 * _TILE)]]
    table = np.hstack([steps.rows.state[some], steps.rows.action[some]])
    center, scale = table.mean(axis=0), table.std(axis=0)
    scale[scale <= 1e-12 * np.abs(center)] = np.inf
    standard = np.column_stack([(table - center) / scale, np.ones(len(table))])
    whitening = _whitening(standard, (*log.columns.state, *log.columns.action))
    noiseless = seen.sensors.without_feedback(seen.sensors.terms) if seen.sensors else None
    shared = (center, scale, size, whitening, noiseless)
    if not log.action_held:  # five rows, or fewer if the runs are mostly shorter
        lengths = range(_WINDOW_STEPS, 0, -1)
        window = next(k for k in lengths if len(_window_starts(steps, k)) >= 0.2 * len(usable))
        return SmoothActions(*shared, window)
    gaps = steps.duration[usable]
    regular = np.ptp(gaps) <= 1e-8 * gaps.mean() and seen.all_steps() is seen.folded
    return HeldActions(*shared, float(gaps.mean()), 1 if regular else _SERIES_TERMS)


def _window_starts(steps: Steps, length: int) -> Ints:
    """The steps that begin this many usable ones in a row."""
    usable = shows_motion(steps)
    breaks = np.cumsum(steps.fresh | ~usable)
    starts = np.flatnonzero(usable[: max(len(steps) - length + 1, 0)])
    return starts.compress(breaks[starts + length - 1] == breaks[starts])


def _bends(values: Floats) -> Floats:
    """Each product of two columns, and each cube."""
    left, right = np.triu_indices(values.shape[1])
    return np.hstack([values[:, left] * values[:, right], values**3])


def _whitening(readings: Floats, names: tuple[str, ...]) -> Floats:
    _, spreads, axes = np.linalg.svd(readings, full_matrices=False)
    if len(spreads) <= len(names):
        raise LogError("the log has fewer steps than states and inputs: give more rows")
    if spreads[-1] < 1e-10 * spreads[0]:
        tied = [name for name, part in zip(names, axes[-1], strict=False) if abs(part) > 1e-3]
        fault = "never changes" if len(tied) == 1 else "always move together"
        raise LogError(
            f"{' and '.join(tied)} {fault}, so the plant cannot be identified: leave out a "
            "column that adds nothing, or start runs from more varied states"
        )
    return np.asarray(axes.T / spreads)


def _logarithm(transition: Floats) -> Floats:
    modes = np.linalg.eigvals(transition)
    if np.any((modes.real < 1e-9) & (np.abs(modes.imag) < 1e-9)):
        raise LogError(_TOO_SLOW)
    return np.asarray(logm(transition).real)
