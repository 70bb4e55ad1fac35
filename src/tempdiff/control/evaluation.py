"""The value of a policy other than the one that wrote the log."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..bases import Basis, Features, Polynomial, as_basis
from ..bases.sample import Sample
from ..errors import LogError
from ..logs.categories import code_of
from ..logs.columns import Columns
from ..logs.log import Log
from ..logs.times import Duration, rate_of_discount
from ..steps import Reading, Rows, Stepper, choose_reading
from ..threads import serial_blas
from ..value import Facts, ValueFunction
from ..value.support import Support, Survey
from .advantage import Experience, Model, OffPolicyEquation, quadrature
from .exploration import require_actions, require_exploration

_DEGREES = (2, 4, 6)
_MAX_UNKNOWNS = 256  # for any candidate but the simplest
_STEPS_TO_CHOOSE = 300_000  # on a longer log, only the chosen candidate sees every step
_SIGNIFICANT = 2.5  # standard errors
_NO_REWARD = 0.005  # of the logged reward's mean size


def evaluate(
    log: Log,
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
    require_actions(log)
    log.require_reward()
    rate = rate_of_discount(log.timebase, horizon, discount_rate)
    average = rate == 0 and not log.terminal.any()
    if equilibrium is not None and not average:
        raise LogError("equilibrium is for a zero discount rate with no terminal row: leave it out")
    with serial_blas():
        candidates = _candidates(log, basis)
        reading = choose_reading(log, rate)
        experience, outages = _experience(log, policy, rate, reading)
        _require_comparable_actions(log, experience)
        most = _STEPS_TO_CHOOSE if len(candidates) > 1 else len(experience.steps)
        equations = [OffPolicyEquation(model, experience, average, most) for _, model in candidates]
        blank = _blank_value(log, experience, rate, reading, outages)
        anchor = _anchor(blank, equilibrium) if average else None
        values = []
        for (recipe, _), equation in zip(candidates, equations, strict=True):
            values.append(_solved(blank, recipe, equation, anchor, equilibrium is not None))
        states = experience.sampled_states
        chosen = next(
            k
            for k, simple in enumerate(values)
            if not any(_contradicts(richer, simple, states) for richer in values[k + 1 :])
        )
        if len(experience.steps) > most:
            equations[chosen] = whole = replace(equations[chosen], most_steps=None)
            recipe = candidates[chosen][0]
            values[chosen] = _solved(blank, recipe, whole, anchor, equilibrium is not None)
        if _runs_away(
            equations[chosen], values[chosen], log, quadratic=basis is None and not chosen
        ):
            raise LogError(
                "the policy has no finite value that this log can show: it seems to drive the "
                "state away faster than the horizon discounts; check its sign, or shorten horizon"
            )
        if equilibrium is not None:
            _require_rest(equations[chosen], log)
        return values[chosen].surveyed(states)


def _candidates(log: Log, basis: Any) -> list[tuple[Basis, Model]]:
    """From the simplest up, as far as the log's exploration allows."""
    states, (linear, quadratic) = Sample.of(log), _action_features(log)
    found: list[tuple[Basis, Model]] = []
    recipes = [as_basis(basis)] if basis is not None else [Polynomial(d) for d in _DEGREES]
    for recipe in recipes:
        with suppress(*[LogError] * bool(found)):  # only the simplest is indispensable
            phi = recipe.place(states)
            affine = Model(phi, linear, quadratic)
            for model in (affine, Model(phi, quadratic, None)):
                if not found or model.joint.size <= _MAX_UNKNOWNS:
                    with suppress(*[LogError] * bool(found)):
                        require_exploration(log, model.joint.size - phi.size)
                        found.append((recipe, model))
    return found


def _action_features(log: Log) -> tuple[Features, Features]:
    columns, taken = log.columns, require_actions(log)
    sample = Sample(taken, columns.action, True, frozenset(columns.action_categories))
    return Polynomial(1).place(sample), Polynomial(2).place(sample)


def _experience(
    log: Log, policy: Callable[[Any], Any], rate: float, reading: Reading
) -> tuple[Experience, int]:
    """The log's steps, and how many outages cut them."""
    actions = require_actions(log)
    stepper = Stepper(rate, replace(reading, held=reading.held or log.action_held))
    steps = stepper.feed(Rows.of(log), patience=0)
    if not steps.duration.any():
        raise LogError("no two rows are joined by a step that takes time: check max_gap")
    degree = 0 if reading.held else 1 if log.action_held else 2
    successor, weights = quadrature(steps, rate, degree)
    held = log.action_held | log.terminal[steps.last_row]
    closing = np.where(held, steps.first_row, steps.last_row)
    nodes = np.array([steps.start, steps.start + 1, steps.start[successor] + 1])
    rows = np.array([steps.first_row, closing, closing[successor]])
    experience = Experience(
        steps,
        wanted=_actions_of(policy, steps.states, log.columns),
        nodes=nodes[: len(weights)],
        weights=weights,
        actions=actions[rows[: len(weights)]],
        extends_reward=log.action_held and not reading.held,
    )
    return experience, stepper.outages


def _actions_of(policy: Callable[[Any], Any], states: Floats, columns: Columns) -> Floats:
    if not callable(policy):
        raise LogError("policy must be a function of (n, d) states, such as lambda x: -x @ K.T")
    shown: NDArray[Any] = states.astype(object if columns.categories else np.float64)
    for name, labels in columns.categories.items():
        column, label_of = columns.state.index(name), {code_of(each): each for each in labels}
        shown[:, column] = [label_of[code] for code in states[:, column]]
    returned = policy(shown)
    wanted = f"policy must return finite actions of shape ({len(states)}, {len(columns.action)})"
    try:
        actions = Columns(columns.action, False, categories=columns.action_categories).states(
            returned
        )
    except LogError as error:
        raise LogError(f"{wanted}, but: {str(error).replace('states', 'they')}") from None
    if len(actions) != len(states):
        raise LogError(f"{wanted}, a row for each state, not {actions.shape}")
    return actions


def _require_comparable_actions(log: Log, experience: Experience) -> None:
    """Two levels of an input, even about a feedback law, cannot show a curve between them."""
    model = Model(Polynomial(2).place(Sample.of(log)), *_action_features(log))
    taken, wanted = model.sampled(experience)
    variances, axes = np.linalg.eigh(taken.T @ taken)
    unseen = axes[:, variances < 1e-13 * variances[-1]]
    if np.mean(np.linalg.norm(wanted @ unseen, axis=1) > 0.01) > 0.01:
        raise LogError(
            f"the log has too little exploration to value this policy: it sets "
            f"{' and '.join(log.columns.action)} in a way that was never tried; explore with at "
            "least three levels of each input, or keep the policy to the logged ones"
        )


def _blank_value(
    log: Log, experience: Experience, rate: float, reading: Reading, outages: int
) -> ValueFunction:
    """V = 0, with all that the candidates share."""
    steps, sample = experience.steps, Sample.of(log)
    survey = Survey.empty(sample.dimension, sample.labelled)
    survey.observe(Rows.of(log), steps)
    facts = Facts(
        method="off-policy CT-LSTD",
        basis="",
        rows=len(log),
        runs=int(np.count_nonzero(steps.fresh)) - outages,
        steps=len(steps),
        duration=float(steps.duration.sum()),
        outages=outages,
        endings=int(np.count_nonzero(steps.decay == 0)),
        left_out=log.provenance.left_out,
        unused_columns={sample.names[k]: why for k, why in sample.useless.items()},
    )
    features = Polynomial(0).place(sample)
    support = Support.of(survey, log.columns)
    return ValueFunction(
        features, np.zeros(features.size), rate, log.columns, log.timebase, reading, support, facts
    )


def _anchor(value: ValueFunction, equilibrium: Any) -> Floats:
    if equilibrium is None:
        return np.asarray(np.clip(0.0, value.support.low, value.support.high)[None])
    return value.read(equilibrium)[:1].copy()


def _solved(
    blank: ValueFunction,
    basis: Basis,
    equation: OffPolicyEquation,
    anchor: Floats | None,
    at_rest: bool,
) -> ValueFunction:
    features, mean = equation.model.state, None
    coefficients, deviations = equation.estimate(at_rest)
    if anchor is not None:
        mean, there = float(coefficients[0]), features(anchor)[0, 1:]
        coefficients[0], deviations[0] = -there @ coefficients[1:], -there @ deviations[1:]
    return replace(
        blank,
        features=features,
        coefficients=coefficients,
        deviations=deviations,
        mean=mean,
        facts=replace(blank.facts, basis=repr(basis)),
    )


def _require_rest(equation: OffPolicyEquation, log: Log) -> None:
    coefficients, deviations = equation.estimate()
    chance = _SIGNIFICANT * np.linalg.norm(deviations[0])
    if abs(coefficients[0]) > max(chance, _NO_REWARD * np.abs(log.reward).mean()):
        raise LogError(
            f"the policy goes on earning {coefficients[0]:.3g} on average, as under noise, so it "
            "has no finite total: leave out equilibrium to learn that average, or give a horizon"
        )


def _contradicts(richer: ValueFunction, simple: ValueFunction, states: Floats) -> bool:
    """Whether they differ by more than chance, at a typical state."""
    assert richer.deviations is not None
    assert simple.deviations is not None
    if not richer.deviations.size or richer.deviations.shape[1] != simple.deviations.shape[1]:
        return False
    moves = richer.features.combine(states, richer.deviations)
    moves -= simple.features.combine(states, simple.deviations)
    values = simple.at(states)
    chance = _SIGNIFICANT**2 * np.sum(moves**2, axis=1).mean()
    return bool(np.mean((richer.at(states) - values) ** 2) > max(chance, 1e-8 * values.var()))


def _runs_away(
    equation: OffPolicyEquation, value: ValueFunction, log: Log, quadratic: bool
) -> bool:
    """An unstable policy still solves the equation, with a V that means nothing.

    Where quadratics suffice, their growth shows it. Elsewhere, V takes a sign that no reward has.
    """
    if quadratic and value.features.size > 1 and not value.facts.endings:
        assert equation.folds.total is not None
        error = np.linalg.norm(equation.folds.jackknife(equation.growth))
        if equation.growth(equation.folds.total)[0] > _SIGNIFICANT * error:
            return True
    if value.mean is not None:
        return False
    lower, upper = value.interval_at(equation.experience.sampled_states)
    margin = 0.1 * np.abs(value.at(equation.experience.sampled_states)).mean()
    earned = np.append(log.reward, log.payoff)
    impossible = (earned.min() >= 0) & (upper < -margin) | (earned.max() <= 0) & (lower > margin)
    return bool(impossible.mean() > 0.1)
