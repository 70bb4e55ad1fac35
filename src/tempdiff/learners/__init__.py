"""The learners: one file for each algorithm, and the session that feeds one."""

from .learner import Learner

__all__ = ["Learner"]
