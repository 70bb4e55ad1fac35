"""Running a stream until its input ends, its reader leaves, or a signal asks it to stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import BinaryIO

from .lines import Read, arrivals
from .stream import Stream

_IDLE_SECONDS = 0.5  # this much waiting means that there is time to spare for a snapshot


def follow(
    stream: Stream, read: Read, output: BinaryIO, checkpoint: str | None, every: float
) -> int | BrokenPipeError | None:
    """Gives what cut the input short, if anything did: a signal's number or a closed pipe.

    An error leaves the last checkpoint as it was, since it may strike halfway through a batch.
    """
    progress, idle = stream.progress, 0.0
    stop: int | BrokenPipeError | None = None
    saved, saved_at = (progress.bookmark.lines, progress.rows), monotonic()

    def save() -> None:
        nonlocal saved, saved_at
        reached = (progress.bookmark.lines, progress.rows)
        if checkpoint is not None and reached != saved:
            stream.save(checkpoint)
            saved, saved_at = reached, monotonic()

    with _deferred_signals() as signals:
        for lines, waited in arrivals(read):
            values = stream.feed(lines) if lines else b""
            try:
                output.write(values)
                output.flush()
            except BrokenPipeError as closed:
                stop = closed
            if stop := stop or next(iter(signals), None):
                break
            if (idle := idle + waited) >= _IDLE_SECONDS:
                stream.refresh()
                idle = 0.0
            if monotonic() - saved_at >= every:
                save()
        save()
        stream.close(ended=stop is None)
    return stop


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """A signal waits for the end of a batch. A second one does not, in case the output is stuck."""
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
