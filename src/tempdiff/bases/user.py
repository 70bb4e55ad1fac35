"""A user's own features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, sample_indices
from ..errors import BasisMismatchError, LogError, UndefinedBasisError
from ..logs.columns import numbers
from .features import Features, require_size
from .sample import Sample

StateFunction = Callable[[Floats], ArrayLike]


@dataclass(frozen=True)
class UserFeatures(Features):
    typical: Floats
    scale: Floats
    probes: Floats  # a few states and their features, to recognise the function on loading
    at_probes: Floats
    code: Any  # the `Function`, which is never saved

    @classmethod
    def on(cls, sample: Sample, code: Any) -> "UserFeatures":
        require_size(1 + _evaluate(code.function, sample.subset[:2]).shape[1], code)
        typical = np.sqrt(np.mean(_evaluate(code.function, sample.subset) ** 2, axis=0))
        probes = sample.subset[sample_indices(len(sample.subset), 3)]
        typical = np.append(1.0, np.where(typical, typical, 1.0))
        return cls(typical, sample.scale, probes, _evaluate(code.function, probes), code)

    def __post_init__(self) -> None:
        self._set_counts(size=len(self.typical), dimension=len(self.scale))
        require_same_code(self(self.probes)[:, 1:], self.at_probes)

    @property
    def magnitudes(self) -> Floats:
        return self.typical

    def __call__(self, states: Floats) -> Floats:
        own = _evaluate(self.code.function, states)
        if own.shape[1] != self.size - 1:
            raise BasisMismatchError(
                f"the basis function gave {own.shape[1]} features, but the model has "
                f"{self.size - 1}: use the function that it was fitted with"
            )
        features = np.ones((len(states), self.size))
        features[:, 1:] = own
        return features

    def gradient(self, states: Floats) -> Floats:
        if self.code.gradient is None:
            return central_differences(self, states, self.scale)
        own = numbers(self.code.gradient(states.copy()), "the basis function's gradient")
        shape = (len(states), self.size - 1, self.dimension)
        if own.shape != shape:
            raise LogError(f"the basis function's gradient must be {shape}, not {own.shape}")
        return np.pad(own, ((0, 0), (1, 0), (0, 0)))


def require_same_code(found: Floats, expected: Floats) -> None:
    if not np.allclose(found, expected, rtol=1e-4, atol=1e-6 * np.abs(expected).max(initial=0)):
        raise BasisMismatchError(
            "the basis does not give the features that it gave when the model was fitted: "
            "use the same one"
        )


def central_differences(features: Features, states: Floats, scale: Floats) -> Floats:
    slopes = [
        (features(states + nudge) - features(states - nudge)) / (2 * nudge.sum())
        for nudge in np.diag(1e-5 * scale)
    ]
    return np.stack(slopes, axis=-1)


def _evaluate(function: StateFunction, states: Floats) -> Floats:
    features = numbers(function(states.copy()), "the basis function's result")
    if features.ndim not in (1, 2) or len(features) != len(states):
        raise LogError(
            f"the basis function must turn states of shape {states.shape} into features of "
            f"shape ({len(states)}, m), not {features.shape}"
        )
    features = features[:, None] if features.ndim == 1 else features
    if not np.isfinite(features).all():
        state = states[np.argmin(np.isfinite(features).all(axis=1))]
        raise UndefinedBasisError(f"the basis function is not finite at the state {state.tolist()}")
    return features
