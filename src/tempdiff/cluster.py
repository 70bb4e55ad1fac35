"""The ordered map of `threads`, over a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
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


THREADS = Workers()


def _on_one_core(function: Callable[[Job], Result], job: Job) -> Result:
    with serial_blas():
        return function(job)


@contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    """A Dask client, given one, a cluster or a scheduler's address. None stays None."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise LogError("a scheduler needs Dask: install tempdiff with its dask extra") from None
    with ExitStack() as stack:
        try:
            own = not isinstance(scheduler, Client)
            client = stack.enter_context(Client(scheduler, timeout=10)) if own else scheduler  # type: ignore[no-untyped-call]
            client.wait_for_workers(1, timeout=60)
        except (OSError, TypeError, ValueError):
            raise LogError(f"no Dask scheduler with workers answers at {scheduler}") from None
        try:
            yield client
        except (KilledWorker, CancelledError) as error:
            raise LogError(
                f"the cluster gave up on a block; see its workers' logs: {error}"
            ) from None
