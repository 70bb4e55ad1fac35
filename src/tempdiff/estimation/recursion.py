"""The nominal system run from zero, by one backward recursion over the times kh.

From each start, jump to a later row x′, after a time Δ. Then for each k in turn,

    (G + penalty) c_k = b_k + Σ_m C_m c_{k−m},    C_m = Σ z φ(x′)ᵀ hat_m(Δ/h),

where G = Σ zφᵀ, b_k = Σ z × what the jump itself showed of time kh, and hat_m is the weight of
linear interpolation. One step gives the paper's flow, and a jump past the last time is regression.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Features
from ..cluster import Workers
from ..steps import Steps
from ..steps.kernels import SLACK
from ..steps.paths import Jumps, Paths
from .accumulator import Accumulator, cross
from .equation import Equation, Terms
from .folds import FoldedSteps

Shown = Callable[[Jumps, Floats], Floats]  # (jumps, outputs, times): what they show of those times
_MANY_LAGS, _MANY_NUMBERS, _TAIL_SHAPES = 16, 2**16, 16


@dataclass(frozen=True)
class Recursion:
    """The sums without each fold, and last with all, along the first axis of each array."""

    gram: Floats
    outcomes: (
        Floats  # b: (fits, features, outputs, times), up to the time from which it stays as it is
    )
    knots: int
    lags: Ints  # the m of each link
    links: Floats  # C: (fits, features, lags, shapes)
    shapes: Floats | None  # from c to the coefficients of the few shapes that C has for φ(x′)

    @classmethod
    def of(cls, jumping: "Jumping", starts: FoldedSteps, workers: Workers) -> "Recursion":
        """Where jumps have many lengths, the curves from their ends are kept to a few shapes."""
        jumps, times, size = jumping.jumps(starts.steps), jumping.times, jumping.features.size
        # No jump shows anything new from one knot after its end.
        shown = min(int(jumps.duration.max() / times[1]) + 3, len(times))
        sums = _summed(replace(jumping, times=times[:shown]), starts, workers)
        gram, outcomes = -sums[..., :size], sums[..., size:].reshape(len(sums), size, -1, shown)

        whole, _, weights = _hats(jumps, times)
        lags = np.unique(whole[weights > 0])
        if not (len(lags) and jumping.goes_on):
            return cls(
                gram, outcomes, len(times), lags[:0], np.empty((*gram.shape[:2], 0, size)), None
            )
        basis = shapes = None
        if len(lags) > _MANY_LAGS and len(lags) * size**2 > _MANY_NUMBERS and size > _TAIL_SHAPES:
            basis, shapes = _tail_shapes(jumping, starts, workers)
        links = _summed(_Links(jumping, lags, basis), starts, workers)
        links = links.reshape(*gram.shape[:2], len(lags), -1)
        return cls(gram, outcomes, len(times), lags, links, shapes)

    def solver(self, pull: Floats) -> Callable[[Floats], Floats]:
        """From b to c. With a pull on each coefficient, it is solved once for all the times."""
        matrix, lags, links = self.gram + np.diag(pull), self.lags, self.links
        if len(lags) and lags[0] == 0:
            matrix -= links[:, :, 0] if self.shapes is None else links[:, :, 0] @ self.shapes
            lags, links = lags[1:], links[:, :, 1:]
        fits, size, _, width = links.shape
        onwards = solved(matrix, links.reshape(fits, size, -1))

        def solve(outcomes: Floats) -> Floats:
            curves = np.moveaxis(solved(matrix, outcomes), -1, 0)[self._held(outcomes)]
            if outcomes[..., 0].any():  # at time 0 there is no jump to take
                curves[0] = solved(self.gram + np.diag(pull), outcomes[..., 0])
            tails = np.zeros((fits, len(curves), width, outcomes.shape[2]))
            for k in range(1, len(curves)):
                if count := np.count_nonzero(lags < k):
                    earlier = tails[:, k - lags[:count]].reshape(fits, count * width, -1)
                    curves[k] += onwards[..., : count * width] @ earlier
                tails[:, k] = curves[k] if self.shapes is None else self.shapes @ curves[k]
            return np.moveaxis(curves, 0, -1)

        return solve

    def regressed(self, curves: Floats, pull: Floats) -> Floats:
        """One jump, with these `curves` from its end."""
        totals = self.outcomes[..., self._held(self.outcomes)]
        tails = curves if self.shapes is None else applied(self.shapes, curves)
        for link, lag in zip(np.moveaxis(self.links, 2, 0), self.lags.tolist(), strict=True):
            totals[..., lag + 1 :] += applied(link, tails[..., 1 : self.knots - lag])
        return solved(self.gram + np.diag(pull), totals)

    def _held(self, outcomes: Floats) -> Ints:
        return np.arange(self.knots).clip(max=outcomes.shape[-1] - 1)


@dataclass(frozen=True)
class Jumping(Equation):
    """Regression of what each start's jump showed. If `lagged`, z is φ at the start before."""

    features: Features
    paths: Paths
    shown: Shown
    times: Floats
    length: float
    lagged: bool = False
    goes_on: bool = True  # or else what is `shown` already allows for the time after a cut

    def jumps(self, steps: Steps) -> Jumps:
        return self.paths.jumps(self._step_at[steps.first_row], self.length)

    def terms(self, steps: Steps) -> Terms:
        jumps, phi = self.jumps(steps), self.features(steps.state)
        shown = self.shown(jumps, self.times).reshape(len(steps), -1)
        return Terms(phi, self.z(jumps) if self.lagged else phi, np.hstack([-phi, shown]))

    def z(self, jumps: Jumps) -> Floats:
        """A run's first start has a trace of its own φ, since runs of one step have no other."""
        paths, first, weight = self.paths, jumps.first, np.ones(1)
        if self.lagged:
            place = paths.place[first]
            goes_on = (place > 0) & (paths.final[place - 1] == paths.final[place])
            first, weight = paths.order[place - goes_on], np.where(goes_on, 1.0, 1e-6)
        return self.features(paths.steps.states[paths.steps.start[first]]) * weight[:, None]

    @cached_property
    def _step_at(self) -> Ints:
        steps = self.paths.steps
        numbers = np.empty(len(steps.rows), np.int64)
        numbers[steps.first_row] = np.arange(len(steps))
        return numbers


@dataclass(frozen=True)
class _Links(Equation):
    """The C_m side by side. A jump adds to two at most, and to none if it ends its run."""

    jumping: Jumping
    lags: Ints
    basis: Floats | None

    def terms(self, steps: Steps) -> Terms:
        """With φ(x′) for D, before it is spread over the lags."""
        jumps, own = self.jumping.jumps(steps), self.jumping.paths.steps
        z, landing = self.jumping.z(jumps), own.states[own.start[jumps.last] + 1]
        arrival = self.jumping.features(landing)
        return Terms(z, z, arrival if self.basis is None else arrival @ self.basis)

    def sparse_sums(self, steps: Steps, weights: Floats, with_gram: bool) -> list[Floats]:
        size = self.jumping.features.size
        width = size if self.basis is None else self.basis.shape[1]
        system, done = np.zeros((size, len(self.lags), width)), 0
        for tile in steps.tiles(4 * self.tile):
            whole, rows, shares = _hats(self.jumping.jumps(tile), self.jumping.times)
            shares, done = shares * weights[done + rows], done + len(tile)
            if shares.any():
                _, z, arrival = self.terms(tile)
                for lag in np.unique(whole[shares > 0]):
                    own = np.flatnonzero((whole == lag) & (shares > 0))
                    weighted = arrival[rows[own]] * shares[own, None]
                    system[:, np.searchsorted(self.lags, lag)] += cross(z[rows[own]], weighted)
        return [system.reshape(size, -1)]


def applied(matrices: Floats, curves: Floats) -> Floats:
    """Each fit's matrix times its curves, which are (fits, features) and then any axes."""
    product = matrices @ curves.reshape(*curves.shape[:2], -1)
    return product.reshape(*product.shape[:2], *curves.shape[2:])


def solved(matrices: Floats, curves: Floats) -> Floats:
    """Likewise with their inverses."""
    flat = np.linalg.solve(matrices, curves.reshape(*curves.shape[:2], -1))
    return np.asarray(flat).reshape(curves.shape)


def _hats(jumps: Jumps, times: Floats) -> tuple[Ints, Ints, Floats]:
    """For the knots on both sides of each jump's end: their numbers, the jump's, and weights."""
    position = np.minimum(jumps.duration / times[1], len(times))
    below = np.floor(position + SLACK)
    share = (position - below) * (position - below > SLACK)
    whole, rows = np.append(below, below + 1).astype(np.int64), np.tile(np.arange(len(below)), 2)
    return whole, rows, np.append(1 - share, share) * ~jumps.ended[rows] * (whole < len(times) - 1)


def _summed(equation: Equation, starts: FoldedSteps, workers: Workers) -> Floats:
    accumulator = Accumulator(equation, half_life=starts.half_life, now=starts.now)
    parts = [each.system for each in accumulator.moments(starts, Workers(workers.threads))]
    total = np.sum(parts, axis=0)
    return np.array([*(total - each for each in parts), total])


def _tail_shapes(jumping: Jumping, starts: FoldedSteps, workers: Workers) -> tuple[Floats, Floats]:
    """The constant and the main shapes of a plain regression, and the projection onto them."""
    times = jumping.times[:: len(jumping.times) // 16 + 1]
    whole = replace(jumping, times=times, length=times[-1], lagged=False)
    size, sums = jumping.features.size, _summed(whole, starts, workers)[-1]
    gram, means = -sums[:, :size], -sums[0, :size] / -sums[0, 0]
    spread = gram - np.outer(gram[0], means)
    fits = np.linalg.solve(
        gram + np.diag(1e-5 * np.diag(spread) + 1e-11 * gram[0, 0]), sums[:, size:]
    )
    fits[0] -= means @ fits
    fits /= np.sqrt(np.abs(np.einsum("nk,nk->k", fits, spread @ fits))) + 1e-300
    sizes, mixes = np.linalg.eigh(fits.T @ spread @ fits)
    kept = np.flatnonzero(sizes > 1e-8 * sizes[-1])[1 - _TAIL_SHAPES :]
    basis = np.column_stack([np.eye(size, 1), fits @ mixes[:, kept]])
    return basis, np.linalg.solve(basis.T @ gram @ basis, basis.T @ gram)
