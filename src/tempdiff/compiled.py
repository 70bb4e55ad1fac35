"""How every kernel is compiled: serial, free of the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


def compiled(function: Kernel) -> Kernel:
    """Compile on first call.

    The cache does not notice edits to other files, so a kernel calls only kernels in its own.
    """
    try:
        return cast(Kernel, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder is writable
        return cast(Kernel, numba.njit(**_OPTIONS)(function))


def specialised(kernel: Kernel, *examples: Any) -> Kernel:
    """The kernel for arguments of these types alone, which spares choosing one at each call."""
    return cast(Kernel, cast(Any, kernel).compile(tuple(map(numba.typeof, examples))))
