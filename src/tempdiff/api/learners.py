"""The four learners, as users call them."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar

from ..bases import Basis, Features
from ..bases.general import LINE_AND_BUMPS, General
from ..errors import LogError
from ..estimation import Instrument
from ..estimation.moments import DEFAULT_PENALTY
from ..learners import Learner
from ..learners.conditioning import MAX_CORRELATED
from ..learners.ctgtd import GradientDescent
from ..learners.ctlspe import PolicyEvaluation
from ..learners.ctlstd import LeastSquares
from ..learners.cttd import TemporalDifferential
from ..learners.stochastic import LearningRate, Stochastic
from .results import ValueFunction


class ValueLearner(Learner):
    @property
    def value(self) -> ValueFunction:
        """V from every row so far. Later rows do not change the function that is returned."""
        return ValueFunction.around(self.model)


@dataclass(eq=False)
class CTLSTD(ValueLearner):
    """Continuous-time least-squares temporal-differential learning. See `Learner` for more.

    `penalty` pulls every coefficient but the constant's towards `initial`, or towards zero.
    The default only settles what the data leave open; 1e-4 smooths a rich basis.
    """

    method, algorithm = "CT-LSTD", LeastSquares

    _: KW_ONLY
    penalty: float = DEFAULT_PENALTY

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.penalty, Real) or not 0 <= self.penalty < math.inf:
            raise LogError(f"penalty must be a finite number from 0 up, not {self.penalty!r}")

    def _own_settings(self) -> dict[str, Any]:
        return {"penalty": self.penalty}


class CTLSPE(CTLSTD):
    """Continuous-time least-squares policy evaluation. It takes the arguments of `CTLSTD`.

    V moves from `initial` towards CT-LSTD's answer, at the discount rate or faster. Without
    `initial`, its level does not lag at all.
    """

    method, algorithm = "CT-LSPE", PolicyEvaluation


@dataclass(eq=False)
class CTTD(ValueLearner):
    """Continuous-time temporal-differential learning, by small steps. See `Learner` for more.

    Args:
        learning_rate: a number, or a function of an array of process times. By default it
            multiplies a gain that falls on its own and has no unit. If `plain`, it is α itself,
            by default 0.01.
        plain: the literal recursion, with no centring, normalising or averaging, and no trace
            unless you give one. On a basis of your own functions, it adds no constant either.
    """

    method = "CT-TD"
    algorithm: ClassVar[type[Stochastic]] = TemporalDifferential

    _: KW_ONLY
    learning_rate: LearningRate | None = None
    plain: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        rate = self.learning_rate
        if rate is not None and not callable(rate) and not 0 < rate < math.inf:
            raise LogError(f"learning_rate must be a positive number or a function, not {rate!r}")

    def _own_settings(self) -> dict[str, Any]:
        learns_level = self.average or not self.basis.user_code()
        return {
            "learning_rate": self.learning_rate,
            "plain": self.plain,
            "learns_level": learns_level,
        }

    @property
    def _chooses_instrument(self) -> bool:
        return self.trace is None and not self.plain

    def _affordable(self, z: Instrument, features: Features) -> Instrument:
        """A lag needs sums of the square of the features, which very many cannot afford."""
        return Instrument(math.inf) if z.lagged and features.size > MAX_CORRELATED else z


class CTGTD(CTTD):
    """Continuous-time gradient TD: slower than `CTTD`, but stable whatever the states' spread.

    It takes the arguments of `CTTD`.
    """

    method, algorithm = "CT-GTD", GradientDescent


METHODS: dict[str, type[ValueLearner]] = {
    "ctlstd": CTLSTD,
    "ctlspe": CTLSPE,
    "cttd": CTTD,
    "ctgtd": CTGTD,
}


def default_basis() -> Basis:
    """For an average, which short runs may have to extrapolate: richer features make it noisy."""
    return LINE_AND_BUMPS


def make_learner(method: str, basis: Any = None, **options: Any) -> ValueLearner:
    if "gamma" in options:
        raise LogError(
            "there is no gamma in continuous time: for a factor gamma at each step of length dt, "
            "give horizon = -dt / log(gamma)"
        )
    if method not in METHODS:
        raise LogError(f"method must be auto or one of {', '.join(METHODS)}, not {method!r}")
    if basis is None:
        # CT-GTD settles slowly, so it needs more rows to afford the same features.
        general = General(rows_per_feature=400) if method == "ctgtd" else General()
        basis = default_basis() if options.get("average") else general
    return METHODS[method](basis, **options)
