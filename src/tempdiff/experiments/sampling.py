"""Error as the sampling period shrinks, against discrete-time TD and LSPE.

The discrete methods get every advantage: features that are orthonormal under μ, a start at the
log's best constant, and step sizes chosen by their true error on the logs that they are scored on.
"""

from functools import partial

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from ..api.learners import CTLSPE, CTTD
from ..arrays import Floats
from ..bases import Polynomial
from ..logs.log import Log
from ..systems import OrnsteinUhlenbeck
from . import discrete
from .measuring import DISCOUNT_RATE, ERROR, Size, Target
from .results import Panel, Result

PERIODS = np.array([0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1])
TUNED_AT = 0.1
DURATION = 500.0
_FALLS = np.append(0.0, np.logspace(-5, 0, 6))
_SCHEDULES = {
    "TD": discrete.Schedules.grid(np.logspace(-2.5, 0, 11), _FALLS),
    "LSPE": discrete.Schedules.grid(np.logspace(-2, 0, 4), _FALLS),
}


def run(size: Size) -> Result:
    system, duration = OrnsteinUhlenbeck(), size.scale * DURATION
    target = Target(partial(system.value, discount_rate=DISCOUNT_RATE), system.quadrature())
    at_points = _orthonormal(target.points).T

    def errors(period: float, seed: int) -> dict[str, Floats]:
        path = system.simulate(duration, PERIODS[0], seed=seed)  # the same for every period
        kept = slice(None, None, round(period / PERIODS[0]))
        log, found = Log(path.time[kept], path.state[kept], path.reward[kept]), {}
        for kind in (CTLSPE, CTTD):
            value = kind(Polynomial(2), discount_rate=DISCOUNT_RATE, threads=1).fit(log).value
            found[kind.method] = target.error(value(target.points))
        features, level = _orthonormal(log.state), log.reward.mean()
        for name, schedules in _SCHEDULES.items():
            coefficients = discrete.learn(
                features, log.reward - level, period, DISCOUNT_RATE, schedules, name == "LSPE"
            )
            with np.errstate(all="ignore"):  # the boldest schedules diverge
                values = level / DISCOUNT_RATE + coefficients @ at_points
                found[name] = np.fmin(target.error(values), np.inf)
        return found

    found = size.sweep(errors, PERIODS)
    panels = [
        Panel(
            f"CT-{name} and discrete-time {name}",
            *("sampling period Δ", ERROR, PERIODS),
            {f"CT-{name}": found[f"CT-{name}"]} | _tunings(found[name], schedules),
        )
        for name, schedules in _SCHEDULES.items()
    ]
    return Result(
        "Error as the sampling period shrinks",
        f"Ornstein-Uhlenbeck, γ = {DISCOUNT_RATE}, quadratics, duration {duration:g}. "
        f"Fixed and falling steps are tuned once, at Δ = {TUNED_AT}.",
        panels,
    )


def _orthonormal(states: Floats) -> Floats:
    return np.ascontiguousarray(hermevander(states[:, 0], 2) / np.sqrt([1, 1, 2]))


def _tunings(errors: Floats, schedules: discrete.Schedules) -> dict[str, Floats]:
    """Three ways to choose from (seeds, periods, last or averaged, schedules) errors."""
    last, constant = errors[:, :, 0], schedules.fall == 0
    every = errors.reshape(*errors.shape[:2], -1)
    best = every.mean(axis=0).argmin(axis=1)
    return {
        "discrete, fixed step": _tuned_once(last[:, :, constant]),
        "discrete, falling step": _tuned_once(last[:, :, ~constant]),
        "discrete, retuned": every[:, np.arange(len(PERIODS)), best],
    }


def _tuned_once(errors: Floats) -> Floats:
    best = errors[:, PERIODS.tolist().index(TUNED_AT)].mean(axis=0).argmin()
    return np.asarray(errors[:, :, best])
