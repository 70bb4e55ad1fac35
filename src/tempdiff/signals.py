"""Handling signals for a while."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def handling(
    stops: Iterable[signal.Signals], handler: Callable[[int, object], None]
) -> Iterator[None]:
    before = {stop: signal.signal(stop, handler) for stop in stops}
    try:
        yield
    finally:
        for stop, earlier in before.items():
            signal.signal(stop, earlier)
