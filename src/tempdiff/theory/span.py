"""The span ℋ of some features in L²(μ), with an orthonormal basis ψ."""

import numpy as np

from ..arrays import Floats
from ..bases import Features
from ..systems.solved import Quadrature

# Beside the largest direction, one this small is lost in the rounding of the generator.
_RANK_TOLERANCE = 1e-7


class Span:
    """ψᵀ = φᵀ(to_features). Features that depend on others add nothing, so G may be singular.

    A function is held as its *samples*: its values at the quadrature's points times the roots
    of their weights. Inner products in L²(μ) are then dot products. If `centred`, the span keeps
    only its functions of mean zero.
    """

    def __init__(self, features: Features, quadrature: Quadrature, centred: bool) -> None:
        self.features, self.points = features, np.array(quadrature.points, order="C")
        self._roots = np.sqrt(quadrature.weights)
        values, recipe = features(self.points), np.diag(1 / features.magnitudes)
        if centred:
            recipe[0] -= quadrature.weights @ values @ recipe
        left, sizes, right = np.linalg.svd(self.samples(values @ recipe), full_matrices=False)
        kept = sizes > _RANK_TOLERANCE * max(sizes[0], 1.0)
        self.to_features: Floats = recipe @ right[kept].T / sizes[kept]
        self._orthonormal: Floats = left[:, kept]

    def __call__(self, states: Floats) -> Floats:
        """ψ at the states."""
        return self.features.combine(states, self.to_features)

    def samples(self, values: Floats) -> Floats:
        return (self._roots * values.T).T

    def coordinates(self, samples: Floats) -> Floats:
        """⟨ψ, f⟩, which are the coordinates of Πf."""
        return self._orthonormal.T @ samples

    def remainder(self, samples: Floats) -> Floats:
        """The samples of (id − Π)f."""
        return samples - self._orthonormal @ self.coordinates(samples)
