"""A model's values, or a policy's actions, for each row of a file."""

from .job import Job
from .stretches import predictions

__all__ = ["Job", "predictions"]
