"""The projected flow V̇ = Π H(x, u), with u the best action or a given one, run to its rest.

Each implicit step is a damped round of policy iteration. Off the logged policy nothing makes
the projection contract, so the flow is also kept within the values that the rewards allow.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..estimation import equilibrium
from ..steps import Steps

Chooser = Callable[
    [Floats], Floats
]  # from the preferences on ψ at each state, to the ψ taken there

ROUNDING = 1e-8  # a smaller share of V means nothing
_ROUNDS = 80
_LONGEST = 64  # a stride of this many horizons is as good as undamped
_MARGIN = 0.01  # of the limits' range, since a log seldom holds the very best step
_TOLERANCE = 2e-3  # of V's spread


class Rest(NamedTuple):
    coefficients: Floats
    settled: bool


class _Motion(NamedTuple):
    terms: Floats  # ψ at each state, or zero where a limit holds V back
    force: Floats  # Σ φ V̇
    speed: float


@dataclass(frozen=True)
class ValueFlow:
    """For the long-run `average`, ρ takes the constant's place in c."""

    features: Floats  # φ at a sample of the log's states
    pull: Floats  # the rate at which each coefficient fades
    limits: tuple[float, float]
    gap: float  # the usual length of a step
    horizon: float
    average: bool

    @cached_property
    def _gram(self) -> Floats:
        gram = self.features.T @ self.features / len(self.features)
        return np.asarray(gram + np.diag(self.pull * self.gap))

    def settle(self, response: Floats, choose: Chooser, start: Floats | None = None) -> Rest:
        """From V = 0 in short strides that lengthen, or in long ones from a `start` near rest."""
        inertia = self._gram.copy()
        inertia[:, 0] *= not self.average
        coefficients = np.zeros(len(inertia)) if start is None else start
        stride = self.gap if start is None else _LONGEST * self.horizon
        motion = self._motion(response, choose, coefficients)
        for _ in range(_ROUNDS):
            move = equilibrium(self._jacobian(response, motion) - inertia / stride, motion.force)
            trial = self._motion(response, choose, coefficients + move)
            if trial.speed > 1.5 * motion.speed and stride > self.gap:
                stride = max(stride / 4, self.gap)
                continue
            coefficients, motion = coefficients + move, trial
            to_come = np.sqrt(move @ self._gram @ move) * (1 + self.horizon / stride)
            values = self.features @ coefficients
            if to_come <= max(_TOLERANCE * values.std(), ROUNDING * abs(values.mean())):
                return Rest(coefficients, True)
            stride = min(1.5 * stride, _LONGEST * self.horizon)
        return Rest(coefficients, False)

    def preferences(self, response: Floats, coefficients: Floats) -> Floats:
        """H's coefficients on ψ, at each state."""
        return np.asarray(self.features @ preferences_of(response, coefficients))

    def _motion(self, response: Floats, choose: Chooser, coefficients: Floats) -> _Motion:
        preferences, values = self.preferences(response, coefficients), self.features @ coefficients
        terms = choose(preferences)
        free = np.einsum("nk,nk->n", preferences, terms)
        rates = np.clip(free, *((limit - values) / self.gap for limit in self.limits))
        force = rates @ self.features / len(rates) - self.pull * coefficients
        speed = float(np.sqrt(abs(force @ equilibrium(self._gram, force))))
        return _Motion(terms * (rates == free)[:, None], force, speed)

    def _jacobian(self, response: Floats, motion: _Motion) -> Floats:
        slopes = self.features * ((motion.terms[:, :1] - 1) / self.gap)
        for term, matrix in zip(
            motion.terms.T, np.vsplit(response, motion.terms.shape[1]), strict=True
        ):
            slopes += term[:, None] * (self.features @ matrix[:, :-1])
        return np.asarray(self.features.T @ slopes / len(slopes) - np.diag(self.pull))


def preferences_of(response: Floats, coefficients: Floats) -> Floats:
    """H's coefficients for this V, as a (features, terms of ψ) array."""
    return np.asarray((response @ np.append(coefficients, 1.0)).reshape(-1, len(coefficients)).T)


def value_limits(steps: Steps) -> tuple[float, float]:
    """V = R + βV' stays between the least and the greatest R / (1 − β), under any policy."""
    with np.errstate(divide="ignore", invalid="ignore"):
        levels = steps.reward / (1 - steps.decay)
    finite = levels[np.isfinite(levels)]
    margin = _MARGIN * np.ptp(finite) if len(finite) else 0.0
    return float(np.nanmin(levels) - margin), float(np.nanmax(levels) + margin)
