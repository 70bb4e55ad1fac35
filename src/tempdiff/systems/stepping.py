"""The one stepping scheme for dx = b(x)dt + σ(x)dW + jumps, and the built-in uses of it.

Numba cannot cache a kernel that takes functions as arguments, nor notice edits to another file.
So each built-in system has its own cached kernel here, into which `integrate` is inlined.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload, register_jitable
from numpy.random import Generator

from ..arrays import Floats
from ..compiled import compiled

Coefficient = Callable[..., Any]


class Scheme(NamedTuple):
    """How to step. `columns` has an entry for each, which fixes loop lengths when compiling."""

    columns: tuple[int, ...]
    step: float
    parameters: tuple[float, ...] = ()
    heun: bool = True
    sources: int = 0  # the columns of the matrix σ, or 0 when σ is diagonal
    jumps: bool = False


def integrate(
    drift: Coefficient,
    diffusion: Coefficient,
    jump_rate: Coefficient,
    jump: Coefficient,
    paths: Floats,
    times: Floats,
    scheme: Scheme,
    random: Generator,
) -> None:
    """Fill the paths by Itô steps that divide each gap evenly.

    Euler's step is x' = x + b(x)h + σ(x)ΔW, and Heun's then adds (b(x') − b(x))h/2. Jumps come
    in half steps on either side. With constant σ and jump rate, Heun's has weak order 2.
    """
    size, given = len(scheme.columns), scheme.parameters
    x, slope, change = np.empty(size), np.empty(size), np.empty(size)
    noise = np.empty(size * max(scheme.sources, 1))
    for run in range(len(paths)):
        for i in range(size):
            x[i] = paths[run, 0, i]
        clock = random.standard_exponential()  # the integrated rate left until the next jump
        for row in range(1, paths.shape[1]):
            gap = times[run, row] - times[run, row - 1]
            count = max(math.ceil(gap / scheme.step - 1e-6), 1)
            h = gap / count
            root = math.sqrt(h)
            for index in range(count + 1):
                if scheme.jumps:
                    left = h if 0 < index < count else h / 2
                    rate = jump_rate(x, given)
                    while clock < rate * left and rate < math.inf:
                        left -= clock / rate
                        _store(jump(x, given, random), change, 0)
                        for i in range(size):
                            x[i] += change[i]
                        clock, rate = random.standard_exponential(), jump_rate(x, given)
                    clock -= rate * left
                    if not 0 <= rate < math.inf:
                        x[0] = math.nan
                if index == count:
                    break
                _store(drift(x, given), slope, 0)
                _store(diffusion(x, given), noise, 0)
                for source in range(scheme.sources):
                    shock = root * random.standard_normal()
                    for i in range(size):
                        x[i] += noise[i * scheme.sources + source] * shock
                for i in range(size):
                    if scheme.sources == 0 and noise[i] != 0:
                        x[i] += noise[i] * root * random.standard_normal()
                    x[i] += slope[i] * h
                if scheme.heun:
                    _store(drift(x, given), change, 0)
                    for i in range(size):
                        x[i] += (change[i] - slope[i]) * h / 2
            for i in range(size):
                paths[run, row, i] = x[i]


register_jitable(inline="always")(integrate)


def _store(values: Any, out: Floats, at: int) -> int:
    """Flatten a number, an array or nested tuples into `out`, and return the next place."""
    raise TypeError("_store can only be called from a kernel")


def _store_for_type(values, out, at):  # type: ignore[no-untyped-def]
    # Numba needs these signatures to match exactly, annotations included.
    if isinstance(values, types.Number | types.Boolean):

        def store(values, out, at):  # type: ignore[no-untyped-def]
            out[at] = values
            return at + 1

    elif isinstance(values, types.BaseTuple) and len(values) == 0:
        return lambda values, out, at: at
    elif isinstance(values, types.BaseTuple):
        return lambda values, out, at: _store(values[1:], out, _store(values[0], out, at))
    else:

        def store(values, out, at):  # type: ignore[no-untyped-def]
            for value in np.asarray(values).flat:
                if at < len(out):
                    out[at] = value
                    at += 1
            return at

    return store


overload(_store, jit_options={"forceinline": True})(_store_for_type)


@compiled
def zero(x: Floats, given: tuple[float, ...]) -> float:
    return 0.0


@compiled
def no_jump(x: Floats, given: tuple[float, ...], random: Generator) -> float:
    return 0.0


@compiled
def _constant_noise(x: Floats, given: tuple[float, ...]) -> float:
    return given[0]


@compiled
def _well_drift(x: Floats, given: tuple[float, ...]) -> Any:
    return x[0] - x[0] ** 3


@compiled
def advance_double_well(paths: Floats, times: Floats, scheme: Scheme, random: Generator) -> None:
    """The parameters are (noise,)."""
    integrate(_well_drift, _constant_noise, zero, no_jump, paths, times, scheme, random)


@compiled
def _pendulum_drift(x: Floats, given: tuple[float, ...]) -> Any:
    return x[1], -math.sin(x[0]) - given[1] * x[1]


@compiled
def _pendulum_noise(x: Floats, given: tuple[float, ...]) -> Any:
    return 0.0, given[0]


@compiled
def advance_pendulum(paths: Floats, times: Floats, scheme: Scheme, random: Generator) -> None:
    """The state is (angle, velocity), and the parameters are (noise, damping)."""
    integrate(_pendulum_drift, _pendulum_noise, zero, no_jump, paths, times, scheme, random)


@compiled
def _decay(x: Floats, given: tuple[float, ...]) -> Any:
    return -given[1] * x[0]


@compiled
def _jump_rate(x: Floats, given: tuple[float, ...]) -> float:
    return given[2]


@compiled
def _jump(x: Floats, given: tuple[float, ...], random: Generator) -> float:
    return given[3] * random.standard_exponential()


@compiled
def advance_jump_diffusion(paths: Floats, times: Floats, scheme: Scheme, random: Generator) -> None:
    """The parameters are (noise, rate, jump_rate, jump_size)."""
    integrate(_decay, _constant_noise, _jump_rate, _jump, paths, times, scheme, random)
