"""The long-run average ρ and the relative value h, with no discounting."""

from functools import partial

import numpy as np

from ..api.learners import CTLSPE, CTLSTD, CTTD
from ..arrays import Floats
from ..bases import Polynomial
from ..systems import DoubleWell
from .convergence import DURATIONS, PERIOD, learning_curves
from .measuring import Size
from .results import Panel, Result


def run(size: Size) -> Result:
    system, durations = DoubleWell(), size.scale * DURATIONS
    learners = [
        partial(kind, Polynomial(7), average=True, threads=1) for kind in (CTLSPE, CTTD, CTLSTD)
    ]

    def means(duration: float, seed: int) -> dict[str, Floats]:
        log = system.simulate(duration, PERIOD, seed=seed)
        fitted = [learner().fit(log) for learner in learners]
        return {learner.method: np.asarray(learner.mean) for learner in fitted}

    exact = {"exact": np.full(len(durations), system.average_reward)}
    average = Panel(
        "Double well: the long-run average",
        *("duration of the log", "ρ", durations, exact | size.sweep(means, durations)),
        reference="exact",
        log_y=False,
    )
    return Result(
        "The ergodic cost and the relative value are learned online",
        f"Δ = {PERIOD}, polynomials of degree 7.",
        [
            average,
            *learning_curves("Double well", "h", system, system.relative_value, learners, size),
        ],
    )
