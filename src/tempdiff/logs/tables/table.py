"""One file or frame, whose columns can be fetched as numbers, labels or times."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb
from numpy.typing import NDArray

from ...errors import LogError
from .dialect import NOTHING, Numerals, is_filled, is_text
from .encoding import TextFile
from .engine import Connection, explained, literal
from .header import HEAD_LINES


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
    file: TextFile | None = None
    complete: Callable[[str, Path], str] = lambda sql, _file: sql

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

        def fetch(statement: str, file: Path | None = None) -> dict[str, NDArray[Any]]:
            statement = self.complete(statement, file) if file else statement
            relation = self.connection.sql(statement)  # faster than execute, which streams
            return {} if relation is None else dict(relation.fetchnumpy())

        with explained(self.source):
            while True:
                try:
                    statement = f"{before} ({self.queries[0]}) {after}"
                    return self.file.run(fetch, statement) if self.file else fetch(statement)
                except duckdb.Error as error:
                    if "quoted new lines" not in str(error) or len(self.queries) == 1:
                        raise
                    del self.queries[0]
