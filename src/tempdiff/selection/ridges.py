"""The few directions along which V can vary, where those are not columns.

They are those that the reward, payoffs and endings depend on, and those that drive the moves
along any of them. Each step is a fresh test of these, whereas a return takes a horizon.
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from ..estimation.echo import shows_motion, solve
from ..steps import Steps
from .cross_validation import CrossValidation
from .dictionary import DEGREES, Dictionary, Ridges
from .pursuit import Curves

MOST_RIDGES = 6
_FEWEST_STEPS, _MOST_STEPS, _MOST_NUMBERS = 12_000, 100_000, 25_000_000
_AMPLE, _ENOUGH = 1500, 50  # steps for each column
_BLOCKS, _SIGNIFICANT = 16, 2.0  # that are held out; standard errors
_FLEETING = 1.0  # the variance of a move, over that of its coordinate: 2 for white noise
WORTHWHILE, _BEYOND_COLUMNS = 0.02, 0.05  # of the variance that is explained


def ridges(validation: CrossValidation, screened: list[int], rival: Dictionary) -> Ridges:
    """None, unless they explain more than the `rival` features do.

    A direction may have a small part in every column, so all are searched if the log allows.
    """
    sample, columns = validation.sample, validation.sample.numeric
    most = np.clip(_AMPLE * len(columns), _FEWEST_STEPS, _MOST_STEPS)
    if validation.steps.rows.payoff.any():  # few steps show one
        most = _MOST_STEPS
    some = validation.folded.sample(min(int(most), _MOST_NUMBERS // len(columns)))
    columns = columns if len(some) >= _ENOUGH * len(columns) else screened
    none = Ridges.none(sample.dimension)
    if not 2 <= len(columns) <= len(some) / _ENOUGH:
        return none
    # Every fourth block is held out, and they come last.
    held = np.arange(len(some)) * 4 * _BLOCKS // len(some) % 4 == 2
    steps = validation.steps.take(np.concatenate([some[~held], some[held]]))
    states = sample.standardise(steps.state)[:, columns]
    frame = _whitening(states)
    moves = ((steps.next_state - steps.state) / sample.scale)[:, columns] @ frame
    search = _Search(states @ frame, int(np.count_nonzero(~held)))

    axes = np.zeros((frame.shape[1], 0))
    found: list[_Found] = []
    waiting = _earnings(steps, moves)
    earnings = len(waiting)
    while waiting and axes.shape[1] < MOST_RIDGES:
        outcomes, hints = waiting.pop(0)
        more, result = search.extend(axes, outcomes, hints)
        # Sensor noise foretells the next move too, since it is taken back. But it does not last.
        if len(found) >= earnings and np.any(
            np.var(moves @ more[:, axes.shape[1] :], 0) > _FLEETING
        ):
            continue
        waiting += [(moves @ axis, axes[:, :0]) for axis in more.T[axes.shape[1] :]]
        axes = more
        found.append(result)
    if not axes.size or not search.beats(rival, steps.state, found):
        return none
    directions = np.zeros((sample.dimension, axes.shape[1]))
    directions[columns] = frame @ axes
    return Ridges(directions, np.concatenate([each.axis_errors for each in found]))


class _Found(NamedTuple):
    outcomes: Floats
    errors: Floats  # at the rows that are held out
    axis_errors: Floats


class _Search(NamedTuple):
    states: Floats  # whitened
    seen: int  # the rows after these are held out

    def extend(self, axes: Floats, outcomes: Floats, hints: Floats) -> tuple[Floats, _Found]:
        """These axes, and any more that the outcomes need."""
        (seen, unseen), fixed = np.split(self.states, [self.seen]), axes.shape[1]
        fit, held = Curves.of(seen, outcomes[: self.seen], axes), outcomes[self.seen :]
        errors = held - fit(unseen)
        while fit.axes.shape[1] < MOST_RIDGES and errors.var() > WORTHWHILE * held.var():
            more = fit.extended(hints).turned(fixed)
            fewer = held - more(unseen)
            if not _is_better(fewer, errors, held, WORTHWHILE):
                break
            fit, errors = more, fewer
        if fit.axes.shape[1] == fixed:
            return axes, _Found(outcomes, errors, np.empty(0))
        fit = Curves.of(self.states, outcomes, fit.axes).turned(fixed)
        return fit.axes, _Found(outcomes, errors, fit.errors(fixed))

    def beats(self, rival: Dictionary, states: Floats, found: list[_Found]) -> bool:
        """Whether, for some outcome, regressions on none, some and all of the features do worse."""
        seen, unseen = np.split(rival.features(states), [self.seen])
        outcomes, held = np.split(np.array([each.outcomes for each in found]).T, [self.seen])
        products, sums, errors = seen.T @ seen, seen.T @ outcomes, []
        for names in (*(DEGREES[:degree] for degree in range(3)), rival.groups):
            used = np.concatenate([[0], *(rival.groups[n] for n in names if n in rival.groups)])
            errors.append(held - unseen[:, used] @ solve(products[np.ix_(used, used)], sums[used]))
        return any(
            all(_is_better(each.errors, e[:, k], held[:, k], _BEYOND_COLUMNS) for e in errors)
            for k, each in enumerate(found)
        )


def _is_better(errors: Floats, others: Floats, outcomes: Floats, share: float) -> bool:
    """Beyond chance, and by this share of the variance that it explains."""
    gains = np.array([block.mean() for block in np.array_split(others**2 - errors**2, _BLOCKS)])
    chance = _SIGNIFICANT * gains.std(ddof=1) / math.sqrt(_BLOCKS)
    return bool(gains.mean() > max(chance, share * (outcomes.var() - np.mean(errors**2))))


def _earnings(steps: Steps, moves: Floats) -> list[tuple[Floats, Floats]]:
    """The reward, lumps and endings that vary, each with hints of its directions."""
    rates, none = steps.rows.reward, np.zeros((moves.shape[1], 0))
    changes = np.abs(rates[steps.last_row] - rates[steps.first_row])
    moving = shows_motion(steps)
    outcomes = [
        (rates[steps.first_row], _moving_space(moves[moving], changes[moving])),
        (steps.reward * steps.rows.payoff.any(), none),
        (steps.ended.astype(np.float64), none),
    ]
    return [(each, hints) for each, hints in outcomes if np.ptp(each)]


def _moving_space(moves: Floats, changes: Floats) -> Floats:
    """The directions in which the state moves further, beyond chance, when the reward does."""
    if not (changes.any() and moves.any()):
        return np.zeros((moves.shape[1], 0))
    whitening = _whitening(moves)
    weights = changes / changes.sum() - 1 / len(changes)
    products = whitening.T @ (moves.T @ (weights[:, None] * moves)) @ whitening
    strength, directions = np.linalg.eigh(products)
    chance = (2 * math.sqrt(moves.shape[1]) + 3) * np.linalg.norm(weights)
    return np.linalg.qr(whitening @ directions[:, strength > chance][:, -MOST_RIDGES:])[0]


def _whitening(rows: Floats) -> Floats:
    spread, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    kept = spread > 1e-8 * spread[-1]
    return np.asarray(directions[:, kept] / np.sqrt(spread[kept]))
