"""A model's values, or a policy's actions, for each row of a file."""

from .job import Job
from .questions import unit_notes
from .stretches import predictions

__all__ = ["Job", "predictions", "unit_notes"]
