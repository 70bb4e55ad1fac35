"""An experiment's result as a figure, and any number of results as one table."""

import csv
import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ..files import PathLike, written_atomically
from ..report.plots import COLOURS
from .results import Panel, Result

# Series often coincide, so each has a pattern that lets the ones beneath it show.
_DASHES = ("-", (0, (5, 2)), (0, (1, 1.5)), (0, (5, 1.5, 1, 1.5)))
_MARKERS = "os^D"
_MOST_MARKERS = 12


def save_table(results: dict[str, Result], path: PathLike) -> None:
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(
        ["experiment", "panel", "series", "x_label", "y_label", "x", "p10", "median", "p90"]
    )
    for experiment, result in results.items():
        for panel in result.panels:
            for name in panel.series:
                labels = [experiment, panel.title, name, panel.x_label, panel.y_label]
                for numbers in zip(panel.x, *panel.band(name), strict=True):
                    table.writerow(labels + [f"{number:.5g}" for number in numbers])
    with written_atomically(path) as file:
        file.write(text.getvalue().encode())


def draw(result: Result) -> Figure:
    rows = 2 if len(result.panels) > 3 else 1
    columns = len(result.panels) // rows
    figure = Figure(figsize=(5.2 * columns, 1.1 + 3.8 * rows))
    figure.set_layout_engine("constrained", w_pad=0.1, h_pad=0.08)
    grid = figure.subplots(rows, columns, squeeze=False)
    first_with_label: dict[str, Axes] = {}
    for axes, panel in zip(grid.flat, result.panels, strict=True):
        _draw_panel(axes, panel)
        if panel.log_y and first_with_label.setdefault(panel.y_label, axes) is not axes:
            axes.sharey(first_with_label[panel.y_label])
            axes.autoscale()
    seeds = max(panel.seeds for panel in result.panels)
    bands = f"\nLines are medians of {seeds} seeds; bands run from the 10th to the 90th percentile."
    figure.suptitle(result.title, fontsize=14, fontweight="bold")
    figure.supxlabel(result.setting + (bands if seeds > 1 else ""), fontsize=9, color="0.35")
    return figure


def _draw_panel(axes: Axes, panel: Panel) -> None:
    if panel.reference:
        median = panel.band(panel.reference)[1]
        axes.plot(panel.x, median, color="0.7", linewidth=5, label=panel.reference)
    others = [name for name in panel.series if name != panel.reference]
    for index, name in enumerate(others):
        low, median, high = panel.band(name)
        axes.fill_between(panel.x, low, high, color=COLOURS[index], alpha=0.11, linewidth=0)
        axes.plot(
            *(panel.x, median),
            color=COLOURS[index],
            linestyle=_DASHES[index],
            marker=_MARKERS[index] if len(panel.x) <= _MOST_MARKERS else "",
            markersize=4,
            label=name,
        )
    axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
    axes.set(xscale="log" if panel.log_x else "linear", yscale="log" if panel.log_y else "linear")
    for axis, logarithmic in ((axes.xaxis, panel.log_x), (axes.yaxis, panel.log_y)):
        if logarithmic:
            axis.set_major_locator(LogLocator(subs=(1, 3)))
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter(NullFormatter())
    axes.grid(color="0.93")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9, handlelength=3)
