"""A source on whose sample choices can be made, since it has no blanks."""

from dataclasses import replace

import numpy as np

from ...logs.blanks import has_blanks
from ...logs.chunks import Chunks
from ..records import Rows
from .fitting import fit_filler


class FilledChunks(Chunks):
    """Its sample is filled. Its chunks are as they were read, for a `Feed` to fill alike."""

    def __init__(self, source: Chunks) -> None:
        super().__init__(source.__iter__)
        log = source.sample.log
        self.filler = fit_filler(log)
        self.filled_cells = count_blanks(Rows.of(log))  # in the sample
        if has_blanks(log.state):
            log = log.changed(state=self.filler.over(Rows.of(log)).states)
        self.sample = replace(source.sample, log=log)


def with_filled_sample(source: Chunks) -> FilledChunks:
    return source if isinstance(source, FilledChunks) else FilledChunks(source)


def count_blanks(rows: Rows) -> int:
    """Nothing is learned from a terminal row's readings, and a closing row's are copies."""
    if not has_blanks(rows.state):
        return 0
    return int(np.count_nonzero(np.isnan(rows.state)[~(rows.terminal | rows.closing)]))
