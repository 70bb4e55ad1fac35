"""What forecasts are made from: an anchor, and the filter's columns as departures from it.

Shrinking a fit then leads to "as it has been lately", and not to a mean that has drifted away.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...arrays import Floats, Ints
from ...bases import Features, Indicator, Sample
from ...bases.combine import OnColumns, Projected, side_by_side
from ...bases.confined import Confined
from ...bases.polynomial import Monomials
from .layout import Layout

_ROWS_INSPECTED = 4000


@dataclass(frozen=True)
class Design:
    features: Features
    anchor: Floats  # the coefficients that give it
    levels: Ints  # the constant, and the features that a drift would carry beyond the data
    waves: Ints
    phases: Ints  # which only trees can use
    gaps: Ints  # between the reward's means, whose size says how lively it now is

    @classmethod
    def of(
        cls, layout: Layout, states: Floats, sample: Sample, anchor: int | None, horizon: float
    ) -> "Design":
        """The `anchor` is a column of the table, which `horizon` turns into V."""
        filter = layout.filter
        column = np.eye(len(filter.names))[:, list(filter.kept)]  # each one's weights on the state
        states = states[:: len(states) // _ROWS_INSPECTED + 1]
        base = column[[] if anchor is None else [anchor]]
        groups = {
            "anchor": [base],
            "levels": [base if anchor in layout.rewards else column[layout.rewards[-1:]]],
            "gaps": [column[layout.rewards[:-1]] - column[layout.rewards[1:]]],
            "waves": [column[layout.waves]],
            "phases": [column[layout.phases]],
            "others": [column[layout.others], column[layout.ahead] - base.sum(axis=0)],
        }
        if layout.pace not in (None, anchor):
            groups["others"].append(column[[layout.pace]])
        if layout.signals:
            now, *means = (column[each] for each in layout.signals)
            groups["levels"].append(means[0])
            groups["others"] += [early - late for early, late in pairwise([now, *means])]
            if layout.when_new is not None:
                groups["others"].append(means[1] - column[layout.when_new])

        axes = np.vstack([block for blocks in groups.values() for block in blocks]).T
        names = np.repeat(list(groups), [sum(map(len, blocks)) for blocks in groups.values()])
        inputs = states @ axes
        # With an anchor, "no departure" must mean zero, so only levels are centred.
        center = inputs.mean(axis=0) * (
            np.isin(names, ["anchor", "levels"]) if anchor in layout.rewards else 1
        )
        scale = np.sqrt(np.mean((inputs - center) ** 2, axis=0))
        scale = np.where(scale > 1e-12 * np.abs(inputs).max(axis=0), scale, np.inf)
        # Past the levels that were seen, V follows the anchor and is pulled back no harder.
        is_fenced = (names == "levels") & (anchor is not None)
        box = np.where(is_fenced, [inputs.min(axis=0), inputs.max(axis=0)], [[-np.inf], [np.inf]])
        features = _affine(axes, center, scale, box, sample)
        weights = np.zeros(features.size)
        if anchor is not None:
            weights[:2] = horizon * center[0], horizon * np.nan_to_num(scale[0], posinf=0.0)
        places = {name: 1 + np.flatnonzero(names == name) for name in groups}
        levels = np.append(0, places["levels"])
        return cls(features, weights, levels, places["waves"], places["phases"], places["gaps"])


def _affine(axes: Floats, center: Floats, scale: Floats, box: Floats, sample: Sample) -> Features:
    """Standardised mixtures of the columns, and then a flag for each category."""
    lines = Confined(
        Monomials(1, center, scale, np.ones(1 + len(center))), box[0], box[1], 0 * center
    )
    parts: list[Features] = [Projected(lines, np.zeros(len(axes)), axes)]
    for k in sample.labelled:
        if k not in sample.useless:
            parts.append(OnColumns(Indicator().place(sample.select([k])), (k,), len(axes)))
    return side_by_side(parts)
