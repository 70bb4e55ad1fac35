"""How every kernel is compiled: serial, free of the GIL, and cached on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A cache that cannot be read or written costs a compilation, and nothing more."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # damage can surface as almost any exception
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def compiled(function: Kernel) -> Kernel:
    """Compile on first call.

    The cache does not notice edits to other files, so a kernel calls only kernels in its own.
    """
    kernel: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable
        kernel._cache = _ForgivingCache(function)
    return cast(Kernel, kernel)


def specialised(kernel: Kernel, *examples: Any) -> Kernel:
    """The kernel for arguments of these types alone, which spares choosing one at each call."""
    return cast(Kernel, cast(Any, kernel).compile(tuple(map(numba.typeof, examples))))
