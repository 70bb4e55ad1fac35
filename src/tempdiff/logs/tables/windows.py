"""A large table as a series of small ones."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .engine import explained, literal, path_literal
from .table import Table

_WINDOW_CELLS = 8_000_000
_SMALL_TEXT_BYTES, _GZIP_RATIO = 128_000_000, 8


def windows(table: Table, columns: int) -> Iterator[Table]:
    """Consecutive rows, few enough that this many of their columns fit easily in memory."""
    if table.numbered is None and _estimated_bytes(table) > _SMALL_TEXT_BYTES:
        # Text cannot be read from the middle, so its cells are first copied to Parquet.
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "cells.parquet")
            table.run("COPY", f"TO {literal(str(copy))} (FORMAT parquet)")
            rows = f"SELECT *, file_row_number AS position FROM read_parquet({path_literal(copy)})"
            yield from windows(replace(table, numbered=rows, clean_query=lambda _: None), columns)
        return
    length = max(_WINDOW_CELLS // (columns + 4), 1000)
    count = count_rows(table) if table.numbered else 0
    if count <= length:
        yield table
        return
    for first in range(0, count, length):
        query = f"FROM ({table.numbered}) WHERE position >= {first} AND position < {first + length}"
        yield replace(table, queries=[query], skipped=first)


def count_rows(table: Table) -> int:
    """Exact for Parquet, and a guess from the size for text."""
    if table.numbered is None:
        head_bytes = sum(len(cell) + 1 for row in table.head for cell in row)
        line_bytes = head_bytes / max(len(table.head), 1)
        return int(_estimated_bytes(table) / max(line_bytes, 1))
    with explained(table.source):
        (count,) = table.connection.sql(f"SELECT count(*) FROM ({table.numbered})").fetchall()[0]
    return int(count)


def _estimated_bytes(table: Table) -> int:
    if table.path is None:
        return 0
    return table.path.stat().st_size * (_GZIP_RATIO if table.path.suffix.lower() == ".gz" else 1)
