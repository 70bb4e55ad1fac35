"""Whole lines from a source that may fall silent at any byte."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, Queue
from threading import Thread
from time import monotonic

from ..logs.tables.engine import MAX_LINE_BYTES

Read = Callable[[int], bytes]  # gives what has arrived, like `read1`, and b"" at the end

_READ_BYTES = 2**16
_READS_AHEAD = 8
_WAKE_SECONDS = 0.1


def arrivals(read: Read) -> Iterator[tuple[list[bytes], float]]:
    """The lines that have come, and the seconds spent waiting. A silence gives no lines.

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
