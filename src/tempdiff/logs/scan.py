"""Opening files that may be larger than memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ..errors import LogError, NothingLeftError
from .categories import as_labels
from .chunks import Chunks, is_long
from .codes import code_advice, suspected_codes
from .columns import Code
from .log import Log
from .pace import shortest_outage
from .read import read_log, require_one_spelling, wanted_names
from .repairs import as_codes
from .tables import open_tables
from .tables.windows import count_rows, windows

_FAR_REACHING = ("timezone", "until", "observed_until", "pivot")


def scan_log(
    source: Any, time: str | Sequence[str] | None, state: str | Sequence[str], **options: Any
) -> Log | Chunks:
    """Like `read_log`, but a long log stays on disk, and is read a chunk at a time.

    The whole log is read all the same if a row's meaning depends on far-off rows: with terminal
    "last", `restarts`, `timezone`, `until`, `observed_until`, `pivot`, rows that are newest first,
    very many interleaved runs, or held actions or events among which some rows are left out.
    """
    wanted, width = wanted_names(time, state), 1 if isinstance(state, str) else len(state)
    decimal, lost = options.get("decimal"), set[str]()
    holds_actions = options.get("action") is not None and options.get("action_held", True)

    def chunks() -> Iterator[Log]:
        """Each is yielded one late, so it can carry the counts of windows with no usable rows."""
        held, left_out = None, Counter[str]()
        for table in open_tables(source, wanted, decimal):
            for window in windows(table, width):
                try:
                    log = read_log(window, time, state, **options)
                except NothingLeftError as error:
                    left_out.update(error.left_out)
                    lost.update(error.left_out)
                    continue
                lost.update(log.provenance.left_out)
                if held is not None:
                    yield _counting(held, left_out)
                    left_out.clear()
                held = log.changed(episode_labels=as_labels(log.episode_labels))
        if held is not None:
            yield _counting(held, left_out)

    local = options.get("terminal") != "last" and options.get("restarts") != "split"
    local = local and all(options.get(name) is None for name in _FAR_REACHING)
    if local and is_long(sum(map(count_rows, open_tables(source, wanted, decimal))), width):
        first = next(chunks(), None)
        numbers = None if first is None else first.provenance.row_numbers
        if numbers is not None and numbers[0] <= numbers[-1]:
            scanned = Chunks(chunks)
            sample = scanned.sample
            holds = lost and (holds_actions or shortest_outage(sample.log) is not None)
            if sample.is_usable and not holds:
                _check_across_chunks(sample.log, as_codes(options.get("missing")))
                return scanned
    return read_log(source, time, state, **options)


def _counting(log: Log, more: Counter[str]) -> Log:
    left_out = dict(more + Counter(log.provenance.left_out))
    return log.changed(provenance=replace(log.provenance, left_out=left_out))


def _check_across_chunks(sample: Log, missing: Sequence[Code] | None) -> None:
    """Checks for faults that span chunks. The sample holds every category and every extreme."""
    columns = sample.columns
    require_one_spelling(columns)
    readings = zip((*columns.state, columns.reward), (*sample.state.T, sample.reward), strict=True)
    for name, values in readings:
        is_reading = name in columns.state
        if name not in columns.categories and (
            codes := suspected_codes(values, is_reading, missing)
        ):
            raise LogError(f"{name} holds {code_advice(codes, missing)}")
