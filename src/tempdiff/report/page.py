"""A model as HTML: one self-contained page, or a fragment for a notebook."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..arrays import Floats, sample_indices
from ..files import PathLike, written_atomically
from ..logs.categories import code_of
from ..logs.log import Log
from ..model import ValueModel
from ..model.brier import Brier
from ..model.forecast import ForecastModel
from ..model.scoring import Comparison, UnscorableError
from ..model.survival import SurvivalModel
from .by_time import Account
from .summary import Summary, profile_meaning, profile_tables, summarise
from .words import VALUE, Terms, capital, count, duration, plural, scale_of, subject

_DRAWN_ROWS, _COUNTED_ROWS = 2000, 20_000
_BARS = 32
_LISTED_COLUMNS, _LISTED_CATEGORIES, _LISTED_FILES, _LISTED_GAPS = 40, 4, 5, 20

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(counted=count, capital=capital, plural=plural)


@dataclass(frozen=True)
class Spread:
    """Where one column's rows lie."""

    column: str
    extent: str
    bars: list[int]  # as percentages of the tallest


def notebook_view(summary: Summary) -> str:
    return _TEMPLATES.get_template("notebook.html").render(summary=summary)


def write_report(path: PathLike, value: ValueModel, log: Log) -> None:
    name = "time" if subject(value) == "1" else subject(value)
    if value.mean is not None:
        title = f"The relative value of {name}", "against its long-run average"
    elif value.discount_rate:
        title = f"The value of {name}", f"over a horizon of {duration(value.horizon, value)}"
    else:
        title = f"The value of {name}", "until a run ends"
    _write(path, "report.html", value, log, VALUE, title=title, summary=summarise(value))


def write_curves_report(path: PathLike, account: Account[Any]) -> None:
    from . import pictures

    model, value, log, examples = account.model, account.value, account.log, account.examples()
    assert log is not None
    brier = None
    if isinstance(model, SurvivalModel):
        log = log.of_lives()
        with suppress(UnscorableError):
            brier = Brier.of([model], [log])
    _write(
        path,
        "curves.html",
        value,
        log,
        account.terms,
        within=model.within if isinstance(model, ForecastModel) else 0.0,
        title=account.title,
        summary=account.summary(examples),
        curves=[pictures.curves(value, panel) for panel in account.panels(examples)],
        brier=brier,
        brier_scores=brier and pictures.brier_scores(value, brier),
        reach=brier and duration(brier.reach, value),
    )


def _write(
    path: PathLike,
    template: str,
    value: ValueModel,
    log: Log,
    terms: Terms,
    within: float = 0.0,
    **parts: Any,
) -> None:
    from . import pictures  # Matplotlib is slow to load, and the notebook's view does without it

    ordinary = np.flatnonzero(~log.terminal)
    states = value.read(log)[ordinary[sample_indices(len(ordinary), _COUNTED_ROWS)]]
    forecasts, scored_rows = None, 0
    with suppress(UnscorableError):
        scored = Comparison.of([value], [log], within)
        scored_rows = len(scored.returns)
        drawn = sample_indices(scored_rows, _DRAWN_ROWS)
        forecasts = pictures.forecasts(value, scored, drawn, terms)
    files = [PurePath(source).name for source in log.provenance.sources]
    mapped = states[sample_indices(len(states), _DRAWN_ROWS)]
    page = _TEMPLATES.get_template(template).render(
        **parts,
        value=value,
        terms=terms,
        quantity=scale_of(value, terms)[0],
        files=_listed(files, _LISTED_FILES),
        profiles=pictures.profiles(value, terms),
        profile_tables=profile_tables(value, terms),
        profile_meaning=profile_meaning(value),
        forecasts=forecasts,
        forecasts_use_past=value.past_for(log) is not None,
        drawn_rows=min(scored_rows, _DRAWN_ROWS),
        scored_rows=scored_rows,
        calibration=pictures.calibration(value, terms),
        state_map=pictures.state_map(value, mapped, terms),
        spreads=[_spread(value, k, cells) for k, cells in enumerate(states.T[:_LISTED_COLUMNS])],
        skipped=_skipped_rows(log, files),
    )
    with written_atomically(path) as file:
        file.write(page.encode(errors="replace"))


def _spread(value: ValueModel, column: int, cells: Floats) -> Spread:
    name = value.columns.state[column]
    if labels := value.columns.categories.get(name):
        counts = np.array([np.count_nonzero(cells == code_of(label)) for label in labels])
        order = np.argsort(-counts, kind="stable")
        shares = [f"{labels[k]} ({counts[k] / len(cells):.0%})" for k in order]
        extent, counts = _listed(shares, _LISTED_CATEGORIES), counts[order[:_BARS]]
    else:
        low, high = value.support.low[column], value.support.high[column]
        extent = f"{low:.6g} to {high:.6g}"
        counts = np.histogram((cells - low) / (high - low or 1), _BARS, (0, 1))[0]
    return Spread(name, extent, np.ceil(100 * counts / max(counts.max(), 1)).astype(int).tolist())


def _skipped_rows(log: Log, files: list[str]) -> str:
    """The gaps in each file's row numbers."""
    numbers, sources = log.provenance.row_numbers, log.provenance.source_of_row
    if numbers is None or not log.provenance.left_out:
        return ""
    gaps, total = [], 0
    for source, file in enumerate([""] if sources is None else files):
        kept = np.sort(numbers if sources is None else numbers[sources == source], kind="stable")
        before = np.flatnonzero(np.diff(kept) > 1)
        total += len(before)
        for k in before[:_LISTED_GAPS]:
            first, last = kept[k] + 1, kept[k + 1] - 1
            rows = f"{first}" if first == last else f"{first}–{last}"
            gaps.append(f"{rows} of {file}" if file else rows)
    return _listed(gaps, _LISTED_GAPS, total)


def _listed(items: list[str], most: int, total: int | None = None) -> str:
    more = (total or len(items)) - most
    return ", ".join(items[:most]) + f" and {more:,} more" * (more > 0)
