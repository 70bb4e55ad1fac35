"""Learning once its choices are fixed: rows to steps, steps to an algorithm, and out comes V."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass

from ..errors import LogError
from ..steps import Rows, Stepper, Steps
from ..value import Facts, ValueFunction
from .algorithm import Algorithm
from .inbox import Inbox

BLOCK_ROWS = 16384
_PIECES = 16


@dataclass
class Session:
    stepper: Stepper
    algorithm: Algorithm
    method: str
    basis: str
    unused_columns: dict[str, str]
    steps: int = 0
    duration: float = 0.0
    endings: int = 0

    @property
    def block_rows(self) -> int:
        """A block outweighs the rows that are carried over, which keeps the work linear."""
        return max(BLOCK_ROWS, 4 * self.stepper.backlog)

    def learn_full_blocks(self, inbox: Inbox, threads: int | None) -> None:
        def blocks() -> Iterator[Rows]:
            while inbox.waiting >= self.block_rows:
                yield inbox.take(self.block_rows)

        if inbox.waiting >= self.block_rows:
            self.algorithm.learn(self._pieces(blocks(), self.algorithm.patience), threads)

    def finished(self, inbox: Inbox, threads: int | None) -> "Session":
        """A copy that has also learned the waiting rows, as if every open run stopped there."""
        copy = deepcopy(self)
        rest = inbox.peek(inbox.waiting) if inbox.waiting else self._no_rows()
        copy.algorithm.learn(copy._pieces([rest], patience=0), threads)
        return copy

    def value(self, inbox: Inbox) -> ValueFunction:
        equation, stepper = self.algorithm.equation, self.stepper
        if self.duration == 0:
            raise LogError(
                "no two rows are joined by a step that takes time: check max_gap (--max-gap)"
            )
        if stepper.discount_rate == 0 and not equation.average and not self.endings:
            raise LogError(
                "the horizon is endless, but no run ends: mark the rows where runs end with "
                "terminal (--terminal), or use average_reward (tempdiff average)"
            )
        coefficients, mean = self.algorithm.solution().copy(), None
        if equation.average:
            mean = float(coefficients[0])
            coefficients[0] = -self.algorithm.mean_features()[1:] @ coefficients[1:]
        facts = Facts(
            *(self.method, self.basis, inbox.received, inbox.runs, self.steps, self.duration),
            *(stepper.outages, dict(inbox.left_out), self.unused_columns),
        )
        return ValueFunction(
            equation.features,
            coefficients,
            stepper.discount_rate,
            inbox.columns,
            inbox.timebase,
            stepper.reading,
            facts,
            mean,
        )

    def _pieces(self, blocks: Iterable[Rows], patience: int | None) -> Iterator[Steps]:
        """Early blocks are cut finer, so that no piece is a large share of what came before."""
        for rows in blocks:
            if len(rows) + self.stepper.backlog:
                steps = self.stepper.feed(rows, patience)
                self.steps += len(steps)
                self.duration += float(steps.duration.sum())
                self.endings += int(rows.terminal.sum())
                yield from steps.split(-(-_PIECES * len(steps) // max(self.steps, 1)))

    def _no_rows(self) -> Rows:
        assert self.stepper.carried is not None, "an empty inbox has fed the stepper"
        return self.stepper.carried[:0]
