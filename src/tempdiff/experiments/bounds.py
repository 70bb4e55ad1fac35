"""The projected flow's error beneath its two bounds, and the effect of the discount rate."""

import numpy as np

from ..bases import Polynomial
from ..systems import DoubleWell
from ..theory import ProjectedFlow
from .measuring import DISCOUNT_RATE, Size
from .results import Panel, Result

TIMES = np.linspace(0, 16, 65)
EARLY = np.linspace(0, 1.5, 31)
DISCOUNT_RATES = (0.25, 0.5, 1.0, 2.0)
_NORM = "‖V − V*‖ under the invariant measure"


def run(size: Size) -> Result:
    """Nothing here is random or learned from data, so the size is not used."""
    system = DoubleWell()
    flows = {
        rate: ProjectedFlow(system, Polynomial(5), discount_rate=rate, initial=0.0)
        for rate in DISCOUNT_RATES
    }
    flow = flows[DISCOUNT_RATE]
    bounds = {
        "error": flow.error(TIMES),
        "bound (a)": flow.bound_a(TIMES),
        "bound (b)": flow.bound_b(TIMES),
    }
    early = flow.error(EARLY)
    slack = {
        "error": np.ones(len(EARLY)),
        "bound (a)": flow.bound_a(EARLY) / early,
        "bound (b)": flow.bound_b(EARLY) / early,
    }
    errors = {f"γ = {rate:g}": each.error(TIMES) for rate, each in flows.items()}
    return Result(
        "The projected flow stays beneath both bounds",
        "Double well, polynomials of degree 5, starting from V = 0.",
        [
            Panel(f"Bounds at γ = {DISCOUNT_RATE}", "time", _NORM, TIMES, bounds, log_x=False),
            Panel("Early on", "time", "ratio to the error", EARLY, slack, log_x=False, log_y=False),
            Panel("Error at each discount rate", "time", _NORM, TIMES, errors, log_x=False),
        ],
    )
