"""The paper's theory, executable on a system whose model is known."""

from .flow import Estimate, ProjectedFlow

__all__ = ["Estimate", "ProjectedFlow"]
