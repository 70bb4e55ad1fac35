"""Bases: recipes that are placed on a log's states, and then fill blocks of features."""

from .basis import Basis, Function, as_basis
from .features import Features
from .fourier import Fourier
from .gaussian import Gaussian
from .indicator import Indicator
from .kernel import Kernel
from .polynomial import Polynomial
from .sample import Sample
from .spline import Spline

__all__ = [
    "Basis",
    "Features",
    "Fourier",
    "Function",
    "Gaussian",
    "Indicator",
    "Kernel",
    "Polynomial",
    "Sample",
    "Spline",
    "as_basis",
]
