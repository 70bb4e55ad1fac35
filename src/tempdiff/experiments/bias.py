"""Bias against the sampling period, beside first- and second-order PhiBE."""

import math
from functools import partial

import numpy as np

from ..api.learners import CTLSTD
from ..api.results import ValueFunction
from ..arrays import Floats
from ..bases import Basis, Fourier, Polynomial
from ..logs.log import Log
from ..systems import OrnsteinUhlenbeck
from . import phibe
from .measuring import DISCOUNT_RATE, Size
from .results import Panel, Result

DURATION, RUNS = 50_000.0, 100_000
OU_PERIODS = np.array([0.1, 0.25, 0.5, 0.75, 1.0])
PROBLEM_PERIODS = np.array([0.025, 0.05, 0.1, 0.2, 0.4])


def run(size: Size) -> Result:
    duration, runs = size.scale * DURATION, math.ceil(size.scale * RUNS)
    biases = size.sweep(partial(curvature_errors, duration=duration), OU_PERIODS)
    errors = size.sweep(partial(problem_errors, runs=runs), PROBLEM_PERIODS)
    return Result(
        "Bias against the sampling period, beside PhiBE",
        f"Left: γ = {DISCOUNT_RATE}, quadratics, duration {duration:,.0f}. "
        f"Right: γ = {phibe.DISCOUNT_RATE}, Fourier features, {runs:,} runs of three rows.",
        [
            Panel(
                "Ornstein-Uhlenbeck",
                *("sampling period Δ", "error in the coefficient of x², %", OU_PERIODS),
                {"no bias": np.zeros(len(OU_PERIODS))} | biases,
                reference="no bias",
                log_x=False,
                log_y=False,
            ),
            Panel(
                "PhiBE's test problem", "sampling period Δ", "RMS error", PROBLEM_PERIODS, errors
            ),
        ],
    )


def curvature_errors(period: float, seed: int, duration: float = DURATION) -> dict[str, Floats]:
    """Each method's signed error, in percent, in the x² coefficient of an Ornstein-Uhlenbeck V."""
    system = OrnsteinUhlenbeck()
    states, second_difference = np.array([[-1.0], [0.0], [1.0]]), np.array([1.0, -2.0, 1.0])
    exact = second_difference @ system.value(states, DISCOUNT_RATE)
    log = system.simulate(duration, period, seed=seed)
    values = _fit_all(log, period, Polynomial(2), DISCOUNT_RATE)
    return {name: 100 * (second_difference @ v(states) / exact - 1) for name, v in values.items()}


def problem_errors(period: float, seed: int, runs: int = RUNS) -> dict[str, Floats]:
    """Each method's RMS error over [−π, π] on PhiBE's test problem."""
    x = np.linspace(-np.pi, np.pi, 200, endpoint=False)
    log, exact = phibe.problem_log(runs, period, seed), phibe.problem_value(x)
    values = _fit_all(log, period, Fourier(4, 2 * np.pi), phibe.DISCOUNT_RATE)
    return {name: np.sqrt(np.mean((value(x) - exact) ** 2)) for name, value in values.items()}


def _fit_all(log: Log, period: float, basis: Basis, rate: float) -> dict[str, ValueFunction]:
    ours = CTLSTD(basis, discount_rate=rate, threads=1).fit(log).value
    return {
        CTLSTD.method: ours,
        "first-order PhiBE": phibe.refit(ours, log, period, order=1),
        "second-order PhiBE": phibe.refit(ours, log, period, order=2),
    }
