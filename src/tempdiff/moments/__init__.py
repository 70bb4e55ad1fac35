"""The sums Σ z (R + (βφ' − φ)ᵀc) that every learner drives to zero."""

from .folds import Folds
from .moments import Moments
from .terms import Equation, Terms
from .traces import Traces

__all__ = ["Equation", "Folds", "Moments", "Terms", "Traces"]
