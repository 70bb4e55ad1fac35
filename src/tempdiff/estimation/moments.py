"""Moments add, and are solved for coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Floats
from ..errors import LogError

DEFAULT_PENALTY = 1e-10
ABSENT = np.zeros(())  # a sum that is not wanted, which adds to any other


@dataclass(frozen=True)
class Moments:
    steps: float
    duration: float
    clock: float  # the time at which a step has full weight, if older ones are forgotten
    system: Floats = field(default_factory=ABSENT.view)  # A = Σ z D, then a column b = Σ z R
    gram: Floats = field(default_factory=ABSENT.view)  # G = Σ Δ φφᵀ
    one_step: Floats = field(default_factory=ABSENT.view)  # Σ φ (D, R), beside a lagged z
    scatter: Floats = field(default_factory=ABSENT.view)  # Σ φφᵀ

    @property
    def a(self) -> Floats:
        return self.system[..., :-1]

    @property
    def b(self) -> Floats:
        return self.system[..., -1]

    @classmethod
    def stack(cls, parts: Sequence["Moments"]) -> "Moments":
        """The sums along a new first axis, with the counts of the last."""
        sums = (np.array(each) for each in zip(*(part._sums for part in parts), strict=True))
        return cls(parts[-1].steps, parts[-1].duration, parts[-1].clock, *sums)

    @property
    def _sums(self) -> tuple[Floats, ...]:
        return self.system, self.gram, self.one_step, self.scatter

    def kept_at(self, now: float, half_life: float) -> float:
        return math.pow(0.5, (now - self.clock) / half_life)

    def __deepcopy__(self, memo: object) -> "Moments":
        return self

    def merge(self, other: "Moments", half_life: float = math.inf) -> "Moments":
        older, newer = (self, other) if self.clock <= other.clock else (other, self)
        kept = older.kept_at(newer.clock, half_life)
        sums = (
            new + (old if kept == 1 else kept * old) if old.ndim else new
            for new, old in zip(newer._sums, older._sums, strict=True)
        )
        steps, duration = newer.steps + kept * older.steps, newer.duration + kept * older.duration
        return Moments(steps, duration, newer.clock, *sums)

    def penalised(
        self, magnitudes: Floats, penalty: float = DEFAULT_PENALTY, prior: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """A and b, with a pull towards `prior`, or zero, on every coefficient but the constant's.

        `penalty` is relative to the largest entry on A's diagonal. Even a tiny one settles the
        directions that the data leave open, such as a feature that was never active.
        """
        diagonal = np.abs(np.diag(self.a))[1:] / magnitudes[1:] ** 2
        pull = ridge(magnitudes, penalty * np.max(diagonal, initial=1e-6 * self.steps))
        return self.a - np.diag(pull), self.b if prior is None else self.b + pull * prior

    def given_reading(self, solution: Floats, magnitudes: Floats, average: bool) -> Floats:
        """V's coefficients, which lead the `solution`, for the expected return given a reading.

        A lagged z leaves the value of the true state. Regressing one step of it on the reading
        adds what the sensors' noise does.
        """
        value = solution[: len(magnitudes)]
        if not self.scatter.ndim:
            return value
        errors = self.one_step[:, : len(solution)] @ solution + self.one_step[:, -1]
        pull = np.diag(ridge(magnitudes, DEFAULT_PENALTY * self.steps))
        correction = equilibrium(self.scatter + pull, -errors)
        correction[0] *= not average  # that place holds ρ
        return value + correction


NOTHING = Moments(0.0, 0.0, 0.0)


def weights_by_age(ages: Floats, half_life: float) -> Floats:
    if half_life == math.inf:
        return np.ones(len(ages))
    return np.asarray(0.5 ** np.minimum(ages / half_life, 300))


def ridge(magnitudes: Floats, strength: float) -> Floats:
    """A pull on each coefficient that treats the features alike, and spares the constant."""
    return np.append(0.0, strength * magnitudes[1:] ** 2)


def equilibrium(a: Floats, b: Floats) -> Floats:
    """The c for which Ac + b = 0, for a vector b or for each column of a matrix."""
    if not (np.isfinite(a).all() and np.isfinite(b).all()):
        raise LogError("the sums overflowed: look for absurdly large states or rewards")
    # Pivoting is blind to scale, so give it a unit diagonal.
    scale = 1 / np.sqrt(np.where(np.diag(a), np.abs(np.diag(a)), 1.0))
    try:
        return np.asarray(
            (scale * np.linalg.solve(a * np.outer(scale, scale), -(scale * b.T).T).T).T
        )
    except np.linalg.LinAlgError:
        raise LogError(
            "the log does not determine the value: give more rows, a shorter horizon or a "
            "smaller basis"
        ) from None
