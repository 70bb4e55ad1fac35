"""Error against the memory of the eligibility trace, with and without sensor noise."""

import math

import numpy as np

from ..api.learners import CTLSPE, CTTD
from ..arrays import Floats
from ..bases import Polynomial
from ..systems import OrnsteinUhlenbeck
from .measuring import DISCOUNT_RATE, ERROR, Size, Target
from .results import Panel, Result

MEMORIES = np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10])
DURATION, PERIOD, NOISE = 1_000.0, 0.01, 0.2
_NO_TRACE = "CT-LSPE with no trace"


def run(size: Size) -> Result:
    return Result(
        "A trace removes the bias from sensor noise, at a price in variance",
        f"Ornstein-Uhlenbeck, γ = {DISCOUNT_RATE}, Δ = {PERIOD}, quadratics, "
        f"duration {size.scale * DURATION:g}.",
        [_panel("Exact readings", 0.0, size), _panel(f"Sensor noise of {NOISE}", NOISE, size)],
    )


def _panel(title: str, noise: float, size: Size) -> Panel:
    system, readings = OrnsteinUhlenbeck(), OrnsteinUhlenbeck(variance=1 + noise**2)

    def value_given(reading: Floats) -> Floats:
        """E[V*(x) | reading]. V* is quadratic, so two points of the posterior are enough."""
        trust = 1 / (1 + noise**2)
        mean, deviation = trust * reading, noise * math.sqrt(trust)
        sides = [system.value(mean + side, DISCOUNT_RATE) for side in (-deviation, deviation)]
        return np.asarray(np.mean(sides, axis=0))

    target = Target(value_given, readings.quadrature())

    def errors(memory: float, seed: int) -> dict[str, Floats]:
        log = system.simulate(size.scale * DURATION, PERIOD, seed=seed, sensor_noise=noise)
        learners = [
            kind(Polynomial(2), discount_rate=DISCOUNT_RATE, trace=memory, threads=1)
            for kind in (CTLSPE, CTTD)
        ]
        return {each.method: target.error(each.fit(log).value(target.points)) for each in learners}

    untraced = size.sweep(errors, np.zeros(1))[CTLSPE.method].repeat(len(MEMORIES), axis=1)
    series = {_NO_TRACE: untraced} | size.sweep(errors, MEMORIES)
    return Panel(title, "memory of the trace", ERROR, MEMORIES, series, reference=_NO_TRACE)
