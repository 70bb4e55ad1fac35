"""One file or frame, whose columns can be fetched as numbers, labels or times."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from ...errors import LogError
from ..columns import frame_names
from .dialect import NOTHING, Numerals, is_filled, is_text
from .engine import Connection, connect, explained, identifier, literal, path_literal
from .header import HEAD_LINES, file_layout

_PARQUET = (".parquet", ".pq")
_SOURCES = "give a path, a glob, or a pandas, Polars or Arrow frame; for arrays, use Log"


@dataclass
class Table:
    """`queries` select the columns as c0, c1 and so on; a later one is slower but reads more."""

    connection: Connection
    source: str
    names: list[str]
    types: list[str]
    head: list[list[str]]
    queries: list[str]
    numerals: Numerals
    clean_query: Callable[[list[str]], str | None] = lambda _types: None
    path: Path | None = None
    numbered: str | None = None  # like a query, with each row's `position`, if that is cheap
    skipped: int = 0  # rows of the source before this table's first

    def presumed_clean(self, columns: Iterable[int]) -> "Table | None":
        """A faster table, which fails if a column that begins with plain numbers holds others."""
        types = self.types.copy()
        for column in columns:
            if types[column] == "VARCHAR" and self.numerals.are_plain(self.first_cells(column)):
                types[column] = "DOUBLE"
        query = self.clean_query(types) if types != self.types else None
        return None if query is None else replace(self, types=types, queries=[query])

    def without_words(self, words: Sequence[str], columns: Iterable[int]) -> "Table":
        """A table in which these columns are empty where they hold one of the `words`."""
        unwanted = sorted({word.strip().lower() for word in words})
        texts = sorted({k for k in columns if self.types[k].startswith(("VARCHAR", "ENUM"))})
        if not unwanted or not texts:
            return self
        listed = ", ".join(map(literal, unwanted))

        def emptied(query: str, types: list[str] = self.types) -> str:
            cells = ", ".join(
                f"if(lower({self.text_sql(k)}) IN ({listed}), NULL, c{k}) AS c{k}"
                for k in texts
                if types[k] != "DOUBLE"
            )
            return f"SELECT * REPLACE ({cells}) FROM ({query})" if cells else query

        return replace(
            self,
            head=[
                ["" if k in texts and c.lower() in unwanted else c for k, c in enumerate(row)]
                for row in self.head
            ],
            queries=list(map(emptied, self.queries)),
            clean_query=lambda types: (query := self.clean_query(types)) and emptied(query, types),
            numbered=self.numbered and emptied(self.numbered),
        )

    def first_cells(self, column: int) -> list[str]:
        return [row[column] for row in self.head if column < len(row) and row[column]]

    def holds_text(self, column: int) -> bool:
        kind = self.types[column]
        return kind.startswith("ENUM") or (kind == "VARCHAR" and is_text(self._filled(column)))

    def _filled(self, column: int) -> list[str]:
        """A column's first cells that hold something, however far down they are."""
        cells = list(filter(is_filled, self.first_cells(column)))
        if cells or len(self.head) == 0:
            return cells
        tail = f"WHERE NOT {self.blank_sql(column)} LIMIT {HEAD_LINES}"
        return list(self.run(f"SELECT {self.text_sql(column)} AS cell FROM", tail)["cell"])

    def blank_sql(self, column: int) -> str:
        return f"lower({self.text_sql(column)}) IN ({', '.join(map(literal, NOTHING))})"

    def number_sql(self, column: int) -> str:
        """NaN for an empty cell, and NULL for one that is not a number."""
        if self.types[column] == "VARCHAR":
            return self.numerals.sql(f"c{column}")
        if self.types[column] == "DOUBLE":
            return f"coalesce(c{column}, 'nan'::DOUBLE)"
        return f"if(c{column} IS NULL, 'nan'::DOUBLE, try_cast(c{column} AS DOUBLE))"

    def text_sql(self, column: int) -> str:
        return f"coalesce(trim(c{column}::VARCHAR), '')"

    def fetch(self, selections: Sequence[str]) -> list[NDArray[Any]]:
        """One array for each SQL selection, masked where it is NULL."""
        listed = ", ".join(f"{sql} AS s{k}" for k, sql in enumerate([*selections, "ragged"]))
        *arrays, ragged = self.run(f"SELECT {listed} FROM").values()
        if ragged.any():
            raise LogError(
                f"{self.where(int(ragged.argmax()))} does not have the {len(self.names)} cells "
                "that the header has: correct it, close any open quote, and quote any cell that "
                "holds the separator"
            )
        return arrays

    def where(self, row: int) -> str:
        return f"row {self.skipped + row + 1} of {self.source}"

    def cell(self, sql: str, row: int) -> str:
        found = self.run(f"SELECT ({sql})::VARCHAR AS cell FROM", f"LIMIT 1 OFFSET {row}")
        return repr(str(found["cell"][0])[:60])

    def run(self, before: str, after: str = "") -> dict[str, NDArray[Any]]:
        """Run the statement that has this table between `before` and `after`."""
        with explained(self.source):
            while True:
                try:
                    statement = f"{before} ({self.queries[0]}) {after}"
                    return dict(self.connection.execute(statement).fetchnumpy())
                except duckdb.Error as error:
                    if "quoted new lines" not in str(error) or len(self.queries) == 1:
                        raise
                    del self.queries[0]


def open_tables(source: Any, wanted: Sequence[str], decimal: str | None) -> Iterator[Table]:
    """A table for each file that a path, a glob or a list of them names, or for a data frame."""
    if decimal not in (None, ".", ","):
        raise LogError(f"decimal must be '.' or ',', not {decimal!r}")
    if isinstance(source, Table):
        yield source
        return
    with connect(files=True) as connection:
        if not isinstance(source, str | os.PathLike | list | tuple):
            with explained("the data frame"):
                table = _frame_table(connection, source, decimal)
            yield table
            return
        for path in _paths(source):
            with explained(str(path)):
                table = _file_table(connection, path, wanted, decimal)
            yield table


def _paths(source: Any) -> list[Path]:
    paths: list[Path] = []
    patterns = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        raise LogError(f"a list must hold only paths: {_SOURCES}")
    for pattern in map(os.fspath, patterns):
        found = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
        if not found:
            raise LogError(f"there is no file {pattern}")
        paths += map(Path, sorted(found, key=_natural_order))
    if not paths:
        raise LogError("the list of files is empty")
    for path in paths:
        if not path.is_file():
            raise LogError(f"{path} is not a file: name files, or a glob such as 'logs/*.csv'")
    return paths


def _natural_order(name: str) -> list[Any]:
    """So that part2 comes before part10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", name))]


def _file_table(
    connection: Connection, path: Path, wanted: Sequence[str], decimal: str | None
) -> Table:
    if path.suffix.lower() in _PARQUET:
        file = path_literal(path)
        leaves = f"SELECT name FROM parquet_schema({file}) WHERE type NOTNULL"
        names = [name for (name,) in connection.sql(leaves).fetchall()]
        table = _typed_table(connection, str(path), f"read_parquet({file})", names, decimal)
        numbered = table.queries[0].replace("SELECT ", "SELECT file_row_number AS position, ", 1)
        return replace(table, path=path, numbered=numbered)
    layout = file_layout(connection, path, wanted, decimal)
    return Table(
        connection,
        str(path),
        list(layout.dialect.names),
        ["VARCHAR"] * len(layout.dialect.names),
        layout.head,
        [layout.query(path, parallel) for parallel in (True, False)],
        layout.dialect.numerals,
        partial(layout.clean_query, path),
        path,
    )


def _frame_table(connection: Connection, frame: Any, decimal: str | None) -> Table:
    if hasattr(frame, "reset_index") and hasattr(frame, "columns"):  # pandas may index by time
        frame = frame.reset_index(allow_duplicates=True)
    elif isinstance(frame, dict):
        frame = {str(name): np.asarray(values) for name, values in frame.items()}
    elif hasattr(frame, "collect"):  # a lazy frame would be computed once for each query
        frame = frame.collect()
    names = frame_names(frame)
    if names is None:
        raise LogError(f"cannot read a {type(frame).__name__}: {_SOURCES}")
    connection.register("frame", frame)
    return _typed_table(connection, "the data frame", "frame", names, decimal)


def _typed_table(
    connection: Connection, source: str, rows: str, own_names: list[str], decimal: str | None
) -> Table:
    relation = connection.sql(f"FROM {rows}")
    names, types = relation.columns, [str(kind) for kind in relation.types]
    renamed = ", ".join(f"{identifier(name)} AS c{k}" for k, name in enumerate(names))
    if len(own_names) == len(names):  # of X and x, DuckDB renames the second x_1
        pairs = zip(names, own_names, strict=True)
        names = [own if name.rpartition("_")[0] == own else name for name, own in pairs]
    as_text = "coalesce(trim(COLUMNS(*)::VARCHAR), '')"
    head = connection.sql(f"SELECT {as_text} FROM (FROM {rows} LIMIT {HEAD_LINES})").fetchall()
    texts = [k for k, kind in enumerate(types) if kind == "VARCHAR"]
    numerals = Numerals.of((row[k] for row in head for k in texts), None, decimal)
    query = f"SELECT {renamed}, false AS ragged FROM {rows}"
    return Table(connection, source, names, types, list(map(list, head)), [query], numerals)
