"""Rows become steps. Only this package knows quadrature, discounting and the ends of runs."""

from .buffer import RowBuffer
from .feed import Feed
from .interpolation import Interpolation, choose_interpolation
from .past.filter import Filter
from .records import Rows, Steps
from .stepper import Gaps, Stepper
from .survey import Survey
from .target import Target
from .timescales import Timescales

__all__ = [
    "Feed",
    "Filter",
    "Gaps",
    "Interpolation",
    "RowBuffer",
    "Rows",
    "Stepper",
    "Steps",
    "Survey",
    "Target",
    "Timescales",
    "choose_interpolation",
]
