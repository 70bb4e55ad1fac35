"""Figures. They never touch pyplot's global state."""

import io
import math
import warnings
from typing import Any

from matplotlib import rc_context, style
from matplotlib.figure import Figure

from ..arrays import Floats
from ..files import PathLike, written_atomically
from ..model import ValueModel
from .by_time import Account
from .curve_panels import draw_panel
from .panels import COLOURS as COLOURS
from .panels import LITERAL, Curve, draw_profile, shared_limits, shortened
from .past import ALONE

_PANELS_ACROSS = 3


class Chart(Figure):
    """A figure that a notebook shows by itself, without pyplot."""

    def svg(self) -> str:
        """Its text stays text, so the browser finds a font for every script."""
        drawing = io.StringIO()
        settings = rc_context(
            {"svg.fonttype": "none", "svg.hashsalt": "tempdiff", "svg.image_inline": True}
        )
        with settings, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            self.savefig(drawing, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
        return drawing.getvalue()

    _repr_svg_ = svg


def profiles(value: ValueModel) -> Figure:
    """The mean of V and its 95% band along each column of the state, on one scale."""
    curves = Curve.all_of(value)
    rows = math.ceil(len(curves) / _PANELS_ACROSS)
    across = math.ceil(len(curves) / rows)
    figure = Chart(figsize=(1.6 + 3.4 * across, 2.8 * rows), layout="constrained")
    limits = shared_limits(curves)
    for place, curve in enumerate(curves, start=1):
        draw_profile(figure.add_subplot(rows, across, place), curve, limits)
    if value.pasts:
        figure.suptitle(ALONE.capitalize(), fontsize="medium")
    return figure


def curves(account: Account[Any]) -> Figure:
    """Those of a few typical states, with their 95% bands."""
    examples = account.examples()
    panels = account.panels(examples)
    rows, across = math.ceil(len(panels) / 2), min(len(panels), 2)
    figure = Chart(figsize=(1.6 + 4.2 * across, 0.6 + 3 * rows), layout="constrained")
    for place, panel in enumerate(panels, start=1):
        draw_panel(figure.add_subplot(rows, across, place), panel, account.value)
    lines = [shortened(f"{each.name}: {each.description}", 72) for each in examples]
    lines += [ALONE.capitalize()] * bool(account.value.pasts)
    figure.supxlabel("\n".join(lines), fontsize=9, **LITERAL)
    return figure


@style.context("default")
def save_png(figure: Figure, path: PathLike) -> None:
    with written_atomically(path) as file:
        figure.savefig(file, format="png", dpi=120)


@style.context("default")
def comparison(states: Floats, exact: Floats, learned: dict[str, Floats]) -> Figure:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(states, exact, color="0.8", linewidth=6, label="exact")
    for (name, values), colour, dashes in zip(learned.items(), COLOURS, ("-", "--"), strict=False):
        axes.plot(states, values, dashes, color=colour, label=name)
    axes.set(xlabel="x", ylabel="V(x)", title="Learned and exact values")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
