"""The value of a policy other than the one that wrote the log."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import dropwhile, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats
from ..bases import Basis, Gaussian, Polynomial, Sample, as_basis
from ..errors import LogError
from ..estimation import PLAIN, Estimate, Folds, Instrument, accumulate, choose
from ..estimation.echo import shows_motion
from ..estimation.misfit import beyond_chance
from ..logs.categories import code_of
from ..logs.chunks import Chunks
from ..logs.columns import Columns
from ..logs.log import Log, labelled_row
from ..model import ValueModel
from ..steps import Steps, Target
from .advantage import AdvantageEquation
from .experience import Experience
from .exploration import require_actions, require_exploration
from .hamiltonian import Hamiltonian
from .joint import ActionTerms, Joint
from .ladder import default_bases

_MAX_UNKNOWNS = 256  # for any candidate but the simplest
_PROBES = 16  # kernels with which to look for misfit
_STEPS_TO_CHOOSE = 300_000  # on a longer log, only the chosen candidate sees every step
_SIGNIFICANT = 2.5  # standard errors
_MARGIN = 3.0  # standard deviations: lower than for changing the basis, since it only widens
_PASSED_OVER = 0.5  # and lower still for a candidate, whose gap the choice has kept small
_STILL_MISSED = 0.15
_UNSTEADY = 2.0  # times the variance of a richer candidate
_LEAST_KEPT = 0.05  # of V's pattern, across one step
_NO_REWARD = 0.005  # of the logged reward's mean size


@dataclass(frozen=True)
class _Fit:
    recipe: Basis
    equation: AdvantageEquation
    folds: Folds
    estimate: Estimate


def evaluate_policy(
    source: Chunks, policy: Callable[[Any], Any], target: Target, basis: Any, equilibrium: Any
) -> ValueModel:
    log = source.sample.log
    log.require_reward()
    if equilibrium is not None and not target.average:
        raise LogError("equilibrium is for a zero discount rate with no terminal row: leave it out")
    sample, (linear, quadratic) = Sample.of(log), (_action_terms(log, d) for d in (1, 2))
    candidates = _candidates(log, sample, basis, linear, quadratic)
    source = source.through(partial(_with_wanted_actions, policy, log.columns))
    seen = Experience.of(source, target, sample, linear, holds_reward=log.action_held)
    _require_comparable_actions(
        log, _joint(Polynomial(2), sample, log, linear, quadratic), seen.some
    )
    seen.require_whole_state()
    degree = 0 if seen.interpolation.held else 1 if log.action_held else 2
    zero = _zero(sample, log.columns, equilibrium) if target.average else None

    def fit(
        recipe: Basis, joint: Joint, pieces: Iterable[Steps], z: Instrument = seen.instrument
    ) -> _Fit:
        sensors = None if z == PLAIN else seen.sensors
        equation = AdvantageEquation(joint, target, degree, seen.some, sensors)
        if degree == 1:
            pieces = map(Hamiltonian(joint).moving_reward(seen.folded.steps), pieces)
        folds = accumulate(equation, pieces, z).coarsened(seen.folded.memory)
        estimate = folds.solve(partial(equation.solution, at_rest=equilibrium is not None))
        return _Fit(recipe, equation, folds, estimate)

    def values(fit: _Fit) -> Estimate:
        features = fit.equation.joint.state
        phi = features(seen.some.state) - (0.0 if zero is None else features(zero))
        return fit.estimate.map(lambda fits: fits @ phi.T)

    def contradicts(richer: _Fit, simple: _Fit) -> bool:
        theirs = values(simple)
        gap = _steadied(values(richer) - theirs)
        return gap.size() > 1e-8 * len(seen.some) * theirs.value.var() and gap.excess() > 0

    pieces = seen.folded.thinned(_STEPS_TO_CHOOSE)
    fits = [fit(*candidate, pieces) for candidate in candidates]
    # A can be nearly singular by chance, and nothing contradicts so noisy a fit.
    noise = [values(each).variance() for each in fits]
    steady = [each for k, each in enumerate(fits) if noise[k] <= _UNSTEADY * min(noise[k:])]
    best = chosen = choose(steady, contradicts)
    if not (pieces is seen.folded and source.sample.is_whole):
        best = fit(best.recipe, best.equation.joint, seen.all_steps())

    own, joint = values(chosen), chosen.equation.joint

    def under(z: Instrument) -> Estimate:
        return values(fit(chosen.recipe, joint, pieces, z))

    spread = float(own.value.std())
    biases = [
        *seen.doubts(own.value, spread, lambda: under(PLAIN).value),
        seen.slow_bias(own, under),
    ]
    doubts = [math.sqrt(np.mean(np.square(bias))) for bias in biases]
    doubts.append(spread * _quadrature_share(chosen, seen.some))
    passed_over = dropwhile(lambda each: each is not chosen, steady)
    doubts.append(max(beyond_chance(values(each) - own, _PASSED_OVER) for each in passed_over))
    simpler = [
        f for f in takewhile(lambda f: f is not chosen, steady) if f.recipe is not chosen.recipe
    ]
    if simpler:  # V is then no low polynomial, and each degree leaves a share of what it mends
        doubts.append(_STILL_MISSED * beyond_chance(values(simpler[-1]) - own, 0.0))
    with suppress(LogError):  # the log cannot bear a richer fit
        richer = _probing(chosen, chosen.recipe is fits[-1].recipe, sample, log, seen.some)
        doubts.append(beyond_chance(values(fit(chosen.recipe, richer, pieces)) - own, _MARGIN))

    features = best.equation.joint.state
    at_zero = None if zero is None else features(zero)[0]
    value = seen.model(features, best.estimate, "off-policy CT-LSTD", best.recipe, at_zero)
    if _runs_away(best, value, log, seen.some.state, quadratic=basis is None and chosen is fits[0]):
        raise LogError(
            "the policy has no finite value that this log can show: it seems to drive the "
            "state away faster than the horizon discounts; check its sign, or shorten horizon"
        )
    if equilibrium is not None:
        _require_rest(best, log)
    return _widened(value, float(np.linalg.norm(doubts)))


def _steadied(gap: Estimate) -> Estimate:
    """A rich fit is wild at a few outlying states, which would drown what it shows elsewhere."""
    variances = np.sum(gap.deviations**2, axis=1) + 1e-300
    weights = np.minimum(np.quantile(variances, 0.75) / variances, 1) ** 0.5
    return gap.map(lambda fits: fits * weights)


def _quadrature_share(fit: _Fit, steps: Steps) -> float:
    """The trapezoid rule misses (λΔ)²/12 of what fades at a rate λ, here that of V itself.

    A parabola does better. Half of that is returned, since an interval reaches twice as far.
    """
    steps, features = steps.take(np.flatnonzero(shows_motion(steps))), fit.equation.joint.state
    if not (fit.equation.degree and len(steps)):
        return 0.0
    before, after = (features(x) @ fit.estimate.value for x in (steps.state, steps.next_state))
    lost = np.var(after - before) / (before.var() + after.var() + 1e-300)
    return math.log(max(steps.decay.mean() * (1 - lost), _LEAST_KEPT)) ** 2 / 24


def _widened(value: ValueModel, bias: float) -> ValueModel:
    """A bias of unknown shape goes on the constant, after a relative value's zero is fixed."""
    if not bias or value.deviations is None or not value.deviations.size:
        return value
    term = bias * np.eye(value.features.size, 1)
    return replace(value, deviations=np.hstack([value.deviations, term]))


def _probing(fit: _Fit, with_kernels: bool, sample: Sample, log: Log, steps: Steps) -> Joint:
    """The fit's features and more: kernels if no richer basis vouches for V, and powers for q."""
    joint = fit.equation.joint
    if with_kernels and sample.numeric:
        joint = replace(joint, state=(fit.recipe + Gaussian(_PROBES)).place(sample))
    with suppress(LogError):  # too few levels to show such powers
        own, powers = joint.terms, _action_terms(log, 4 if len(log.columns.action) > 1 else 8)
        count = powers(steps.action[:1]).shape[1]
        if count <= _MAX_UNKNOWNS:
            alone = _joint(Polynomial(1), sample, log, lambda u: u[:, :0], powers)
            _require_comparable_actions(log, alone, steps)
            joint = replace(
                joint,
                terms=lambda u: np.hstack([own(u), powers(u)]),
                separate=joint.separate + count,
            )
    if joint is fit.equation.joint or joint.size > 4 * _MAX_UNKNOWNS:
        raise LogError("there is no richer fit of a size that is worth trying")
    require_exploration(log, joint.size - joint.state.size)
    return joint


def _action_terms(log: Log, degree: int) -> ActionTerms:
    """Monomials of the first of a row's two actions, in typical sizes."""
    columns, taken = log.columns, require_actions(log)
    sample = Sample(taken, columns.action, True, frozenset(columns.action_categories))
    monomials, width = Polynomial(degree).place(sample), taken.shape[1]
    return lambda actions: (monomials(actions[:, :width].copy()) / monomials.magnitudes)[:, 1:]


def _joint(
    recipe: Basis, sample: Sample, log: Log, coupled: ActionTerms, separate: ActionTerms | None
) -> Joint:
    parts = [part for part in (coupled, separate) if part]
    counts = (part(require_actions(log)[:1]).shape[1] for part in parts)
    return Joint(recipe.place(sample), lambda u: np.hstack([part(u) for part in parts]), *counts)


def _candidates(
    log: Log, sample: Sample, basis: Any, linear: ActionTerms, quadratic: ActionTerms
) -> list[tuple[Basis, Joint]]:
    """From the simplest up, as far as the log's exploration allows."""
    found: list[tuple[Basis, Joint]] = []
    for recipe in [as_basis(basis)] if basis is not None else default_bases(sample):
        for coupled, separate in ((linear, quadratic), (quadratic, None)):
            with suppress(*[LogError] * bool(found)):  # only the simplest is indispensable
                joint = _joint(recipe, sample, log, coupled, separate)
                if not found or joint.size <= _MAX_UNKNOWNS:
                    require_exploration(log, joint.size - joint.state.size)
                    found.append((recipe, joint))
    return found


def _with_wanted_actions(policy: Callable[[Any], Any], columns: Columns, log: Log) -> Log:
    """The policy is called once for each chunk, on one thread, and never at a terminal state."""
    taken, ordinary = require_actions(log), ~log.terminal
    wanted = taken.copy()
    if ordinary.any():
        wanted[ordinary] = _actions_of(policy, log.state[ordinary], columns)
    return log.changed(action=np.hstack([taken, wanted]))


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


def _require_comparable_actions(log: Log, joint: Joint, steps: Steps) -> None:
    """Two levels of an input, even about a feedback law, cannot show a curve between them."""
    taken, wanted = (joint(steps.state, u) / joint.magnitudes for u in np.hsplit(steps.action, 2))
    variances, axes = np.linalg.eigh(taken.T @ taken)
    unseen = axes[:, variances < 1e-13 * variances[-1]]
    if np.mean(np.linalg.norm(wanted @ unseen, axis=1) > 0.01) > 0.01:
        raise LogError(
            f"the log has too little exploration to value this policy: it sets "
            f"{' and '.join(log.columns.action)} in a way that was never tried; explore with at "
            "least three levels of each input, or keep the policy to the logged ones"
        )


def _zero(sample: Sample, columns: Columns, equilibrium: Any) -> Floats:
    """The state at which a relative value is zero."""
    if equilibrium is None:
        return np.asarray(np.clip(0.0, sample.states.min(axis=0), sample.states.max(axis=0))[None])
    return columns.states(labelled_row(equilibrium, columns.state))[:1].copy()


def _require_rest(fit: _Fit, log: Log) -> None:
    estimate = fit.folds.solve(fit.equation.solution)
    mean, chance = estimate.value[0], _SIGNIFICANT * estimate.standard_error[0]
    if abs(mean) > max(chance, _NO_REWARD * np.abs(log.reward).mean()):
        raise LogError(
            f"the policy goes on earning {mean:.3g} on average, as under noise, so it "
            "has no finite total: leave out equilibrium to learn that average, or give a horizon"
        )


def _runs_away(fit: _Fit, value: ValueModel, log: Log, states: Floats, quadratic: bool) -> bool:
    """An unstable policy still solves the equation, with a V that means nothing.

    Where quadratics suffice, their growth shows it. Elsewhere, V takes a sign that no reward has.
    """
    if quadratic and value.features.size > 1 and not value.facts.endings:
        growth = fit.folds.solve(fit.equation.growth)
        if growth.value[0] > _SIGNIFICANT * growth.standard_error[0]:
            return True
    if value.mean is not None:
        return False
    lower, upper = value.interval_at(states)
    margin = 0.1 * np.abs(value.at(states)).mean()
    earned = np.append(log.reward, log.payoff)
    impossible = (earned.min() >= 0) & (upper < -margin) | (earned.max() <= 0) & (lower > margin)
    return bool(impossible.mean() > 0.1)
