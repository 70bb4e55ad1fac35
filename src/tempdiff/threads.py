"""An ordered map over threads. Results never depend on how many there are."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, ClassVar, TypeVar

from threadpoolctl import ThreadpoolController

Job = TypeVar("Job")
Result = TypeVar("Result")


def available_threads() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _Holders:
    """BLAS's thread count is global, so only the last caller to leave may restore it."""

    lock: ClassVar = Lock()
    count = 0
    limit: Any = None


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, so that its pool does not fight ours for the cores."""
    with _Holders.lock:
        if _Holders.count == 0:
            _Holders.limit = _blas().limit(limits=1)
        _Holders.count += 1
    try:
        yield
    finally:
        with _Holders.lock:
            _Holders.count -= 1
            if _Holders.count == 0:
                _Holders.limit.restore_original_limits()


def ordered_map(
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    threads: int | None = None,
    *,
    busy_caller: bool = False,
) -> Iterator[Result]:
    """Like `map`, with only a few jobs in flight at a time, so that memory stays bounded.

    A `busy_caller` works hard on each result, and so counts as one of the threads.
    """
    threads = threads or available_threads()
    with serial_blas():
        if threads == 1:
            yield from map(function, jobs)
            return
        with ThreadPoolExecutor(threads - busy_caller) as pool:
            yield from in_order(lambda job: pool.submit(function, job), jobs, 2 * threads)


@contextmanager
def alongside(job: Callable[[], object] | None, threads: int | None) -> Iterator[None]:
    """Do a job during the block, if there is a thread to spare, and wait for it at the end."""
    if job is None or (threads or available_threads()) == 1:
        yield
        return
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(job)
        yield
        running.result()


def in_order(submit: Callable[[Job], Any], jobs: Iterable[Job], in_flight: int) -> Iterator[Any]:
    """The results of the futures that `submit` makes."""
    running: deque[Any] = deque()
    for job in jobs:
        running.append(submit(job))
        if len(running) > in_flight:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()
