"""CT-LSPE and CT-TD approach the exact value on a linear and on a nonlinear system."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..api.learners import CTLSPE, CTTD, ValueLearner
from ..arrays import Floats
from ..bases import Polynomial
from ..systems import DoubleWell, OrnsteinUhlenbeck, SolvedSystem
from ..systems.solved import StateFunction
from .measuring import DISCOUNT_RATE, ERROR, Size, Target
from .results import Panel, Result

PERIOD = 0.05
DURATIONS = np.array([30, 100, 300, 1_000, 3_000, 10_000])
_STATES = np.linspace(-2, 2, 41)


def run(size: Size) -> Result:
    panels: list[Panel] = []
    for name, system, degree in (
        ("Ornstein-Uhlenbeck", OrnsteinUhlenbeck(), 2),
        ("Double well", DoubleWell(), 7),
    ):
        learners = [
            partial(kind, Polynomial(degree), discount_rate=DISCOUNT_RATE, threads=1)
            for kind in (CTLSPE, CTTD)
        ]
        exact = partial(system.value, discount_rate=DISCOUNT_RATE)
        panels += learning_curves(name, "V", system, exact, learners, size)
    return Result(
        "CT-LSPE and CT-TD converge to the exact value",
        f"γ = {DISCOUNT_RATE}, Δ = {PERIOD}, polynomials of degree 2 (above) and 7 (below).",
        panels,
    )


def learning_curves(
    name: str,
    symbol: str,
    system: SolvedSystem,
    exact: StateFunction,
    learners: Sequence[Callable[[], ValueLearner]],
    size: Size,
) -> list[Panel]:
    """The error as the log grows, and the function that is learned from the longest log."""
    target, durations = Target(exact, system.quadrature()), size.scale * DURATIONS

    def evaluate(duration: float, seed: int) -> dict[str, Floats]:
        log = system.simulate(duration, PERIOD, seed=seed)
        values = [learner().fit(log).value for learner in learners]
        return {
            v.facts.method: np.append(target.error(v(target.points)), v(_STATES)) for v in values
        }

    found = size.sweep(evaluate, durations)
    errors = {method: numbers[:, :, 0] for method, numbers in found.items()}
    learned = {method: numbers[:, -1, 1:] for method, numbers in found.items()}
    return [
        Panel(f"{name}: error in {symbol}", "duration of the log", ERROR, durations, errors),
        Panel(
            f"{name}: {symbol} from the longest log",
            *("x", f"{symbol}(x)", _STATES, {"exact": exact(_STATES[:, None])} | learned),
            reference="exact",
            log_x=False,
            log_y=False,
        ),
    ]
