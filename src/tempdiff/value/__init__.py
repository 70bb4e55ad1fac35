"""The value function and its file format."""

from .function import Facts, ValueFunction

__all__ = ["Facts", "ValueFunction"]
