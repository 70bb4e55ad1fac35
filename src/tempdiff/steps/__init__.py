"""Rows become steps. Only this room knows quadrature, discounting and the ends of runs."""

from .reading import Reading, choose_reading
from .records import Rows, Steps
from .stepper import Stepper

__all__ = ["Reading", "Rows", "Stepper", "Steps", "choose_reading"]
