"""Which of many columns matter.

Picking the best-looking of many would fit the luck of every fold, held-out ones too. So a column
is picked only on evidence that chance would hardly give to any of them. Most of that comes from
how columns and rewards move together, of which each step is a fresh test.
"""

import math

import numpy as np

from ..arrays import Floats
from ..estimation.echo import regress, shows_motion
from .cross_validation import CrossValidation

_MOST_NUMBERS, _FEWEST_STEPS, _MOST_STEPS = 2_000_000, 4000, 40_000
_SHORT_BLOCKS, _MEMORIES_PER_BLOCK = 200, 2
_ROUNDS, _MOST_EXPLAINING = 3, 12
_CHANCE = 0.02  # about how often any useless column is picked in a round
_USUAL_SCORE = 1.4  # it would be 1, but all columns share the outcome, and so its chance patterns
_TOGETHER = 4.0  # standard deviations
_DENSE = 0.25


def screen(validation: CrossValidation, columns: list[int]) -> list[int]:
    """Those that matter, the clearest first. The rest follow in order if together they do."""
    evidence = _Evidence(validation, columns)
    picked: list[int] = []
    for _ in range(_ROUNDS):
        scores = evidence.scores(picked[:_MOST_EXPLAINING])
        scores[:, picked] = 0.0
        best, limit = scores.max(axis=0), 2 * math.log(scores.size / _CHANCE / 5)
        clear = np.argsort(-best, kind="stable")[: np.count_nonzero(best > limit)].tolist()
        picked += clear
        if not clear or len(picked) == len(columns):
            break
    rest = [k for k in range(len(columns)) if k not in picked]
    excess = np.sum(scores[:, rest] - _USUAL_SCORE, axis=1).max()
    together = excess > _TOGETHER * math.sqrt(2 * len(rest))
    # Where many matter, V may bend along a mixture, in which the rest have small parts.
    dense = len(picked) >= _DENSE * len(columns)
    return [columns[k] for k in picked + rest * bool(together or dense)]


class _Evidence:
    def __init__(self, validation: CrossValidation, columns: list[int]) -> None:
        most = int(np.clip(_MOST_NUMBERS // len(columns), _FEWEST_STEPS, _MOST_STEPS))
        steps, sample = validation.folded.thinned(most).steps, validation.sample

        def powers(states: Floats) -> Floats:
            """(2, n, columns): each column and its square."""
            standard = sample.standardise(states)[:, columns]
            return np.stack([standard, standard**2])

        rates, moving = steps.rows.reward, shows_motion(steps)
        change = (rates[steps.last_row] - rates[steps.first_row]) * moving
        self.events = np.column_stack([change, steps.ended, steps.rows.payoff[steps.last_row]])
        self.levels = powers(steps.state)
        self.moves = powers(steps.next_state) - self.levels

        rows, returns, _ = validation.known_returns
        if len(rows) < _SHORT_BLOCKS:
            rows, returns = validation.steps.first_row, validation.steps.reward
        stride = max(len(rows) // most, 1)
        self.returns = returns[::stride, None]
        self.at_returns = powers(validation.steps.rows.state[rows[::stride]])
        memories = validation.steps.duration.sum() / validation.folded.memory
        self.long_blocks = int(np.clip(memories / _MEMORIES_PER_BLOCK, 8, _SHORT_BLOCKS))

    def scores(self, picked: list[int]) -> Floats:
        """(tests, columns): squared scores against what the `picked` columns leave unexplained."""
        levels, moves, at_returns = (
            np.hstack([*each[..., picked]]) for each in (self.levels, self.moves, self.at_returns)
        )
        events = _unexplained(self.events, np.hstack([levels, moves]))
        driven = _unexplained(self.moves[0][:, picked], levels)
        returns = _unexplained(self.returns, at_returns)
        tests = [
            *(_scores(events[:, :1], each, _SHORT_BLOCKS) for each in self.moves),
            _scores(np.abs(events[:, :1]), np.abs(self.moves[0]), _SHORT_BLOCKS),
            *(_scores(np.hstack([events, driven]), each, _SHORT_BLOCKS) for each in self.levels),
            *(_scores(returns, each, self.long_blocks) for each in self.at_returns),
        ]
        return np.vstack(tests)


def _unexplained(outcomes: Floats, inputs: Floats) -> Floats:
    design = np.column_stack([np.ones(len(inputs)), inputs])
    left = outcomes - design @ regress(design, outcomes)
    return np.asarray(left * (left.std(axis=0) > 1e-6 * np.abs(outcomes).max(axis=0)))


def _scores(outcomes: Floats, inputs: Floats, blocks: int) -> Floats:
    """(outcomes, inputs): each covariance squared, over its variance among consecutive blocks."""
    blocks = min(blocks, len(inputs))
    whole = len(inputs) // blocks * blocks
    left = (outcomes - outcomes.mean(axis=0))[:whole].reshape(blocks, -1, outcomes.shape[1])
    sums = left.swapaxes(1, 2) @ inputs[:whole].reshape(blocks, -1, inputs.shape[1])
    sums -= left.sum(axis=1)[..., None] * inputs.mean(axis=0)
    return np.asarray(sums.sum(axis=0) ** 2 / (np.sum(sums**2, axis=0) + 1e-300))
