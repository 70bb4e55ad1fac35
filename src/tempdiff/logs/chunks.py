"""A log as chunks that can be read again and again, whether it is in memory or on disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import GOLDEN_RATIO, Ints
from ..errors import LogError
from .blanks import has_blanks
from .categories import MAX_CATEGORIES, factorise
from .log import Log, Provenance

LONG_LOG_NUMBERS = 50_000_000
_STRETCH_ROWS, _MOST_STRETCHES = 16_384, 64
_CHUNK_ROWS = 2**20
_FEW_ACTIONS = 16


def is_long(rows: int, width: int) -> bool:
    """Past this size a fit takes its choices from a sample, whether or not the log is in memory."""
    return rows * (width + 2) > LONG_LOG_NUMBERS


@dataclass(frozen=True)
class LogSample:
    """All of a short log, or evenly spread stretches of a long one and its extreme rows."""

    log: Log
    rows: int  # of the whole log
    is_whole: bool = False

    @property
    def is_usable(self) -> bool:
        """False if the runs are so many and so interleaved that the stretches hold few steps."""
        return len(self.log.neighbours()[0]) > len(self.log) / 10


class Chunks:
    """Consecutive parts of one log. Runs go on from each into the next."""

    def __init__(self, read: Callable[[], Iterator[Log]]) -> None:
        self._read = read

    @classmethod
    def of(cls, source: "Log | Chunks") -> "Chunks":
        if isinstance(source, Chunks):
            return source
        if not isinstance(source, Log):
            raise LogError(f"expected a Log, not {type(source).__name__}: use Log or read_log")
        long = is_long(*source.state.shape) and cls.cut(source)
        return long if long and long.sample.is_usable else cls.whole(source)

    @classmethod
    def whole(cls, log: Log) -> "Chunks":
        chunks = cls(lambda: iter([log]))
        chunks.sample = LogSample(log, len(log), is_whole=True)
        return chunks

    @classmethod
    def cut(cls, log: Log) -> "Chunks":
        def read() -> Iterator[Log]:
            for first in range(0, len(log), _CHUNK_ROWS):
                left_out = {} if first else log.provenance.left_out
                yield part_of(log, slice(first, first + _CHUNK_ROWS), left_out)

        return cls(read)

    def __iter__(self) -> Iterator[Log]:
        return self._read()

    def through(self, change: Callable[[Log], Log]) -> "Chunks":
        """Each chunk changed in a way that keeps its rows."""
        sample = replace(self.sample, log=change(self.sample.log))
        changed = Chunks(lambda: iter([sample.log]) if sample.is_whole else map(change, self))
        changed.sample = sample
        return changed

    @cached_property
    def sample(self) -> LogSample:
        kept: list[tuple[int, Log]] = []
        extremes: list[Log] = []
        seen, share = 0, 1.0
        for chunk in self:
            last_row = seen + len(chunk) - 1
            stretches = np.arange(seen // _STRETCH_ROWS, last_row // _STRETCH_ROWS + 1)
            while share * (stretches[-1] + 1) > _MOST_STRETCHES * min(1, 8 / chunk.state.shape[1]):
                share /= 2
            for stretch in stretches[stretches * GOLDEN_RATIO % 1 < share].tolist():
                first, stop = stretch * _STRETCH_ROWS - seen, (stretch + 1) * _STRETCH_ROWS - seen
                rows = np.arange(max(first, 0), min(stop, len(chunk)))
                kept.append((stretch, part_of(chunk, rows)))
            kept = [(stretch, part) for stretch, part in kept if stretch * GOLDEN_RATIO % 1 < share]
            extremes = [_extremes(_joined([*extremes, _extremes(chunk)], None))]
            seen += len(chunk)
        # Each extreme row stands twice in a run of its own, since a lone row would be ignored.
        twice = [part_of(extremes[0], np.array([k, k])) for k in range(len(extremes[0]))]
        groups = [stretch for stretch, _ in kept] + [-1 - k for k in range(len(twice))]
        return LogSample(_joined([part for _, part in kept] + twice, groups), seen)


def part_of(log: Log, rows: slice | Ints, left_out: dict[str, int] | None = None) -> Log:
    episode = log.episode[rows]
    codes, episode = factorise(episode) if len(log.episode_labels) > 1 else ([0], episode)
    return log.changed(
        **{name: getattr(log, name)[rows] for name in _per_row(log)},
        episode=episode,
        episode_labels=log.episode_labels[codes],
        provenance=Provenance(left_out=left_out or {}),
    )


def _per_row(log: Log) -> list[str]:
    names = ("time", "state", "reward", "terminal", "closing", "payoff", "action", "cause")
    return [name for name in names if getattr(log, name) is not None]


def _extremes(log: Log) -> Log:
    """The first rows with the least and greatest of each column, and with each category."""
    actions = [] if log.action is None else list(log.action.T)
    labelled = [log.state[:, log.columns.state.index(name)] for name in log.columns.categories]
    labelled += [each for each in actions if len(np.unique(each[:1000])) <= _FEW_ACTIONS]
    rows = {0}
    for ends in (False, True):
        which = np.flatnonzero(log.terminal == ends)
        columns = [log.payoff] if ends else [log.payoff, log.reward, *log.state.T, *actions]
        for values in columns if len(which) else []:
            among = values if len(which) == len(log) else values[which]
            if not has_blanks(among):
                rows |= {int(which[among.argmin()]), int(which[among.argmax()])}
            elif not np.isnan(among).all():
                rows |= {int(which[np.nanargmin(among)]), int(which[np.nanargmax(among)])}
        for codes in labelled if not ends else []:
            firsts = np.unique(codes[which], return_index=True)[1]
            rows.update(which[firsts[:MAX_CATEGORIES]].tolist())
    return part_of(log, np.array(sorted(rows)))


def _joined(parts: list[Log], groups: list[int] | None) -> Log:
    """One log, in which runs go on only from part to part of the same group."""
    first, columns, runs = parts[0], parts[0].columns, dict[Any, int]()
    episodes = []
    for part, group in zip(parts, groups or range(len(parts)), strict=True):
        columns = columns.with_categories_of(part.columns)
        labels = part.episode_labels.tolist()
        codes = [runs.setdefault((group, label), len(runs)) for label in labels]
        episodes.append(np.array(codes)[part.episode])
    unchanged = _per_row(first)[2:]  # all but the time and the state
    return first.changed(
        time=np.concatenate([first.timebase.convert(part.time, part.timebase) for part in parts]),
        state=np.concatenate([columns.aligned(part.state, part.columns) for part in parts]),
        **{name: np.concatenate([getattr(part, name) for part in parts]) for name in unchanged},
        episode=np.concatenate(episodes),
        episode_labels=np.arange(len(runs)),
        columns=columns,
        is_excerpt=True,
    )
