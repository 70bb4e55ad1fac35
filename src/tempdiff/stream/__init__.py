"""Valuing and learning rows as they arrive, with checkpoints to resume from."""

from ..logs.request import Request
from .checkpoint import claimed, resume
from .following import follow
from .progress import Progress
from .stream import Stream

__all__ = ["Progress", "Request", "Stream", "claimed", "follow", "resume"]
