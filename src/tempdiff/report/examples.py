"""A few typical states, whose curves stand for all the others."""

from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from ..arrays import Floats
from ..logs.categories import code_of
from ..logs.chunks import part_of
from ..logs.log import Log
from ..model import ValueModel
from ..model.profiles import profiles_of
from ..steps.filling import Filled
from .words import number

_MOST_COMBINATIONS, _ROWS_SEARCHED, _SHOWN_COLUMNS = 64, 20_000, 3


@dataclass(frozen=True)
class Example:
    name: str
    states: Filled | Log  # of which it is the last row
    readings: dict[str, float | str]  # the most important column first

    @property
    def description(self) -> str:
        shown = [
            f"{name} {reading if isinstance(reading, str) else number(reading)}"
            for name, reading in islice(self.readings.items(), _SHOWN_COLUMNS)
        ]
        more = len(self.readings) - len(shown)
        return ", ".join(shown) + f" and {more} more" * (more > 0)

    def record(self) -> dict[str, Any]:
        return {"name": self.name, "state": self.readings}


def examples_of(value: ValueModel, log: Log | None, ends: tuple[str, str]) -> list[Example]:
    """Those whose V is nearest its 5th, 50th and 95th percentiles. `ends` names the outer two.

    A model that uses the past gets rows of the `log`, if there is one. Otherwise they are means of
    like states, since a saved model holds no row.
    """
    if log is None or value.past_for(log) is None:
        states = _centers(value)
        return [
            Example(name, Filled.complete(states[[k]]), _readings(value, states[k]))
            for name, k in _nearest(value.at(states), np.array(value.facts.spread), ends).items()
        ]
    log = part_of(log, np.argsort(log.episode, kind="stable")[:_ROWS_SEARCHED])
    values, states = np.where(log.terminal, np.nan, value(log)), value.read(log)
    return [
        Example(
            name,
            part_of(log, np.flatnonzero(log.episode[: k + 1] == log.episode[k])),
            _readings(value, states[k]),
        )
        for name, k in _nearest(values, np.nanquantile(values, [0.05, 0.5, 0.95]), ends).items()
    ]


def _nearest(values: Floats, targets: Floats, ends: tuple[str, str]) -> dict[str, int]:
    gaps = np.nan_to_num(np.abs(values - targets[:, None]), nan=np.inf)
    places = list(dict.fromkeys(gaps.argmin(axis=1).tolist()))
    names = [("typical",), ends, (ends[0], "typical", ends[1])][len(places) - 1]
    return dict(zip(names, places, strict=True))


def _centers(value: ValueModel) -> Floats:
    support, columns = value.support, value.columns
    if len(columns.state) == 1:
        return profiles_of(value, 1)[0].stops[:, None]
    centers = support.low + support.anchors @ np.linalg.pinv(support.whitening)
    codes = [map(code_of, columns.categories[columns.state[k]]) for k in columns.labelled]
    labels = np.array(list(islice(product(*codes), _MOST_COMBINATIONS)))
    states = np.tile(np.clip(centers, support.low, support.high), (len(labels), 1))
    states[:, columns.labelled] = labels.repeat(len(centers), axis=0)
    return states


def _readings(value: ValueModel, state: Floats) -> dict[str, float | str]:
    readings: dict[str, float | str] = dict(zip(value.columns.state, state.tolist(), strict=True))
    for name, labels in value.columns.categories.items():
        readings[name] = next((x for x in labels if code_of(x) == readings[name]), "unknown")
    shares = (value.validation and value.validation.importance) or {}
    return {name: readings[name] for name in sorted(readings, key=lambda x: -shares.get(x, 0.0))}
