"""The paper's theory, executable on a system whose model is known."""

from .flow import ProjectedFlow
from .nominal import Estimate

__all__ = ["Estimate", "ProjectedFlow"]
