"""What is learned, as numbers, and its file format."""

from .average import Average
from .facts import Facts
from .policy import Gain, PolicyModel
from .value import ValueModel

__all__ = ["Average", "Facts", "Gain", "PolicyModel", "ValueModel"]
