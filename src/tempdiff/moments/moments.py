"""Moments add, and are solved for coefficients."""

import math
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..errors import LogError

DEFAULT_PENALTY = 1e-10


@dataclass(frozen=True)
class Moments:
    """A = Σ z (βφ' − φ)ᵀ and b = Σ z R, and where it is wanted G = Σ Δ φφᵀ."""

    system: Floats  # A, with b as one more column
    gram: Floats  # empty where G is not wanted
    steps: float
    duration: float
    clock: float  # the time at which a step has full weight, if older ones are forgotten

    @property
    def a(self) -> Floats:
        return self.system[:, :-1]

    @property
    def b(self) -> Floats:
        return self.system[:, -1]

    def kept_at(self, now: float, half_life: float) -> float:
        return math.pow(0.5, (now - self.clock) / half_life)

    def __deepcopy__(self, memo: object) -> "Moments":
        return self

    def merge(self, other: "Moments", half_life: float = math.inf) -> "Moments":
        older, newer = (self, other) if self.clock <= other.clock else (other, self)
        kept = older.kept_at(newer.clock, half_life)
        if kept == 1:
            sums = (newer.system + older.system, newer.gram + older.gram)
        else:
            sums = (newer.system + kept * older.system, newer.gram + kept * older.gram)
        return Moments(
            *sums,
            newer.steps + kept * older.steps,
            newer.duration + kept * older.duration,
            newer.clock,
        )

    def penalised(self, penalty: float, magnitudes: Floats, prior: Floats) -> tuple[Floats, Floats]:
        """A and b, with a pull towards `prior` on every coefficient but the constant's.

        `penalty` is relative to the largest entry on A's diagonal. Even a tiny one settles the
        directions that the data leave open, such as a feature that was never active.
        """
        diagonal = np.abs(np.diag(self.a))[1:] / magnitudes[1:] ** 2
        pull = penalty * np.max(diagonal, initial=1e-6 * self.steps) * magnitudes**2
        pull[0] = 0.0
        return self.a - np.diag(pull), self.b + pull * prior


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
