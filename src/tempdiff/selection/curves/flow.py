"""A flexible fit of some curves by the recursion, with its knots and its penalty."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from ...estimation import FoldedSteps
from ...estimation.recursion import Jumping, Recursion
from ...steps import Steps
from ..cross_validation import CrossValidation

MOST_KNOTS, _FEWEST_WITH_ENDINGS, _FEWEST_IRREGULAR, _FEWEST = 64, 32, 16, 4
_OVERLAP, _FEWEST_STARTS = 16, 4000  # long jumps that start closer than this say much the same
_ESCAPED, _ROOM = 0.01, 0.25  # the share of the heights that may be so far outside their range
_MOST_RAISES, _REFINED = 12, 4


def knots(steps: Steps, span: float, most: int = MOST_KNOTS) -> Floats:
    """Even times from 0 to the `span` or just past it. On a regular log, rows fall on them.

    They are closer than the rows only if runs end between those, as when each is one long span.
    """
    durations, last = (
        steps.duration[(steps.duration > 0) & ~steps.ended],
        steps.duration[steps.ended],
    )
    period = float(np.median(durations)) if len(durations) else math.inf
    fewest = _FEWEST_WITH_ENDINGS if len(last) and not are_about(last, period) else _FEWEST
    if are_about(durations, period) and period < _FEWEST * span:
        spacing = period * math.ceil(span / period / most - 1e-6)
        spacing /= math.ceil(fewest * spacing / span) if fewest > _FEWEST else 1
        return spacing * np.arange(max(math.ceil(span / spacing - 1e-6), _FEWEST) + 1.0)
    count = np.clip(span / steps.duration.mean(), max(fewest, _FEWEST_IRREGULAR), most)
    return np.linspace(0, span, int(count) + 1)


def are_about(durations: Floats, period: float) -> bool:
    return bool(2 * np.count_nonzero(np.abs(durations / period - 1) < 1e-3) > len(durations))


class Early(NamedTuple):
    """Finer `times` for the first few knots of a curve, and those of them that are kept."""

    times: Floats
    kept: Ints

    @classmethod
    def of(cls, steps: Steps, coarse: Floats, most_steps: float) -> "Early | None":
        """None unless the `coarse` knots are more than this many steps apart."""
        if coarse[1] <= most_steps * steps.duration.mean():
            return None
        times = knots(steps, coarse[_REFINED])
        kept = np.unique(np.geomspace(1, len(times) - 1, 12).round().astype(np.int64))
        return cls(times, np.append(0, kept[times[kept] < 0.9 * coarse[_REFINED]]))

    def joined(self, fine: Floats, coarse: Floats) -> Floats:
        return np.concatenate([fine[..., self.kept], coarse[..., _REFINED:]], axis=-1)


@dataclass(frozen=True)
class Flow:
    """Curves are (fits, features, outputs, times), without each fold and last with all."""

    jumping: Jumping
    validation: CrossValidation
    pull: Floats  # on each coefficient of a regression, for each row
    probes: Floats  # the features at some states
    limits: Floats  # the least and the most that the curves should reach: (2, outputs)

    @cached_property
    def starts(self) -> FoldedSteps:
        folded, length = self.validation.folded, min(self.jumping.length, self.jumping.times[-1])
        return folded.spread(
            max(int(_OVERLAP * folded.steps.duration.sum() / length), _FEWEST_STARTS)
        )

    @cached_property
    def recursion(self) -> Recursion:
        return Recursion.of(self.jumping, self.starts, self.validation.workers)

    @property
    def curves(self) -> Floats:
        return self._steady[0]

    def moved_by(self, shift: Floats) -> Floats:
        """What a `shift` of b would add to the curves."""
        return self._steady[1](shift)

    def lagged(self) -> Floats:
        """Those of the true state, by a lagged z, and then one plain jump from the reading."""
        true = replace(self, jumping=replace(self.jumping, lagged=True)).curves
        return self.recursion.regressed(true, self._pull)

    def jumping_by(self, length: float) -> "Flow":
        return replace(self, jumping=replace(self.jumping, length=length))

    @property
    def _pull(self) -> Floats:
        """It is paid at every jump, and so is less if those are many."""
        share = min(1.0, 4 * self.jumping.length / self.jumping.times[-1])
        return np.asarray(share * self.recursion.gram[-1, 0, 0] * self.pull)

    @cached_property
    def _steady(self) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Jumps that end where few start can make the recursion grow. A firmer pull stops that."""
        low, high = self.limits + _ROOM * np.outer([-1, 1], np.ptp(self.limits, axis=0))
        for raises in range(_MOST_RAISES):
            solve = self.recursion.solver(10.0**raises * self._pull)
            with np.errstate(over="ignore", invalid="ignore"):
                curves = solve(self.recursion.outcomes)
                heights = np.einsum("pn,fno->fpo", self.probes, curves[..., -1])
            inside = (low <= heights) & (heights <= high)
            if inside.mean(axis=(1, 2)).min() >= 1 - _ESCAPED:
                break
        return curves, solve
