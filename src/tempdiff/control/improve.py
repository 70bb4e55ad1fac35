"""A better policy than the one that wrote a log, and how much better it is."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Floats, sample_indices
from ..bases import Basis, Features, Gaussian, Polynomial, Sample, as_basis
from ..bases.centers import spacing, spread_centers
from ..bases.features import require_size
from ..errors import LogError
from ..logs.log import Log
from ..logs.times import Duration, rate_of_discount
from ..steps import Reading, Rows, Stepper, Steps, choose_reading
from ..threads import serial_blas
from ..value import ValueFunction
from ..value.bounds import Bounds
from ..value.function import Facts
from ..value.support import Support, Survey
from .exploration import require_actions, require_exploration
from .joint import with_terms
from .menus import choose_menu
from .policy import Policy
from .trial import Problem, Trial

_SIGNS = {"max": 1.0, "min": -1.0}
_MIN_STEPS = 240
_FLOW_STATES = 4096
_STEPS_PER_FEATURE = 50
_MAX_DEFAULT_FEATURES = 960
_MAX_KERNELS = 300
_COARSER = (0.5, 0.25)  # the shares of those kernels that give second opinions on the gain
_DEGREES = (4, 6, 8)
_MAX_MONOMIALS = 90
# A rougher V has noisier temporal differences even if it is right, so a slight lead is no lead.
_CLEARLY_BETTER = 0.5


def improve(
    log: Log,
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
    if goal not in _SIGNS:
        raise LogError(f"goal must be 'max' for a reward or 'min' for a cost, not {goal!r}")
    sign, actions = _SIGNS[goal], require_actions(log)
    if not log.has_reward:
        raise LogError("there is nothing to improve: give a reward (--reward) or a payoff")
    rate = rate_of_discount(log.timebase, horizon, discount_rate)
    require_exploration(log, 2 * actions.shape[1])
    reading = choose_reading(log, rate)
    stepper = Stepper(rate, replace(reading, held=True))
    steps = stepper.feed(Rows.of(log), patience=0)
    if len(steps) < _MIN_STEPS:
        raise LogError(
            f"the log has {len(steps)} steps, and learning a policy and testing it takes at "
            f"least {_MIN_STEPS}: record more"
        )
    menu = choose_menu(actions[steps.first_row], log.columns, bounds, choices)
    sample = Sample.of(log)
    acted = with_terms(
        steps, np.argsort(steps.episode, kind="stable"), menu.terms(actions[steps.first_row])[:, 1:]
    )
    states = steps.states[steps.start[sample_indices(len(steps), _FLOW_STATES)]]
    problem = Problem(replace(acted, reward=sign * acted.reward), states, menu, rate, reading.held)
    budget = min(len(steps) // _STEPS_PER_FEATURE, _MAX_DEFAULT_FEATURES) // menu.size

    def trial(recipe: Basis) -> Trial:
        features = recipe.place(sample)
        require_size(features.size * menu.size, f"{recipe}, times {menu.size} terms of the action,")
        return Trial(problem, recipe, features)

    with serial_blas():
        chosen = trial(_kernels(sample, budget) if basis is None else as_basis(basis))
        require_exploration(log, chosen.features.size * (menu.size - 1))
        if basis is None:
            chosen = _best(chosen, _polynomials(sample), trial)
        gain = chosen.gain([trial(_kernels(sample, budget, share)) for share in _COARSER])
        (coefficients, settled), preferences, habits = chosen.final()

    value = _value(
        log, steps, stepper, reading, chosen.recipe, chosen.features, sign * coefficients
    )
    policy = Policy(
        (_relative(value, log, sign) if problem.average else value).surveyed(states),
        replace(gain, logged=sign * gain.logged),
        goal,
        menu,
        preferences,
        habits,
        settled,
    )
    return replace(policy, unusual_share=float(policy.unusual_at(states).mean()))


def _best(
    kernels: Trial, polynomials: Iterable[Basis], trial_of: Callable[[Basis], Trial]
) -> Trial:
    best = kernels
    for polynomial in polynomials:
        with suppress(LogError):  # a high degree may be too large, and then it simply loses
            trial = trial_of(polynomial)
            fits = trial.features.size <= kernels.features.size
            if fits and trial.error < _CLEARLY_BETTER * best.error:
                best = trial
    return best


def _polynomials(sample: Sample) -> list[Basis]:
    sizes = {degree: math.comb(sample.dimension + degree, degree) for degree in _DEGREES}
    return [Polynomial(degree) for degree, size in sizes.items() if size <= _MAX_MONOMIALS]


def _kernels(sample: Sample, budget: int, share: float = 1.0) -> Basis:
    """Kernels that are narrower than `Gaussian`'s own, since a best value has creases."""
    smooth = Polynomial(2 if math.comb(sample.dimension + 2, 2) <= max(budget / 2, 6) else 1)
    numeric = [k for k in range(sample.dimension) if k not in {*sample.labelled, *sample.useless}]
    copies = math.prod(len(np.unique(sample.states[:, k])) + 1 for k in sample.labelled)
    count = min((budget - smooth.place(sample).size) // copies, 8 ** len(numeric), _MAX_KERNELS)
    count = int(share * count)
    if count < 4:
        return smooth
    centers = spread_centers(sample.standardise(sample.subset)[:, numeric], count)
    return smooth + Gaussian(count, float(f"{1.2 * spacing(centers):.2g}"))


def _value(
    log: Log,
    steps: Steps,
    stepper: Stepper,
    reading: Reading,
    recipe: Basis,
    features: Features,
    coefficients: Floats,
) -> ValueFunction:
    survey = Survey.empty(features.dimension, Sample.of(log).labelled)
    survey.observe(Rows.of(log), steps)
    facts = Facts(
        "policy iteration",
        repr(recipe),
        rows=len(log),
        runs=int(steps.fresh.sum()) - stepper.outages,
        steps=len(steps),
        duration=float(steps.duration.sum()),
        outages=stepper.outages,
        endings=int(log.terminal[steps.last_row].sum()),
        left_out=log.provenance.left_out,
    )
    support = Support.of(survey, log.columns)
    frame = (stepper.discount_rate, log.columns, log.timebase, reading, support, facts)
    bounds = Bounds(*Bounds.of(Rows.of(log), stepper.discount_rate).certain())
    return ValueFunction(features, coefficients, *frame, bounds=bounds)


def _relative(value: ValueFunction, log: Log, sign: float) -> ValueFunction:
    """Take ρ out of the constant's place, and make V zero at the best logged state."""
    value, coefficients = replace(value, bounds=Bounds()), value.coefficients.copy()
    coefficients[0] -= sign * np.max(sign * value.at(log.ordinary_states()))
    return replace(value, coefficients=coefficients, mean=float(value.coefficients[0]))
