"""The learners: one file for each algorithm, and the machinery that feeds them."""

from .ctgtd import CTGTD
from .ctlspe import CTLSPE
from .ctlstd import CTLSTD
from .cttd import CTTD
from .learner import Learner

__all__ = ["CTGTD", "CTLSPE", "CTLSTD", "CTTD", "Learner"]
