"""Fields: what to select from a table, and how to check what comes back."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from ...errors import LogError
from . import dates
from .dialect import is_filled, not_a_number
from .table import Table

_NO_TIME = np.iinfo(np.int64).min  # NumPy's NaT
_LEAD_OPTIONS = {
    "day": "day_first=True (--day-first)",
    "month": "day_first=False (--month-first)",
    "year": "year_first=True (--year-first)",
}


@dataclass(frozen=True)
class Field:
    selections: list[str]
    finish: Callable[..., NDArray[Any]]


def fetch(table: Table, fields: dict[Any, Field]) -> dict[Any, NDArray[Any]]:
    """All the fields, in one pass over the table."""
    arrays = iter(table.fetch([sql for field in fields.values() for sql in field.selections]))
    return {
        key: field.finish(*(next(arrays) for _ in field.selections))
        for key, field in fields.items()
    }


def number_field(table: Table, column: int) -> Field:
    """Floats, with NaN for empty cells."""

    def finish(values: NDArray[Any]) -> NDArray[Any]:
        if np.ma.is_masked(values):
            row = int(np.ma.getmaskarray(values).argmax())
            fault = not_a_number(table.names[column], table.cell(f"c{column}", row))
            raise LogError(f"{table.where(row)}: {fault}")
        return np.asarray(values)

    return Field([table.number_sql(column)], finish)


def text_field(table: Table, column: int) -> Field:
    """Strings, which are empty for empty cells."""
    return Field([table.text_sql(column)], np.asarray)


def verbatim_field(table: Table, column: int) -> Field:
    return Field([f"coalesce(c{column}::VARCHAR, '')"], np.asarray)


def value_field(table: Table, column: int) -> Field:
    return (text_field if table.holds_text(column) else number_field)(table, column)


def label_field(table: Table, column: int) -> Field:
    """Labels: as numbers, which is faster, if every one is a short whole number."""
    if not all(re.fullmatch(r"(0|-?[1-9]\d{0,14})(\.0*)?", c) for c in table.first_cells(column)):
        return text_field(table, column)

    def finish(values: NDArray[Any]) -> NDArray[Any]:
        if np.ma.is_masked(values) or (np.abs(values) > 2**53).any():
            return table.fetch([table.text_sql(column)])[0]
        return np.asarray(values)

    return Field([table.number_sql(column)], finish)


def time_field(
    table: Table,
    columns: Sequence[int],
    lead: dates.Lead | None,
    timezone: str | None,
    time_format: str | None = None,
) -> Field:
    """Numbers or calendar stamps, with NaN or NaT for empty cells.

    With a `timezone` there are two stamps for each row, which differ in the repeated hour.
    """
    first, kind = columns[0], table.types[columns[0]]
    cell = " || ' ' || ".join(f"c{column}::VARCHAR" for column in columns)
    rows = [[row[k] for k in columns if k < len(row)] for row in table.head]
    head = [" ".join(row) for row in rows if row and all(map(is_filled, row))]
    readings: dict[str, dates.Lead]
    if len(columns) == 1 and re.match("TIMESTAMP|DATE|INTERVAL", kind):
        readings = {f"ns{first}" if kind == "INTERVAL_NS" else f"epoch_ns(c{first})": "year"}
        zoned = str("ZONE" in kind or "TZ" in kind)
    elif time_format is not None:
        cells = [_digits_sql(table, column) for column in columns]
        readings = {dates.given_reading(table.connection, cells, time_format): "year"}
        zoned = str("%z" in time_format)
    elif not head or (len(columns) == 1 and dates.are_numbers(head)):
        if dates.are_long_integers(head):
            readings = {f"try_cast(c{first} AS BIGINT)": "year"}
            return _stamp_field(table, columns, cell, readings, "int64")
        return number_field(table, first)
    else:
        readings = dates.readings(table.connection, cell, head, lead) or {"NULL::BIGINT": "year"}
        zoned = dates.has_zone_sql(cell)
    stamps = _stamp_field(table, columns, cell, readings, "datetime64[ns]", time_format)
    if timezone is None:
        return stamps

    def finish(is_utc: NDArray[np.bool_], *found: NDArray[Any]) -> NDArray[Any]:
        read = stamps.finish(*found)
        return np.where(is_utc[:, None], read[:, None], _in_zone(read, timezone))

    return Field([zoned, *stamps.selections], finish)


def _digits_sql(table: Table, column: int) -> str:
    """A cell as it was written. A float has forgotten that, unless it is a short whole number."""
    if table.types[column] not in ("DOUBLE", "FLOAT"):
        return table.text_sql(column)
    return f"if(c{column} % 1 = 0 AND c{column} < 2 ^ 53, c{column}::BIGINT::VARCHAR, NULL)"


def _stamp_field(
    table: Table,
    columns: Sequence[int],
    cell: str,
    readings: dict[str, dates.Lead],
    dtype: str,
    time_format: str | None = None,
) -> Field:
    name = " and ".join(table.names[column] for column in columns)
    empty = " OR ".join(map(table.blank_sql, columns))

    def finish(*candidates: NDArray[Any]) -> NDArray[Any]:
        suits = [not np.ma.is_masked(stamps) for stamps in candidates]
        whole = list(compress(candidates, suits))
        if not whole:
            row = max(int(np.ma.getmaskarray(stamps).argmax()) for stamps in candidates)
            stamp = table.cell(cell, row)
            raise LogError(f"{table.where(row)}: {name} is {stamp}, {_fault(stamp, time_format)}")
        for other in whole[1:]:
            if (other != whole[0]).any():
                row = int((other != whole[0]).argmax())
                leads = dict.fromkeys(compress(readings.values(), suits))
                raise LogError(
                    f"{table.where(row)}: {name} is {table.cell(cell, row)}, and no row shows "
                    f"whether the {' or the '.join(leads)} comes first; set "
                    + " or ".join(_LEAD_OPTIONS[lead] for lead in leads)
                )
        return np.asarray(whole[0]).view(dtype)

    blank = f"if({empty}, {_NO_TIME + 1} - 1, NULL)::BIGINT"
    return Field([f"coalesce(try({reading}), {blank})" for reading in readings], finish)


def _fault(stamp: str, time_format: str | None) -> str:
    if time_format is not None:
        return (
            f"which time_format (--time-format) {time_format!r} does not read as a time in the "
            "years 1678 to 2261; correct the cell or the format"
        )
    if zone := dates.zone_abbreviation(stamp.strip("'")):
        return (
            f"and an abbreviation such as {zone} can mean several zones; write an offset such as "
            "+01:00, or remove it and give timezone (--timezone)"
        )
    return (
        "which is not a time like the other rows'; use numbers, or one spelling such as "
        "2024-01-31 13:45:00, in the years 1678 to 2261, or spell it out with time_format "
        "(--time-format), such as '%d/%m/%Y %H:%M'"
    )


def _in_zone(local: NDArray[Any], timezone: str) -> NDArray[Any]:
    """The earlier and the later UTC stamp that each local stamp can mean."""
    try:
        zone = ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise LogError(f"{timezone!r} is not a time zone: use a name such as Europe/Rome") from None
    # Clocks change on the quarter hour, so one look-up serves each.
    quarters, which = np.unique(local.astype("datetime64[15m]"), return_inverse=True)
    offsets = [
        [zone.utcoffset((moment or datetime.max).replace(fold=fold)) for fold in (0, 1)]
        for moment in quarters.astype("datetime64[s]").tolist()
    ]
    return np.asarray(local[:, None] - np.array(offsets, dtype="timedelta64[s]")[which])


def is_blank(values: NDArray[Any]) -> NDArray[np.bool_]:
    """Which rows of a field are empty."""
    if values.ndim == 2:
        return is_blank(values[:, 0])
    if values.dtype.kind in "iM":
        return np.asarray(values.view(np.int64) == _NO_TIME)
    return np.asarray(values == "" if values.dtype.kind == "O" else np.isnan(values))


def blanks(rows: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A field in which every row is empty."""
    if dtype.kind in "iM":
        return np.full(rows, _NO_TIME).view(dtype)
    return np.full(rows, "" if dtype.kind == "O" else np.nan, dtype)
