"""A pandas, Polars or Arrow frame, or a dict of arrays, as a table."""

import re
from collections.abc import Iterable, Sized
from dataclasses import replace
from datetime import timedelta
from types import NoneType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import LogError
from ..categories import is_missing
from ..columns import frame_names
from ..times import stamp_array
from .engine import Connection
from .table import Table
from .typed import aliased, typed_table

FRAME = "the data frame"
SOURCES = "give a path, a glob, or a pandas, Polars or Arrow frame; for arrays, use Log"
_PLAIN = ({str}, {timedelta})  # columns of objects that DuckDB reads as they are


def frame_table(connection: Connection, frame: Any, decimal: str | None) -> Table:
    if hasattr(frame, "reset_index") and hasattr(frame, "columns"):  # pandas may index by time
        frame = frame.reset_index(allow_duplicates=True)
    elif hasattr(frame, "collect"):  # a lazy frame would be computed once for each query
        frame = frame.collect()
    names = frame_names(frame)
    if not names:
        raise LogError(f"cannot read a {type(frame).__name__} with no named columns: {SOURCES}")
    if hasattr(frame, "items"):
        return _array_table(connection, names, [values for _, values in frame.items()], decimal)
    if type(frame).__module__.startswith("polars"):  # DuckDB cannot take every type
        odd = [c for c in frame if re.search(r"\b(Null|Object|U?Int128)\b", str(c.dtype))]
        frame = frame.with_columns(type(c)(c.name, _texts(c.to_list()), dtype=str) for c in odd)
    # DuckDB would import pyarrow for a frame that it recognised as Polars'.
    stream = getattr(frame, "__arrow_c_stream__", None)
    connection.register("frame", SimpleNamespace(__arrow_c_stream__=stream) if stream else frame)
    rows, durations = aliased("frame", len(names)), {}
    for k, kind in enumerate(connection.sql("FROM frame").types):
        if str(kind) == "INTERVAL" and (spans := np.asarray(frame[names[k]])).dtype.kind == "m":
            connection.register(f"spans{k}", {f"span{k}": _nanoseconds(spans)})
            rows, durations[k] = f"{rows} POSITIONAL JOIN spans{k}", f"span{k}"
    return typed_table(connection, FRAME, rows, names, decimal, {}, durations)


def _array_table(
    connection: Connection, names: list[str], columns: list[Any], decimal: str | None
) -> Table:
    arrays = list(map(_array, names, columns))
    if len(set(map(len, arrays))) > 1:
        lengths = dict(zip(names, map(len, arrays), strict=True))
        raise LogError(f"the columns differ in length: {lengths}")
    durations = {k: f"c{k}" for k, array in enumerate(arrays) if array.dtype.kind == "m"}
    connection.register(
        "frame", {f"c{k}": _nanoseconds(a) if k in durations else a for k, a in enumerate(arrays)}
    )
    dtypes = [getattr(column, "dtype", None) for column in columns]
    zoned = {k: f"c{k}::TIMESTAMPTZ_NS" for k, dtype in enumerate(dtypes) if _has_zone(dtype)}
    table = typed_table(connection, FRAME, "frame", names, decimal, zoned, durations)
    labelled = [str(dtype).startswith(("category", "interval")) for dtype in dtypes]
    kinds = zip(table.types, labelled, strict=True)
    return replace(
        table, types=["ENUM" if each == ("VARCHAR", True) else each[0] for each in kinds]
    )


def _has_zone(dtype: Any) -> bool:
    return getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None) is not None


def _array(name: str, column: Any) -> NDArray[Any]:
    """A column in a type that DuckDB reads without loss, or else as text."""
    dtype = getattr(column, "dtype", None)
    kind = getattr(dtype, "kind", "O")
    if kind in "mM" or str(dtype).startswith("period"):
        column = stamp_array(column)
    elif kind in "biu" and hasattr(dtype, "numpy_dtype"):  # as floats, long integers would round
        column = np.ma.array(column.to_numpy(dtype.numpy_dtype, na_value=0), mask=column.isna())  # type: ignore[union-attr]
    try:
        array = column if np.ma.is_masked(column) else np.asarray(column)
    except ValueError:
        array = np.fromiter(column, object)
    if array.ndim == 0 or array.size != len(array):
        raise LogError(f"the column {name!r} has shape {array.shape}: give one value for each row")
    array, kind = array.ravel(), array.dtype.kind
    if kind == "M" and np.datetime_data(array.dtype) not in [(u, 1) for u in ("ms", "us", "ns")]:
        return array.astype("datetime64[us]")
    if kind in "biufmM" and array.itemsize <= 8:
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if kind == "f":
        return array.astype(np.float64)
    if kind == "S":
        array = np.strings.decode(array, "utf-8", "replace")
    if kind == "O" and (str(dtype) == "str" or set(map(type, array)) - {NoneType} in _PLAIN):
        return array
    return np.array(_texts(array.tolist()), dtype=object)


def _texts(cells: Iterable[Any]) -> list[str | None]:
    """DuckDB would type objects by a sample, and so read 0.4 among many zeros as 0."""
    return [c if type(c) is str else None if _is_blank(c) else str(c) for c in cells]


def _is_blank(cell: Any) -> bool:
    return not isinstance(cell, Sized) and is_missing(cell)


def _nanoseconds(spans: NDArray[Any]) -> NDArray[Any]:
    if (np.abs(spans.astype("timedelta64[s]")) > np.timedelta64(2**63 // 10**9, "s")).any():
        raise LogError(f"{FRAME} has a duration past the limit of 292 years: give it as a number")
    return np.ma.array(spans.astype("timedelta64[ns]").view(np.int64), mask=np.isnat(spans))
