"""Mean lives from a table with one span a unit, some of them cut short.

Such a unit has aged by its cut, though its state has not changed, so V cannot be its own tail.
The tail is what other units showed at the same multiple of their mean lives, as in the regression
of Buckley and James.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Bools, Floats
from ..estimation import Estimate
from .candidates import Candidate
from .cross_validation import CrossValidation
from .log_link import LogLink
from .tuning import CENSORED, FEW_EVENTS

_ROUNDS, _LAST_ENDINGS = 5, 0.2  # the share of the endings whose hazard goes on beyond them all
LEAST_WATCHED = 0.2  # a smaller chance gives too much weight to the few that are left
_LEAST_SEEN = 0.25
_FEWEST_LIVES = 8  # distinct ones, to show the hazard's shape
_AGEING = 2.5  # standard errors


def has_cut_spans(validation: CrossValidation) -> bool:
    """Whether each run is one span in one state, and enough end to show the hazard's shape."""
    steps = validation.steps
    return bool(
        steps.fresh.all()
        and FEW_EVENTS <= steps.ended.sum() < len(steps)
        and len(np.unique(steps.duration[steps.ended])) >= _FEWEST_LIVES
        and np.array_equal(steps.state, steps.next_state)
    )


def is_life_table(validation: CrossValidation) -> bool:
    rows = validation.steps.rows
    is_a_life = validation.target.endless and not (np.ptp(rows.reward) or rows.payoff.any())
    return is_a_life and validation.share_unseen > CENSORED and has_cut_spans(validation)


def still_watched(watched: Floats, ended: Bools, times: Floats) -> Floats:
    """For each time, the chance of no cut by the one before it, by Kaplan and Meier."""
    knot = np.searchsorted(times, watched)
    leaving, cut = (np.bincount(knot, each, len(times) + 1) for each in (None, ~ended))
    kept = np.cumprod(1 - cut / np.maximum(leaving[::-1].cumsum()[::-1], 1))
    return np.append(1.0, kept[: len(times) - 1])


def shows_ageing(ages: Floats, ended: Bools) -> bool:
    """The score test of a constant hazard against Weibull's. `ages` are in mean lives."""
    logarithms = np.log(np.maximum(ages, 1e-9))
    exposure = ages * ended.sum() / ages.sum()
    center = exposure @ (logarithms - 1) / ended.sum()
    scores = ended * (logarithms - center) - exposure * (logarithms - 1 - center)
    return bool(abs(scores.sum()) > _AGEING * np.linalg.norm(scores))


def mean_lives(
    link: LogLink, ended: Bools, candidates: Sequence[Candidate], caution: float
) -> tuple[Estimate, LogLink]:
    """Their logarithms, and the `link` with its lives completed. The first candidate leads."""
    watched, count = link.outcomes.value, len(link.outcomes.fits)

    def completed(means: Floats) -> LogLink:
        left, beyond = _life_left(watched / means, ended)
        lives = np.tile(watched + means * left, (count, 1))
        return replace(link, outcomes=Estimate(lives, (means * beyond,)))

    link = completed(np.ones(len(watched)))
    for _ in range(_ROUNDS):
        link = completed(link.held_out(link.solve(candidates[0])))
    link = completed(link.held_out(link.blend(candidates, caution)))
    fit = link.blend(candidates, caution)
    # The tails were the fit's own, so an error in it comes back through them.
    moves = (fit.fits - fit.value) / max(np.sqrt(ended.mean()), _LEAST_SEEN)
    return Estimate(fit.value + moves, fit.bias_terms), link


def _life_left(ages: Floats, ended: Bools) -> tuple[Floats, Floats]:
    """The mean at each cut, by Kaplan and Meier, and the part of it that is past the oldest age."""
    order = np.argsort(ages, kind="stable")
    ages, ended = ages[order], ended[order]
    going = np.cumprod(1 - ended / np.arange(len(ages), 0, -1))
    late = np.quantile(ages[ended], 1 - _LAST_ENDINGS, method="lower")
    past = going[-1] * np.maximum(ages - late, 0).sum() / np.count_nonzero(ended & (ages >= late))
    areas = np.append(going[:-1] * np.diff(ages), past)[::-1].cumsum()[::-1]
    left, beyond = np.empty((2, len(ages)))
    left[order], beyond[order] = (x * ~ended / np.maximum(going, 1e-300) for x in (areas, past))
    return left, beyond
