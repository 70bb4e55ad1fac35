"""Opening files that may be larger than memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..errors import NothingLeftError
from .chunks import Chunks, is_long
from .log import Log
from .read import read_log, wanted_names
from .tables import open_tables
from .tables.windows import count_rows, windows


def scan_log(
    source: Any, time: str | Sequence[str], state: str | Sequence[str], **options: Any
) -> Log | Chunks:
    """Like `read_log`, but a long log stays on disk, and `fit` reads it a chunk at a time.

    The whole log is read all the same if a row's meaning depends on far-off rows: with terminal
    "last", `restarts`, `timezone`, rows that are newest first, or very many interleaved runs.
    """
    wanted, width = wanted_names(time, state), 1 if isinstance(state, str) else len(state)
    decimal = options.get("decimal")

    def chunks() -> Iterator[Log]:
        pending = Counter[str]()
        for table in open_tables(source, wanted, decimal):
            for window in windows(table, width):
                try:
                    log = read_log(window, time, state, **options)
                except NothingLeftError as error:
                    pending += error.left_out
                    continue
                left_out = dict(pending + Counter(log.provenance.left_out))
                yield log.changed(provenance=replace(log.provenance, left_out=left_out))
                pending.clear()

    local = options.get("terminal") != "last" and options.get("restarts") != "split"
    rows = sum(map(count_rows, open_tables(source, wanted, decimal)))
    if local and not options.get("timezone") and is_long(rows, width):
        first = next(chunks(), None)
        numbers = None if first is None else first.provenance.row_numbers
        if numbers is not None and numbers[0] <= numbers[-1]:
            scanned = Chunks(chunks)
            if scanned.digest.is_usable:
                return scanned
    return read_log(source, time, state, **options)
