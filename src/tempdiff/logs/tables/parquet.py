"""A Parquet file as a table, with the columns that its folders name."""

import base64
import struct
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from ...errors import LogError
from .engine import Connection, literal, path_literal
from .names import matches
from .table import Table
from .typed import aliased, typed_table

_ARROW_DURATION = 18  # its place in the union Type of Arrow's Schema.fbs


def parquet_table(connection: Connection, path: Path, decimal: str | None) -> Table:
    file = path_literal(path)
    rows = f"read_parquet({file}, hive_partitioning=false)"
    names = connection.sql(f"FROM {rows}").columns
    rows = aliased(rows, len(names))
    leaves = connection.sql(
        f"SELECT name FROM parquet_schema({file}) WHERE type NOTNULL"
    ).fetchall()
    if len(leaves) == len(names):  # of X and x, DuckDB renames the second x_1
        pairs = zip(names, leaves, strict=True)
        names = [own if name.rpartition("_")[0] == own else name for name, (own,) in pairs]
    stored = f"SELECT value FROM parquet_kv_metadata({file}) WHERE key = 'ARROW:schema'"
    try:
        durations = {
            k: f"c{k} * {tick}"
            for (schema,) in connection.sql(stored).fetchall()
            for k, tick in _duration_ticks(base64.b64decode(schema), len(names)).items()
        }
    except (ValueError, struct.error):
        raise LogError(f"{path} has a damaged Arrow schema: write the file again") from None
    added = {key: sql for key, sql in _partitions(path).items() if not matches(key, names)}
    cells = dict(enumerate(added.values(), len(names)))
    table = typed_table(connection, str(path), rows, [*names, *added], decimal, cells, durations)
    numbered = table.queries[0].replace("SELECT ", "SELECT file_row_number AS position, ", 1)
    return replace(table, path=path, numbered=numbered)


def _partitions(path: Path) -> dict[str, str]:
    """SQL for the value in each folder name such as site=7."""
    pairs = (map(unquote, part.split("=", 1)) for part in path.absolute().parts[:-1] if "=" in part)
    return {
        key: literal("" if value in ("__HIVE_DEFAULT_PARTITION__", "NULL") else value)
        for key, value in pairs
    }


def _duration_ticks(message: bytes, width: int) -> dict[int, int]:
    """The nanoseconds in a tick of each column of durations, which DuckDB takes for integers.

    Only the Arrow schema has the unit. It is a FlatBuffer, behind a prefix of eight bytes.
    """

    def number(kind: str, at: int) -> int:
        return int(struct.unpack_from("<" + kind, message, at)[0])

    def follow(at: int) -> int:
        return at + number("I", at)

    def slot(table: int, index: int) -> int:
        """Where a table's member is, or 0 if it has its default."""
        offsets, entry = table - number("i", table), 4 + 2 * index
        offset = number("H", offsets + entry) if entry < number("H", offsets) else 0
        return offset and table + offset

    schema = follow(slot(follow(8 if message.startswith(b"\xff" * 4) else 4), 2))
    fields, ticks = follow(slot(schema, 1)), {}
    for k in range(width if number("I", fields) == width else 0):
        field = follow(fields + 4 + 4 * k)
        if number("B", slot(field, 2)) == _ARROW_DURATION:
            unit = slot(follow(slot(field, 3)), 0)  # seconds, ms (the default), µs or ns
            ticks[k] = 1000 ** (3 - (number("B", unit) % 4 if unit else 1))
    return ticks
