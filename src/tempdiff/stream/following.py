"""Running a stream until its input ends, its reader leaves, or a signal asks it to stop."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Empty, Queue
from threading import Thread
from time import monotonic
from typing import BinaryIO

from ..files import is_closed_pipe
from ..logs.tables.engine import MAX_LINE_BYTES
from ..signals import handling
from .stream import Stream

Read = Callable[[int], bytes]  # gives what has arrived, like `read1`, and b"" at the end

_READ_BYTES = 2**16
_READS_AHEAD = 8
_WAKE_SECONDS = 0.1
_REVIEW_SECONDS = 5.0
_IDLE_SECONDS = 0.5  # this much waiting means that there is time to spare for a snapshot


def follow(
    stream: Stream,
    read: Read,
    output: BinaryIO,
    checkpoint: str | None,
    every: float,
    review: Callable[[], None],
) -> int | OSError | None:
    """Gives what cut the input short, if anything did: a signal's number or a closed pipe.

    `review` is called every few seconds.
    An error leaves the last checkpoint as it was, since it may strike halfway through a batch.
    """
    progress, idle, reviewed_at = stream.progress, 0.0, monotonic()
    stop: int | OSError | None = None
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
            except OSError as error:
                if not is_closed_pipe(error):
                    raise
                stop = error
            if stop := stop or next(iter(signals), None):
                break
            if (idle := idle + waited) >= _IDLE_SECONDS:
                stream.refresh()
                idle = 0.0
            if monotonic() - saved_at >= every:
                save()
            if monotonic() - reviewed_at >= _REVIEW_SECONDS:
                review()
                reviewed_at = monotonic()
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

    stops = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stops.append(signal.SIGHUP)
    with handling(stops, note):
        yield received


def arrivals(read: Read) -> Iterator[tuple[list[bytes], float]]:
    """The whole lines that have come, and the seconds spent waiting. A silence gives no lines.

    A line over the limit is cut just past it, so that it cannot fill the memory.
    """
    chunks: Queue[bytes | OSError] = Queue(_READS_AHEAD)
    Thread(target=_pump, args=(read, chunks), daemon=True).start()
    unfinished, after_return = b"", False
    while True:
        start, ready = monotonic(), []
        with suppress(Empty):
            ready.append(chunks.get(timeout=_WAKE_SECONDS))
        waited = monotonic() - start
        ready += [chunks.get() for _ in range(chunks.qsize())]
        data = b"".join(chunk for chunk in ready if isinstance(chunk, bytes))
        # A carriage return ends its line at once, so a line feed just after it ends none.
        fresh = data.removeprefix(b"\n") if after_return else data
        after_return = data.endswith(b"\r") if data else after_return
        pieces = (unfinished + fresh.replace(b"\r\n", b"\r").replace(b"\r", b"\r\n")).split(b"\n")
        *lines, unfinished = (piece[: MAX_LINE_BYTES + 1] for piece in pieces)
        ended = b"" in ready
        yield [*lines, unfinished] if ended and unfinished else lines, waited
        if ended:
            return
        if ready and isinstance(ready[-1], OSError):
            raise ready[-1]


def _pump(read: Read, chunks: Queue[bytes | OSError]) -> None:
    try:
        while chunk := read(_READ_BYTES):
            chunks.put(chunk)
        chunks.put(b"")
    except OSError as error:
        chunks.put(error)
