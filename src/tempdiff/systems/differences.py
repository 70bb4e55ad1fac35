"""The generator of a diffusion, applied to a function that can only be evaluated."""

import numpy as np

from ..arrays import Floats
from .solved import StateFunction

_STEP = 2e-3  # in units of the state's spread; balances truncation, h⁴, against rounding, ε/h²
_OFFSETS = (-2, -1, 1, 2)
_SLOPE = np.array([1, -8, 8, -1]) / 12
_CURVATURE = np.array([-1, 16, 16, -1]) / 12


def diffusion_generator(
    function: StateFunction, states: Floats, drift: Floats, noise: Floats, spread: Floats | float
) -> Floats:
    """b·∇f + ½ Σ σₖᵀ∇²f σₖ, for (n, d) drifts b and the columns σₖ of a constant noise matrix."""
    here = function(states)

    def derivative(direction: Floats, stencil: Floats, order: int) -> Floats:
        length = np.linalg.norm(direction / spread, axis=-1, keepdims=True)
        step = _STEP / np.where(length > 0, length, 1.0)
        total = np.zeros_like(here)
        for offset, weight in zip(_OFFSETS, stencil, strict=True):
            total += weight * (function(states + offset * step * direction) - here)
        return np.asarray(total / step**order)

    result = derivative(drift, _SLOPE, 1)
    for column in noise.T[noise.any(axis=0)]:
        result += derivative(column, _CURVATURE, 2) / 2
    return result
