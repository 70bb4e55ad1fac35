"""The Hamiltonian H(x, u) = r + 𝒜ᵘV − γV, learned for every V = φᵀc at once.

With z = ψ(u) ⊗ φ(x) at the start of each step, H = zᵀw solves

    Σ z (R + (βφ' − φ)ᵀc − Δ zᵀw) = 0

so w is linear in c, and one pass over the log serves every policy.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..bases import Features
from ..moments import Equation, Moments
from ..moments.moments import equilibrium
from ..steps import Steps
from .joint import joint_features, pull, regress


@dataclass(frozen=True)
class Hamiltonian:
    """`size` counts the terms of ψ. `prior` is a pull towards zero, worth that many steps."""

    features: Features
    size: int
    average: bool
    prior: float

    @property
    def joint(self) -> Features:
        return joint_features(self.features, self.size - 1)

    @property
    def equation(self) -> Equation:
        return Equation(self.joint, self.average)

    def moments(self, steps: Steps) -> Moments:
        return self.equation.moments(steps, None, with_gram=True)

    def response(self, moments: Moments) -> Floats:
        """The (size, features, features + 1) array that turns (c, 1) into w."""
        count = self.features.size
        targets = np.column_stack([moments.a[:, :count], moments.b])
        return regress(moments, targets, pull(self.joint, self.prior)).reshape(self.size, count, -1)

    def habits(self, moments: Moments) -> Floats:
        """The coefficients of the log's mean ψ at each state, a column for each term."""
        count = self.features.size
        return regress(moments, moments.gram[:count, ::count], pull(self.features, self.prior))

    def logged_value(self, moments: Moments) -> Floats:
        """c for the behaviour that wrote the log, from the equations in which ψ is 1."""
        count = self.features.size
        pulls = np.diag(pull(self.features, self.prior))
        return equilibrium(moments.a[:count, :count] - pulls, moments.b[:count])
