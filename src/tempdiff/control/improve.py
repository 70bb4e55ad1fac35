"""A better policy than the one that wrote a log, and how much better it is."""

import math
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ..arrays import Floats, sample_indices
from ..bases import Basis, Features, Gaussian, Polynomial, Sample, as_basis
from ..bases.centers import spacing, spread_centers
from ..bases.features import require_size
from ..errors import LogError
from ..logs.log import Log
from ..logs.times import Duration, rate_of_discount
from ..moments import Folds, Moments
from ..steps import Reading, Rows, Stepper, Steps, choose_reading
from ..threads import ordered_map, serial_blas
from ..value import ValueFunction
from ..value.bounds import Bounds
from ..value.function import Facts
from ..value.support import Support, Survey
from .bellman import ROUNDING, Flow, value_limits
from .exploration import require_actions, require_exploration
from .hamiltonian import Hamiltonian, with_terms
from .menus import choose_menu
from .policy import Gain, Policy

_SIGNS = {"max": 1.0, "min": -1.0}
_FOLDS = 8
_MIN_STEPS = 240
_FLOW_STATES = 4096
_STEPS_PER_FEATURE = 50
_MAX_DEFAULT_FEATURES = 960
_MAX_KERNELS = 300
# Kernels at the rim of the data are nearly free, and need more of a pull than monomials do.
_PRIOR, _POLYNOMIAL_PRIOR = 0.05, 1e-4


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
        basis: for V and for the action's effect. By default, quadratics and Gaussian kernels.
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
    recipe = _default_basis(sample, len(steps), menu.size) if basis is None else as_basis(basis)
    features = recipe.place(sample)
    require_size(features.size * menu.size, f"{recipe}, times {menu.size} terms of the action,")
    require_exploration(log, features.size * (menu.size - 1))

    average = rate == 0 and bool(steps.decay.all())
    prior = _POLYNOMIAL_PRIOR if isinstance(recipe, Polynomial) else _PRIOR
    hamiltonian = Hamiltonian(features, menu.size, average, prior)
    states = steps.states[steps.start[sample_indices(len(steps), _FLOW_STATES)]]
    acted = with_terms(steps, np.argsort(steps.episode, kind="stable"), menu.terms(actions))
    acted = replace(acted, reward=sign * acted.reward)

    def best(gains: Floats) -> Floats:
        return menu.terms(menu.best(gains))

    with serial_blas():
        if not reading.held:
            acted = hamiltonian.with_moving_reward(acted)
        flow = _flow(hamiltonian, acted, states, rate)
        training, held_out = _split(hamiltonian, acted)
        response = hamiltonian.response(training)
        draft = flow.settle(response, best).coefficients
        gain = _gain(hamiltonian, flow, held_out, best(flow.gains(response, draft)), draft)
        everything = reduce(Moments.merge, held_out.parts, training)
        response = hamiltonian.response(everything)
        coefficients, settled = flow.settle(response, best, draft)

    value = _value(log, steps, stepper, reading, recipe, features, sign * coefficients)
    policy = Policy(
        (_relative(value, log, sign) if average else value).surveyed(states),
        replace(gain, logged=sign * gain.logged),
        goal,
        menu,
        (response @ np.append(coefficients, 1.0)).T,
        hamiltonian.habits(everything),
        settled,
    )
    return replace(policy, unusual_share=float(policy.unusual_at(states).mean()))


def _default_basis(sample: Sample, steps: int, terms: int) -> Basis:
    """Kernels that are narrower than `Gaussian`'s own, since a best value has creases."""
    budget = min(steps // _STEPS_PER_FEATURE, _MAX_DEFAULT_FEATURES) // terms
    smooth = Polynomial(2 if math.comb(sample.dimension + 2, 2) <= max(budget / 2, 6) else 1)
    numeric = [k for k in range(sample.dimension) if k not in {*sample.labelled, *sample.useless}]
    copies = math.prod(len(np.unique(sample.states[:, k])) + 1 for k in sample.labelled)
    count = min((budget - smooth.place(sample).size) // copies, 8 ** len(numeric), _MAX_KERNELS)
    if count < 4:
        return smooth
    centers = spread_centers(sample.standardise(sample.subset)[:, numeric], count)
    return smooth + Gaussian(count, float(f"{1.2 * spacing(centers):.2g}"))


def _flow(hamiltonian: Hamiltonian, steps: Steps, states: Floats, rate: float) -> Flow:
    features, duration = hamiltonian.features, float(steps.duration.sum())
    pull = np.append(0.0, hamiltonian.prior * features.magnitudes[1:] ** 2 / duration)
    limits = (-math.inf, math.inf) if hamiltonian.average else value_limits(steps)
    gap = duration / len(steps)
    horizon = max(min(1 / rate if rate else math.inf, duration), gap)
    return Flow(features(states), pull, limits, gap, horizon, hamiltonian.average)


def _split(hamiltonian: Hamiltonian, steps: Steps) -> tuple[Moments, Folds]:
    """Every third stretch of the log is held out."""
    training, held_out = Folds(), Folds()
    for k, moments in enumerate(ordered_map(hamiltonian.moments, steps.split(3 * _FOLDS))):
        (held_out if k % 3 == 1 else training).add(moments)
    assert training.total is not None
    return training.total, held_out


def _gain(
    hamiltonian: Hamiltonian, flow: Flow, held_out: Folds, terms: Floats, start: Floats
) -> Gain:
    """Value the policy that takes these terms, and the logged one, on held-out steps alone."""
    assert held_out.total is not None
    weights = np.eye(len(start))[0] if flow.average else flow.features.mean(axis=0)
    start, settled = flow.settle(hamiltonian.response(held_out.total), lambda _: terms, start)

    def gain(moments: Moments) -> Floats:
        own = flow.settle(hamiltonian.response(moments), lambda _: terms, start).coefficients
        return np.array([weights @ (own - hamiltonian.logged_value(moments))])

    deviations = held_out.jackknife(gain)
    error = float(np.linalg.norm(deviations)) if settled and deviations.size else math.inf
    logged = float(weights @ hamiltonian.logged_value(held_out.total))
    error = max(error, ROUNDING * abs(logged))
    return Gain(float(weights @ start) - logged, error, len(held_out.parts), logged)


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
        runs=int(steps.fresh.sum()),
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
