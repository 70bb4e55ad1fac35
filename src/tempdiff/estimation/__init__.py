"""From steps to estimates: equations, instruments, their sums by fold, and choosing among fits."""

from .accumulator import Accumulator, accumulate, accumulate_ahead, all_steps
from .equation import Equation, Regression, Terms, ValueEquation
from .estimate import Estimate, choose
from .folds import FoldedSteps, Folds
from .instruments import PLAIN, Instrument, Traces
from .moments import Moments, equilibrium

__all__ = [
    "PLAIN",
    "Accumulator",
    "Equation",
    "Estimate",
    "FoldedSteps",
    "Folds",
    "Instrument",
    "Moments",
    "Regression",
    "Terms",
    "Traces",
    "ValueEquation",
    "accumulate",
    "accumulate_ahead",
    "all_steps",
    "choose",
    "equilibrium",
]
