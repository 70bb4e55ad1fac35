"""Do a log's errors echo its past? With a complete, exactly read state, they cannot.

A reading's noise enters the step before it and, with the other sign, the step after. So the last
change of a value foretells the next error. A hidden variable shows in the same way, over longer
spans and mostly with a positive sign.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats
from ..bases import Features, Polynomial, Sample
from ..steps import Steps
from .accumulator import Accumulator
from .equation import ValueEquation
from .instruments import Instrument
from .moments import equilibrium

STEPS_INSPECTED, _FEWEST_PAIRS = 65_536, 100
_SPANS = (1, 8, 64)  # steps
# The standard errors and the bias from which an echo counts. A lag costs little, and returns more.
_NOISE, _LASTING_NOISE, _HIDDEN_STATE = (3.5, 0.01), (3.5, 0.05), (4.5, 0.05)
_HELD_NOISE = (2.5, 0.1)  # a held sensor has few readings, and the stakes are high


class _Echo(NamedTuple):
    """Each has an entry for each column."""

    score: Floats  # in standard errors
    bias: Floats  # one step back, minus the share by which noise shrinks a plain fit

    def heard(self, limits: tuple[float, float], either_sign: bool = False) -> bool:
        """Among many columns, the limit rises so that chance passes it no more often."""
        score = math.sqrt(limits[0] ** 2 + 2 * math.log(len(self.score) or 1))
        clear = (abs(self.score) > score) & (abs(self.bias) > limits[1])
        return bool(np.any(clear & (either_sign | (self.score < 0))))


@dataclass(frozen=True)
class Surprises:
    """The steps are grouped by run. Each array has a row for each quantity, along the steps."""

    steps: Steps
    values: Floats
    changes: Floats
    errors: Floats

    @classmethod
    def of_value(cls, steps: Steps, equation: ValueEquation) -> "Surprises":
        """Those of a plain fit of V."""
        terms = equation.terms(steps)
        moments = Accumulator(equation).sum(steps, terms, 0.0, 0)
        solution = equilibrium(*moments.penalised(equation.features.magnitudes, 1e-6))
        varying = np.append(0.0, solution[1:])
        changes, errors = (terms.differences @ np.column_stack([[*varying, 0], [*solution, 1]])).T
        values = terms.features @ varying
        changes += (1 - steps.decay) * values.mean()
        return cls(steps, values[None], changes[None], errors[None])

    @classmethod
    def of_columns(cls, steps: Steps, columns: list[int], features: Floats) -> "Surprises":
        """What a drift on these `features` leaves of each column's move.

        Noise shrinks a column's weight in V, and so can hide from V's own surprises.
        """
        readings, ends = (states.T[columns] for states in (steps.state, steps.next_state))
        moves, extent = ends - readings, np.ptp(readings, axis=1)
        column, step = np.nonzero(abs(moves) > extent[:, None] / 2)  # an angle or a clock wraps
        moves[column, step] -= np.copysign(extent[column], moves[column, step])
        return cls(steps, readings, moves, fit_rates(steps, features, moves.T)[1].T)

    @property
    def show_noise(self) -> bool:
        return self._latest.heard(_NOISE)

    @property
    def show_hidden_state(self) -> bool:
        so_far = self.changes.cumsum(axis=1) - self.changes
        echoes = (self._echo(so_far[:, span:] - so_far[:, :-span], span) for span in _SPANS)
        return any(each.heard(_HIDDEN_STATE, either_sign=True) for each in echoes)

    @property
    def show_lasting_noise(self) -> bool:
        """Whether an earlier change echoes too. Then its noise is in a lagged z as well.

        A slow sensor's reading is held between its changes, so the last of them is what counts.
        """
        earlier = self.changes[:, :-2].copy()
        for row in np.flatnonzero(~earlier.all(axis=1)):
            last = np.maximum.accumulate(np.arange(earlier.shape[1]) * (earlier[row] != 0))
            earlier[row] = earlier[row, last]
        echo, held = self._echo(earlier, 2), np.mean(self.changes == 0, axis=1) > 0.5
        of_held = _Echo(echo.score[held], echo.bias[held])
        return echo.heard(_LASTING_NOISE) or of_held.heard(_HELD_NOISE)

    @property
    def noise_share(self) -> float:
        return float(np.clip(-self._latest.bias.mean(), 0.0, 0.95))

    @property
    def lag(self) -> Instrument:
        """Its memory spans as many steps as the state needs to move further than the noise."""
        span = max(self.noise_share / (1 - self.noise_share), 1.0)
        return Instrument(span * float(self.steps.duration.mean()), lagged=True)

    @cached_property
    def _latest(self) -> _Echo:
        return self._echo(self.changes[:, :-1], 1)

    def _echo(self, past: Floats, back: int) -> _Echo:
        """Between each error and the `past`, which is in line with the step this far `back`."""
        run, (stiffness, tiny) = self.steps.fresh.cumsum(), self._scales
        same_run = run[back:] == run[:-back]
        products = past * self.errors[:, back:]
        products[:, ~same_run] = 0.0
        total, pairs = products.sum(axis=1), np.count_nonzero(same_run)
        spread = np.sqrt(_squares(products)) + (pairs + 1) * tiny
        return _Echo(total / spread, total / max(pairs, 1) / (stiffness + tiny))

    @cached_property
    def _scales(self) -> tuple[Floats, Floats]:
        """How firmly a step pins each quantity's weight in V, and the size of mere rounding."""
        fading, count = np.mean(1 - self.steps.decay), len(self.steps)
        stiffness = fading * self.values.var(axis=1) + _squares(self.changes) / count / 2
        return stiffness, 1e-20 * _squares(self.values) / count + 1e-300


def _squares(rows: Floats) -> Floats:
    return np.asarray(np.einsum("kn,kn->k", rows, rows))


def can_echo(steps: Steps) -> bool:
    """Whether enough steps follow another."""
    return bool(np.count_nonzero(shows_motion(steps) & ~steps.fresh) >= _FEWEST_PAIRS)


def shows_motion(steps: Steps) -> Bools:
    """A step must take time, and its end state must be known."""
    return ~steps.ended & (steps.duration > 0)


def smooth_features(sample: Sample) -> Features:
    return Polynomial({1: 3, 2: 3, 3: 2, 4: 2}.get(len(sample.numeric), 1)).place(sample)


def fit_rates(steps: Steps, features: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
    """The coefficients and residuals of outcomes that accrue in time. z leaves out the gap."""
    shown = shows_motion(steps)[:, None]
    design, outcomes = features * (shown * steps.duration[:, None]), shown * outcomes
    coefficients = regress(design, outcomes, features)
    return coefficients, outcomes - (coefficients.T @ design.T).T


def regress(design: Floats, outcomes: Floats, z: Floats | None = None) -> Floats:
    z = design if z is None else z
    return solve(z.T @ design, z.T @ outcomes)


def solve(products: Floats, sums: Floats) -> Floats:
    return equilibrium(products + 1e-10 * np.diag(np.diag(products) + 1e-200), -sums)
