"""The panels of a value function's plots, each drawn on the axes that it is given."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from ..arrays import Bools, Floats
from ..model import ValueModel
from ..model.profiles import profiles_of
from .summary import labels_of
from .words import VALUE, Terms, scale_of

BLUE, _INK, GREY, _FAINT = "#0072b2", "#26313c", "#66727e", "#e9edf0"
COLOURS = (BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_SHADES = LinearSegmentedColormap.from_list("value", ["#f0c24b", "#3aa69a", BLUE, "#1b2559"])
# Matplotlib's own font has no Chinese, Japanese, Korean, Indic or Thai letters.
_WIDER_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai", "Arial Unicode MS"),
    *("Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
)
_INSTALLED = set(font_manager.get_font_names())
_FONTS = ["DejaVu Sans", *(font for font in _WIDER_FONTS if font in _INSTALLED), "sans-serif"]
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False, "family": _FONTS, "color": _INK}

Limits = tuple[float, float]


@dataclass(frozen=True)
class Curve:
    """A profile, as the quantity that the summary leads with."""

    column: str
    quantity: str
    stops: Floats
    labels: list[str]
    categories: int  # in the column, of which `labels` may be only some
    values: Floats
    band: Floats | None  # the lower and the upper limits

    @classmethod
    def all_of(cls, value: ValueModel, terms: Terms = VALUE) -> list["Curve"]:
        quantity, factor = scale_of(value, terms)
        return [
            cls(
                name,
                quantity,
                profile.stops,
                labels_of(value, name, profile),
                len(value.columns.categories.get(name, ())),
                factor * profile.values,
                None if profile.band is None else factor * profile.band,
            )
            for name, profile in zip(value.columns.state, profiles_of(value), strict=False)
        ]


def shared_limits(profiles: list[Curve]) -> Limits:
    """One scale for all the profiles, so that a column that does not matter looks flat.

    A limit that is very far out runs off the panel, or it would flatten every curve.
    """
    values = np.concatenate([each.values for each in profiles])
    bands = np.hstack([np.empty((2, 0)), *(c.band for c in profiles if c.band is not None)])
    low, high = _limits(values)
    reach = 4 * max(high - low, abs(low), abs(high))
    near = bands[(low - reach < bands) & (bands < high + reach)]
    return _limits(np.append(values, near))


def draw_profile(axes: Axes, profile: Curve, limits: Limits) -> None:
    values = profile.values
    band = None if profile.band is None else np.clip(profile.band, *limits)
    if profile.categories:
        places, total = np.arange(len(values)), profile.categories
        cut = f" ({len(values)} of {total:,})" * (total > len(values))
        dress(axes, profile.quantity, shortened(profile.column, 28 - len(cut)) + cut)
        if band is not None:
            axes.hlines(places, band[0], band[1], color=BLUE, alpha=0.4, linewidth=3)
        axes.plot(values, places, "o", color=BLUE, markersize=5)
        labels = [shortened(label, 16) for label in profile.labels]
        axes.set_yticks(places, labels, **LITERAL)
        axes.set(xlim=limits, ylim=(len(values) - 0.5, -0.5))
    else:
        dress(axes, profile.column, profile.quantity)
        if band is not None:
            axes.fill_between(profile.stops, band[0], band[1], color=BLUE, alpha=0.18, linewidth=0)
        axes.plot(profile.stops, values, ".-", color=BLUE, linewidth=1.8, markersize=5)
        axes.set_ylim(limits)
    if np.isnan(values).all():
        axes.text(0.5, 0.5, "no value here", ha="center", color=GREY, transform=axes.transAxes)
    elif profile.band is not None:
        sides = zip(("lower", "upper"), np.isinf(profile.band), strict=True)
        notes = [
            f"no {side} limit" + " in places" * (not at.all()) for side, at in sides if at.any()
        ]
        axes.set_title("; ".join(notes), loc="right", fontsize=9, color=GREY)


def draw_forecasts(axes: Axes, values: Floats, returns: Floats, cut: Bools, quantity: str) -> None:
    """The returns of runs that were `cut` are partly estimates, and are grey."""
    dress(axes, f"predicted {quantity}", "realised")
    for which, colour in ((cut, GREY), (~cut, BLUE)):
        axes.plot(values[which], returns[which], ".", c=colour, alpha=0.3, mew=0, rasterized=True)
    _diagonal(axes, values)


def draw_calibration(axes: Axes, groups: Floats, quantity: str) -> None:
    """Each group has a mean forecast, a mean return, and the standard error of that."""
    values, returns, errors = groups.T
    dress(axes, f"predicted {quantity}", "mean realised")
    axes.vlines(values, returns - 2 * errors, returns + 2 * errors, color=BLUE, alpha=0.4, lw=3)
    axes.plot(values, returns, "o", color=BLUE, markersize=5)
    _diagonal(axes, values)


def draw_map(axes: Axes, points: Floats, names: list[str], values: Floats, quantity: str) -> None:
    """Two columns of some rows, shaded by V. A row that has no value is grey."""
    dress(axes, *names)
    shades = _SHADES.with_extremes(bad="0.7")
    x, y = points.T
    dots = axes.scatter(
        x, y, c=values, s=9, cmap=shades, linewidths=0, plotnonfinite=True, rasterized=True
    )
    bar = axes.figure.colorbar(dots, ax=axes, aspect=30)
    bar.set_label(quantity, **LITERAL)
    bar.ax.spines[:].set_visible(False)
    bar.ax.tick_params(length=0, labelsize=9, labelcolor=GREY, labelfontfamily=_FONTS)


def _diagonal(axes: Axes, values: Floats) -> None:
    ends = _limits(values)
    axes.plot(ends, ends, "--", color=_INK, linewidth=0.9)
    axes.set_xlim(ends)


def _limits(numbers: Floats) -> Limits:
    finite = numbers[np.isfinite(numbers)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    margin = max(0.06 * (high - low), 1e-6 * abs(high)) or 1.0
    return low - margin, high + margin


def dress(axes: Axes, across: str, up: str) -> None:
    axes.set_xlabel(shortened(across, 32), **LITERAL)
    axes.set_ylabel(shortened(up, 28), **LITERAL)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color("#c3cbd2")
    axes.locator_params(nbins=5)
    axes.ticklabel_format(useOffset=False, scilimits=(-4, 6))
    axes.tick_params(length=0, pad=5, labelsize=9, labelcolor=GREY, labelfontfamily=_FONTS)
    axes.grid(color=_FAINT)
    axes.set_axisbelow(True)


def shortened(text: str, length: int) -> str:
    """On one line, and without the control characters that SVG forbids."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= length else f"{text[: length - 1]}…"
