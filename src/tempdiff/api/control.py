"""Other policies than the one that wrote a log."""

from collections.abc import Callable
from typing import Any

from ..control.evaluation import evaluate_policy
from ..control.exploration import require_actions
from ..control.improve import improve_policy
from ..logs.chunks import Chunks
from ..logs.complete import for_control
from ..logs.log import Log
from ..logs.times import Duration
from ..steps import Target
from ..threads import serial_blas
from .results import Policy, ValueFunction


def evaluate(
    log: Log | Chunks,
    policy: Callable[[Any], Any],
    horizon: Duration | None = None,
    *,
    discount_rate: float | None = None,
    basis: Any = None,
    equilibrium: Any = None,
) -> ValueFunction:
    """Learn V(x) = E ∫ e^{−t/horizon} r dt under `policy`, from a log of other actions.

    Args:
        policy: a function from (n, d) states to (n, m) actions.
        horizon, discount_rate: give one; each is the other's inverse. With a zero rate, no
            terminal row and no `equilibrium`, the result's `mean` is the long-run average reward,
            and V is zero at the origin, or at the nearest point of the log's range.
        basis: features of the state. By default, the polynomials of degree 2, 4 or 6: the lowest
            that a richer fit does not contradict.
        equilibrium: for a zero rate, the state at which a plant without noise comes to rest and
            earns nothing more. V is then the total reward on the way there.
    """
    source, target = _open(log, horizon, discount_rate)
    with serial_blas():
        return ValueFunction.around(evaluate_policy(source, policy, target, basis, equilibrium))


def improve(
    log: Log | Chunks,
    horizon: Duration | None = None,
    *,
    goal: str,
    discount_rate: float | None = None,
    bounds: Any = None,
    choices: Any = None,
    basis: Any = None,
) -> Policy:
    """Learn the best policy that a log with actions can support.

    Args:
        horizon, discount_rate: give one. With an endless horizon and no terminal row, the policy
            optimises the long-run average, and its value is zero at the best logged state.
        goal: "max" if the log's reward is a reward, and "min" if it is a cost.
        bounds: (low, high) for continuous actions, each a number or one for each input.
        choices: the allowed actions, if not all of a log's finite set. With neither argument,
            a log of at most 16 different actions offers those, and any other its own range.
        basis: for V and for the action's effect. By default, quadratics and Gaussian kernels,
            or polynomials where they halve the error on held-out steps.
    """
    source, target = _open(log, horizon, discount_rate)
    with serial_blas():
        return Policy.around(improve_policy(source, target, goal, bounds, choices, basis))


def _open(
    log: Log | Chunks, horizon: Duration | None, discount_rate: float | None
) -> tuple[Chunks, Target]:
    """With no discount and no terminal row, the target is the long-run average."""
    source = for_control(log)
    sample = source.sample.log
    require_actions(sample)
    target = Target.parse(sample.timebase, horizon, discount_rate)
    return source, Target(
        0.0, average=True
    ) if target.endless and not sample.terminal.any() else target
