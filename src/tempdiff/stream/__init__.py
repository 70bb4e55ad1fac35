"""Valuing and learning rows as they arrive, with checkpoints to resume from."""

from .following import follow
from .header import Request
from .progress import Progress
from .stream import Stream

__all__ = ["Progress", "Request", "Stream", "follow"]
