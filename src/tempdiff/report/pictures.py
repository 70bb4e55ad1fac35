"""The report's pictures. Each is a small figure of its own, so that they stack on a phone."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import style

from ..arrays import Floats, Ints
from ..model import ValueModel
from ..model.brier import Brier
from ..model.scoring import Comparison
from ..steps.outcomes import MOSTLY_SEEN
from . import panels
from .by_time import Panel
from .curve_panels import draw_panel
from .life_scores import KAPLAN_MEIER
from .plots import Chart
from .words import Terms, capital, scale_of

_WIDE, _NARROW = 4.4, 3.6  # inches, for two and for three panels across the page


@dataclass(frozen=True)
class Picture:
    description: str
    address: str  # a data: URL

    @classmethod
    def of(
        cls, description: str, draw: Callable[..., None], *arguments: Any, width: float = _WIDE
    ) -> "Picture":
        with style.context("default"):  # the user's settings are for the user's own figures
            figure = Chart(figsize=(width, 0.7 * width), layout="constrained")
            draw(figure.add_subplot(), *arguments)
            encoded = base64.b64encode(figure.svg().encode()).decode()
        return cls(description, f"data:image/svg+xml;base64,{encoded}")


def profiles(value: ValueModel, terms: Terms) -> list[Picture]:
    curves = panels.Curve.all_of(value, terms)
    limits = panels.shared_limits(curves)
    width = _NARROW if len(curves) > 2 else _WIDE
    return [
        Picture.of(f"{c.quantity} along {c.column}", panels.draw_profile, c, limits, width=width)
        for c in curves
    ]


def curves(value: ValueModel, panel: Panel) -> Picture:
    description = f"{capital(panel.quantity)}, by the time ahead {panel.title}".strip()
    return Picture.of(description, draw_panel, panel, value)


def brier_scores(value: ValueModel, brier: Brier) -> Picture:
    scores = {"this model": brier.on_grid[:1], KAPLAN_MEIER: brier.on_grid[1:]}
    return curves(value, Panel("Brier score", brier.grid, scores))


def forecasts(value: ValueModel, scored: Comparison, drawn: Ints, terms: Terms) -> Picture:
    quantity, factor = scale_of(value, terms)
    values, returns = factor * scored.values[0, drawn], factor * scored.outcomes.mean[drawn]
    points = values, returns, scored.returns.unseen[drawn] > 1 - MOSTLY_SEEN
    return Picture.of("Predicted against realised", panels.draw_forecasts, *points, quantity)


def calibration(value: ValueModel, terms: Terms) -> Picture | None:
    if value.validation is None or not value.validation.calibration:
        return None
    quantity, factor = scale_of(value, terms)
    groups = factor * np.array(value.validation.calibration)
    return Picture.of("Calibration on held-out rows", panels.draw_calibration, groups, quantity)


def state_map(value: ValueModel, states: Floats, terms: Terms) -> Picture | None:
    """The first two numeric columns, if there are two."""
    columns = value.columns
    numeric = [k for k, name in enumerate(columns.state) if name not in columns.categories][:2]
    if len(numeric) < 2:
        return None
    quantity, factor = scale_of(value, terms)
    quantity += ", reading alone" * bool(value.pasts)
    names, values = [columns.state[k] for k in numeric], factor * value.at(states)
    description = f"Rows by {' and '.join(names)}, shaded by {quantity}"
    return Picture.of(description, panels.draw_map, states[:, numeric], names, values, quantity)
