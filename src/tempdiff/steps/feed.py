"""The one way from rows to steps."""

from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from ..errors import LogError
from ..logs.blanks import has_blanks
from ..logs.chunks import Chunks
from ..logs.columns import Columns
from ..logs.log import Log
from .buffer import BLOCK_ROWS, RowBuffer
from .filling import FilledChunks, Filler, count_blanks, fit_filler, with_filled_sample
from .interpolation import Interpolation, choose_interpolation
from .past.filter import Filter
from .records import Rows, Steps
from .runs import OpenRuns
from .stepper import Stepper
from .survey import Survey
from .target import Target

_PIECES, _FILTERED_ROWS = 16, 4096


@dataclass
class Feed:
    """Rows wait in the `buffer`, pass the `filler` and the `filter`, and then the `stepper`.

    It goes on as rows are added to the buffer. One that is opened on a `source` can also read it
    from the start, again and again.
    """

    target: Target
    buffer: RowBuffer
    stepper: Stepper
    survey: Survey
    filter: Filter | None = None
    filtered_runs: OpenRuns = field(default_factory=dict)
    source: FilledChunks | None = None
    filler: Filler | None = None  # a checkpoint of format 1 has none
    filled_runs: OpenRuns | None = None  # kept from the first blank on
    filled_cells: int = 0

    @classmethod
    def open(
        cls,
        source: Chunks,
        target: Target,
        step: float = 0.0,
        filter: Filter | None = None,
        interpolation: Interpolation | None = None,
        with_actions: bool = False,
    ) -> "Feed":
        source = with_filled_sample(source)
        log = source.sample.log
        interpolation = interpolation or choose_interpolation(log, target.discount_rate)
        stepper = Stepper(target.step_discount, interpolation, step)
        columns = (filter or log).columns
        survey = Survey.empty(len(columns.state), columns.labelled)
        buffer = RowBuffer.like(log, with_actions)
        return cls(target, buffer, stepper, survey, filter, {}, source, source.filler)

    @property
    def columns(self) -> Columns:
        return (self.filter or self.buffer).columns

    @property
    def has_block(self) -> bool:
        return self.buffer.waiting >= self.block_rows

    def blocks(self, patience: int | None = None) -> Iterator[Steps]:
        """The steps of each full block of waiting rows. For `patience`, see `Stepper.feed`."""
        while self.has_block:
            yield self.advance(self.block_rows, patience)

    def advance(self, count: int, patience: int | None) -> Steps:
        """The steps that the next `count` rows complete."""
        return self._surveyed(self._take(count), patience)

    def ahead(self, count: int | None = None) -> Log:
        """The buffer's `warm_up`, with its blanks filled as they will be."""
        log = self.buffer.warm_up(count)
        if not has_blanks(log.state):
            return log
        self._prepare_to_fill(len(log))
        return log.changed(
            state=self._filled(self.buffer.peek(len(log)), copy(self.filled_runs)).state
        )

    def pieces(self, blocks: Iterator[Steps]) -> Iterator[Steps]:
        """Early blocks cut finer, so that no piece is a large share of what came before."""
        for steps in blocks:
            yield from steps.split(-(-_PIECES * len(steps) // max(self.survey.steps, 1)))

    def drain(self, patience: int | None = None) -> Iterator[Steps]:
        """The steps of all the waiting rows. A patience of 0 stops every open run there."""
        if self.buffer.waiting:
            yield self.advance(self.buffer.waiting, patience)
        elif self.stepper.carried:
            yield self._surveyed(self.stepper.carried[:0], patience)

    def read_gaps_as(self, interpolation: Interpolation) -> None:
        """From here on, also in the runs that are open."""
        self.stepper.interpolation = interpolation
        self.stepper.carried_limits = np.full(self.stepper.backlog, interpolation.max_gap)

    def branch(self) -> "Feed":
        """A copy that can be drained, while this one waits for more rows."""
        self.buffer.compact()
        return replace(
            self,
            buffer=replace(self.buffer, parts=self.buffer.parts.copy()),
            stepper=copy(self.stepper),
            survey=deepcopy(self.survey),
            filtered_runs=self.filtered_runs.copy(),
            filled_runs=copy(self.filled_runs),
        )

    def read(self) -> Iterator[Steps]:
        """The source from its start, a block at a time. The counts start afresh too."""
        source = self.opened_on()
        vars(self).update(vars(self._reopened(source)))
        for chunk in source:
            self.buffer.add_log(chunk)
            if not self._takes_one_block:
                yield from self.blocks()
        yield from self.drain(patience=0)
        self.require_steps()

    def filtered_rows(self) -> Iterator[Rows]:
        """The source's rows from its start, a block at a time, as the stepper would get them."""
        feed = self._reopened(self.opened_on())
        for chunk in self.opened_on():
            feed.buffer.add_log(chunk)
            while count := min(feed.buffer.waiting, _FILTERED_ROWS):
                yield feed._take(count)

    def collect(self) -> Steps:
        """All the source's steps."""
        return Steps.join([s if self._takes_one_block else s.compact() for s in self.read()])

    def sample(self) -> Steps:
        """The steps of the source's sample, which is all of a log that is not long."""
        sample = self.opened_on().sample
        return (self if sample.is_whole else self._reopened(Chunks.whole(sample.log))).collect()

    def require_steps(self) -> None:
        if self.survey.duration == 0:
            raise LogError(
                "no two rows are joined by a step that takes time: check max_gap (--max-gap)"
            )

    @property
    def block_rows(self) -> int:
        """A block outweighs the rows that are carried over, which keeps the work linear."""
        return max(BLOCK_ROWS, 4 * self.stepper.backlog)

    @property
    def _takes_one_block(self) -> bool:
        """Blocks would save no memory if every row makes a step, and all the steps are kept."""
        return self.opened_on().sample.is_whole and not self.stepper.length

    def opened_on(self) -> Chunks:
        assert self.source is not None, "only a feed with a source can be read again"
        return self.source

    def _reopened(self, source: Chunks) -> "Feed":
        stepper, with_actions = self.stepper, self.buffer.with_actions
        return self.open(
            source, self.target, stepper.length, self.filter, stepper.interpolation, with_actions
        )

    def _prepare_to_fill(self, count: int) -> None:
        """Until the first blank, the rows that the stepper carries serve as each run's past.

        Filtered ones cannot, so with a filter the past is kept if there may yet be a blank.
        """
        if self.filled_runs is not None:
            return
        if self.buffer.has_blanks(count) or (self.filter and not self._is_complete):
            self.filler = self.filler or fit_filler(self.buffer.warm_up(count))
            self.filled_runs = {}
            if self.stepper.carried and not self.filter:
                self._filled(self.stepper.carried, self.filled_runs)

    @property
    def _is_complete(self) -> bool:
        return (
            self.source is not None and self.source.sample.is_whole and not self.source.filled_cells
        )

    def _filled(self, rows: Rows, runs: OpenRuns | None) -> Rows:
        return rows if runs is None or self.filler is None else self.filler.apply(rows, runs)

    def _take(self, count: int) -> Rows:
        self._prepare_to_fill(count)
        rows = self.buffer.take(count)
        if self.filled_runs is not None:
            self.filled_cells += count_blanks(rows)
            rows = self._filled(rows, self.filled_runs)
        if self.filter:
            return self.filter.apply(rows, self.filtered_runs, self.buffer.timebase.start)
        return rows

    def _surveyed(self, rows: Rows, patience: int | None) -> Steps:
        steps = self.stepper.feed(rows, patience)
        self.survey.observe(rows, steps)
        return steps
