"""The rows that one file or frame gives to a log."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Ints
from ..errors import LogError
from ..threads import ordered_map
from . import repairs
from .categories import factorise
from .columns import Columns
from .request import Request, Roles
from .rows import Arrays, Reasons, count_left_out, select, without_codes
from .tables import Table, fields


@dataclass(frozen=True)
class Part:
    source: str
    columns: Columns
    rows: Arrays  # those that have a time and a run, oldest first
    left_out: Counter[str]


def read_part(table: Table, request: Request) -> Part:
    roles = Roles(request, table.names, table.source)
    found = _fetch(table, roles)
    count = len(found["time"])
    readings = [column for column in roles.used if column not in roles.time]
    cleared = ordered_map(lambda k: _cleared(found[k], table, k, request), readings)
    found |= zip(readings, cleared, strict=True)

    rows = roles.arrange(found, lambda expression: expression.evaluate(found, count))
    rows |= {"time": found["time"], "row": range(table.skipped + 1, table.skipped + count + 1)}
    if roles.episode is not None:
        rows["episode"] = found["episode"]
    elif request.episode is not None:
        rows["episode"] = np.full(count, table.source, dtype=object)
    columns = roles.columns(rows)
    gone, left_out = count_left_out(_unplaced(rows, columns))
    if left_out:
        rows = select(rows, ~gone)
    if repairs.is_newest_first(rows["time"], episode_codes(rows)):
        rows = {key: values[::-1] for key, values in rows.items()}
    return Part(table.source, columns, rows, left_out)


def _fetch(table: Table, roles: Roles) -> Arrays:
    time, request = roles.time, roles.request

    def fetch(table: Table) -> Arrays:
        wanted: dict[Any, fields.Field] = {k: fields.value_field(table, k) for k in roles.used}
        wanted["time"] = fields.time_field(table, time, request.lead, request.timezone)
        if len(time) == 1 and time[0] in roles.used and time[0] not in roles.state:  # as in hour(t)
            wanted[time[0]] = fields.time_field(table, time, request.lead, None)
        if roles.episode is not None:
            wanted["episode"] = fields.label_field(table, roles.episode)
        return fields.fetch(table, wanted)

    spelling_matters = [roles.episode, *time * (len(time) > 1)]
    if clean := table.presumed_clean({*roles.used, *time}.difference(spelling_matters)):
        with suppress(LogError):  # the slower way reads more, and explains what it cannot
            return fetch(clean)
    return fetch(table)


def _cleared(values: NDArray[Any], table: Table, column: int, request: Request) -> NDArray[Any]:
    """The values without the codes for missing ones. If none was given, a likely one is refused."""
    unchecked = request.missing is None and values.dtype.kind == "f"
    if unchecked and (code := repairs.suspected_code(values)) is not None:
        row = table.where(int(np.argmax(values == code)))
        raise LogError(f"{row}: {table.names[column]} is {repairs.code_advice(code)}")
    return without_codes(values, request.missing)


def _unplaced(rows: Arrays, columns: Columns) -> Reasons:
    """The rows that lack a time or a run."""
    untimed = fields.is_blank(rows["time"])
    reasons = {f"no {columns.time}": untimed}
    if untimed.any():
        stateless = [fields.is_blank(rows["state", k]) for k in range(len(columns.state))]
        reasons = {"empty row": untimed & np.all(stateless, axis=0), **reasons}
    if "episode" in rows:
        reasons["no episode"] = fields.is_blank(rows["episode"])
    return reasons


def episode_codes(rows: Arrays) -> Ints | None:
    return factorise(rows["episode"])[1] if "episode" in rows else None
