"""Tables whose columns come with types, as those of Parquet files and frames do."""

from collections.abc import Mapping, Sequence

from .dialect import Numerals
from .engine import Connection
from .header import HEAD_LINES
from .table import Table


def aliased(rows: str, width: int) -> str:
    """The columns as c0, c1 and so on, so that none of their names can shadow one of ours."""
    return f"{rows} AS cells({', '.join(f'c{k}' for k in range(width))})"


def typed_table(
    connection: Connection,
    source: str,
    rows: str,
    names: Sequence[str],
    decimal: str | None,
    cells: Mapping[int, str],
    durations: Mapping[int, str],
) -> Table:
    """Column k is ck of `rows`, unless there is SQL for it in `cells`, or in `durations`.

    Those are in nanoseconds, which an INTERVAL would lose, so they are also selected as nsk.
    """
    cells = {**cells, **{k: f"to_microseconds(({ns}) // 1000)" for k, ns in durations.items()}}
    listed = ", ".join(f"{cells.get(k, f'c{k}')} AS c{k}" for k in range(len(names)))
    first = connection.sql(f"SELECT {listed} FROM {rows} LIMIT {HEAD_LINES}")
    types = ["INTERVAL_NS" if k in durations else str(kind) for k, kind in enumerate(first.types)]
    head = first.select("coalesce(trim(COLUMNS(*)::VARCHAR), '')").fetchall()
    texts = [k for k, kind in enumerate(types) if kind == "VARCHAR"]
    numerals = Numerals.of((row[k] for row in head for k in texts), None, decimal)
    exact = "".join(f"{ns} AS ns{k}, " for k, ns in durations.items())
    query = f"SELECT {exact}{listed}, false AS ragged FROM {rows}"
    return Table(connection, source, list(names), types, list(map(list, head)), [query], numerals)
