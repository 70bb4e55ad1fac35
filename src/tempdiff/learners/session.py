"""Learning once its choices are fixed: rows to steps, steps to an algorithm, and out comes V."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats
from ..cluster import Workers
from ..errors import LogError
from ..logs.categories import code_of
from ..moments import Equation
from ..moments.endless import CHANCE_NOTICED
from ..steps import Rows, Stepper, Steps
from ..value import Facts, ValueFunction
from ..value.support import Support, Survey
from .algorithm import Algorithm
from .inbox import Inbox

BLOCK_ROWS = 16384
STEPLESS = ("alone in its run", "terminal, with no run leading to it")
_PIECES = 16


@dataclass
class Session:
    stepper: Stepper
    algorithm: Algorithm
    survey: Survey
    method: str
    basis: str
    unused_columns: dict[str, str]
    # What a warm-up saw, if the basis was placed on one.
    categories: dict[str, tuple[str, ...]] | None = None
    warm_up_range: Floats | None = None
    steps: int = 0
    runs_begun: int = 0
    duration: float = 0.0
    endings: int = 0
    terminal_rows: int = 0
    earns: bool = False  # whether any step that goes on has a reward

    @property
    def block_rows(self) -> int:
        """A block outweighs the rows that are carried over, which keeps the work linear."""
        return max(BLOCK_ROWS, 4 * self.stepper.backlog)

    def learn_full_blocks(self, inbox: Inbox, workers: Workers) -> None:
        def blocks() -> Iterator[Rows]:
            while inbox.waiting >= self.block_rows:
                yield inbox.take(self.block_rows)

        if inbox.waiting >= self.block_rows:
            self.algorithm.learn(self._pieces(blocks(), self.algorithm.patience), workers)

    def finished(self, inbox: Inbox, workers: Workers) -> "Session":
        """A copy that has also learned the waiting rows, as if every open run stopped there."""
        copy = deepcopy(self)
        rest = inbox.peek(inbox.waiting) if inbox.waiting else self._no_rows()
        copy.algorithm.learn(copy._pieces([rest], patience=0), workers)
        return copy

    def value(self, inbox: Inbox) -> ValueFunction:
        equation, stepper = self.algorithm.equation, self.stepper
        if self.duration == 0:
            raise LogError(
                "no two rows are joined by a step that takes time: check max_gap (--max-gap)"
            )
        require_endings(equation, self.endings)
        trap = self.algorithm.trap() if equation.endless else None
        coefficients = trap.coefficients if trap else self.algorithm.solution().copy()
        mean, deviations = None, None if trap else self.algorithm.deviations()
        if equation.average:
            mean, centre = float(coefficients[0]), self.algorithm.mean_features()[1:]
            coefficients[0] = -centre @ coefficients[1:]
            if deviations is not None:
                deviations[0] = -centre @ deviations[1:]
        columns = replace(inbox.columns, categories=self._labels(inbox, left=True))
        value = ValueFunction(
            features=equation.features,
            coefficients=coefficients,
            discount_rate=stepper.discount_rate,
            columns=columns,
            timebase=inbox.timebase,
            reading=stepper.reading,
            support=Support.of(self.survey, columns),
            facts=self._facts(inbox),
            mean=mean,
            deviations=deviations,
            # Without a running reward, a state that only may be trapped still has a value.
            never_ending=trap.chance / (CHANCE_NOTICED if self.earns else 0.999) if trap else None,
        )
        return value.surveyed(self.survey.states)

    def _labels(self, inbox: Inbox, left: bool) -> dict[str, tuple[str, ...]]:
        """The categories that have features, and that a step has left or has only reached."""
        columns = inbox.columns
        return {
            name: tuple(
                label
                for label in labels
                if self.survey.left.get((columns.state.index(name), code_of(label))) is left
            )
            for name, labels in (self.categories or columns.categories).items()
        }

    def _facts(self, inbox: Inbox) -> Facts:
        repeated = max(self.terminal_rows - self.endings, 0)
        alone = inbox.runs + self.stepper.outages - self.runs_begun - repeated
        stepless = dict(zip(STEPLESS, (alone, repeated), strict=True))
        beyond = 0.0
        if self.warm_up_range is not None:
            (low, high), states = self.warm_up_range, self.survey.states
            beyond = float(np.any((states < low) | (states > high), axis=1).mean())
        return Facts(
            method=self.method,
            basis=self.basis,
            rows=inbox.received,
            runs=inbox.runs - repeated,
            steps=self.steps,
            duration=self.duration,
            outages=self.stepper.outages,
            endings=self.endings,
            beyond_warm_up=beyond,
            dead_ends=sum(self._labels(inbox, left=False).values(), ()),
            left_out=inbox.left_out | {why: rows for why, rows in stepless.items() if rows > 0},
            unused_columns=self.unused_columns,
        )

    def _pieces(self, blocks: Iterable[Rows], patience: int | None) -> Iterator[Steps]:
        """Early blocks are cut finer, so that no piece is a large share of what came before."""
        for rows in blocks:
            if len(rows) + self.stepper.backlog:
                steps = self.stepper.feed(rows, patience)
                self.steps += len(steps)
                self.duration += float(steps.duration.sum())
                self.runs_begun += int(np.count_nonzero(steps.fresh))
                self.earns = self.earns or bool(np.any(steps.reward * steps.decay))
                self.survey.observe(rows, steps)
                self.terminal_rows += int(np.count_nonzero(rows.terminal))
                self.endings += int(np.count_nonzero(steps.decay == 0))
                yield from steps.split(-(-_PIECES * len(steps) // max(self.steps, 1)))

    def _no_rows(self) -> Rows:
        assert self.stepper.carried is not None, "an empty inbox has fed the stepper"
        return self.stepper.carried[:0]


def require_endings(equation: Equation, endings: int) -> None:
    if equation.endless and not endings:
        raise LogError(
            "the horizon is endless, but no run ends: mark the rows where runs end with "
            "terminal (--terminal), or use average_reward (tempdiff average)"
        )
