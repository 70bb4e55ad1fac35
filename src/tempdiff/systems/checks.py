"""Checks on the arguments that describe a system or a simulation."""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..errors import LogError
from ..logs.columns import numbers


def positive(value: object, name: str, *, or_zero: bool = False) -> float:
    number = float(value) if isinstance(value, Real) else math.nan
    if not (0 < number < math.inf or (or_zero and number == 0)):
        least = "at least 0" if or_zero else "above 0"
        raise LogError(f"{name} must be a finite number {least}, not {value!r}")
    return number


def whole(value: object, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise LogError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)


def finite(values: ArrayLike, name: str) -> Floats:
    array = numbers(values, name, copy=True)
    if array.size == 0 or not np.isfinite(array).all():
        raise LogError(f"{name} must hold finite numbers, and at least one")
    return array


def vector(values: ArrayLike, name: str, size: int) -> Floats:
    """One number for each of `size` places, or the same for all."""
    array = finite(values, name)
    if array.shape not in ((), (size,)):
        raise LogError(f"{name} must be a number or have shape ({size},), not {array.shape}")
    return np.full(size, array)


def square(values: ArrayLike, name: str) -> Floats:
    matrix = np.atleast_2d(finite(values, name))
    if matrix.shape != (len(matrix), len(matrix)):
        raise LogError(f"{name} must be a square matrix, not shape {matrix.shape}")
    return matrix


def column_names(names: tuple[str, ...] | None, dimension: int) -> tuple[str, ...]:
    if names is None:
        return ("x",) if dimension == 1 else tuple(f"x{i + 1}" for i in range(dimension))
    if isinstance(names, str) or not len(names) == len(set(names)) == dimension:
        raise LogError(f"names must list {dimension} different column names, not {names!r}")
    return tuple(names)
