"""The projected flow V̇ = Π(𝒯V + r), and the bounds on its error. docs/methods.md derives them."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from ..arrays import Floats
from ..bases import as_basis
from ..errors import LogError
from ..logs.columns import Columns
from ..logs.times import Timebase, rate_of_discount
from ..systems.checks import finite, positive, whole
from ..systems.solved import SolvedSystem, StateFunction
from .span import Span, typical_states

_NEGLIGIBLE = 1e-6  # relative to the norm of 𝒜 on the span


class Estimate(NamedTuple):
    """A mean over simulated runs at each state, and its standard error."""

    value: Floats
    standard_error: Floats


class ProjectedFlow:
    """What a learner would do if it knew μ, 𝒜 and r. Every norm is that of L²(μ).

    Args:
        basis: as for a learner. It is placed on draws from μ, unless `basis.fit` has fixed it.
        horizon, discount_rate: 1 / γ or γ. Give one of them.
        average: follow the relative value instead. Then γ = 0, r becomes r − ρ, the span loses
            its constant, and the spectral gap takes γ's place in the bounds.
        initial: V₀, as a number, a function of states or coefficients. It is projected.
    """

    def __init__(
        self,
        system: SolvedSystem,
        basis: Any,
        *,
        horizon: float | None = None,
        discount_rate: float | None = None,
        average: bool = False,
        initial: Any = None,
    ) -> None:
        if not isinstance(system, SolvedSystem):
            raise LogError("system must have a known generator: use one from systems.CATALOGUE")
        if average and (horizon, discount_rate) != (None, None):
            raise LogError("a long-run average has no discount_rate or horizon: leave it out")
        if horizon is not None:
            horizon = positive(horizon, "horizon")
            discount_rate = rate_of_discount(Timebase(), horizon, discount_rate)
        self.system, self.average = system, average
        self.discount_rate = 0.0 if average else positive(discount_rate, "discount_rate")
        quadrature = system.quadrature()
        self.features = as_basis(basis).place(typical_states(system, quadrature))
        self._span = span = Span(self.features, quadrature, centred=average)
        if span.to_features.size == 0:
            raise LogError("the basis holds only constants, so no relative value: add features")

        points = span.points
        generated = span.samples(system.generator(self.features, points) @ span.to_features)
        reward = span.samples(system.reward(points) - (system.average_reward if average else 0))
        generator = span.coordinates(generated)
        self._scale = float(np.linalg.norm(generated, 2))
        span.require_in_domain(generated, self.discount_rate)
        # On an orthonormal basis G = I, so the flow is ċ = Ac + b.
        self._a = generator - self.discount_rate * np.eye(len(generator))
        self._b = span.coordinates(reward)
        # ‖(Π − id)(𝒯V + r)‖ = |leak (c, 1)|
        outside = span.remainder(np.column_stack([generated, reward]))
        self._leak = np.asarray(np.linalg.qr(outside, mode="r"))
        self._start = self._coordinates(self._initial_function(initial))
        exact = span.samples(self.exact(points))
        self._best = span.coordinates(exact)
        self.least_error = float(np.linalg.norm(span.remainder(exact)))  # ‖ΠV* − V*‖

    def exact(self, states: Any) -> Floats:
        """V*, or the relative value."""
        if self.average:
            return self.system.relative_value(states)
        return self.system.value(states, self.discount_rate)

    def nominal(self, states: Any, time: float, *, runs: int = 1000, seed: int = 0) -> Estimate:
        """The solution V* + e^{−γt}P_t(V₀ − V*) of V̇ = 𝒯V + r, from `runs` runs for each state."""

        def offset(points: Floats) -> Floats:
            return self._span(points) @ self._start - self.exact(points)

        points, time = self._states(states), positive(time, "time", or_zero=True)
        runs = whole(runs, "runs", least=2)
        if time == 0:
            return Estimate(self.exact(points) + offset(points), np.zeros(len(points)))
        # P_t f(x) = E_x f(x_t). Each run has two rows: its start, and its state at time t.
        starts = np.repeat(points, runs, axis=0)
        log = self.system.simulate(time, time, seed=seed, runs=len(starts), start=starts)
        outcomes = offset(log.state[1::2].copy()).reshape(len(points), runs)
        mean, error = outcomes.mean(axis=1), outcomes.std(axis=1, ddof=1) / math.sqrt(runs)
        decay = math.exp(-self.discount_rate * time)
        return Estimate(self.exact(points) + decay * mean, decay * error)

    def kernel(self, x: Any, y: Any) -> Floats:
        """K(x, y) = φ(x)ᵀG⁺φ(y), with a row for each x and a column for each y."""
        return self._span(self._states(x)) @ self._span(self._states(y)).T

    def project(self, function: StateFunction, states: Any) -> Floats:
        """Πf = ∫ K(·, y) f(y) μ(dy) at the states."""
        return self._span(self._states(states)) @ self._coordinates(function)

    def value(self, states: Any, time: float) -> Floats:
        """V_t at the states."""
        coordinates = self._path(positive(time, "time", or_zero=True))
        return self._span(self._states(states)) @ coordinates

    def equilibrium(self, states: Any) -> Floats:
        """V_∞, for which Π(𝒯V + r) = 0, at the states."""
        return self._span(self._states(states)) @ self._rest

    def error(self, times: ArrayLike) -> Floats:
        """‖V_t − V*‖."""
        return self._error(self._path(times))

    @property
    def equilibrium_error(self) -> float:
        """‖V_∞ − V*‖."""
        return float(self._error(self._rest))

    @property
    def equilibrium_bound(self) -> float:
        """‖(Π − id)(𝒯V_∞ + r)‖/γ, which bounds `equilibrium_error` with no need of V*."""
        return self._residual(self._rest) / self.rate

    @property
    def rate(self) -> float:
        """The rate of contraction in every bound: γ, or the spectral gap."""
        if not self.average:
            return self.discount_rate
        if self.system.spectral_gap <= 1e-12 * self._scale:
            raise LogError(
                "the system's spectral gap is zero, so the flow need not contract and no ergodic "
                "bound applies: use a discount_rate"
            )
        return self.system.spectral_gap

    def bound_a(self, times: ArrayLike) -> Floats:
        """e^{−γt}‖V₀ − V_∞‖ + ‖V_∞ − V*‖, which is the tighter late."""
        decay = self._decay(times)
        return decay * float(np.linalg.norm(self._start - self._rest)) + self.equilibrium_error

    def bound_b(self, times: ArrayLike) -> Floats:
        """e^{−γt}‖V₀ − V*‖ + ∫₀ᵗ e^{−γ(t−s)}‖(Π − id)(𝒯V_s + r)‖ds, the tighter early."""
        rate, instants, first = self.rate, _times(times), float(self._error(self._start))

        def slope(_time: float, both: Floats) -> Floats:
            c, bound = both[:-1], both[-1]
            return np.append(self._a @ c + self._b, self._residual(c) - rate * bound)

        size = first + float(np.linalg.norm(self._rest)) or 1.0
        solution = solve_ivp(
            *(slope, (0.0, instants.max() + 1 / rate), np.append(self._start, first)),
            method="LSODA",
            dense_output=True,
            rtol=1e-10,
            atol=1e-12 * size,
        )
        assert solution.sol is not None, "dense output was asked for"
        return np.reshape(solution.sol(instants.ravel())[-1], instants.shape)

    def invariant_span_bound(self, times: ArrayLike) -> Floats:
        """e^{−γt}‖V₀ − V*‖ + (1 − e^{−γt})‖(Π − id)r‖/γ, if 𝒜 maps the span into itself."""
        decay, escape = self._decay(times), np.linalg.norm(self._leak[:, :-1], 2)
        if escape > _NEGLIGIBLE * (self._scale + self.rate):
            raise LogError(
                f"the generator does not map this span into itself ({escape / self._scale:.2g} "
                "of its size falls outside): use bound_a or bound_b"
            )
        unseen = float(np.linalg.norm(self._leak[:, -1]))
        return decay * self._error(self._start) + (1 - decay) * unseen / self.rate

    @cached_property
    def _rest(self) -> Floats:
        if self.average and np.linalg.norm(self._a, -2) <= 1e-9 * self._scale:
            raise LogError("the flow has no one equilibrium on this basis: use a discount_rate")
        return np.asarray(np.linalg.solve(self._a, -self._b))

    def _path(self, times: ArrayLike) -> Floats:
        """c_t. Since (c, 1) obeys a linear equation, this needs no equilibrium."""
        matrix = np.pad(np.column_stack([self._a, self._b]), ((0, 1), (0, 0)))
        instants, start = _times(times), np.append(self._start, 1.0)
        path = [(expm(time * matrix) @ start)[:-1] for time in instants.flat]
        return np.reshape(path, (*instants.shape, -1))

    def _error(self, coordinates: Floats) -> Floats:
        within = np.linalg.norm(coordinates - self._best, axis=-1)
        return np.asarray(np.hypot(within, self.least_error))

    def _residual(self, coordinates: Floats) -> float:
        return float(np.linalg.norm(self._leak @ np.append(coordinates, 1.0)))

    def _decay(self, times: ArrayLike) -> Floats:
        return np.exp(-self.rate * _times(times))

    def _states(self, states: Any) -> Floats:
        return Columns(self.system.names).states(states)

    def _coordinates(self, function: StateFunction) -> Floats:
        points = self._span.points
        values = finite(function(points.copy()), "the function's result").reshape(-1)
        if len(values) != len(points):
            raise LogError("the function must give one value for each of (n, d) states")
        return self._span.coordinates(self._span.samples(values))

    def _initial_function(self, initial: Any) -> Any:
        if callable(initial):
            return initial
        given, size = finite(0.0 if initial is None else initial, "initial"), self.features.size
        if given.ndim == 0:
            return lambda states: np.full(len(states), given)
        if given.shape not in ((size - 1,), (size,)):
            raise LogError(
                f"initial must be a number, a function, or {size} coefficients (the constant's "
                f"first, which may be left out), not shape {given.shape}"
            )
        return lambda states: self.features(states)[:, size - len(given) :] @ given


def _times(times: ArrayLike) -> Floats:
    instants = finite(times, "times")
    if instants.min() < 0:
        raise LogError(f"times must be at least 0, not {instants.min():g}")
    return instants
