"""Blank readings are filled from the row's other readings, and from the row before it."""

from .filler import Filled, Filler
from .fitting import fit_filler
from .source import FilledChunks, count_blanks, with_filled_sample

__all__ = ["Filled", "FilledChunks", "Filler", "count_blanks", "fit_filler", "with_filled_sample"]
