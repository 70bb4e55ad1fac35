"""Figures. They never touch pyplot's global state."""

from matplotlib.figure import Figure

from ..arrays import Floats
from ..files import PathLike, written_atomically

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")


def save_png(figure: Figure, path: PathLike) -> None:
    with written_atomically(path) as file:
        figure.savefig(file, format="png", dpi=120)


def comparison(states: Floats, exact: Floats, learned: dict[str, Floats]) -> Figure:
    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(states, exact, color="0.8", linewidth=6, label="exact")
    for (name, values), colour, style in zip(learned.items(), COLOURS, ("-", "--"), strict=False):
        axes.plot(states, values, style, color=colour, label=name)
    axes.set(xlabel="x", ylabel="V(x)", title="Learned and exact values")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
