"""How far V is from anything that its basis can hold.

If the basis holds V, then δ is unrelated to every other function of the state. So sum an equation
whose features include some `probes`, and solve it with and without them. What they change, beyond
what the folds put down to chance, is misfit. Both solutions share one instrument, so a noisy
sensor or a hidden variable is not taken for it.

    folds = accumulate(equation_with_probes, pieces, instrument)
    change = folds.solve(lambda moments: change_from_probes(moments, magnitudes, probed))
    size = misfit(change, features(states), centred, margin)  # a bias term for the constant
"""

import math
from dataclasses import replace

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Features, Gaussian, Indicator, Polynomial, Sample
from ..bases.combine import Constant, Multiplied, side_by_side
from ..bases.skew import Skew
from .estimate import Estimate
from .moments import Moments, equilibrium

MOST_PROBED = 6  # columns whose joint shape is probed
_MOST_SQUARED, _MOST_CATEGORIES = 32, 24
_PROBE_PENALTY = 1e-5  # probes overlap the basis and each other
_BULK = 0.8


def probes(sample: Sample, columns: list[int], joint: int = MOST_PROBED) -> Features:
    """Functions of the categories and these numeric columns, and of the first few `joint`ly."""
    leading, rest = columns[:joint], columns[joint:_MOST_SQUARED]
    parts: list[Features] = [Constant(sample.dimension)]
    if leading:
        parts = [Skew.of(sample, leading).place(_shapes)]
    parts += [Polynomial(2, columns=column).place(sample) for column in rest]
    tables = [Indicator(columns=column).place(sample) for column in sample.labelled]
    if sum(table.size for table in tables) <= _MOST_CATEGORIES:
        line = Polynomial(1, columns=leading[:1]).place(sample)
        parts += [Multiplied(table, line) for table in tables]
    return side_by_side(parts)


def _shapes(sample: Sample) -> Features:
    sample, count = replace(sample, states=sample.states[::3]), sample.dimension
    narrow = Gaussian(15) if count == 1 else Gaussian(48, width=0.3 * count**0.75)
    parts = [Polynomial(2).place(sample), narrow.place(sample)]
    if count > 1:
        parts += [Gaussian(7 if count <= 3 else 5, columns=k).place(sample) for k in range(count)]
    return side_by_side(parts)


def change_from_probes(
    moments: Moments, magnitudes: Floats, probed: Ints, average: bool = False
) -> Floats:
    """What the unknowns at `probed` add to the solution, against holding them at zero.

    The equation is square, with V's features first, and `magnitudes` has an entry for each
    unknown. If z is lagged, the change is in the expected return given the reading.
    """
    every = np.arange(len(magnitudes))
    rich, plain = (
        solve_among(moments, magnitudes, kept, average, probed)
        for kept in (every, np.delete(every, probed))
    )
    return rich - plain


def solve_among(
    moments: Moments, magnitudes: Floats, kept: Ints, average: bool, probed: Ints
) -> Floats:
    """The solution with only the `kept` unknowns, and a light penalty on any that are `probed`."""
    own = restricted(moments, kept)
    a, b = own.penalised(magnitudes[kept])
    a -= np.diag(np.isin(kept, probed) * _PROBE_PENALTY * np.abs(np.diag(a)))
    solution, value = np.zeros(len(magnitudes)), kept[: len(own.scatter) if own.scatter.ndim else 0]
    solution[kept] = equilibrium(a, b)
    solution[value] = own.given_reading(solution[kept], magnitudes[value], average)
    return solution


def restricted(moments: Moments, kept: Ints, reward: int = -1) -> Moments:
    """The sums of the equation that has only these unknowns, and this column as R."""

    def part(sums: Floats, *more: int) -> Floats:
        if not sums.ndim:
            return sums
        rows = kept[kept < len(sums)]
        return sums[rows][:, np.append(kept, more) if more else rows]

    system, one_step = part(moments.system, reward), part(moments.one_step, reward)
    counts = moments.steps, moments.duration, moments.clock
    return Moments(*counts, system, one_step=one_step, scatter=part(moments.scatter))


def misfit(change: Estimate, rows: Floats, centred: bool, margin: float) -> float:
    """The RMS of `rows` @ change, less that of its noise. The rows are φ at typical states.

    It is 0 within `margin` standard deviations of chance. A relative value is `centred`.
    """
    rows = rows - centred * rows.mean(axis=0)
    return beyond_chance(change.map(lambda fits: fits @ rows.T), margin)


def beyond_chance(gap: Estimate, margin: float) -> float:
    """The same for a gap that is already a list of values."""
    clear = [some for some in whole_and_bulk(gap) if some.excess(None, margin)]
    return math.sqrt(max([0.0, *((s.size() - s.variance()) / len(s.value) for s in clear)]))


def whole_and_bulk(gap: Estimate) -> tuple[Estimate, Estimate]:
    """The noise at a few rare states can drown a gap that is clear among the rest."""
    noise = np.sum(gap.deviations**2, axis=1)
    return gap, gap.map(lambda fits: fits[:, noise <= np.quantile(noise, _BULK)])


def clear_part(gap: Estimate, margin: float) -> Floats:
    """The gap, scaled to that size."""
    return gap.value * beyond_chance(gap, margin) / math.sqrt(np.mean(gap.value**2) + 1e-300)
