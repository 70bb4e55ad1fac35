"""The span ℋ of some features in L²(μ), with an orthonormal basis ψ."""

import numpy as np

from ..arrays import Floats
from ..bases import Features, Sample
from ..errors import LogError
from ..systems.chain import MarkovChain
from ..systems.solved import Quadrature, SolvedSystem

# A direction this small, relative to the largest, is lost in the generator's rounding error.
_RANK_TOLERANCE = 1e-7
_QUADRATURE_TOLERANCE = 1e-2
_PLACING_STATES = 4096


def typical_states(system: SolvedSystem, quadrature: Quadrature) -> Sample:
    """Draws from μ on which to place a basis."""
    points, weights = quadrature
    draws = np.random.default_rng(0).choice(points, _PLACING_STATES, p=weights)
    if isinstance(system, MarkovChain):  # an indicator needs the rare states too
        draws = np.vstack([draws, points])
    return Sample(draws, system.names)


class Span:
    """ψᵀ = φᵀ(to_features). Features that depend on others add nothing, so G may be singular.

    A function is held as its *samples*: its values at the quadrature's points times the roots
    of their weights. Inner products in L²(μ) are then dot products. If `centred`, the span keeps
    only its functions of mean zero.
    """

    def __init__(self, features: Features, quadrature: Quadrature, centred: bool) -> None:
        self.features, self.points = features, np.array(quadrature.points, order="C")
        self._centred = centred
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

    def require_in_domain(self, generated: Floats, discount_rate: float) -> None:
        """Refuse samples of 𝒜ψ that break ⟨f, 𝒜f⟩ ≤ 0, or give 𝒜f = 0 for a non-constant f."""
        generator, sizes = self.coordinates(generated), np.linalg.svd(generated, compute_uv=False)
        growth = np.linalg.eigvalsh(generator + generator.T)[-1] / 2
        resting = np.count_nonzero(sizes <= 1e-12 * sizes[0])
        constants = 0 if self._centred else 1
        if growth > _QUADRATURE_TOLERANCE * (discount_rate or sizes[0]) or resting > constants:
            raise LogError(
                "the basis is too rough for the system's generator, or too fine for its "
                "quadrature: use smoother or fewer features"
            )
