"""Features of a state and an action together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from ..bases import Features

ActionTerms = Callable[[Floats], Floats]  # from actions to ψ(u), less its constant


@dataclass(frozen=True)
class Joint:
    """φ, then φ times each of ψ's first `coupled` terms, then its `separate` ones alone."""

    state: Features
    terms: ActionTerms
    coupled: int
    separate: int = 0

    @property
    def size(self) -> int:
        return self.state.size * (1 + self.coupled) + self.separate

    @property
    def magnitudes(self) -> Floats:
        return np.append(np.tile(self.state.magnitudes, 1 + self.coupled), np.ones(self.separate))

    def __call__(self, states: Floats, actions: Floats) -> Floats:
        return self.of(self.state(states), self.terms(actions))

    def of(self, phi: Floats, psi: Floats) -> Floats:
        products = (psi[:, : self.coupled, None] * phi[:, None]).reshape(len(phi), -1)
        return np.hstack([phi, products, psi[:, self.coupled :] * phi[:, :1]])
