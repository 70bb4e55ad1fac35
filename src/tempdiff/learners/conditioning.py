"""Running statistics of the features, which free a step size from their units."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, sample_indices
from ..estimation import Terms
from ..steps import Steps

MAX_CORRELATED = 512  # past this many features, only the diagonal is kept
STEPS_INSPECTED = 256
_QUIET_VARIANCE = 1e-2
_FLOOR = 5e-3  # directions that hardly vary are not magnified without limit


@dataclass(frozen=True)
class Preconditioner:
    """Turns z into a direction in which all the modes of V converge at about the same pace."""

    center: Floats
    precision: Floats  # a matrix, or just its diagonal
    slowness: float  # the mean of zᵀ(precision)z: the modes' relaxation times in steps, summed

    @classmethod
    def initial(cls, magnitudes: Floats) -> "Preconditioner":
        precision = np.append(0.0, magnitudes[1:] ** -2)
        full = len(precision) <= MAX_CORRELATED
        return cls(np.zeros_like(precision), np.diag(precision) if full else precision, 1.0)

    def apply(self, centred: Floats) -> Floats:
        return centred @ self.precision if self.precision.ndim == 2 else centred * self.precision

    def with_level(self, level: float) -> Floats:
        """One matrix that centres z, applies the precision, and learns the level at this pace.

        If the precision is diagonal, so is this, as one row, and it does without the centring.
        """
        if self.precision.ndim == 1:
            return np.append(level, self.precision[1:])[None]
        centring = np.eye(len(self.center))
        centring[1:, 0] = -self.center[1:]
        return np.asarray(centring.T @ self.precision @ centring + level * np.diag(centring[0]))


@dataclass(frozen=True)
class Conditioning:
    """Sums over steps, which add."""

    first: Floats  # Σ φ
    second: Floats  # Σ φφᵀ
    motion: Floats  # Σ (φ' − φ)(φ' − φ)ᵀ
    discount: float  # Σ (1 − β)

    @classmethod
    def of(cls, steps: Steps, terms: Terms, weight: float, lagged: bool) -> "Conditioning":
        """Estimated from a sample of the steps, whose total weight is `weight`."""
        some = sample_indices(len(steps), STEPS_INSPECTED)
        features, discount = terms.features[some], 1 - steps.decay[some, None]
        motion = terms.differences[some, :-1] + discount * features
        motion[:, 0] = 0.0
        if terms.z is not terms.features:  # a trace sees the motion across its whole memory
            trace = terms.z[some] + lagged * features
            span = trace[:, :1]
            motion = (motion + features - trace / span) * np.sqrt((2 - 1 / span) / span)
        share = weight / len(some)
        sums = (features.sum(axis=0), _squares(features), _squares(motion))
        first, second, moved = (share * part for part in sums)
        return cls(first, second, moved, share * float(discount.sum()))

    @property
    def count(self) -> float:
        return float(self.first[0])

    def after(self, past: "Conditioning", kept: float) -> "Conditioning":
        pairs = zip(vars(self).values(), vars(past).values(), strict=True)
        return Conditioning(*(new + kept * old for new, old in pairs))

    def preconditioner(self, magnitudes: Floats, prior: float = 0.0) -> Preconditioner:
        """The precision inverts the symmetric part of −A: (1 − β) Cov φ + ½ E (φ' − φ)².

        `prior` is the least that its sum over the steps counts as, in `magnitudes` squared. It is
        for a precision that will meet steps which it has not seen.
        """
        full = self.second.ndim == 2
        square = np.outer if full else np.multiply
        center, units = self.first / self.count, square(magnitudes, magnitudes)
        covariance = self.second / self.count - square(center, center)
        # Single features move faster than the slow modes that they add up to.
        motion = self.motion / (2 if full else 32)
        stiffness = (self.discount * covariance + motion) / self.count / units
        mean_stiffness, mean_variance = (
            float(np.mean(np.diag(each) if full else each))
            for each in (stiffness, covariance / units)
        )
        # A quiet stretch must not magnify the features far past the scale that they were given.
        quietness = max(_QUIET_VARIANCE / max(mean_variance, 1e-14), 1.0)
        floor = max(_FLOOR * mean_stiffness * quietness, 1e-14)
        floor = max(floor if full else 100 * floor, prior / self.count)
        if full:
            precision = np.linalg.inv(stiffness + floor * np.eye(len(center))) / units
            precision[:, 0] = 0.0
        else:
            precision = 1 / (stiffness + floor) / units
        precision[0] = 0.0
        return Preconditioner(center, precision, max(float(np.sum(precision * covariance)), 1.0))


def _squares(rows: Floats) -> Floats:
    few = rows.shape[1] <= MAX_CORRELATED
    return np.asarray(rows.T @ rows if few else np.einsum("nk,nk->k", rows, rows))
