"""Linear forecasts on a design, with or without a log link, and with cut returns completed."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ...arrays import Bools, Floats
from ...estimation import Estimate
from ...steps.outcomes import complete
from ..losses import shares_in_ratio
from .cases import Cases
from .design import Design
from .shrinking import OFF, Shrinking

_PENALTIES, _PILOT = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0, OFF), 3e-3
_MOST_ROUNDS, _LONGEST_STRIDE, _SETTLED = 20, 2.0, 1e-4
_CENSORED = 0.03  # the share of the returns that is unseen
_CALM = 1.0  # of the usual liveliness: rows that are calmer than this weigh much the same


@dataclass(frozen=True)
class Regression:
    """`inputs` has the design's features at each of the cases' rows, and at their cuts.

    With a `power`, φᵀc is the logarithm of V, and a return's variance grows as V to that power.
    """

    cases: Cases
    design: Design
    inputs: Floats
    power: int
    is_endless: bool

    @cached_property
    def at_start(self) -> Floats:
        return self.inputs[self.cases.returns.rows]

    @cached_property
    def ceiling(self) -> float | None:
        returns = self.cases.returns
        most = np.max(returns.seen / np.maximum(1 - returns.unseen, 0.5))
        return float(np.log(2 * most)) if self.power else None

    def mean(self, index: Floats) -> Floats:
        if self.ceiling is None:
            return index
        return np.asarray(np.exp(np.clip(index, self.ceiling - 60, self.ceiling)))

    def weights(self, mean: Floats) -> Floats:
        """Of errors in the index, so that each has about the same variance."""
        weights = self.cases.weights * (mean ** (2 - self.power) if self.power else self._calm)
        return np.asarray(weights / weights.mean())

    @cached_property
    def _calm(self) -> Floats:
        if not len(self.design.gaps):
            return np.ones(len(self.at_start))
        lively = np.mean(self.at_start[:, self.design.gaps] ** 2, axis=1)
        return np.asarray(1 / np.sqrt(lively + _CALM))

    def pilot(self) -> tuple[Floats, Floats]:
        """A first fit, and the returns with its V as their tails.

        It starts as if each cut return would have gone on as it began, and then supplies its own
        tails once or so. Their fixed point is not safe: where runs are cut at like ages, a V that
        grows as e^{age / horizon} fits any log.
        """
        returns, fit = self.cases.returns, self.design.anchor.copy()
        watched = np.maximum(1 - returns.unseen, 0.5 if self.is_endless else 1e-9)
        if self.power:
            fit[0] += np.log(returns.seen.sum() / (watched @ np.exp(self.at_start @ fit)))
        fit = self._newton(fit, returns.seen / watched, watched)
        for _ in range(1 + 2 * self.is_endless if returns.unseen.mean() > _CENSORED else 0):
            fit = self._newton(fit, self._completed(fit), 1.0)
        return fit, self._completed(fit)

    def _newton(self, fit: Floats, outcomes: Floats, watched: Floats | float) -> Floats:
        phi, pull = self.at_start, self._pull(_PILOT, True, True) * len(outcomes)
        for _ in range(_MOST_ROUNDS if self.power else 1):
            mean = self.mean(phi @ fit)
            weights = watched * self.weights(mean)
            errors = (outcomes - mean) / (mean if self.power else 1.0)
            rooted = phi * np.sqrt(weights)[:, None]
            score = (weights * errors) @ phi - pull * (fit - self.design.anchor)
            stride = np.linalg.solve(rooted.T @ rooted + np.diag(pull), score)
            longest = np.abs(phi @ stride).max() / _LONGEST_STRIDE if self.power else 1.0
            fit = fit + stride / max(longest, 1.0)
            if stride @ score < _SETTLED * len(phi):
                break
        return fit

    def _completed(self, fit: Floats) -> Floats:
        """With no discount, nothing would check a tail, and so the fit only ranks the states."""
        returns, means = self.cases.returns, self.mean(self.inputs @ fit)
        mean, tail = means[returns.rows], means[returns.cut]
        if self.is_endless and returns.unseen.any():
            outcomes = complete(returns, mean[:, None], tail[:, None])
            if outcomes is not None:
                return np.maximum(outcomes.mean, returns.seen) if self.power else outcomes.mean
        return returns.seen + returns.unseen * tail

    def blend(self, pilot: Floats, outcomes: Floats) -> tuple[Estimate, float]:
        """Of many penalties, each one Newton step from the pilot, and the share that use levels."""
        design, phi, folds = self.design, self.at_start, self.cases.folds
        mean = self.mean(phi @ pilot)
        working = phi @ (pilot - design.anchor) + (outcomes - mean) / (mean if self.power else 1)
        sums = Shrinking.of(phi, working[:, None], self.weights(mean), folds)
        pulls, uses_levels = self.pulls(_PENALTIES)
        fits = np.array([sums.fits(pull, np.array([0]))[..., 0] for pull in pulls])
        shares = shares_in_ratio(sums.losses(fits, 0))
        estimate = Estimate.blended([Estimate(design.anchor + fit) for fit in fits], shares)
        return estimate, float(shares @ uses_levels)

    def pulls(self, penalties: tuple[float, ...]) -> tuple[Floats, Bools]:
        """Each candidate's, and whether its levels are free. With no anchor they always are."""
        groups = (self.design.gaps if self.design.anchor.any() else (), self.design.waves)
        on_levels, on_waves = ([True, False][: 1 + bool(len(each))] for each in groups)
        candidates = list(product(penalties, on_levels, on_waves))
        pulls = [self._pull(*each) for each in candidates]
        return np.array(pulls), np.array([levels for _, levels, _ in candidates])

    def _pull(self, penalty: float, levels: bool, waves: bool) -> Floats:
        """How hard each coefficient is pulled towards the anchor's, for each row."""
        design = self.design
        pull = np.append(1e-12, np.full(design.features.size - 1, penalty))
        if design.anchor.any():
            pull[1] = OFF
        for group, is_used in (
            (design.phases, False),
            (design.levels, levels),
            (design.waves, waves),
        ):
            if not is_used:
                pull[group] = OFF
        return pull
