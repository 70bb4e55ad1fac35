"""A and B in dx = (Ax + Bu + c)dt + noise, from the martingale conditions on linear features.

Each condition is Σ z (x′ − what the model expects of x′) = 0, where z is (x, u, 1) at the start.
Noise in the sensors is in both z and x′ − x, unless z reads the state a row earlier.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import logm

from ..arrays import Floats, Ints, sample_indices
from ..errors import LogError
from ..logs.log import Log
from ..moments import Folds, Moments
from ..steps import Reading, Rows, Stepper
from ..steps.kernels import OUTAGE_MEDIANS
from ..threads import ordered_map
from .exploration import require_actions

FOLDS = 20
_WINDOW_ROWS = 5
_MAX_AMPLIFICATION = 4.0  # bunched rows give a quadrature rule huge weights of both signs
_SERIES_TERMS = 20
_TILE = 4096
_BEYOND_CHANCE = 10.0  # times what noise alone would let the extra terms explain
_TOO_SLOW = (
    "the rows are too far apart to follow the plant's fastest mode, or a state is mostly sensor "
    "noise: sample faster, leave that state out, or cut long gaps with max_gap"
)


@dataclass(frozen=True)
class Conditions(ABC):
    """Sums over windows of consecutive rows, and the model that makes them vanish."""

    time: Floats
    readings: Floats  # (x, u, 1) at each row, standardised
    scale: Floats  # of x and u
    dimension: int
    instruments: Floats  # z at each row
    whitening: Floats  # z is whitened, so that the sums do not square a condition number
    windows: Ints

    @abstractmethod
    def _terms(self, windows: Ints) -> Floats:
        """What z multiplies: the regressors, then the change in x."""

    @abstractmethod
    def _drift(self, regressors: Floats, change: Floats) -> Floats:
        """[A B c], in standard units, from the sums of z times each kind of term."""

    def lagged(self) -> "Conditions":
        """The same with a z that is free of the sensors' noise, and zero at a run's first row."""
        earlier, later = self.windows[:, :2].T
        instruments = np.zeros_like(self.readings)
        instruments[later] = self._foreseen(self.readings[earlier], self.readings[later])
        return replace(self, instruments=instruments)

    def _foreseen(self, before: Floats, now: Floats) -> Floats:
        return before

    def nonlinearity(self) -> float:
        """The most that a linear plant misses of any state's predictable rate, as an RMS share."""
        pairs = self.windows[sample_indices(len(self), 2 * _TILE), :2]
        linear, rates = self.readings[pairs[:, 0]], self._change(pairs) / np.diff(self.time[pairs])
        bends = _bends(linear[:, :-1])
        spare = len(pairs) - linear.shape[1] - bends.shape[1]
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

    def estimate(self) -> tuple[Floats, Floats]:
        """The entries of A and B in standard units, and their deviations."""

        def entries(moments: Moments) -> Floats:
            drift = np.hstack(self.matrices(moments))
            return np.ravel(drift * self.scale / self.scale[: self.dimension, None])

        assert self.folds.total is not None
        return entries(self.folds.total), self.folds.jackknife(entries)

    @cached_property
    def folds(self) -> Folds:
        def moments(windows: Ints) -> Moments:
            tiles = np.array_split(windows, len(windows) // _TILE + 1)
            sums = [(self.instruments[w[:, 0]] @ self.whitening).T @ self._terms(w) for w in tiles]
            duration = float(np.sum(self.time[windows[:, 1]] - self.time[windows[:, 0]]))
            return Moments(np.sum(sums, axis=0), np.empty((0, 0)), len(windows), duration, 0.0)

        folds = Folds()
        for part in ordered_map(moments, np.array_split(self.windows, min(FOLDS, len(self)))):
            folds.add(part)
        return folds

    def matrices(self, moments: Moments) -> tuple[Floats, Floats]:
        """A and B, in the log's units."""
        size = self.dimension
        try:
            drift = self._drift(moments.system[:, :-size], moments.system[:, -size:])
        except np.linalg.LinAlgError:
            raise LogError("the log does not determine the plant: give more rows") from None
        drift = self.scale[:size, None] * drift[:, :-1] / self.scale
        return drift[:, :size], drift[:, size:]

    def __len__(self) -> int:
        return len(self.windows)

    def _change(self, windows: Ints) -> Floats:
        states = self.readings[:, : self.dimension]
        return np.asarray(states[windows[:, -1]] - states[windows[:, 0]])


class SmoothActions(Conditions):
    """x′ − x = [A B c] ∫(x, u, 1)dt, integrating the polynomial through each window's rows."""

    def _terms(self, windows: Ints) -> Floats:
        weights = _quadrature(self.time[windows])
        integrals = np.einsum("nk,nkp->np", weights, self.readings[windows])
        steady = np.abs(weights).sum(axis=1) <= _MAX_AMPLIFICATION * weights.sum(axis=1)
        return np.asarray(np.hstack([integrals, self._change(windows)]) * steady[:, None])

    def _drift(self, regressors: Floats, change: Floats) -> Floats:
        return np.asarray(np.linalg.solve(regressors, change).T)


@dataclass(frozen=True)
class HeldActions(Conditions):
    """(x′, u, 1) = exp(MΔ)(x, u, 1), exactly, where M is [A B c] above rows of zeros.

    Irregular gaps enter through the series of exp(M(Δ − period)), one sum for each power.
    """

    period: float
    powers: int

    def _foreseen(self, before: Floats, now: Floats) -> Floats:
        """The last row cannot foresee a new action, so keep it, less its feedback on the noise."""
        states, actions = now[:, : self.dimension], now[:, self.dimension : -1]
        feedback = np.linalg.lstsq(np.hstack([states, before]), actions)[0][: self.dimension]
        return np.hstack([before[:, : self.dimension], actions - states @ feedback, now[:, -1:]])

    def _terms(self, windows: Ints) -> Floats:
        excess = np.diff(self.time[windows]) / self.period - 1
        terms = [self.readings[windows[:, 0]]]
        for power in range(1, self.powers):
            terms.append(terms[-1] * excess / power)
        return np.hstack([*terms, self._change(windows)])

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


def conditions_of(log: Log) -> Conditions:
    table = np.hstack([log.state, require_actions(log)])
    earlier, later = _transitions(log)
    sample = table[earlier[sample_indices(len(earlier), 16 * _TILE)]]
    center, scale = sample.mean(axis=0), sample.std(axis=0)
    scale[scale <= 1e-12 * np.abs(center)] = np.inf
    readings = np.column_stack([(table - center) / scale, np.ones(len(log))])
    standard = np.column_stack([(sample - center) / scale, np.ones(len(sample))])
    whitening = _whitening(standard, (*log.columns.state, *log.columns.action))
    shared = (log.time, readings, scale, log.state.shape[1], readings, whitening)
    if not log.action_held:
        return SmoothActions(*shared, _windows(earlier, later, len(log)))
    gaps = log.time[later] - log.time[earlier]
    period = float(gaps.mean())
    powers = 1 if np.ptp(gaps) <= 1e-8 * period else _SERIES_TERMS
    return HeldActions(*shared, np.column_stack([earlier, later]), period, powers)


def _transitions(log: Log) -> tuple[Ints, Ints]:
    """The rows at both ends of each step that takes time and whose end state is known."""
    earlier, later = log.neighbours()
    gaps = log.time[later] - log.time[earlier]
    if gaps.any():
        max_gap = log.max_gap or OUTAGE_MEDIANS * float(np.median(gaps[gaps > 0]))
        steps = Stepper(0.0, Reading(True, max_gap)).feed(Rows.of(log), patience=0)
        usable = (steps.decay > 0) & (steps.duration > 0)
        if usable.any():
            return steps.first_row[usable], steps.last_row[usable]
    raise LogError(
        "no two ordinary rows are joined by a step that takes time: check time, episode, "
        "terminal and max_gap"
    )


def _windows(earlier: Ints, later: Ints, rows: int) -> Ints:
    """Every stretch of five consecutive rows, or of fewer if the runs are mostly shorter."""
    following = np.full(rows, -1)
    following[earlier] = later
    windows = np.column_stack([earlier, later])
    while windows.shape[1] < _WINDOW_ROWS:
        ahead = following[windows[:, -1]]
        if np.count_nonzero(ahead >= 0) < 0.2 * len(earlier):
            break
        windows = np.column_stack([windows, ahead])[ahead >= 0]
    return windows


def _bends(values: Floats) -> Floats:
    """Each product of two columns, and each cube."""
    left, right = np.triu_indices(values.shape[1])
    return np.hstack([values[:, left] * values[:, right], values**3])


def _quadrature(times: Floats) -> Floats:
    """For each row of times, the weights that integrate polynomials exactly across it."""
    length = times[:, -1:] - times[:, :1]
    degrees = np.arange(times.shape[1])[:, None]
    nodes = ((times - times[:, :1]) / length)[:, None, :]
    return np.asarray(np.linalg.solve(nodes**degrees, 1 / (degrees + 1.0))[..., 0] * length)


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
