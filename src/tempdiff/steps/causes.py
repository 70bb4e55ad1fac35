"""How each run ended."""

from typing import NamedTuple

import numpy as np

from ..arrays import Ints
from ..errors import LogError
from ..logs.columns import Columns
from ..logs.log import Log
from .feed import Feed

MOST_CAUSES = 32
UNKNOWN = "unknown"  # where other endings have a cause


class Causes(NamedTuple):
    names: tuple[str, ...]
    of_run: Ints  # by the feed's numbers for runs; 0 for one that does not end

    @classmethod
    def of(cls, feed: Feed) -> "Causes":
        source, codes = feed.opened_on(), dict[str, int]()
        if source.sample.log.cause is None:
            return cls((), np.zeros(0, np.int64))

        def coded(log: Log) -> Log:
            assert log.cause is not None
            state = np.zeros((len(log), 1))
            given = log.cause[log.terminal].tolist()
            state[log.terminal, 0] = [codes.setdefault(x or UNKNOWN, len(codes)) for x in given]
            if len(codes) > MOST_CAUSES:
                raise LogError(f"runs end by over {MOST_CAUSES} causes: group the rare ones as one")
            return log.changed(state=state, columns=Columns(("cause",)))

        own = Feed.open(source.through(coded), feed.target, 0, None, feed.stepper.interpolation)
        parts = [(rows[rows.terminal], rows.episode.max()) for rows in own.filtered_rows()]
        names, of_run = sorted(codes), np.zeros(1 + max(last for _, last in parts), np.int64)
        ranks = np.array([names.index(name) for name in codes], np.int64)
        for rows, _ in parts:
            of_run[rows.episode] = ranks[rows.state[:, 0].astype(np.int64)]
        return cls(tuple(names), of_run)
