"""The ordered map of `threads`, over a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from .errors import LogError
from .threads import Job, Result, in_order, ordered_map, serial_blas


@dataclass(frozen=True)
class Workers:
    """Where blocks are summed: on a Dask client's cluster if there is one, or else on threads."""

    threads: int | None = None
    client: Any = None

    def map(self, function: Callable[[Job], Result], jobs: Iterable[Job]) -> Iterator[Result]:
        """`function` is sent with each job, so it should be small."""
        if self.client is None:
            return ordered_map(function, jobs, self.threads)
        # A task carries its own input, so the scheduler can run it again if its worker dies.
        submit = partial(self.client.submit, _on_one_core, function, pure=False)
        return in_order(submit, jobs, 2 * max(sum(self.client.nthreads().values()), 1))


def _on_one_core(function: Callable[[Job], Result], job: Job) -> Result:
    with serial_blas():
        return function(job)


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A Dask client, given one or its scheduler's address. None stays None."""
    if not isinstance(scheduler, str):
        yield scheduler
        return
    try:
        from distributed import Client
    except ImportError:
        raise LogError("a scheduler needs Dask: install tempdiff with its dask extra") from None
    try:
        client = Client(scheduler, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError):
        raise LogError(f"no Dask scheduler answers at {scheduler}: check the address") from None
    with client:
        yield client
