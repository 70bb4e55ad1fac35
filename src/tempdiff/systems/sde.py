"""A user's own drift, diffusion and jumps, on the compiled path."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core.errors import NumbaError
from numpy.random import Generator
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import LogError
from ..logs.columns import numbers
from .checks import column_names, finite, positive
from .stepping import Coefficient, Scheme, integrate, no_jump
from .system import System

# Never cached: the disk cache cannot tell one user's function from another's.
_compile = cast(
    Callable[[Coefficient], Coefficient],
    numba.njit(nogil=True, error_model="numpy", fastmath={"contract"}, forceinline=True),
)


class SDE(System):
    """The Itô equation dx = drift(x)dt + diffusion(x)dW + jumps.

    The functions are plain Python that Numba can compile. They get x as a number if the state
    has one column, and otherwise as a (d,) array that they must not change. They return numbers,
    tuples or arrays; tuples are much faster than arrays. All but `jump` may be constants.

    Args:
        drift: d numbers.
        diffusion: d numbers for independent noise on each column, or a (d, k) matrix.
        reward: one number.
        initial: a typical state. A run with no `start` begins `burn_in` time units after it,
            which must be long enough to reach the invariant measure.
        jump_rate: the expected number of jumps per unit of time.
        jump: `jump(x, random)` is the change in x, drawn with a NumPy `Generator`.
        step: the longest step of the scheme.
        scheme: "heun", of weak order 2 when the diffusion and jump rate are constant, or "euler".
        names: the state's columns.
    """

    def __init__(
        self,
        drift: Coefficient | ArrayLike,
        diffusion: Coefficient | ArrayLike,
        reward: Coefficient | float,
        *,
        initial: ArrayLike = 0.0,
        burn_in: float = 20.0,
        jump_rate: Coefficient | float | None = None,
        jump: Coefficient | None = None,
        step: float = 0.01,
        scheme: str = "heun",
        names: tuple[str, ...] | None = None,
    ) -> None:
        self.initial = finite(initial, "initial").reshape(-1)
        self.burn_in = positive(burn_in, "burn_in", or_zero=True)
        size = len(self.initial)
        self.names = column_names(names, size)
        if scheme not in ("heun", "euler"):
            raise LogError(f"scheme must be 'heun' or 'euler', not {scheme!r}")
        if (jump_rate is None) != (jump is None):
            raise LogError("jumps need both jump_rate and jump: give both or neither")
        if jump_rate is not None and not callable(jump_rate):
            jump_rate = positive(jump_rate, "jump_rate", or_zero=True)
        if not callable(diffusion) and np.ndim(diffusion) == 0:
            diffusion = np.full(size, diffusion)

        noise = self._trial(diffusion, "diffusion")
        sources = noise.shape[1] if noise.ndim == 2 else 0
        self._scheme = Scheme(
            columns=tuple(range(size)),
            step=positive(step, "step"),
            heun=scheme == "heun",
            sources=sources,
            jumps=jump is not None,
        )
        self._kernel = _path_kernel(
            self._coefficient(drift, "drift", (size,)),
            self._coefficient(diffusion, "diffusion", (size, sources) if sources else (size,)),
            self._coefficient(jump_rate or 0.0, "jump_rate", ()),
            no_jump if jump is None else self._jump(jump),
        )
        self._rewards = _reward_kernel(self._coefficient(reward, "reward", ()))

    def _trial(self, given: Any, name: str, *more: Generator) -> Floats:
        """What a coefficient is at the initial state, in plain Python, which checks indices."""
        if not callable(given):
            return finite(given, name)
        try:
            result = given(self.initial[0] if self.dimension == 1 else self.initial.copy(), *more)
        except (IndexError, TypeError, ValueError) as error:
            raise LogError(
                f"{name} failed at initial={self.initial.tolist()}: {error}; check its arguments, "
                "and that initial has a number for each column"
            ) from error
        return numbers(result, f"{name}'s result")

    def _require_shape(self, result: Floats, name: str, shape: tuple[int, ...]) -> None:
        if result.shape != shape and not (result.shape == () and shape == (1,)):
            raise LogError(
                f"{name} must give shape {shape}, not {result.shape}, since initial has "
                f"{self.dimension} column(s)"
            )

    def _coefficient(self, given: Any, name: str, shape: tuple[int, ...]) -> Coefficient:
        """A compiled function of (x, parameters), as `integrate` expects."""
        result = self._trial(given, name)
        self._require_shape(result, name, shape)
        if not callable(given):
            constant = tuple(result.ravel().tolist()) if shape else float(result)
            return _compile(lambda x, _: constant)
        function = _compile_users(given, name)
        if self.dimension == 1:
            return _compile(lambda x, _: function(x[0]))
        return _compile(lambda x, _: function(x))

    def _jump(self, given: Coefficient) -> Coefficient:
        result = self._trial(given, "jump", np.random.default_rng(0))
        self._require_shape(result, "jump", (self.dimension,))
        function = _compile_users(given, "jump")
        if self.dimension == 1:
            return _compile(lambda x, _, random: function(x[0], random))
        return _compile(lambda x, _, random: function(x, random))

    def _reward(self, states: Floats) -> Floats:
        return np.asarray(_run(self._rewards, np.require(states, requirements=["C", "W"])))

    def _draw(self, count: int, random: Generator) -> Floats:
        times = np.tile([0.0, self.burn_in], (count, 1))
        return self._paths(np.tile(self.initial, (count, 1)), times, random)[:, 1]

    def _advance(self, paths: Floats, times: Floats, random: Generator) -> None:
        _run(self._kernel, paths, times, self._scheme, random)


def _compile_users(function: Coefficient, name: str) -> Coefficient:
    try:
        return _compile(getattr(function, "py_func", function))
    except TypeError:
        raise LogError(f"{name} must be written with def or lambda, not {function!r}") from None


def _path_kernel(
    drift: Coefficient, diffusion: Coefficient, jump_rate: Coefficient, jump: Coefficient
) -> Coefficient:
    def advance(paths: Floats, times: Floats, scheme: Scheme, random: Generator) -> None:
        integrate(drift, diffusion, jump_rate, jump, paths, times, scheme, random)

    return _compile(advance)


def _reward_kernel(reward: Coefficient) -> Coefficient:
    def rewards(states: Floats) -> Floats:
        out = np.empty(len(states))
        for row in range(len(states)):
            out[row] = reward(states[row], ())
        return out

    return _compile(rewards)


def _run(kernel: Coefficient, *arguments: Any) -> Any:
    try:
        return kernel(*arguments)
    except NumbaError as error:
        raise LogError(
            "Numba cannot compile this SDE's functions: use only arithmetic, math and NumPy in "
            "them, and decorate any helper they call with numba.njit"
        ) from error
