"""Curves over the time ahead, each panel drawn on the axes that it is given."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ..logs.round_times import natural_unit
from ..model import ValueModel
from .by_time import Panel
from .panels import COLOURS, GREY, LITERAL, dress, shortened


def draw_panel(axes: Axes, panel: Panel, value: ValueModel) -> None:
    unit, length = natural_unit(panel.times[-1], value.timebase)
    times, lines = panel.times / length, []
    dress(axes, "time ahead" + f" ({unit})" * bool(unit), panel.quantity)
    # Causes, in a panel with a title, must not be taken for the states of the other panels.
    colours = COLOURS[::-1] if panel.title else COLOURS
    for (heights, *limits), colour in zip(panel.curves.values(), colours, strict=False):
        lines += axes.plot(times, heights, color=colour, linewidth=1.8)
        if limits:
            low, high = np.where(np.isfinite(limits), limits, np.nan)
            axes.fill_between(times, low, high, color=colour, alpha=0.16, linewidth=0)
    axes.set_xlim(0, times[-1])
    if panel.are_chances:
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if panel.unseen_after < panel.times[-1]:
        edge = panel.unseen_after / length
        axes.axvline(edge, color=GREY, linestyle=":", linewidth=1)
        axes.text(edge, 0.98, "longest seen ", ha="right", va="top", rotation=90, c=GREY, size=8)
    legend = axes.legend(
        lines,
        ["name"] * len(lines),  # Matplotlib would hide one that starts with an underscore
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        borderaxespad=0,
        handlelength=1.2,
        columnspacing=1.2,
        fontsize=9,
    )
    for text, name in zip(legend.get_texts(), panel.curves, strict=True):
        text.set(text=shortened(name, 14), **LITERAL)
    if panel.title:
        axes.text(0.03, 0.96, panel.title, va="top", transform=axes.transAxes, size=9, **LITERAL)
