"""The features from which every candidate is made, in named groups."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..bases import Basis, Features, Gaussian, Indicator, Polynomial, Sample
from ..bases.centers import spacing, spread_centers
from ..bases.combine import Constant, Multiplied, Projected, SideBySide, side_by_side
from ..bases.gaussian import Bumps
from ..bases.skew import Skew

DEGREES = ("linear", "quadratic", "cubic", "quartic")
LOCAL = (
    *("additive", "narrow", "wide", "index", "table", "by category"),
    *("unskewed quadratic", "unskewed kernels"),
)
GIVEN = "your basis"
# Functions of a few directions among the columns.
PLANE, BOWL = "a plane along a few directions", "a quadratic along a few directions"
CURVES, JOINT = "curves along a few directions", "kernels across a few directions"

MOST_PILOT_CURVES, MOST_CATEGORIES = 32, 256
MOST_CROSSED = 12  # columns whose products are all features
_MOST_CURVED = 8  # columns with kernels of their own, once their importance is known
_MOST_AXES = 6  # directions along which kernels vary
_MOST_CELLS = 256
_RELEVANT_COLUMN, _RELEVANT_AXIS = 0.015, 0.005
IN_SPAN = 0.01  # a ridge with less variance beyond the others adds no dimension


class Ridges(NamedTuple):
    """Directions along which V may have a curve of its own."""

    axes: Floats  # (d, k), each giving a coordinate of unit variance
    errors: Floats  # the standard errors of those coordinates

    @classmethod
    def none(cls, dimension: int) -> "Ridges":
        return cls(np.zeros((dimension, 0)), np.empty(0))


class Bending(NamedTuple):
    """Both are in standardised columns."""

    metric: Floats  # how much V bends along each pair of columns
    ridges: Ridges


@dataclass(frozen=True)
class Dictionary:
    """`groups` gives each group's positions among the features. The constant is in none."""

    features: Features
    groups: dict[str, Ints]
    relevant: list[int]  # the columns along which V bends, those with most bending first
    axes: Floats  # (d, k): the directions along which kernels vary
    span: Floats  # (d, k): uncorrelated coordinates, of unit variance, that span the ridges
    ridges: Ridges | None = None
    seen: tuple[int, ...] = ()  # the columns that the features read

    @property
    def is_skewed(self) -> bool:
        """Whether a column that matters has a tail in which polynomials overshoot."""
        return "unskewed kernels" in self.groups

    def adding(self, features: Features, name: str) -> "Dictionary":
        if features.size == 1:
            return self
        joined = SideBySide(self.features, features)
        group = np.arange(self.features.size, joined.size)
        return replace(self, features=joined, groups=self.groups | {name: group})


@dataclass
class _Builder:
    sample: Sample
    parts: list[Features] = field(default_factory=list)
    names: list[str] = field(default_factory=lambda: ["constant"])

    def add(self, features: Features, name: str) -> None:
        self.parts.append(features)
        self.names += [name] * (features.size - 1)

    def add_polynomial(self, columns: list[int], degree: int) -> None:
        if columns:
            self.parts.append(Polynomial(degree, columns=sorted(columns)).place(self.sample))
            for power, name in enumerate(DEGREES[:degree], 1):
                self.names += [name] * math.comb(len(columns) + power - 1, power)

    def add_bumps(self, axes: Floats, count: int, width: float, name: str) -> None:
        center = self.sample.center
        centers = spread_centers((self.sample.subset[::2] - center) @ axes, count)
        widths = np.full(axes.shape[1], width * spacing(centers))
        self.add(Projected(Bumps(centers, widths), center, axes), name)

    def finish(self, relevant: list[int], axes: Floats, span: Floats) -> Dictionary:
        features = side_by_side(self.parts or [Constant(self.sample.dimension)])
        names = np.array(self.names)
        groups = {name: np.flatnonzero(names == name) for name in dict.fromkeys(self.names[1:])}
        return Dictionary(features, groups, relevant, axes, span)


def build_dictionary(sample: Sample, numeric: list[int], bending: Bending | None) -> Dictionary:
    """Features of the categories and of these `numeric` columns.

    Without `bending` it is a cheaper dictionary that treats all columns alike, to measure that.
    """
    builder, pilot = _Builder(sample), bending is None
    axes = np.zeros((sample.dimension, 0))
    metric, (ridges, _) = bending or Bending(
        np.eye(sample.dimension), Ridges.none(sample.dimension)
    )
    weight = np.diag(metric)
    ranked = sorted(numeric, key=lambda column: -round(float(weight[column]), 9))
    relevant = [k for k in ranked if weight[k] >= _RELEVANT_COLUMN * weight[ranked[0]]]

    crossed = [] if pilot and len(ranked) > MOST_CROSSED else ranked[:MOST_CROSSED]
    builder.add_polynomial(crossed, {1: 4, 2: 4, 3: 3}.get(len(crossed), 2))
    builder.add_polynomial([k for k in ranked if k not in crossed], 1)
    if len(ranked) > 1:
        for column in ranked[:MOST_PILOT_CURVES] if pilot else relevant[:_MOST_CURVED]:
            builder.add(Gaussian(3 if pilot else 6, columns=column).place(sample), "additive")
    if relevant and not (pilot and len(relevant) > _MOST_AXES):
        axes = _principal_axes(sample, metric, relevant)
        count = 18 if axes.shape[1] == 1 else 32 if pilot else 56
        builder.add_bumps(axes, count, 1.5, "narrow")
        if not pilot:
            builder.add_bumps(axes, min(count // 2, 20), 3.0, "wide")
            for axis in axes.T[: 2 if len(relevant) > 1 else 0]:
                builder.add_bumps(axis[:, None], 10, 1.5, "index")
    span = _add_ridges(builder, ridges / sample.scale[:, None]) if ridges.size else ridges
    if relevant and not pilot:
        _add_unskewed(builder, relevant[:_MOST_AXES])
    _add_tables(builder, relevant[:3])
    return builder.finish(relevant, axes, span)


def _principal_axes(sample: Sample, metric: Floats, columns: list[int]) -> Floats:
    """The directions in which V bends, the longer the more it does, in the state's units."""
    strength, directions = np.linalg.eigh(metric[np.ix_(columns, columns)])
    kept = np.flatnonzero(strength >= _RELEVANT_AXIS * strength[-1])[::-1][:_MOST_AXES]
    axes = np.zeros((sample.dimension, len(kept)))
    axes[columns] = directions[:, kept] * (strength[kept] / strength[-1]) ** 0.25
    return axes / sample.scale[:, None]


def _add_ridges(builder: _Builder, ridges: Floats) -> Floats:
    """It returns coordinates for their span."""
    sample = builder.sample
    centred = sample.subset - sample.center
    spread, turns = np.linalg.eigh(np.atleast_2d(np.cov(centred @ ridges, rowvar=False)))
    span = ridges @ (turns / np.sqrt(np.maximum(spread, IN_SPAN)))[:, spread > IN_SPAN]
    count = span.shape[1]
    builder.parts.append(along(Polynomial(2), sample, span))
    builder.names += [PLANE] * count + [BOWL] * math.comb(count + 1, 2)
    for ridge in ridges.T:
        builder.add_bumps(ridge[:, None], 14, 1.5, CURVES)
    if count > 1:
        builder.add_bumps(span, 40, 1.5, JOINT)
    return np.asarray(span)


def along(basis: Basis, sample: Sample, axes: Floats) -> Features:
    """The basis on the coordinates along these axes, (d, k)."""
    return Projected(basis.place(sample.along(axes)), sample.center, axes)


def _add_unskewed(builder: _Builder, columns: list[int]) -> None:
    """Polynomials overshoot in a skewed column's tail, and kernels of one width miss its bulk."""
    skew = Skew.of(builder.sample, columns)
    if skew.is_marked:
        curves = Polynomial(3 if len(columns) <= 3 else 2) + Gaussian(40 if columns[1:] else 8)
        builder.add(skew.place(Polynomial(2).place), "unskewed quadratic")
        builder.add(
            skew.place(curves.place),
            "unskewed kernels",
        )


def _add_tables(builder: _Builder, leading: list[int]) -> None:
    sample = builder.sample
    labelled = [k for k in sample.labelled if k not in sample.useless]
    tables = [Indicator(columns=column).place(sample) for column in labelled]
    if sum(table.size - 1 for table in tables) > MOST_CATEGORIES:
        return
    for table in tables:
        builder.add(table, "categories")
    cells = len(np.unique(sample.subset[:, labelled], axis=0)) if labelled else math.inf
    if count_states(sample) <= _MOST_CELLS and (leading or len(labelled) > 1):
        builder.add(Indicator().place(sample), "table")
    elif leading and cells * (len(leading) + 5) <= _MOST_CELLS / 2:
        shape = (Polynomial(1, columns=leading) + Gaussian(4, columns=leading)).place(sample)
        builder.add(Multiplied(Indicator(columns=labelled).place(sample), shape), "by category")


def count_states(sample: Sample) -> float:
    """About how many distinct states there are, or infinity if they hardly recur."""
    subset = sample.subset
    if len(np.unique(subset[:, 0])) > _MOST_CELLS:
        return math.inf
    _, visits = np.unique(subset, axis=0, return_counts=True)
    unseen_rows = np.count_nonzero(visits == 1) * (len(sample.states) / len(subset) - 1)
    recur = 2 * len(visits) <= len(subset) and unseen_rows < 1000
    return len(visits) if recur else math.inf
